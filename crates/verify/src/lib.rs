//! Checks that a rewritten file means what the original did.
//!
//! The verifier reads both files afresh, with decoders of its own and gimli's unwind rows, so that a mistake in the
//! rewriter's is not made twice. The rewriter gives it a [`Witness`], which says what each new byte stands for. That
//! only saves a search: every claim in it is held against the bytes.
//!
//! `entries` follows the jumps that were written over the original code, `copy` checks each unit's copy, `untouched`
//! checks the rest of the original's bytes, and `unwind` compares the unwind and exception tables.

mod copy;
mod cpu;
mod cursor;
mod entries;
mod fault;
mod files;
mod forced;
mod idle;
mod untouched;
mod unwind;
pub mod witness;

use bolt_web_elf::{Elf, abi};
use bolt_web_parallel::*;

use crate::copy::Checker;
use crate::cpu::{AArch64, Cpu, RiscV64, X86_64};
use crate::entries::Entries;
pub use crate::fault::{Fault, Problem};
use crate::files::Files;
pub use crate::forced::verify_forced_branch;
use crate::unwind::Unwinding;
pub use crate::witness::Witness;

/// Finds the same fault, if there is one, on any number of threads.
pub fn verify(original: &Elf<'_>, output: &[u8], witness: &Witness) -> Result<(), Fault> {
    let unreadable = Problem::Unreadable.at(0, 0);
    let output = Elf::parse(output).map_err(|_| unreadable)?;
    let files = Files::new(original, &output);
    match original.header.machine {
        abi::EM_X86_64 => verify_for::<X86_64>(&files, witness),
        abi::EM_AARCH64 => verify_for::<AArch64>(&files, witness),
        abi::EM_RISCV => verify_for::<RiscV64>(&files, witness),
        _ => Err(unreadable),
    }
}

fn verify_for<C: Cpu>(files: &Files<'_>, witness: &Witness) -> Result<(), Fault> {
    let (entries, unwinding) = join(|| Entries::follow::<C>(files, witness), || Unwinding::read(files));
    let (entries, unwinding) = (entries?, unwinding?);
    let units = (0..witness.unit_count()).into_par_iter().with_min_len(32);
    let checker = || Checker::<C>::new(files, &entries, &unwinding, witness.runtime.clone());
    first_fault(units.map_init(checker, |checker, unit| checker.check(witness.unit(unit))))?;
    untouched::check::<C>(files, &entries, witness)?;
    unwinding.check_original_code::<C>(&entries)
}

fn first_fault(results: impl ParallelIterator<Item = Result<(), Fault>>) -> Result<(), Fault> {
    results.find_map_first(Result::err).map_or(Ok(()), Err)
}
