//! Goes through the kernel's records in order of time, and adds up the samples.

use linux_perf_event_reader::constants::{PERF_CONTEXT_MAX, PERF_CONTEXT_USER};
use linux_perf_event_reader::{BranchSampleFormat, CpuMode, RecordType};
use rustc_hash::FxHashMap;

use super::container::FINISHED_ROUND;
use super::events::{Described, Events};
use super::processes::{GUEST, KERNEL, Processes, UNKNOWN};
use super::rounds::Rounds;
use super::sample::Sample;
use super::{Event, Fields, PerfData, Record, Spot, StackFrame};
use crate::Error;

const BAD_RECORD: Error = Error::DamagedRecording("a record does not fit the events that it describes");

#[derive(Default)]
pub(super) struct Replay {
    pub events: Events,
    pub processes: Processes,
    rounds: Rounds,
    /// One for each event.
    tallies: Vec<Tally>,
    /// The kernel reports losses as they happen, and newer versions of perf sum them up again.
    lost: [u64; 2],
}

#[derive(Default)]
struct Tally {
    frames: Vec<StackFrame>,
    numbers: FxHashMap<(Option<u32>, Spot), u32>,
    branches: FxHashMap<(Spot, Spot), u64>,
    stretches: FxHashMap<(Spot, Spot), u64>,
    /// The current sample's, the innermost frame first.
    stack: Vec<Spot>,
}

impl Replay {
    pub fn add(&mut self, record: Record<'_>) -> Result<(), Error> {
        self.try_add(record).ok_or(BAD_RECORD)
    }

    fn try_add(&mut self, mut record: Record<'_>) -> Option<()> {
        use RecordType as Kind;
        let mut fields = Fields(record.body);
        match RecordType(record.kind) {
            Kind(FINISHED_ROUND) => self.end_round()?,
            Kind::LOST => self.lost[0] = self.lost[0].saturating_add(fields.word().and(fields.word())?),
            Kind::LOST_SAMPLES => self.lost[1] = self.lost[1].saturating_add(fields.word()?),
            kind @ (Kind::SAMPLE | Kind::MMAP | Kind::MMAP2 | Kind::COMM | Kind::FORK | Kind::EXIT) => {
                let (event, time) = self.events.place(record)?;
                if kind == Kind::SAMPLE {
                    record.body = &record.body[..Sample::parse(record.body, &self.events.all[event as usize])?.size];
                }
                if self.rounds.add(time, event, record) {
                    self.end_round()?;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn end_round(&mut self) -> Option<()> {
        self.tallies.resize_with(self.events.all.len(), Tally::default);
        self.rounds.end_round(|event, record| {
            if RecordType(record.kind) != RecordType::SAMPLE {
                return self.processes.follow(record);
            }
            let (tally, event) = (&mut self.tallies[event as usize], &self.events.all[event as usize]);
            let sample = Sample::parse(record.body, event)?;
            let process = self.processes.get(sample.process);
            let spot = |address: u64| process.map_or(UNKNOWN, |process| process.spot(address));
            tally.add_stack(&sample, event, CpuMode::from_misc(record.misc), &spot);
            tally.add_branches(&sample, event, &spot);
            Some(())
        })
    }

    pub fn finish(mut self) -> Result<PerfData, Error> {
        self.end_round().and_then(|()| self.end_round()).ok_or(BAD_RECORD)?;
        let sorted = |counts: FxHashMap<(Spot, Spot), u64>| {
            let mut list = Vec::from_iter(counts.into_iter().map(|((from, to), count)| (from, to, count)));
            list.sort_unstable();
            list
        };
        let sampled = self.events.all.into_iter().zip(self.tallies).filter(|(_, tally)| !tally.frames.is_empty());
        let events = sampled.map(|(Described { name, .. }, Tally { frames, branches, stretches, .. })| Event {
            name,
            frames,
            branches: sorted(branches),
            stretches: sorted(stretches),
        });
        let (images, lost) = (self.processes.into_images(), self.lost[0].max(self.lost[1]));
        Ok(PerfData { images, events: events.collect(), lost, ..PerfData::default() })
    }
}

impl Tally {
    fn add_stack(&mut self, sample: &Sample<'_>, event: &Described, mode: CpuMode, spot: &impl Fn(u64) -> Spot) {
        let leaf = match mode {
            CpuMode::Kernel | CpuMode::Hypervisor => KERNEL,
            CpuMode::GuestKernel | CpuMode::GuestUser => GUEST,
            _ => spot(sample.address),
        };
        let chain = sample.chain.iter().map(|&word| u64::from_le_bytes(word));
        let mut chain = chain.skip_while(|&it| it != PERF_CONTEXT_USER).skip(1).take_while(|&it| it < PERF_CONTEXT_MAX);
        // The chain starts where the program was interrupted. Only a sample of the kernel does not have that already.
        let interrupted = chain.next().filter(|_| leaf == KERNEL);
        // With `--call-graph lbr`, the branch records are the calls that have not returned.
        let has_calls = event.layout.branch_sample_format.contains(BranchSampleFormat::CALL_STACK);
        let calls = sample.branches.iter().filter(|_| has_calls).map(|&[from, ..]| u64::from_le_bytes(from));
        let returns = chain.filter(|_| !has_calls).map(|address| address.wrapping_sub(1));
        // Code without frame pointers leads the kernel's walk astray, most often to where there is no code.
        let callers = interrupted.into_iter().chain(returns).chain(calls).map(spot).take_while(|&it| it != UNKNOWN);
        self.stack.push(leaf);
        self.stack.extend(callers);

        let mut caller = None;
        while let Some(spot) = self.stack.pop() {
            caller = Some(*self.numbers.entry((caller, spot)).or_insert_with(|| {
                self.frames.push(StackFrame { caller, spot, samples: 0 });
                self.frames.len() as u32 - 1
            }));
        }
        if let Some(leaf) = caller {
            self.frames[leaf as usize].samples += 1;
        }
    }

    fn add_branches(&mut self, sample: &Sample<'_>, event: &Described, spot: &impl Fn(u64) -> Spot) {
        let filter = event.layout.branch_sample_format;
        if filter.contains(BranchSampleFormat::CALL_STACK) {
            return;
        }
        let mut next_taken: Option<Spot> = None;
        for &[from, to, _] in sample.branches {
            let [from, to] = [from, to].map(|address| spot(u64::from_le_bytes(address)));
            *self.branches.entry((from, to)).or_default() += 1;
            // If only some kinds of branch were recorded, others may have been taken in between.
            let end = next_taken.replace(from).filter(|_| filter.contains(BranchSampleFormat::ANY));
            if let Some(end) = end.filter(|end| end.image == to.image && end.offset >= to.offset) {
                *self.stretches.entry((to, end)).or_default() += 1;
            }
        }
    }
}
