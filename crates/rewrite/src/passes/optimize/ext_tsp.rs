//! The extended travelling-salesman model of block order, from Newell and Pupyrev, "Improved Basic Block Reordering".
//!
//! A layout scores 1 each time control falls through to the next block, and up to a tenth of that for a jump, the more
//! the shorter it is: a near target is likely to be in the cache already.

use super::chains::{Chains, Edge, Join, Model, Node, Piece, join_all};

/// Values for `Edge::adjacency`. Falling through in place of an unconditional jump also saves the instruction.
pub(super) const BRANCH: f64 = 1.0;
pub(super) const JUMP: f64 = 1.05;
pub(super) const NEAR: f64 = 0.1;
/// The distances at which a jump's score has fallen to nothing.
const FORWARD_REACH: u64 = 1024;
const BACKWARD_REACH: u64 = 640;

struct ExtTsp {
    /// Only chains of up to this many nodes are cut to take in another.
    longest_cut: usize,
}

/// The order of the nodes, which starts with node 0.
pub(super) fn order(nodes: Vec<Node>, edges: &[Edge]) -> Vec<u32> {
    let model = ExtTsp { longest_cut: if nodes.len() <= 4096 { 128 } else { 16 } };
    let mut chains = join_all(nodes, edges, &model);
    chains.sort_by_key(|chain| chain[0] != 0);
    chains.concat()
}

fn score(edges: &[Edge], offset: impl Fn(u32) -> u64) -> f64 {
    let near = |distance: u64, reach: u64| NEAR * reach.saturating_sub(distance) as f64 / reach as f64;
    let scores = edges.iter().map(|edge| match (offset(edge.from) + edge.offset, offset(edge.to)) {
        (from, to) if from == to => edge.count * edge.adjacency,
        (from, to) if from < to => edge.count * near(to - from, FORWARD_REACH),
        (from, to) => edge.count * near(from - to, BACKWARD_REACH),
    });
    scores.sum()
}

/// Where to cut `host` so that it could fall into `guest`, or `guest` into it.
fn useful_cuts(chains: &Chains, host: u32, guest: u32, edges: &[Edge]) -> Vec<usize> {
    let visitors = &chains.chain(guest).nodes;
    let cuts = edges.iter().filter(|edge| edge.adjacency > NEAR).filter_map(|edge| match edge {
        _ if visitors.first() == Some(&edge.to) => Some(chains.position(edge.from).index + 1),
        _ if visitors.last() == Some(&edge.from) => Some(chains.position(edge.to).index),
        _ => None,
    });
    let mut cuts: Vec<usize> = cuts.filter(|cut| (1..chains.chain(host).nodes.len()).contains(cut)).collect();
    cuts.sort_unstable();
    cuts.dedup();
    cuts
}

impl Model for ExtTsp {
    fn best_join(&self, chains: &Chains, [one, other]: [u32; 2], edges: &[Edge]) -> Option<(f64, Join)> {
        use Piece::{Guest, Head, Tail};
        let holds_entry = [one, other].contains(&chains.position(0).chain);
        let is_allowed = |join: &Join| !holds_entry || chains.nodes_of(*join, join.order[0])[0] == 0;
        let mut best: Option<(f64, Join)> = None;
        let mut offer = |gain: f64, join: Join| {
            if best.is_none_or(|(most, _)| gain > most) {
                best = Some((gain, join));
            }
        };
        for (host, guest) in [(one, other), (other, one)] {
            if let Some(join) = Some(chains.concatenation(host, guest)).filter(is_allowed) {
                offer(score(edges, chains.offsets_after(join)), join);
            }
            if chains.chain(host).nodes.len() > self.longest_cut {
                continue;
            }
            let (inner, mut uncut) = (&chains.chain(host).inner, None);
            for cut in useful_cuts(chains, host, guest, edges) {
                let orders = [[Head, Guest, Tail], [Tail, Head, Guest], [Guest, Tail, Head]];
                for join in orders.map(|order| Join { host, guest, cut, order }).into_iter().filter(is_allowed) {
                    let uncut = *uncut.get_or_insert_with(|| score(inner, |node| chains.position(node).offset));
                    let offset = chains.offsets_after(join);
                    offer(score(edges, &offset) + score(inner, &offset) - uncut, join);
                }
            }
        }
        best
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order_of(count: u32, edges: impl IntoIterator<Item = (u32, u32, f64)>) -> Vec<u32> {
        let edge = |(from, to, count)| Edge { from, offset: 16, to, count, adjacency: BRANCH };
        let edges: Vec<Edge> = edges.into_iter().map(edge).collect();
        order(vec![Node { size: 16, heat: 1.0 }; count as usize], &edges)
    }

    fn assert_is_order(mut order: Vec<u32>, count: u32) {
        assert_eq!(order[0], 0);
        order.sort_unstable();
        assert!(order.into_iter().eq(0..count));
    }

    #[test]
    fn the_likely_side_of_a_diamond_falls_through() {
        assert_eq!(order_of(4, [(0, 1, 1.0), (0, 2, 99.0), (1, 3, 1.0), (2, 3, 99.0)]), [0, 2, 3, 1]);
    }

    #[test]
    fn the_entry_stays_first_though_a_loop_would_fall_into_it() {
        assert_eq!(order_of(3, [(0, 1, 5.0), (1, 2, 5.0), (2, 0, 500.0)])[0], 0);
    }

    #[test]
    fn any_graph_gives_each_node_once() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..200 {
            let count = random.u32(1..80);
            let edges = (0..2 * count).map(|_| (random.u32(..count), random.u32(..count), random.u32(1..999).into()));
            assert_is_order(order_of(count, edges), count);
        }
    }

    #[test]
    fn a_switch_of_100_000_cases_is_ordered() {
        let cases = (2..100_000).flat_map(|case| [(1, case, f64::from(case % 97 + 1)), (case, 1, 7.0)]);
        assert_is_order(order_of(100_000, cases.chain([(0, 1, 1.0)])), 100_000);
    }
}
