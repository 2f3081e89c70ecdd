//! Turns recordings into the optimiser's weights.
//!
//! Branch records list the last few branches that were taken. From one's target to the next one's source the code ran
//! straight, so every branch in that stretch was not taken, and control fell into every block that starts in it.

use std::collections::{BTreeMap, BTreeSet};

use bolt_web_elf::Elf;
use bolt_web_isa::Flow;
use bolt_web_profile::perf::{Event, Spot};
use bolt_web_profile::{Transfer, Weights};

use super::retrace::Records;
use super::{Placed, rank_events};
use crate::ProgramCode;
use crate::profile::Identity;

/// In instructions. A longer one is taken for a fault of the hardware's records.
const LONGEST_STRETCH: usize = 1 << 14;

/// One event of a recording, as far as it concerns one module.
struct Share<'a> {
    recording: &'a Placed,
    event: &'a Event,
    module: Identity,
}

impl Share<'_> {
    fn address(&self, spot: Spot) -> Option<u64> {
        self.recording.locate(spot).filter(|&(module, _)| module == self.module).map(|(_, address)| address)
    }

    /// Each sampled address, with the byte before its caller's return address, and the number of samples.
    fn samples(&self) -> impl Iterator<Item = (u64, Option<u64>, u64)> {
        self.event.frames.iter().filter(|frame| frame.samples != 0).filter_map(|frame| {
            let caller = frame.caller.and_then(|caller| self.address(self.event.frames[caller as usize].spot));
            Some((self.address(frame.spot)?, caller, frame.samples))
        })
    }

    fn stretches(&self) -> impl Iterator<Item = (u64, u64, u64)> {
        let stretches = self.event.stretches.iter();
        stretches.filter_map(|&(first, last, count)| Some((self.address(first)?, self.address(last)?, count)))
    }

    fn add_records(&self, records: &mut Records, code: &ProgramCode<'_>) {
        for &(from, to, count) in &self.event.branches {
            match (self.address(from), self.address(to)) {
                (Some(source), Some(target)) if self.recording.in_optimized(from).is_some() => {
                    records.retrace_step(source, target, count, code);
                }
                (from, to) => records.branches.push((from, to, count)),
            }
        }
        for &(first, last, count) in &self.event.stretches {
            let Some((start, end)) = self.address(first).zip(self.address(last)) else { continue };
            match self.recording.in_optimized(first).zip(self.recording.in_optimized(last)) {
                Some(((origins, first), (_, last))) => records.retrace_stretch(origins, (first, last), count, code),
                None => records.stretches.push((start, end, count)),
            }
        }
    }
}

/// Adds the branch records of `module`, whose file is `elf`, or else its samples. Gives warnings.
pub(crate) fn add_weights(
    weights: &mut Weights,
    recordings: &[Placed],
    module: Identity,
    elf: &Elf<'_>,
) -> Vec<String> {
    let recordings = Vec::from_iter(recordings.iter().filter(|recording| recording.has_samples_of(module)));
    let mut warnings = Vec::from_iter(recordings.iter().flat_map(|it| it.warnings(&|other| other == module)));
    let mut shares = Vec::new();
    for recording in recordings {
        shares.extend(recording.data.events.iter().map(|event| Share { recording, event, module }));
    }
    let has_branches = shares.iter().any(|share| share.stretches().next().is_some());
    shares.retain(|share| !has_branches || share.stretches().next().is_some());
    let events = rank_events(shares.iter().map(|it| (&*it.event.name, it.samples().map(|sample| sample.2).sum())));
    let Some((best, others)) = events.split_first() else { return warnings };
    shares.retain(|share| share.event.name == best.name);
    if !others.is_empty() {
        let others = Vec::from_iter(others.iter().map(|event| &*event.name)).join(", ");
        warnings.push(format!("the samples of {} are used, and those of {others} left out", best.name));
    }
    if has_branches {
        weights.add_branches(branches(&shares, &ProgramCode::new(elf)));
        return warnings;
    }
    if !Event::measures_time(&best.name) {
        warnings.push(format!("samples of {} may not show where time goes: record cycles or cpu-clock", best.name));
    }
    let samples = || shares.iter().flat_map(Share::samples);
    let calls = samples().filter_map(|(to, from, count)| Some(Transfer { from: from?, to, count }));
    weights.add_samples(samples().map(|(address, _, count)| (address, count)).collect(), calls.collect());
    warnings
}

/// From, to and count, as in `.fdata`. An end in another module is `None`.
fn branches(shares: &[Share<'_>], code: &ProgramCode<'_>) -> Vec<(Option<u64>, Option<u64>, u64)> {
    let (mut records, mut branches) = (Records::default(), Vec::new());
    shares.iter().for_each(|share| share.add_records(&mut records, code));
    for (from, to, count) in records.branches {
        match from.map(|from| code.decode(from).map(|instruction| instruction.flow)) {
            // An interrupt.
            Some(None | Some(Flow::Next)) => {}
            Some(Some(Flow::Return)) => branches.extend([(from, None, count), (None, to, count)]),
            _ => branches.push((from, to, count)),
        }
    }
    let stretches = records.stretches;
    let mut block_starts = code.branch_targets(stretches.iter().flat_map(|&(first, last, _)| [first, last]));
    block_starts.extend(branches.iter().filter_map(|&(_, to, _)| to));
    let mut falls: BTreeMap<(u64, u64), u64> = BTreeMap::new();
    for (first, last, count) in stretches {
        for edge in falls_between(first, last, &block_starts, code).unwrap_or_default() {
            *falls.entry(edge).or_default() += count;
        }
    }
    branches.extend(falls.into_iter().map(|((from, to), count)| (Some(from), Some(to), count)));
    branches
}

/// The steps from one block into the next, unless control cannot have run straight from `first` to `last`.
fn falls_between(
    first: u64,
    last: u64,
    block_starts: &BTreeSet<u64>,
    code: &ProgramCode<'_>,
) -> Option<Vec<(u64, u64)>> {
    let mut falls = Vec::new();
    for (address, instruction) in code.walk(first).take(LONGEST_STRETCH) {
        let next = address.checked_add(instruction.length.into())?;
        match instruction.flow {
            // RISC-V's far call is two instructions, and decoded as one.
            _ if next > last => return (address == last || instruction.flow != Flow::Next).then_some(falls),
            Flow::Next if !block_starts.contains(&next) => {}
            Flow::Next | Flow::Branch(_) | Flow::SystemCall => falls.push((address, next)),
            _ => return None,
        }
    }
    None
}
