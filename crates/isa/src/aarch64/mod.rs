//! AArch64.

mod bounding;
mod branch;
mod decode;
mod effects;
mod emit;
mod gist;
mod interpose;
mod operation;
#[cfg(test)]
mod tests;
mod text;

use crate::load_store::{bits, signed};
use crate::{Abi, Register, Registers};

pub struct AArch64;

const X16: Register = Register(16);
const X17: Register = Register(17);
const LINK: Register = Register(30);
/// Register 31 is the stack pointer or zero, and neither is tracked, which leaves its bit for the flags.
const FLAGS: Registers = Registers(1 << 31);

const NOP: u32 = 0xd503_201f;
const BTI_C: u32 = 0xd503_245f;
const BTI_J: u32 = 0xd503_249f;
const BTI_JC: u32 = 0xd503_24df;

/// The registers `first..=last`.
const fn span(first: u8, last: u8) -> Registers {
    Registers((2 << last) - (1 << first))
}

const ABI: Abi = Abi {
    instruction_alignment: 4,
    flags: FLAGS,
    // x18 belongs to the platform.
    usable: span(0, 17),
    // LLVM passes a nested function's static chain in x15.
    temporaries: span(9, 17).without(Register(15)),
    linker_scratch: span(16, 17),
    results: span(0, 7),
    dwarf_registers: &crate::load_store::numbered::<31>(),
    dwarf_stack_pointer: 31,
    entry_frame_size: 0,
    // mov x8, #139; svc #0
    signal_returns: &[&[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4]],
    clone_calls: [220, 435],
    prctl_call: 167,
    seccomp_call: 277,
    call_number: Register(8),
    arguments: [Register(0), Register(1)],
};

/// An instruction, with its fields under the names that the Arm manual gives them.
#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn at(bytes: &[u8]) -> Option<Self> {
        bytes.first_chunk().map(|&word| Self(u32::from_le_bytes(word)))
    }

    fn is(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    fn bit(self, position: u32) -> bool {
        self.bits(position, 1) != 0
    }

    fn bits(self, low: u32, count: u32) -> u32 {
        bits(self.0, low, count)
    }

    /// The register that the field at bit `low` names, unless it is the stack pointer or zero.
    fn register(self, low: u32) -> Option<Register> {
        Some(Register(self.bits(low, 5) as u8)).filter(|register| register.0 != 31)
    }

    fn set(self, low: u32) -> Registers {
        self.register(low).map_or(Registers::NONE, Registers::from)
    }

    /// Also `Rt`.
    fn rd(self) -> Registers {
        self.set(0)
    }

    fn rn(self) -> Registers {
        self.set(5)
    }

    /// Also `Rt2`.
    fn ra(self) -> Registers {
        self.set(10)
    }

    /// Also `Rs`.
    fn rm(self) -> Registers {
        self.set(16)
    }

    /// Where a field that counts words leads from `address`.
    fn target(self, address: u64, low: u32, count: u32) -> u64 {
        address.wrapping_add_signed(signed(self.bits(low, count), count) * 4)
    }

    /// `adr` or `adrp`.
    fn is_address(self) -> bool {
        self.is(0x1f00_0000, 0x1000_0000)
    }

    /// What `adr` or `adrp` computes at `address`.
    fn address(self, address: u64) -> u64 {
        let offset = signed(self.bits(5, 19) << 2 | self.bits(29, 2), 21);
        let (base, offset) = if self.bit(31) { (address & !0xfff, offset << 12) } else { (address, offset) };
        base.wrapping_add_signed(offset)
    }

    /// A load or prefetch from an address relative to the program counter.
    fn is_literal(self) -> bool {
        self.is(0x3b00_0000, 0x1800_0000)
    }
}
