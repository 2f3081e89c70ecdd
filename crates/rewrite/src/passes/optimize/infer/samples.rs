//! Turns timer samples into counts of blocks and edges.
//!
//! A block gets samples by how often it runs and how long it takes. The second is only guessed from its instructions,
//! and is commonly off by a factor of three, so a block with many samples is believed little more than one with a few.
//!
//! A call is seen through its callee too. So there are two rounds: the second shares each function's samples among its
//! call sites, by the call chains or else by the first round, and takes in the functions that are called but were never
//! hit. The constants were tuned against exact profiles.

use bolt_web_analysis::{Analysis, Onward, Unit};
use bolt_web_isa::Flow;
use bolt_web_parallel::*;
use bolt_web_profile::Weights;

use super::super::heat::{Call, Heat, is_call};
use super::WARM;
use super::flow::Sightings;
use super::graph::{Clues, Graph};
use super::odds::Odds;

/// The chance that an instruction is sampled as it runs. It only sets the scale of the counts.
const INSTRUCTION: f64 = 1e-5;
/// What else takes time, in instructions: fetching the code that a call, a jump or a return has led to.
const ENTRY: f64 = 9.0;
const JUMP_TARGET: f64 = 3.0;
const RETURN_SITE: f64 = 1.0;
const TAKEN_BRANCH: f64 = 0.5;
const DOUBT: f64 = 0.25;
/// Code that runs this often, a fiftieth of a sample for each instruction, counts as having run.
const OFTEN: f64 = 0.02 / INSTRUCTION;

/// What is known of an entry.
#[derive(Clone, Copy, Default)]
struct Callee {
    /// Those of its whole unit.
    samples: f64,
    /// The samples whose call chain shows a call of it.
    chained: f64,
    /// By the last round: its runs, and the direct calls of it.
    entered: f64,
    called: f64,
}

struct Sampled<'a> {
    analysis: &'a Analysis,
    weights: &'a Weights,
    /// By entry.
    callees: Vec<Callee>,
    /// By unit, the calls that the chains show, in order of block. Each counts the samples of its callee.
    chains: Vec<Vec<Call>>,
}

/// Fills in the `heats` of the units that have no counts.
pub(in super::super) fn estimate(analysis: &Analysis, weights: &Weights, heats: &mut [Option<Heat>]) {
    if weights.samples(0..u64::MAX).is_empty() {
        return;
    }
    let mut sampled = Sampled::new(analysis, weights);
    let is_counted: Vec<bool> = heats.iter().map(Option::is_some).collect();
    for _ in 0..2 {
        let solve = |unit: usize| if is_counted[unit] { None } else { sampled.heat(unit, heats[unit].as_ref()) };
        let new: Vec<Option<Heat>> = (0..heats.len()).into_par_iter().map(solve).collect();
        heats.iter_mut().zip(new).filter(|it| it.1.is_some()).for_each(|(heat, new)| *heat = new);
        sampled.tally_calls(heats);
    }
}

impl<'a> Sampled<'a> {
    fn new(analysis: &'a Analysis, weights: &'a Weights) -> Self {
        let mut sampled = Self { analysis, weights, callees: Vec::new(), chains: Vec::new() };
        let samples: Vec<f64> = analysis.units.iter().map(|unit| sampled.samples_of(unit)).collect();
        let callee = |unit: u32| Callee { samples: samples[unit as usize], ..Callee::default() };
        sampled.callees = analysis.entries.iter().map(|entry| callee(entry.unit)).collect();
        sampled.chains = analysis.units.iter().map(|unit| sampled.read_chains(unit)).collect();
        sampled
    }

    fn samples_in(&self, range: std::ops::Range<u64>) -> f64 {
        self.weights.samples(range).iter().map(|sample| sample.1 as f64).sum()
    }

    fn samples_of(&self, unit: &Unit) -> f64 {
        unit.functions.iter().map(|function| self.samples_in(function.start..function.end)).sum()
    }

    /// A chain that was read through frame pointers may skip a function or be junk, so each call must be possible.
    fn read_chains(&mut self, unit: &Unit) -> Vec<Call> {
        let (analysis, all) = (self.analysis, self.weights.stack_calls());
        let mut calls: Vec<Call> = Vec::new();
        for (block, index) in unit.blocks.iter().zip(0..).filter(|it| is_call(it.0) && !all.is_empty()) {
            let rest = &all[all.partition_point(|call| call.from < block.end() - 1)..];
            for seen in rest.iter().take_while(|call| call.from == block.end() - 1) {
                let Some(number) = analysis.entries.partition_point(|it| it.address <= seen.to).checked_sub(1) else {
                    continue;
                };
                let (entry, count) = (analysis.entries[number], seen.count as f64);
                let functions = &analysis.units[entry.unit as usize].functions;
                let may_call =
                    block.flow == Flow::Call(entry.address) || block.flow == Flow::IndirectCall && entry.address_taken;
                if !may_call || !functions.iter().any(|function| (function.start..function.end).contains(&seen.to)) {
                    continue;
                }
                self.callees[number].chained += count;
                match calls.last_mut().filter(|last| (last.block, last.to) == (index, entry.address)) {
                    Some(last) => last.count += count,
                    None => calls.push(Call { block: index, to: entry.address, count }),
                }
            }
        }
        calls
    }

