//! Gathers the callee and arguments of calls for `rules/filters.rs`, in the few units that show a lead.

use bolt_web_elf::Address;
use bolt_web_isa::{Decode, Flow, Instruction, Memory, Operation, Reference, Register, Registers};
use bolt_web_parallel::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::rules::filters::{Callee, installs_filter, is_telling};
use crate::{Analysis, Image, Onward, Unit};

/// A value is followed back through no more blocks than this.
const MOST_BLOCKS: usize = 64;

/// Whether the unit that holds this instruction is worth a closer look.
pub(crate) fn is_lead<I: Decode>(image: &Image<'_>, address: u64, it: &Instruction) -> bool {
    let may_load_number =
        it.kills == I::ABI.arguments[0].into() && it.reads == Registers::NONE && it.reference == Reference::None;
    it.flow == Flow::SystemCall
        || may_load_number
            && matches!(I::operation(&image.code_at(address)[..it.length.into()], address),
                Operation::Sum { sum, .. } if is_telling(&I::ABI, sum.displacement as u64))
}

pub(crate) fn any_installed<I: Decode>(image: &Image<'_>, analysis: &Analysis) -> bool {
    let leads = analysis.units.par_iter().filter(|unit| unit.may_install_filter);
    let leads: Vec<Tracer<'_>> = leads.map(|unit| Tracer::new::<I>(image, unit)).collect();
    let wrappers: FxHashMap<u64, Callee> =
        leads.iter().filter_map(|lead| Some((lead.unit.start(), lead.wraps::<I>()?))).collect();
    let in_slot = |slot: u64| {
        let symbol = image.relocations.at(Address(slot)).and_then(|it| image.relocations.symbol(image.elf, it.1));
        match symbol.map(|symbol| symbol.name) {
            Some(b"prctl") => Some(Callee::Prctl),
            Some(b"syscall") => Some(Callee::Syscall),
            _ => wrappers.get(&image.relocations.pointer_at(image.elf, Address(slot))?.0).copied(),
        }
    };
    let callee = |value| match value {
        Value::Stored(slot) => in_slot(slot),
        Value::Number(address) => (wrappers.get(&address).copied())
            .or_else(|| in_slot(I::stub_slot(image.elf.bytes_at(Address(address))?, address)?.0)),
    };
    let [first, second] = I::ABI.arguments;
    leads.par_iter().any(|lead| {
        lead.unit.blocks.iter().enumerate().any(|(index, block)| {
            let installs = |callee, first, second| {
                installs_filter(&I::ABI, callee, &lead.numbers(index, first), &lead.numbers(index, second))
            };
            block.flow == Flow::SystemCall && installs(Callee::Syscall, I::ABI.call_number, first)
                || lead.targets(index).into_iter().filter_map(callee).any(|callee| installs(callee, first, second))
        })
    })
}

#[derive(Clone, Copy)]
enum Value {
    Number(u64),
    /// Whatever is at that address.
    Stored(u64),
}

/// Follows a register back from a block's last instruction, along every path, to the constants that it may hold.
struct Tracer<'a> {
    unit: &'a Unit,
    code: Vec<Vec<(Instruction, Operation)>>,
    predecessors: Vec<Vec<usize>>,
    results: Registers,
}

impl<'a> Tracer<'a> {
    fn new<I: Decode>(image: &Image<'_>, unit: &'a Unit) -> Self {
        let (mut code, mut predecessors) = (Vec::new(), vec![Vec::new(); unit.blocks.len()]);
        for (index, block) in unit.blocks.iter().enumerate() {
            unit.successors(index as u32)
                .filter_map(Onward::block)
                .for_each(|to| predecessors[to as usize].push(index));
            let mut address = block.address;
            let instructions = (0..block.instructions).map_while(|_| {
                let bytes = image.code_at(address);
                let instruction = I::decode(bytes, address)?;
                let operation = I::operation(&bytes[..instruction.length.into()], address);
                address += u64::from(instruction.length);
                Some((instruction, operation))
            });
            code.push(instructions.collect());
        }
        Self { unit, code, predecessors, results: I::ABI.results }
    }

    /// What the unit is, if it is a static C library's way to the kernel.
    fn wraps<I: Decode>(&self) -> Option<Callee> {
        let calls = self.unit.blocks.iter().enumerate().filter(|(_, block)| block.flow == Flow::SystemCall);
        calls.map(|(index, _)| self.numbers(index, I::ABI.call_number)).find_map(|numbers| match numbers[..] {
            [] => Some(Callee::Syscall),
            [number] if number == I::ABI.prctl_call => Some(Callee::Prctl),
            _ => None,
        })
    }

    /// What the block calls, or leaves the unit for.
    fn targets(&self, block: usize) -> Vec<Value> {
        let Some((last, _)) = self.code[block].last() else { return Vec::new() };
        match (last.flow, last.reference) {
            (Flow::Call(target) | Flow::Jump(target) | Flow::Branch(target), _) => vec![Value::Number(target)],
            (Flow::IndirectCall | Flow::IndirectJump, Reference::Access(slot)) => vec![Value::Stored(slot)],
            (Flow::IndirectCall | Flow::IndirectJump, _) => {
                last.reads.iter().flat_map(|it| self.values(block, self.code[block].len() - 1, it, true)).collect()
            }
            _ => Vec::new(),
        }
    }

    fn numbers(&self, block: usize, register: Register) -> Vec<u64> {
        self.numbers_before(block, self.code[block].len().saturating_sub(1), register)
    }

    fn numbers_before(&self, block: usize, end: usize, register: Register) -> Vec<u64> {
        let values = self.values(block, end, register, false).into_iter();
        values.filter_map(|value| if let Value::Number(number) = value { Some(number) } else { None }).collect()
    }

    fn values(&self, block: usize, end: usize, register: Register, with_loads: bool) -> Vec<Value> {
        let (mut values, mut pending, mut seen) = (Vec::new(), vec![(block, end, register)], FxHashSet::default());
        let writes = |it: &Instruction| match it.flow {
            Flow::Call(_) | Flow::IndirectCall => it.writes | self.results,
            _ => it.writes,
        };
        while let Some((block, end, register)) = pending.pop() {
            let Some(at) = self.code[block][..end].iter().rposition(|(it, _)| writes(it).has(register)) else {
                let new = self.predecessors[block].iter().take(MOST_BLOCKS);
                let new = new.filter(|&&before| seen.len() < MOST_BLOCKS && seen.insert((before, register.0)));
                pending.extend(new.map(|&before| (before, self.code[before].len(), register)));
                continue;
            };
            match self.code[block][at].1 {
                Operation::Sum { sum: Memory { base: None, index: None, displacement, .. }, .. } => {
                    values.push(Value::Number(displacement as u64));
                }
                Operation::Sum { sum: Memory { base: Some(from), index: None, displacement: 0, .. }, .. }
                | Operation::Extend { base: None, from, shift: 0, .. } => pending.push((block, at, from)),
                Operation::Load { from: Memory { base, index: None, displacement, .. }, .. } if with_loads => {
                    let bases = base.map_or(vec![0], |base| self.numbers_before(block, at, base));
                    values.extend(bases.into_iter().map(|base| Value::Stored(base.wrapping_add_signed(displacement))));
                }
                _ => {}
            }
        }
        values
    }
}
