//! Direct branches. A [`Condition`] is the opcode of the branch's short form.

use super::encoding::prefix_length;
use crate::{BranchForm, BranchKind, Condition};

pub(super) const NOT_CARRY: Condition = Condition(0x73);
pub(super) const EQUAL: Condition = Condition(0x74);
pub(super) const NOT_EQUAL: Condition = Condition(0x75);
const XBEGIN: u32 = 0xc7;
/// Makes `jrcxz` and `loop` use ecx.
const ADDRESS_SIZE: u32 = 0x6700;

const fn form(size: u8, bits: u8) -> BranchForm {
    let half = 1 << (bits - 1);
    BranchForm { size, reach: (size as i64 - half, size as i64 + half - 1), needs_scratch: false }
}

pub(super) fn forms(kind: BranchKind) -> &'static [BranchForm] {
    match kind {
        BranchKind::Jump => const { &[form(2, 8), form(5, 32)] },
        BranchKind::Call(_) => const { &[form(5, 32)] },
        BranchKind::If(Condition(0x70..=0x7f)) => const { &[form(2, 8), form(6, 32)] },
        BranchKind::If(Condition(XBEGIN)) => const { &[form(6, 32)] },
        BranchKind::If(Condition(..ADDRESS_SIZE)) => const { &[form(2, 8), form(9, 32)] },
        BranchKind::If(_) => const { &[form(3, 8), form(10, 32)] },
    }
}

pub(super) fn write(out: &mut [u8], kind: BranchKind, from: u64, to: u64) {
    let distance = (to.wrapping_sub(from + out.len() as u64) as i32).to_le_bytes();
    let is_short = out.len() <= 3;
    let (head, field) = out.split_at_mut(out.len() - if is_short { 1 } else { 4 });
    field.copy_from_slice(&distance[..field.len()]);
    let opcode: &[u8] = match kind {
        BranchKind::Jump if is_short => &[0xeb],
        BranchKind::Jump => &[0xe9],
        BranchKind::Call(_) => &[0xe8],
        BranchKind::If(Condition(XBEGIN)) => &[0xc7, 0xf8],
        BranchKind::If(Condition(short)) if is_short => &[0x67, short as u8],
        BranchKind::If(Condition(short @ 0x70..=0x7f)) => &[0x0f, short as u8 + 0x10],
        // `jrcxz` and `loop` have no long form and no opposite: they hop onto a jump that is otherwise skipped.
        BranchKind::If(Condition(short)) => &[0x67, short as u8, 2, 0xeb, 5, 0xe9],
    };
    head.copy_from_slice(&opcode[opcode.len() - head.len()..]);
}

pub(super) fn condition(bytes: &[u8]) -> Condition {
    let (prefixes, rest) = bytes.split_at(prefix_length(bytes));
    Condition(match *rest {
        [0x0f, long, ..] => u32::from(long) - 0x10,
        [counting @ 0xe0..=0xe3, ..] if prefixes.contains(&0x67) => ADDRESS_SIZE | u32::from(counting),
        _ => rest[0].into(),
    })
}

pub(super) fn invert(condition: Condition) -> Option<Condition> {
    matches!(condition.0, 0x70..=0x7f).then_some(Condition(condition.0 ^ 1))
}
