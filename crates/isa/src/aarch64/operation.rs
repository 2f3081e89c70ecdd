//! The arithmetic of addresses and jump tables.
//!
//! A table holds bytes, halfwords or words that count from a label, here `base`:
//!
//! ```text
//!         gcc                                 clang
//! adrp    x1, table                   adrp    x9, table
//! add     x1, x1, :lo12:table         add     x9, x9, :lo12:table
//! ldrb    w0, [x1, w0, uxtw]          adr     x10, base
//! adr     x1, base                    ldrb    w11, [x9, x8]
//! add     x0, x1, w0, sxtb #2         add     x10, x10, x11, lsl #2
//! br      x0                          br      x10
//! ```
//!
//! The stack pointer has no `Register`, so nothing that involves it is described.

use super::Word;
use crate::load_store::{signed, sum};
use crate::{Memory, Operation, Register};

pub(super) fn of(word: Word, address: u64) -> Option<Operation> {
    match () {
        () if word.is_address() => Some(sum(word.register(0)?, None, None, 0, word.address(address) as i64)),
        () if word.is_literal() => literal(word, address),
        () if word.is(0xffff_fc1f, 0xd61f_0000) => word.register(5).map(Operation::JumpTo),
        () if word.is(0x1f80_0000, 0x1100_0000) => add_immediate(word),
        () if word.is(0x1f80_0000, 0x1280_0000) => move_wide(word),
        () if word.is(0x7f80_0000, 0x1200_0000) => Some(Operation::Mask { to: word.register(0)?, mask: mask(word)? }),
        () if word.is(0x3f80_0000, 0x1300_0000) => bit_field(word),
        () if word.is(0x7fe0_ffe0, 0x2a00_03e0) => copy(word),
        () if word.is(0xff00_0000, 0x8b00_0000) => add_register(word),
        () if word.is(0x3a00_0000, 0x3800_0000) => load_or_store(word),
        () => None,
    }
}

fn register_bits(word: Word) -> u32 {
    if word.bit(31) { 64 } else { 32 }
}

fn ones(count: u32) -> u64 {
    u64::MAX >> (64 - count)
}

fn literal(word: Word, address: u64) -> Option<Operation> {
    let from = Memory { displacement: word.target(address, 5, 19) as i64, ..Memory::default() };
    Some(match (word.bit(26), word.bits(30, 2), word.register(0)) {
        (false, opc @ ..3, Some(to)) => {
            Operation::Load { to, from, width: if opc == 1 { 8 } else { 4 }, signed: opc == 2 }
        }
        _ => Operation::Access(from),
    })
}

fn add_immediate(word: Word) -> Option<Operation> {
    let value = i64::from(word.bits(10, 12)) << (12 * word.bits(22, 1));
    let (from, subtracts) = (word.register(5)?, word.bit(30));
    match word.register(0) {
        None if subtracts && word.bit(29) => Some(Operation::Compare { register: from, with: value as u64 }),
        Some(to) if word.bit(31) => Some(sum(to, Some(from), None, 0, if subtracts { -value } else { value })),
        _ => None,
    }
}

fn move_wide(word: Word) -> Option<Operation> {
    let value = u64::from(word.bits(5, 16)) << (16 * word.bits(21, 2));
    let value = match word.bits(29, 2) {
        0b00 => !value,
        0b10 => value,
        _ => return None,
    };
    Some(sum(word.register(0)?, None, None, 0, (value & ones(register_bits(word))) as i64))
}

/// A logical immediate: a run of ones, rotated within an element that is repeated to fill the register.
fn mask(word: Word) -> Option<u64> {
    let size = 1 << (word.bits(22, 1) << 6 | !word.bits(10, 6) & 0x3f).checked_ilog2()?;
    let run = ones((word.bits(10, 6) & (size - 1)) + 1);
    let repeated = run.wrapping_mul(u64::MAX / ones(size));
    Some(repeated.rotate_right(word.bits(16, 6)) & ones(register_bits(word)))
}

/// `sbfm` and `ubfm`, which stand behind the shifts and extensions.
fn bit_field(word: Word) -> Option<Operation> {
    let (to, from, signed) = (word.register(0)?, word.register(5)?, !word.bit(30));
    let (rotation, top, size) = (word.bits(16, 6), word.bits(10, 6), register_bits(word));
    if signed && size == 32 || rotation >= size {
        return None;
    }
    if rotation != 0 && top >= rotation {
        return (!signed).then(|| Operation::Mask { to, mask: ones(top - rotation + 1) });
    }
    let shift = (size - rotation) % size;
    Some(match top + 1 {
        bits if bits + shift == 64 => sum(to, None, Some(from), shift, 0),
        bits => Operation::Extend { to, base: None, from, bits: bits as u8, signed, shift: shift as u8 },
    })
}

fn copy(word: Word) -> Option<Operation> {
    let to = word.register(0)?;
    Some(match word.register(16) {
        Some(from) if !word.bit(31) => Operation::Extend { to, base: None, from, bits: 32, signed: false, shift: 0 },
        from => sum(to, from, None, 0, 0),
    })
}

fn add_register(word: Word) -> Option<Operation> {
    let (to, base, from) = (word.register(0)?, Some(word.register(5)?), word.register(16)?);
    match (word.bits(21, 3), 8 << word.bits(13, 2)) {
        (0b000, _) => Some(sum(to, base, Some(from), word.bits(10, 6), 0)),
        (0b001, 64) => Some(sum(to, base, Some(from), word.bits(10, 3), 0)),
        (0b001, bits) => {
            Some(Operation::Extend { to, base, from, bits, signed: word.bit(15), shift: word.bits(10, 3) as u8 })
        }
        _ => None,
    }
}

/// The accesses of one register that leave their base alone.
fn load_or_store(word: Word) -> Option<Operation> {
    let (opc, is_vector) = (word.bits(22, 2), word.bit(26));
    let scale = if is_vector && opc >= 2 { 4 } else { word.bits(30, 2) };
    let at = Memory { base: Some(word.register(5)?), ..Memory::default() };
    let from = match (word.bit(24), word.bit(21), word.bits(10, 2)) {
        (true, ..) => Memory { displacement: i64::from(word.bits(10, 12)) << scale, ..at },
        (false, false, 0b00) => Memory { displacement: signed(word.bits(12, 9), 9), ..at },
        (false, true, 0b10) => {
            let shift = (scale * word.bits(12, 1)) as u8;
            Memory { index: word.register(16), narrow_index: !word.bit(13), shift, ..at }
        }
        _ => return None,
    };
    // A signed value in a `w` register is not extended to all 64 bits.
    let is_whole_load = !is_vector && (opc == 1 || opc == 2 && scale < 3);
    let to: Option<Register> = word.register(0).filter(|_| is_whole_load);
    Some(to.map_or(Operation::Access(from), |to| Operation::Load { to, from, width: 1 << scale, signed: opc == 2 }))
}
