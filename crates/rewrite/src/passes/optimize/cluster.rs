//! Cache-directed function order, after the CDSort of Hoag, Lee, Mestre and Pupyrev.
//!
//! Joining two chains gains in two ways. Calls between them get shorter, so caller and callee more often share a cache
//! line or page. And it changes how densely their pages are used: in a cache that evicts the least recently used, a page
//! that gets a share `p` of all fetches has gone by its next use with a chance of `(1 - p)^entries`.

use super::chains::{Chains, Edge, Join, Model, Node, join_all};

/// The model's cache has 2^4 entries of this many bytes.
const ENTRY_SIZE: f64 = 2048.0;
const LOG_ENTRIES: u32 = 4;
/// How much density counts beside the length of calls.
const DENSITY_WEIGHT: f64 = 0.25;

struct CacheDirected {
    total_heat: f64,
    total_size: u64,
}

pub(super) fn order(nodes: Vec<Node>, calls: &[Edge]) -> Vec<u32> {
    let model = CacheDirected {
        total_heat: nodes.iter().map(|node| node.heat).sum(),
        total_size: nodes.iter().map(|node| node.size).sum(),
    };
    join_all(nodes, calls, &model).concat()
}

fn closeness(distance: u64) -> f64 {
    1.0 / (distance.max(1) as f64).sqrt().sqrt()
}

impl CacheDirected {
    fn misses(&self, heat: f64, size: u64) -> f64 {
        let share = (heat / size.max(1) as f64 * ENTRY_SIZE / self.total_heat.max(1.0)).min(1.0);
        heat * (0..LOG_ENTRIES).fold(1.0 - share, |chance, _| chance * chance)
    }
}

impl Model for CacheDirected {
    fn best_join(&self, chains: &Chains, [one, other]: [u32; 2], calls: &[Edge]) -> Option<(f64, Join)> {
        let (first, second) = (chains.chain(one), chains.chain(other));
        let saved_misses = self.misses(first.heat, first.size) + self.misses(second.heat, second.size)
            - self.misses(first.heat + second.heat, first.size + second.size);
        let gain = |join: Join| {
            let offset = chains.offsets_after(join);
            let length = |call: &Edge| (offset(call.from) + call.offset).abs_diff(offset(call.to));
            let nearer = calls.iter().map(|call| call.count * (closeness(length(call)) - closeness(self.total_size)));
            // Small chains go first, as they push others apart the least.
            ((nearer.sum::<f64>() + DENSITY_WEIGHT * saved_misses) / first.size.min(second.size).max(1) as f64, join)
        };
        let joins = [chains.concatenation(other, one), chains.concatenation(one, other)];
        joins.map(gain).into_iter().max_by(|one, other| one.0.total_cmp(&other.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callees_follow_their_callers_and_the_hottest_come_first() {
        let nodes = [1.0, 900.0, 1.0, 900.0].map(|heat| Node { size: 4096, heat }).to_vec();
        let call = |from, to, count| Edge { from, offset: 4000, to, count, adjacency: 0.0 };
        assert_eq!(order(nodes, &[call(0, 2, 1.0), call(3, 1, 900.0)]), [3, 1, 0, 2]);
    }
}
