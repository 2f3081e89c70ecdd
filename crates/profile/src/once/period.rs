//! Takes an earlier state of the same recordings off a sum, which leaves what was counted in between.
//!
//! Counters only grow, so the difference is exact, provided that the baseline is whole and is what the later state grew
//! from. Anything else is refused. Recordings that the baseline lacks began after it, and count in full.

use std::collections::BTreeSet;

use super::member::{Member, Recording, latest};
use super::{Files, Gathered};
use crate::model::flags::RAISED_BEFORE;
use crate::part::Part;
use crate::{Error, Profile};

const OTHER_RECORDING: &str =
    "it holds runs that the profiles do not: take it from the file that the program counts in";
const NOT_EARLIER: &str = "it is no earlier state of the profiles: it holds counts that they do not";

impl Gathered {
    /// `files` are those that `baseline` was gathered from.
    pub fn since(mut self, baseline: &Self, files: &impl Files) -> Result<Self, Error> {
        let refusal = |file: usize, problem| Error::Baseline { name: files.name(file), problem };
        if let Some(&file) = baseline.anonymous.first() {
            return Err(refusal(file, "it has version 1, which does not say which runs it holds"));
        }
        if let Some(&file) = baseline.traces.first() {
            return Err(refusal(file, "it is a trace, and only counts can be subtracted"));
        }
        for (key, earlier) in &baseline.sum.parts {
            let blame = |recording: &Recording, problem| refusal(baseline.holders[recording], problem);
            let Some(first) = earlier.members.keys().next() else { continue };
            let later = self.sum.parts.get_mut(key).ok_or_else(|| blame(first, OTHER_RECORDING))?;
            for (recording, state) in &earlier.members {
                let now = later.members.get_mut(recording).ok_or_else(|| blame(recording, OTHER_RECORDING))?;
                require_earlier(state, now).map_err(|problem| blame(recording, problem))?;
                now.since = state.progress;
            }
            subtract(later, earlier).ok_or_else(|| blame(first, NOT_EARLIER))?;
        }
        Ok(self)
    }
}

fn require_earlier(earlier: &Member, later: &Member) -> Result<(), &'static str> {
    if earlier.is_incomplete {
        Err("it lacks some of its counts, as a copy of a running program's profile may: take it with `merge`")
    } else if earlier.since != later.since {
        Err("it does not start where the profiles do, as one of them had a baseline taken off")
    } else if earlier.runs > later.runs || earlier.progress > later.progress {
        Err(NOT_EARLIER)
    } else {
        latest(&mut [(earlier, 0), (later, 1)]).map(drop).map_err(|_| NOT_EARLIER)
    }
}

/// What made counts inexact before may still do so, so `lost` stays.
fn subtract(later: &mut Part, earlier: &Part) -> Option<()> {
    if !later.counts_the_same_as(earlier) {
        return None;
    }
    let (tally, before) = (&mut later.header.tally, earlier.header.tally);
    let counters = later.edges.iter_mut().chain(&mut later.unattributed).chain([&mut tally.runs, &mut tally.finished]);
    for (count, &before) in
        counters.zip(earlier.edges.iter().chain(&earlier.unattributed).chain([&before.runs, &before.finished]))
    {
        *count = count.checked_sub(before)?;
    }
    for (key, &before) in &earlier.pairs {
        let count = later.pairs.get_mut(key)?;
        *count = count.checked_sub(before)?;
    }
    if later.is_coverage() {
        for (flag, before) in later.edges.iter_mut().zip(&earlier.edges) {
            *flag = flag.saturating_add(RAISED_BEFORE * u64::from(*before != 0));
        }
    }
    later.pairs.retain(|_, count| *count > 0);
    later.escaped_before.append(&mut BTreeSet::from_iter(Profile::escaped_groups(earlier)));
    Some(())
}
