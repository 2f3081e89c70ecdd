//! The state of one recording, and which of several states is the latest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bolt_web_format::file::{Header, History};

pub type Recording = [u8; 16];

/// A recording, as it was when its counts were read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member {
    pub recording: Recording,
    pub runs: u64,
    /// The total of all that programs raise, so it grows with every count.
    pub progress: u64,
    /// The progress of the baseline that was taken off, or 0. The other fields are of the whole life.
    pub since: u64,
    /// A hash of the counts.
    pub digest: u64,
    /// See [`crate::Doubts`] for both.
    pub is_incomplete: bool,
    pub is_running: bool,
    /// Some of the runs, each with its random mark.
    pub marks: Vec<(u64, u32)>,
}

impl Member {
    pub fn is_period(&self) -> bool {
        self.since != 0
    }
}

/// The marks of the runs up to `runs`. A run leaves its mark just after it is counted, so `later` is the header as it
/// was read a while after `runs`.
pub fn marks(runs: u64, later: &Header) -> Vec<(u64, u32)> {
    let (latest, milestones) = (later.history.latest, later.history.milestones);
    let slots = latest.len() as u64;
    // The oldest slot may hold the mark of a run that began as the header was read.
    let oldest = later.tally.runs.saturating_sub(slots - 2).max(1);
    let recent = (oldest..=runs).take(latest.len()).map(|run| (run, latest[(run % slots) as usize]));
    let milestones = (0..).zip(milestones).map(|(power, mark)| (1 << power, mark)).filter(|&(run, _)| run <= runs);
    let marks: BTreeMap<u64, u32> = recent.chain(milestones).collect();
    marks.into_iter().filter(|&(run, mark)| History::is_mark_of(run, mark)).collect()
}

/// Takes states of one recording, each with its holder. Gives the latest, or two holders of which neither's state can
/// have led to the other's.
pub fn latest<'a, H: Copy + Ord>(states: &mut [(&'a Member, H)]) -> Result<&'a Member, [H; 2]> {
    states.sort_by_key(|&(it, holder)| {
        (it.runs, it.progress, Reverse((it.since, it.is_incomplete, it.is_running)), it, holder)
    });
    let mut marks = BTreeMap::new();
    for &(state, holder) in states.iter() {
        for &(run, mark) in &state.marks {
            let (first_mark, first_holder) = *marks.entry(run).or_insert((mark, holder));
            if first_mark != mark {
                return Err([first_holder, holder]);
            }
        }
    }
    for (&(earlier, one), &(later, other)) in states.iter().zip(&states[1..]) {
        let must_be_equal = earlier.progress == later.progress && !earlier.is_incomplete;
        if earlier.progress > later.progress || must_be_equal && earlier.digest != later.digest {
            return Err([one, other]);
        }
    }
    Ok(states[states.len() - 1].0)
}
