//! Pairs the nodes of two graphs that are much alike: the functions of two builds, or the blocks of two functions.
//!
//! A node that is the only one of its kind on both sides is paired at once. From there the pairs spread, the likeliest
//! first: where two nodes are paired, their successors probably are too, and so are their predecessors and the nodes
//! beside them in memory. A node is only ever compared with a few others, so the work is nearly linear.

use std::collections::BinaryHeap;

/// A pair needs this score, of which equal features alone give nearly 1.
const LEAST_SCORE: f32 = 0.45;
/// What it is worth if all successors, or all predecessors, are paired with each other.
const EDGES_WEIGHT: f32 = 0.4;
/// The same for the node before, or the one after.
const PLACE_WEIGHT: f32 = 0.1;
/// The same for a mark that no other node has.
const RARITY_WEIGHT: f32 = 0.1;
/// With how many of a list a node is compared, and how many of its edges are looked at.
const MOST_COMPARED: usize = 24;
/// How many nodes may have been added or removed between two that are beside each other in memory.
const MOST_SKIPPED: u32 = 3;
/// Marks become rare as other nodes are paired, so they are looked at again.
const ROUNDS: usize = 3;

#[derive(Clone, Default)]
pub(super) struct Node {
    /// A hash of all that it does, if that is enough to know it by.
    pub key: Option<u32>,
    /// In order, each once. A node with none is only paired by [`Pairing::pair`].
    pub features: Vec<u32>,
    /// Hashes that few other nodes may have.
    pub marks: Vec<u32>,
    pub successors: Vec<u32>,
}

/// The nodes are in the order of their addresses.
pub(super) struct Graph {
    pub nodes: Vec<Node>,
    /// By node, the successors and the predecessors, each in order and once.
    edges: Vec<[Vec<u32>; 2]>,
}

impl Graph {
    pub fn new(mut nodes: Vec<Node>) -> Self {
        let mut edges = vec![[Vec::new(), Vec::new()]; nodes.len()];
        for (node, from) in nodes.iter_mut().zip(0..) {
            let successors = in_order(std::mem::take(&mut node.successors));
            successors.iter().for_each(|&to| edges[to as usize][1].push(from));
            edges[from as usize][0] = successors;
        }
        Self { nodes, edges }
    }

    /// Whether `other` starts with the same nodes, which lead to the same others.
    pub fn is_start_of(&self, other: &Self) -> bool {
        let is_same = |node: usize| {
            self.nodes[node].features == other.nodes[node].features && self.edges[node][0] == other.edges[node][0]
        };
        self.nodes.len() <= other.nodes.len() && (0..self.nodes.len()).all(is_same)
    }
}

pub(super) struct Pairing<'a> {
    old: &'a Graph,
    new: &'a Graph,
    /// By new node.
    pub partners: Vec<Option<u32>>,
    /// By old node, how many new ones it is paired with.
    pub uses: Vec<u32>,
    /// An old node may be paired again.
    shares: bool,
    /// A score's bits, and the complements of an old node and a new one, so that the first of equals wins.
    proposals: BinaryHeap<(u32, u32, u32)>,
}

impl<'a> Pairing<'a> {
    pub fn new(old: &'a Graph, new: &'a Graph) -> Self {
        let (partners, uses) = (vec![None; new.nodes.len()], vec![0; old.nodes.len()]);
        Self { old, new, partners, uses, shares: false, proposals: BinaryHeap::new() }
    }

    pub fn pair(&mut self, old: u32, new: u32) {
        self.partners[new as usize] = Some(old);
        self.uses[old as usize] += 1;
    }

    /// Pairs what it can, one to one.
    pub fn complete(&mut self) {
        for (old, new) in self.only_holders(&|node| node.key.as_slice()) {
            self.pair(old, new);
        }
        self.propose_around_all();
        for _ in 0..ROUNDS {
            for (old, new) in self.only_holders(&|node| &node.marks) {
                self.propose(old, new, RARITY_WEIGHT);
            }
            self.spread();
        }
    }

    /// Pairs more of the new nodes, with old ones that are taken: a compiler may have copied those.
    pub fn add_copies(&mut self) {
        self.shares = true;
        self.propose_around_all();
        self.spread();
    }

    /// How alike two nodes are in themselves, from 0 to nearly 1. Few features prove little.
    pub fn likeness(&self, old: u32, new: u32) -> f32 {
        let (old, new) = (&self.old.nodes[old as usize].features, &self.new.nodes[new as usize].features);
        let (mut in_old, mut in_new, mut shared) = (0, 0, 0);
        while let (Some(one), Some(other)) = (old.get(in_old), new.get(in_new)) {
            shared += usize::from(one == other);
            (in_old, in_new) = (in_old + usize::from(one <= other), in_new + usize::from(other <= one));
        }
        shared as f32 / (old.len() + new.len() - shared + 1) as f32
    }

