//! Follows addresses through a function's registers, on CPUs that take several instructions to form one.
//!
//! ```text
//!         adrp x19, 0x20000       the upper part, often set once before a loop
//! loop:   bl   step
//!         ldr  w0, [x19, #0x48]   the reference, to 0x20048
//! ```
//!
//! What the registers hold, and what is spilled from them, is carried along each branch until nothing changes. A call is taken to overwrite only its
//! results, as correct code does not read the other registers that it may have.

use std::collections::{BTreeMap, BTreeSet};

use bolt_web_isa::{Flow, Memory, Operation, Reference, Transfer};

use super::decoder::{Decoded, Decoder, ReferenceKind, Use};

const GLOBAL_POINTER: usize = 3;
const MOST_SPILLS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Whole(u64),
    Unknown,
    Upper(u64),
    SeveralUppers,
}

#[derive(Clone, PartialEq, Eq)]
struct State {
    registers: [Value; 32],
    /// Upper parts that were put aside in memory, by base register and displacement.
    spills: BTreeMap<(u8, i64), Value>,
}

impl State {
    const UNKNOWN: Self = Self { registers: [Value::Unknown; 32], spills: BTreeMap::new() };

    /// Carries out a store, and gives the upper parts that a load brings back.
    fn transfer(&mut self, transfer: Transfer) -> [Option<(usize, Value)>; 2] {
        [(0, Some(transfer.first)), (8, transfer.second)].map(|(distance, register)| {
            let (slot, register) = ((transfer.base.0, transfer.displacement + distance), usize::from(register?.0));
            if transfer.is_load {
                return Some((register, *self.spills.get(&slot)?));
            }
            self.spills.remove(&slot);
            if matches!(self.registers[register], Value::Upper(_)) && self.spills.len() < MOST_SPILLS {
                self.spills.insert(slot, self.registers[register]);
            }
            None
        })
    }
}

impl Value {
    /// Where two paths meet. An upper part is of no use alone, so a path without it never reaches its reader: it
    /// follows a call that does not return, for one.
    fn join(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::SeveralUppers, _) | (_, Self::SeveralUppers) | (Self::Upper(_), Self::Upper(_)) => {
                Self::SeveralUppers
            }
            (Self::Upper(upper), _) | (_, Self::Upper(upper)) => Self::Upper(upper),
            _ => Self::Unknown,
        }
    }
}

struct Walk<'a> {
    decoder: Decoder,
    lines: Vec<(Decoded<'a>, Operation)>,
    /// By the first line of each block, once it has been reached.
    entries: BTreeMap<usize, Option<State>>,
    pending: BTreeSet<usize>,
    /// At the indirect jumps. The cases of a jump table start with this.
    at_switch: Option<State>,
}

pub(super) fn uses(decoder: Decoder, code: &[u8], start: u64) -> Vec<Use> {
    let lines = decoder.walk(code, start).map(|line| {
        let operation = line.instruction.map_or(Operation::Other, |_| (decoder.operation)(line.bytes, line.at));
        (line, operation)
    });
    let (entries, pending, at_switch) = Default::default();
    let mut walk = Walk { decoder, lines: lines.collect(), entries, pending, at_switch };
    let starts = (0..walk.lines.len()).flat_map(|index| {
        let after_end = index.checked_sub(1).is_none_or(|before| !walk.falls_through(before));
        [after_end.then_some(index), walk.branch_target(index)]
    });
    let starts: BTreeSet<usize> = starts.flatten().collect();
    walk.entries = starts.iter().map(|&start| (start, None)).collect();
    for &start in &starts {
        if walk.entries[&start].is_none() {
            walk.reach(start, &walk.at_switch.clone().unwrap_or(State::UNKNOWN));
        }
        while let Some(block) = walk.pending.pop_first() {
            walk.run(block, &mut |_| {});
        }
    }
    let mut found = Vec::new();
    starts.iter().for_each(|&start| walk.run(start, &mut |used| found.push(used)));
    found
}

/// Whether `known` changed.
fn merge(known: &mut Option<State>, new: &State) -> bool {
    let mut joined = known.as_ref().unwrap_or(new).clone();
    joined.registers.iter_mut().zip(new.registers).for_each(|(value, new)| *value = value.join(new));
    for (&slot, &value) in &new.spills {
        if joined.spills.len() < MOST_SPILLS || joined.spills.contains_key(&slot) {
            joined.spills.entry(slot).and_modify(|known| *known = known.join(value)).or_insert(value);
        }
    }
    let changed = known.as_ref() != Some(&joined);
    *known = Some(joined);
    changed
}

