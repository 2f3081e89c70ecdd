//! Timed calls, read from the logs of trace mode.
//!
//! Profile files go into a [`Trace`], which holds each thread's calls as well-nested [`Span`]s. [`Timing`]s, the call
//! tree, [`Tiers`] and every [`export`] are made from those.

pub mod export;
mod nest;
mod pair;
mod span;
#[cfg(test)]
mod tests;
mod tiers;
mod timing;
mod tree;

use std::collections::BTreeMap;

use bolt_web_format::trace::Chunk;
pub use span::{Ending, Span};
pub use tiers::{Bar, Tiers};
pub use timing::{Durations, Timing, timings};
pub use tree::CallTree;

use crate::Error;
use crate::file::Contents;
use crate::file::stored::Stored;

#[derive(Default)]
pub struct Trace {
    /// In order of address, as function ids are: [`Span::function`] is an index here, and one less than the id.
    pub functions: Vec<TracedFunction>,
    /// Those of one process stand together, and processes are in the order they began.
    pub threads: Vec<Thread>,
    pub events: u64,
    /// Runs that turned tracing off for some function or some time.
    pub steered_runs: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TracedFunction {
    pub address: u64,
    /// Events that found no room in the log.
    pub missed_entries: u64,
    pub missed_exits: u64,
}

#[derive(Default)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    /// In order of start, a caller before its callees. Never empty.
    pub spans: Vec<Span>,
    /// The function and the running time of each call that returned after being suspended, and so has several spans.
    resumed_calls: Vec<(usize, u64)>,
}

impl Thread {
    /// Nanoseconds since 1970.
    pub fn start(&self) -> u64 {
        self.spans.first().map_or(0, |span| span.start)
    }

    pub fn end(&self) -> u64 {
        self.spans.iter().rfind(|span| span.depth == 0).map_or(0, |span| span.end)
    }
}

impl Trace {
    /// Adds a profile file's log, if it has one. The file must be of the same program as those before it.
    pub fn add(&mut self, file: &[u8]) -> Result<(), Error> {
        if let Some(stored) = &Contents::of(file)?.into_trace() {
            let mut threads: BTreeMap<u32, Vec<Chunk<'_>>> = BTreeMap::new();
            if stored.header.tally.chunks > pair::MOST_CHUNKS {
                return Err(Error::LongTrace);
            }
            for chunk in Chunk::all(stored.log()) {
                threads.entry(chunk.thread).or_default().push(chunk);
            }
            let indices = self.add_functions(stored);
            threads.values().for_each(|chunks| self.add_thread(chunks, &indices));
            self.steered_runs = self.steered_runs.saturating_add(stored.header.tally.steered);
        }
        let mut began: BTreeMap<u32, u64> = BTreeMap::new();
        for thread in &self.threads {
            let first = began.entry(thread.pid).or_insert(u64::MAX);
            *first = thread.start().min(*first);
        }
        self.threads.sort_by_cached_key(|thread| (began[&thread.pid], thread.pid, thread.start(), thread.tid));
        Ok(())
    }

    /// Nanoseconds since 1970.
    pub fn start(&self) -> u64 {
        self.threads.first().map_or(0, Thread::start)
    }

    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.functions.binary_search_by_key(&address, |function| function.address).ok()
    }

    /// Returns the index of each of the file's ids. Files instrumented with different choices trace different functions.
    fn add_functions(&mut self, stored: &Stored<'_>) -> Vec<usize> {
        let header = &stored.header;
        let (addresses, counters): (Vec<u64>, _) = (stored.functions().collect(), stored.counters());
        let known: Vec<u64> = self.functions.iter().map(|function| function.address).collect();
        self.functions.extend(addresses.iter().zip(0..).map(|(&address, index)| {
            let missed = header.shape.missed_counter(index) as usize;
            TracedFunction { address, missed_entries: counters[missed], missed_exits: counters[missed + 1] }
        }));
        crate::model::consolidate(
            &mut self.functions,
            |function| function.address,
            |sum, more| {
                sum.missed_entries = sum.missed_entries.saturating_add(more.missed_entries);
                sum.missed_exits = sum.missed_exits.saturating_add(more.missed_exits);
            },
        );
        let indices = |addresses: &[u64]| -> Vec<usize> { addresses.iter().flat_map(|&a| self.index_of(a)).collect() };
        let (moved, added) = (indices(&known), indices(&addresses));
        for thread in self.threads.iter_mut().filter(|_| known.len() != self.functions.len()) {
            thread.spans.iter_mut().for_each(|span| span.set_function(moved[span.function()]));
            thread.resumed_calls.iter_mut().for_each(|(function, _)| *function = moved[*function]);
        }
        added
    }

    fn add_thread(&mut self, chunks: &[Chunk<'_>], indices: &[usize]) {
        let events = || chunks.iter().flat_map(Chunk::events).filter(|event| event.id as usize <= indices.len());
        let pairs = pair::pair(events());
        self.events += pairs.events() as u64;
        let thread = Thread { pid: chunks[0].pid, tid: chunks[0].tid, ..nest::nest(events(), pairs, indices) };
        if !thread.spans.is_empty() {
            self.threads.push(thread);
        }
    }
}
