//! Finds each block of a new function in the old code, and takes over what the profile says of it.
//!
//! The old code is that of the same function, and of any others that the compiler may since have inlined in it or
//! taken it out of. Those may have run for other callers too, so they lend only a share of their counts.

use std::ops::Range;

use bolt_web_analysis::{Onward, Unit};
use bolt_web_isa::{Flow, Gist};

use super::super::heat::{Call, Heat};
use super::Builds;
use super::blend::Hearsay;
use super::functions::main_entry;
use super::pairing::{Graph, Node, Pairing, in_order};
use super::reader::{Build, Content, mix};

/// Shorter blocks are too often the same by chance.
const LEAST_KEY_TOKENS: usize = 8;
/// How many blocks in a row may do nothing but lead on.
const MOST_HOLLOW: usize = 8;
/// As a pair's score rises through these, the trust in it grows from none to the most that a changed function gets.
const SCORES: Range<f64> = 0.6..1.7;
const MOST_TRUST: f64 = 0.9;
/// What is left of that if the old block has several new ones, or lay in a callee or caller.
const TRUST_IN_COPY: f64 = 0.7;
const TRUST_IN_OTHER_FUNCTION: f64 = 0.4;
/// The node that leads to the entries.
const ROOT: u32 = 0;

/// The blocks of some units as a graph. A block that only moves registers or jumps on is looked through.
struct Outline {
    graph: Graph,
    /// By node, its unit and block.
    places: Vec<(u32, u32)>,
    /// By node, the first one from there on that does something.
    solid: Vec<u32>,
    tests: Vec<Gist>,
}

impl Outline {
    /// `identify` gives a callee the same number in both builds.
    fn new(build: &Build<'_>, units: &[u32], identify: &dyn Fn(u32) -> u32) -> Self {
        let (mut places, mut starts) = (vec![(u32::MAX, 0)], Vec::new());
        for &unit in units {
            starts.push(places.len() as u32);
            places.extend((0..build.unit(unit).blocks.len() as u32).map(|block| (unit, block)));
        }
        let entry_of = |callee: u32| {
            let unit = build.unit(callee);
            Some(starts[units.iter().position(|&it| it == callee)?] + unit.block_at(main_entry(unit))?)
        };
        let mut nodes = vec![Node { successors: Vec::from_iter(entry_of(units[0])), ..Node::default() }];
        let (mut tests, mut hashes) = (vec![Gist::default()], vec![0]);
        for (&(index, block), node) in places.iter().zip(0..).skip(1) {
            let (unit, mut content) = (build.unit(index), Content::default());
            build.read(unit.block(block), &mut content);
            let inner = unit.successors(block).filter_map(Onward::block).map(|to| node - block + to);
            let mut successors = Vec::from_iter(inner);
            for callee in std::mem::take(&mut content.callees) {
                content.mark(mix(1, identify(callee)));
                successors.extend(entry_of(callee).filter(|_| callee != index));
            }
            let (hash, features) = (content.hash(), content.features());
            let key = (content.tokens.len() >= LEAST_KEY_TOKENS).then_some(hash);
            nodes.push(Node { key, features, marks: content.tokens, successors });
            tests.push(content.test);
            hashes.push(hash);
        }
        let onward = |&node: &u32| match &nodes[node as usize] {
            Node { features, successors, .. } if features.is_empty() && node != ROOT => successors.first().copied(),
            _ => None,
        };
        let last = |node: u32| std::iter::successors(Some(node), onward).take(MOST_HOLLOW).last().unwrap_or(node);
        let solid = Vec::from_iter((0..nodes.len() as u32).map(last));
        for (index, node) in nodes.iter_mut().enumerate() {
            node.successors.retain(|_| solid[index] == index as u32);
            node.successors.iter_mut().for_each(|to| *to = solid[*to as usize]);
            let following = node.successors.iter().fold(0_u32, |sum, &to| sum.wrapping_add(hashes[to as usize]));
            node.marks.extend([hashes[index], mix(hashes[index], following)]);
        }
        Self { graph: Graph::new(nodes), places, solid, tests }
    }

