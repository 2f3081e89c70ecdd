//! Weaves the logs of several modules into one timeline.
//!
//! Each module logs a thread by itself. Logs are of one thread if they have the same pid and tid, and lie on the same
//! stack: ids alone repeat, after `exec` and between containers. Their events are put in order of time, and then nested
//! as those of one module are.
//!
//! Each module has its own [`Clock`], so all times of a process are first put on that of its earliest log.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::RangeInclusive;

use bolt_web_format::trace::{Chunk, Clock, Event, EventKind};

use super::{Trace, logs_of, pair};
use crate::Error;
use crate::file::Contents;

/// Logs whose stack positions are further apart than a usual stack is large are not of one thread.
const STACK_SIZE: u64 = 8 << 20;
/// By how many nanoseconds the change from one clock to another can be off.
const ROUNDING: u64 = 1;
/// Bounds the work on logs whose clock stands still.
const MOST_TIED: usize = 8;

/// What one module logged of one thread.
struct Log<'a> {
    module: usize,
    chunks: Vec<Chunk<'a>>,
    /// The place of its file's ids among those of all files.
    first_id: u32,
    ids: u32,
    time: RangeInclusive<u64>,
    stack: RangeInclusive<u64>,
    /// Its own clock, and its process's.
    clocks: Option<(Clock, Clock)>,
}

impl Trace {
    /// `files` are profiles, each with the number of its module.
    pub fn of_modules(files: &[(usize, &[u8])]) -> Result<Self, Error> {
        let (mut trace, mut stored) = (Self::default(), Vec::new());
        for &(module, file) in files {
            stored.extend(Contents::of(file)?.into_trace().map(|file| (module, file)));
        }
        if stored.iter().map(|(_, file)| file.header.tally.chunks).sum::<u64>() > pair::MOST_CHUNKS {
            return Err(Error::LongTrace);
        }
        stored.iter().for_each(|(module, file)| drop(trace.add_functions(*module, file)));
        let (mut logs, mut indices) = (Vec::new(), Vec::new());
        for (module, file) in &stored {
            let (first_id, ids) = (indices.len() as u32, file.header.shape.functions);
            indices.extend(file.functions().filter_map(|address| trace.index_in(*module, address)));
            logs.extend(logs_of(file)?.into_iter().filter_map(|chunks| Log::new(*module, chunks, first_id, ids)));
            trace.steered_runs = trace.steered_runs.saturating_add(file.header.tally.steered);
        }
        for thread in threads(logs) {
            trace.add_thread(&thread[0].chunks[0], || in_order_of_time(&thread), &indices);
        }
        trace.sort_threads();
        Ok(trace)
    }
}

impl<'a> Log<'a> {
    fn new(module: usize, chunks: Vec<Chunk<'a>>, first_id: u32, ids: u32) -> Option<Self> {
        let first = chunks.iter().flat_map(Chunk::events).next()?;
        let (mut end, mut low, mut high) = (0, first.stack, first.stack);
        for event in chunks.iter().flat_map(Chunk::events) {
            (end, low, high) = (event.nanoseconds.max(end), event.stack.min(low), event.stack.max(high));
        }
        Some(Self { module, chunks, first_id, ids, time: first.nanoseconds..=end, stack: low..=high, clocks: None })
    }

    fn events(&self) -> impl Iterator<Item = Event> {
        let events = self.chunks.iter().flat_map(Chunk::events).filter(|event| event.id <= self.ids);
        events.map(|event| Event { id: self.first_id + event.id, nanoseconds: self.shared(event.nanoseconds), ..event })
    }

    /// One of its own times, on its process's clock.
    fn shared(&self, time: u64) -> u64 {
        self.clocks
            .filter(|(own, shared)| own != shared)
            .map_or(time, |(own, shared)| shared.time_at(own.ticks_at(time)))
    }

    fn can_join(&self, thread: &[Self]) -> bool {
        let is_near = |other: &Self| {
            *self.stack.start() <= other.stack.end() + STACK_SIZE
                && *other.stack.start() <= self.stack.end() + STACK_SIZE
        };
        // A library that is loaded again starts another log, but only after the last has ended.
        let is_rival = |other: &Self| other.module == self.module && other.time.end() >= self.time.start();
        thread.iter().any(is_near) && !thread.iter().any(is_rival)
    }
}