    fn tally_calls(&mut self, heats: &[Option<Heat>]) {
        for (callee, entry) in self.callees.iter_mut().zip(&self.analysis.entries) {
            let entered = heats[entry.unit as usize].as_ref().map_or(0.0, |heat| heat.blocks[entry.block as usize]);
            (callee.entered, callee.called) = (entered, 0.0);
        }
        for call in heats.iter().flatten().flat_map(|heat| &heat.calls) {
            self.analysis.entry_index(call.to).into_iter().for_each(|entry| self.callees[entry].called += call.count);
        }
    }

    fn callee(&self, address: u64) -> Callee {
        self.analysis.entry_index(address).map_or_else(Callee::default, |entry| self.callees[entry])
    }

    /// `last` is what the last round made of the unit.
    fn heat(&self, index: usize, last: Option<&Heat>) -> Option<Heat> {
        let (unit, chains) = (&self.analysis.units[index], &self.chains[index]);
        let entries = || unit.entries.iter().map(|&entry| (entry as usize, self.callee(unit.block(entry).address)));
        let is_seen = self.samples_of(unit) > 0.0 || !chains.is_empty();
        if !is_seen && entries().all(|(_, entry)| entry.called < OFTEN) {
            return None;
        }
        let mut clues = self.own_samples(unit);
        for (block, number) in unit.blocks.iter().zip(0..) {
            if let Flow::Call(to) = block.flow {
                let chained = &chains[chains.partition_point(|call| call.block < number)..];
                let chained = chained.first().filter(|call| call.block == number).map_or(0.0, |call| call.count);
                let runs = last.map_or(0.0, |heat| heat.blocks[number as usize]);
                clues[number as usize].sightings[1] = self.through_callee(to, chained, runs);
            }
        }
        for (block, entry) in entries().filter(|(_, entry)| !is_seen && entry.called > 0.0) {
            clues[block].sightings[1] = Sightings { seen: 4.0, exposure: 4.0 / entry.called, doubt: 0.0 };
        }
        let Some(graph) = Graph::solve(unit, &clues, &Odds::new(unit, &[], TAKEN_BRANCH * INSTRUCTION)) else {
            return Some(Heat::unordered(unit, |block| clues[block as usize].guess));
        };
        let least = OFTEN.min(WARM * unit.entries.iter().map(|&entry| graph.runs(entry)).sum::<f64>());
        // A site calls a function as often as that is entered, times the site's share of its chains.
        let calls = chains.iter().map(|&call| {
            let callee = self.callee(call.to);
            Call { count: graph.runs(call.block).min(callee.entered * call.count / callee.chained), ..call }
        });
        let calls: Vec<Call> = calls.filter(|call| call.count > 0.0).collect();
        Some(graph.heat(|block| clues[block as usize].sightings[0].seen > 0.0 || graph.runs(block) >= least, &calls))
    }

    fn own_samples(&self, unit: &Unit) -> Vec<Clues> {
        let mut fetches = vec![0.0; unit.blocks.len()];
        let returns = unit.blocks.iter().filter(|block| is_call(block)).filter_map(|block| block.next());
        returns.filter_map(Onward::block).for_each(|block| fetches[block as usize] = RETURN_SITE);
        let targets = unit.blocks.iter().filter_map(|block| block.taken()?.block());
        targets.for_each(|block| fetches[block as usize] = JUMP_TARGET);
        unit.entries.iter().for_each(|&block| fetches[block as usize] = ENTRY);
        let clues = unit.blocks.iter().zip(fetches).map(|(block, fetch)| {
            let seen = self.samples_in(block.address..block.end());
            let exposure = (f64::from(block.instructions.max(1)) + fetch) * INSTRUCTION;
            let own = Sightings { seen, exposure, doubt: DOUBT };
            Clues { sightings: [own, Sightings::default()], guess: (seen + 0.1) / exposure }
        });
        clues.collect()
    }

    /// What the samples of the function at `to` tell of a call that made `runs` in the last round.
    fn through_callee(&self, to: u64, chained: f64, runs: f64) -> Sightings {
        let Some(entry) = self.analysis.entry_at(to) else { return Sightings::default() };
        let (callee, doubt) = (self.callee(to), DOUBT);
        if callee.samples == 0.0 {
            // A call runs more of a longer function, but far from all of it.
            let size: u64 = self.analysis.units[entry.unit as usize].functions.iter().map(|it| it.end - it.start).sum();
            return Sightings { seen: 0.0, exposure: (size as f64).sqrt() * INSTRUCTION, doubt };
        }
        if callee.entered == 0.0 {
            return Sightings::default();
        }
        let per_call = callee.samples / callee.entered;
        if callee.chained >= callee.samples / 2.0 {
            return Sightings { seen: chained, exposure: per_call * callee.chained / callee.samples, doubt };
        }
        // The smaller a site's share of the calls, the less they tell of it.
        let all = if entry.address_taken { callee.called.max(callee.entered) } else { callee.called };
        let share = if runs > 0.0 { runs / all } else { 0.0 };
        Sightings { seen: share * share * callee.samples, exposure: share * per_call, doubt }
    }
}
