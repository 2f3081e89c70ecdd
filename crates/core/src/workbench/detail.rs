//! One relocation in full.

use bolt_web_elf::{Class, Field, Place, RelocationId};
use serde::Serialize;

use super::formula::Formula;
use super::{FormulaTerm, RelocationRow, Selector, Spot, Workbench};
use crate::{Error, Hex, Result, SignedHex};

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct RelocationDetail {
    pub row: RelocationRow,
    /// How an edit names this entry.
    pub selector: Selector,
    /// Where it applies.
    pub place: Spot,
    /// What the file stores there, with the edits.
    pub bytes: Vec<u8>,
    /// The instruction that those bytes are part of.
    pub instruction: Option<String>,
    /// Where its own record is, in a table whose records have one size.
    pub record_offset: Option<Hex>,
    /// Whether the addend is kept at the place, and not in the record.
    pub implicit_addend: bool,
    pub info: RelocationTypeInfo,
    /// The formula with its known terms filled in: `0x1139 + (-0x4) - 0x1160`.
    pub filled_in: String,
    pub terms: Vec<FormulaTerm>,
    /// Absent when only the linker or the loader can know it.
    pub result: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct RelocationTypeInfo {
    pub name: String,
    pub number: u32,
    /// Such as `S + A - P`; empty for markers and for types that are not described.
    pub formula: &'static str,
    /// How many bytes it changes.
    pub width: u8,
    pub in_instruction: bool,
    /// The lowest and highest value that it can store, unless any will do.
    pub range: Option<(SignedHex, SignedHex)>,
    pub uses_symbol: bool,
    pub uses_addend: bool,
    /// Whether a loader applies it.
    pub for_loader: bool,
}

impl Workbench<'_> {
    pub fn relocation(&self, id: u32) -> Result<RelocationDetail> {
        let (elf, id) = (self.elf(), RelocationId(id));
        let entry =
            self.map.get(id).filter(|entry| !entry.removed).ok_or_else(|| Error::new("there is no such relocation"))?;
        let (place, table, info) = (self.map.place(entry), self.map.table_of(entry), self.type_info(entry.kind));
        let formula = Formula { elf, map: &self.map, entry };
        let stored =
            place.stored(elf).map(|(offset, bytes)| self.hex(offset.into(), bytes.len().min(info.width.into())).bytes);
        Ok(RelocationDetail {
            row: self.row(id),
            selector: self.selector(id),
            place: self.spot(place),
            bytes: stored.unwrap_or_default(),
            instruction: self.instruction_at(place),
            record_offset: self.record(id).map(|(offset, _)| offset.into()),
            implicit_addend: !table.encoding.has_addends(),
            info,
            filled_in: formula.filled_in(),
            terms: formula.terms(),
            result: formula.result().map(|value| formula.show(value)),
        })
    }

    /// Every type of the file's machine.
    pub fn relocation_types(&self) -> Vec<RelocationTypeInfo> {
        self.map.types.all().map(|(kind, _)| self.type_info(kind)).collect()
    }

    fn type_info(&self, kind: bolt_web_elf::abi::RelocationType) -> RelocationTypeInfo {
        let description = self.map.types.describe(kind);
        RelocationTypeInfo {
            name: self.map.types.name(kind).into_owned(),
            number: kind.0,
            formula: description.formula,
            width: description.width,
            in_instruction: description.field == Field::Instruction,
            range: description.range().map(|range| (SignedHex(*range.start()), SignedHex(*range.end()))),
            uses_symbol: description.uses_symbol(),
            uses_addend: description.uses_addend(),
            for_loader: !matches!(description.class, Class::Linker | Class::Unknown),
        }
    }

    /// Decodes from the start of the function, or else of the section, as instructions may vary in length.
    fn instruction_at(&self, place: Place) -> Option<String> {
        const LONGEST_SEARCH: u64 = 1 << 18;
        let elf = self.elf();
        let disassemble = self.decoder().ok()?.disassemble;
        let place = super::names::canonical(elf, place);
        let section = place
            .section
            .map_or_else(|| elf.section_at(bolt_web_elf::Address(place.offset)), |index| elf.section(index));
        let section = section.filter(|section| section.is_executable())?;
        let in_section = place.offset - if place.section.is_none() { section.address.0 } else { 0 };
        let distance = Some(self.labels().at(place).map_or(in_section, |(_, delta)| delta))
            .filter(|&distance| distance < LONGEST_SEARCH)?;
        let mut position = place.offset - distance;
        let mut code = Place { offset: position, ..place }.stored(elf)?.1;
        loop {
            let (size, instruction) = disassemble(code, position);
            code = code.get(size.max(1)..)?;
            position = position.checked_add(size.max(1) as u64)?;
            if position > place.offset {
                return Some(instruction);
            }
        }
    }
}
