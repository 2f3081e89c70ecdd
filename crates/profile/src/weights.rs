//! What the optimiser asks of a profile, whether ours, llvm-bolt's or perf's: how hot each piece of code is.
//!
//! Our profiles answer every question. An `.fdata` file with branch records lacks the edge from a call to the next
//! instruction, so a block that starts there and ends in a return shows as 0. Timer samples have no edges at all.

use std::ops::Range;

use crate::model::{consolidate, within};
use crate::{CallKind, Profile};

/// Control went from the instruction at `from` to the one at `to`, by a branch, a call or falling through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub from: u64,
    pub to: u64,
    pub count: u64,
}

/// Counts by link-time address. An unknown count is given as its lower bound.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Weights {
    pub(crate) transfers: Vec<Transfer>,
    /// How often control came to an address, from anywhere.
    pub(crate) arrivals: Vec<(u64, u64)>,
    /// How often an instruction sent control away.
    pub(crate) departures: Vec<(u64, u64)>,
    pub(crate) samples: Vec<(u64, u64)>,
    stack_calls: Vec<Transfer>,
    pub(crate) has_gaps: bool,
}

impl Weights {
    pub fn add_profile(&mut self, profile: &Profile) {
        for edge in profile.edges.iter().filter(|edge| edge.count.at_least() > 0 && edge.kind.has_destination()) {
            let count = edge.count.at_least();
            self.arrivals.push((edge.to, count));
            if edge.kind.has_source() {
                self.transfers.push(Transfer { from: edge.from, to: edge.to, count });
            }
        }
        // These have arrived already, as entries.
        for call in profile.calls().iter().filter(|call| call.kind == CallKind::Indirect) {
            if let (Some(from), Some(to)) = (call.site, call.to) {
                self.transfers.push(Transfer { from, to, count: call.count.at_least() });
            }
        }
        self.has_gaps |= profile.blocks.is_empty();
        self.sort();
    }

    /// Takes addresses with their numbers of samples, and what [`Self::stack_calls`] is to give.
    pub fn add_samples(&mut self, samples: Vec<(u64, u64)>, stack_calls: Vec<Transfer>) {
        self.samples.extend(samples);
        self.stack_calls.extend(stack_calls);
        self.has_gaps = true;
        self.sort();
    }

    /// Takes branch records: from, to and count. An end in another module is `None`.
    pub fn add_branches(&mut self, branches: Vec<(Option<u64>, Option<u64>, u64)>) {
        branches.into_iter().for_each(|(from, to, count)| self.push_branch(from, to, count));
        self.has_gaps = true;
        self.sort();
    }

    pub(crate) fn push_branch(&mut self, from: Option<u64>, to: Option<u64>, count: u64) {
        self.departures.extend(from.map(|from| (from, count)));
        self.arrivals.extend(to.map(|to| (to, count)));
        self.transfers.extend(from.zip(to).map(|(from, to)| Transfer { from, to, count }));
    }

    pub(crate) fn sort(&mut self) {
        let add = |first: &mut Transfer, other: &Transfer| first.count = first.count.saturating_add(other.count);
        for list in [&mut self.transfers, &mut self.stack_calls] {
            consolidate(list, |transfer| (transfer.from, transfer.to), add);
        }
        for list in [&mut self.arrivals, &mut self.departures, &mut self.samples] {
            consolidate(list, |item| item.0, |first, other| first.1 = first.1.saturating_add(other.1));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.arrivals.is_empty() && self.departures.is_empty() && self.samples.is_empty()
    }

    /// Whether every edge of the counted functions was recorded. If not, a weight of 0 does not mean "never ran".
    pub fn is_complete(&self) -> bool {
        !self.has_gaps
    }

    /// How often the block ran, or how many samples fell in it.
    pub fn block(&self, block: Range<u64>) -> u64 {
        let departures = within(&self.departures, block.clone(), |item| item.0).iter().map(|item| item.1).max();
        self.arrivals(block.start).max(departures.unwrap_or(0)).saturating_add(total(&self.samples, block))
    }

    /// How often control came to `address`. At a function, these are its calls and any loops back to its first byte.
    pub fn arrivals(&self, address: u64) -> u64 {
        total(&self.arrivals, address..address.saturating_add(1))
    }

    /// Whether anything in `range` is known to have run.
    pub fn ran(&self, range: Range<u64>) -> bool {
        [&self.arrivals, &self.departures, &self.samples].iter().any(|list| total(list, range.clone()) > 0)
    }

    /// Whether anything in `range` was counted, as opposed to sampled.
    pub fn has_counts(&self, range: Range<u64>) -> bool {
        total(&self.arrivals, range.clone()) > 0 || total(&self.departures, range) > 0
    }

    /// The addresses in `range` that samples fell on, each with how many.
    pub fn samples(&self, range: Range<u64>) -> &[(u64, u64)] {
        within(&self.samples, range, |item| item.0)
    }

    pub fn edge(&self, from: u64, to: u64) -> u64 {
        let found = self.transfers.binary_search_by_key(&(from, to), |transfer| (transfer.from, transfer.to));
        found.map_or(0, |index| self.transfers[index].count)
    }

    /// The branches and calls, indirect ones included, that were taken from `range`, in order of source.
    pub fn leaving(&self, range: Range<u64>) -> &[Transfer] {
        within(&self.transfers, range, |transfer| transfer.from)
    }

    /// From samples with call chains, in order of source: `from` is the byte before the innermost return address, and `to`
    /// the sampled address. Code without frame pointers gives wrong chains, so no call need lie at `from`.
    pub fn stack_calls(&self) -> &[Transfer] {
        &self.stack_calls
    }
}

fn total(list: &[(u64, u64)], range: Range<u64>) -> u64 {
    within(list, range, |item| item.0).iter().fold(0, |sum, item| sum.saturating_add(item.1))
}
