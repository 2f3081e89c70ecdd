//! RISC-V 64, with the compressed instructions that Linux systems require.

mod branch;
mod compressed;
mod decode;
mod emit;
mod encoding;
mod gist;
mod interpose;
mod operation;
#[cfg(test)]
mod tests;

use crate::{Abi, Register, Registers};

pub struct RiscV64;

const ZERO: Register = Register(0);
const RA: Register = Register(1);
const SP: Register = Register(2);
/// The second link register, for calls that must leave `ra` alone.
const T0: Register = Register(5);
const T1: Register = Register(6);
const T2: Register = Register(7);
const A0: Register = Register(10);
const A1: Register = Register(11);
const T3: Register = Register(28);
const T4: Register = Register(29);
const T5: Register = Register(30);
const T6: Register = Register(31);

/// a0 to a7.
const ARGUMENTS: Registers = Registers(0xff << A0.0);
/// Without t2, which carries a nested function's static chain and the label that a branch mark checks.
const TEMPORARIES: Registers = Registers::of(&[T0, T1, T3, T4, T5, T6]);

const ABI: Abi = Abi {
    instruction_alignment: 2,
    flags: Registers::NONE,
    usable: Registers(ARGUMENTS.0 | TEMPORARIES.0).with(T2),
    temporaries: TEMPORARIES,
    linker_scratch: Registers::of(&[T1, T3]),
    results: Registers::of(&[A0, A1]),
    dwarf_registers: &crate::load_store::numbered::<32>(),
    dwarf_stack_pointer: 2,
    entry_frame_size: 0,
    // li a7, 139; ecall
    signal_returns: &[&[0x93, 0x08, 0xb0, 0x08, 0x73, 0, 0, 0]],
    clone_calls: [220, 435],
    prctl_call: 167,
    seccomp_call: 277,
    call_number: Register(17),
    arguments: [A0, A1],
};
