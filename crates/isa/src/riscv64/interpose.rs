//! The use of floating-point registers, and the fields that relocations fill.

use super::compressed::compress;
use super::encoding::*;
use super::{A0, A1, ABI, RiscV64, ZERO};
use crate::load_store::{signed, write_words};
use crate::{Convention, Interpose, VectorUse};

const FUSED_MULTIPLY_ADDS: [u32; 4] = [0x43, 0x47, 0x4b, 0x4f];

impl Interpose for RiscV64 {
    const CONVENTION: Convention = Convention {
        caller_saved: ABI.usable,
        results: [A0, A1],
        vector_results: (10, 2),
        call_relocations: &[17, 18, 19, 59],
        saves_wide_state: false,
    };

    fn vector_use(bytes: &[u8]) -> Option<VectorUse> {
        let word = Word::at(bytes)?.0;
        let writes_rd = match word.major() {
            LOAD_FP | STORE_FP if !matches!(word.funct3(), 1..=4) => return Some(VectorUse::WIDE),
            OP_V | OP_VE => return Some(VectorUse::WIDE),
            LOAD_FP => true,
            STORE_FP => false,
            // Comparisons, conversions and moves to a general register.
            OP_FP => !matches!(word.bits(27, 5), 0x14 | 0x18 | 0x1c),
            major if FUSED_MULTIPLY_ADDS.contains(&major) => true,
            // fflags, frm and fcsr.
            SYSTEM if word.funct3() != 0 && matches!(word.bits(20, 12), 1..=3) => false,
            _ => return None,
        };
        Some(VectorUse::writing(u32::from(writes_rd) << word.rd().0))
    }

    fn fill_field(out: &mut [u8], kind: u32, value: i64) -> Option<()> {
        let (word, length) = Word::at(out)?;
        let filled = match kind {
            16 | 44 => b_type(word.minor(), word.rs1(), word.rs2(), value),
            17 | 45 => j_type(word.rd(), value),
            18 | 19 => {
                let jump = word.paired_jump(out)?;
                // A tail call that is near enough needs no register.
                let pair = match jump.rd() == ZERO && signed(value as u32, 21) == value {
                    true => [j_type(ZERO, value), NOP],
                    false => [u_type(AUIPC, word.rd(), value), i_type(JALR, jump.rd(), word.rd(), value)],
                };
                write_words(out, &pair);
                return Some(());
            }
            20 | 23 | 26 => u_type(word.major(), word.rd(), value),
            24 | 27 => i_type(word.minor(), word.rd(), word.rs1(), value),
            25 | 28 => s_type(word.minor(), word.rs2(), word.rs1(), value),
            _ => return None,
        };
        match length {
            2 => out[..2].copy_from_slice(&compress(Word(filled))?.to_le_bytes()),
            _ => write_words(out, &[filled]),
        }
        Some(())
    }
}
