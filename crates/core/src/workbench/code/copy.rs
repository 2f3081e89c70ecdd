//! A function's copy in a rewritten file, matched with the original.
//!
//! The file does not record which instruction came from which. The copy is found by following the jump at the old
//! entry, and the two are aligned as a diff aligns lines. That is for the eye only: a probe that looks exactly like
//! its neighbour can be taken for it.

use bolt_web_elf::{Address, Place};
use bolt_web_isa::{Flow, Reference};
use serde::Deserialize;
use similar::{Algorithm, DiffOp, capture_diff_slices};

use super::listing::{Decoded, Decoder};
use super::{Disassembly, Function};
use crate::workbench::Workbench;
use crate::{Hex, Result};

/// A branch mark, a spill, two instructions for the address, and the jump.
const LONGEST_ENTRY: usize = 6;

/// Where nothing gives a copy's size, it is sought within this multiple of the original's.
const MOST_GROWTH: u64 = 8;

/// A diff takes quadratic time, so only this many of the original's instructions are matched.
const MOST_MATCHED: usize = 4000;

/// Each round of alignment recovers more of the blocks that `optimize` reordered.
const ROUNDS: usize = 8;

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CopyRequest {
    /// The original function's address and bytes.
    pub position: Hex,
    pub code: Vec<u8>,
}

/// What stays the same when an instruction moves.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Shape<'a> {
    Bytes(&'a [u8]),
    RefersTo(u64),
    Jump,
    Branch,
    Call,
}

fn shape<'a>(line: &Decoded<'a>) -> Shape<'a> {
    match line.instruction.map(|instruction| (instruction.flow, instruction.reference)) {
        Some((Flow::Jump(_), _)) => Shape::Jump,
        Some((Flow::Branch(_), _)) => Shape::Branch,
        Some((Flow::Call(_), _)) => Shape::Call,
        Some((_, Reference::Address(to) | Reference::Access(to) | Reference::Upper(to))) => Shape::RefersTo(to),
        _ => Shape::Bytes(line.bytes),
    }
}

impl Workbench<'_> {
    /// Asked of a rewritten file. `None` if the function has no jump to a copy: it stayed, or is a fragment.
    pub fn disassemble_copy(&self, CopyRequest { position, code }: &CopyRequest) -> Result<Option<Disassembly>> {
        let (elf, decoder, entry) = (self.elf(), self.decoder()?, Address(position.0));
        if elf.bytes_in(entry, code.len() as u64).is_none_or(|now| now == code) {
            return Ok(None);
        }
        // A short jump may lead to the long one.
        let mut hops = std::iter::successors(Some(entry), |&from| self.jump_target(decoder, from)).take(3);
        let Some(start) = hops.find(|&to| elf.load_at(to) != elf.load_at(entry)) else { return Ok(None) };

        let size = self.copy_size(start.0);
        let function = Function { position: start.0, size: size.unwrap_or(0), ..Function::default() };
        let mut copy = self.listing(&function, size.unwrap_or(MOST_GROWTH * (code.len() as u64 + 16)))?;
        let copied: Vec<u8> = copy.lines.iter().flat_map(|line| &line.bytes).copied().collect();
        let old: Vec<Decoded<'_>> = decoder.walk(code, position.0).take(MOST_MATCHED).collect();
        let new: Vec<Decoded<'_>> = decoder.walk(&copied, copy.function.position.0).take(4 * MOST_MATCHED).collect();
        for (old_index, new_index) in align(&old, &new) {
            if let Some(line) = copy.lines.get_mut(new_index) {
                line.origin = Some(Hex(old[old_index].offset));
            }
        }
        if size.is_none() {
            copy.lines.truncate(copy.lines.iter().rposition(|line| line.origin.is_some()).map_or(0, |last| last + 1));
        }
        Ok(Some(copy))
    }

    /// The distance to the copy's end, if an unwind record or a symbol gives it. Symbols name the probes at its entry
    /// apart from the rest.
    fn copy_size(&self, start: u64) -> Option<u64> {
        let end_of =
            |position: u64| self.function_list().holding(position).map(|part| part.position.saturating_add(part.size));
        let end = end_of(start)?;
        let continues = self
            .spot(Place::loaded(Address(end.saturating_sub(1))))
            .symbol
            .is_some_and(|name| name.ends_with(".entry"));
        Some(if continues { end_of(end)? } else { end } - start)
    }

    fn jump_target(&self, decoder: Decoder, from: Address) -> Option<Address> {
        let flow = |line: &Decoded<'_>| line.instruction.map_or(Flow::Trap, |instruction| instruction.flow);
        let mut lines = decoder.walk(self.elf().bytes_at(from)?, from.0).take(LONGEST_ENTRY);
        let jump = lines.find(|line| flow(line) != Flow::Next)?;
        jump.target.filter(|_| matches!(flow(&jump), Flow::Jump(_) | Flow::IndirectJump)).map(Address)
    }
}

/// Pairs of indices into `old` and `new`.
fn align(old: &[Decoded<'_>], new: &[Decoded<'_>]) -> Vec<(usize, usize)> {
    let (mut old_left, mut new_left): (Vec<usize>, Vec<usize>) = ((0..old.len()).collect(), (0..new.len()).collect());
    let (mut old_matched, mut new_matched, mut pairs) = (vec![false; old.len()], vec![false; new.len()], Vec::new());
    for round in 0..ROUNDS {
        let old_shapes: Vec<Shape<'_>> = old_left.iter().map(|&index| shape(&old[index])).collect();
        let new_shapes: Vec<Shape<'_>> = new_left.iter().map(|&index| shape(&new[index])).collect();
        let before = pairs.len();
        for operation in capture_diff_slices(Algorithm::Myers, &old_shapes, &new_shapes) {
            // Among leftovers, one instruction alone is a coincidence.
            if let DiffOp::Equal { old_index, new_index, len } = operation
                && (round == 0 || len > 1)
            {
                pairs.extend((0..len).map(|step| (old_left[old_index + step], new_left[new_index + step])));
            }
        }
        if pairs.len() == before {
            break;
        }
        pairs[before..].iter().for_each(|&(old, new)| (old_matched[old], new_matched[new]) = (true, true));
        old_left.retain(|&index| !old_matched[index]);
        new_left.retain(|&index| !new_matched[index]);
    }
    pairs
}
