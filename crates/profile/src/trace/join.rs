//! Weaves the logs of several modules into one timeline.
//!
//! Each module logs a thread by itself. Logs are of one thread if they have the same pid and tid, and lie on the same
//! stack: ids alone repeat, after `exec` and between containers. Their events are put in order of time, and then nested
//! as those of one module are.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::RangeInclusive;

use bolt_web_format::trace::{Chunk, Event};

use super::{Trace, logs_of, pair};
use crate::Error;
use crate::file::Contents;

/// Logs whose stack positions are further apart than a usual stack is large are not of one thread.
const STACK_SIZE: u64 = 8 << 20;

/// What one module logged of one thread.
struct Log<'a> {
    module: usize,
    chunks: Vec<Chunk<'a>>,
    /// The place of its file's ids among those of all files.
    first_id: u32,
    ids: u32,
    time: RangeInclusive<u64>,
    stack: RangeInclusive<u64>,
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
        Some(Self { module, chunks, first_id, ids, time: first.nanoseconds..=end, stack: low..=high })
    }

    fn events(&self) -> impl Iterator<Item = Event> {
        let events = self.chunks.iter().flat_map(Chunk::events).filter(|event| event.id <= self.ids);
        events.map(|event| Event { id: self.first_id + event.id, ..event })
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

fn threads(mut logs: Vec<Log<'_>>) -> impl Iterator<Item = Vec<Log<'_>>> {
    /// Bounds the work on a file in which every thread has the same ids.
    const MOST_LOGS: usize = 1024;
    const THREADS_SEARCHED: usize = 16;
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
    std::iter::from_fn(move || {
        let Reverse((_, log)) = heads.pop()?;
        let event = rests[log].next();
        heads.extend(rests[log].peek().map(|next| Reverse((next.nanoseconds, log))));
        event
    })
}
