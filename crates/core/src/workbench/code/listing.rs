//! Disassembly, with what each instruction refers to.

use bolt_web_elf::{Address, Class, Place, RelocationId};
use bolt_web_isa::{Decode, Flow, Instruction, Memory, Operation, Reference, for_machine};
use bolt_web_profile::demangle;
use serde::Serialize;

use super::{CodeFunction, Function};
use crate::workbench::index::Target;
use crate::workbench::{Spot, Workbench};
use crate::{Error, Hex, Result};

const MOST_LINES: usize = 50_000;

/// How much is shown of code whose size nothing states.
const UNSIZED_CODE: u64 = 1024;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Disassembly {
    pub function: CodeFunction,
    pub lines: Vec<CodeLine>,
    /// Whether the function goes on after the last line.
    pub truncated: bool,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CodeLine {
    pub position: Hex,
    pub file_offset: Option<Hex>,
    pub bytes: Vec<u8>,
    pub text: String,
    /// The id of a relocation that applies within it.
    pub relocation: Option<u32>,
    pub target: Option<CodeTarget>,
    /// In a copy, the position of the original instruction. Absent for an added one.
    pub origin: Option<Hex>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CodeTarget {
    pub name: String,
    /// Absent for a symbol that the file does not define.
    pub spot: Option<Spot>,
    /// Its position, if it is code.
    pub code: Option<Hex>,
}

/// The CPU's decoder, as plain functions.
#[derive(Clone, Copy)]
pub(in crate::workbench) struct Decoder {
    pub disassemble: fn(&[u8], u64) -> (usize, String),
    decode: fn(&[u8], u64) -> Option<Instruction>,
    operation: fn(&[u8], u64) -> Operation,
}

pub(super) struct Decoded<'a> {
    pub offset: u64,
    pub bytes: &'a [u8],
    pub text: String,
    pub instruction: Option<Instruction>,
    /// Where it branches, or the address that it computes or accesses.
    pub target: Option<u64>,
}

impl Decoder {
    /// Follows `adrp` and `auipc` through their registers, as those give only the upper part of an address.
    pub(super) fn walk(self, mut code: &[u8], mut offset: u64) -> impl Iterator<Item = Decoded<'_>> {
        let mut known: [Option<u64>; 32] = [None; 32];
        std::iter::from_fn(move || {
            code.first()?;
            let ((length, text), instruction) = ((self.disassemble)(code, offset), (self.decode)(code, offset));
            let target = instruction.and_then(|instruction| {
                let operation = (self.operation)(code.get(..instruction.length.into())?, offset);
                follow(&instruction, operation, &mut known)
            });
            let (bytes, start) = (code.split_off(..length.clamp(1, code.len()))?, offset);
            offset = offset.wrapping_add(bytes.len() as u64);
            Some(Decoded { offset: start, bytes, text, instruction, target })
        })
    }
}

/// The instruction's target. `known` holds the addresses in registers.
fn follow(instruction: &Instruction, operation: Operation, known: &mut [Option<u64>; 32]) -> Option<u64> {
    let value = |register: bolt_web_isa::Register| known.get(usize::from(register.0)).copied().flatten();
    let sum = |memory: Memory| {
        Some(value(memory.base.filter(|_| memory.index.is_none())?)?.wrapping_add_signed(memory.displacement))
    };
    let (target, result) = match (instruction.flow, instruction.reference, operation) {
        (Flow::Jump(to) | Flow::Branch(to) | Flow::Call(to), ..) | (_, Reference::Access(to), _) => (Some(to), None),
        (_, Reference::Address(address), _) => (Some(address), None),
        (_, Reference::Upper(address), _) => (None, Some(address)),
        (.., Operation::Sum { sum: memory, .. }) => (sum(memory), sum(memory)),
        (.., Operation::Load { from: memory, .. } | Operation::Access(memory)) => (sum(memory), None),
        (.., Operation::JumpTo(register)) => (value(register), None),
        _ => (None, None),
    };
    if matches!(instruction.flow, Flow::Next | Flow::Branch(_)) {
        instruction.writes.iter().for_each(|register| known[usize::from(register.0)] = result);
    } else {
        known.fill(None);
    }
    target
}

