//! Orders pieces of code by joining chains of them. Blocks and functions differ only in their [`Model`].
//!
//! Each node starts as a chain of its own. Of all pairs of chains with an edge between them, the one whose joining
//! gains most is joined, until none gains. What is left is sorted by heat per byte.
//!
//! A join changes the gain of each pair that either chain is in. Working all those out again would take quadratic time
//! around a switch or a function that everything calls, so a chain with many neighbours leaves that until a pair
//! reaches the front of the queue.
//!
//! The arithmetic is only what IEEE 754 defines exactly, in a fixed order, so that every platform gives one result.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::mem::take;

/// Longer chains are not joined, which bounds the cost of a join. Their ends are too far apart to matter to each other.
const LONGEST_CHAIN: usize = 512;
const MOST_EAGER_NEIGHBOURS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub size: u64,
    pub heat: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub from: u32,
    /// How far into `from` control leaves it.
    pub offset: u64,
    pub to: u32,
    pub count: f64,
    /// What each passing is worth if `to` follows at once.
    pub adjacency: f64,
}

#[derive(Default)]
pub(super) struct Chain {
    pub nodes: Vec<u32>,
    pub size: u64,
    pub heat: f64,
    /// The edges between its own nodes.
    pub inner: Vec<Edge>,
    /// By the chain at the other end, an index into `Chains::links`.
    links: BTreeMap<u32, usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Position {
    pub chain: u32,
    pub index: usize,
    pub offset: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Piece {
    Head,
    Tail,
    Guest,
}

/// A way to join two chains: `host` is cut in two before the node at `cut`, and the three pieces are put in `order`.
#[derive(Clone, Copy)]
pub(super) struct Join {
    pub host: u32,
    pub guest: u32,
    pub cut: usize,
    pub order: [Piece; 3],
}

pub(super) trait Model {
    /// The best way to join the two chains that `edges` connect, and its gain.
    fn best_join(&self, chains: &Chains, pair: [u32; 2], edges: &[Edge]) -> Option<(f64, Join)>;
}

/// The edges between two chains.
#[derive(Default)]
struct Link {
    edges: Vec<Edge>,
    /// That under which it waits in the queue, or 0.
    gain: f64,
}

pub(super) struct Chains {
    nodes: Vec<Node>,
    positions: Vec<Position>,
    chains: Vec<Chain>,
    links: Vec<Link>,
    /// Positive numbers sort as their bits do.
    queue: BinaryHeap<(u64, Reverse<usize>)>,
}

/// Returns the chains, the densest first.
pub(super) fn join_all(nodes: Vec<Node>, edges: &[Edge], model: &impl Model) -> Vec<Vec<u32>> {
    let mut chains = Chains::new(nodes, edges);
    (0..chains.links.len()).for_each(|link| chains.enqueue(link, model));
    while let Some((bits, Reverse(link))) = chains.queue.pop() {
        if chains.links[link].gain.to_bits() != bits {
            continue;
        }
        match chains.evaluate(link, model) {
            Some((gain, join)) if gain.to_bits() >= bits => chains.join(join, model),
            lower => chains.set_gain(link, lower.map_or(0.0, |(gain, _)| gain)),
        }
    }
    let mut chains: Vec<Chain> = chains.chains.into_iter().filter(|chain| !chain.nodes.is_empty()).collect();
    chains.sort_by(|one, other| other.density().total_cmp(&one.density()).then(one.nodes[0].cmp(&other.nodes[0])));
    chains.into_iter().map(|chain| chain.nodes).collect()
}

impl Chain {
    pub fn density(&self) -> f64 {
        self.heat / self.size.max(1) as f64
    }
}

impl Chains {
    fn new(nodes: Vec<Node>, edges: &[Edge]) -> Self {
        let alone = |(node, index): (&Node, u32)| Chain {
            nodes: vec![index],
            size: node.size,
            heat: node.heat,
            ..Chain::default()
        };
        let mut chains: Vec<Chain> = nodes.iter().zip(0..).map(alone).collect();
        let mut links: Vec<Link> = Vec::new();
        for &edge in edges.iter().filter(|edge| edge.from != edge.to) {
            let link = *chains[edge.from as usize].links.entry(edge.to).or_insert_with(|| {
                links.push(Link::default());
                links.len() - 1
            });
            chains[edge.to as usize].links.insert(edge.from, link);
            links[link].edges.push(edge);
        }
        let positions = (0..nodes.len() as u32).map(|chain| Position { chain, index: 0, offset: 0 }).collect();
        Self { nodes, positions, chains, links, queue: BinaryHeap::new() }
    }

    pub fn chain(&self, chain: u32) -> &Chain {
        &self.chains[chain as usize]
    }

    pub fn position(&self, node: u32) -> Position {
        self.positions[node as usize]
    }

    /// The join that puts all of `first` before `second`.
    pub fn concatenation(&self, first: u32, second: u32) -> Join {
        let order = [Piece::Head, Piece::Guest, Piece::Tail];
        Join { host: first, guest: second, cut: self.chain(first).nodes.len(), order }
    }

    pub fn nodes_of(&self, join: Join, piece: Piece) -> &[u32] {
        match piece {
            Piece::Head => &self.chain(join.host).nodes[..join.cut],
            Piece::Tail => &self.chain(join.host).nodes[join.cut..],
            Piece::Guest => &self.chain(join.guest).nodes,
        }
    }

    /// Gives the offset that a node of either chain would have after `join`.
    pub fn offsets_after(&self, join: Join) -> impl Fn(u32) -> u64 {
        let host = self.chain(join.host);
        let head = host.nodes.get(join.cut).map_or(host.size, |&node| self.position(node).offset);
        let sizes = [head, host.size - head, self.chain(join.guest).size];
        let (mut starts, mut end) = ([0; 3], 0);
        for piece in join.order {
            starts[piece as usize] = end;
            end += sizes[piece as usize];
        }
        move |node| match self.position(node) {
            Position { chain, offset, .. } if chain == join.guest => starts[Piece::Guest as usize] + offset,
            Position { index, offset, .. } if index < join.cut => starts[Piece::Head as usize] + offset,
            Position { offset, .. } => starts[Piece::Tail as usize] + offset - head,
        }
    }

    fn evaluate(&self, link: usize, model: &impl Model) -> Option<(f64, Join)> {
        let edges = &self.links[link].edges;
        let pair = [edges.first()?.from, edges[0].to].map(|node| self.position(node).chain);
        if pair.iter().map(|&chain| self.chain(chain).nodes.len()).sum::<usize>() > LONGEST_CHAIN {
            return None;
        }
        model.best_join(self, pair, edges).filter(|&(gain, _)| gain > 0.0)
    }

    fn enqueue(&mut self, link: usize, model: &impl Model) {
        self.set_gain(link, self.evaluate(link, model).map_or(0.0, |(gain, _)| gain));
    }

    fn set_gain(&mut self, link: usize, gain: f64) {
        if std::mem::replace(&mut self.links[link].gain, gain) != gain && gain > 0.0 {
            self.queue.push((gain.to_bits(), Reverse(link)));
        }
    }

    fn join(&mut self, join: Join, model: &impl Model) {
        let nodes = join.order.map(|piece| self.nodes_of(join, piece)).concat();
        // The chain with more neighbours keeps its number, so that no link is moved often.
        let mut pair = [join.host, join.guest];
        pair.sort_by_key(|&chain| self.chain(chain).links.len());
        let [gone, kept] = pair;
        let mut offset = 0;
        for (index, &node) in nodes.iter().enumerate() {
            self.positions[node as usize] = Position { chain: kept, index, offset };
            offset += self.nodes[node as usize].size;
        }
        let absorbed = take(&mut self.chains[gone as usize]);
        let chain = &mut self.chains[kept as usize];
        (chain.nodes, chain.size, chain.heat) = (nodes, offset, chain.heat + absorbed.heat);
        chain.inner.extend(absorbed.inner);

        let mut changed: Vec<usize> =
            absorbed.links.into_iter().filter_map(|(other, link)| self.move_link(link, other, gone, kept)).collect();
        if self.chain(kept).links.len() <= MOST_EAGER_NEIGHBOURS {
            changed = self.chain(kept).links.values().copied().collect();
        }
        changed.into_iter().for_each(|link| self.enqueue(link, model));
    }

    /// Hands the link between `other` and `gone` to `kept`, and says which link now holds its edges.
    fn move_link(&mut self, link: usize, other: u32, gone: u32, kept: u32) -> Option<usize> {
        self.chains[other as usize].links.remove(&gone);
        if other == kept {
            self.chains[kept as usize].inner.extend(take(&mut self.links[link]).edges);
            return None;
        }
        let holder = *self.chains[kept as usize].links.entry(other).or_insert(link);
        self.chains[other as usize].links.insert(kept, holder);
        if holder != link {
            let edges = take(&mut self.links[link]).edges;
            self.links[holder].edges.extend(edges);
        }
        Some(holder)
    }
}
