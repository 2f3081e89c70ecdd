//! Finds the fini array of a static program that has no section headers, from the code that runs it.
//!
//! musl's `exit` walks the array from its end down to its start:
//!
//! ```text
//!         mov   $end, %rbx
//!         mov   $start, %rbp
//!     1:  sub   $8, %rbx
//!         call  *(%rbx)
//!         cmp   %rbp, %rbx
//!         ja    1b
//! ```
//!
//! So the sign is a call through the upper of two addresses that have only function pointers between them. The init
//! array is walked upwards, and called through the lower. A table of the program's own could look the same, so the
//! array must border on another one, as linkers place it, and there must be no second candidate.

use std::collections::BTreeSet;

use bolt_web_elf::{Address, Elf};
use bolt_web_isa::{Flow, Instruction, Isa, Memory, Operation, Reference, Register, for_machine};

const WORD: u64 = 8;
/// How many instructions are followed from the first that names an address. The whole function has about 20.
const MOST_STEPS: usize = 40;
/// Bounds the work for each candidate. Real arrays have a few slots.
const MOST_SLOTS: u64 = 1024;

/// The array's address and size.
pub(super) fn find(elf: &Elf<'_>) -> Option<(Address, u64)> {
    for_machine!(elf.header.machine.0, I => Search(elf).run::<I>())?
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Unknown,
    Number(u64),
    /// Was stepped or loaded from this number, and from nothing else.
    From(u64),
}

type State = [Value; 32];

struct Search<'e, 'a>(&'e Elf<'a>);

impl Search<'_, '_> {
    fn run<I: Isa>(&self) -> Option<(Address, u64)> {
        let mut found = BTreeSet::new();
        for code in self.0.loads().filter(|load| load.is_executable() && load.end().0 < 1 << 56) {
            let (bytes, mut offset) = (self.0.segment_bytes(code), 0);
            while offset < bytes.len() {
                let address = code.address.0 + offset as u64;
                let instruction = I::decode(&bytes[offset..], address);
                if instruction.is_some_and(|instruction| instruction.reference != Reference::None) {
                    found.extend(self.follow::<I>(address));
                }
                offset += usize::from(instruction.map_or(I::ABI.instruction_alignment, |found| found.length));
            }
        }
        found.pop_first().filter(|_| found.is_empty())
    }

    /// The array that the code from `start` on calls through, if it does.
    fn follow<I: Isa>(&self, start: u64) -> Option<(Address, u64)> {
        let mut paths = vec![(start, [Value::Unknown; 32], None)];
        for _ in 0..MOST_STEPS {
            let (address, mut state, mut compared) = paths.pop()?;
            let Some(bytes) = self.0.bytes_at(Address(address)) else { continue };
            let Some(instruction) = I::decode(bytes, address) else { continue };
            let next = address + u64::from(instruction.length);
            let operation = I::operation(&bytes[..instruction.length.into()], address);
            if let Operation::Compare { with, .. } = operation {
                compared = Some(with);
            }
            match instruction.flow {
                Flow::IndirectCall => return self.array_called(&instruction, &state, compared),
                Flow::Next => {
                    self.step(&mut state, &instruction, operation);
                    paths.push((next, state, compared));
                }
                Flow::Jump(target) => paths.push((target, state, compared)),
                Flow::Branch(target) => paths.extend([target, next].map(|to| (to, state, compared))),
                _ => {}
            }
        }
        None
    }

    fn step(&self, state: &mut State, instruction: &Instruction, operation: Operation) {
        let source = only_source(instruction, state).map_or(Value::Unknown, Value::From);
        let result = match operation {
            Operation::Sum { to, sum } if sum.displacement != -(WORD as i64) => {
                evaluate(sum, state).map(|sum| (to, sum))
            }
            // A GOT slot.
            Operation::Load { to, from, width: 8, .. } => {
                let word = evaluate(from, state).and_then(|slot| self.0.word_at(Address(slot)));
                word.filter(|&word| !self.is_code(word)).map(|word| (to, word))
            }
            _ => None,
        };
        instruction.writes.iter().for_each(|register| state[usize::from(register.0)] = source);
        if let Some((register, number)) = result {
            state[usize::from(register.0)] = Value::Number(number);
        }
    }

    fn array_called(&self, call: &Instruction, state: &State, compared: Option<u64>) -> Option<(Address, u64)> {
        let end = only_source(call, state)?;
        let holds_function = |slot: u64| {
            let is_data = self.0.load_at(Address(slot)).is_some_and(|load| load.is_writable());
            is_data && self.0.word_at(Address(slot)).is_some_and(|word| self.is_code(word))
        };
        let slots = (1..=MOST_SLOTS).map_while(|count| end.checked_sub(count * WORD));
        let is_bound = |&slot: &u64| state.contains(&Value::Number(slot)) || compared == Some(slot);
        let start = slots.take_while(|&slot| holds_function(slot)).find(is_bound)?;
        (holds_function(end) || holds_function(start.wrapping_sub(WORD))).then_some((Address(start), end - start))
    }

    fn is_code(&self, address: u64) -> bool {
        self.0.can_call(Address(address))
    }
}

/// The number behind the one register that an instruction reads.
fn only_source(instruction: &Instruction, state: &State) -> Option<u64> {
    let mut sources = instruction.reads.iter().map(|register| state[usize::from(register.0)]);
    match (sources.next()?, sources.next()) {
        (Value::Number(number) | Value::From(number), None) => Some(number),
        _ => None,
    }
}

fn evaluate(sum: Memory, state: &State) -> Option<u64> {
    let number = |register: Option<Register>| match register.map(|register| state[usize::from(register.0)]) {
        None => Some(0),
        Some(Value::Number(number)) => Some(number),
        Some(_) => None,
    };
    Some(number(sum.base)?.wrapping_add(number(sum.index)? << sum.shift).wrapping_add_signed(sum.displacement))
}
