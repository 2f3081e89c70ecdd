//! Finds where the original gets to by no-ops and jumps alone.
//!
//! A copy may leave such a chain out, and go straight to any place on it. Unoptimised code has chains of thousands of
//! jumps, which thousands of branches may join, and a chain may close in a circle. So a search that gets long notes
//! each place that it passes, and ends at one that it or an earlier search has noted.

use std::collections::hash_map::Entry;
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;

use crate::cpu::{Cpu, Flow};
use crate::files::Files;

/// Nearly every search ends within so many steps, and takes no lock.
const UNNOTED_STEPS: usize = 32;

/// For a place and a goal, what the search from there found.
#[derive(Default)]
pub struct Searches(Mutex<FxHashMap<(u64, Goal), Option<u64>>>);

/// Names a test, so that searches with the same one share their notes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Goal {
    Place(u64),
    /// This address, or the entry that it is the copy of.
    Exit(u64),
    End,
}

pub fn leads_to<C: Cpu>(files: &Files<'_>, from: u64, to: u64) -> bool {
    find::<C>(files, from, Goal::Place(to), |place| place == to).is_some()
}

/// The first instruction that does something, unless the chain is a circle.
pub fn end<C: Cpu>(files: &Files<'_>, from: u64) -> Option<u64> {
    find::<C>(files, from, Goal::End, |place| step::<C>(files, place).is_none())
}

/// The first place on the chain that passes the test.
#[inline]
pub fn find<C: Cpu>(files: &Files<'_>, mut place: u64, goal: Goal, is_goal: impl Fn(u64) -> bool) -> Option<u64> {
    for _ in 0..UNNOTED_STEPS {
        if is_goal(place) {
            return Some(place);
        }
        place = step::<C>(files, place)?;
    }
    find_far::<C>(files, place, goal, &is_goal)
}

#[cold]
fn find_far<C: Cpu>(files: &Files<'_>, from: u64, goal: Goal, is_goal: &dyn Fn(u64) -> bool) -> Option<u64> {
    let mut notes = files.searches.0.lock().unwrap_or_else(PoisonError::into_inner);
    let (mut passed, mut next) = (Vec::new(), Some(from));
    let found = loop {
        let Some(place) = next.filter(|&place| !is_goal(place)) else { break next };
        match notes.entry((place, goal)) {
            Entry::Occupied(note) => break *note.get(),
            // If the search comes back here, the chain is a circle with no goal on it.
            Entry::Vacant(note) => note.insert(None),
        };
        passed.push(place);
        next = step::<C>(files, place);
    };
    notes.extend(passed.into_iter().map(|place| ((place, goal), found)));
    found
}

fn step<C: Cpu>(files: &Files<'_>, address: u64) -> Option<u64> {
    let instruction = files.old.decode::<C>(address)?;
    match instruction.flow() {
        Flow::Idle => Some(instruction.end(address)),
        Flow::Jump => Some(instruction.target),
        _ => None,
    }
}
