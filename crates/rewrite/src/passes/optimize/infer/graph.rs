//! A unit as a graph for [`super::flow`], and the flow as its heat.
//!
//! Each block is an arc, from the node where control arrives to the one where it leaves. Entries and exits are arcs
//! from and to the ground. So are both halves of a jump whose targets are not known.

use std::ops::Range;

use bolt_web_analysis::{IndirectJump, Onward, Unit};
use bolt_web_isa::Flow;
use rustc_hash::FxHashMap;

use super::super::heat::{BlockEdge, Call, Heat};
use super::flow::{Arc, Sightings, find_likeliest};
use super::network::GROUND;
use super::odds::{Odds, Way};

/// As sightings, keeps an arc's flow above 0 and sways nothing.
const TRACE: f64 = 1e-6;
/// An edge with less of its block's flow is left out.
const LEAST_SHARE: f64 = 1e-3;

/// What is known of a block.
#[derive(Clone, Copy)]
pub(super) struct Clues {
    pub sightings: [Sightings; 2],
    /// How often it runs, at a first guess. Above 0.
    pub guess: f64,
}

pub(super) struct Graph<'a> {
    unit: &'a Unit,
    /// The blocks first.
    arcs: Vec<Arc>,
    /// By block, the arcs by which it is left. Jumps through one table meet in a node and share its arcs, so that an
    /// interpreter has none for each pair of its cases.
    ways: Vec<Range<usize>>,
}

fn arrival(block: u32) -> u32 {
    1 + 2 * block
}

fn departure(block: u32) -> u32 {
    2 + 2 * block
}

impl<'a> Graph<'a> {
    /// `None` if the unit is too tangled.
    pub fn solve(unit: &'a Unit, clues: &[Clues], odds: &Odds<'_>) -> Option<Self> {
        let blocks = clues.iter().zip(0..).map(|(&Clues { mut sightings, guess }, block)| {
            sightings[0].seen += TRACE;
            Arc { from: arrival(block), to: departure(block), sightings, flow: guess }
        });
        let mut graph = Self { unit, arcs: blocks.collect(), ways: Vec::new() };
        let (mut nodes, mut tables) = (arrival(clues.len() as u32), FxHashMap::default());
        let trace = Sightings { seen: TRACE, ..Sightings::default() };
        for (block, &Clues { guess, .. }) in (0..).zip(clues) {
            let ways = if let Some(IndirectJump::Table(table)) = unit.jump_of(block) {
                let (node, ways) = tables.entry((table.address, table.targets.len())).or_insert_with(|| {
                    nodes += 1;
                    (nodes - 1, graph.add_ways(nodes - 1, guess, odds.of(block)))
                });
                graph.add(departure(block), *node, trace, guess);
                ways.clone()
            } else {
                graph.add_ways(departure(block), guess, odds.of(block))
            };
            graph.ways.push(ways);
        }
        let looked_up = unit.lookups().next().map_or(&[][..], |_| &unit.lookup_targets);
        for &block in unit.entries.iter().chain(looked_up) {
            graph.add(GROUND, arrival(block), Sightings { seen: 0.01, ..trace }, clues[block as usize].guess);
        }
        for &block in &unit.landing_pads {
            graph.add(GROUND, arrival(block), trace, clues[block as usize].guess * TRACE);
        }
        find_likeliest(nodes, &mut graph.arcs).then_some(graph)
    }

    fn add(&mut self, from: u32, to: u32, sightings: Sightings, flow: f64) {
        self.arcs.push(Arc { from, to, sightings: [sightings, Sightings::default()], flow });
    }

    fn add_ways(&mut self, node: u32, guess: f64, ways: Vec<Way>) -> Range<usize> {
        let start = self.arcs.len();
        for Way { to, sightings } in ways {
            let flow = to.map_or(guess, |to| self.runs(to).min(guess));
            self.add(node, to.map_or(GROUND, arrival), Sightings { seen: sightings.seen + TRACE, ..sightings }, flow);
        }
        start..self.arcs.len()
    }

    pub fn runs(&self, block: u32) -> f64 {
        self.arcs[block as usize].flow
    }

    /// The flow among the blocks that `is_hot`. `calls` may give the targets of indirect calls.
    pub fn heat(&self, is_hot: impl Fn(u32) -> bool, calls: &[Call]) -> Heat {
        let mut heat = Heat { knows_edges: true, ..Heat::unordered(self.unit, |_| 0.0) };
        let block_of = |arc: &Arc| Some(arc.to.checked_sub(1)? / 2).filter(|&to| is_hot(to));
        for (block, from) in self.unit.blocks.iter().zip(0..).filter(|it| is_hot(it.1)) {
            let (runs, ways) = (self.runs(from), &self.arcs[self.ways[from as usize].clone()]);
            heat.blocks[from as usize] = runs;
            let total: f64 = ways.iter().map(|way| way.flow).sum();
            let exit = [block.taken(), block.next()].into_iter().find_map(|onward| match onward {
                Some(Onward::Outside(to)) => Some(to),
                _ => None,
            });
            for way in ways.iter().filter(|way| way.flow >= LEAST_SHARE * total) {
                let count = runs * way.flow / total;
                heat.edges.extend(block_of(way).map(|to| BlockEdge { from, to, count }));
                heat.calls.extend(exit.filter(|_| way.to == GROUND).map(|to| Call { block: from, to, count }));
            }
            if let Flow::Call(to) = block.flow {
                heat.calls.push(Call { block: from, to, count: runs });
            }
        }
        let is_indirect = |block: u32| matches!(self.unit.block(block).flow, Flow::IndirectCall | Flow::IndirectJump);
        heat.calls.extend(calls.iter().filter(|call| is_indirect(call.block) && is_hot(call.block)));
        heat.calls.sort_by_key(|call| call.block);
        heat
    }
}
