//! How long each function took. Times are in nanoseconds.

use super::Trace;
use super::span::{Edge, edges};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    /// Calls whose entry and exit are both in the log.
    pub timed: u64,
    /// Time on a stack. Where calls of the function enclose each other, it counts once.
    pub total: u64,
    /// Time at the top of a stack.
    pub own: u64,
    /// Of the timed calls.
    pub durations: Option<Durations>,
    /// The thread and the span in which the function stayed longest.
    pub longest: Option<(usize, usize)>,
}

/// A percentile is the shortest duration that so many of the calls do not exceed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Durations {
    pub min: u64,
    pub median: u64,
    pub p90: u64,
    pub p99: u64,
    pub max: u64,
}

/// One for each of the trace's functions.
pub fn timings(trace: &Trace) -> Vec<Timing> {
    let mut timings = vec![Timing::default(); trace.functions.len()];
    let mut durations: Vec<Vec<u64>> = vec![Vec::new(); timings.len()];
    let mut times_open = vec![0u32; timings.len()];
    for (thread_index, thread) in trace.threads.iter().enumerate() {
        // For each open span, the time in its callees.
        let (mut in_callees, mut span_index): (Vec<u64>, usize) = (Vec::new(), 0);
        for edge in edges(&thread.spans) {
            match edge {
                Edge::Start(span) => {
                    let timing = &mut timings[span.function()];
                    let longest = timing.longest.map(|(thread, span)| trace.threads[thread].spans[span].duration());
                    if Some(span.duration()) > longest {
                        timing.longest = Some((thread_index, span_index));
                    }
                    times_open[span.function()] += 1;
                    in_callees.push(0);
                    span_index += 1;
                }
                Edge::End(span) => {
                    let (function, duration) = (span.function(), span.duration());
                    let timing = &mut timings[function];
                    timing.own = timing.own.saturating_add(duration - in_callees.pop().unwrap_or(0));
                    if let Some(caller) = in_callees.last_mut() {
                        *caller += duration;
                    }
                    times_open[function] -= 1;
                    if times_open[function] == 0 {
                        timing.total = timing.total.saturating_add(duration);
                    }
                    if span.is_whole() {
                        durations[function].push(duration);
                    }
                }
            }
        }
        thread.resumed_calls.iter().for_each(|&(function, duration)| durations[function].push(duration));
    }
    for (timing, mut durations) in timings.iter_mut().zip(durations) {
        (timing.timed, timing.durations) = (durations.len() as u64, Durations::of(&mut durations));
    }
    timings
}

impl Durations {
    fn of(durations: &mut [u64]) -> Option<Self> {
        // In the page's standard library, `select_nth_unstable` takes quadratic time on many equal values.
        durations.sort_unstable();
        let (count, min) = (durations.len() as u64, *durations.first()?);
        let [median, p90, p99, max] =
            [50, 90, 99, 100].map(|percent| durations[(count * percent).div_ceil(100) as usize - 1]);
        Some(Self { min, median, p90, p99, max })
    }
}
