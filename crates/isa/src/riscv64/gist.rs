//! What is left of an instruction without its registers and addresses.

use super::encoding::*;
use super::{SP, ZERO};
use crate::Gist;

pub(super) fn of(word: Word) -> Option<Gist> {
    let action = word.major() | word.funct3() << 7;
    Some(match word.major() {
        BRANCH => {
            let with_zero = u32::from(word.rs1() == ZERO) | u32::from(word.rs2() == ZERO) << 1;
            Gist { action: action & !(1 << 7), detail: with_zero, is_negated: word.funct3() & 1 != 0 }
        }
        LOAD | LOAD_FP | STORE | STORE_FP | OP_IMM if word.rs1() == SP => return None,
        // The two forms of `mv`.
        OP_IMM if word.funct3() == 0 && word.i_immediate() == 0 && word.rs1() != ZERO => return None,
        OP if word.funct3() == 0 && word.bits(25, 7) == 0 && word.rs1() == ZERO => return None,
        LOAD | LOAD_FP | OP_IMM | OP_IMM_32 => Gist::of(action, word.i_immediate() as u32),
        STORE | STORE_FP => Gist::of(action, word.s_immediate() as u32),
        LUI | AUIPC | JAL | JALR => Gist::of(word.major(), 0),
        _ => Gist::of(action | word.bits(25, 7) << 10, 0),
    })
}
