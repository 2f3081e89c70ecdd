//! The use of vector registers, and the fields that relocations fill.

use super::{AArch64, Word, span};
use crate::load_store::{bits, write_words};
use crate::{Convention, Decode, Interpose, Register, VectorUse};

impl Interpose for AArch64 {
    const CONVENTION: Convention = Convention {
        caller_saved: span(0, 15).with(Register(18)),
        results: [Register(0), Register(1)],
        vector_results: (0, 4),
        call_relocations: &[282, 283, 314],
        saves_wide_state: false,
    };

    fn vector_use(bytes: &[u8]) -> Option<VectorUse> {
        let word = Word::at(bytes)?;
        let from_rd = |count: u32| bits(!0, 0, count).rotate_left(word.bits(0, 5));
        let written = match word.bits(25, 4) {
            0b0010 => return Some(VectorUse::WIDE),
            0b0000 if word.bit(31) => return Some(VectorUse::WIDE),
            // A comparison or a conversion writes the flags or a general register instead.
            0b0111 | 0b1111 => from_rd(Self::decode(bytes, 0)?.writes.is_empty().into()),
            0b0110 | 0b1110 if word.is_literal() => from_rd(1),
            0b0110 | 0b1110 if !word.bit(22) => 0,
            0b1110 => from_rd(1),
            0b0110 if word.bit(29) => from_rd(1) | 1 << word.bits(10, 5),
            // `ld1` to `ld4`: of one element, and of whole registers.
            0b0110 if word.bit(24) => from_rd(1 + 2 * word.bits(13, 1) + word.bits(21, 1)),
            0b0110 => from_rd(if word.bits(12, 4) == 7 { 1 } else { 4 - word.bits(14, 2) }),
            // `mrs` and `msr` of fpcr and fpsr.
            _ if word.is(0xffdf_ffc0, 0xd51b_4400) => 0,
            _ => return None,
        };
        Some(VectorUse::writing(written))
    }

    fn fill_field(out: &mut [u8], kind: u32, value: i64) -> Option<()> {
        let mut word = Word::at(out)?.0;
        let mut fill = |low: u32, count: u32, shift: u32| {
            word = word & !(bits(!0, 0, count) << low) | bits((value >> shift) as u32, 0, count) << low;
        };
        match kind {
            263..=269 => fill(5, 16, (kind - 263) / 2 * 16),
            273 | 280 | 309 => fill(5, 19, 2),
            274..=276 | 311 => {
                let shift = if kind == 274 { 0 } else { 12 };
                fill(29, 2, shift);
                fill(5, 19, shift + 2);
            }
            277 | 278 => fill(10, 12, 0),
            279 => fill(5, 14, 2),
            282 | 283 => fill(0, 26, 2),
            284..=286 => fill(10, 12, kind - 283),
            299 => fill(10, 12, 4),
            312 | 313 => fill(10, 12, 3),
            _ => return None,
        }
        write_words(out, &[word]);
        Some(())
    }
}