    /// The node that does something first, if control goes from `node` to that block of its unit.
    fn reached(&self, node: u32, block: u32) -> u32 {
        self.solid[(node - self.places[node as usize].1 + block) as usize]
    }
}

pub(super) struct Carried {
    /// By new block.
    pub hearsay: Vec<Hearsay>,
    /// The old units and blocks that were found again.
    pub placed: Vec<(u32, u32)>,
}

/// `olds` are units that ran, each with the share of its runs that the new one takes over. If `is_same`, the first of
/// them is the new unit's own earlier self.
pub(super) fn carry(builds: &Builds<'_>, new: u32, olds: &[(u32, f64)], is_same: bool) -> Carried {
    let old_outline = Outline::new(builds.old, &Vec::from_iter(olds.iter().map(|old| old.0)), &|callee| callee);
    let new_outline = Outline::new(builds.new, &[new], &|callee| builds.earlier[callee as usize].unwrap_or(!callee));
    let mut pairing = Pairing::new(&old_outline.graph, &new_outline.graph);
    let (unit, size) = (builds.new.unit(new), new_outline.places.len());
    let is_unchanged = is_same && new_outline.graph.is_start_of(&old_outline.graph);
    if is_unchanged {
        (0..size as u32).for_each(|node| pairing.pair(node, node));
    } else {
        if is_same {
            pairing.pair(ROOT, ROOT);
        }
        pairing.complete();
        pairing.add_copies();
    }

    let found = Found { builds, old: &old_outline, new: &new_outline, pairing: &pairing, unit };
    let hear = |(partner, node): (&Option<u32>, u32)| {
        let Some(old) = *partner else { return Hearsay::default() };
        let (old_unit, old_block) = old_outline.places[old as usize];
        let share = olds.iter().find(|it| it.0 == old_unit).map_or(0.0, |it| it.1);
        let count = builds.heat(old_unit).blocks[old_block as usize];
        let score = (f64::from(pairing.score(old, node)) - SCORES.start) / (SCORES.end - SCORES.start);
        let mut trust = MOST_TRUST * score.clamp(0.0, 1.0);
        trust *= if pairing.uses[old as usize] > 1 { TRUST_IN_COPY } else { 1.0 };
        trust *= if is_same && old_unit == olds[0].0 { 1.0 } else { TRUST_IN_OTHER_FUNCTION };
        let mut hearsay = Hearsay { trust: if is_unchanged { 1.0 } else { trust }, ..Hearsay::default() };
        if count > 0.0 && share > 0.0 {
            let share = share / f64::from(pairing.uses[old as usize]);
            found.carry_transfers(old, node - 1, &mut hearsay);
            hearsay.count = count * share;
            hearsay.calls.iter_mut().for_each(|call| call.1 *= share);
        }
        hearsay
    };
    let hearsay: Vec<Hearsay> = pairing.partners.iter().zip(0..).skip(1).map(hear).collect();
    let mut is_found = vec![false; old_outline.places.len()];
    let trusted = pairing.partners[1..].iter().zip(&hearsay).filter(|(_, hearsay)| hearsay.trust > 0.0);
    trusted.filter_map(|(partner, _)| *partner).for_each(|old| is_found[old as usize] = true);
    let placed = old_outline.places.iter().zip(&old_outline.solid).skip(1);
    Carried { hearsay, placed: placed.filter(|it| is_found[*it.1 as usize]).map(|it| *it.0).collect() }
}

/// A new unit whose blocks have been paired.
struct Found<'a> {
    builds: &'a Builds<'a>,
    old: &'a Outline,
    new: &'a Outline,
    pairing: &'a Pairing<'a>,
    unit: &'a Unit,
}

