//! x86-64.

mod bounding;
mod branch;
mod common;
mod counting;
mod decode;
mod emit;
mod encoding;
mod expect;
mod flags;
mod frame;
mod gist;
mod interpose;
mod operation;
mod probe;
#[cfg(test)]
mod tests;
mod text;

use crate::{Abi, Isa, Register, Registers, Rewind, Shortcuts};

pub struct X86_64;

impl Isa for X86_64 {
    const SHORTCUTS: Option<&dyn Shortcuts> = Some(&Self);
    const REWIND: Option<&dyn Rewind> = Some(&Self);
}

const RAX: Register = Register(0);
const RCX: Register = Register(1);
const RDX: Register = Register(2);
const RBX: Register = Register(3);
const RSP: Register = Register(4);
const RBP: Register = Register(5);
const RSI: Register = Register(6);
const RDI: Register = Register(7);
const R10: Register = Register(10);
const R11: Register = Register(11);

/// The carry flag is tracked apart from the others, because `inc` and `dec` leave it alone and `bt` sets only it.
const CARRY: Registers = Registers(1 << 16);
const OTHER_FLAGS: Registers = Registers(1 << 17);
const FLAGS: Registers = Registers(CARRY.0 | OTHER_FLAGS.0);
const GENERAL: Registers = Registers(0xffff);

const ABI: Abi = Abi {
    instruction_alignment: 1,
    flags: FLAGS,
    usable: Registers::of(&[RAX, RCX, RDX, RSI, RDI, Register(8), Register(9), R10, R11]),
    temporaries: Registers::of(&[R11]),
    linker_scratch: Registers::of(&[R11]),
    results: Registers::of(&[RAX, RDX]),
    dwarf_registers: &[
        RAX,
        RDX,
        RCX,
        RBX,
        RSI,
        RDI,
        RBP,
        RSP,
        Register(8),
        Register(9),
        R10,
        R11,
        Register(12),
        Register(13),
        Register(14),
        Register(15),
    ],
    dwarf_stack_pointer: 7,
    entry_frame_size: 8,
    // mov $15, %rax; syscall
    signal_returns: &[&[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05]],
    clone_calls: [56, 435],
    prctl_call: 157,
    seccomp_call: 317,
    call_number: RAX,
    arguments: [RDI, RSI],
};
