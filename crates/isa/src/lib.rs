//! What bolt-web knows of x86-64, AArch64 and RISC-V 64.
//!
//! Shared passes see a CPU only through [`Isa`], which has two halves: [`Decode`] says what an instruction does, and
//! [`Emit`] writes moved instructions and probes into a [`Code`] buffer.

pub mod aarch64;
mod assemble;
mod code;
mod decode;
mod emit;
mod load_store;
mod registers;
pub mod riscv64;
#[cfg(test)]
mod testing;
pub mod x86_64;

pub use assemble::{Assembled, AssemblyError, Distances, OutOfReach, Place, Span};
pub use code::{
    Branch, BranchKind, Code, Condition, Counter, Label, Origin, RuntimeSymbol, Section, Stack, Suspended, Target,
};
pub use decode::{Abi, Bounding, Decode, Flow, Instruction, Memory, Operation, Reference, Traits};
pub use emit::{
    BranchForm, CounterScheme, Emit, EntryFormat, Environment, Free, LookupRange, Original, TableIndex, TableLoad,
    TableRead,
};
pub use registers::{Register, Registers};

pub trait Isa: Decode + Emit {}

impl<T: Decode + Emit> Isa for T {}

/// Work that is generic over the CPU, for [`with_isa`] to run.
pub trait Task {
    type Output;

    fn run<I: Isa>(self) -> Self::Output;
}

/// Runs `task` for the CPU that an ELF header's `e_machine` names, if it is one of ours.
pub fn with_isa<T: Task>(machine: u16, task: T) -> Option<T::Output> {
    match machine {
        62 => Some(task.run::<x86_64::X86_64>()),
        183 => Some(task.run::<aarch64::AArch64>()),
        243 => Some(task.run::<riscv64::RiscV64>()),
        _ => None,
    }
}
