//! What bolt-web knows of x86-64, AArch64 and RISC-V 64.
//!
//! The analysis and the passes see a CPU only through [`Isa`]. [`Decode`] says what an instruction does. The other
//! traits write into a [`Code`] buffer: [`Emit`] and [`Dispatch`] move code, and [`Probe`] and [`Flags`] have what passes insert.

pub mod aarch64;
mod assemble;
mod code;
mod decode;
mod emit;
mod flags;
mod interpose;
mod load_store;
mod probe;
mod references;
mod registers;
pub mod riscv64;
#[cfg(test)]
mod testing;
pub mod x86_64;

pub use assemble::{Assembled, Distances, NewAddress, NoScratch, OutOfReach, Place, Span};
pub use code::{Branch, BranchKind, Code, Condition, Label, Origin, Section, Stack, Suspended, Symbol, Target};
pub use decode::{Abi, Bounding, Decode, Flow, Gist, Instruction, Memory, Operation, Reference, Traits, Transfer};
pub use emit::{
    BranchForm, Dispatch, Emit, EntryFormat, Environment, Free, LookupRange, Original, Shortcuts, TableIndex,
    TableLoad, TableRead,
};
pub use flags::{Flag, Flags};
pub use interpose::{Convention, Interpose, VectorUse};
pub use probe::{CounterScheme, Probe, Rewind, RuntimeSymbol, SiteSymbols};
pub use registers::{Register, Registers};

/// What every CPU has, and the abilities that only some have.
pub trait Isa: Decode + Emit + Dispatch + Probe + Flags + Interpose {
    const SHORTCUTS: Option<&dyn Shortcuts> = None;
    const REWIND: Option<&dyn Rewind> = None;
}

/// Evaluates `$work` with `$isa` as the CPU that an ELF header's `e_machine` names, if it is one of ours.
#[macro_export]
macro_rules! for_machine {
    ($machine:expr, $isa:ident => $work:expr) => {
        $crate::for_machine!($machine, $isa => $work, 62: x86_64::X86_64, 183: aarch64::AArch64, 243: riscv64::RiscV64)
    };
    ($machine:expr, $isa:ident => $work:expr, $($number:literal: $module:ident::$cpu:ident),*) => {
        match $machine {
            $($number => {
                type $isa = $crate::$module::$cpu;
                Some($work)
            })*
            _ => None,
        }
    };
}
