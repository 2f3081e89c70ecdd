//! Reading traces: a [`Report`] that has been given a [`Trace`] answers questions about time, through [`TraceReport`].
//! Times are in nanoseconds, and moments count from the trace's first event.

mod chart;
mod export;
mod functions;
mod timeline;

use std::cell::{OnceCell, RefCell};

use bolt_web_profile::Count;
pub use bolt_web_profile::trace::Trace;
use bolt_web_profile::trace::{Ending, Tiers, Timing, timings};
pub use chart::{BarDetail, BarEnding, Chart, ChartBars, ChartQuery, ChartTier, ChartTrack};
pub use export::TraceFormat;
pub use functions::{CallTimes, FunctionTimes, TimeOrder, TimeQuery, TimedRow, TimedRows};
use serde::Serialize;
pub use timeline::Exporter;
pub(crate) use timeline::Timeline;

use crate::profile::{Counted, Report};
use crate::{Error, Result};

/// A trace, and what has been worked out from it.
pub(crate) struct Timed {
    trace: Trace,
    timings: Vec<Timing>,
    /// One for each thread.
    tiers: Vec<OnceCell<Tiers>>,
    flame: RefCell<Option<chart::Flame>>,
}

#[derive(Clone, Copy)]
pub struct TraceReport<'a> {
    report: &'a Report,
    /// Those that the trace's functions are in.
    modules: &'a [Report],
    timed: &'a Timed,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct TraceSummary {
    pub processes: usize,
    pub threads: usize,
    /// Entries and exits in the log, and those that found no room there.
    pub events: u64,
    pub missed_events: u64,
    pub calls: Counted,
    /// Calls that have an entry in the log and no exit.
    pub unfinished_calls: u64,
    /// Functions that were not instrumented, and so cannot appear.
    pub untraced_functions: usize,
    /// From the first event to the last.
    pub duration_ns: u64,
    /// The time inside traced functions, over all threads.
    pub traced_ns: u64,
}

impl Timed {
    fn new(trace: Trace) -> Self {
        let tiers = trace.threads.iter().map(|_| OnceCell::new()).collect();
        Self { timings: timings(&trace), trace, tiers, flame: RefCell::default() }
    }
}

impl Report {
    /// `trace` holds the logs of the files that were summed for this report.
    pub fn set_trace(&mut self, trace: Trace) {
        self.timed = Some(Timed::new(trace));
    }

    pub fn trace(&self) -> Result<TraceReport<'_>> {
        Ok(TraceReport {
            report: self,
            modules: std::slice::from_ref(self),
            timed: self.timed.as_ref().ok_or(Error::NoTrace)?,
        })
    }
}

fn sum(numbers: impl Iterator<Item = u64>) -> u64 {
    numbers.fold(0, u64::saturating_add)
}

impl<'a> TraceReport<'a> {
    pub fn summary(&self) -> TraceSummary {
        let Timed { trace, timings, .. } = self.timed;
        let end = trace.threads.iter().map(|thread| thread.end()).max().unwrap_or(0);
        let functions = self.report.profile.functions.iter().filter(|function| function.parent.is_none());
        let spans = trace.threads.iter().flat_map(|thread| &thread.spans);
        TraceSummary {
            processes: trace.threads.chunk_by(|one, other| one.pid == other.pid).count(),
            threads: trace.threads.len(),
            events: trace.events,
            missed_events: sum(trace
                .functions
                .iter()
                .flat_map(|function| [function.missed_entries, function.missed_exits])),
            calls: (0..timings.len()).map(|function| self.calls(function)).sum::<Count>().into(),
            unfinished_calls: spans.filter(|span| span.ending() == Ending::Unfinished).count() as u64,
            untraced_functions: functions.filter(|function| trace.index_of(function.address).is_none()).count(),
            duration_ns: end - trace.start(),
            traced_ns: self.own_time(),
        }
    }

    /// The time in the module's functions themselves.
    pub(crate) fn own_time(&self) -> u64 {
        sum(self.timed.timings.iter().map(|timing| timing.own))
    }

    /// Sentences on what the log lacks.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let trace = &self.timed.trace;
        let entries = sum(trace.functions.iter().map(|function| function.missed_entries));
        let exits = sum(trace.functions.iter().map(|function| function.missed_exits));
        let functions = trace.functions.iter().filter(|function| function.missed_entries | function.missed_exits != 0);
        let full = format!(
            "The log ran out of room: it lacks {} and {}, of {}. Those calls are counted, but not timed. \
             BOLT_WEB_TRACE_MB sets the log's size, and --skip or --min-size leaves functions out.",
            plural(entries, "entry", "entries"),
            plural(exits, "exit", "exits"),
            plural(functions.count() as u64, "function", "functions"),
        );
        let steered = format!(
            "In {}, BOLT_WEB_TRACE or XRay's interface turned the log off for some functions or some time. \
             Calls made meanwhile are neither counted nor timed.",
            plural(trace.steered_runs, "run", "runs"),
        );
        [(entries | exits != 0).then_some(full), (trace.steered_runs > 0).then_some(steered)]
            .into_iter()
            .flatten()
            .collect()
    }

    fn calls(&self, function: usize) -> Count {
        let profile = self.report.traced.as_ref().unwrap_or(&self.report.profile);
        let profiled = profile.function_at(self.timed.trace.functions[function].address);
        profiled.map_or(Count::UNKNOWN, |index| profile.functions[index].calls)
    }

    /// Only a damaged file traces a function that it does not describe.
    fn name(&self, function: usize) -> &'a str {
        let traced = self.timed.trace.functions[function];
        let report = &self.modules[traced.module];
        report.profile.function_at(traced.address).map_or("?", |index| report.name(index))
    }

    fn hint(&self, function: usize) -> Option<&'a str> {
        let traced = self.timed.trace.functions[function];
        let report = &self.modules[traced.module];
        report.hint(report.profile.function_at(traced.address)?)
    }
}

fn plural(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
