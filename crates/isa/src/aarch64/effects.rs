//! The general registers and flags that position-independent instructions use, by the encoding index of the Arm manual.
//!
//! Writing a `w` register clears the upper half of its `x` register, so it overwrites the whole.

use super::decode::PLAIN;
use super::{FLAGS, Word, span};
use crate::{Instruction, Registers, Traits};

/// For a word that yaxpeax accepts.
pub(super) fn known(word: Word) -> Instruction {
    match word.bits(25, 4) {
        0b1000 | 0b1001 => with_immediate(word),
        0b0101 | 0b1101 => with_registers(word),
        0b0111 | 0b1111 => floating_or_vector(word),
        _ => load_or_store(word),
    }
}

/// SVE and SME. Their two-bit fields select among w8 to w15, and only the first field is ever a general result.
pub(super) fn scalable(word: Word) -> Instruction {
    PLAIN.reading(word.rn() | word.rm() | span(8, 15)).updating(word.rd() | FLAGS)
}

/// For a word that yaxpeax rejects. One of an extension that compilers use is plausible; one where a future extension
/// could only be position-independent is not, but may move.
pub(super) fn unknown(word: Word) -> Option<Instruction> {
    let fields = PLAIN.updating(word.rd() | word.rn() | word.ra() | word.rm() | FLAGS);
    let is_copy_or_set = word.is(0xfb20_0c00, 0x1900_0400);
    let is_common_arithmetic =
        word.is(0x7ff0_0000, 0x11c0_0000) || word.is(0x7fe0_f000, 0x1ac0_6000) || word.is(0x7fff_c000, 0x5ac0_0000);
    match word.bits(25, 4) {
        _ if is_copy_or_set || is_common_arithmetic => Some(fields),
        // The two groups of integer arithmetic hold the instructions that sign their own address.
        0b1000 | 0b1001 | 0b0101 | 0b1101 => None,
        0b0111 | 0b1111 => Some(fields.marked(Traits::IMPLAUSIBLE)),
        // A field of a load or store may name the first of eight registers.
        _ => Some(PLAIN.updating(Registers::ALL).marked(Traits::IMPLAUSIBLE)),
    }
}

fn flags_if(sets: bool) -> Registers {
    if sets { FLAGS } else { Registers::NONE }
}

fn with_immediate(word: Word) -> Instruction {
    let (result, opc) = (PLAIN.killing(word.rd()), word.bits(29, 2));
    match word.bits(23, 3) {
        0b010 => result.reading(word.rn()).killing(flags_if(word.bit(29))),
        0b100 => result.reading(word.rn()).killing(flags_if(opc == 3)),
        // `movk` and `bfm` keep some bits.
        0b101 if opc == 3 => result.reading(word.rd()),
        0b110 if opc == 1 => result.reading(word.rd() | word.rn()),
        0b101 => result,
        0b111 => result.reading(word.rn() | word.rm()),
        _ => result.reading(word.rn()),
    }
}

fn with_registers(word: Word) -> Instruction {
    let binary = PLAIN.reading(word.rn() | word.rm()).killing(word.rd());
    let sets_flags = flags_if(word.bit(29));
    match (word.bit(28), word.bits(21, 4)) {
        (false, 0b0000..=0b0111) => binary.killing(flags_if(word.bits(29, 2) == 3)),
        (false, _) => binary.killing(sets_flags),
        // `adc` and `sbc`; then `rmif` and `setf`.
        (true, 0b0000) if word.bits(10, 6) == 0 => binary.reading(FLAGS).killing(sets_flags),
        (true, 0b0000) if word.bit(29) => PLAIN.reading(word.rn()).updating(FLAGS),
        // `ccmp` with an immediate or a register; `csel`.
        (true, 0b0010) if word.bit(11) => PLAIN.reading(word.rn() | FLAGS).killing(FLAGS),
        (true, 0b0010) => PLAIN.reading(word.rn() | word.rm() | FLAGS).killing(FLAGS),
        (true, 0b0100) => binary.reading(FLAGS),
        (true, 0b0110) if !word.bit(30) => binary.killing(sets_flags),
        (true, 0b0110) if word.bits(16, 5) == 0 => PLAIN.reading(word.rn()).killing(word.rd()),
        // Pointer authentication.
        (true, 0b0110) => PLAIN.reading(word.rn()).updating(word.rd()),
        (true, 0b1000..) => binary.reading(word.ra()),
        _ => PLAIN.updating(Registers::ALL).marked(Traits::IMPLAUSIBLE),
    }
}

