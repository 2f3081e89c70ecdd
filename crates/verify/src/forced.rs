//! Checks a conditional branch that was overwritten so as to go one way only.

use bolt_web_elf::{Address, Elf, abi};

use crate::cpu::{AArch64, Cpu, Flow, RiscV64, X86_64};
use crate::{Fault, Problem};

/// Checks that `new` has the size of the branch at `address`, and by no-ops and jumps alone goes where that does.
pub fn verify_forced_branch(original: &Elf<'_>, address: u64, new: &[u8], is_taken: bool) -> Result<(), Fault> {
    let old = original.bytes_at(Address(address)).unwrap_or_default();
    let holds = match original.header.machine {
        abi::EM_X86_64 => is_forced::<X86_64>(old, address, new, is_taken),
        abi::EM_AARCH64 => is_forced::<AArch64>(old, address, new, is_taken),
        abi::EM_RISCV => is_forced::<RiscV64>(old, address, new, is_taken),
        _ => None,
    };
    Problem::Destination.unless(holds == Some(true)).map_err(|problem| problem.at(address, address))
}

fn is_forced<C: Cpu>(old: &[u8], address: u64, new: &[u8], is_taken: bool) -> Option<bool> {
    let branch = C::decode(old, address).filter(|it| it.flow() == Flow::Branch && new.len() == it.length().into())?;
    let mut place = address;
    while place != branch.end(address) {
        let instruction = C::decode(new.get((place - address) as usize..)?, place)?;
        match instruction.flow() {
            Flow::Idle => place = instruction.end(place),
            Flow::Jump => return Some(is_taken && instruction.target == branch.target),
            _ => return None,
        }
    }
    Some(!is_taken || branch.target == place)
}
