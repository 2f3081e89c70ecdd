//! Finds the functions, control flow, liveness and unwind tables of an ELF file.
//!
//! The analysis never has to be complete: code that it does not understand stays in place, and a jump whose targets it
//! cannot prove is checked at run time. Which bytes are code, and which code the program knows by its address, cannot
//! be proven at all. Those decisions are heuristics, in `rules/` and `runtimes/`.

mod discover;
mod filters;
mod gaps;
mod hazards;
mod image;
mod liveness;
mod names;
mod rules;
mod runtimes;
mod seeds;
mod stay;
mod stubs;
mod unit;
pub mod unwind;

use std::ops::Range;

use bolt_web_isa::Isa;
use bolt_web_parallel::*;
use rustc_hash::FxHashMap;

use self::discover::Discovered;
pub use self::image::{Image, THUNKS_SECTION};
use self::image::{Pointer, PointerKind};
pub use self::names::{Clues, clues, inferred_names};
pub use self::runtimes::refuse_fragile;
pub use self::stay::Stay;
pub use self::stubs::{plt_stubs, stub_slots};
pub use self::unit::{Block, Effect, Exit, Function, IndirectJump, Label, Onward, Table, Unit};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the file is damaged: the unwind record at {0:#x} cannot be read")]
    UnwindRecord(u64),
    #[error("this is a {0} program, whose runtime looks up its own program counters, so its code cannot be moved")]
    Runtime(&'static str),
    #[error("this file holds {0}, which checks its own checksum, and would fail that test once rewritten")]
    Checksum(&'static str),
    #[error(
        "this is part of a Valgrind tool, which lends its code to the program that it simulates, so it cannot be moved"
    )]
    Valgrind,
    #[error(
        "this program was linked with -pg, and would write an empty gmon.out once its code has moved: build it without"
    )]
    Gprof,
    #[error("the code declares no functions and is too tangled to find them in")]
    TooTangled,
    #[error(transparent)]
    File(#[from] bolt_web_elf::Error),
}

/// All the code of a file.
pub struct Analysis {
    /// By first address.
    pub units: Vec<Unit>,
    /// Those of all units, in address order.
    pub entries: Vec<Entry>,
    /// How many bytes of code are neither padding nor in a unit: data, or functions that were not found.
    pub unknown_bytes: u64,
    /// Some of the code asks the kernel for a seccomp filter.
    pub installs_filter: bool,
    by_address: FxHashMap<u64, u32>,
    pointers: Vec<Pointer>,
}

/// A place where other code may come into a unit.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub address: u64,
    pub unit: u32,
    pub block: u32,
    /// Something holds its address, so it may have callers that we cannot see.
    pub address_taken: bool,
}

impl Analysis {
    /// The file has passed [`refuse_fragile`]. `progress` is told how many of how many steps are done.
    pub fn of<I: Isa>(image: &Image<'_>, progress: &dyn Fn(u64, u64)) -> Result<Self, Error> {
        let Discovered { units, pointers, unknown_bytes } = discover::discover::<I>(image, progress)?;
        let (entries, by_address) = Default::default();
        let mut analysis = Self { units, unknown_bytes, entries, installs_filter: false, by_address, pointers };
        analysis.index_entries();
        analysis.installs_filter = filters::any_installed::<I>(image, &analysis);
        liveness::compute(image, &mut analysis, &I::ABI);
        Ok(analysis)
    }

    /// Makes an entry of each label that has some room for a jump. Liveness is as before: whatever jumps to a label
    /// must leave the registers as the unit's own jumps do.
    pub fn admit_labels(&mut self) {
        for unit in self.units.iter_mut().filter(|unit| !unit.labels.is_empty()) {
            unit.entries.extend(unit.labels.iter().filter(|label| label.room != 0).map(|label| label.block));
            unit.entries.sort_unstable();
        }
        if self.units.iter().map(|unit| unit.entries.len()).sum::<usize>() != self.entries.len() {
            self.index_entries();
        }
    }

    fn index_entries(&mut self) {
        let entries = self.units.par_iter().enumerate().flat_map_iter(|(number, unit)| {
            let analysis = &*self;
            unit.entries.iter().map(move |&block| {
                let address = unit.block(block).address;
                Entry {
                    address,
                    unit: number as u32,
                    block,
                    address_taken: analysis.is_referred_to(address..address + 1),
                }
            })
        });
        let mut entries: Vec<Entry> = entries.collect();
        entries.sort_by_key(|entry| entry.address);
        self.by_address = entries.iter().map(|entry| entry.address).zip(0..).collect();
        self.entries = entries;
    }

    /// The index in [`Self::entries`] of the one at `address`.
    pub fn entry_index(&self, address: u64) -> Option<usize> {
        self.by_address.get(&address).map(|&index| index as usize)
    }

    pub fn entry_at(&self, address: u64) -> Option<&Entry> {
        self.entry_index(address).map(|index| &self.entries[index])
    }

    /// Whether the file may hold or compute an address in `range`, other than to branch there.
    pub fn is_referred_to(&self, range: Range<u64>) -> bool {
        !Pointer::within(&self.pointers, range).is_empty()
    }

    /// The first address in `range` that is known to be read as data.
    pub fn first_data_in(&self, range: Range<u64>) -> Option<u64> {
        Pointer::within(&self.pointers, range)
            .iter()
            .find(|pointer| pointer.kind == PointerKind::Access)
            .map(|pointer| pointer.address)
    }
}
