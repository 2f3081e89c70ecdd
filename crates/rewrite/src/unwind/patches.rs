//! The FDEs of the original code, corrected where entry jumps have overwritten it.
//!
//! A jump runs in the state of the entry that it serves. That is the old row too if it is one instruction at the entry
//! itself, but not in a slot, or past the first instruction of a prologue.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use bolt_web_analysis::unwind::{Fde, Frames, Row};
use bolt_web_isa::{Isa, Stack};

use super::Description;
use super::program::{ProgramWriter, Rows};
use crate::Plan;
use crate::entries::spill;

/// Bytes that now run in the state of an entry, which FDE `fde` covers.
struct Patch<'a> {
    range: Range<u64>,
    /// The entry's, if its FDE can be run.
    row: Option<Rc<Row<'a>>>,
    fde: usize,
    stack: Stack,
}

/// In address order.
fn patches<'a, I: Isa>(plan: &Plan<'_>, frames: &Frames<'a>) -> Vec<Patch<'a>> {
    let (image, mut patches) = (plan.image, Vec::new());
    // Any number of entries may share an FDE, so they are taken by FDE, and each is run once.
    let jumps = plan.entry_jumps.iter().filter(|jump| !jump.is_plain());
    let mut jumps: Vec<_> = jumps.filter_map(|jump| Some((frames.covering(jump.address)?, jump))).collect();
    jumps.sort_by_key(|&(fde, _)| fde);
    for sharers in jumps.chunk_by(|one, other| one.0 == other.0) {
        let fde = &frames.fdes[sharers[0].0];
        let (rows, mut row) = (Rows::of(frames.cie(fde), fde), None::<Rc<Row<'a>>>);
        for &(fde, jump) in sharers {
            let entry = jump.first_change(image);
            let at_entry = rows.as_ref().map(|rows| rows.at(entry));
            if row.as_deref() != at_entry {
                row = at_entry.cloned().map(Rc::new);
            }
            let mut add = |range: Range<u64>, stack| {
                patches.extend((!range.is_empty()).then(|| Patch { range, row: row.clone(), fde, stack }))
            };
            let long = jump.long();
            add(entry..if jump.slot.is_some() { jump.head::<I>().end } else { long.start }, Stack::default());
            if jump.spills {
                let spans = spill::<I>(&plan.units[jump.unit as usize]).0.spans;
                let starts = || spans.iter().map(|span| long.start + u64::from(span.offset));
                starts()
                    .zip(starts().skip(1).chain([long.end]))
                    .zip(&spans)
                    .for_each(|((start, end), span)| add(start..end, span.origin.stack));
            } else {
                add(long, Stack::default());
            }
        }
    }
    patches.sort_by_key(|patch| patch.range.start);
    patches
}

pub(super) fn old_frames<'a, I: Isa>(plan: &Plan<'_>, frames: &Frames<'a>) -> Vec<Description<'a>> {
    let patches = patches::<I>(plan, frames);
    let mut rest = &patches[..];
    let mut descriptions = Vec::with_capacity(frames.fdes.len());
    for (index, fde) in frames.fdes.iter().enumerate() {
        let next = frames.fdes.get(index + 1).map_or(u64::MAX, |next| next.start);
        // The FDE grows to cover the patches in the padding after it.
        let own = rest
            .split_off(..rest.partition_point(|patch| patch.range.start < next.min(fde.end.saturating_add(64))))
            .unwrap_or_default();
        let (stray, own) = own.split_at(own.partition_point(|patch| patch.range.start < fde.start));
        descriptions.extend(stray.iter().filter_map(|patch| alone::<I>(frames, patch)));
        let end = own.last().map_or(fde.end, |last| last.range.end.min(next).max(fde.end));
        let corrected = Some(own).filter(|own| !own.is_empty()).and_then(|own| rewrite::<I>(frames, fde, own));
        descriptions.push(match corrected {
            Some(instructions) => {
                Description { end, instructions: Cow::Owned(instructions), ..Description::of(&frames.cies, fde) }
            }
            None => Description::of(&frames.cies, fde),
        });
    }
    descriptions.extend(rest.iter().filter_map(|patch| alone::<I>(frames, patch)));
    descriptions
}

fn alone<'a, I: Isa>(frames: &Frames<'a>, patch: &Patch<'a>) -> Option<Description<'a>> {
    let fde =
        Fde { start: patch.range.start, end: patch.range.end, lsda: None, instructions: &[], ..frames.fdes[patch.fde] };
    let instructions = Cow::Owned(rewrite::<I>(frames, &fde, std::slice::from_ref(patch))?);
    Some(Description { instructions, ..Description::of(&frames.cies, &fde) })
}

/// The program of `fde` with the rows of `patches` laid over it.
fn rewrite<'a, I: Isa>(frames: &Frames<'a>, fde: &Fde<'a>, patches: &[Patch<'a>]) -> Option<Vec<u8>> {
    let cie = frames.cie(fde);
    let (rows, initial, abi) = (Rows::of(cie, fde)?, cie.initial_row()?, I::ABI);
    let mut program = ProgramWriter::new(cie, &initial, &abi);
    let mut position = fde.start;
    for patch in patches.iter().map(Some).chain([None]) {
        let end = patch.map_or(fde.end, |patch| patch.range.start);
        for (distance, row) in rows.within(position, end).filter(|_| position < end) {
            program.row(position + distance - fde.start, row, Stack::default());
        }
        if let Some(patch) = patch {
            program.row(end - fde.start, patch.row.as_deref()?, patch.stack);
            position = patch.range.end;
        }
    }
    Some(program.bytes)
}
