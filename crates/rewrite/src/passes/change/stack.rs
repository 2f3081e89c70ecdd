//! How many bytes of arguments a call may have on the stack.
//!
//! A thunk that has work to do after the call puts its frame between the caller's and the callee's, so it must copy
//! those arguments. Nothing in a file says how many there are, but the unwind tables give a bound: they lie at the bottom
//! of the caller's frame, below every register that it has saved. That bound takes in its local variables too, so it is
//! used in full only for a function that is seen to reach up there.

use bolt_web_analysis::Image;
use bolt_web_analysis::unwind::{Cfa, Row, Rule};
use bolt_web_isa::{Isa, Memory, Operation};
use rustc_hash::FxHashSet;

use super::functions::{Callers, Functions};
use super::link::Constants;

/// 32 arguments beyond those in registers.
const USUAL: u64 = 256;
/// For a function that takes the address of its arguments, where no caller gives a bound.
const GENEROUS: u64 = 1024;
/// The widest access that one instruction makes.
const WIDEST_ACCESS: u64 = 64;
const MOST: u64 = 1 << 20;

/// For a function of another module.
pub(super) fn unknown_window() -> Constants {
    Constants { window: GENEROUS as u32, doubtful: GENEROUS as u32, ..Constants::default() }
}

pub(super) fn window<I: Isa>(functions: &Functions<'_>, unit: usize, callers: &Callers) -> Constants {
    let frames: Vec<_> = callers.calls.iter().map(|&call| frame_at::<I>(functions.image, call)).collect();
    let are_all_known = !callers.has_unseen && !frames.is_empty() && frames.iter().all(Option::is_some);
    let bound = frames.iter().flatten().map(|frame| frame.0).max().unwrap_or(0);
    let window = match (reach::<I>(functions, unit), are_all_known) {
        (None, true) => bound.min(USUAL),
        (None, false) => USUAL,
        (Some((end, false)), true) => bound.min(end.max(USUAL)),
        (Some((end, false)), false) => end.max(USUAL),
        (Some((_, true)), true) => bound,
        (Some((end, true)), false) => bound.max(end).max(GENEROUS + most_taken::<I>(functions, callers)),
    };
    let window = window.min(MOST).next_multiple_of(16);
    let is_sure = are_all_known && frames.iter().flatten().all(|frame| frame.1 >= window);
    Constants { window: window as u32, doubtful: if is_sure { 0 } else { window as u32 }, ..Constants::default() }
}

/// The most stack that one of the callers takes in large steps. With a frame pointer, its unwind table does not say.
fn most_taken<I: Isa>(functions: &Functions<'_>, callers: &Callers) -> u64 {
    let unknown = callers.calls.iter().filter(|&&call| frame_at::<I>(functions.image, call).is_none());
    let units: FxHashSet<usize> = unknown.filter_map(|&call| Some(functions.holding(call)?.1)).collect();
    let instructions = |unit: usize| functions.instructions_of::<I>(&functions.analysis.units[unit]);
    units.into_iter().map(|unit| instructions(unit).map(|(bytes, _)| I::stack_taken(bytes)).sum()).max().unwrap_or(0)
}

/// The rows of the FDE that covers `address`, and the unit of their offsets.
fn rows_of<'a>(image: &Image<'a>, address: u64) -> Option<(Vec<(u64, Row<'a>)>, i64)> {
    let fde = &image.frames.fdes[image.frames.covering(address)?];
    let (cie, mut rows) = (image.frames.cie(fde), Vec::new());
    cie.for_each_row(fde, |start, row| rows.push((start, row.clone())))?;
    Some((rows, cie.data_alignment))
}

fn row_at<'r, 'a>(rows: &'r [(u64, Row<'a>)], address: u64) -> Option<&'r Row<'a>> {
    rows[..rows.partition_point(|row| row.0 <= address)].last().map(|row| &row.1)
}

/// At a call: how far above the stack pointer the lowest saved register lies, and the end of the frame.
fn frame_at<I: Isa>(image: &Image<'_>, call: u64) -> Option<(u64, u64)> {
    let (rows, unit) = rows_of(image, call)?;
    let row = row_at(&rows, call)?;
    let Cfa::Offset(register, size) = row.cfa else { return None };
    let saved =
        row.rules.iter().filter_map(|rule| if let Rule::Offset(at) = rule.1 { at.checked_mul(unit) } else { None });
    let lowest = size.saturating_add(saved.fold(0, i64::min));
    (register == I::ABI.dwarf_stack_pointer).then_some((lowest.try_into().ok()?, size.try_into().ok()?))
}

/// If the unit or one that it jumps to names its arguments on the stack: where the highest ends, and whether it takes
/// the address of one, as of a structure or a variable list.
fn reach<I: Isa>(functions: &Functions<'_>, unit: usize) -> Option<(u64, bool)> {
    let (mut reach, mut pending, mut seen) = (None, vec![unit], FxHashSet::from_iter([unit]));
    while let Some(unit) = pending.pop().map(|index| &functions.analysis.units[index]) {
        let callees = unit.tail_calls().filter_map(|target| functions.holding(target));
        pending.extend(callees.map(|(_, callee)| callee).filter(|&callee| seen.insert(callee)));
        let rows = Vec::from_iter(unit.functions.iter().map(|function| rows_of(functions.image, function.start)));
        for (bytes, address) in functions.instructions_of::<I>(unit) {
            let (Memory { base, index, displacement, .. }, is_address) = match I::operation(bytes, address) {
                Operation::Sum { to, sum } if sum.base != Some(to) || sum.index.is_some() => (sum, true),
                Operation::Load { from: memory, .. } | Operation::CompareMemory { memory, .. } => (memory, false),
                Operation::Access(memory) => (memory, false),
                _ => continue,
            };
            let row = rows[unit.function_of(address)].as_ref().and_then(|(rows, _)| row_at(rows, address));
            let Some(&Row { cfa: Cfa::Offset(register, size), .. }) = row else { continue };
            let frame = I::ABI.dwarf_registers.get(usize::from(register)).copied();
            // A pointer may start out at the return address, with the rest of its offset in another register.
            let is_pointer = is_address || index.is_some();
            let offset = displacement.saturating_sub(size) + if is_pointer { I::ABI.entry_frame_size } else { 0 };
            if let Some(offset) =
                u64::try_from(offset).ok().filter(|_| frame.is_some() && [base, index].contains(&frame))
            {
                let (end, was_pointer) = reach.unwrap_or((0, false));
                reach = Some((end.max(offset + WIDEST_ACCESS), was_pointer || is_pointer));
            }
        }
    }
    reach
}