    fn is_old_free(&self, old: u32) -> bool {
        self.old.nodes.get(old as usize).is_some_and(|node| !node.features.is_empty())
            && (self.shares || self.uses[old as usize] == 0)
    }

    fn is_new_free(&self, new: u32) -> bool {
        self.new.nodes.get(new as usize).is_some_and(|node| !node.features.is_empty())
            && self.partners[new as usize].is_none()
    }

    fn only_holders(&self, hashes: &dyn Fn(&Node) -> &[u32]) -> Vec<(u32, u32)> {
        let of = |graph: &Graph, is_free: &dyn Fn(u32) -> bool| {
            let free = graph.nodes.iter().zip(0..).filter(|it| is_free(it.1));
            Vec::from_iter(free.flat_map(|(node, index)| hashes(node).iter().map(move |&hash| (hash, index))))
        };
        only_holders(&of(self.old, &|old| self.is_old_free(old)), &of(self.new, &|new| self.is_new_free(new)))
    }

    fn spread(&mut self) {
        while let Some((_, old, new)) = self.proposals.pop() {
            if self.is_old_free(!old) && self.is_new_free(!new) {
                self.pair(!old, !new);
                self.propose_around(!old, !new);
            }
        }
    }

    fn propose_around_all(&mut self) {
        for new in 0..self.partners.len() as u32 {
            self.partners[new as usize].into_iter().for_each(|old| self.propose_around(old, new));
        }
    }

    fn propose_around(&mut self, old: u32, new: u32) {
        for (olds, news) in self.old.edges[old as usize].iter().zip(&self.new.edges[new as usize]) {
            let news = Vec::from_iter(news.iter().copied().filter(|&it| self.is_new_free(it)));
            // A node that many share is not searched again for each of them.
            let most = if self.shares { news.len() * MOST_COMPARED } else { olds.len() };
            let olds = Vec::from_iter(olds.iter().copied().take(most).filter(|&it| self.is_old_free(it)));
            for (position, &new) in news.iter().enumerate() {
                let middle = (position as u64 * olds.len() as u64 / news.len() as u64) as usize;
                let first = middle.saturating_sub(MOST_COMPARED / 2).min(olds.len().saturating_sub(MOST_COMPARED));
                olds[first..].iter().take(MOST_COMPARED).for_each(|&old| self.propose(old, new, 0.0));
            }
        }
        for step in [1, -1] {
            let at = |node: u32, distance: u32| node.wrapping_add_signed(step * distance as i32);
            for far in 1..=MOST_SKIPPED {
                self.propose(at(old, far), at(new, 1), 0.0);
                self.propose(at(old, 1), at(new, far + 1), 0.0);
            }
        }
    }

    fn propose(&mut self, old: u32, new: u32, bonus: f32) {
        if !self.is_new_free(new) || !self.is_old_free(old) {
            return;
        }
        let score = self.score(old, new) + bonus;
        if score >= LEAST_SCORE {
            self.proposals.push((score.to_bits(), !old, !new));
        }
    }

    /// How alike two nodes are, in themselves and in what their neighbours are paired with.
    pub fn score(&self, old: u32, new: u32) -> f32 {
        let mut score = self.likeness(old, new);
        let partner = |new: u32| self.partners.get(new as usize).copied().flatten();
        for (olds, news) in self.old.edges[old as usize].iter().zip(&self.new.edges[new as usize]) {
            let partners = news.iter().take(MOST_COMPARED).filter_map(|&it| partner(it));
            let agreeing = partners.filter(|it| olds.binary_search(it).is_ok()).count();
            score += EDGES_WEIGHT * agreeing as f32 / olds.len().max(news.len()).clamp(1, MOST_COMPARED) as f32;
        }
        for step in [1, -1] {
            let is_beside = partner(new.wrapping_add_signed(step)) == Some(old.wrapping_add_signed(step));
            score += if is_beside { PLACE_WEIGHT } else { 0.0 };
        }
        score
    }
}

/// The old and new nodes that are the only ones on their side to have some hash. Each list has hashes with their nodes.
pub(super) fn only_holders(old: &[(u32, u32)], new: &[(u32, u32)]) -> Vec<(u32, u32)> {
    const NEW: u64 = 1 << 31;
    let pack = |side: u64| move |&(hash, node): &(u32, u32)| u64::from(hash) << 32 | side | u64::from(node);
    let all = in_order(old.iter().map(pack(0)).chain(new.iter().map(pack(NEW))).collect());
    let pairs = all.chunk_by(|one, next| one >> 32 == next >> 32).filter_map(|holders| match *holders {
        [old, new] if old & NEW == 0 && new & NEW != 0 => Some(old << 32 | new & (NEW - 1)),
        _ => None,
    });
    in_order(pairs.collect()).into_iter().map(|pair| ((pair >> 32) as u32, pair as u32)).collect()
}

pub(super) fn in_order<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}
