//! Holds samples, and the records of an `.fdata` file, against a program's instructions.

use std::collections::BTreeSet;

use bolt_web_analysis::unwind::Frames;
use bolt_web_elf::{Address, Elf, abi};
use bolt_web_isa::{Decode, Flow, Instruction, Traits, for_machine};
use bolt_web_profile::Fit;

/// llvm-bolt's blocks start after their padding, and it may name any instruction of a block that falls through.
const MOST_SKIPPED: usize = 64;
/// Instructions are not looked for further into a function.
const LONGEST_SWEEP: u64 = 64 << 10;

pub struct ProgramCode<'a> {
    elf: &'a Elf<'a>,
    frames: Frames<'a>,
}

impl<'a> ProgramCode<'a> {
    pub fn new(elf: &'a Elf<'a>) -> Self {
        Self { elf, frames: Frames::read(elf).unwrap_or_default() }
    }

    pub(crate) fn decode(&self, address: u64) -> Option<Instruction> {
        let bytes = self.elf.bytes_at(Address(address)).filter(|_| self.elf.can_call(Address(address)))?;
        for_machine!(self.elf.header.machine.0, I => I::decode(bytes, address))?
    }

    /// The instructions from `start` on, each with its address.
    pub(crate) fn walk(&self, start: u64) -> impl Iterator<Item = (u64, Instruction)> {
        let at = |address| Some((address, self.decode(address)?));
        std::iter::successors(at(start), move |(address, last)| at(address.checked_add(last.length.into())?))
    }

    /// `None` where that cannot be told.
    pub(crate) fn starts_instruction(&self, address: u64) -> Option<bool> {
        let before = self.frames.fdes[..self.frames.fdes.partition_point(|fde| fde.start <= address)].last()?;
        let start = if address < before.end { before.start } else { before.end };
        let mut instructions = self.walk(Some(start).filter(|start| address - start < LONGEST_SWEEP)?);
        let (found, instruction) = instructions.find(|&(at, it)| address - at < u64::from(it.length))?;
        // RISC-V's far call is two instructions, and decoded as one.
        Some(found == address || self.elf.header.machine == abi::EM_RISCV && instruction.length == 8)
    }

    /// Where the direct jumps and branches lead, in the functions that hold `addresses`.
    pub(crate) fn branch_targets(&self, addresses: impl Iterator<Item = u64>) -> BTreeSet<u64> {
        let functions = BTreeSet::from_iter(addresses.filter_map(|address| self.frames.covering(address)));
        let functions = functions.into_iter().map(|index| &self.frames.fdes[index]);
        let instructions = functions.flat_map(|fde| self.walk(fde.start).take_while(|&(at, _)| at < fde.end));
        let target = |(_, it): (u64, Instruction)| match it.flow {
            Flow::Jump(target) | Flow::Branch(target) => Some(target),
            _ => None,
        };
        instructions.filter_map(target).collect()
    }

    /// Whether only instructions that `may_pass` lie between the two.
    fn falls(&self, from: u64, to: u64, may_pass: impl Fn(Instruction) -> bool) -> bool {
        let next = |&address: &u64| {
            address.checked_add(self.decode(address).filter(|&it| address < to && may_pass(it))?.length.into())
        };
        std::iter::successors(Some(from), next).take(MOST_SKIPPED).any(|address| address == to)
    }
}

impl Fit for ProgramCode<'_> {
    fn may_start_function(&self, address: u64) -> bool {
        let is_inside = self.frames.covering(address).is_some_and(|fde| self.frames.fdes[fde].start != address);
        self.elf.can_call(Address(address)) && !is_inside
    }

    fn may_lead(&self, from: u64, to: Option<u64>) -> bool {
        let Some(Instruction { flow, length, .. }) = self.decode(from) else { return false };
        let reaches = |start: u64| to.is_some_and(|to| self.falls(start, to, |it| it.traits.has(Traits::PADDING)));
        match flow {
            Flow::IndirectCall | Flow::IndirectJump | Flow::Return => true,
            Flow::Jump(target) => to.is_none() || reaches(target),
            Flow::Call(target) | Flow::Branch(target) => {
                to.is_none() || reaches(target) || reaches(from.saturating_add(length.into()))
            }
            Flow::SystemCall | Flow::Trap if to.is_none() => true,
            _ => to.is_some_and(|to| {
                to > from && self.falls(from, to, |it| !matches!(it.flow, Flow::Jump(_) | Flow::Return))
            }),
        }
    }
}
