//! The byte layout of instructions, which the decoder does not expose, and an encoder for the few that probes use.
//!
//! An instruction is prefixes, an opcode, a ModRM byte, perhaps a SIB byte and a displacement, and an immediate.

use super::{RBP, RSP};
use crate::{Code, Memory, Register, Registers, Target};

/// Fixups of a 32-bit field. The kind's low four bits say where the field lies in the instruction.
pub(super) mod fixup {
    /// Relative to the end of the instruction. Bits 4 to 6 hold the number of bytes after the field.
    pub const fn relative(field: usize, after: usize) -> u8 {
        (field | after << 4) as u8
    }

    pub const ABSOLUTE: u8 = 0x80;

    pub fn apply(out: &mut [u8], kind: u8, from: u64, to: u64) -> Option<()> {
        let field = usize::from(kind & 0xf);
        let base = if kind & ABSOLUTE != 0 { 0 } else { from + field as u64 + 4 + u64::from(kind >> 4) };
        let field = out[field..].first_chunk_mut::<4>()?;
        let value = (to.wrapping_sub(base) as i64).wrapping_add(i32::from_le_bytes(*field).into());
        *field = i32::try_from(value).ok()?.to_le_bytes();
        Some(())
    }
}

/// The number of legacy and REX prefixes.
pub(super) fn prefix_length(bytes: &[u8]) -> usize {
    let is_prefix =
        |byte: &&u8| matches!(**byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    bytes.iter().take(14).take_while(is_prefix).count()
}

/// Where the ModRM byte lies, in an instruction that has one.
pub(super) fn modrm_position(bytes: &[u8]) -> usize {
    let start = prefix_length(bytes);
    start
        + match bytes[start..] {
            [0x0f, 0x38 | 0x3a, ..] | [0xc5, ..] => 3,
            [0x0f, ..] => 2,
            [0xc4, ..] => 4,
            [0x8f, map, ..] if map & 0x1f >= 8 => 4,
            [0x62, ..] => 5,
            _ => 1,
        }
}

pub(super) fn is_rip_relative(modrm: u8) -> bool {
    modrm & 0xc7 == 0x05
}

/// The length of a ModRM byte with its SIB byte and displacement.
fn operand_length(bytes: &[u8]) -> Option<usize> {
    let modrm = *bytes.first()?;
    let has_sib = modrm < 0xc0 && modrm & 7 == 4;
    let base = if has_sib { bytes.get(1)? & 7 } else { modrm & 7 };
    let displacement = match modrm >> 6 {
        0 if base == 5 => 4,
        1 => 1,
        2 => 4,
        _ => 0,
    };
    Some(1 + usize::from(has_sib) + displacement)
}

/// The length of a VEX, EVEX or XOP instruction, whatever it does. None of them branches.
pub(super) fn vector_length(bytes: &[u8]) -> Option<usize> {
    let start = bytes.iter().take(4).take_while(|byte| matches!(byte, 0x2e | 0x3e | 0x64 | 0x65)).count();
    let map = match *bytes.get(start..)? {
        [0xc5, ..] => 1,
        [0xc4, map, ..] if matches!(map & 0x1f, 1..=3) => map & 0x1f,
        [0x8f, map, ..] if matches!(map & 0x1f, 8..=10) => map & 0x1f,
        // Map 4 and the two bits tested here belong to APX, whose registers we do not track.
        [0x62, map, next, ..] if matches!(map & 0xf, 1..=3 | 5 | 6) && next & 4 != 0 => map & 7,
        _ => return None,
    };
    let modrm = modrm_position(bytes);
    let immediate = match (map, *bytes.get(modrm - 1)?) {
        (1, 0x77) => return Some(modrm),
        (1, 0x70..=0x73 | 0xc2 | 0xc4..=0xc6) | (3 | 8, _) => 1,
        (10, _) => 4,
        _ => 0,
    };
    let length = modrm + operand_length(bytes.get(modrm..)?)? + immediate;
    (length <= bytes.len().min(15)).then_some(length)
}

/// What a ModRM byte can name.
#[derive(Clone, Copy)]
pub(super) enum Operand {
    Register(Register),
    Memory(Memory),
    /// Addressed from the program counter.
    Relative(Target),
    /// The displacement is increased by the target's value.
    Displaced(Memory, Target),
}

impl Operand {
    /// Those that it reads.
    pub fn registers(self) -> Registers {
        match self {
            Self::Register(register) => register.into(),
            Self::Memory(memory) | Self::Displaced(memory, _) => {
                memory.base.into_iter().chain(memory.index).fold(Registers::NONE, Registers::with)
            }
            Self::Relative(_) => Registers::NONE,
        }
    }

    /// Whether it may be the word below the stack pointer, as seen from there or from a frame pointer.
    pub fn may_be_below_stack(self) -> bool {
        self.registers().has(RSP) || matches!(self, Self::Memory(memory) if memory.displacement < 0)
    }
}

pub(super) fn at(base: Register, displacement: i64) -> Memory {
    Memory { base: Some(base), displacement, ..Memory::default() }
}

/// Writes a 64-bit instruction. `field` is the register, or opcode extension, in the ModRM byte's middle.
pub(super) fn wide(code: &mut Code, opcode: u8, field: u8, operand: Operand) {
    encode(code, 0x48, opcode, field, operand, &[]);
}

/// `cmp $value, register`, in its shorter form if `value` allows.
pub(super) fn compare_with(code: &mut Code, register: Register, value: i32) {
    match i8::try_from(value) {
        Ok(small) => encode(code, 0x48, 0x83, 7, Operand::Register(register), &small.to_le_bytes()),
        Err(_) => encode(code, 0x48, 0x81, 7, Operand::Register(register), &value.to_le_bytes()),
    }
}

/// Writes an instruction with a one-byte opcode. `rex` is 0x48 for 64-bit operands, and else 0.
pub(super) fn encode(code: &mut Code, rex: u8, opcode: u8, field: u8, operand: Operand, immediate: &[u8]) {
    let mut bytes = [0; 16];
    let mut length = 0;
    let mut put = |more: &[u8]| {
        bytes[length..][..more.len()].copy_from_slice(more);
        length += more.len();
    };
    let (base, index) = match operand {
        Operand::Register(register) => (Some(register), None),
        Operand::Memory(memory) | Operand::Displaced(memory, _) => (memory.base, memory.index),
        Operand::Relative(_) => (None, None),
    };
    let high = |register: Option<Register>| register.map_or(0, |register| register.0 >> 3);
    let rex = rex | (field >> 3) << 2 | high(index) << 1 | high(base);
    if rex != 0 {
        put(&[0x40 | rex]);
    }
    let field = (field & 7) << 3;
    match operand {
        Operand::Register(register) => put(&[opcode, 0xc0 | field | register.0 & 7]),
        Operand::Relative(_) => put(&[opcode, field | 5, 0, 0, 0, 0]),
        Operand::Memory(memory) | Operand::Displaced(memory, _) => {
            let is_final = matches!(operand, Operand::Memory(_));
            let (mode, size) = match base {
                None => (0, 4),
                Some(base) if is_final && memory.displacement == 0 && base.0 & 7 != RBP.0 => (0, 0),
                Some(_) if is_final && i8::try_from(memory.displacement).is_ok() => (0x40, 1),
                Some(_) => (0x80, 4),
            };
            match base {
                Some(base) if index.is_none() && base.0 & 7 != RSP.0 => put(&[opcode, mode | field | base.0 & 7]),
                _ => {
                    let sib = memory.shift << 6 | (index.unwrap_or(RSP).0 & 7) << 3 | base.unwrap_or(RBP).0 & 7;
                    put(&[opcode, mode | field | 4, sib]);
                }
            }
            put(&memory.displacement.to_le_bytes()[..size]);
        }
    }
    put(immediate);
    let displacement = length.wrapping_sub(immediate.len() + 4);
    match operand {
        Operand::Relative(target) => {
            code.fixup(&bytes[..length], fixup::relative(displacement, immediate.len()), target)
        }
        Operand::Displaced(_, target) => code.fixup(&bytes[..length], fixup::ABSOLUTE | displacement as u8, target),
        _ => code.bytes(&bytes[..length]),
    }
}

/// The operand of an indirect call or jump, and the segment or address-size prefixes that apply to it.
pub(super) fn transfer_operand(bytes: &[u8], end: u64) -> (Operand, impl Iterator<Item = u8>) {
    let start = prefix_length(bytes);
    let rex = bytes[..start].last().copied().filter(|byte| byte & 0xf0 == 0x40).unwrap_or(0);
    let modrm = bytes[start + 1];
    let base = |low: u8| Register(low & 7 | (rex & 1) << 3);
    let displacement = |rest: &[u8]| match *rest {
        [byte] => i64::from(byte as i8),
        [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
        _ => 0,
    };
    let operand = match bytes[start + 2..] {
        _ if modrm >= 0xc0 => Operand::Register(base(modrm)),
        ref rest if is_rip_relative(modrm) => {
            Operand::Relative(Target::Old(end.wrapping_add_signed(displacement(rest))))
        }
        [sib, ref rest @ ..] if modrm & 7 == 4 => Operand::Memory(Memory {
            base: (modrm >= 0x40 || sib & 7 != 5).then(|| base(sib)),
            index: Some(Register(sib >> 3 & 7 | (rex & 2) << 2)).filter(|&index| index != RSP),
            narrow_index: false,
            shift: sib >> 6,
            displacement: displacement(rest),
        }),
        ref rest => Operand::Memory(at(base(modrm), displacement(rest))),
    };
    (operand, bytes[..start].iter().copied().filter(|byte| matches!(byte, 0x64 | 0x65 | 0x67)))
}
