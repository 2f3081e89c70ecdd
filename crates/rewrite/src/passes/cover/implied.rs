//! Which edges need no flag.
//!
//! That a block ran never shows that it was left: it may fault, call what never returns, or be killed. So nothing is
//! inferred forwards. Backwards it can be: if a way out of a block was taken, so was the only way in. That loses
//! nothing if the block is *quiet*, so that it cannot fault, and a thread that is killed in it might as well have been
//! killed just before it.
//!
//! ```text
//!     call f
//!     test %eax, %eax         quiet, so the return from f needs no flag
//!     js   failed             a flag on each way out
//! ```

use bolt_web_analysis::Onward;
use bolt_web_isa::{Flow, Isa};

use super::Covering;
use crate::Copier;

/// A table that more jumps than this read is an interpreter's, where each handler ends in a jump to any other.
const MOST_READERS: usize = 4;

/// How it is known that a block ran.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    /// Each way in has a flag.
    Edges,
    /// It has one way in, which its ways out imply.
    Implied,
    /// Only the jump table of this block leads to it. That edge's flag lies at its head, which spares a jump.
    Case(u32),
    /// A flag at its head stands for all the indirect jumps to it.
    Handler,
}

pub(super) fn ways_in<I: Isa>(copier: &Copier<'_, I, Covering<'_>>) -> Vec<Way> {
    let (unit, count) = (copier.unit, copier.unit.blocks.len());
    let tables = || unit.jumps.iter().filter_map(|&(block, _)| Some((block, copier.table_of(block)?)));
    let mut readers: Vec<u64> = tables().map(|(_, table)| table.address).collect();
    readers.sort_unstable();

    // The blocks that jump through a table and have an edge for each target.
    let mut is_switch = vec![false; count];
    let mut ways = vec![Way::Edges; count];
    for (block, table) in tables() {
        let first = readers.partition_point(|&address| address < table.address);
        is_switch[block as usize] =
            readers.get(first + MOST_READERS) != Some(&table.address) && copier.can_clone(block, table);
        if !is_switch[block as usize] {
            table.targets.iter().filter_map(|it| it.block()).for_each(|target| ways[target as usize] = Way::Handler);
        }
    }

    let (mut sources, mut is_shared) = (vec![None; count], vec![false; count]);
    for source in 0..count as u32 {
        for target in unit.successors(source).filter_map(Onward::block) {
            let earlier = sources[target as usize].replace(source);
            is_shared[target as usize] |= earlier.is_some_and(|it| it != source || !is_switch[source as usize]);
        }
    }
    let labels = unit.labels.iter().map(|label| &label.block);
    for &block in unit.entries.iter().chain(&unit.landing_pads).chain(&unit.lookup_targets).chain(labels) {
        is_shared[block as usize] = true;
    }

    let mut reach = 0;
    for (index, block) in unit.blocks.iter().enumerate() {
        // An edge names its source by the last instruction, which blocks that overlap may share.
        let overlaps = reach > block.address || unit.blocks.get(index + 1).is_some_and(|it| it.address < block.end());
        reach = reach.max(block.end());
        let Some(source) = sources[index].filter(|_| !is_shared[index] && ways[index] == Way::Edges) else { continue };
        let stays = |onward: Option<Onward>| {
            onward.and_then(Onward::block).is_some_and(|next| unit.entries.binary_search(&next).is_err())
        };
        let flags_ways_out = match block.flow {
            Flow::Next => stays(block.next()),
            Flow::Jump(_) => stays(block.taken()),
            Flow::Branch(_) => true,
            _ => is_switch[index],
        };
        if flags_ways_out && !overlaps && copier.is_quiet(index as u32) {
            ways[index] = Way::Implied;
        } else if is_switch[source as usize] {
            ways[index] = Way::Case(source);
        }
    }
    ways
}
