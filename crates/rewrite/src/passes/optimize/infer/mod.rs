//! Works out how often each block and edge ran from a profile that does not say: samples, call counts, or the counts of
//! an earlier build.
//!
//! Control that comes into a block also leaves it. So a block between two hot ones ran, though no sample hit it, and a
//! block's count is told by its neighbours' samples as much as by its own. [`flow`] finds the counts that obey that rule
//! and explain the evidence best. They only steer the layout, and are never shown.

mod flow;
mod graph;
mod network;
mod odds;
pub(super) mod samples;

use bolt_web_analysis::Unit;

use self::flow::Sightings;
use self::graph::{Clues, Graph};
use self::odds::Odds;
use super::heat::{BlockEdge, Call, Heat};

/// A count that is known weighs as much as this many samples.
const SURE: f64 = 50.0;
/// A block that nothing shows to have run is split off only if its flow is below this share of the least that counts.
const WARM: f64 = 0.003;

/// Counts of some parts of a unit.
#[derive(Default)]
pub(super) struct Evidence {
    /// By block, how often it ran, if that is known.
    pub blocks: Vec<Option<f64>>,
    /// In order of source. Any may be missing.
    pub edges: Vec<BlockEdge>,
    /// The targets of indirect calls. Direct ones follow from the blocks.
    pub calls: Vec<Call>,
}

impl Heat {
    pub fn infer(unit: &Unit, evidence: &Evidence) -> Self {
        let counts = evidence.blocks.iter().flatten().filter(|&&count| count > 0.0);
        let least = counts.copied().reduce(f64::min).unwrap_or(1.0);
        let mut last = least;
        let clues = evidence.blocks.iter().map(|&count| {
            // An unknown block is not expected to run much more than the last known one: a loop of them has no other bound.
            let (seen, exposure, guess) = match count {
                Some(count) if count > 0.0 => {
                    last = count;
                    (SURE, SURE / count, count)
                }
                Some(_) => (0.0, SURE / least, least / (SURE * SURE)),
                None => (0.0, 0.2 / last, last / 2.0),
            };
            Clues { sightings: [Sightings { seen, exposure, doubt: 0.0 }, Sightings::default()], guess }
        });
        let clues: Vec<Clues> = clues.collect();
        let Some(graph) = Graph::solve(unit, &clues, &Odds::new(unit, &evidence.edges, 0.0)) else {
            return Self::unordered(unit, |block| evidence.blocks[block as usize].unwrap_or(least));
        };
        let is_hot = |block: u32| match evidence.blocks[block as usize] {
            Some(count) => count > 0.0,
            None => graph.runs(block) >= least * WARM,
        };
        let mut heat = graph.heat(is_hot, &evidence.calls);
        heat.knows_lookups = !evidence.edges.is_empty() && heat.add_lookup_edges(unit);
        heat
    }

    /// An estimate with no edges, by which blocks keep their order.
    fn unordered(unit: &Unit, runs: impl Fn(u32) -> f64) -> Self {
        Self { blocks: (0..unit.blocks.len() as u32).map(runs).collect(), is_estimate: true, ..Self::default() }
    }
}
