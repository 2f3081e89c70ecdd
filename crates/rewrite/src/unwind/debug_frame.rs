//! `.debug_frame`: the rules of `.eh_frame` in another encoding, for debuggers alone.
//!
//! A program that is built without unwind tables has no others. They stay out of the output's `.eh_frame`, where they
//! would let exceptions and `backtrace` pass through frames that stopped them before.

use bolt_web_analysis::unwind::{Cie, Frames};
use bolt_web_isa::{Isa, NewAddress, Origin};
use rustc_hash::FxHashMap;

use super::patches::old_frames;
use super::program::{ProgramWriter, Rows};
use super::{Description, put_sleb, put_uleb, sized};
use crate::Plan;
use crate::copy::UnitCopy;

/// New code that stands for the code of one old FDE.
struct Run {
    fde: usize,
    start: NewAddress,
    /// Each with its size.
    spans: Vec<(u64, Origin)>,
}

/// The section for the old code and the copies, which must have their spans. `frames` are the old section's.
pub(crate) fn debug_frame<I: Isa>(plan: &Plan<'_>, copies: &[UnitCopy], frames: &Frames<'_>) -> Vec<u8> {
    let (mut descriptions, mut runs, abi) = (old_frames::<I>(plan, frames), runs(copies, frames), I::ABI);
    runs.sort_by_key(|run| run.fde);
    for sharers in runs.chunk_by(|one, other| one.fde == other.fde) {
        let fde = &frames.fdes[sharers[0].fde];
        let cie = frames.cie(fde);
        let Some((rows, initial)) = Rows::of(cie, fde).zip(cie.initial_row()) else { continue };
        for Run { start, spans, .. } in sharers {
            let (mut program, mut offset) = (ProgramWriter::new(cie, &initial, &abi), 0);
            for &(size, origin) in spans {
                program.span(offset, size, origin, &rows);
                offset += size;
            }
            let instructions = program.bytes.into();
            descriptions.push(Description {
                cie: *cie,
                start: start.0,
                end: start.0 + offset,
                lsda: None,
                instructions,
            });
        }
    }
    let (mut out, mut cies) = (Vec::new(), FxHashMap::default());
    for Description { cie, start, end, instructions, .. } in descriptions {
        let cie = *cies.entry(cie).or_insert_with(|| write_cie(&mut out, &cie));
        write_record(
            &mut out,
            &[&cie.to_le_bytes(), &start.to_le_bytes(), &(end - start).to_le_bytes(), &instructions],
        );
    }
    out
}

/// The analysis has not seen these FDEs, so one of its functions may hold several.
fn runs(copies: &[UnitCopy], frames: &Frames<'_>) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for (copy, (start, size, spans)) in copies.iter().flat_map(|it| it.code.parts.iter().map(move |part| (it, part))) {
        let mut current: Option<usize> = None;
        for (offset, size, span) in sized(&copy.code.spans[spans.clone()], start.offset, *size) {
            let origin = span.origin;
            // What is inserted behind the last instruction runs in the state that this has left.
            let is_behind =
                |&fde: &usize| !origin.copied && origin.replaces == 0 && frames.fdes[fde].end == origin.address;
            let fde = current.filter(is_behind).or_else(|| frames.covering(origin.address));
            match (fde, runs.last_mut()) {
                (None, _) => {}
                (_, Some(run)) if fde == current => run.spans.push((size.into(), origin)),
                (Some(fde), _) => runs.push(Run {
                    fde,
                    start: copy.address(*start) + offset.into(),
                    spans: vec![(size.into(), origin)],
                }),
            }
            current = fde;
        }
    }
    runs
}

/// Returns its offset.
fn write_cie(out: &mut Vec<u8>, cie: &Cie<'_>) -> u32 {
    const VERSION: u8 = 3;
    let (offset, mut fields) = (out.len() as u32, vec![VERSION]);
    fields.extend(cie.marks.into_iter().flatten().chain([0]));
    put_uleb(&mut fields, cie.code_alignment);
    put_sleb(&mut fields, cie.data_alignment);
    put_uleb(&mut fields, cie.return_register.into());
    write_record(out, &[&u32::MAX.to_le_bytes(), &fields, cie.instructions]);
    offset
}

/// Writes `parts` behind their length, and pads them with no-ops.
fn write_record(out: &mut Vec<u8>, parts: &[&[u8]]) {
    let size = (4 + parts.iter().map(|part| part.len()).sum::<usize>()).next_multiple_of(8);
    let end = out.len() + size;
    out.extend((size as u32 - 4).to_le_bytes());
    parts.iter().for_each(|part| out.extend_from_slice(part));
    out.resize(end, 0);
}
