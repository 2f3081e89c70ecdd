//! Finds functions in the bytes that nothing known leads to.
//!
//! Overwriting the start of something that is really data would change the program, so looking like code is not enough.
//! A gap is cut into candidates from its front, each starting where the last ended, as a linker lays functions out.
//! Then a candidate is proven in one of two ways: it calls a known function, which chance does once in millions of
//! tries, or it sits flush between other code with no unwind tables and the program takes its address without
//! reading from it.
//!
//! The vector routines of a codec call nothing, and follow compiled code. They show that they are code by their number:
//! many in an unbroken row are long and aligned, return, and are pointed to at their first byte alone. Tables are not
//! like that, and code that is there to be copied is packed, or has its end marked too.

use std::ops::Range;

use bolt_web_isa::Decode;

use crate::image::{Pointer, PointerKind};
use crate::unit::{Context, Explorer, Request, Territory, analyse, skip_traps};

/// This many routines, each of this many instructions, make a row.
const FEWEST_ROUTINES: usize = 8;
const FEWEST_INSTRUCTIONS: u32 = 16;
const ROUTINE_ALIGNMENT: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Evidence {
    /// It decodes, and no more.
    None,
    /// It lies between other code, so a pointer to it would prove it.
    Flush,
    Proven,
}

/// `pointers` are those into the gap, in order.
pub(crate) fn candidates<I: Decode>(
    context: &Context<'_>,
    gap: Range<u64>,
    pointers: &[Pointer],
    explorer: &mut Explorer,
) -> Vec<(u64, Evidence)> {
    let from = |address: u64| &pointers[pointers.partition_point(|pointer| pointer.address < address)..];
    let mut found: Vec<(u64, Evidence)> = Vec::new();
    // Indices into `found`, since the last bytes that were no function.
    let mut routines: Vec<usize> = Vec::new();
    // What follows a function with unwind tables, and has none, is far more often its table than code.
    let mut follows_code = context.territory_of(gap.start).is_none_or(|owner| owner.fde.is_none());
    let mut address = gap.start;
    // Each pointer into one long run that is no function would have it decoded again.
    let mut allowance = 4 * (gap.end - gap.start) + (1 << 16);
    loop {
        // Traps that nothing points to belong to the function before them.
        let unreferenced = address..from(address).first().map_or(gap.end, |it| it.address.min(gap.end));
        let after_padding = context.image.skip_padding::<I>(skip_traps::<I>(context.image, unreferenced), gap.end);
        let start = skip_zeros(context, after_padding);
        if start != after_padding && after_padding < gap.end {
            forget_flush(&mut found, &mut routines);
            follows_code = false;
        }
        if start >= gap.end {
            return found;
        }
        // Something that points at the padding may take it for data, or for the function's first instruction.
        let is_data =
            from(address).iter().take_while(|it| it.address <= start).any(|it| it.kind == PointerKind::Access);
        match candidate::<I>(context, start..gap.end, explorer).filter(|_| !is_data) {
            Some(Candidate { end, calls_known_function, is_long_and_returns, is_number }) => {
                let sits = if follows_code && !is_number { Evidence::Flush } else { Evidence::None };
                found.push((start, if calls_known_function { Evidence::Proven } else { sits }));
                let next = context.image.skip_padding::<I>(end, gap.end);
                let is_pointed_to = from(start).iter().take_while(|it| it.address == start).any(is_sure)
                    && from(start + 1).first().is_none_or(|it| it.address >= next);
                if is_pointed_to && !start.is_multiple_of(ROUTINE_ALIGNMENT) {
                    routines.clear();
                } else if is_pointed_to && is_long_and_returns {
                    routines.push(found.len() - 1);
                    prove_row(&mut found, &routines);
                }
                let is_in_row = routines.len() >= FEWEST_ROUTINES;
                (address, follows_code) = (end, follows_code || calls_known_function || is_in_row);
            }
            None => {
                forget_flush(&mut found, &mut routines);
                let Some(left) = allowance.checked_sub(explorer.instruction_count() as u64) else { return found };
                allowance = left;
                let Some(next) = from(start + 1).iter().find(|it| is_sure(it)) else { return found };
                (address, follows_code) = (next.address, false);
            }
        }
    }
}

/// Free Pascal aligns its functions with zeros. So do tables, so nothing lies flush across them.
fn skip_zeros(context: &Context<'_>, start: u64) -> u64 {
    let aligned = start.next_multiple_of(ROUTINE_ALIGNMENT);
    let is_zero = context.image.code_at(start).iter().take((aligned - start) as usize).all(|&byte| byte == 0);
    if is_zero { aligned } else { start }
}

/// What follows the last candidates may be data, and then so may they.
fn forget_flush(found: &mut [(u64, Evidence)], routines: &mut Vec<usize>) {
    routines.clear();
    let unproven = found.iter_mut().rev().take_while(|earlier| earlier.1 == Evidence::Flush);
    unproven.for_each(|earlier| earlier.1 = Evidence::None);
}

fn is_sure(pointer: &Pointer) -> bool {
    pointer.kind == PointerKind::Sure
}

/// Follows the finding of the last of `routines`.
fn prove_row(found: &mut [(u64, Evidence)], routines: &[usize]) {
    if routines.len() == FEWEST_ROUTINES {
        found[routines[0]..].iter_mut().for_each(|(_, evidence)| *evidence = Evidence::Flush.max(*evidence));
    }
    if routines.len() >= FEWEST_ROUTINES {
        found[routines[routines.len() - 1]].1 = Evidence::Proven;
    }
}

struct Candidate {
    end: u64,
    calls_known_function: bool,
    is_long_and_returns: bool,
    /// Where a byte or two can be a function, so can a small number. Its high bytes give it away.
    is_number: bool,
}

/// What starts `room`, if it is a function.
fn candidate<I: Decode>(context: &Context<'_>, room: Range<u64>, explorer: &mut Explorer) -> Option<Candidate> {
    let territory = Territory { start: room.start, limit: room.end, ..Territory::default() };
    let (unit, findings) =
        analyse::<I>(context, &Request { territories: vec![territory], ..Request::default() }, explorer);
    let last = unit.blocks.last()?;
    let runs_out = last.end() == room.end
        && matches!(last.next(), Some(crate::Onward::Outside(_)))
        && !context.is_function(room.end);
    let is_function = unit.stay.is_none() && !runs_out && explorer.found_plausible_code(context);
    let instructions: u32 = unit.blocks.iter().map(|block| block.instructions).sum();
    is_function.then(|| Candidate {
        end: findings.gaps.first().map_or(room.end, |gap| gap.start),
        calls_known_function: context.calls_known_function(&unit),
        is_long_and_returns: unit.has_return && instructions >= FEWEST_INSTRUCTIONS,
        is_number: I::ABI.instruction_alignment == 1 && context.image.code_at(last.end()).first() == Some(&0),
    })
}
