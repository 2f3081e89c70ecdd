//! Finds a file's load base from the lines of `/proc/PID/maps`.
//!
//! A line gives an address and the file offset that is mapped there. But segments can share a page of the file, which
//! is then mapped once for each. In a small program that lld linked, all four lines may have offset 0:
//!
//! ```text
//! r--p 00000000    headers and read-only data
//! r-xp 00000000    code
//! r--p 00000000    a writable segment, which RELRO has made read-only
//! rw-p 00000000    the other writable segment
//! ```
//!
//! So each segment that holds a line's offset proposes a base, and the bases that explain the lines best are kept.

use object::elf::{PF_R, PT_GNU_RELRO, ProgramFlags};

use crate::{Elf, Offset, SMALLEST_PAGE, Segment};

const PAGE_SIZES: [u64; 3] = [SMALLEST_PAGE, 0x4000, 0x1_0000];
/// Only so many lines and segments are weighed, as each is tried against each.
const MOST_WEIGHED: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub offset: Offset,
    pub flags: ProgramFlags,
}

impl Elf<'_> {
    /// What the loader may have added to every address. Empty if no line can be a mapping of this file.
    pub fn load_bases(&self, lines: &[Mapping]) -> Vec<u64> {
        let (lines, loads) = (&lines[..lines.len().min(MOST_WEIGHED)], Vec::from_iter(self.loads().take(MOST_WEIGHED)));
        let relro = self.segment(PT_GNU_RELRO);
        let readings = lines.iter().flat_map(|line| loads.iter().filter_map(|load| read(line, load, &loads, relro)));
        let mut readings: Vec<(u64, bool)> = readings.collect();
        readings.sort_unstable();
        // Permissions only break ties, as a program can call `mprotect`, or be stopped before RELRO is applied.
        let scores = readings.chunk_by(|one, other| one.0 == other.0).map(|group| {
            (group[0].0, (group.len(), group.iter().filter(|&&(_, has_permissions)| has_permissions).count()))
        });
        let best = scores.clone().map(|(_, score)| score).max();
        scores.filter(|&(_, score)| Some(score) == best).map(|(base, _)| base).rev().collect()
    }
}

/// The base if `line` starts within `load`, and whether it has the permissions that the loader leaves there.
fn read(line: &Mapping, load: &Segment, loads: &[&Segment], relro: Option<&Segment>) -> Option<(u64, bool)> {
    let address = load.distance().wrapping_add(line.offset.0);
    let last = line.offset.0.checked_add(line.end.checked_sub(line.start)?.checked_sub(1)?)?;
    let fits = |&page: &u64| {
        let holds = |load: &Segment, offset: u64| {
            let last_stored = load.offset.0.saturating_add(load.file_size).saturating_sub(1);
            load.file_size > 0 && (load.offset.0 / page..=last_stored / page).contains(&(offset / page))
        };
        // The kernel joins neighbours into one line if their offsets follow on.
        [line.start, line.end, address].iter().all(|number| number.is_multiple_of(page))
            && holds(load, line.offset.0)
            && loads.iter().any(|other| other.distance() == load.distance() && holds(other, last))
    };
    let page = PAGE_SIZES.into_iter().find(fits)?;
    let is_relro =
        relro.is_some_and(|relro| (relro.address.0 / page..relro.end().0 / page).contains(&(address / page)));
    Some((line.start.wrapping_sub(address), line.flags == if is_relro { PF_R } else { load.flags }))
}
