//! Counts of source lines.
//!
//! A line's code may be spread over several blocks, as in `for (i = 0; i < n; i++)`, and be there in several copies, by
//! inlining or as instances of a template. Within a copy the line ran as often as its most-run block, and the copies
//! add up. The line of an inlined call owns no instruction, so each instruction also counts for the calls around it.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::{Count, Dwarf, Line, Profile};

/// The count of each line that has code in one of `functions`, which are indices.
pub fn line_counts<'a>(
    profile: &Profile,
    dwarf: &'a Dwarf,
    functions: impl IntoIterator<Item = usize>,
) -> BTreeMap<Line<'a>, Count> {
    let mut copies: FxHashMap<(Line<'a>, u64, usize), Count> = FxHashMap::default();
    for index in functions {
        let function = &profile.functions[index];
        let owner = function.parent.unwrap_or(function.address);
        let mut cover = |range: Range<u64>, count: Count| {
            for frame in dwarf.lines(range).flat_map(|(part, _)| dwarf.frames(part.start)) {
                if let Some(line) = frame.line {
                    let most = copies.entry((line, owner, frame.copy)).or_default();
                    *most = most.max(count);
                }
            }
        };
        match profile.blocks_in(profile.extent(index)) {
            [] => cover(profile.extent(index), Count::UNKNOWN),
            blocks => blocks.iter().for_each(|block| cover(block.range(), block.count)),
        }
    }
    let mut lines: BTreeMap<Line<'a>, Count> = BTreeMap::new();
    for ((line, ..), count) in copies {
        *lines.entry(line).or_default() += count;
    }
    lines
}
