//! The arithmetic of addresses and jump tables.

use yaxpeax_x86::long_mode::{self as yax, Opcode, Operand, RegSpec, register_class as class};

use super::RAX;
use super::decode::{address_parts, general, immediate};
use crate::{Memory, Operation, Register};

pub(super) fn of(parsed: &yax::Instruction, end: u64) -> Operation {
    known(parsed, end).unwrap_or_else(|| {
        let accessed = (0..parsed.operand_count()).find_map(|position| memory(parsed, &parsed.operand(position), end));
        let is_access = !matches!(parsed.opcode(), Opcode::LEA | Opcode::NOP | Opcode::CALL);
        accessed.filter(|_| is_access).map_or(Operation::Other, Operation::Access)
    })
}

fn known(parsed: &yax::Instruction, end: u64) -> Option<Operation> {
    use Opcode::*;
    let operand =
        |position| if position < parsed.operand_count() { parsed.operand(position) } else { Operand::Nothing };
    let (first, second) = (operand(0), operand(1));
    let number = immediate(&second);
    let opcode = parsed.opcode();
    match (opcode, register(&first)) {
        (CDQE, _) => {
            return Some(Operation::Extend { to: RAX, base: None, from: RAX, bits: 32, signed: true, shift: 0 });
        }
        (JMP, Some((to, 8))) => return Some(Operation::JumpTo(to)),
        (JMP, None) => return memory(parsed, &first, end).map(Operation::JumpThrough),
        (CMP, Some((register, _))) => return Some(Operation::Compare { register, with: number?.try_into().ok()? }),
        (CMP, None) => {
            return Some(Operation::CompareMemory {
                memory: memory(parsed, &first, end)?,
                with: number?.try_into().ok()?,
            });
        }
        _ => {}
    }

    let (to, size) = register(&first).filter(|&(_, size)| size >= 4)?;
    let sum = |base, index, shift, displacement| {
        Some(Operation::Sum { to, sum: Memory { base, index, narrow_index: false, shift, displacement } })
    };
    // A signed value in a 32-bit register is not extended to all 64 bits.
    let signed = matches!(opcode, MOVSX | MOVSXD);
    match (opcode, register(&second), number) {
        (MOVSX | MOVSXD, ..) if size != 8 => None,
        (MOV, Some((from, 8)), _) => sum(Some(from), None, 0, 0),
        (MOV | MOVZX | MOVSX | MOVSXD, Some((from, width)), _) => {
            Some(Operation::Extend { to, base: None, from, bits: width * 8, signed, shift: 0 })
        }
        (MOV, _, Some(value)) => sum(None, None, 0, if size == 8 { value } else { value & 0xffff_ffff }),
        (MOV | MOVZX | MOVSX | MOVSXD, ..) => {
            let width = parsed.mem_size()?.bytes_size()?;
            Some(Operation::Load { to, from: memory(parsed, &second, end)?, width, signed })
        }
        (AND, _, Some(mask @ 0..)) => Some(Operation::Mask { to, mask: mask as u64 }),
        _ if size != 8 => None,
        (LEA, ..) => Some(Operation::Sum { to, sum: memory(parsed, &second, end)? }),
        (ADD, Some((from, _)), _) => sum(Some(to), Some(from), 0, 0),
        (ADD, _, Some(value)) => sum(Some(to), None, 0, value),
        (SHL | SAL, _, Some(shift @ 0..64)) => sum(None, Some(to), shift as u8, 0),
        _ => None,
    }
}

/// A general register, or its low part, and that part's size.
pub(super) fn register(operand: &Operand) -> Option<(Register, u8)> {
    let &Operand::Register { reg } = operand else { return None };
    let is_high_byte = reg.class() == class::B && reg.num() >= 4;
    Some((general(reg)?, reg.width())).filter(|_| !is_high_byte)
}

fn memory(parsed: &yax::Instruction, operand: &Operand, end: u64) -> Option<Memory> {
    let (base, index, scale, displacement) = address_parts(operand)?;
    if parsed.prefixes.fs() || parsed.prefixes.gs() || parsed.prefixes.address_size() {
        return None;
    }
    if base == Some(RegSpec::RIP) {
        return Some(Memory { displacement: (end as i64).wrapping_add(displacement), ..Memory::default() });
    }
    let index = match index {
        Some(index) => Some(general(index)?),
        None => None,
    };
    Some(Memory {
        base: base.and_then(general),
        index,
        narrow_index: false,
        shift: scale.trailing_zeros() as u8,
        displacement,
    })
}