impl Workbench<'_> {
    /// The function that holds `position`, or else the code from there on.
    pub fn disassemble(&self, position: Hex) -> Result<Disassembly> {
        let functions = self.function_list();
        let loose = Function { position: position.0, ..Function::default() };
        let function = functions.holding(position.0).unwrap_or(&loose);
        let to_next = || functions.next_after(function.position).map_or(u64::MAX, |next| next - function.position);
        let size = if function.size > 0 { function.size } else { to_next().min(UNSIZED_CODE) };
        self.listing(function, size)
    }

    pub(super) fn listing(&self, function: &Function, size: u64) -> Result<Disassembly> {
        let (elf, decoder) = (self.elf(), self.decoder()?);
        let start = self.place_at(function.position).filter(|&place| self.is_code(place));
        let Some((start, (_, stored))) = start.and_then(|start| Some((start, start.stored(elf)?))) else {
            return Err(Error::new(format!("there is no code at {:#x}", function.position)));
        };
        let mut decoded = decoder.walk(&stored[..size.min(stored.len() as u64) as usize], start.offset);
        let lines = decoded.by_ref().take(MOST_LINES).map(|line| self.code_line(start, line)).collect();
        Ok(Disassembly { function: self.function_row(function), lines, truncated: decoded.next().is_some() })
    }

    pub(in crate::workbench) fn decoder(&self) -> Result<Decoder> {
        let decoder = for_machine!(self.elf().header.machine.0, I => {
            Decoder { disassemble: I::disassemble, decode: I::decode, operation: I::operation }
        });
        let decoder = decoder.filter(|_| self.elf().format.is_64);
        decoder.ok_or_else(|| Error::new("only x86-64, AArch64 and 64-bit RISC-V code can be disassembled"))
    }

    fn is_code(&self, place: Place) -> bool {
        let (elf, address) = (self.elf(), Address(place.offset));
        let section = place.section.map_or_else(|| elf.section_at(address), |index| elf.section(index));
        section.map_or_else(|| elf.can_call(address), |section| section.is_executable())
    }

    fn code_line(&self, start: Place, line: Decoded<'_>) -> CodeLine {
        let place = Place { offset: line.offset, ..start };
        let end = Place { offset: line.offset.saturating_add(line.bytes.len() as u64), ..start };
        let relocation = self.map.between(place, end).first().copied();
        let target = match relocation {
            Some(id) => self.relocation_target(id),
            None => line.target.map(|offset| self.code_target(Place { offset, ..start })),
        };
        CodeLine {
            position: Hex(self.position(place)),
            file_offset: place.stored(self.elf()).map(|(offset, _)| offset.into()),
            bytes: line.bytes.to_vec(),
            text: line.text,
            relocation: relocation.map(|id| id.0),
            target,
            origin: None,
        }
    }

    fn relocation_target(&self, id: RelocationId) -> Option<CodeTarget> {
        let entry = &self.map[id];
        match self.target(entry) {
            Target::Place(place) => Some(self.code_target(place)),
            _ if entry.symbol == 0 => None,
            _ => Some(CodeTarget {
                name: demangle(&self.name_of(self.symbol_id(entry))).into_owned(),
                spot: None,
                code: None,
            }),
        }
    }

    fn code_target(&self, place: Place) -> CodeTarget {
        let (functions, spot, position) = (self.function_list(), self.spot(place), self.position(place));
        let code = self.is_code(place).then_some(Hex(position));
        let start = functions
            .symbols
            .name(position)
            .map(|_| position)
            .or(functions.holding(position).map(|function| function.position));
        let slot = spot.address.and_then(|address| self.map.at(Address(address.0))).map(|(_, entry)| entry);
        let slot = slot.filter(|entry| matches!(self.map.class(entry), Class::GlobalData | Class::JumpSlot));
        let name = match (start.filter(|_| code.is_some()), slot) {
            (Some(start), _) if start == position => demangle(&self.function_name(start)).into_owned(),
            (Some(start), _) => format!("{}+{:#x}", demangle(&self.function_name(start)), position - start),
            (_, Some(entry)) => format!("{}@GOT", demangle(&self.name_of(self.symbol_id(entry)))),
            _ => spot.label.clone(),
        };
        CodeTarget { name, spot: Some(spot), code }
    }
}
