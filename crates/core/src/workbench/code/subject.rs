//! What a user means by a name, a number or a piece of text: a function, a variable, an import, a slot or a string.

use std::ops::Range;

use bolt_web_analysis::plt_stubs;
use bolt_web_elf::{Address, Place, Section, abi};
use bolt_web_profile::demangle;

use crate::workbench::Workbench;
use crate::workbench::names::{SymbolId, symbol_place};
use crate::{Error, Hex, Result};

const LONGEST_STRING: usize = 4096;
const LONGEST_QUOTE: usize = 60;
const MOST_STRINGS: usize = 1000;

#[derive(Default)]
pub(super) struct Subject {
    pub name: String,
    /// Positions. Only a function's first byte counts, as the others are named by its own branches.
    pub ranges: Vec<Range<u64>>,
    pub symbols: Vec<SymbolId>,
}

impl Workbench<'_> {
    pub(super) fn subject(&self, text: &str) -> Result<Subject> {
        let name = without_stub_suffix(text.trim());
        let symbols = if name.starts_with("0x") { Vec::new() } else { self.symbols_named(name) };
        if let Some(&first) = symbols.first() {
            let ranges = symbols.iter().map(|&id| self.extent(id)).collect::<Result<Vec<_>>>()?;
            let is_overloaded = symbols.iter().any(|&id| self.name_of(id) != self.name_of(first));
            let name = if is_overloaded { name.to_owned() } else { demangle(&self.name_of(first)).into_owned() };
            return Ok(Subject { name, ranges: ranges.into_iter().flatten().collect(), symbols });
        }
        let functions = if name.starts_with("0x") { Vec::new() } else { self.functions_called(name) };
        if !functions.is_empty() {
            let ranges = functions.into_iter().map(|start| start..start.saturating_add(1)).collect();
            return Ok(Subject { name: name.to_owned(), ranges, symbols });
        }
        let at_number = number(name).and_then(|position| self.subject_at(position));
        at_number.or_else(|| self.strings_holding(text)).ok_or_else(|| {
            Error::new(format!("{text} is not a symbol of this file, an address in it, or part of one of its strings"))
        })
    }

    /// The positions of the code that goes by a name or a number.
    pub(super) fn code_named(&self, text: &str) -> Result<Vec<u64>> {
        let (elf, text) = (self.elf(), text.trim());
        let name = without_stub_suffix(text);
        let symbols = self.symbols_named(name);
        let places = symbols.iter().filter_map(|&id| symbol_place(elf, &self.symbol(id)?));
        let mut positions: Vec<u64> = match name == text {
            true => places.filter(|&place| self.is_code(place)).map(|place| self.position(place)).collect(),
            false => plt_stubs(elf).into_iter().filter(|stub| stub.1 == name.as_bytes()).map(|stub| stub.0).collect(),
        };
        if symbols.is_empty() {
            positions.extend(if text.starts_with("0x") { Vec::new() } else { self.functions_called(text) });
            positions.extend(number(text).filter(|_| positions.is_empty()));
        }
        positions.sort_unstable();
        positions.dedup();
        match symbols.first().map(|&id| self.symbol(id).is_some_and(|symbol| symbol.is_defined())) {
            _ if !positions.is_empty() => Ok(positions),
            Some(true) => Err(Error::new(format!("{text} is not code"))),
            Some(false) => Err(Error::new(format!("{text} is an import: its code is in another file"))),
            None => Err(Error::new(format!("no function is called {text}; a hex address will do too"))),
        }
    }

    /// `None` for an import.
    fn extent(&self, id: SymbolId) -> Result<Option<Range<u64>>> {
        let elf = self.elf();
        let Some((symbol, place)) = self.symbol(id).and_then(|it| Some((it, symbol_place(elf, &it)?))) else {
            return Ok(None);
        };
        if symbol.kind == abi::STT_TLS && !elf.is_object() {
            return Err(Error::new("a thread's variable has no address, so only an object file shows what uses it"));
        }
        let start = self.position(place);
        Ok(Some(start..start.saturating_add(if self.is_code(place) { 1 } else { symbol.size.max(1) })))
    }

    /// The variable, slot or string that holds a byte, or else that byte alone.
    fn subject_at(&self, position: u64) -> Option<Subject> {
        let elf = self.elf();
        let position = self.stub_at(position).map_or(position, |(slot, _)| slot);
        let place = self.place_at(position).filter(|_| elf.is_object() || elf.load_at(Address(position)).is_some())?;
        let word = elf.format.word_size() as u64;
        let variable = self.labels().at(place).filter(|&(id, _)| self.symbol(id).is_some_and(|it| it.size > 0));
        let range = match variable {
            _ if self.is_code(place) => None,
            _ if self.is_in_got(position) => {
                Some(position - position % word).map(|slot| slot..slot.saturating_add(word))
            }
            Some((id, _)) => self.extent(id).ok()?,
            None => self.string_around(position),
        };
        let range = range.unwrap_or(position..position.saturating_add(1));
        let name = self.code_target(self.place_at(range.start)?).name;
        Some(Subject { name, ranges: vec![range], symbols: Vec::new() })
    }

    fn strings_holding(&self, text: &str) -> Option<Subject> {
        let elf = self.elf();
        let needle = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text);
        let areas = self.data_areas().into_iter().filter(|_| !needle.is_empty());
        let hits = areas.flat_map(|(start, bytes)| {
            memchr::memmem::find_iter(bytes, needle).map(move |at| start.saturating_add(at as u64))
        });
        let mut ranges: Vec<Range<u64>> = hits.take(MOST_STRINGS).filter_map(|at| self.string_around(at)).collect();
        ranges.dedup();
        let name = match &ranges[..] {
            [] => return None,
            [only] => quoted(self.place_at(only.start)?.stored(elf)?.1.get(..(only.end - only.start) as usize)?),
            all => format!("{} strings that hold {}", all.len(), quoted(needle.as_bytes())),
        };
        Some(Subject { name, ranges, symbols: Vec::new() })
    }

    /// The program's own data, each part with its position. The loader's and the unwinder's tables are left out.
    pub(super) fn data_areas(&self) -> Vec<(u64, &[u8])> {
        let elf = self.elf();
        if elf.sections.is_empty() {
            return elf.loads().map(|load| (load.address.0, elf.segment_bytes(load))).collect();
        }
        let start = |section: &Section<'_>| if elf.is_object() { section.offset.0 } else { section.address.0 };
        let mut room = elf.data.len() as u64;
        let sections = elf.sections.iter().filter(|section| is_data(section));
        let sections =
            sections.take_while(|section| room.checked_sub(section.file_size()).map(|rest| room = rest).is_some());
        sections.map(|section| (start(section), elf.section_bytes(section))).collect()
    }

    /// The text from `place` up to a NUL, if it is read-only and reads as text.
    pub(super) fn string_at(&self, place: Place) -> Option<&[u8]> {
        let elf = self.elf();
        let section = place.section.map_or_else(|| elf.section_at(Address(place.offset)), |index| elf.section(index));
        let is_writable = section.is_some_and(|section| section.has_flag(abi::SHF_WRITE) || !is_data(section));
        let bytes = place.stored(elf).filter(|_| !is_writable)?.1;
        let text = &bytes[..bytes.iter().take(LONGEST_STRING).position(|&byte| !is_text(byte))?];
        (text.len() >= 2 && bytes[text.len()] == 0 && str::from_utf8(text).is_ok()).then_some(text)
    }

    fn string_around(&self, position: u64) -> Option<Range<u64>> {
        let (elf, place) = (self.elf(), self.place_at(position)?);
        let (offset, after) = place.stored(elf)?;
        let length = after.iter().take(LONGEST_STRING).position(|&byte| !is_text(byte)).filter(|&length| length > 0)?;
        let section = place.section.map_or_else(|| elf.section_at(Address(position)), |index| elf.section(index));
        let before = elf.data.get(section.map_or(0, |section| section.offset.0) as usize..offset.0 as usize)?;
        let lead = before.iter().rev().take(LONGEST_STRING).take_while(|&&byte| is_text(byte)).count();
        (after[length] == 0).then_some(position.checked_sub(lead as u64)?..position.checked_add(length as u64)?)
    }
}

pub(super) fn is_data(section: &Section<'_>) -> bool {
    let kinds = [abi::SHT_PROGBITS, abi::SHT_INIT_ARRAY, abi::SHT_FINI_ARRAY, abi::SHT_PREINIT_ARRAY];
    section.is_allocated()
        && !section.is_executable()
        && kinds.contains(&section.kind)
        && !section.name.starts_with(b".eh_frame")
}

fn is_text(byte: u8) -> bool {
    !byte.is_ascii_control() || b"\t\n\r\x1b".contains(&byte)
}

pub(super) fn quoted(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text);
    let start: String = text.chars().take(LONGEST_QUOTE).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

/// A function that has no name goes by `sub_` and its position.
fn number(text: &str) -> Option<u64> {
    Hex::typed(text.strip_prefix("sub_").unwrap_or(text)).map(|number| number.0)
}

fn without_stub_suffix(name: &str) -> &str {
    ["@PLT", "@plt", "@GOT"].into_iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}
