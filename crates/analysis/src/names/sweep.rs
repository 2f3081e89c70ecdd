//! Reads code straight through, ignoring its branches, and notes the addresses that it makes.
//!
//! AArch64 and RISC-V build an address in two instructions, so the constants in registers are followed.

use std::marker::PhantomData;

use bolt_web_elf::{Address, Elf, RelocationMap};
use bolt_web_isa::{Decode, Flow, Memory, Operation, Reference, Register};

pub(super) struct Sweep<'a, I> {
    elf: &'a Elf<'a>,
    relocations: &'a RelocationMap,
    pub address: u64,
    code: &'a [u8],
    values: [Option<u64>; 32],
    is_fixed: bool,
    cpu: PhantomData<I>,
}

pub(super) struct Step {
    pub flow: Flow,
    /// An address that the instruction completes, or loads from a slot that holds it from the start.
    pub made: Option<u64>,
    /// The address of the memory that it reads or writes.
    pub slot: Option<u64>,
}

impl<'a, I: Decode> Sweep<'a, I> {
    pub fn new(elf: &'a Elf<'a>, relocations: &'a RelocationMap, address: u64, size: u64) -> Self {
        let code = elf.bytes_at(Address(address)).unwrap_or_default();
        let (code, is_fixed) = (&code[..size.min(code.len() as u64) as usize], !elf.kind().is_position_independent());
        Self { elf, relocations, address, code, values: [None; 32], is_fixed, cpu: PhantomData }
    }

    pub fn value(&self, register: Register) -> Option<u64> {
        self.values[usize::from(register.0)]
    }

    fn address_of(&self, Memory { base, index, displacement, .. }: Memory) -> Option<u64> {
        let base = base.map_or(Some(0), |base| self.value(base)).filter(|_| index.is_none())?;
        Some(base.wrapping_add_signed(displacement))
    }
}

impl<I: Decode> Iterator for Sweep<'_, I> {
    type Item = Step;

    fn next(&mut self) -> Option<Step> {
        let instruction = I::decode(self.code, self.address)?;
        let (bytes, rest) = self.code.split_at_checked(instruction.length.into())?;
        let mut slot = if let Reference::Access(slot) = instruction.reference { Some(slot) } else { None };
        let (result, is_address) = match I::operation(bytes, self.address) {
            Operation::Sum { to, sum } => {
                let is_address = match instruction.reference {
                    Reference::Address(_) => true,
                    // Where instructions have one size, a constant is an upper half.
                    Reference::Constant(_) => self.is_fixed && I::ABI.instruction_alignment == 1,
                    _ => sum.base.is_some() && I::ABI.instruction_alignment > 1,
                };
                (self.address_of(sum).map(|value| (to, value)), is_address)
            }
            Operation::Load { to, from, width: 8, .. } => {
                slot = self.address_of(from);
                let pointer = slot.and_then(|slot| self.relocations.pointer_at(self.elf, Address(slot)));
                (pointer.map(|pointer| (to, pointer.0)), true)
            }
            _ => (None, false),
        };
        instruction.writes.iter().for_each(|register| self.values[usize::from(register.0)] = None);
        if let Some((to, value)) = result {
            self.values[usize::from(to.0)] = Some(value);
        }
        (self.code, self.address) = (rest, self.address.wrapping_add(instruction.length.into()));
        Some(Step { flow: instruction.flow, made: result.filter(|_| is_address).map(|(_, value)| value), slot })
    }
}
