//! The time in each distinct stack of calls, as a flame graph shows it.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Ending, Span, Thread};

/// Deeper calls count as their ancestor's own time. A folded line spells out its whole stack, so without a limit deep
/// recursion would take space that grows with the square of the depth.
const DEEPEST: usize = 1000;

/// Each stack is a span as long as all its calls together. The longest comes first within its caller, from time 0.
pub struct CallTree {
    pub spans: Vec<Span>,
    /// For each span.
    pub calls: Vec<u64>,
}

#[derive(Default)]
struct Node {
    caller: usize,
    function: usize,
    calls: u64,
    total: u64,
}

impl CallTree {
    pub fn of(threads: &[Thread]) -> Self {
        let nodes = merge(threads);
        let mut order: Vec<usize> = (1..nodes.len()).collect();
        order.sort_unstable_by_key(|&node| (nodes[node].caller, Reverse(nodes[node].total), nodes[node].function));
        let callees = |caller: usize| {
            crate::model::within(&order, caller as u64..caller as u64 + 1, |&node| nodes[node].caller as u64).iter()
        };

        let mut tree = Self { spans: Vec::with_capacity(order.len()), calls: Vec::with_capacity(order.len()) };
        // For each depth, the callees still to be placed, and where the next one starts.
        let mut path = vec![(callees(0), 0u64)];
        while let Some((rest, next)) = path.last_mut() {
            let Some(&index) = rest.next() else {
                path.pop();
                continue;
            };
            let (node, start) = (&nodes[index], *next);
            *next = start.saturating_add(node.total);
            let end = *next;
            let mut span = Span::new(node.function, start, path.len() - 1, true);
            span.close(end, Ending::Return);
            tree.spans.push(span);
            tree.calls.push(node.calls);
            path.push((callees(index), start));
        }
        tree
    }
}

/// Node 0 stands for the caller of each thread's outermost spans.
fn merge(threads: &[Thread]) -> Vec<Node> {
    let mut nodes = vec![Node::default()];
    let mut known: FxHashMap<(usize, usize), usize> = FxHashMap::default();
    let mut path = vec![0];
    for span in threads.iter().flat_map(|thread| &thread.spans).filter(|span| (span.depth as usize) < DEEPEST) {
        path.truncate(span.depth as usize + 1);
        let (caller, function) = (path[span.depth as usize], span.function());
        let index = *known.entry((caller, function)).or_insert_with(|| {
            nodes.push(Node { caller, function, ..Node::default() });
            nodes.len() - 1
        });
        nodes[index].calls += u64::from(span.is_entered());
        nodes[index].total = nodes[index].total.saturating_add(span.duration());
        path.push(index);
    }
    nodes
}
