//! Skips the traps that nothing leads to, and gathers the facts about the others for `rules/traps.rs`.

use std::ops::Range;

use bolt_web_isa::{Decode, Flow, Traits};

use super::build::Builder;
use super::{Block, Context, Onward, Unit};
use crate::image::{Image, Pointer};
use crate::rules::traps::{Sequel, is_stub, may_be_data};

/// More bytes of traps and padding than this are taken to end a function.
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

/// The first trap whose handler may read the bytes after it.
pub(crate) fn trap_with_data<I: Decode>(context: &Context<'_>, unit: &Unit) -> Option<u64> {
    let makes_calls = unit.has_indirect_call || unit.exits.iter().any(|exit| exit.is_call);
    let is_stub = is_stub(makes_calls, unit.blocks.iter().map(|block| block.instructions));
    let mut traps = unit.blocks.iter().take_while(|_| is_stub).filter(|block| block.flow == Flow::Trap);
    traps.find(|trap| may_be_data(sequel::<I>(context, unit, trap))).map(Block::last_instruction)
}

fn sequel<I: Decode>(context: &Context<'_>, unit: &Unit, trap: &Block) -> Sequel {
    let is_target = |address| {
        let others = (0..unit.blocks.len() as u32).filter(|&block| unit.block(block).flow != Flow::Trap);
        let mut targets = others.flat_map(|block| unit.successors(block)).filter_map(Onward::block);
        targets.any(|block| unit.block(block).address == address)
    };
    let next = trap.end();
    let territories = context.territory_of(trap.address).zip(context.territory_of(next));
    let Some((own, following)) = territories.filter(|(own, following)| own == following || following.doubtful) else {
        return Sequel { is_another_function: true, ..Sequel::default() };
    };
    let end = own.declared_end.unwrap_or(following.limit).min(following.limit);
    let rest = skip_traps::<I>(context.image, next..end.min(next + LONGEST_DEAD_TRAPS));
    Sequel {
        is_another_function: false,
        is_plain_return: I::decode(context.image.code_at(next), next)
            .is_some_and(|it| it.flow == Flow::Return && it.length <= 2 * I::ABI.instruction_alignment),
        is_branch_target: is_target(next) || is_target(rest),
        is_filler: rest >= end || context.image.skip_padding::<I>(rest, end) == end,
    }
}
