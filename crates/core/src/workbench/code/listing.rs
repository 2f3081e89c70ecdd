//! Disassembly, with what each instruction refers to.

use std::collections::BTreeMap;

use bolt_web_elf::{Address, Class, Place, RelocationId};
use bolt_web_profile::demangle;
use serde::Serialize;

use super::subject::quoted;
use super::{CodeFunction, Function};
use crate::workbench::index::Target;
use crate::workbench::{Spot, Workbench};
use crate::{Error, Hex, Result};

/// The page gets no more of one function.
pub(super) const MOST_LINES: usize = 50_000;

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

impl Workbench<'_> {
    /// The function that holds `position`, or else the code from there on.
    pub fn disassemble(&self, position: Hex) -> Result<Disassembly> {
        self.listing(position.0, MOST_LINES)
    }

    /// Each function that goes by this name or holds this hex position, however long it is.
    pub fn disassemble_named(&self, text: &str) -> Result<Vec<Disassembly>> {
        self.code_named(text)?.into_iter().map(|position| self.listing(position, usize::MAX)).collect()
    }

    fn listing(&self, position: u64, most_lines: usize) -> Result<Disassembly> {
        let functions = self.function_list();
        let loose = Function { position, ..Function::default() };
        let function = functions.holding(position).unwrap_or(&loose);
        let to_next = || functions.next_after(function.position).map_or(u64::MAX, |next| next - function.position);
        let size = match self.stub_at(position).filter(|_| function.size == 0) {
            Some((_, length)) => length as u64,
            None if function.size > 0 => function.size,
            None => to_next().min(UNSIZED_CODE),
        };
        let (lines, truncated) = self.lines(function.position, size, most_lines)?;
        Ok(Disassembly { function: self.function_row(function), lines, truncated })
    }

    /// The instructions in so many bytes, and whether there are more than `most_lines`.
    pub(super) fn lines(&self, position: u64, size: u64, most_lines: usize) -> Result<(Vec<CodeLine>, bool)> {
        const LONGEST_INSTRUCTION: usize = 16;
        let (elf, decoder) = (self.elf(), self.decoder()?);
        let start = self.place_at(position).filter(|&place| self.is_code(place));
        let Some((start, (_, stored))) = start.and_then(|start| Some((start, start.stored(elf)?))) else {
            return Err(Error::new(format!("there is no code at {position:#x}")));
        };
        let room = stored.len().min(most_lines.saturating_add(1).saturating_mul(LONGEST_INSTRUCTION));
        let mut code = &stored[..size.min(room as u64) as usize];
        let uses = decoder.uses(code, start.offset).into_iter().rev();
        let uses = uses.filter(|used| elf.is_object() || elf.load_at(Address(used.target)).is_some());
        let targets: BTreeMap<u64, u64> = uses.map(|used| (used.at, used.target)).collect();
        let (mut lines, mut place) = (Vec::new(), start);
        while !code.is_empty() && lines.len() < most_lines {
            let (length, text) = (decoder.disassemble)(code, place.offset);
            let bytes;
            (bytes, code) = code.split_at(length.clamp(1, code.len()));
            lines.push(self.code_line(place, bytes, text, targets.get(&place.offset).copied()));
            place.offset = place.offset.wrapping_add(bytes.len() as u64);
        }
        Ok((lines, !code.is_empty()))
    }

    pub(super) fn is_code(&self, place: Place) -> bool {
        let (elf, address) = (self.elf(), Address(place.offset));
        let section = place.section.map_or_else(|| elf.section_at(address), |index| elf.section(index));
        section.map_or_else(|| elf.can_call(address), |section| section.is_executable())
    }

    fn code_line(&self, place: Place, bytes: &[u8], text: String, target: Option<u64>) -> CodeLine {
        let end = Place { offset: place.offset.saturating_add(bytes.len() as u64), ..place };
        let relocation = self.map.between(place, end).first().copied();
        let target = match relocation {
            Some(id) => self.relocation_target(id),
            None => target.map(|offset| self.code_target(Place { offset, ..place })),
        };
        CodeLine {
            position: Hex(self.position(place)),
            file_offset: place.stored(self.elf()).map(|(offset, _)| offset.into()),
            bytes: bytes.to_vec(),
            text,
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

    pub(super) fn code_target(&self, place: Place) -> CodeTarget {
        let (functions, spot, position) = (self.function_list(), self.spot(place), self.position(place));
        let code = self.is_code(place).then_some(Hex(position));
        let start = self
            .function_names()
            .name(position)
            .map(|_| position)
            .or(functions.holding(position).map(|function| function.position));
        let slot = spot.address.and_then(|address| self.map.at(Address(address.0))).map(|(_, entry)| entry);
        let slot = slot.filter(|entry| matches!(self.map.class(entry), Class::GlobalData | Class::JumpSlot));
        let name = match (start.filter(|_| code.is_some()), slot) {
            (Some(start), _) if start == position => demangle(&self.function_name(start)).into_owned(),
            (Some(start), _) => format!("{}+{:#x}", demangle(&self.function_name(start)), position - start),
            (_, Some(entry)) => format!("{}@GOT", demangle(&self.name_of(self.symbol_id(entry)))),
            // An assembler's own labels, such as `.LC0`, say less than the text.
            _ if code.is_some() || spot.symbol.as_ref().is_some_and(|name| !name.starts_with(".L")) => {
                spot.label.clone()
            }
            _ => self.string_at(place).map_or_else(|| spot.label.clone(), quoted),
        };
        CodeTarget { name, spot: Some(spot), code }
    }
}
