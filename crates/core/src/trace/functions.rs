//! Each function's times, and the list of functions by them.

use std::cmp::Reverse;

use bolt_web_profile::trace::Durations;
use serde::{Deserialize, Serialize};

use super::TraceReport;
use crate::Hex;
use crate::profile::Counted;

#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct TimeQuery {
    /// Part of a name, in any case, or an address within a function.
    pub text: String,
    pub order: TimeOrder,
    /// Numbers run from the highest, and names from the lowest, unless this is set.
    pub reversed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "kebab-case")]
pub enum TimeOrder {
    #[default]
    #[serde(rename = "self")]
    Own,
    Total,
    Calls,
    Median,
    P90,
    P99,
    Max,
    Name,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct FunctionTimes {
    pub id: usize,
    /// Calls that have both their entry and their exit in the log.
    pub timed_calls: u64,
    /// Events that found no room in the log.
    pub missed_entries: u64,
    pub missed_exits: u64,
    /// With its callees. Recursion counts once.
    pub total_ns: u64,
    pub self_ns: u64,
    /// Of the timed calls, if there are any.
    pub call_ns: Option<CallTimes>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CallTimes {
    pub min: u64,
    pub p50: u64,
    pub p90: u64,
    pub p99: u64,
    pub max: u64,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct TimedRow {
    pub name: String,
    pub hint: Option<String>,
    pub address: Hex,
    pub calls: Counted,
    pub times: FunctionTimes,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct TimedRows {
    pub total: usize,
    pub rows: Vec<TimedRow>,
}

impl TraceReport<'_> {
    /// The functions that ran.
    pub fn functions(&self, query: &TimeQuery, start: usize, count: usize) -> TimedRows {
        let mut found = self.ran(&query.text);
        match query.order {
            TimeOrder::Name => found.sort_by_key(|&function| self.name(function)),
            order => found.sort_by_cached_key(|&function| Reverse(self.measure(function, order))),
        }
        if query.reversed {
            found.reverse();
        }
        let rows = found.iter().skip(start).take(count).map(|&function| self.row(function));
        TimedRows { total: found.len(), rows: rows.collect() }
    }

    /// The address of each traced function, in the order of their ids, which start at 1.
    pub fn traced_addresses(&self) -> Vec<Hex> {
        self.timed.trace.functions.iter().map(|function| Hex(function.address)).collect()
    }

    pub(super) fn ran(&self, text: &str) -> Vec<usize> {
        let traced = self.report.search(text).into_iter().filter_map(|index| self.traced(index));
        traced.filter(|&it| self.timed.timings[it].longest.is_some() || self.calls(it).at_least() > 0).collect()
    }

    /// The place of one of the profile's functions among the trace's.
    pub(crate) fn traced(&self, index: usize) -> Option<usize> {
        self.timed.trace.index_of(self.report.profile.functions[index].address)
    }

    pub(crate) fn measure(&self, function: usize, order: TimeOrder) -> Option<u64> {
        let timing = &self.timed.timings[function];
        match order {
            TimeOrder::Own => Some(timing.own),
            TimeOrder::Total => Some(timing.total),
            TimeOrder::Calls => Some(self.calls(function).at_least()),
            TimeOrder::Median => timing.durations.map(|durations| durations.median),
            TimeOrder::P90 => timing.durations.map(|durations| durations.p90),
            TimeOrder::P99 => timing.durations.map(|durations| durations.p99),
            TimeOrder::Max => timing.durations.map(|durations| durations.max),
            TimeOrder::Name => None,
        }
    }

    pub(super) fn row(&self, function: usize) -> TimedRow {
        TimedRow {
            name: self.name(function).to_owned(),
            hint: self.hint(function).map(str::to_owned),
            address: Hex(self.timed.trace.functions[function].address),
            calls: self.calls(function).into(),
            times: self.times(function),
        }
    }

    pub(crate) fn times(&self, function: usize) -> FunctionTimes {
        let (timing, traced) = (&self.timed.timings[function], &self.timed.trace.functions[function]);
        FunctionTimes {
            id: function + 1,
            timed_calls: timing.timed,
            missed_entries: traced.missed_entries,
            missed_exits: traced.missed_exits,
            total_ns: timing.total,
            self_ns: timing.own,
            call_ns: (timing.durations).map(|Durations { min, median, p90, p99, max }| CallTimes {
                min,
                p50: median,
                p90,
                p99,
                max,
            }),
        }
    }
}
