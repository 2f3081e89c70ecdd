//! The CPU's decoder as plain functions, and the addresses that an instruction names by itself.

use bolt_web_elf::abi;
use bolt_web_isa::{Abi, Decode, Flow, Instruction, Operation, Reference, Transfer, for_machine};
use serde::Serialize;

use crate::workbench::Workbench;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "snake_case")]
pub enum ReferenceKind {
    Call,
    /// A branch or a tail call.
    Jump,
    /// A read or a write.
    Access,
    /// The instruction computes the address.
    Address,
    /// Data holds the address.
    Pointer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::workbench) struct Use {
    pub target: u64,
    pub at: u64,
    pub kind: ReferenceKind,
    /// Whether it names a PLT stub, and `target` is that stub's slot.
    pub through_stub: bool,
}

#[derive(Clone, Copy)]
pub(in crate::workbench) struct Decoder {
    pub disassemble: fn(&[u8], u64) -> (usize, String),
    pub(super) decode: fn(&[u8], u64) -> Option<Instruction>,
    pub(super) operation: fn(&[u8], u64) -> Operation,
    pub(super) transfer: fn(&[u8]) -> Option<Transfer>,
    stored_constant: fn(&[u8]) -> Option<u64>,
    pub(super) abi: &'static Abi,
    /// Whether a plain number may be an address.
    pub(super) is_fixed: bool,
    /// Whether addresses are put together by several instructions, and a linker has filled those in.
    splits_addresses: bool,
    /// What RISC-V's `gp` holds.
    pub(super) global_pointer: Option<u64>,
}

pub(super) struct Decoded<'a> {
    pub at: u64,
    pub bytes: &'a [u8],
    pub instruction: Option<Instruction>,
}

impl Decoder {
    /// Instructions that only work together, such as RISC-V's `auipc` and `jalr`, come as one.
    pub(super) fn walk(self, mut code: &[u8], mut next: u64) -> impl Iterator<Item = Decoded<'_>> {
        std::iter::from_fn(move || {
            code.first()?;
            let instruction = (self.decode)(code, next);
            let length = instruction.map_or_else(|| (self.disassemble)(code, next).0, |it| it.length.into());
            let (bytes, at) = (code.split_off(..length.clamp(1, code.len()))?, next);
            next = next.wrapping_add(bytes.len() as u64);
            Some(Decoded { at, bytes, instruction })
        })
    }

    /// What the code of one function refers to, in order. In a fixed-address file some are mere numbers.
    pub(super) fn uses(self, code: &[u8], start: u64) -> Vec<Use> {
        if self.splits_addresses {
            return super::follow::uses(self, code, start);
        }
        let all = self.walk(code, start).flat_map(|line| {
            let numbers = if self.is_fixed { self.numbers(&line) } else { [None; 2] };
            [line.named()].into_iter().chain(numbers).flatten().map(move |(target, kind)| line.using(target, kind))
        });
        all.collect()
    }

    /// What an instruction does with the address that a linker is yet to put in it.
    pub(super) fn kind_of(self, line: &Decoded<'_>) -> ReferenceKind {
        let operation = line.instruction.map(|_| (self.operation)(line.bytes, line.at));
        match (line.named(), operation) {
            // Until it is linked, x86's `call` leads to the next instruction.
            _ if line.bytes.len() == 5 && line.bytes[0] == 0xe8 => ReferenceKind::Call,
            (Some((_, kind)), _) => kind,
            (_, Some(Operation::Load { .. } | Operation::Access(_))) => ReferenceKind::Access,
            _ => ReferenceKind::Address,
        }
    }

    /// An immediate, and the displacement of a memory operand.
    fn numbers(self, line: &Decoded<'_>) -> [Option<(u64, ReferenceKind)>; 2] {
        let Some(instruction) = line.instruction else { return [None; 2] };
        let immediate = match instruction.reference {
            Reference::Constant(number) => Some(number),
            _ => (self.stored_constant)(line.bytes),
        };
        let memory = match (self.operation)(line.bytes, line.at) {
            _ if matches!(instruction.reference, Reference::Access(_)) => None,
            Operation::Load { from: memory, .. }
            | Operation::Access(memory)
            | Operation::CompareMemory { memory, .. }
            | Operation::JumpThrough(memory) => u64::try_from(memory.displacement).ok(),
            _ => None,
        };
        [immediate.map(|number| (number, ReferenceKind::Address)), memory.map(|number| (number, ReferenceKind::Access))]
    }
}

impl Decoded<'_> {
    /// Where it branches, or the address that it computes or accesses, if that takes no register.
    pub fn named(&self) -> Option<(u64, ReferenceKind)> {
        let Instruction { flow, reference, .. } = self.instruction?;
        Some(match (flow, reference) {
            (Flow::Call(to), _) | (Flow::IndirectCall, Reference::Access(to)) => (to, ReferenceKind::Call),
            (Flow::Jump(to) | Flow::Branch(to), _) | (Flow::IndirectJump, Reference::Access(to)) => {
                (to, ReferenceKind::Jump)
            }
            (_, Reference::Access(to)) => (to, ReferenceKind::Access),
            (_, Reference::Address(to)) => (to, ReferenceKind::Address),
            _ => return None,
        })
    }

    pub fn using(&self, target: u64, kind: ReferenceKind) -> Use {
        Use { target, at: self.at, kind, through_stub: false }
    }
}

impl Workbench<'_> {
    pub(in crate::workbench) fn decoder(&self) -> Result<Decoder> {
        let elf = self.elf();
        let decoder = for_machine!(elf.header.machine.0, I => Decoder {
            disassemble: I::disassemble,
            decode: I::decode,
            operation: I::operation,
            transfer: I::transfer,
            stored_constant: I::stored_constant,
            abi: &I::ABI,
            is_fixed: elf.header.file_type == abi::ET_EXEC,
            splits_addresses: I::ABI.instruction_alignment > 1 && !elf.is_object(),
            global_pointer: self.global_pointer(),
        });
        let decoder = decoder.filter(|_| elf.format.is_64);
        decoder.ok_or_else(|| Error::new("only x86-64, AArch64 and 64-bit RISC-V code can be disassembled"))
    }

    fn global_pointer(&self) -> Option<u64> {
        let elf = self.elf();
        let tables = [elf.dynamic_symbols, elf.symbols].into_iter().filter(|_| elf.header.machine == abi::EM_RISCV);
        tables.filter_map(|table| table.named(b"__global_pointer$")).find(|it| it.is_defined()).map(|it| it.value)
    }
}