impl Found<'_> {
    /// `old` is the node that the new `block` is paired with.
    fn carry_transfers(&self, old: u32, block: u32, hearsay: &mut Hearsay) {
        let (old_unit, old_block) = self.old.places[old as usize];
        let (before, heat) = (self.builds.old.unit(old_unit).block(old_block), self.builds.heat(old_unit));
        match (before.flow, self.unit.block(block).flow) {
            (Flow::Branch(_), Flow::Branch(_)) => {
                let olds = [before.taken(), before.next()];
                let mut news = [self.unit.block(block).taken(), self.unit.block(block).next()];
                if self.is_turned(old, block + 1, olds, news) {
                    news.reverse();
                }
                for (old_way, new_way) in olds.into_iter().zip(news) {
                    let count = match old_way {
                        Some(Onward::Outside(to)) => heat.calls_to(old_block, to),
                        _ => heat.edge(old_block, old_way),
                    };
                    hearsay.ways.extend((count > 0.0).then_some((new_way.and_then(Onward::block), count)));
                }
                hearsay.ways.sort_by_key(|way| way.0);
            }
            (Flow::IndirectJump, Flow::IndirectJump) => {
                self.carry_cases(old, block, heat, hearsay);
                self.carry_calls(heat.calls_from(old_block), hearsay);
            }
            (Flow::IndirectCall, Flow::IndirectCall) => self.carry_calls(heat.calls_from(old_block), hearsay),
            _ => {}
        }
    }

    /// Whether the new branch is taken where the old one was not. The ways are the taken one and the other.
    fn is_turned(&self, old: u32, new: u32, olds: [Option<Onward>; 2], news: [Option<Onward>; 2]) -> bool {
        let agreement = |old_way: usize, new_way: usize| {
            let (old_to, new_to) = (olds[old_way]?.block()?, news[new_way]?.block()?);
            let (old_to, new_to) = (self.old.reached(old, old_to), self.new.reached(new, new_to));
            let is_paired = self.pairing.partners[new_to as usize] == Some(old_to);
            Some(self.pairing.likeness(old_to, new_to) + f32::from(is_paired))
        };
        let [straight, crossed] =
            [0, 1].map(|turn| [0, 1].iter().filter_map(|&it| agreement(it, it ^ turn)).sum::<f32>());
        let (before, now) = (self.old.tests[old as usize], self.new.tests[new as usize]);
        let is_same_test = (before.action, before.detail) == (now.action, now.detail);
        let by_test = if is_same_test { self.pairing.likeness(old, new) } else { 0.0 };
        crossed - straight + if before.is_negated == now.is_negated { -by_test } else { by_test } > 0.0
    }

    fn carry_cases(&self, old: u32, block: u32, heat: &Heat, hearsay: &mut Hearsay) {
        let edges = heat.edges_from(self.old.places[old as usize].1);
        let by_node = edges.iter().zip(0..).map(|(it, index)| u64::from(self.old.reached(old, it.to)) << 32 | index);
        let by_node = in_order(by_node.collect());
        let mut cases = Vec::from_iter(self.unit.successors(block).filter_map(Onward::block));
        if cases.is_empty() && !edges.is_empty() {
            cases.clone_from(&self.unit.lookup_targets);
        }
        for to in in_order(cases) {
            let Some(partner) = self.pairing.partners[self.new.reached(block + 1, to) as usize] else { continue };
            let same = by_node[by_node.partition_point(|it| it >> 32 < u64::from(partner))..].iter();
            let count =
                same.take_while(|&it| it >> 32 == u64::from(partner)).map(|&it| edges[it as u32 as usize].count).sum();
            hearsay.ways.extend((count > 0.0).then_some((Some(to), count)));
        }
    }

    fn carry_calls(&self, calls: &[Call], hearsay: &mut Hearsay) {
        let carried = |call: &Call| Some((self.builds.later_entry(call.to)?, call.count));
        hearsay.calls.extend(calls.iter().filter_map(carried));
    }
}
