//! Most edges have a counter of their own, so the counters check each other: no block is left more often than entered.
//!
//! The way back from a call is exempt, as `fork` and `setjmp` return twice. And a block may well be entered more often
//! than it is left, as a thread may die in it, or a signal handler jump away.
//!
//! The counters of a running program are read at different moments, and a signal handler that forks makes two threads
//! leave a block that one entered. So a small excess is only a doubt.

use std::collections::BTreeSet;

use bolt_web_format::Mode;
use bolt_web_format::description::{Edge, EdgeKind, Group};
use rustc_hash::FxHashMap;

use crate::part::Part;
use crate::{Count, Error, sums};

/// More than any race, or any number of signals, explains: 64 cores would need minutes in a loop of one cycle.
const GROSS: u128 = 1 << 46;

/// A block, or several that overlap.
#[derive(Default)]
struct Node {
    start: u64,
    end: u64,
    entered: u128,
    left: u128,
    /// By edges that may be the way back from a call or system call.
    resumed: u128,
    has_exit: bool,
    has_uncounted_edge: bool,
}

/// The functions with a block that was left more often than it was entered.
pub fn unbalanced(part: &Part) -> Result<BTreeSet<u64>, Error> {
    let mut functions = BTreeSet::new();
    // A period may start in the middle of a block.
    if part.header.mode() != Mode::Edges || part.header.tally.lost > 0 || part.is_period() {
        return Ok(functions);
    }
    let mut calls: FxHashMap<u64, u128> = FxHashMap::default();
    part.for_each_group_that_ran(|group, counters, first_site| {
        let counted = counted(part, group, counters, first_site).into_iter();
        for (edge, count) in counted.filter(|(edge, count)| edge.kind.is_call() && *count > 0) {
            *calls.entry(edge.to).or_default() += count;
        }
    });
    let mut is_gross = false;
    part.for_each_group_that_ran(|group, counters, first_site| {
        let mut nodes = nodes(group, &calls);
        add_edges(&mut nodes, group, counted(part, group, counters, first_site));
        for (site, number) in group.sites.iter().zip(first_site..) {
            if let Some(node) = node_at(&mut nodes, site.address) {
                node.left += part.transfers(number).map(u128::from).sum::<u128>();
                node.has_exit = true;
            }
        }
        for node in nodes.iter().filter(|node| !node.has_uncounted_edge) {
            is_gross |= node.left.max(node.resumed) >= node.entered + GROSS
                || node.has_exit && node.entered >= node.left + node.resumed + GROSS;
            if node.left > node.entered {
                let after = group.functions.partition_point(|function| function.address <= node.start);
                functions.insert(group.functions[..after].last().map_or(node.start, |function| function.address));
            }
        }
    });
    if is_gross { Err(Error::Damaged("its counts contradict each other")) } else { Ok(functions) }
}

/// The edges that have a counter or are a sum.
fn counted<'a>(part: &Part, group: &'a Group, counters: &[u64], first_site: u32) -> Vec<(&'a Edge, u128)> {
    let mut counters = counters.iter().copied();
    let own = Vec::from_iter(group.edges.iter().map(|edge| edge.counted.then(|| counters.next()).flatten()));
    let mut counts = Vec::from_iter(own.iter().map(|&count| Count::new(count.unwrap_or(0))));
    sums::complete(part, group, first_site, &mut Vec::from_iter(&mut counts));
    let edges = group.edges.iter().zip(own).zip(counts);
    edges.filter_map(|((edge, own), sum)| Some((edge, own.or(edge.sum.map(|_| sum.at_least()))?.into()))).collect()
}

/// Only calls lead from one group to another.
fn nodes(group: &Group, calls: &FxHashMap<u64, u128>) -> Vec<Node> {
    let mut nodes: Vec<Node> = Vec::with_capacity(group.blocks.len());
    for block in &group.blocks {
        let (start, end) = (block.address, block.address + u64::from(block.size));
        let entered = calls.get(&start).copied().unwrap_or(0);
        match nodes.last_mut().filter(|last| start < last.end) {
            Some(last) => (last.end, last.entered) = (last.end.max(end), last.entered + entered),
            None => nodes.push(Node { start, end, entered, ..Node::default() }),
        }
    }
    nodes
}

fn node_at(nodes: &mut [Node], address: u64) -> Option<&mut Node> {
    let after = nodes.partition_point(|node| node.start <= address);
    nodes[..after].last_mut().filter(|node| address < node.end)
}

fn add_edges(nodes: &mut [Node], group: &Group, counted: Vec<(&Edge, u128)>) {
    for edge in group.edges.iter().filter(|edge| !edge.counted && edge.sum.is_none()) {
        for address in [edge.from, edge.to] {
            node_at(nodes, address).into_iter().for_each(|node| node.has_uncounted_edge = true);
        }
    }
    for (edge, count) in counted {
        if edge.kind.has_source()
            && let Some(node) = node_at(nodes, edge.from)
        {
            // A call that ends its function returns into the next one, or into the original code.
            let may_resume = matches!(edge.kind, EdgeKind::Resume | EdgeKind::Escape)
                || edge.kind == EdgeKind::TailCall && edge.to == node.end;
            *(if may_resume { &mut node.resumed } else { &mut node.left }) += count;
            node.has_exit = true;
        }
        if count > 0
            && edge.kind.has_destination()
            && !edge.kind.is_call()
            && let Some(node) = node_at(nodes, edge.to)
        {
            node.entered += count;
        }
    }
}
