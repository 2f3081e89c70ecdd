//! Follows the jumps that were written over the original code.
//!
//! From an entry, control may pass a branch mark, a short jump to a slot nearby, and the saving of a register, before a
//! long jump takes it out of the original's addresses. Each such instruction is a *hop*. Before the
//! first may come some of the function's own instructions, which the copy then takes back and runs again.

use std::ops::Range;

use bolt_web_elf::Address;
use bolt_web_parallel::*;
use rustc_hash::FxHashMap;

use crate::cpu::{Cpu, Flow};
use crate::files::Files;
use crate::idle::{self, Goal};
use crate::{Fault, Problem, Witness};

/// The rewriter writes fewer for an entry, whatever the input.
const MOST_HOPS: usize = 8;

pub struct Entries {
    /// For each entry, where direct calls go in its place.
    copies: FxHashMap<u64, u64>,
    /// As in the witness.
    pub diversions: FxHashMap<u64, u64>,
    /// In address order.
    pub hops: Vec<Hop>,
}

#[derive(Clone, Copy)]
pub struct Hop {
    pub address: u64,
    /// Where the first hop of its entry is. It runs in the state that the original had there.
    pub first: u64,
    pub length: u8,
    /// How far the stack pointer is below the first hop's.
    pub depth: i16,
}

impl Hop {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + u64::from(self.length)
    }
}

impl Entries {
    pub fn follow<C: Cpu>(files: &Files<'_>, witness: &Witness) -> Result<Self, Fault> {
        let runs = witness.entries().par_chunks(4096).map(|entries| {
            let mut hops = Vec::with_capacity(entries.len());
            entries.iter().try_for_each(|entry| leave::<C>(files, entry.original, |hop| hops.push(hop)).map(drop))?;
            Ok(hops)
        });
        let runs: Vec<Result<Vec<Hop>, Fault>> = runs.collect();
        let mut hops = runs.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
        hops.sort_by_key(|hop| hop.address);
        let copies = witness.entries().iter().map(|entry| (entry.original, entry.copy)).collect();
        Ok(Self { copies, diversions: witness.diversions.iter().copied().collect(), hops })
    }

    /// The hops from the first that ends after `address`.
    pub fn hops_from(&self, address: u64) -> &[Hop] {
        &self.hops[self.hops.partition_point(|hop| hop.range().end <= address)..]
    }

    /// Checks that going to `new`, which is another unit's entry or original code, is as good as going to `old`.
    /// If it may be that control never gets to `old`, it may have been overwritten.
    #[inline]
    pub fn check_exit<C: Cpu>(&self, files: &Files<'_>, old: u64, new: u64, is_sure: bool) -> Result<(), Problem> {
        let is_same = |place: u64| place == new || self.copies.get(&place) == Some(&new);
        let place = idle::find::<C>(files, old, Goal::Exit(new), is_same).ok_or(Problem::Destination)?;
        let is_overwritten = || {
            self.hops_from(place).first().is_some_and(|hop| hop.address <= place)
                && !self.copies.contains_key(&place)
                // Compilers point branches that cannot be taken at the padding after a function.
                && !files.old.decode::<C>(place).is_none_or(|padding| matches!(padding.flow(), Flow::Idle | Flow::Trap))
        };
        Problem::Overwritten.unless(place != new || !is_sure || !is_overwritten())
    }
}

/// Gives the first address in new code that `entry` leads to, and how far the stack has grown by then.
pub fn leave<C: Cpu>(files: &Files<'_>, entry: u64, mut visit: impl FnMut(Hop)) -> Result<(u64, i16), Fault> {
    if C::branch_mark(files.old.code(entry)) & !C::branch_mark(files.new.code(entry)) != 0 {
        return Err(Problem::BranchMark.at(entry, entry));
    }
    let (first, pushed) = skip_repeated::<C>(files, entry);
    let (mut address, mut depth) = (first, 0_i16);
    for _ in 0..MOST_HOPS {
        let Some(hop) = C::decode_added(files.new.code(address), usize::MAX, address) else { break };
        files.check_added::<C>(files.new.code(address), hop).map_err(|problem| problem.at(entry, address))?;
        visit(Hop { address, first, length: hop.length(), depth });
        depth = depth.wrapping_add(hop.growth());
        address = match hop.flow() {
            Flow::Jump if files.old.elf.load_at(Address(hop.target)).is_none() => {
                return Ok((hop.target, depth.wrapping_add(pushed)));
            }
            Flow::Jump => hop.target,
            Flow::Idle => hop.end(address),
            Flow::Next if depth > 0 => hop.end(address),
            _ => break,
        };
    }
    Err(Problem::Entry.at(entry, entry))
}

/// Passes the original instructions that still stand at `entry`. Says also how much they push.
fn skip_repeated<C: Cpu>(files: &Files<'_>, entry: u64) -> (u64, i16) {
    let (mut address, mut pushed) = (entry, 0_i16);
    while let (old, new) = (files.old.code(address), files.new.code(address))
        && let Some(instruction) = C::decode_added(old, usize::MAX, address)
        && let bytes = &old[..instruction.length().into()]
        && new.starts_with(bytes)
        && C::may_repeat(bytes)
    {
        (address, pushed) = (instruction.end(address), pushed.wrapping_add(instruction.growth()));
    }
    (address, pushed)
}
