//! The sampled stacks by function: what each function takes with its callees, who calls whom, and the flame graph.

use std::collections::BTreeMap;

use serde::Serialize;

use super::SampleReport;
use super::report::Frame;

/// A flame graph leaves out the bars that are narrower than one part in so many.
const NARROWEST_BAR: u64 = 600;
const DEEPEST_BAR: usize = 256;

#[derive(Default)]
pub(super) struct CallTree {
    /// The first is the root, which is no function. A caller comes before its callees.
    pub nodes: Vec<Node>,
    /// For each function, the samples that have it on their stack. One of a recursion counts once.
    pub totals: Vec<u64>,
    /// The same for a caller and its callee, and the other way round.
    pub callees: BTreeMap<(usize, usize), u64>,
    pub callers: BTreeMap<(usize, usize), u64>,
}

#[derive(Default)]
pub(super) struct Node {
    pub caller: usize,
    pub function: usize,
    pub samples: u64,
    total: u64,
    callees: Vec<usize>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct FlameBar {
    /// For [`SampleReport::flame_graph`] to zoom in on.
    pub node: usize,
    /// Its id, or none for the bar of all samples.
    pub function: Option<usize>,
    pub name: String,
    pub depth: usize,
    /// From the left edge, in samples.
    pub start: u64,
    pub total: u64,
    pub samples: u64,
}

impl CallTree {
    pub fn new(frames: &[Frame], functions: usize) -> Self {
        let (mut nodes, mut numbers) = (vec![Node::default()], BTreeMap::new());
        let mut node_of = Vec::with_capacity(frames.len());
        for &Frame { caller, function, samples, .. } in frames {
            let caller = caller.map_or(0, |caller| node_of[caller]);
            let number = *numbers.entry((caller, function)).or_insert(nodes.len() as u64) as usize;
            if number == nodes.len() {
                nodes.push(Node { caller, function, ..Node::default() });
                nodes[caller].callees.push(number);
            }
            nodes[number].samples += samples;
            node_of.push(number);
        }
        for number in (1..nodes.len()).rev() {
            nodes[number].total += nodes[number].samples;
            let Node { caller, total, .. } = nodes[number];
            nodes[caller].total += total;
        }
        let mut tree = Self { nodes, totals: vec![0; functions], ..Self::default() };
        tree.add_up();
        tree
    }

    fn add_up(&mut self) {
        // How often each function and each call is on the path from the root.
        let (mut functions, mut calls) = (vec![0; self.totals.len()], BTreeMap::<(usize, usize), u64>::new());
        let mut to_do = Vec::from_iter(self.nodes[0].callees.iter().map(|&node| (node, true)));
        while let Some((number, is_entering)) = to_do.pop() {
            let Node { caller, function, total, ref callees, .. } = self.nodes[number];
            let outer = if caller == 0 { usize::MAX } else { self.nodes[caller].function };
            let (open, open_calls) = (&mut functions[function], calls.entry((outer, function)).or_default());
            if !is_entering {
                (*open, *open_calls) = (*open - 1, *open_calls - 1);
                continue;
            }
            self.totals[function] += if *open == 0 { total } else { 0 };
            if *open_calls == 0 && caller != 0 && total != 0 {
                *self.callees.entry((outer, function)).or_default() += total;
                *self.callers.entry((function, outer)).or_default() += total;
            }
            (*open, *open_calls) = (*open + 1, *open_calls + 1);
            to_do.push((number, false));
            to_do.extend(callees.iter().map(|&callee| (callee, true)));
        }
    }

    /// From `node` up to the root, which is left out.
    pub fn path(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| Some(self.nodes[node].caller)).take_while(|&node| node != 0)
    }
}

impl SampleReport {
    /// The bars of the stacks through `node`, which fills the width, as do its callers. Node 0 is all samples.
    pub fn flame_graph(&self, node: usize) -> Vec<FlameBar> {
        let (nodes, focus) = (&self.tree.nodes, if node < self.tree.nodes.len() { node } else { 0 });
        let bar = |node: usize, depth, start| {
            let (Node { function, total, samples, .. }, is_root) = (&nodes[node], node == 0);
            let name = if is_root { "all" } else { self.name(*function) }.to_owned();
            FlameBar {
                node,
                function: (!is_root).then_some(*function),
                name,
                depth,
                start,
                total: *total,
                samples: *samples,
            }
        };
        let path = Vec::from_iter(self.tree.path(focus).chain([0]));
        let mut bars = Vec::from_iter(path.iter().rev().enumerate().map(|(depth, &node)| bar(node, depth, 0)));
        let mut next = bars.len() - 1;
        while let Some(&FlameBar { node, depth, mut start, .. }) = bars.get(next) {
            let is_wide = |callee: &usize| nodes[*callee].total > nodes[focus].total / NARROWEST_BAR;
            let mut callees = Vec::from_iter(nodes[node].callees.iter().copied().filter(is_wide));
            callees.sort_by_key(|&callee| std::cmp::Reverse(nodes[callee].total));
            for callee in callees.into_iter().filter(|_| depth < path.len() + DEEPEST_BAR) {
                bars.push(bar(callee, depth + 1, start));
                start += nodes[callee].total;
            }
            next += 1;
        }
        bars
    }
}
