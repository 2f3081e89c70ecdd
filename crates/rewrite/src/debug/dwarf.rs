//! DWARF for moved code.
//!
//! Most of DWARF is types and names, tied together by offsets into `.debug_info`: from other entries, from within
//! location expressions, from name indexes and from `dwz`'s shared files. We keep all of that true by not moving a
//! byte. Entries are patched where they are (`units.rs`), helped by abbreviations that give the same bytes another
//! meaning (`forms.rs`). Only the sections that consist of addresses are written anew: line tables (`lines.rs`),
//! range and location lists (`lists.rs`), and the index of units by address.
//!
//! With `-gsplit-dwarf` the file has only a skeleton of each unit, and the rest is in `.dwo` files, which give sizes and
//! offsets of the old code. So each skeleton becomes a unit that stands alone, with the lines and no link.

use std::borrow::Cow;
use std::ops::Range;

use bolt_web_elf::Elf;
use bolt_web_elf::extend::Unloaded;
use bolt_web_profile::{DwarfUse, survey_dwarf};
use gimli::write::Writer;
use gimli::{DwarfSections, Encoding, LittleEndian, RunTimeEndian, SectionId, UnitType};
use rustc_hash::FxHashMap;

use super::forms::Abbreviations;
use super::lists::ListSections;
use super::{Buffer, Failure, Slice, Translator, buffer, units};
use crate::Warning;

/// Sections that hold no address of code.
const STILL_TRUE: [&str; 7] = [
    ".debug_str",
    ".debug_str_offsets",
    ".debug_line_str",
    ".debug_macinfo",
    ".debug_gdb_scripts",
    ".debug_sup",
    ".gnu_debugaltlink",
];

/// Nor do these, but they may list entries of `.dwo` files.
const NAME_INDEXES: [&str; 5] =
    [".debug_names", ".debug_pubnames", ".debug_pubtypes", ".debug_gnu_pubnames", ".debug_gnu_pubtypes"];

/// The new sections, but for those that hold units.
pub struct Output {
    pub abbreviations: Abbreviations,
    pub lists: ListSections,
    pub lines: Buffer,
    /// The new offset of each old line table. Type units share their compile unit's.
    pub line_offsets: FxHashMap<usize, usize>,
    pub address_index: Buffer,
    /// Patched copies.
    pub addresses: Buffer,
    pub macros: Buffer,
}

fn load<'a>(elf: &Elf<'a>, id: SectionId) -> Result<Cow<'a, [u8]>, Failure> {
    Ok(elf.debug_section(id.name()).map(|section| elf.section_contents(section)).transpose()?.unwrap_or_default())
}

pub fn translate(translator: &Translator, elf: &Elf<'_>, out: &mut Unloaded) -> Result<Option<Warning>, Failure> {
    if !elf.has_dwarf() {
        return Ok(None);
    }
    // Names are not needed, and are much of what there is to decompress.
    let is_names = |id: SectionId| STILL_TRUE.contains(&id.name()) || NAME_INDEXES.contains(&id.name());
    let sections = DwarfSections::load(|id| if is_names(id) { Ok(Cow::default()) } else { load(elf, id) })?;
    let mut dwarf = sections.borrow(|section| Slice::new(section, LittleEndian));
    [dwarf.abbreviations_cache, _] =
        survey_dwarf((&sections, None), RunTimeEndian::Little, elf.data.len(), DwarfUse::Translation)?;
    let mut output = Output {
        abbreviations: Abbreviations::default(),
        lists: ListSections::default(),
        lines: buffer(),
        line_offsets: FxHashMap::default(),
        address_index: buffer(),
        addresses: copy_of(&dwarf.debug_addr)?,
        macros: copy_of(&dwarf.debug_macro)?,
    };

    let (mut info, mut types) = (copy_of(&dwarf.debug_info)?, copy_of(&dwarf.debug_types)?);
    let mut headers = dwarf.units().chain(dwarf.type_units()).collect::<Result<Vec<_>, _>>()?;
    // A line table must be translated with the unit whose code it describes.
    headers.sort_by_key(|header| matches!(header.type_(), UnitType::Type { .. }));
    let mut is_split = false;
    for header in headers {
        let section = if header.section() == SectionId::DebugTypes { &mut types } else { &mut info };
        let unit = dwarf.unit(header)?;
        is_split |= unit.dwo_id.is_some();
        units::translate(unit.unit_ref(&dwarf), translator, section, &mut output)?;
    }
    let abbreviations = output.abbreviations.write(&mut info, &mut types)?;

    let rewritten = [
        (SectionId::DebugInfo, info),
        (SectionId::DebugTypes, types),
        (SectionId::DebugAbbrev, abbreviations),
        (SectionId::DebugLine, output.lines),
        (SectionId::DebugAranges, output.address_index),
        (SectionId::DebugAddr, output.addresses),
        (SectionId::DebugMacro, output.macros),
    ];
    for (id, contents) in rewritten.into_iter().chain(output.lists.into_sections()) {
        if contents.len() > 0 {
            out.set(id.name(), contents.into_vec());
        }
    }
    STILL_TRUE.iter().chain(NAME_INDEXES.iter().filter(|_| !is_split)).for_each(|name| out.keep(name));
    Ok(is_split.then_some(Warning::SplitDwarfCutLoose))
}

fn copy_of<'a>(section: &impl gimli::Section<Slice<'a>>) -> Result<Buffer, Failure> {
    let mut copy = buffer();
    copy.write(section.reader().slice())?;
    Ok(copy)
}

/// Writes what `contents` does, behind its length.
pub fn with_length(
    out: &mut Buffer,
    encoding: Encoding,
    contents: impl FnOnce(&mut Buffer) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let length = out.write_initial_length(encoding.format)?;
    let start = out.len();
    contents(out)?;
    Ok(out.write_initial_length_at(length, (out.len() - start) as u64, encoding.format)?)
}

/// Adds a unit's code to `.debug_aranges`.
pub fn index_unit(out: &mut Buffer, encoding: Encoding, unit: usize, ranges: &[Range<u64>]) -> Result<(), Failure> {
    const VERSION: u16 = 2;
    let start = out.len();
    with_length(out, encoding, |out| {
        out.write_u16(VERSION)?;
        out.write_udata(unit as u64, encoding.format.word_size())?;
        out.write(&[encoding.address_size, 0])?;
        while !(out.len() - start).is_multiple_of(2 * usize::from(encoding.address_size)) {
            out.write_u8(0)?;
        }
        for range in ranges.iter().chain([&(0..0)]) {
            out.write_udata(range.start, encoding.address_size)?;
            out.write_udata(range.end - range.start, encoding.address_size)?;
        }
        Ok(())
    })
}
