//! Timed calls, read from the logs of trace mode.
//!
//! Profile files go into a [`Trace`], which holds each thread's calls as well-nested [`Span`]s. [`Timing`]s, the call
//! tree, [`Tiers`] and every [`export`] are made from those.

pub mod export;
mod join;
mod nest;
mod pair;
mod span;
#[cfg(test)]
mod tests;
mod tiers;
mod timing;
mod tree;

use std::collections::BTreeMap;

use bolt_web_format::trace::{Chunk, Event};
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
    /// In a trace of several modules, the module comes first.
    pub functions: Vec<TracedFunction>,
    /// Those of one process stand together, and processes are in the order they began.
    pub threads: Vec<Thread>,
    pub events: u64,
    /// Runs that turned tracing off for some function or some time.
    pub steered_runs: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TracedFunction {
    /// 0 in the trace of one module.
    pub module: usize,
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

impl TracedFunction {
    fn key(&self) -> (usize, u64) {
        (self.module, self.address)
    }
}

/// The chunks of each thread.
fn logs_of<'a>(stored: &Stored<'a>) -> Result<Vec<Vec<Chunk<'a>>>, Error> {
    if stored.header.tally.chunks > pair::MOST_CHUNKS {
        return Err(Error::LongTrace);
    }
    let mut threads: BTreeMap<u32, Vec<Chunk<'a>>> = BTreeMap::new();
    Chunk::all(stored.log()).for_each(|chunk| threads.entry(chunk.thread).or_default().push(chunk));
    Ok(threads.into_values().collect())
}

impl Trace {
    /// Adds a profile file's log, if it has one. The file must be of the same program as those before it.
    pub fn add(&mut self, file: &[u8]) -> Result<(), Error> {
        if let Some(stored) = &Contents::of(file)?.into_trace() {
            let (logs, indices) = (logs_of(stored)?, self.add_functions(0, stored));
            for chunks in logs {
                let events = || chunks.iter().flat_map(Chunk::events).filter(|it| it.id as usize <= indices.len());
                self.add_thread(&chunks[0], events, &indices);
            }
            self.steered_runs = self.steered_runs.saturating_add(stored.header.tally.steered);
        }
        self.sort_threads();
        Ok(())
    }

    fn sort_threads(&mut self) {
        let mut began: BTreeMap<u32, u64> = BTreeMap::new();
        for thread in &self.threads {
            let first = began.entry(thread.pid).or_insert(u64::MAX);
            *first = thread.start().min(*first);
        }
        self.threads.sort_by_cached_key(|thread| (began[&thread.pid], thread.pid, thread.start(), thread.tid));
    }

    /// Nanoseconds since 1970.
    pub fn start(&self) -> u64 {
        self.threads.first().map_or(0, Thread::start)
    }

    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.index_in(0, address)
    }

    pub fn index_in(&self, module: usize, address: u64) -> Option<usize> {
        self.functions.binary_search_by_key(&(module, address), TracedFunction::key).ok()
    }

    /// Returns the index of each of the file's ids. Files instrumented with different choices trace different functions.
    fn add_functions(&mut self, module: usize, stored: &Stored<'_>) -> Vec<usize> {
        let header = &stored.header;
        let (addresses, counters): (Vec<u64>, _) = (stored.functions().collect(), stored.counters());
        let known: Vec<_> = self.functions.iter().map(TracedFunction::key).collect();
        self.functions.extend(addresses.iter().zip(0..).map(|(&address, index)| {
            let missed = header.shape.missed_counter(index) as usize;
            TracedFunction { module, address, missed_entries: counters[missed], missed_exits: counters[missed + 1] }
        }));
        crate::model::consolidate(&mut self.functions, TracedFunction::key, |sum, more| {
            sum.missed_entries = sum.missed_entries.saturating_add(more.missed_entries);
            sum.missed_exits = sum.missed_exits.saturating_add(more.missed_exits);
        });
        let moved: Vec<usize> = known.iter().filter_map(|&(module, address)| self.index_in(module, address)).collect();
        let added = addresses.iter().filter_map(|&address| self.index_in(module, address)).collect();
        for thread in self.threads.iter_mut().filter(|_| known.len() != self.functions.len()) {
            thread.spans.iter_mut().for_each(|span| span.set_function(moved[span.function()]));
            thread.resumed_calls.iter_mut().for_each(|(function, _)| *function = moved[*function]);
        }
        added
    }

    fn add_thread<E: Iterator<Item = Event>>(&mut self, first: &Chunk<'_>, events: impl Fn() -> E, indices: &[usize]) {
        let pairs = pair::pair(events());
        self.events += pairs.events() as u64;
        let thread = Thread { pid: first.pid, tid: first.tid, ..nest::nest(events(), pairs, indices) };
        if !thread.spans.is_empty() {
            self.threads.push(thread);
        }
    }
}
