//! V8, whose built-in functions must stay, though a file need not name them.
//!
//! They are one blob of generated code, with no unwind tables. V8 checksums it, copies it and searches it by address, so
//! none of it may be patched, though much of it would pass for ordinary functions.
//!
//! V8's own index of the blob (`LayoutDescription` in its `embedded-data.h`) lies among the constants. A record's size
//! depends on the version, but each starts with a function's offset and length. The records tile the blob, leaving
//! gaps of at least one byte up to the next aligned offset, and those gaps hold a filler. So the tiling shows the index,
//! and the pattern of filler shows where the blob lies.

use std::ops::{Range, RangeInclusive};

use crate::Image;

pub(crate) const NAME: &str = "V8";
pub(super) const FIXED: super::FixedSymbols = (NAME, &[b"Builtins_", b"v8_internal_simulator_Probe"]);

const RECORD_WORDS: RangeInclusive<usize> = 2..=10;
/// Some builds align to twice this.
const ALIGNMENT: u64 = 32;
const FILLER: u8 = 0xcc;
const LARGEST_BLOB: u64 = 64 << 20;
/// A profile may have reordered the functions, but at least this many still lie in the order of their records.
const FEWEST_IN_ORDER: usize = 64;
const FEWEST_FUNCTIONS: usize = 1000;
/// What lies beside the index may look like records too. More than this past the tiling mean that it broke off.
const MOST_STRAYS: usize = 4;
/// Real files have one index. This bounds the work on others.
const MOST_TRIES: usize = 4;

/// The built-in functions, each with its filler, or `None` if the file holds V8 and they were not found.
pub(crate) fn builtins(image: &Image<'_>) -> Option<Vec<Range<u64>>> {
    if !super::holds!(image.elf, b"InterpreterEntryTrampoline") {
        return Some(Vec::new());
    }
    let constants =
        image.data().into_iter().filter_map(|(start, bytes)| bytes.get(start.wrapping_neg() as usize % 4..));
    let indices = constants.flat_map(|bytes| RECORD_WORDS.filter_map(|stride| index(bytes.as_chunks().0, stride)));
    let (base, functions) = indices.take(MOST_TRIES).find_map(|index| Some((place(image, &index)?, index)))?;
    let ends = functions.iter().skip(1).map(|next| next.start).chain(functions.last().map(|last| filler(last).end));
    Some(functions.iter().zip(ends).map(|(function, end)| base + function.start..base + end).collect())
}

fn follows(function: &Range<u64>, next: &Range<u64>) -> bool {
    (1..=2 * ALIGNMENT).contains(&next.start.wrapping_sub(function.end))
}

fn filler(function: &Range<u64>) -> Range<u64> {
    function.end..(function.end + 1).next_multiple_of(ALIGNMENT)
}

/// The offsets of the functions, in order, from an index whose records have `stride` words.
fn index(words: &[[u8; 4]], stride: usize) -> Option<Vec<Range<u64>>> {
    let record = |at: usize| {
        let [offset, length] = words.get(at..)?.first_chunk()?.map(|word| u64::from(u32::from_le_bytes(word)));
        (offset.is_multiple_of(ALIGNMENT) && length != 0 && offset + length < LARGEST_BLOB)
            .then_some(offset..offset + length)
    };
    let from = |at: usize| (at..).step_by(stride).map_while(record);
    let is_in_order = |&at: &usize| {
        from(at).zip(from(at + stride)).take_while(|(one, next)| follows(one, next)).nth(FEWEST_IN_ORDER).is_some()
    };
    let tiling = |at: usize| {
        let mut records: Vec<_> = from(at).chain((0..=at).rev().step_by(stride).map_while(record)).collect();
        records.sort_by_key(|record| (record.start, record.end));
        let last_but_strays = records.iter().nth_back(MOST_STRAYS)?.start;
        records.dedup_by(|next, kept| !follows(kept, next));
        let is_whole = records[0].start == 0 && records.last()?.end > last_but_strays;
        (is_whole && records.len() >= FEWEST_FUNCTIONS).then_some(records)
    };
    (0..words.len()).find(is_in_order).and_then(tiling)
}

/// The one address at which every function is followed by filler.
fn place(image: &Image<'_>, functions: &[Range<u64>]) -> Option<u64> {
    let fits = |base: u64, functions: &[Range<u64>]| {
        let bytes = image.code_at(base);
        let mut gaps = functions.iter().map(filler).map(|gap| bytes.get(gap.start as usize..gap.end as usize));
        gaps.all(|gap| gap.is_some_and(|gap| gap.iter().all(|&byte| byte == FILLER)))
    };
    let runs = image.code.iter().map(|&(start, bytes)| start.next_multiple_of(ALIGNMENT)..start + bytes.len() as u64);
    // Neighbours may be alike, so the first look is at functions from all over the blob.
    let sample: Vec<_> = functions.iter().step_by(functions.len() / FEWEST_IN_ORDER).cloned().collect();
    let mut bases = runs.flat_map(|run| run.step_by(ALIGNMENT as usize)).filter(|&base| fits(base, &sample));
    bases.next().filter(|&base| bases.next().is_none() && fits(base, functions))
}
