//! New meanings for the bytes of an entry, which keeps its size.
//!
//! A scope that was one run of code may now be several, so `low_pc` and `high_pc` must become `ranges`. An
//! abbreviation says how the bytes of its entries are read, and changing it is enough:
//!
//! ```text
//! before   low_pc: addr     high_pc: data8
//! after    entry_pc: addr   ranges: sec_offset, filler: data4
//! ```
//!
//! A filler is an attribute from the vendors' range, which readers skip. Attributes that cannot be translated become
//! fillers too. So does the id in the header of a DWARF 5 skeleton, once it is behind the first entry's code.

use std::collections::BTreeMap;

use gimli::write::Writer;
use gimli::{
    Abbreviation, AttributeSpecification, DwAt, DwForm, Encoding, Format, Reader, SectionId, UnitHeader, UnitType,
};

use super::{Buffer, Failure, Slice, buffer};

/// Numbers that no vendor has taken. No two attributes of an entry may have the same.
const FILLERS: std::ops::Range<u16> = 0x3d00..0x3e00;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Kept,
    Ranges,
    EntryPc,
    Filler,
}

/// What becomes of each attribute.
pub fn fates(abbreviation: &Abbreviation, format: Format) -> Result<Vec<Fate>, Failure> {
    let attributes = abbreviation.attributes();
    let position = |name: DwAt| attributes.iter().position(|attribute| attribute.name() == name);
    let mut fates: Vec<Fate> =
        attributes.iter().map(|old| if is_untranslatable(old) { Fate::Filler } else { Fate::Kept }).collect();
    let (Some(low), Some(high)) = (position(gimli::DW_AT_low_pc), position(gimli::DW_AT_high_pc)) else {
        return Ok(fates);
    };
    let is_function = abbreviation.tag() == gimli::DW_TAG_subprogram && position(gimli::DW_AT_entry_pc).is_none();
    fates[low] = match abbreviation.tag() {
        // It is the base address of the unit's lists.
        gimli::DW_TAG_compile_unit | gimli::DW_TAG_partial_unit | gimli::DW_TAG_skeleton_unit => Fate::Kept,
        _ if is_function && attributes[low].form() == gimli::DW_FORM_addr => Fate::EntryPc,
        _ => Fate::Filler,
    };
    fates[high] = Fate::Filler;
    let holds_offset = |&index: &usize| fixed_size(attributes[index].form()) >= format.word_size();
    let host = [high, low].into_iter().find(holds_offset);
    fates[host.ok_or(Failure::Unsupported("an entry's addresses are too small to be replaced"))?] = Fate::Ranges;
    Ok(fates)
}

fn is_untranslatable(attribute: &AttributeSpecification) -> bool {
    match attribute.name() {
        // Views number the rows of the old line table. Split DWARF's other half keeps the old addresses.
        gimli::DW_AT_GNU_locviews | gimli::DW_AT_GNU_entry_view => true,
        gimli::DW_AT_dwo_name | gimli::DW_AT_GNU_dwo_name | gimli::DW_AT_GNU_dwo_id | gimli::DW_AT_start_scope => true,
        // As a constant, it counts from the start of the scope.
        gimli::DW_AT_entry_pc => attribute.form() != gimli::DW_FORM_addr,
        _ => false,
    }
}

/// The size of a form that `low_pc` or `high_pc` can have, or 0 if it is small or varies.
pub fn fixed_size(form: DwForm) -> u8 {
    match form {
        gimli::DW_FORM_addr | gimli::DW_FORM_data8 => 8,
        gimli::DW_FORM_data4 => 4,
        _ => 0,
    }
}

/// The form of an offset into another section.
fn offset_form(encoding: Encoding) -> DwForm {
    if encoding.version >= 4 { gimli::DW_FORM_sec_offset } else { plain_form(encoding.format) }
}

fn plain_form(format: Format) -> DwForm {
    if format == Format::Dwarf64 { gimli::DW_FORM_data8 } else { gimli::DW_FORM_data4 }
}

/// An abbreviation table, as far as entries use it.
pub struct Table {
    encoding: Encoding,
    is_of_skeletons: bool,
    used: BTreeMap<u64, (Abbreviation, Vec<Fate>)>,
    /// Where each unit's header points to it.
    references: Vec<(SectionId, usize)>,
}

impl Table {
    pub fn fates(&mut self, abbreviation: &Abbreviation) -> Result<&[Fate], Failure> {
        let code = abbreviation.code();
        if !self.used.contains_key(&code) {
            self.used.insert(code, (abbreviation.clone(), fates(abbreviation, self.encoding.format)?));
        }
        Ok(&self.used[&code].1)
    }

