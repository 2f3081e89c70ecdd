//! How each function's counts differ from those of a baseline.

use std::cmp::Reverse;

use bolt_web_profile::{Count, Doubts, Profile};
use serde::{Deserialize, Serialize};

use super::{Counted, Report, Sum};
use crate::{Error, Hex, Result};

pub(super) struct Baseline {
    pub runs: u64,
    pub doubts: Doubts,
    /// Calls and instructions, for each of the report's functions.
    counts: Vec<[Count; 2]>,
}

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct DifferenceQuery {
    pub text: String,
    /// Whether the greatest change in calls comes first, or that in instructions.
    pub by_calls: bool,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct DifferenceRows {
    pub total: usize,
    pub rows: Vec<DifferenceRow>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct DifferenceRow {
    pub name: String,
    pub address: Hex,
    pub calls: CountChange,
    pub instructions: CountChange,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CountChange {
    pub before: Counted,
    pub after: Counted,
    /// Known only if both are exact.
    pub change: Option<i64>,
}

impl CountChange {
    fn new(before: Count, after: Count) -> Self {
        let change = after.exact().zip(before.exact()).map(|(after, before)| after as i64 - before as i64);
        Self { before: before.into(), after: after.into(), change }
    }
}

/// In coverage mode the lower bound of a function's `instructions` is exactly how many of them ran.
fn comparable(profile: &Profile, function: usize, instructions: Count) -> Count {
    let is_known = || profile.blocks_in(profile.extent(function)).iter().all(|block| block.count != Count::UNKNOWN);
    if profile.is_coverage && instructions.at_least() > 0 && is_known() {
        Count::new(instructions.at_least())
    } else {
        instructions
    }
}

impl Report {
    /// `baseline` must be of the same program.
    pub fn compare_with(&mut self, baseline: &Sum) {
        let other = baseline.profile();
        let counts = self.profile.functions.iter().map(|function| {
            let index = other.function_at(function.address);
            index.map_or([Count::UNKNOWN; 2], |index| {
                [other.functions[index].calls, comparable(&other, index, other.instructions(index))]
            })
        });
        self.baseline =
            Some(Baseline { runs: other.runs, doubts: baseline.doubts().clone(), counts: counts.collect() });
    }

    /// The functions whose counts differ, the greatest change first.
    pub fn differences(&self, query: &DifferenceQuery, start: usize, count: usize) -> Result<DifferenceRows> {
        let baseline = self.baseline.as_ref().ok_or_else(|| Error::new("there is no baseline to compare with"))?;
        let changes = |index: usize| {
            let [calls, instructions] = baseline.counts[index];
            let (calls, now) =
                (CountChange::new(calls, self.profile.functions[index].calls), self.totals[index].instructions);
            [calls, CountChange::new(instructions, comparable(&self.profile, index, now))]
        };
        let mut indices = self.search(&query.text);
        indices.retain(|&index| changes(index).iter().any(|change| change.before.value != change.after.value));
        indices.sort_by_cached_key(|&index| {
            let [calls, instructions] = changes(index).map(|change| change.change.map(i64::unsigned_abs));
            Reverse(if query.by_calls { [calls, instructions] } else { [instructions, calls] })
        });
        let rows = indices.iter().skip(start).take(count).map(|&index| {
            let ([calls, instructions], address) = (changes(index), Hex(self.profile.functions[index].address));
            DifferenceRow { name: self.name(index).to_owned(), address, calls, instructions }
        });
        Ok(DifferenceRows { total: indices.len(), rows: rows.collect() })
    }
}
