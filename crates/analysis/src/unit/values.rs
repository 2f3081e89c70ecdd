//! Which registers hold a known constant at the start of each block.
//!
//! Two things need this. A jump table's address is often loaded once, outside a loop. And AArch64 and RISC-V build an
//! address in two instructions, so only following values shows what their code refers to.
//!
//! A call is taken to preserve all but its results. Where it does not, correct code does not use what is left.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use bolt_web_isa::{Decode, Flow, Memory, Operation, Reference, Register, Registers};

use super::frame::FrameFacts;
use super::{Block, Explorer, IndirectJump, Onward, Unit};
use crate::Image;
use crate::image::{Pointer, PointerKind};

#[derive(Clone, Copy, Default)]
pub(super) struct Constants {
    known: Registers,
    /// These hold only the upper part of an address.
    upper: Registers,
    /// Those of them that are plain numbers, which are addresses only in a file that cannot move.
    absolute: Registers,
    values: [u64; 32],
}

impl Constants {
    pub fn get(&self, register: Register) -> Option<u64> {
        self.known.has(register).then(|| self.values[usize::from(register.0)])
    }

    fn sum(&self, sum: Memory) -> Option<u64> {
        let part = |register: Option<Register>| register.map_or(Some(0), |register| self.get(register));
        let index = part(sum.index).filter(|&index| !sum.narrow_index || index < 1 << 31)?;
        Some(part(sum.base)?.wrapping_add(index << sum.shift).wrapping_add_signed(sum.displacement))
    }

    /// Keeps what `other` agrees with, and says whether that changed anything.
    fn meet(&mut self, other: &Self) -> bool {
        let before = self.known;
        for register in
            before.iter().filter(|&register| other.get(register) != Some(self.values[usize::from(register.0)]))
        {
            self.known = self.known.without(register);
        }
        before != self.known
    }
}

/// [`Constants`] without room for the registers that were never known, which are most.
#[derive(Clone, Copy)]
struct Stored {
    known: Registers,
    upper: Registers,
    absolute: Registers,
    /// The registers that have a value in [`Values::pool`], from `first` on.
    pooled: Registers,
    first: u32,
    is_pending: bool,
}

/// The blocks whose successors have yet to learn of a change, lowest first.
type Pending = BinaryHeap<Reverse<u32>>;

pub(super) struct Values<'a> {
    pub explorer: &'a Explorer,
    /// For each of the explorer's instructions.
    pub operations: &'a [Operation],
    /// For each block, unless nothing leads there.
    at_start: Vec<Option<Stored>>,
    pool: Vec<u64>,
    results: Registers,
}

/// Extends `operations` to all of the explorer's instructions.
pub(super) fn decode_operations<I: Decode>(image: &Image<'_>, explorer: &Explorer, operations: &mut Vec<Operation>) {
    let rest = explorer.instructions[operations.len()..].iter();
    operations
        .extend(rest.map(|it| I::operation(&image.code_at(it.address)[..it.instruction.length.into()], it.address)));
}

impl<'a> Values<'a> {
    pub fn propagate<I: Decode>(
        explorer: &'a Explorer,
        operations: &'a [Operation],
        unit: &Unit,
        frame: &FrameFacts,
    ) -> Self {
        let mut values = Self {
            explorer,
            operations,
            at_start: vec![None; unit.blocks.len()],
            pool: Vec::new(),
            results: I::ABI.results,
        };
        let (mut pending, mut state) = (Pending::new(), Constants::default());
        for &entry in &unit.entries {
            values.merge(entry, &Constants::default(), &mut pending);
        }
        // Every lookup leads to every target, so they share one state.
        let mut at_lookups: Option<Constants> = None;
        // Compilers put unrelated code after a trap, so it leads only to blocks that nothing else does.
        let mut after_traps: Vec<u32> = Vec::new();
        loop {
            let Some(Reverse(index)) = pending.pop() else {
                let Some(block) = after_traps.pop() else { return values };
                if values.at_start[block as usize].is_none() {
                    values.merge(block, &Constants::default(), &mut pending);
                }
                continue;
            };
            let block = unit.block(index);
            values.at_start[index as usize].iter_mut().for_each(|stored| stored.is_pending = false);
            values.load(index, &mut state);
            explorer.indices(block).for_each(|instruction| values.step(&mut state, instruction));
            let pads = frame.pads_of(block.address, block.end()).filter_map(|pad| unit.block_at(pad));
            for successor in unit.successors(index).filter_map(Onward::block).chain(pads) {
                if block.flow == Flow::Trap {
                    after_traps.push(successor);
                } else {
                    values.merge(successor, &state, &mut pending);
                }
            }
            if block.flow == Flow::IndirectJump && matches!(unit.jump_of(index), Some(IndirectJump::Lookup)) {
                let changed = at_lookups.as_mut().is_none_or(|shared| shared.meet(&state));
                let shared = *at_lookups.get_or_insert(state);
                for &target in unit.lookup_targets.iter().filter(|_| changed) {
                    values.merge(target, &shared, &mut pending);
                }
            }
        }
    }

