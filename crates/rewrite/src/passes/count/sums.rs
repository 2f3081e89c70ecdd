//! Edges that need no counter, as the sum of others gives their count.
//!
//! A block is *quiet* if it changes only registers and cannot fault. Such a block is left as often as it is entered. So
//! if one edge is the only way in, or the only way out, it equals the sum of the edges on the other side.
//!
//! ```text
//!     call f              the way back from f is the only way in:
//!     test %eax, %eax     it was taken as often as
//!     jne  1f             the two ways of this branch together
//! ```
//!
//! A signal may still arrive in the block, and its handler leave by `longjmp`, fork or exit. But the block has no effect
//! on memory, so the counts are those of a run in which the signal came just before the block, or just after it. A block
//! that may fault is never treated so, as a fault belongs to its own block.

use bolt_web_analysis::Onward;
use bolt_web_format::description::Sum;
use bolt_web_isa::{Flow, Isa, Traits};

use super::Counting;
use crate::{Copier, Edge, EdgeKind};

/// The source of a block that has no way in yet, and of one that has several or comes from elsewhere.
const NONE: u32 = u32::MAX;
const MANY: u32 = u32::MAX - 1;

impl<I: Isa> Copier<'_, I, Counting<'_>> {
    /// By block: which of its sides is summed, to give the one edge on its other side. No sum depends on itself, as the
    /// format asks.
    pub(super) fn choose_sums(&self) -> Vec<Option<Sum>> {
        let unit = self.unit;
        let mut sources = vec![NONE; unit.blocks.len()];
        for (block, index) in unit.blocks.iter().zip(0..) {
            for next in unit.successors(index).filter_map(Onward::block) {
                let is_only = sources[next as usize] == NONE && block.flow != Flow::IndirectJump;
                sources[next as usize] = if is_only { index } else { MANY };
            }
        }
        let arrivals = unit.landing_pads.iter().chain(&unit.lookup_targets);
        arrivals.chain(unit.labels.iter().map(|label| &label.block)).for_each(|&block| sources[block as usize] = MANY);

        let mut sums = vec![None; unit.blocks.len()];
        // The profile knows an edge by its addresses, which blocks that overlap would share. And one in an exclusive
        // sequence may have no count to add.
        let overlaps = unit.blocks.windows(2).any(|pair| pair[0].end() > pair[1].address);
        if overlaps || unit.traits.has(Traits::LOAD_EXCLUSIVE) {
            return sums;
        }
        for (block, index) in unit.blocks.iter().zip(0..) {
            let has_edges_out = matches!(block.flow, Flow::Next | Flow::Jump(_) | Flow::Branch(_) | Flow::Call(_));
            // Other units lead to an entry too.
            if !has_edges_out || unit.entries.binary_search(&index).is_ok() || !self.is_quiet(index) {
                continue;
            }
            let is_call = matches!(block.flow, Flow::Call(_));
            let sums_ways_in = |block: u32| sums[block as usize] == Some(Sum::WaysIn);
            let source = sources[index as usize];
            let has_one_way_in = source < index
                && (!sums_ways_in(source) || matches!(unit.block(source).flow, Flow::Call(_)))
                // Any other edge after a call would pass for a way out.
                && (!is_call || block.next().is_none_or(|next| self.stays_in_function(next)));
            let has_one_way_out = match (block.flow, block.taken().or(block.next())) {
                (Flow::Branch(_), _) => false,
                (Flow::Call(to), _) | (_, Some(Onward::Outside(to))) => self.stub_at(to).is_none(),
                (_, Some(Onward::Block(next))) => next > index || next < index && !sums_ways_in(next),
                (_, Some(Onward::Unexpected(_)) | None) => false,
            };
            sums[index as usize] =
                if has_one_way_in { Some(Sum::WaysOut) } else { has_one_way_out.then_some(Sum::WaysIn) };
        }
        sums
    }

    fn stays_in_function(&self, onward: Onward) -> bool {
        onward.block().is_some_and(|block| self.unit.entries.binary_search(&block).is_err())
    }

    /// The sum that gives an edge's count, if one does.
    pub(super) fn sum_for(&self, edge: Edge) -> Option<Sum> {
        let has = |block: Option<u32>, sum| block.is_some_and(|it| self.pass.sums.get(it as usize) == Some(&Some(sum)));
        let is_call = |block: u32| matches!(self.unit.block(block).flow, Flow::Call(_));
        let is_way_back = edge.kind != EdgeKind::Call && edge.source.is_some_and(is_call);
        if has(edge.source, Sum::WaysIn) && !is_way_back {
            Some(Sum::WaysIn)
        } else {
            has(edge.block, Sum::WaysOut).then_some(Sum::WaysOut)
        }
    }
}
