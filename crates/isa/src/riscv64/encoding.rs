//! The formats of 32-bit instructions.

use super::{ZERO, compressed};
use crate::load_store::{bits, signed};
use crate::{Register, Registers};

// Major opcodes.
pub const LOAD: u32 = 0x03;
pub const LOAD_FP: u32 = 0x07;
pub const MISC_MEM: u32 = 0x0f;
pub const OP_IMM: u32 = 0x13;
pub const AUIPC: u32 = 0x17;
pub const OP_IMM_32: u32 = 0x1b;
pub const STORE: u32 = 0x23;
pub const STORE_FP: u32 = 0x27;
pub const AMO: u32 = 0x2f;
pub const OP: u32 = 0x33;
pub const LUI: u32 = 0x37;
pub const OP_32: u32 = 0x3b;
pub const OP_FP: u32 = 0x53;
pub const OP_V: u32 = 0x57;
pub const BRANCH: u32 = 0x63;
pub const JALR: u32 = 0x67;
pub const JAL: u32 = 0x6f;
pub const SYSTEM: u32 = 0x73;
pub const OP_VE: u32 = 0x77;

/// The fixed bits of an instruction.
pub const fn opcode(major: u32, funct3: u32, funct7: u32) -> u32 {
    funct7 << 25 | funct3 << 12 | major
}

pub const ADDI: u32 = OP_IMM;
pub const ADDIW: u32 = OP_IMM_32;
pub const SLLI: u32 = opcode(OP_IMM, 1, 0);
pub const SRLI: u32 = opcode(OP_IMM, 5, 0);
pub const ANDI: u32 = opcode(OP_IMM, 7, 0);
pub const ADD: u32 = OP;
pub const SUB: u32 = opcode(OP, 0, 0x20);
pub const ADD_UW: u32 = opcode(OP_32, 0, 4);
pub const SEXT_B: u32 = opcode(OP_IMM, 1, 0x30) | 4 << 20;
pub const SEXT_H: u32 = opcode(OP_IMM, 1, 0x30) | 5 << 20;
pub const ZEXT_H: u32 = opcode(OP_32, 4, 4);
pub const LW: u32 = opcode(LOAD, 2, 0);
pub const LD: u32 = opcode(LOAD, 3, 0);
pub const LBU: u32 = opcode(LOAD, 4, 0);
pub const SD: u32 = opcode(STORE, 3, 0);
pub const BEQ: u32 = BRANCH;
pub const BNE: u32 = opcode(BRANCH, 1, 0);
pub const BGEU: u32 = opcode(BRANCH, 7, 0);
pub const NOP: u32 = ADDI;
pub const EBREAK: u32 = 0x0010_0073;

/// How a format scatters its immediate: for each run of bits, its place in the instruction, its length, and its place
/// in the value.
pub type Scatter = [(u32, u32, u32)];

const S_FORMAT: &Scatter = &[(7, 5, 0), (25, 7, 5)];
const B_FORMAT: &Scatter = &[(8, 4, 1), (25, 6, 5), (7, 1, 11), (31, 1, 12)];
const J_FORMAT: &Scatter = &[(21, 10, 1), (20, 1, 11), (12, 8, 12), (31, 1, 20)];

pub fn gather(word: u32, format: &Scatter) -> u32 {
    format.iter().fold(0, |value, &(place, count, low)| value | bits(word, place, count) << low)
}

pub fn scatter(value: i64, format: &Scatter) -> u32 {
    format.iter().fold(0, |word, &(place, count, low)| word | bits(value as u32, low, count) << place)
}

pub fn r_type(opcode: u32, rd: Register, rs1: Register, rs2: Register) -> u32 {
    opcode | u32::from(rd.0) << 7 | u32::from(rs1.0) << 15 | u32::from(rs2.0) << 20
}

pub fn i_type(opcode: u32, rd: Register, rs1: Register, immediate: i64) -> u32 {
    r_type(opcode, rd, rs1, ZERO) | (immediate as u32) << 20
}

pub fn s_type(opcode: u32, value: Register, base: Register, offset: i64) -> u32 {
    r_type(opcode, ZERO, base, value) | scatter(offset, S_FORMAT)
}

pub fn b_type(opcode: u32, rs1: Register, rs2: Register, offset: i64) -> u32 {
    r_type(opcode, ZERO, rs1, rs2) | scatter(offset, B_FORMAT)
}

/// Takes the upper part of `value`, rounded so that a following instruction can add its signed low 12 bits.
pub fn u_type(opcode: u32, rd: Register, value: i64) -> u32 {
    r_type(opcode, rd, ZERO, ZERO) | (value as u32).wrapping_add(0x800) & !0xfff
}

pub fn j_type(rd: Register, offset: i64) -> u32 {
    r_type(JAL, rd, ZERO, ZERO) | scatter(offset, J_FORMAT)
}

/// The distances that `auipc` and a following instruction span.
pub const PAIR_REACH: (i64, i64) = (-(1 << 31) - 0x800, (1 << 31) - 0x801);

/// An instruction in its 32-bit form.
#[derive(Clone, Copy)]
pub struct Word(pub u32);

impl Word {
    /// The instruction at the front of `bytes`, and its length there.
    pub fn at(bytes: &[u8]) -> Option<(Self, u8)> {
        let parcel = u16::from_le_bytes(*bytes.first_chunk()?);
        if parcel & 3 == 3 {
            Some((Self(u32::from_le_bytes(*bytes.first_chunk()?)), 4))
        } else {
            Some((Self(compressed::expand(parcel)?), 2))
        }
    }

    pub fn bits(self, low: u32, count: u32) -> u32 {
        bits(self.0, low, count)
    }

    pub fn major(self) -> u32 {
        self.bits(0, 7)
    }

    pub fn funct3(self) -> u32 {
        self.bits(12, 3)
    }

    /// The major opcode and `funct3`, as [`opcode`] combines them.
    pub fn minor(self) -> u32 {
        self.0 & 0x707f
    }

    pub fn rd(self) -> Register {
        Register(self.bits(7, 5) as u8)
    }

    pub fn rs1(self) -> Register {
        Register(self.bits(15, 5) as u8)
    }

    pub fn rs2(self) -> Register {
        Register(self.bits(20, 5) as u8)
    }

    pub fn i_immediate(self) -> i64 {
        signed(self.0 >> 20, 12)
    }

    pub fn s_immediate(self) -> i64 {
        signed(gather(self.0, S_FORMAT), 12)
    }

    pub fn b_immediate(self) -> i64 {
        signed(gather(self.0, B_FORMAT), 13)
    }

    pub fn u_immediate(self) -> i64 {
        signed(self.0 & !0xfff, 32)
    }

    pub fn j_immediate(self) -> i64 {
        signed(gather(self.0, J_FORMAT), 21)
    }

    /// The `jalr` that follows this instruction in `bytes`, if this is the `auipc` that makes its target.
    pub fn paired_jump(self, bytes: &[u8]) -> Option<Self> {
        let rest = bytes.get(4..).filter(|_| self.major() == AUIPC && self.rd() != ZERO)?;
        let next = Self(u32::from_le_bytes(*rest.first_chunk()?));
        (next.minor() == JALR && next.rs1() == self.rd()).then_some(next)
    }
}

/// The zero register is in no set.
pub fn set(register: Register) -> Registers {
    Registers::from(register).without(ZERO)
}
