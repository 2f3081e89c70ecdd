//! What speaks for each way out of a block: its count if that is known, and else how compilers lay code out.

use bolt_web_analysis::{Onward, Unit};
use bolt_web_isa::Flow;

use super::super::heat::BlockEdge;
use super::flow::Sightings;

/// The guesses at a branch weigh as much as this many samples.
const GUESSED: f64 = 0.15;
/// A toll tips the balance where samples are few, and never outweighs one.
const TOLL_DOUBT: f64 = 4.0;
/// A known count of an edge weighs as much as this many samples: less than that of a block.
const KNOWN: f64 = 10.0;

pub(super) struct Odds<'a> {
    unit: &'a Unit,
    /// In order of source.
    known: &'a [BlockEdge],
    /// The exposure of a taken forward branch.
    toll: f64,
    /// By block: it leads only to traps and calls that never return, or lies in a `.cold` part.
    is_doomed: Vec<bool>,
}

pub(super) struct Way {
    /// `None` leaves the unit.
    pub to: Option<u32>,
    pub sightings: Sightings,
}

impl<'a> Odds<'a> {
    pub fn new(unit: &'a Unit, known: &'a [BlockEdge], toll: f64) -> Self {
        let mut is_doomed = vec![false; unit.blocks.len()];
        for index in (0..unit.blocks.len() as u32).rev() {
            let block = unit.block(index);
            let leads_on = |onward: Onward| match onward {
                Onward::Block(to) => !is_doomed[to as usize],
                Onward::Outside(_) => true,
                Onward::Unexpected(_) => false,
            };
            let goes_on =
                matches!(block.flow, Flow::Return | Flow::IndirectJump) || unit.successors(index).any(leads_on);
            is_doomed[index as usize] =
                !goes_on || block.flow == Flow::Trap || unit.functions[unit.function_of(block.address)].fragment;
        }
        Self { unit, known, toll, is_doomed }
    }

    /// At least one.
    pub fn of(&self, block: u32) -> Vec<Way> {
        let mut targets: Vec<Option<u32>> = self.unit.successors(block).map(Onward::block).collect();
        targets.sort_unstable();
        targets.dedup();
        if targets.len() <= 1 {
            return vec![Way { to: targets.pop().flatten(), sightings: Sightings::default() }];
        }
        let total: f64 = targets.iter().map(|&to| self.guess(block, to)).sum();
        let way = |&to: &Option<u32>| {
            let exposure = if self.skips(block, to) { self.toll } else { 0.0 };
            Way {
                to,
                sightings: Sightings { seen: GUESSED * self.guess(block, to) / total, exposure, doubt: TOLL_DOUBT },
            }
        };
        let mut ways: Vec<Way> = targets.iter().map(way).collect();
        let known = &self.known[self.known.partition_point(|edge| edge.from < block)..];
        for edge in known.iter().take_while(|edge| edge.from == block).filter(|edge| edge.count > 0.0) {
            if let Ok(way) = targets.binary_search(&Some(edge.to)) {
                ways[way].sightings = Sightings { seen: KNOWN, exposure: KNOWN / edge.count, doubt: 0.0 };
            }
        }
        ways
    }

    fn guess(&self, from: u32, to: Option<u32>) -> f64 {
        match to {
            Some(to) if self.is_doomed[to as usize] && !self.is_doomed[from as usize] => 0.01,
            _ if self.skips(from, to) => 0.2,
            _ => 1.0,
        }
    }

    /// Compilers let the way that they expect fall through, and the more surely if they had a profile.
    fn skips(&self, from: u32, to: Option<u32>) -> bool {
        matches!(self.unit.block(from).flow, Flow::Branch(_)) && to.is_none_or(|to| to > from + 1)
    }
}
