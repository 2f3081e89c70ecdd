//! The instructions of a range check.

use yaxpeax_x86::long_mode::{self as yax, Opcode::*};

use super::decode::immediate;
use super::operation::register;
use crate::Bounding;

pub(super) fn of(parsed: &yax::Instruction) -> Option<Bounding> {
    let branch = |taken_if_within, inclusive| Some(Bounding::Branch { taken_if_within, inclusive });
    match parsed.opcode() {
        JA => branch(false, true),
        JNA => branch(true, true),
        JB => branch(true, false),
        JNB => branch(false, false),
        CMP => {
            let (register, size) = register(&parsed.operand(0))?;
            let with = immediate(&parsed.operand(1))?.cast_unsigned() & u64::MAX >> (64 - 8 * size);
            Some(Bounding::Compare { register, bits: 8 * size, with })
        }
        ADD | SUB | AND | OR | XOR | LEA | INC | DEC | NOT | NEG => {
            let (to, size) = register(&parsed.operand(0))?;
            (size == 4 && !parsed.prefixes.operand_size()).then_some(Bounding::Writes32(to))
        }
        _ => None,
    }
}
