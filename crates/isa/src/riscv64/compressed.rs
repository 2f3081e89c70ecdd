//! Each 16-bit instruction stands for a 32-bit one. Expanding it leaves the rest of the decoder one format to know.

use super::encoding::*;
use super::{RA, SP, T0, ZERO};
use crate::Register;
use crate::load_store::{bits, signed};

const SMALL: &Scatter = &[(2, 5, 0), (12, 1, 5)];
const STACK_ADDRESS: &Scatter = &[(6, 1, 2), (5, 1, 3), (11, 2, 4), (7, 4, 6)];
const STACK_STEP: &Scatter = &[(6, 1, 4), (2, 1, 5), (5, 1, 6), (3, 2, 7), (12, 1, 9)];
const WORD: &Scatter = &[(6, 1, 2), (10, 3, 3), (5, 1, 6)];
const DOUBLE: &Scatter = &[(10, 3, 3), (5, 2, 6)];
const LOAD_STACK_WORD: &Scatter = &[(4, 3, 2), (12, 1, 5), (2, 2, 6)];
const LOAD_STACK_DOUBLE: &Scatter = &[(5, 2, 3), (12, 1, 5), (2, 3, 6)];
const STORE_STACK_WORD: &Scatter = &[(9, 4, 2), (7, 2, 6)];
const STORE_STACK_DOUBLE: &Scatter = &[(10, 3, 3), (7, 3, 6)];
const BRANCH_OFFSET: &Scatter = &[(3, 2, 1), (10, 2, 3), (2, 1, 5), (5, 2, 6), (12, 1, 8)];
const JUMP_OFFSET: &Scatter =
    &[(3, 3, 1), (11, 1, 4), (2, 1, 5), (7, 1, 6), (6, 1, 7), (9, 2, 8), (8, 1, 10), (12, 1, 11)];

const FLD: u32 = opcode(LOAD_FP, 3, 0);
const FSD: u32 = opcode(STORE_FP, 3, 0);
const SW: u32 = opcode(STORE, 2, 0);
const SRAI: u32 = opcode(OP_IMM, 5, 0x20);

/// The 32-bit instruction that `parcel` stands for, unless it is reserved.
pub fn expand(parcel: u16) -> Option<u32> {
    let parcel = u32::from(parcel);
    let unsigned = |format| i64::from(gather(parcel, format));
    let small = signed(gather(parcel, SMALL), 6);
    let (rd, rs2) = (Register(bits(parcel, 7, 5) as u8), Register(bits(parcel, 2, 5) as u8));
    let (high, low) = (popular(parcel, 7), popular(parcel, 2));
    Some(match (parcel & 3, parcel >> 13) {
        (0, 0) if unsigned(STACK_ADDRESS) != 0 => i_type(ADDI, low, SP, unsigned(STACK_ADDRESS)),
        (0, 1) => i_type(FLD, low, high, unsigned(DOUBLE)),
        (0, 2) => i_type(LW, low, high, unsigned(WORD)),
        (0, 3) => i_type(LD, low, high, unsigned(DOUBLE)),
        (0, 4) => narrow_access(parcel)?,
        (0, 5) => s_type(FSD, low, high, unsigned(DOUBLE)),
        (0, 6) => s_type(SW, low, high, unsigned(WORD)),
        (0, 7) => s_type(SD, low, high, unsigned(DOUBLE)),
        (1, 0) => i_type(ADDI, rd, rd, small),
        (1, 1) if rd != ZERO => i_type(ADDIW, rd, rd, small),
        (1, 2) => i_type(ADDI, rd, ZERO, small),
        (1, 3) if small != 0 && rd == SP => i_type(ADDI, SP, SP, signed(gather(parcel, STACK_STEP), 10)),
        (1, 3) if small != 0 => u_type(LUI, rd, small << 12),
        // `sspush ra` and `sspopchk t0`, of the shadow stack.
        (1, 3) if rd == RA => 0xce10_4073,
        (1, 3) if rd == T0 => 0xcdc2_c073,
        (1, 4) => arithmetic(parcel, small)?,
        (1, 5) => j_type(ZERO, signed(gather(parcel, JUMP_OFFSET), 12)),
        (1, 6) => b_type(BEQ, high, ZERO, signed(gather(parcel, BRANCH_OFFSET), 9)),
        (1, 7) => b_type(BNE, high, ZERO, signed(gather(parcel, BRANCH_OFFSET), 9)),
        (2, 0) => i_type(SLLI, rd, rd, unsigned(SMALL)),
        (2, 1) => i_type(FLD, rd, SP, unsigned(LOAD_STACK_DOUBLE)),
        (2, 2) if rd != ZERO => i_type(LW, rd, SP, unsigned(LOAD_STACK_WORD)),
        (2, 3) if rd != ZERO => i_type(LD, rd, SP, unsigned(LOAD_STACK_DOUBLE)),
        (2, 4) => match (bits(parcel, 12, 1), rd, rs2) {
            (0, ZERO, ZERO) => return None,
            (0, _, ZERO) => i_type(JALR, ZERO, rd, 0),
            (0, ..) => r_type(ADD, rd, ZERO, rs2),
            (_, ZERO, ZERO) => EBREAK,
            (_, _, ZERO) => i_type(JALR, RA, rd, 0),
            _ => r_type(ADD, rd, rd, rs2),
        },
        (2, 5) => s_type(FSD, rs2, SP, unsigned(STORE_STACK_DOUBLE)),
        (2, 6) => s_type(SW, rs2, SP, unsigned(STORE_STACK_WORD)),
        (2, 7) => s_type(SD, rs2, SP, unsigned(STORE_STACK_DOUBLE)),
        _ => return None,
    })
}

