//! Finds candidates for functions in the bytes that nothing known leads to. `rules/gaps.rs` weighs them.
//!
//! A gap is cut up from its front, each candidate starting where the last ended, as a linker lays functions out. After
//! bytes that are no function, the search goes on at the next address that something points to.

use std::ops::Range;

use bolt_web_isa::Decode;

use crate::image::{Pointer, PointerKind};
use crate::rules::gaps::{Candidate, Evidence, FUNCTION_ALIGNMENT, Run, weigh};
use crate::unit::{Context, Explorer, Request, Territory, sketch, skip_traps};

/// `pointers` are those into the gap, in order.
pub(crate) fn candidates<I: Decode>(
    context: &Context<'_>,
    gap: Range<u64>,
    pointers: &[Pointer],
    explorer: &mut Explorer,
) -> Vec<(u64, Evidence)> {
    let from = |address: u64| Pointer::within(pointers, address..gap.end);
    let mut found = Vec::new();
    let mut finish = |run: Run| found.extend(run.candidates.iter().map(|it| it.start).zip(weigh(&run)));
    let follows_code = context.territory_of(gap.start).is_none_or(|owner| owner.fde.is_none());
    let mut run = Run { follows_code, ..Run::default() };
    let mut address = gap.start;
    // Each pointer into one long run that is no function would have it decoded again.
    let mut allowance = 4 * (gap.end - gap.start) + (1 << 16);
    loop {
        // Traps that nothing points to belong to the function before them.
        let unreferenced = address..from(address).first().map_or(gap.end, |it| it.address.min(gap.end));
        let after_padding = context.image.skip_padding::<I>(skip_traps::<I>(context.image, unreferenced), gap.end);
        let start = skip_zeros(context, after_padding);
        if start != after_padding && after_padding < gap.end {
            finish(std::mem::take(&mut run));
        }
        if start >= gap.end {
            finish(Run { precedes_code: true, ..run });
            return found;
        }
        // Something that points at the padding may take it for data, or for the function's first instruction.
        let is_data =
            from(address).iter().take_while(|it| it.address <= start).any(|it| it.kind == PointerKind::Access);
        if let Some((candidate, end)) = candidate::<I>(context, start..gap.end, from(start), explorer)
            && !is_data
        {
            run.candidates.push(candidate);
            address = end;
            continue;
        }
        finish(std::mem::take(&mut run));
        let left = allowance.checked_sub(explorer.instruction_count() as u64);
        let Some((left, next)) = left.zip(from(start + 1).iter().find(|it| is_sure(it))) else { return found };
        (allowance, address) = (left, next.address);
    }
}

/// Free Pascal aligns its functions with zeros.
fn skip_zeros(context: &Context<'_>, start: u64) -> u64 {
    let aligned = start.next_multiple_of(FUNCTION_ALIGNMENT);
    let is_zero = context.image.code_at(start).iter().take((aligned - start) as usize).all(|&byte| byte == 0);
    if is_zero { aligned } else { start }
}

fn is_sure(pointer: &Pointer) -> bool {
    pointer.kind == PointerKind::Sure
}

/// What starts `room` and where it ends, if it decodes as a function. `pointers` are those into `room`.
fn candidate<I: Decode>(
    context: &Context<'_>,
    room: Range<u64>,
    pointers: &[Pointer],
    explorer: &mut Explorer,
) -> Option<(Candidate, u64)> {
    let territory = Territory { start: room.start, limit: room.end, ..Territory::default() };
    let (unit, gaps) = sketch::<I>(context, &Request { territories: vec![territory], ..Request::default() }, explorer);
    let last = unit.blocks.last()?;
    let runs_out = last.end() == room.end
        && matches!(last.next(), Some(crate::Onward::Outside(_)))
        && !context.is_function(room.end);
    if unit.stay.is_some() || runs_out || !explorer.found_plausible_code(context) {
        return None;
    }
    let end = gaps.first().map_or(room.end, |gap| gap.start);
    let into_it = Pointer::within(pointers, room.start..context.image.skip_padding::<I>(end, room.end));
    let candidate = Candidate {
        start: room.start,
        instructions: unit.blocks.iter().map(|block| block.instructions).sum(),
        returns: unit.has_return,
        calls_known_function: context.calls_known_function(&unit),
        is_pointed_to: into_it.iter().any(is_sure) && into_it.iter().all(|it| it.address == room.start),
        may_be_number: I::ABI.instruction_alignment == 1 && context.image.code_at(last.end()).first() == Some(&0),
    };
    Some((candidate, end))
}