impl Walk<'_> {
    fn flow(&self, index: usize) -> Flow {
        self.lines[index].0.instruction.map_or(Flow::Next, |instruction| instruction.flow)
    }

    fn falls_through(&self, index: usize) -> bool {
        !matches!(self.flow(index), Flow::Jump(_) | Flow::IndirectJump | Flow::Return | Flow::Trap)
    }

    fn branch_target(&self, index: usize) -> Option<usize> {
        let (Flow::Jump(to) | Flow::Branch(to)) = self.flow(index) else { return None };
        self.lines.binary_search_by_key(&to, |(line, _)| line.at).ok()
    }

    fn reach(&mut self, block: usize, state: &State) {
        if merge(self.entries.entry(block).or_default(), state) {
            self.pending.insert(block);
        }
    }

    fn run(&mut self, block: usize, found: &mut dyn FnMut(Use)) {
        let mut state = self.entries[&block].clone().unwrap_or(State::UNKNOWN);
        let end = self.entries.range(block + 1..).next().map_or(self.lines.len(), |(&next, _)| next);
        for index in block..end {
            if let Some((target, kind)) = self.step(index, &mut state) {
                found(self.lines[index].0.using(target, kind));
            }
            if let Some(target) = self.branch_target(index) {
                self.reach(target, &state);
            }
        }
        if self.flow(end - 1) == Flow::IndirectJump {
            merge(&mut self.at_switch, &state);
        } else if end < self.lines.len() && self.falls_through(end - 1) {
            self.reach(end, &state);
        }
    }

    fn step(&self, index: usize, state: &mut State) -> Option<(u64, ReferenceKind)> {
        let (line, operation) = &self.lines[index];
        let instruction = line.instruction?;
        if let Some(address) = self.decoder.global_pointer {
            state.registers[GLOBAL_POINTER] = Value::Whole(address);
        }
        let base = |memory: Memory| {
            state.registers.get(usize::from(memory.base.filter(|_| memory.index.is_none())?.0)).copied()
        };
        let sum = |memory: Memory| match base(memory)? {
            Value::Whole(address) | Value::Upper(address) => Some(address.wrapping_add_signed(memory.displacement)),
            _ => None,
        };
        let (reference, result) = match (instruction.reference, *operation) {
            (Reference::Upper(address), _) => (None, Some(Value::Upper(address))),
            (Reference::Constant(address), _) if self.decoder.is_fixed => (None, Some(Value::Upper(address))),
            (Reference::Address(address), _) => (None, Some(Value::Whole(address))),
            (_, Operation::Sum { sum: memory, .. }) if memory.displacement == 0 && self.is_copy(line, base(memory)) => {
                (None, base(memory))
            }
            (_, Operation::Sum { sum: memory, .. }) => {
                (sum(memory).map(|address| (address, ReferenceKind::Address)), sum(memory).map(Value::Whole))
            }
            (_, Operation::Load { from: memory, .. } | Operation::Access(memory)) => {
                (sum(memory).map(|address| (address, ReferenceKind::Access)), None)
            }
            _ => (None, None),
        };
        let reloaded = (self.decoder.transfer)(line.bytes).map(|transfer| state.transfer(transfer));
        let is_call = matches!(instruction.flow, Flow::Call(_) | Flow::IndirectCall);
        let written = if is_call { instruction.writes | self.decoder.abi.results } else { instruction.writes };
        for register in (written & !self.decoder.abi.flags).iter() {
            state.spills.retain(|slot, _| slot.0 != register.0);
            state.registers[usize::from(register.0)] = result.filter(|_| !is_call).unwrap_or(Value::Unknown);
        }
        for (register, value) in reloaded.into_iter().flatten().flatten() {
            state.registers[register] = value;
        }
        line.named().or(reference)
    }

    /// Adding a lower part of zero looks like a copy, but has an encoding of its own.
    fn is_copy(&self, line: &Decoded<'_>, from: Option<Value>) -> bool {
        !matches!(from, Some(Value::Upper(_)))
            || line.bytes.len() == 2
            || (self.decoder.disassemble)(line.bytes, line.at).1.starts_with("mov ")
    }
}
