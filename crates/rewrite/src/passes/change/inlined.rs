//! Where a function's code was put into its callers, which a change to the function itself does not reach.

use std::collections::{BTreeMap, BTreeSet};

use bolt_web_elf::Elf;
use bolt_web_profile::{DwarfUse, demangle, survey_dwarf};
use gimli::{AttributeValue, DwarfSections, EndianSlice, LittleEndian, RunTimeEndian, UnitOffset};

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// An inlined call names an abstract function, which may name a declaration.
const MOST_LINKS: usize = 4;

/// For those of the `wanted` symbols that DWARF shows inlined, the functions that hold their code. Damaged DWARF gives
/// fewer answers.
pub(super) fn holders(elf: &Elf<'_>, wanted: &BTreeSet<&str>) -> BTreeMap<String, BTreeSet<String>> {
    let mut found = BTreeMap::new();
    if elf.has_dwarf() && !wanted.is_empty() {
        search(elf, wanted, &mut found);
    }
    found
}

fn search(elf: &Elf<'_>, wanted: &BTreeSet<&str>, found: &mut BTreeMap<String, BTreeSet<String>>) -> Option<()> {
    let contents = |name| elf.debug_section(name).map(|section| elf.section_contents(section)).transpose();
    let sections = DwarfSections::load(|id| contents(id.name()).map(Option::unwrap_or_default)).ok()?;
    let mut dwarf = sections.borrow(|section| Slice::new(section, LittleEndian));
    [dwarf.abbreviations_cache, _] =
        survey_dwarf((&sections, None), RunTimeEndian::Little, elf.data.len(), DwarfUse::Lookup).ok()?;
    let mut headers = dwarf.units();
    let units: Vec<_> = std::iter::from_fn(|| dwarf.unit(headers.next().ok()??).ok()).collect();
    for (index, unit) in units.iter().enumerate() {
        let (mut entries, mut holder) = (unit.entries(), None);
        while let Some(entry) = entries.next_dfs().ok()? {
            match entry.tag() {
                gimli::DW_TAG_subprogram if entry.attr(gimli::DW_AT_declaration).is_none() => {
                    holder = Some(entry.offset())
                }
                gimli::DW_TAG_inlined_subroutine => {
                    let name = |offset| name_of(&dwarf, &units, (index, offset));
                    if let Some(callee) = name(entry.offset()).filter(|callee| wanted.contains(callee)) {
                        let holder = holder.and_then(name).map_or("a function with no name".into(), demangle);
                        found.entry(callee.into()).or_default().insert(holder.into_owned());
                    }
                }
                _ => {}
            }
        }
    }
    Some(())
}

/// That of its symbol, if the entry or one that it refers to says; else the one in the source.
fn name_of<'a>(
    dwarf: &gimli::Dwarf<Slice<'a>>,
    units: &[gimli::Unit<Slice<'a>>],
    (mut index, mut offset): (usize, UnitOffset),
) -> Option<&'a str> {
    let mut plain = None;
    for _ in 0..MOST_LINKS {
        let entry = units[index].entry(offset).ok()?;
        let text = |name| str::from_utf8(dwarf.attr_string(&units[index], entry.attr_value(name)?).ok()?.slice()).ok();
        if let Some(symbol) = text(gimli::DW_AT_linkage_name).or_else(|| text(gimli::DW_AT_MIPS_linkage_name)) {
            return Some(symbol);
        }
        plain = plain.or(text(gimli::DW_AT_name));
        match entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification)) {
            Some(AttributeValue::UnitRef(other)) => offset = other,
            Some(AttributeValue::DebugInfoRef(other)) => {
                index = units.partition_point(|unit| unit.header.debug_info_offset() <= Some(other)).checked_sub(1)?;
                offset = other.to_unit_offset(&units[index].header)?;
            }
            _ => break,
        }
    }
    plain
}
