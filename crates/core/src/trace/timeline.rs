//! The traces of several modules, read as one.

use std::cmp::Reverse;
use std::io::{self, Write};

use bolt_web_profile::Count;
use bolt_web_profile::trace::{Thread, Timing, Trace, export};

use super::{TimeOrder, TimeQuery, Timed, TimedRow, TraceFormat, TraceReport, TraceSummary, sum};
use crate::Result;
use crate::profile::{Report, WorkspaceReport};

/// Its functions' modules are places among the reports.
pub(crate) struct Timeline(Timed);

pub type Exporter<'a> = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + 'a>;

impl Timeline {
    /// Takes the time in other modules' functions off each function's own, and puts all times on one clock.
    pub fn new(trace: Trace, reports: &mut [Report]) -> Self {
        let whole = Timed::new(trace);
        for (function, timing) in whole.trace.functions.iter().zip(&whole.timings) {
            if let Some(timed) = &mut reports[function.module].timed
                && let Some(index) = timed.trace.index_of(function.address)
            {
                timed.timings[index] = Timing { longest: timed.timings[index].longest, ..*timing };
            }
        }
        Self(whole)
    }
}

impl WorkspaceReport {
    /// Never empty.
    fn traces(&self) -> Result<Vec<TraceReport<'_>>> {
        let traces: Vec<_> = self.reports.iter().filter_map(|report| report.trace().ok()).collect();
        if traces.is_empty() {
            self.reports[0].trace().map(|_| traces).map_err(|error| self.blame(error))
        } else {
            Ok(traces)
        }
    }

    /// All modules' calls together, if several were traced. It answers only questions about charts.
    pub fn charts(&self) -> Option<TraceReport<'_>> {
        let Timeline(timed) = self.timeline.as_ref()?;
        Some(TraceReport { report: &self.reports[0], modules: &self.reports, timed })
    }

    pub fn trace_summary(&self) -> Result<TraceSummary> {
        let parts: Vec<TraceSummary> = self.traces()?.iter().map(TraceReport::summary).collect();
        let Some(Timeline(Timed { trace, .. })) = &self.timeline else { return Ok(parts[0].clone()) };
        let end = trace.threads.iter().map(Thread::end).max().unwrap_or(0);
        Ok(TraceSummary {
            processes: trace.threads.chunk_by(|one, other| one.pid == other.pid).count(),
            threads: trace.threads.len(),
            events: trace.events,
            missed_events: sum(parts.iter().map(|part| part.missed_events)),
            calls: parts.iter().map(|it| Count::new(it.calls.value).exact_if(it.calls.exact)).sum::<Count>().into(),
            unfinished_calls: sum(parts.iter().map(|part| part.unfinished_calls)),
            untraced_functions: parts.iter().map(|part| part.untraced_functions).sum(),
            duration_ns: end - trace.start(),
            traced_ns: sum(parts.iter().map(|part| part.traced_ns)),
        })
    }

    /// How many functions that ran `query` finds in all modules, and some of them, each with its module's report.
    pub fn timed_functions(
        &self,
        query: &TimeQuery,
        start: usize,
        count: usize,
    ) -> Result<(usize, Vec<(&Report, TimedRow)>)> {
        let mut all = Vec::new();
        for trace in self.traces()? {
            all.extend(trace.ran(&query.text).into_iter().map(|function| (trace, function)));
        }
        match query.order {
            TimeOrder::Name => all.sort_by_key(|(trace, function)| trace.name(*function)),
            order => all.sort_by_cached_key(|(trace, function)| Reverse(trace.measure(*function, order))),
        }
        if query.reversed {
            all.reverse();
        }
        let rows = all.iter().skip(start).take(count).map(|(trace, function)| (trace.report, trace.row(*function)));
        Ok((all.len(), rows.collect()))
    }

    pub fn trace_exporter(&self, format: TraceFormat) -> Result<Exporter<'_>> {
        let traces = self.traces()?;
        if format.describes_one_file() && traces.len() > 1 {
            self.only()?;
        }
        let Some(trace) = self.timeline.as_ref().map(|Timeline(it)| &it.trace).filter(|it| !it.threads.is_empty())
        else {
            return Ok(Box::new(traces[0].exporter(format).map_err(|error| self.blame(error))?));
        };
        Ok(Box::new(move |out| {
            let names = self.names_in(trace);
            let names: Vec<&str> = names.iter().map(String::as_str).collect();
            match format {
                TraceFormat::Perfetto => export::perfetto(trace, &names, |thread| self.program_of(trace, thread), out),
                _ => export::folded(trace, &names, out),
            }
        }))
    }

    /// Two modules may use one name, so each is written module`function, as flame graph tools know it.
    fn names_in(&self, trace: &Trace) -> Vec<String> {
        let mut names = vec![String::new(); trace.functions.len()];
        for span in trace.threads.iter().flat_map(|thread| &thread.spans) {
            let (name, function) = (&mut names[span.function()], trace.functions[span.function()]);
            if name.is_empty() {
                let report = &self.reports[function.module];
                let own = report.profile.function_at(function.address).map_or("?", |index| report.name(index));
                *name = format!("{}`{own}", report.module_name());
            }
        }
        names
    }

    /// The module of the longest outermost call in the last main thread of `thread`'s process.
    fn program_of(&self, trace: &Trace, thread: &Thread) -> &str {
        let main = trace.threads.iter().rfind(|other| (other.pid, other.tid) == (thread.pid, thread.pid));
        let outermost = main.unwrap_or(thread).spans.iter().filter(|span| span.depth == 0);
        let longest = outermost.max_by_key(|span| span.duration());
        self.reports[longest.map_or(0, |span| trace.functions[span.function()].module)].module_name()
    }
}
