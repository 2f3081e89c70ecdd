//! Counts of source lines.
//!
//! A line's code may be spread over several blocks, as in `for (i = 0; i < n; i++)`, and be there in several copies, by
//! inlining or as instances of a template. Within a copy the line ran as often as its most-run block, and the copies
//! add up. The line of an inlined call may own no instruction. It ran as often as the callee's first block that ran:
//! the most-run one could be a loop of the callee's.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::{Count, Dwarf, Line, Profile};

/// One copy of a line.
#[derive(Default)]
struct LineCopy {
    own: Count,
    inlined: Count,
}

/// The count of each line that has code in one of `functions`, which are indices.
pub fn line_counts<'a>(
    profile: &Profile,
    dwarf: &'a Dwarf,
    functions: impl IntoIterator<Item = usize>,
) -> BTreeMap<Line<'a>, Count> {
    let mut functions: Vec<usize> = functions.into_iter().collect();
    // Linkers put `.cold` parts first, but no inlined call starts in one unless it is all there.
    functions.sort_by_key(|&index| profile.functions[index].parent.is_some());
    let mut copies: FxHashMap<(Line<'a>, u64, usize), LineCopy> = FxHashMap::default();
    for index in functions {
        let function = &profile.functions[index];
        let owner = function.parent.unwrap_or(function.address);
        let mut cover = |range: Range<u64>, count: Count| {
            let frames = dwarf.lines(range).flat_map(|(part, _)| dwarf.unnamed_frames(part.start).enumerate());
            for (depth, frame) in frames {
                let Some(line) = frame.line else { continue };
                let copy = copies.entry((line, owner, frame.copy)).or_default();
                if depth == 0 {
                    copy.own = copy.own.max(count);
                } else if copy.inlined.at_least() == 0 {
                    copy.inlined = copy.inlined.max(count);
                }
            }
        };
        match profile.blocks_in(profile.extent(index)) {
            [] => cover(profile.extent(index), Count::UNKNOWN),
            blocks => blocks.iter().for_each(|block| cover(block.range(), block.count)),
        }
    }
    let mut lines: BTreeMap<Line<'a>, Count> = BTreeMap::new();
    for ((line, ..), copy) in copies {
        *lines.entry(line).or_default() += copy.own.max(copy.inlined);
    }
    lines
}
