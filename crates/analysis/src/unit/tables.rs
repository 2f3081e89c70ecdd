//! Recognises jumps through tables.
//!
//! ```text
//!     lea    table(%rip), %rdx        a constant, perhaps from far away
//!     cmp    $11, %eax                a hint of the table's length
//!     ja     default
//!     movslq (%rdx,%rax,4), %rax      the load: an entry of a table at a known address
//!     add    %rdx, %rax               the entry, scaled and added to a known base
//!     jmp    *%rax
//! ```
//!
//! We run the jump's block, and the range check before it, on symbols. The table's address and the arithmetic from
//! entry to target must be proven. Its length need not be, and often cannot, as a compiler that knows the range leaves
//! the check out. So unless `bounds.rs` proves it, the copy checks the index itself, and past the entries found here
//! goes on in the original code.

use bolt_web_isa::{Memory, Operation, Register, Registers, TableIndex, Traits};

use super::values::Values;
use super::{Effect, Table, Unit};
use crate::Image;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Value {
    Constant(u64),
    /// `offset + (x << shift)`, where `x` is some value that `name` stands for, or its low bits.
    Unknown {
        name: u32,
        shift: u8,
        offset: u64,
    },
    /// `base + (entry << shift)`, for the entry read by the load with this number.
    Entry {
        load: usize,
        signed: bool,
        shift: u8,
        base: u64,
    },
}

#[derive(Clone, Copy)]
struct Load {
    /// The instruction's index.
    instruction: usize,
    table: u64,
    index: TableIndex,
    /// That of the index.
    name: Option<u32>,
}

/// A table's place and form, before its entries are read.
pub(super) struct Shape {
    /// With no targets yet.
    pub table: Table,
    pub bound: Option<u64>,
    /// The entry is put to no other use before the jump.
    pub is_private: bool,
}

pub(super) enum Recognised {
    Table(Shape),
    /// Arithmetic gives the target, so it is no function pointer.
    Computed,
    Pointer,
}

struct Trace<'a> {
    values: &'a Values<'a>,
    fixed_address: bool,
    registers: [Value; 32],
    names: u32,
    loads: Vec<Load>,
    /// How many values each name can have.
    bounds: Vec<(u32, u64)>,
    /// What the last comparison would bound, and the memory that it read.
    compared: Option<(u32, u64, Option<Memory>)>,
    /// Names of values that come from arithmetic on something else than a pointer.
    computed: Vec<u32>,
}

/// `guard` is the block whose branch is the only way to `block`, if there is one.
pub(super) fn recognise(
    image: &Image<'_>,
    values: &Values<'_>,
    unit: &Unit,
    block: u32,
    guard: Option<u32>,
) -> Recognised {
    let constants = values.at_start(guard.unwrap_or(block)).unwrap_or_default();
    let registers = std::array::from_fn(|number| {
        let unknown = Value::Unknown { name: number as u32, shift: 0, offset: 0 };
        constants.get(Register(number as u8)).map_or(unknown, Value::Constant)
    });
    let (loads, bounds, computed) = Default::default();
    let mut trace = Trace {
        values,
        fixed_address: image.fixed_address,
        registers,
        names: 32,
        loads,
        bounds,
        compared: None,
        computed,
    };
    guard.into_iter().flat_map(|guard| values.explorer.indices(unit.block(guard))).for_each(|index| trace.step(index));

    let indices: Vec<usize> = values.explorer.indices(unit.block(block)).collect();
    let (&jump, body) = indices.split_last().expect("a block has an instruction");
    // The registers before each instruction.
    let mut history = Vec::with_capacity(indices.len());
    for &index in body {
        history.push(trace.registers);
        trace.step(index);
    }
    history.push(trace.registers);
    let target = match values.operations[jump] {
        Operation::JumpTo(register) => trace.get(register),
        Operation::JumpThrough(memory) => trace.load(jump, memory, 8, false),
        _ => return Recognised::Pointer,
    };
    match target {
        Value::Entry { load, signed, shift, base } => {
            let Some(first) = indices.iter().position(|&index| index == trace.loads[load].instruction) else {
                return Recognised::Computed;
            };
            let (table, is_private) = trace.describe(load, base, &indices[first..], &history[first..]);
            let name = trace.loads[load].name;
            let bound = trace.bounds.iter().filter(|bound| Some(bound.0) == name).map(|bound| bound.1).min();
            Recognised::Table(Shape { table: Table { signed, shift, ..table }, bound, is_private })
        }
        Value::Unknown { name, shift: 0, offset: 0 } if !trace.computed.contains(&name) => Recognised::Pointer,
        Value::Unknown { .. } | Value::Constant(_) => Recognised::Computed,
    }
}

