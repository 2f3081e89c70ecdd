//! The arithmetic of addresses and jump tables.
//!
//! A load has no index, so the address of an entry is added up first. Entries are absolute in fixed-address code, and
//! otherwise count from the table:
//!
//! ```text
//! bltu    a5, a0, default
//! auipc   a4, %pcrel_hi(table)
//! addi    a4, a4, %pcrel_lo(table)
//! slli    a0, a0, 2                   # an unsigned int: slli 32, then srli 30
//! add     a0, a0, a4                  # Zba does all that with sh2add.uw
//! lw      a5, 0(a0)
//! add     a5, a5, a4
//! jr      a5
//! ```

use super::ZERO;
use super::encoding::*;
use crate::load_store::sum;
use crate::{Memory, Operation, Register};

pub(super) fn of(word: Word, address: u64) -> Option<Operation> {
    let at = |displacement| Memory { base: named(word.rs1()), displacement, ..Memory::default() };
    let is_scalar = matches!(word.funct3(), 1..=4);
    Some(match (word.major(), named(word.rd())) {
        (BRANCH, _) => Operation::CompareRegisters(named(word.rs1())?, named(word.rs2())?),
        (JALR, None) if word.i_immediate() == 0 => Operation::JumpTo(named(word.rs1())?),
        (STORE, _) => Operation::Access(at(word.s_immediate())),
        (STORE_FP, _) if is_scalar => Operation::Access(at(word.s_immediate())),
        (LOAD_FP, _) if is_scalar => Operation::Access(at(word.i_immediate())),
        (LOAD, Some(to)) => {
            let (width, from) = (1 << (word.funct3() & 3), at(word.i_immediate()));
            Operation::Load { to, from, width, signed: word.funct3() < 3 }
        }
        (LUI, Some(to)) => sum(to, None, None, 0, word.u_immediate()),
        (AUIPC, Some(to)) => sum(to, None, None, 0, (address as i64).wrapping_add(word.u_immediate())),
        (OP_IMM | OP_IMM_32, Some(to)) => with_immediate(word, to)?,
        (OP | OP_32, Some(to)) => with_registers(word, to)?,
        _ => return None,
    })
}

fn named(register: Register) -> Option<Register> {
    Some(register).filter(|&register| register != ZERO)
}

fn with_immediate(word: Word, to: Register) -> Option<Operation> {
    const SLLI_UW: u32 = opcode(OP_IMM_32, 1, 0);
    let (from, immediate, shift) = (named(word.rs1()), word.i_immediate(), word.bits(20, 6));
    let extend = |bits, signed, shift: u32| {
        Some(Operation::Extend { to, base: None, from: from?, bits, signed, shift: shift as u8 })
    };
    match (word.minor(), word.bits(26, 6)) {
        (ADDI, _) => Some(sum(to, from, None, 0, immediate)),
        (ADDIW, _) if from.is_none() => Some(sum(to, None, None, 0, immediate)),
        (ADDIW, _) if immediate == 0 => extend(32, true, 0),
        (ANDI, _) if immediate >= 0 => Some(Operation::Mask { to, mask: immediate as u64 }),
        (SLLI, 0) => Some(sum(to, None, from, shift, 0)),
        (SLLI_UW, 2) => extend(32, false, shift),
        _ if word.0 & 0xfff0_707f == SEXT_B => extend(8, true, 0),
        _ if word.0 & 0xfff0_707f == SEXT_H => extend(16, true, 0),
        _ => None,
    }
}

fn with_registers(word: Word, to: Register) -> Option<Operation> {
    let (first, second, shift) = (named(word.rs1()), named(word.rs2()), word.funct3() / 2);
    let extend = |bits, shift: u32| {
        Some(Operation::Extend { to, base: second, from: first?, bits, signed: false, shift: shift as u8 })
    };
    match (word.major(), word.bits(25, 7), word.funct3()) {
        (OP, 0, 0) => Some(sum(to, first.or(second), first.and(second), 0, 0)),
        // `sh1add` to `sh3add`; the same with `.uw`, and `add.uw`; `zext.h`.
        (OP, 0x10, 2 | 4 | 6) => Some(sum(to, second, first, shift, 0)),
        (OP_32, 0x10, 2 | 4 | 6) | (OP_32, 4, 0) => extend(32, shift),
        (OP_32, 4, 4) if second.is_none() => extend(16, 0),
        _ => None,
    }
}
