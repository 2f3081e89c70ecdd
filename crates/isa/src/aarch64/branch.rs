//! Direct branches. A [`Condition`] is the branch's instruction with an offset of zero.
//!
//! `tbz` reaches 32 KB, the other conditional branches 1 MB, and `b` and `bl` 128 MB. Beyond its reach a conditional
//! branch is inverted, to skip a `b`. Beyond that, the address is put together in a register.
//!
//! With BTI, `br` and `blr` fault unless they land on a `bti`, which the target of a direct branch need not have. `ret`
//! is exempt, so guarded code leaves through `ret` and sets the link register by hand. The Guarded Control Stack
//! forbids that, so a file that keeps both marks must do without the far forms.

use super::emit::{ADD_IMMEDIATE, ADR, ADRP, page_field};
use super::{LINK, Word};
use crate::load_store::{bits, write_words};
use crate::{Branch, BranchForm, BranchKind, Condition, Environment, Register};

const B: u32 = 0x1400_0000;
const BL: u32 = 0x9400_0000;
pub(super) const BR: u32 = 0xd61f_0000;
const BLR: u32 = 0xd63f_0000;
const RET: u32 = 0xd65f_0000;
pub(super) const CBZ: u32 = 0xb400_0000;
pub(super) const TBZ_SIGN: u32 = 0xb6f8_0000;

/// A call whose long form goes through the link register alone.
pub(super) const CALL: BranchKind = BranchKind::Call(Some(LINK));
/// A call whose long form needs no branch mark, at the price of a scratch register.
pub(super) const GUARDED_CALL: BranchKind = BranchKind::Call(None);

/// A form that ends in a branch with an offset of `count` bits.
const fn near(size: u8, count: u32) -> BranchForm {
    let (last, half) = (size as i64 - 4, 2 << count);
    BranchForm { size, reach: (last - half, last + half - 4), needs_scratch: false }
}

/// `adrp` reaches 4 GB, less what rounding to pages may take.
const fn far(size: u8, needs_scratch: bool) -> BranchForm {
    const REACH: i64 = (1 << 32) - 0x2000;
    BranchForm { size, reach: (-REACH, REACH), needs_scratch }
}

pub(super) fn forms(kind: BranchKind) -> &'static [BranchForm] {
    match kind {
        BranchKind::Jump => const { &[near(4, 26), far(12, true)] },
        GUARDED_CALL => const { &[near(4, 26), far(16, true)] },
        BranchKind::Call(_) => const { &[near(4, 26), far(12, false)] },
        BranchKind::If(condition) if offset_bits(condition) == 14 => {
            const { &[near(4, 14), near(8, 26), far(16, true)] }
        }
        BranchKind::If(_) => const { &[near(4, 19), near(8, 26), far(16, true)] },
    }
}

pub(super) fn write(out: &mut [u8], branch: &Branch, from: u64, to: u64, environment: Environment) {
    let offset = |count| bits((to.wrapping_sub(from) >> 2) as u32, 0, count);
    let scratch = || branch.scratch.expect("the assembler gives a long form its register");
    let through = |register: Register, opcode: u32| {
        let number = u32::from(register.0);
        let page = page_field(from, to).expect("the form reaches its target");
        [ADRP | page | number, ADD_IMMEDIATE | (to as u32 & 0xfff) << 10 | number << 5 | number, opcode | number << 5]
    };
    let size = out.len() as u32;
    let mut before_jump = |first: u32| {
        let (head, rest) = out.split_at_mut(4);
        write_words(head, &[first]);
        write(rest, &Branch { kind: BranchKind::Jump, ..*branch }, from + 4, to, environment);
    };
    match (branch.kind, size) {
        (BranchKind::Jump, 4) => write_words(out, &[B | offset(26)]),
        (BranchKind::Jump, _) => write_words(out, &through(scratch(), if environment.guarded { RET } else { BR })),
        (BranchKind::Call(_), 4) => write_words(out, &[BL | offset(26)]),
        (GUARDED_CALL, _) => before_jump(ADR | (size / 4) << 5 | u32::from(LINK.0)),
        (BranchKind::Call(_), _) => write_words(out, &through(LINK, BLR)),
        (BranchKind::If(condition), 4) => write_words(out, &[condition.0 | offset(offset_bits(condition)) << 5]),
        (BranchKind::If(condition), _) => before_jump(invert(condition).0 | (size / 4) << 5),
    }
}

pub(super) fn condition(word: Word) -> Condition {
    Condition(word.0 & !(bits(!0, 0, offset_bits(Condition(word.0))) << 5))
}

pub(super) fn invert(condition: Condition) -> Condition {
    Condition(condition.0 ^ if condition.0 >> 24 == 0x54 { 1 } else { 1 << 24 })
}

fn offset_bits(condition: Condition) -> u32 {
    if Word(condition.0).is(0x7e00_0000, 0x3600_0000) { 14 } else { 19 }
}
