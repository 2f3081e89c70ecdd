//! Direct branches. A [`Condition`] is the branch's 32-bit instruction with an offset of zero.
//!
//! A conditional branch reaches 4 KB, or 256 bytes when compressed; `jal` reaches 1 MB, and `c.j` 2 KB. Beyond its reach
//! a conditional branch is inverted, to skip a `jal`. Beyond that come `auipc` and `jalr`, which need a register: a call
//! has its link register for that.

use super::compressed::compress;
use super::encoding::*;
use super::{RA, ZERO};
use crate::load_store::write_words;
use crate::{Branch, BranchForm, BranchKind, Condition};

/// A form whose branch, `start` bytes in, has an offset of `count` bits.
const fn near(size: u8, start: i64, count: u32) -> BranchForm {
    let half = 1 << (count - 1);
    BranchForm { size, reach: (start - half, start + half - 2), needs_scratch: false }
}

const fn far(size: u8, needs_scratch: bool) -> BranchForm {
    let start = size as i64 - 8;
    BranchForm { size, reach: (start + PAIR_REACH.0, start + PAIR_REACH.1), needs_scratch }
}

pub(super) fn forms(kind: BranchKind) -> &'static [BranchForm] {
    const CONDITIONAL: &[BranchForm] = &[near(2, 0, 9), near(4, 0, 13), near(8, 4, 21), far(12, true)];
    match kind {
        BranchKind::Jump => const { &[near(2, 0, 12), near(4, 0, 21), far(8, true)] },
        BranchKind::Call(_) => const { &[near(4, 0, 21), far(8, false)] },
        BranchKind::If(condition) if compress(Word(condition.0)).is_some() => CONDITIONAL,
        BranchKind::If(_) => &CONDITIONAL[1..],
    }
}

pub(super) fn write(out: &mut [u8], branch: &Branch, distance: i64) {
    let link = if let BranchKind::Call(link) = branch.kind { link.unwrap_or(RA) } else { ZERO };
    let with_offset = |condition: Condition, offset| b_type(condition.0, ZERO, ZERO, offset);
    let single = match (branch.kind, out.len()) {
        (BranchKind::If(condition), ..=4) => with_offset(condition, distance),
        (BranchKind::If(condition), size) => {
            write_words(out, &[with_offset(invert(condition), size as i64)]);
            return write(&mut out[4..], &Branch { kind: BranchKind::Jump, ..*branch }, distance - 4);
        }
        (_, ..=4) => j_type(link, distance),
        _ => {
            let upper = if link == ZERO { branch.scratch } else { Some(link) };
            let upper = upper.expect("the assembler gives a long form its register");
            return write_words(out, &[u_type(AUIPC, upper, distance), i_type(JALR, link, upper, distance)]);
        }
    };
    if out.len() == 2 {
        out.copy_from_slice(&compress(Word(single)).expect("the form reaches its target").to_le_bytes());
    } else {
        write_words(out, &[single]);
    }
}

pub(super) fn condition(word: Word) -> Condition {
    Condition(r_type(word.minor(), ZERO, word.rs1(), word.rs2()))
}

pub(super) fn invert(condition: Condition) -> Condition {
    Condition(condition.0 ^ 1 << 12)
}