    fn write(&self, out: &mut Buffer) -> Result<(), Failure> {
        for (&code, (abbreviation, fates)) in &self.used {
            out.write_uleb128(code)?;
            let is_unit = matches!(abbreviation.tag(), gimli::DW_TAG_skeleton_unit | gimli::DW_TAG_compile_unit);
            out.write_uleb128(if is_unit { gimli::DW_TAG_compile_unit } else { abbreviation.tag() }.0.into())?;
            out.write_u8(abbreviation.has_children().into())?;
            let mut fillers = FILLERS.cycle().map(DwAt);
            let mut filler = || fillers.next().unwrap_or(DwAt(FILLERS.start));
            if is_unit && self.is_of_skeletons {
                write_attribute(out, filler(), gimli::DW_FORM_data8)?;
            }
            for (old, fate) in abbreviation.attributes().iter().zip(fates) {
                let (name, form) = match (fate, old.form()) {
                    (Fate::Kept, form) => (old.name(), form),
                    (Fate::Ranges, _) => (gimli::DW_AT_ranges, offset_form(self.encoding)),
                    (Fate::EntryPc, form) => (gimli::DW_AT_entry_pc, form),
                    (Fate::Filler, gimli::DW_FORM_sec_offset) => (filler(), plain_form(self.encoding.format)),
                    (Fate::Filler, gimli::DW_FORM_addr) => (filler(), gimli::DW_FORM_data8),
                    (Fate::Filler, gimli::DW_FORM_addrx) => (filler(), gimli::DW_FORM_udata),
                    (Fate::Filler, form) => (filler(), form),
                };
                write_attribute(out, name, form)?;
                if let Some(value) = old.implicit_const_value() {
                    out.write_sleb128(value)?;
                }
                if *fate == Fate::Ranges && fixed_size(old.form()) > self.encoding.format.word_size() {
                    write_attribute(out, filler(), gimli::DW_FORM_data4)?;
                }
            }
            out.write(&[0, 0])?;
        }
        Ok(out.write_u8(0)?)
    }
}

/// Gives a DWARF 5 skeleton the header of a full unit, which has no id. Any other unit is left alone.
pub fn unsplit(unit: &UnitHeader<Slice<'_>>, units: &mut Buffer) -> Result<(), Failure> {
    let UnitType::Skeleton(id) = unit.type_() else { return Ok(()) };
    let (start, mut entries) = (unit.offset().0, unit.range_from(unit.root_offset()..)?);
    let code = entries;
    entries.skip_leb128()?;
    let code = &code.slice()[..code.len() - entries.len()];
    let after_version = start + usize::from(unit.format().initial_length_size()) + 2;
    units.write_at(after_version, &[gimli::DW_UT_compile.0])?;
    let id = id.0.to_le_bytes();
    Ok(units.write_at(start + unit.root_offset().0 - id.len(), &[code, &id].concat())?)
}

fn write_attribute(out: &mut Buffer, name: DwAt, form: DwForm) -> Result<(), Failure> {
    out.write_uleb128(name.0.into())?;
    Ok(out.write_uleb128(form.0.into())?)
}

/// The tables by old offset, version, size of offsets, and whether skeletons use them.
#[derive(Default)]
pub struct Abbreviations(BTreeMap<(usize, u16, u8, bool), Table>);

impl Abbreviations {
    /// The unit's table. Call it once for each unit.
    pub fn of(&mut self, unit: &UnitHeader<Slice<'_>>) -> &mut Table {
        let (encoding, is_of_skeletons) = (unit.encoding(), matches!(unit.type_(), UnitType::Skeleton(_)));
        let key = (unit.debug_abbrev_offset().0, encoding.version, encoding.format.word_size(), is_of_skeletons);
        let table = self.0.entry(key).or_insert_with(|| Table {
            encoding,
            is_of_skeletons,
            used: BTreeMap::new(),
            references: Vec::new(),
        });
        // The length, the version and, from version 5 on, the unit's type and its size of addresses.
        let before = usize::from(encoding.format.initial_length_size()) + if encoding.version >= 5 { 4 } else { 2 };
        table.references.push((unit.section(), unit.offset().0 + before));
        table
    }

    /// Makes `.debug_abbrev`, and points the units at it.
    pub fn write(&self, info: &mut Buffer, types: &mut Buffer) -> Result<Buffer, Failure> {
        let mut out = buffer();
        for table in self.0.values() {
            for &(section, position) in &table.references {
                let units = if section == SectionId::DebugTypes { &mut *types } else { &mut *info };
                units.write_udata_at(position, out.len() as u64, table.encoding.format.word_size())?;
            }
            table.write(&mut out)?;
        }
        Ok(out)
    }
}
