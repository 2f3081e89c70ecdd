//! Finds the exit, if there is one, of each entry in a thread's log.
//!
//! An exit has its entry's function and stack position, whatever came between them. A few functions leave with the
//! stack pointer a little off: RISC-V's `-msave-restore` jumps away with its frame still in place, and a retpoline
//! returns from a call of its own. Such an exit goes to the function's latest entry nearby.

use std::collections::BTreeMap;

use bolt_web_format::trace::{Event, EventKind, RECORDS_PER_CHUNK};

/// Events are numbered in 32 bits.
pub const MOST_CHUNKS: u64 = u32::MAX as u64 / RECORDS_PER_CHUNK as u64 - 1;
pub const NO_EXIT: u32 = u32::MAX;
const SLACK_BYTES: u64 = 256;

#[derive(Default)]
pub struct Pairs {
    /// For each entry, the number of its exit among all events.
    pub exits: Vec<u32>,
    /// For each event, whether it is one of those exits.
    pub is_paired: Vec<bool>,
}

/// A function id and a stack position.
type Key = (u32, u64);

pub fn pair(events: impl Iterator<Item = Event>) -> Pairs {
    let mut pairs = Pairs::default();
    // Nearly every exit is that of the latest entry, so entries reach the map only when one is not.
    let (mut recent, mut open): (Vec<(Key, usize)>, BTreeMap<Key, usize>) = Default::default();
    for (event, number) in events.zip(0..) {
        let key = (event.id, event.stack);
        pairs.is_paired.push(false);
        if event.kind == EventKind::Entry {
            recent.push((key, pairs.exits.len()));
            pairs.exits.push(NO_EXIT);
        } else if let Some((_, entry)) = recent.pop_if(|(latest, _)| *latest == key) {
            pairs.join(entry, number);
        } else {
            open.extend(recent.drain(..));
            if let Some(entry) = open.remove(&key).or_else(|| open.remove(&nearby(&open, key)?)) {
                pairs.join(entry, number);
            }
        }
    }
    pairs
}

impl Pairs {
    pub fn events(&self) -> usize {
        self.is_paired.len()
    }

    fn join(&mut self, entry: usize, exit: u32) {
        self.exits[entry] = exit;
        self.is_paired[exit as usize] = true;
    }

    pub fn forget(&mut self, exit: u32) {
        if let Some(is_paired) = self.is_paired.get_mut(exit as usize) {
            *is_paired = false;
        }
    }
}

fn nearby(open: &BTreeMap<Key, usize>, (id, stack): Key) -> Option<Key> {
    let near = open.range((id, stack.saturating_sub(SLACK_BYTES))..=(id, stack + SLACK_BYTES));
    near.max_by_key(|&(_, entry)| entry).map(|(&key, _)| key)
}
