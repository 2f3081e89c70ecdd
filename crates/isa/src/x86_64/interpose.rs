//! The use of vector registers and of the stack. Every relocation fills whole bytes.

use yaxpeax_x86::long_mode::{Opcode, Operand, RegSpec, register_class as class};

use super::decode::parse;
use super::encoding::prefix_length;
use super::{ABI, RAX, RDX, X86_64};
use crate::{Convention, Interpose, VectorUse};

impl Interpose for X86_64 {
    const CONVENTION: Convention = Convention {
        caller_saved: ABI.usable,
        results: [RAX, RDX],
        vector_results: (0, 2),
        call_relocations: &[4, 31],
        saves_wide_state: true,
    };

    fn vector_use(bytes: &[u8]) -> Option<VectorUse> {
        use Opcode::*;
        let Some(parsed) = parse(bytes) else { return Some(VectorUse { written: !0, is_wide: true }) };
        let is_x87 = matches!(bytes[prefix_length(bytes)], 0xd8..=0xdf);
        let only_reads = match parsed.opcode() {
            _ if is_x87 => return Some(VectorUse::WIDE),
            VZEROUPPER | EMMS | LDMXCSR | VLDMXCSR => return Some(VectorUse::WIDE),
            VZEROALL | FXRSTOR | XRSTOR => return Some(VectorUse { written: !0, is_wide: true }),
            PCMPISTRM | PCMPESTRM | VPCMPISTRM | VPCMPESTRM => return Some(VectorUse::writing(1)),
            COMISS | COMISD | UCOMISS | UCOMISD | VCOMISS | VCOMISD | VUCOMISS | VUCOMISD => true,
            PTEST | VPTEST | VTESTPS | VTESTPD | PCMPISTRI | PCMPESTRI | VPCMPISTRI | VPCMPESTRI => true,
            _ => false,
        };
        let mut found: Option<VectorUse> = None;
        for position in 0..parsed.operand_count() {
            let Some(register) = register_in(&parsed.operand(position)) else { continue };
            let is_vector = matches!(register.class(), class::X | class::Y | class::Z);
            if is_vector || matches!(register.class(), class::K | class::MM) {
                let found = found.get_or_insert_default();
                found.is_wide |= register.class() != class::X;
                found.written |= u32::from(is_vector && position == 0 && !only_reads) << register.num();
            }
        }
        found
    }

    /// `sub $size, %rsp`, or the `lea -size(%rsp), %r11` that bounds a loop which takes a page at a time.
    fn stack_taken(bytes: &[u8]) -> u64 {
        match *bytes {
            [0x48, 0x81, 0xec, a, b, c, d] | [0x4c, 0x8d, 0x9c, 0x24, a, b, c, d] => {
                i32::from_le_bytes([a, b, c, d]).unsigned_abs().into()
            }
            _ => 0,
        }
    }
}

fn register_in(operand: &Operand) -> Option<RegSpec> {
    match *operand {
        Operand::Register { reg }
        | Operand::RegisterMaskMerge { reg, .. }
        | Operand::RegisterMaskMergeSae { reg, .. }
        | Operand::RegisterMaskMergeSaeNoround { reg, .. } => Some(reg),
        _ => None,
    }
}