fn floating_or_vector(word: Word) -> Instruction {
    let (from_general, to_general) = (PLAIN.reading(word.rn()), PLAIN.killing(word.rd()));
    let is_scalar = word.is(0x5f00_0000, 0x1e00_0000);
    match () {
        // `fjcvtzs`
        () if word.is(0xffff_fc00, 0x1e7e_0000) => to_general.killing(FLAGS),
        // Conversions and moves between the two kinds of register.
        () if is_scalar && (!word.bit(21) || word.bits(10, 6) == 0) => {
            if matches!(word.bits(16, 3), 0b010 | 0b011 | 0b111) { from_general } else { to_general }
        }
        // `fcmp`, `fccmp`, `fcsel`
        () if is_scalar && word.bits(10, 4) == 0b1000 => PLAIN.killing(FLAGS),
        () if is_scalar && word.bits(10, 2) == 0b01 => PLAIN.reading(FLAGS).killing(FLAGS),
        () if is_scalar && word.bits(10, 2) == 0b11 => PLAIN.reading(FLAGS),
        // `dup` and `ins`; `smov` and `umov`.
        () if word.is(0xbfe0_ec00, 0x0e00_0c00) => from_general,
        () if word.is(0xbfe0_ec00, 0x0e00_2c00) => to_general,
        () => PLAIN,
    }
}

fn load_or_store(word: Word) -> Instruction {
    let is_vector = word.bit(26);
    let access = PLAIN.reading(word.rn());
    let moving = |data: Registers, is_load: bool, writes_back: bool| {
        let access = if writes_back { access.killing(word.rn()) } else { access };
        match (is_vector, is_load) {
            (true, _) => access,
            (false, true) => access.killing(data),
            (false, false) => access.reading(data),
        }
    };
    // A prefetch has the kind of access where a load has its register.
    let data = if word.is(0xc0c0_0000, 0xc080_0000) { Registers::NONE } else { word.rd() };
    let single = |writes_back| moving(data, word.bits(22, 2) != 0, writes_back);
    match (word.bits(28, 2), word.bit(24), word.bit(21), word.bits(10, 2)) {
        (0b00, ..) if is_vector && word.bit(23) => access.reading(word.rm()).killing(word.rn()),
        (0b00, ..) if is_vector => access,
        (0b00, false, ..) => ordered(word),
        (0b01, true, false, 0b00) => single(false),
        // Memory tags.
        (0b01, true, true, _) if word.0 >> 24 == 0xd9 => PLAIN.updating(word.rd() | word.rn()),
        (0b10, ..) => moving(word.rd() | word.ra(), word.bit(22), word.bit(23)),
        (0b11, true, ..) => single(false),
        (0b11, false, false, _) => single(word.bit(10)),
        (0b11, false, true, 0b10) => single(false).reading(word.rm()),
        // Atomic arithmetic, `swp` and `ldapr`.
        (0b11, false, true, 0b00) if matches!(word.bits(12, 4), 0..=8 | 12) => {
            access.reading(word.rm()).killing(word.rd())
        }
        // `ldraa`
        (0b11, false, true, 0b01 | 0b11) => moving(word.rd(), true, word.bit(11)),
        _ => PLAIN.updating(Registers::ALL),
    }
}

/// Exclusive and ordered accesses, and compare-and-swap.
fn ordered(word: Word) -> Instruction {
    let access = PLAIN.reading(word.rn());
    let and_next = |first: Registers| first | Registers(first.0 << 1) & !FLAGS;
    let data = if word.bit(21) { word.rd() | word.ra() } else { word.rd() };
    match (word.bit(23), word.bit(21), word.bit(22)) {
        (true, true, _) => access.reading(word.rd()).updating(word.rm()),
        (false, true, _) if !word.bit(31) => access.reading(and_next(word.rd())).updating(and_next(word.rm())),
        (true, false, true) => access.killing(data),
        (true, false, false) => access.reading(data),
        (false, _, true) => access.killing(data).marked(Traits::LOAD_EXCLUSIVE),
        (false, _, false) => access.reading(data).killing(word.rm()).marked(Traits::STORE_EXCLUSIVE),
    }
}