/// The 16-bit form of `word`, if it is one of those that we write and has one.
pub fn compress(word: Word) -> Option<u16> {
    let (rd, rs2) = (u32::from(word.rd().0) << 7, u32::from(word.rs2().0) << 2);
    let candidate = match word.minor() {
        ADDI if word.rs1() == ZERO => 0x4001 | rd | scatter(word.i_immediate(), SMALL),
        ADDI => 0x0001 | rd | scatter(word.i_immediate(), SMALL),
        ADD => 0x9002 | rd | rs2,
        LD => 0x6002 | rd | scatter(word.i_immediate(), LOAD_STACK_DOUBLE),
        SD => 0xe002 | rs2 | scatter(word.s_immediate(), STORE_STACK_DOUBLE),
        JALR => 0x8002 | u32::from(word.rs1().0) << 7,
        BEQ | BNE => 0xc001 | word.funct3() << 13 | word.bits(15, 3) << 7 | scatter(word.b_immediate(), BRANCH_OFFSET),
        _ if word.major() == JAL => 0xa001 | scatter(word.j_immediate(), JUMP_OFFSET),
        _ => return None,
    } as u16;
    // Whatever did not fit has been cut off, and then the candidate stands for something else.
    (expand(candidate) == Some(word.0)).then_some(candidate)
}

/// A three-bit field names one of x8 to x15.
fn popular(parcel: u32, low: u32) -> Register {
    Register(8 + bits(parcel, low, 3) as u8)
}

/// The loads and stores of Zcb.
fn narrow_access(parcel: u32) -> Option<u32> {
    let (base, data) = (popular(parcel, 7), popular(parcel, 2));
    let (odd, even) = (i64::from(bits(parcel, 6, 1)), i64::from(bits(parcel, 5, 1) << 1));
    Some(match (bits(parcel, 10, 3), odd) {
        (0, _) => i_type(LBU, data, base, even + odd),
        (1, 0) => i_type(opcode(LOAD, 5, 0), data, base, even),
        (1, _) => i_type(opcode(LOAD, 1, 0), data, base, even),
        (2, _) => s_type(STORE, data, base, even + odd),
        (3, 0) => s_type(opcode(STORE, 1, 0), data, base, even),
        _ => return None,
    })
}

fn arithmetic(parcel: u32, small: i64) -> Option<u32> {
    let (rd, rs2) = (popular(parcel, 7), popular(parcel, 2));
    let unary = |opcode, immediate| i_type(opcode, rd, rd, immediate);
    let binary = |major, funct3, funct7| r_type(opcode(major, funct3, funct7), rd, rd, rs2);
    Some(match (bits(parcel, 10, 2), bits(parcel, 12, 1) << 2 | bits(parcel, 5, 2), bits(parcel, 2, 3)) {
        (0, ..) => unary(SRLI, small & 0x3f),
        (1, ..) => unary(SRAI, small & 0x3f),
        (2, ..) => unary(ANDI, small),
        // `sub`, `xor`, `or`, `and`, `subw`, `addw`, `mul`
        (_, 0, _) => binary(OP, 0, 0x20),
        (_, 1, _) => binary(OP, 4, 0),
        (_, 2, _) => binary(OP, 6, 0),
        (_, 3, _) => binary(OP, 7, 0),
        (_, 4, _) => binary(OP_32, 0, 0x20),
        (_, 5, _) => binary(OP_32, 0, 0),
        (_, 6, _) => binary(OP, 0, 1),
        (.., 0) => unary(ANDI, 0xff),
        (.., 1) => unary(SEXT_B, 0),
        (.., 2) => unary(ZEXT_H, 0),
        (.., 3) => unary(SEXT_H, 0),
        (.., 4) => unary(ADD_UW, 0),
        // `not`
        (.., 5) => unary(opcode(OP_IMM, 4, 0), -1),
        _ => return None,
    })
}