fn share_clocks(logs: &mut [Log<'_>]) {
    logs.sort_by_key(|log| (*log.time.start(), log.module));
    let mut by_pid: BTreeMap<u32, (Clock, u64)> = BTreeMap::new();
    for log in logs {
        let (Some(own), start) = (log.chunks.iter().find_map(Chunk::clock), *log.time.start()) else { continue };
        let (shared, since) = by_pid.entry(log.chunks[0].pid).or_insert((own, start));
        // Far more than clocks drift. The pid was then used on another machine, or before a reboot.
        if shared.time_at(own.ticks_at(start)).abs_diff(start) > 1_000_000_000 + (start - *since) / 100 {
            (*shared, *since) = (own, start);
        }
        log.clocks = Some((own, *shared));
        log.time = log.shared(start)..=log.shared(*log.time.end());
    }
}

fn threads(mut logs: Vec<Log<'_>>) -> impl Iterator<Item = Vec<Log<'_>>> {
    /// Bounds the work on a file in which every thread has the same ids.
    const MOST_LOGS: usize = 1024;
    const THREADS_SEARCHED: usize = 16;
    share_clocks(&mut logs);
    logs.sort_by_key(|log| (*log.time.start(), log.module));
    let mut by_ids: BTreeMap<(u32, u32), Vec<Vec<Log<'_>>>> = BTreeMap::new();
    for log in logs {
        let threads = by_ids.entry((log.chunks[0].pid, log.chunks[0].tid)).or_default();
        let mut latest = threads.iter_mut().rev().take(THREADS_SEARCHED);
        match latest.find(|thread| thread.len() < MOST_LOGS && log.can_join(thread)) {
            Some(thread) => thread.push(log),
            None => threads.push(vec![log]),
        }
    }
    by_ids.into_values().flatten()
}

fn in_order_of_time(logs: &[Log<'_>]) -> impl Iterator<Item = Event> {
    let mut rests: Vec<_> = logs.iter().map(|log| log.events().peekable()).collect();
    let heads = rests.iter_mut().enumerate().filter_map(|(log, rest)| Some(Reverse((rest.peek()?.nanoseconds, log))));
    let mut heads: BinaryHeap<_> = heads.collect();
    let mut tied = Vec::new();
    std::iter::from_fn(move || {
        let Reverse((time, _)) = *heads.peek()?;
        while let Some(&Reverse((next, log))) = heads.peek()
            && next - time <= ROUNDING
            && tied.len() < MOST_TIED
        {
            heads.pop();
            tied.extend(rests[log].peek().map(|&event| (log, event)));
        }
        let (log, event) = tied.remove(first_of_tied(&tied)?);
        rests[log].next();
        heads.extend(tied.drain(..).map(|(log, event)| Reverse((event.nanoseconds, log))));
        heads.extend(rests[log].peek().map(|next| Reverse((next.nanoseconds, log))));
        Some(event)
    })
}

/// A tick may be longer than a call. Then the stack tells the order: calls begin from the outside and end from the inside,
/// and one that begins below a frame does so before that ends.
fn first_of_tied(heads: &[(usize, Event)]) -> Option<usize> {
    let (stack, is_entry) = (|it: usize| heads[it].1.stack, |it: usize| heads[it].1.kind == EventKind::Entry);
    let exit = (0..heads.len()).filter(|&it| !is_entry(it)).min_by_key(|&it| stack(it));
    let entry = (0..heads.len()).filter(|&it| is_entry(it)).min_by_key(|&it| Reverse(stack(it)));
    entry.filter(|&entry| exit.is_none_or(|exit| stack(entry) < stack(exit))).or(exit)
}

#[cfg(test)]
mod tests {
    use bolt_web_format::trace::{CHUNK_SIZE, CLOCK_MARK, pack};

    use super::*;

    /// `events` are each a tick, a kind and a depth.
    fn chunk(clock: Clock, events: &[(u64, EventKind, u64)]) -> Vec<u8> {
        let head = [events.len() as u32 + 2, 1, 7, 7].map(u32::to_le_bytes);
        let record = |&(tick, kind, depth): &(u64, EventKind, u64)| {
            [clock.time_at(tick), pack(kind.word(1), (1 << 30) - 64 * depth)]
        };
        let records =
            [[clock.origin, CLOCK_MARK], [clock.scale, CLOCK_MARK]].into_iter().chain(events.iter().map(record));
        let mut bytes = [head.concat(), records.flatten().flat_map(u64::to_le_bytes).collect()].concat();
        bytes.resize(CHUNK_SIZE, 0);
        bytes
    }

    #[test]
    fn calls_nest_though_clocks_drift_and_ticks_are_long() {
        use EventKind::{Entry, Exit};
        let (start, late) = (1 << 40, (1 << 40) + (1 << 30));
        // About 3 GHz, and 24 MHz.
        for scale in [1_431_655_765, 178_956_970_666] {
            let ours = Clock { origin: 1 << 60, scale };
            let fast = Clock { origin: 0, scale: scale + scale / 10_000 };
            let fast = Clock { origin: ours.time_at(start) - fast.time_at(start), ..fast };
            let outer = chunk(ours, &[(start, Entry, 0), (late, Entry, 1), (late, Exit, 1), (late + 99, Exit, 0)]);
            let inner = chunk(fast, &[(late, Entry, 2), (late, Exit, 2), (late + 99, Entry, 1), (late + 99, Exit, 1)]);
            let logs =
                [(0, &outer), (1, &inner)].map(|(it, log)| Log::new(it, Chunk::all(log).collect(), it as u32, 1));
            let thread = threads(logs.into_iter().flatten().collect()).next().unwrap();
            let order = Vec::from_iter(in_order_of_time(&thread).map(|event| (event.id, event.kind)));
            assert_eq!(
                order,
                [(1, Entry), (1, Entry), (2, Entry), (2, Exit), (1, Exit), (2, Entry), (2, Exit), (1, Exit)]
            );
        }
    }
}