impl Trace<'_> {
    fn get(&self, register: Register) -> Value {
        self.registers[usize::from(register.0)]
    }

    fn fresh(&mut self) -> Value {
        self.names += 1;
        Value::Unknown { name: self.names, shift: 0, offset: 0 }
    }

    fn step(&mut self, index: usize) {
        let instruction = self.values.explorer.instructions[index].instruction;
        let result = match self.values.operations[index] {
            Operation::Sum { to, sum } => {
                let index =
                    sum.index.map(|index| self.extend(self.get(index), if sum.narrow_index { 32 } else { 64 }, None));
                Some((to, self.sum(sum.base, index, sum.shift, sum.displacement)))
            }
            Operation::Extend { to, base, from, bits, signed, shift } => {
                let extended = self.extend(self.get(from), bits, Some(signed));
                Some((to, self.sum(base, Some(extended), shift, 0)))
            }
            Operation::Mask { to, mask } => {
                let masked = self.fresh();
                self.bounds.push((self.names, mask.saturating_add(1)));
                Some((to, masked))
            }
            Operation::Load { to, from, width, signed } => Some((to, self.load(index, from, width, signed))),
            Operation::Compare { register, with } => {
                self.compared = self.name_in(register).map(|name| (name, with, None));
                None
            }
            Operation::CompareMemory { memory, with } => {
                self.fresh();
                self.compared = Some((self.names, with, Some(memory)));
                None
            }
            Operation::CompareRegisters(left, right) => {
                self.compared = match (self.get(left), self.get(right)) {
                    (Value::Constant(with), Value::Unknown { name, .. })
                    | (Value::Unknown { name, .. }, Value::Constant(with)) => Some((name, with, None)),
                    _ => None,
                };
                None
            }
            // Shifting left and then right is how RISC-V clears an index's upper bits.
            Operation::Other if [instruction.reads, instruction.writes].map(|it| it.0.count_ones()) == [1, 1] => {
                match (instruction.reads.first().map(|from| self.get(from)), instruction.writes.first()) {
                    (Some(Value::Unknown { name, shift: 32.., .. }), Some(to)) => {
                        Some((to, Value::Unknown { name, shift: 0, offset: 0 }))
                    }
                    _ => None,
                }
            }
            _ => None,
        };
        if let Some((name, limit, _)) = self.compared.filter(|_| instruction.traits.has(Traits::RANGE_CHECK)) {
            self.bounds.push((name, limit.saturating_add(1)));
        }
        for register in instruction.writes.iter() {
            self.registers[usize::from(register.0)] = self.fresh();
        }
        if let Some((to, value)) = result {
            self.registers[usize::from(to.0)] = value;
        }
    }

    fn name_in(&self, register: Register) -> Option<u32> {
        match self.get(register) {
            Value::Unknown { name, shift: 0, offset: 0 } => Some(name),
            Value::Entry { load, shift: 0, base: 0, .. } => Some(!(load as u32)),
            _ => None,
        }
    }

    /// Takes the low `bits` of a value. `signed` is `None` if it is not known how they are extended.
    fn extend(&mut self, value: Value, bits: u8, signed: Option<bool>) -> Value {
        match (value, signed) {
            _ if bits == 64 => value,
            (Value::Unknown { offset: 0, .. }, _) => value,
            (Value::Constant(small), _) if small < 1 << (bits - 1) => value,
            (Value::Entry { load, signed: was_signed, shift: 0, base: 0 }, Some(signed)) => {
                match (8 * self.loads[load].index.width).cmp(&bits) {
                    std::cmp::Ordering::Equal => Value::Entry { load, signed, shift: 0, base: 0 },
                    std::cmp::Ordering::Less if signed || !was_signed => value,
                    _ => self.fresh(),
                }
            }
            _ => self.fresh(),
        }
    }

    fn sum(&mut self, base: Option<Register>, index: Option<Value>, by: u8, displacement: i64) -> Value {
        let scaled = match index.unwrap_or(Value::Constant(0)) {
            Value::Constant(value) => Value::Constant(value << by),
            Value::Unknown { name, shift, offset } => {
                Value::Unknown { name, shift: shift.saturating_add(by), offset: offset << by }
            }
            Value::Entry { load, signed, shift, base } if shift + by < 64 => {
                Value::Entry { load, signed, shift: shift + by, base: base << by }
            }
            Value::Entry { .. } => self.fresh(),
        };
        let (constant, other) = match (base.map_or(Value::Constant(0), |base| self.get(base)), scaled) {
            (Value::Constant(constant), other) | (other, Value::Constant(constant)) => (constant, other),
            _ => {
                let sum = self.fresh();
                self.computed.push(self.names);
                return sum;
            }
        };
        let add = |value: u64| value.wrapping_add(constant).wrapping_add_signed(displacement);
        match other {
            Value::Constant(value) => Value::Constant(add(value)),
            // A small number is no table's address, and makes another index.
            Value::Unknown { offset: 0, .. } if constant == 0 && displacement != 0 && displacement < 0x10000 => {
                self.fresh()
            }
            Value::Unknown { name, shift, offset } => Value::Unknown { name, shift, offset: add(offset) },
            Value::Entry { load, signed, shift, base } => Value::Entry { load, signed, shift, base: add(base) },
        }
    }

    fn load(&mut self, instruction: usize, from: Memory, width: u8, signed: bool) -> Value {
        if let Some((name, ..)) = self.compared.filter(|compared| compared.2 == Some(from)) {
            return Value::Unknown { name, shift: 0, offset: 0 };
        }
        let Some(load) = self.table_load(instruction, from, width) else { return self.fresh() };
        self.loads.push(load);
        Value::Entry { load: self.loads.len() - 1, signed, shift: 0, base: 0 }
    }

    /// Describes a load whose address has one unknown register.
    fn table_load(&mut self, instruction: usize, from: Memory, width: u8) -> Option<Load> {
        let constant =
            |register: Register| if let Value::Constant(value) = self.get(register) { Some(value) } else { None };
        let (variable, shift, fixed) = match (from.base, from.index) {
            (base, Some(index)) if constant(index).is_none() => (index, from.shift, base),
            (Some(base), index) if from.shift == 0 && !from.narrow_index => (base, 0, index),
            _ => return None,
        };
        let anchor = match fixed {
            Some(register) => Some((register, constant(register)?)),
            None => None,
        };
        let (name, offset) = match self.get(variable) {
            Value::Constant(_) => return None,
            Value::Unknown { name, offset, .. } => (name, offset),
            // An index that comes from another table.
            Value::Entry { load, base, .. } => (!(load as u32), base),
        };
        let start = anchor.map_or(0, |anchor| anchor.1).wrapping_add_signed(from.displacement);
        let is_address = anchor.is_none() && shift == 0 && offset != 0 && !from.narrow_index;
        let (table, first_address) =
            if is_address { (start.wrapping_add(offset), Some(offset)) } else { (start, None) };
        let name = (offset == 0 || is_address).then_some(name);
        let has_address = is_address || anchor.is_some() || self.fixed_address && table >= 0x10000;
        let index = TableIndex { variable, narrow: from.narrow_index, shift, first_address, anchor, width };
        (has_address && width >> shift != 0).then_some(Load { instruction, table, index, name })
    }

    /// Sorts the instructions from the load to the jump into those that work on the entry and the others.
    fn describe(&self, number: usize, base: u64, indices: &[usize], history: &[[Value; 32]]) -> (Table, bool) {
        let load = self.loads[number];
        let holders = |registers: &[Value; 32]| {
            let holds = |&register: &Register| matches!(registers[usize::from(register.0)], Value::Entry { load, .. } if load == number);
            Registers::ALL.iter().filter(holds).fold(Registers::NONE, Registers::with)
        };
        let mut table = Table {
            address: load.table,
            base,
            signed: false,
            shift: 0,
            targets: Vec::new(),
            is_bounded: false,
            load: self.values.explorer.instructions[load.instruction].address,
            bystanders: Vec::new(),
            index: load.index,
            effect: Effect::default(),
            entry_registers: history.last().map_or(Registers::NONE, holders),
            busy: Registers::NONE,
        };
        let mut is_private = true;
        for (&index, states) in indices.iter().zip(history.windows(2)) {
            let decoded = &self.values.explorer.instructions[index];
            let instruction = &decoded.instruction;
            table.effect = table.effect.then(instruction.reads, instruction.kills);
            if !holders(&states[1]).has_any(instruction.writes) {
                is_private &= !holders(&states[0]).has_any(instruction.reads);
                table.bystanders.push((decoded.address, instruction.length));
                table.busy |= instruction.reads | instruction.writes;
            }
        }
        (table, is_private)
    }
}

impl Shape {
    pub fn holds_addresses(&self) -> bool {
        self.table.base == 0
    }

    /// Where the entry with this index leads, if it is constant.
    pub fn target(&self, image: &Image<'_>, index: u64) -> Option<u64> {
        let width = u64::from(self.table.index.width);
        let slot = self.table.address.checked_add(index * width)?;
        if self.holds_addresses() && width == 8 && self.table.shift == 0 {
            return image.pointer_in(slot);
        }
        let bytes = image.elf.bytes_in(bolt_web_elf::Address(slot), width)?;
        let unused = 64 - 8 * width as u32;
        let high = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)) << unused;
        let entry = if self.table.signed { (high as i64 >> unused) as u64 } else { high >> unused };
        (image.fixed_address || !self.holds_addresses())
            .then(|| self.table.base.wrapping_add(entry << self.table.shift))
    }
}
