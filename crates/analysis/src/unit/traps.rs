//! Traps that nothing leads to, and bytes after a trap that may be there for its signal handler.

use std::ops::Range;

use bolt_web_isa::{Decode, Flow, Traits};

use super::build::Builder;
use super::{Block, Context, Onward, Unit};
use crate::image::{Image, Pointer};

/// A stub that only raises a signal is shorter than this.
const MOST_STUB_INSTRUCTIONS: u32 = 32;
const LONGEST_DEAD_TRAPS: u64 = 512;

/// The first address in `room` that holds neither a trap nor padding, or its end.
pub(crate) fn skip_traps<I: Decode>(image: &Image<'_>, room: Range<u64>) -> u64 {
    let mut address = room.start;
    while address < room.end {
        match I::decode(image.code_at(address), address) {
            Some(it) if it.flow == Flow::Trap || it.traits.has(Traits::PADDING) => address += u64::from(it.length),
            _ => break,
        }
    }
    address.min(room.end)
}

impl<I: Decode> Builder<'_, I> {
    /// Compilers leave traps behind, in the midst of a function, when they drop the checks that led to them.
    pub fn holds_only_dead_traps(&self, hole: Range<u64>) -> bool {
        hole.end - hole.start <= LONGEST_DEAD_TRAPS
            && Pointer::within(&self.request.pointers, hole.clone()).is_empty()
            && skip_traps::<I>(self.context.image, hole.clone()) == hole.end
    }
}

/// Hand-written stubs put a code after a trap, for the handler to read and step over. It may well decode, so any bytes
/// there are suspect, unless a branch leads to them or they start a function.
pub(crate) fn trap_with_data<I: Decode>(context: &Context<'_>, unit: &Unit) -> Option<u64> {
    let is_stub = !unit.has_indirect_call
        && unit.exits.iter().all(|exit| !exit.is_call)
        && unit.blocks.iter().map(|block| block.instructions).sum::<u32>() < MOST_STUB_INSTRUCTIONS;
    let is_target = |address| {
        let others = (0..unit.blocks.len() as u32).filter(|&block| unit.block(block).flow != Flow::Trap);
        let mut targets = others.flat_map(|block| unit.successors(block)).filter_map(Onward::block);
        targets.any(|block| unit.block(block).address == address)
    };
    let has_data = |block: &&Block| {
        let next = block.end();
        let (Some(own), Some(following)) = (context.territory_of(block.address), context.territory_of(next)) else {
            return false;
        };
        let end = own.declared_end.unwrap_or(following.limit).min(following.limit);
        let is_plain_return = I::decode(context.image.code_at(next), next)
            .is_some_and(|it| it.flow == Flow::Return && it.length <= 2 * I::ABI.instruction_alignment);
        let is_filler = |address| address >= end || context.image.skip_padding::<I>(address, end) == end;
        let rest = || skip_traps::<I>(context.image, next..end.min(next + LONGEST_DEAD_TRAPS));
        (following == own || following.unproven)
            && !(is_plain_return || is_target(next) || is_filler(rest()) || is_target(rest()))
    };
    let mut traps = unit.blocks.iter().take_while(|_| is_stub).filter(|block| block.flow == Flow::Trap);
    traps.find(has_data).map(Block::last_instruction)
}