    /// What is known at the start of a block, unless nothing leads there.
    pub fn at_start(&self, block: u32) -> Option<Constants> {
        let mut state = self.at_start[block as usize].map(|_| Constants::default())?;
        self.load(block, &mut state);
        Some(state)
    }

    fn load(&self, block: u32, state: &mut Constants) {
        (state.known, state.upper, state.absolute) = Default::default();
        if let Some(stored) = &self.at_start[block as usize] {
            (state.known, state.upper, state.absolute) = (stored.known, stored.upper, stored.absolute);
            for (register, &value) in stored.pooled.iter().zip(&self.pool[stored.first as usize..]) {
                state.values[usize::from(register.0)] = value;
            }
        }
    }

    fn merge(&mut self, block: u32, state: &Constants, pending: &mut Pending) {
        let Some(stored) = &mut self.at_start[block as usize] else {
            let (&Constants { known, upper, absolute, .. }, first) = (state, self.pool.len() as u32);
            self.at_start[block as usize] =
                Some(Stored { known, upper, absolute, pooled: known, first, is_pending: true });
            self.pool.extend(known.iter().map(|register| state.values[usize::from(register.0)]));
            return pending.push(Reverse(block));
        };
        let before = stored.known;
        for (register, &value) in stored.pooled.iter().zip(&self.pool[stored.first as usize..]) {
            if state.get(register) != Some(value) {
                stored.known = stored.known.without(register);
            }
        }
        if stored.known != before && !std::mem::replace(&mut stored.is_pending, true) {
            pending.push(Reverse(block));
        }
    }

    fn writes(&self, index: usize) -> Registers {
        let instruction = &self.explorer.instructions[index].instruction;
        let is_call = matches!(instruction.flow, Flow::Call(_) | Flow::IndirectCall);
        instruction.writes | if is_call { self.results } else { Registers::NONE }
    }

    /// If the block with that index may write `register`, the constant that it leaves there, if any.
    pub fn written_in(&self, block: &Block, index: u32, register: Register) -> Option<Option<u64>> {
        self.explorer.indices(block).any(|instruction| self.writes(instruction).has(register)).then(|| {
            let mut state = self.at_start(index).unwrap_or_default();
            self.explorer.indices(block).for_each(|instruction| self.step(&mut state, instruction));
            state.get(register)
        })
    }

    /// Applies the instruction with that index.
    pub fn step(&self, state: &mut Constants, index: usize) {
        let instruction = &self.explorer.instructions[index].instruction;
        let result = match self.operations[index] {
            Operation::Sum { to, sum } => state.sum(sum).map(|value| (to, value)),
            _ => None,
        };
        state.known &= !self.writes(index);
        if let Some((to, value)) = result {
            state.known |= to.into();
            state.values[usize::from(to.0)] = value;
            let is_upper = matches!(instruction.reference, Reference::Upper(_) | Reference::Constant(_));
            state.upper = if is_upper { state.upper.with(to) } else { state.upper.without(to) };
            let is_absolute = matches!(instruction.reference, Reference::Constant(_));
            state.absolute = if is_absolute { state.absolute.with(to) } else { state.absolute.without(to) };
        }
    }

    /// Adds the code addresses that are completed, or read through, in registers.
    pub fn find_pointers(&self, image: &Image<'_>, unit: &Unit, pointers: &mut Vec<Pointer>) {
        let mut state = Constants::default();
        for (block, number) in unit.blocks.iter().zip(0..) {
            self.load(number, &mut state);
            for index in self.explorer.indices(block) {
                let found = match self.operations[index] {
                    Operation::Sum { sum: Memory { base: Some(base), .. }, .. }
                        if state.absolute.has(base) && !image.fixed_address =>
                    {
                        None
                    }
                    Operation::Sum { sum, .. } if sum.base.is_some_and(|base| state.upper.has(base)) => {
                        let is_sure = sum.displacement != 0 && !image.fixed_address;
                        state
                            .sum(sum)
                            .map(|address| (address, if is_sure { PointerKind::Sure } else { PointerKind::Possible }))
                    }
                    Operation::Load { from: memory, .. }
                    | Operation::Access(memory)
                    | Operation::CompareMemory { memory, .. } => {
                        // An unknown index counts as 0, but with no known register the rest is a mere offset.
                        let known = |register: Option<Register>| register.filter(|&register| state.known.has(register));
                        let (base, index) = (known(memory.base), known(memory.index).filter(|_| memory.shift == 0));
                        let is_address = base.or(index).is_some() || image.fixed_address && memory.base.is_none();
                        state
                            .sum(Memory { base, index, ..memory })
                            .filter(|_| is_address)
                            .map(|address| (address, PointerKind::Access))
                    }
                    _ => None,
                };
                let found = found.filter(|&(address, _)| image.is_code(address));
                pointers.extend(found.map(|(address, kind)| Pointer::new(address, kind)));
                self.step(&mut state, index);
            }
        }
    }
}
