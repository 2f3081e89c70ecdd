//! Bounds the work of reading DWARF, before a report or a rewrite does it.
//!
//! DWARF is small because its parts are shared: entries share an abbreviation, a list or a name, units a line table,
//! and files a directory. Readers pay for a part at each use, so their work can be the square of the file's size. The
//! survey adds up the size of each part at each use, and refuses DWARF whose total is out of proportion.
//!
//! A *step* is about one byte parsed, and the weights below allow for what a reader keeps in memory. Damage ends the
//! walk of a unit or a list, as it does for the readers, and is theirs to report.

use std::cell::Cell;
use std::collections::hash_map::Entry;
use std::ops::Deref;

use bolt_web_elf::Error;
use gimli::{
    AbbreviationsCache, AttributeSpecification, AttributeValue, DwTag, DwarfSections, LineInstruction, RawLocListEntry,
    Reader, RunTimeEndian, Section, UnitOffset, UnitType,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Slice, walk_abbreviations};

/// The budget is this many steps for each byte of DWARF, and some to spare.
const STEPS_PER_BYTE: u64 = 64;
const SPARE_STEPS: u64 = 4 << 20;
/// Compressed DWARF earns steps for no more than this many times the size of its files.
const HIGHEST_RATIO: u64 = 8;

const ABBREVIATION_BYTE: u64 = 16;
const ATTRIBUTE: u64 = 8;
const LINE_TABLE_BYTE: u64 = 8;
const FILE_ENTRY: u64 = 4;
const PATH: u64 = 64;
const LIST_ENTRY: u64 = 32;
const EXPRESSION_BYTE: u64 = 4;
const LIST_INDEX: u64 = 8;
/// Strings are only searched for their end.
const STRING_BYTES_PER_STEP: u64 = 8;

/// A report walks up from an inlined call to its function.
const DEEPEST_NESTING: isize = 1000;
/// How many references are followed in search of a name.
pub(super) const LONGEST_CHAIN: usize = 16;
/// A report compares paths at each row of a line table.
const LONGEST_PATH: usize = 16 << 10;

type Dwarf<'a> = gimli::Dwarf<Slice<'a>>;
type Unit<'a> = gimli::Unit<Slice<'a>>;
type UnitRef<'u, 'a> = gimli::UnitRef<'u, Slice<'a>>;
type Value<'a> = AttributeValue<Slice<'a>>;

/// What the DWARF will be read for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DwarfUse {
    /// By a report, which passes over type units and keeps each other unit's line table.
    Lookup,
    /// By the rewriter, which writes each line table once, and a list for each entry that has one.
    Translation,
}

/// Refuses DWARF that is past the budget. Otherwise gives the abbreviations of the file and of its supplement, which
/// the reader must use, as each table is charged only once. `stored_size` is that of the files.
pub fn survey_dwarf<T: Deref<Target = [u8]>>(
    (sections, supplement): (&DwarfSections<T>, Option<&DwarfSections<T>>),
    order: RunTimeEndian,
    stored_size: usize,
    purpose: DwarfUse,
) -> Result<[AbbreviationsCache; 2], Error> {
    let mut size = 0;
    let dwarf = sections.borrow_with_sup(supplement, |section| {
        size += section.len() as u64;
        Slice::new(section, order)
    });
    let left = Cell::new(STEPS_PER_BYTE * size.min(HIGHEST_RATIO * stored_size as u64) + SPARE_STEPS);
    let files = || [&dwarf].into_iter().chain(dwarf.sup());
    let strings = files().flat_map(|file| [file.debug_str.reader(), file.debug_line_str.reader()]);
    let longest_string = strings.flat_map(|it| it.slice().split(|&byte| byte == 0)).map(<[u8]>::len).max().unwrap_or(0);
    let mut survey = Survey { purpose, left, longest_string, files: Vec::new() };
    let mut caches: [AbbreviationsCache; 2] = Default::default();
    for (file, cache) in files().zip(&mut caches) {
        survey.files.push((file, survey.open_units(file, cache)?));
    }
    (0..survey.files[0].1.len()).try_for_each(|unit| survey.entries(unit))?;
    Ok(caches)
}

struct Survey<'s, 'a> {
    purpose: DwarfUse,
    /// Of the budget.
    left: Cell<u64>,
    /// What a string that cannot be read may have cost.
    longest_string: usize,
    /// The main file and any supplement, each with its units in order.
    files: Vec<(&'s Dwarf<'a>, Vec<Unit<'a>>)>,
}

/// An entry, by the indices of its file and unit.
type Place = (usize, usize, UnitOffset);

impl<'a> Survey<'_, 'a> {
    fn spend(&self, steps: u64, what: &str) -> Result<(), Error> {
        self.left.get().checked_sub(steps).map(|left| self.left.set(left)).ok_or_else(|| {
            Error::Limit(format!(
                "its DWARF uses the same {what} so often that it adds up to over {STEPS_PER_BYTE} times its size"
            ))
        })
    }

    fn spend_on_string(&self, length: usize) -> Result<(), Error> {
        self.spend(length as u64 / STRING_BYTES_PER_STEP, "names")
    }

    fn length(&self, unit: UnitRef<'_, 'a>, name: Value<'a>) -> Result<usize, Error> {
        let length = unit.attr_string(name).map(|name| name.len());
        self.spend_on_string(length.unwrap_or(self.longest_string)).map(|()| length.unwrap_or(0))
    }

    fn open_units(&self, dwarf: &Dwarf<'a>, cache: &mut AbbreviationsCache) -> Result<Vec<Unit<'a>>, Error> {
        let (mut units, mut tables, mut translated) = (Vec::new(), FxHashMap::default(), FxHashSet::default());
        for header in dwarf.units().map_while(Result::ok).chain(dwarf.type_units().map_while(Result::ok)) {
            let is_type = matches!(header.type_(), UnitType::Type { .. } | UnitType::SplitType { .. });
            if is_type && self.purpose == DwarfUse::Lookup {
                continue;
            }
            let offset = header.debug_abbrev_offset();
            if let Entry::Vacant(vacant) = tables.entry(offset.0) {
                let size = walk_abbreviations(dwarf.debug_abbrev.reader(), offset.0, |_, _| ()) - offset.0;
                self.spend(size as u64 * ABBREVIATION_BYTE, "abbreviations")?;
                let Ok(table) = dwarf.abbreviations(&header) else { continue };
                cache.set::<Slice<'_>>(offset, table.clone());
                vacant.insert(table);
            }

            let table = &tables[&offset.0];
            let Ok(mut entries) = header.entries_raw(table, None) else { continue };
            let root = std::iter::from_fn(|| entries.read_abbreviation().ok()).flatten().next();
            let root = root.map_or(&[][..], |root| root.attributes());
            self.spend(root.len() as u64 * ATTRIBUTE, "attributes")?;
            let Ok(mut unit) = Unit::new_with_abbreviations(dwarf, header, table.clone()) else {
                // The damage may lie at the very end of its line table.
                let values = root.iter().map_while(|&it| Some(entries.read_attribute(it).ok()?.value()));
                self.spend(values.filter_map(|value| line_table_size(dwarf, value)).sum(), "line tables")?;
                self.spend_on_string(self.longest_string)?;
                continue;
            };
            unit.name.iter().chain(&unit.comp_dir).try_for_each(|name| self.spend_on_string(name.len()))?;
            if let Some(program) = unit.line_program.take() {
                let lines = program.header();
                let names = (lines.file_names().len() + lines.include_directories().len()) as u64;
                self.spend(names * FILE_ENTRY + lines.header_length() as u64 / STRING_BYTES_PER_STEP, "line tables")?;
                if self.purpose == DwarfUse::Lookup || translated.insert(lines.offset().0) {
                    self.spend(lines.unit_length() as u64 * LINE_TABLE_BYTE, "line tables")?;
                }
                if self.purpose == DwarfUse::Lookup {
                    self.paths(unit.unit_ref(dwarf), lines)?;
                }
            }
            units.push(unit);
        }
        Ok(units)
    }

    /// A report spells out the whole path of each file.
    fn paths(&self, unit: UnitRef<'_, 'a>, lines: &gimli::LineProgramHeader<Slice<'a>>) -> Result<(), Error> {
        let length = |name| self.length(unit, name);
        let path = |file: &gimli::FileEntry<Slice<'a>>| {
            let directory = file.directory(lines).filter(|_| file.directory_index() != 0).map_or(Ok(0), length)?;
            match unit.comp_dir.map_or(0, |root| root.len()) + directory + length(file.path_name())? {
                whole @ ..=LONGEST_PATH => self.spend(PATH + whole as u64, "paths"),
                _ => Err(Error::Limit(format!("its DWARF has a path of more than {} KB", LONGEST_PATH >> 10))),
            }
        };
        lines.file_names().iter().try_for_each(path)?;
        // Before version 5, the unit's own name is a file, and the program may add more.
        if lines.version() < 5 {
            lines.file(0).map_or(Ok(()), path)?;
            let mut instructions = lines.instructions();
            while let Ok(Some(instruction)) = instructions.next_instruction(lines) {
                if let LineInstruction::DefineFile(file) = instruction {
                    path(&file)?;
                }
            }
        }
        Ok(())
    }

    fn unit(&self, file: usize, index: usize) -> UnitRef<'_, 'a> {
        let (dwarf, units) = &self.files[file];
        units[index].unit_ref(dwarf)
    }

    fn entries(&self, index: usize) -> Result<(), Error> {
        let unit = self.unit(0, index);
        let Ok(mut entries) = unit.entries_raw(None) else { return Ok(()) };
        let (mut names, mut highest_index) = (FxHashMap::default(), 0);
        while let (depth, Ok(abbreviation)) = (entries.next_depth(), entries.read_abbreviation()) {
            let Some(abbreviation) = abbreviation else { continue };
            let (tag, attributes) = (abbreviation.tag(), abbreviation.attributes());
            let (mut fields, is_whole) = (entries.clone(), entries.skip_attributes(attributes).is_ok());
            if self.purpose == DwarfUse::Lookup && depth > DEEPEST_NESTING {
                return Err(Error::Limit(format!("its DWARF nests more than {DEEPEST_NESTING} entries deep")));
            }
            self.spend(attributes.len() as u64 * ATTRIBUTE, "attributes")?;

            let mut passed = 0;
            for (position, &attribute) in attributes.iter().enumerate().filter(|(_, it)| self.is_followed(tag, it)) {
                let skipped =
                    fields.skip_attributes(&attributes[std::mem::replace(&mut passed, position + 1)..position]);
                let Ok(attribute) = skipped.and_then(|()| fields.read_attribute(attribute)) else { break };
                let value = attribute.value();
                match attribute.name() {
                    _ if self.purpose == DwarfUse::Translation => self.list(unit, &value, &mut highest_index)?,
                    name if is_name(name) => self.length(unit, value).map(drop)?,
                    name if is_origin(name) => self.origins(index, &value, &mut names)?,
                    _ => self.list(unit, &value, &mut highest_index)?,
                }
            }
            if !is_whole {
                break;
            }
        }
        Ok(())
    }

    /// Whether the reader may go where an attribute points.
    fn is_followed(&self, tag: DwTag, attribute: &AttributeSpecification) -> bool {
        let name = attribute.name();
        match self.purpose {
            DwarfUse::Lookup if matches!(tag, gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine) => {
                name == gimli::DW_AT_ranges || is_name(name) || is_origin(name)
            }
            DwarfUse::Lookup => name == gimli::DW_AT_ranges,
            DwarfUse::Translation => matches!(
                attribute.form(),
                gimli::DW_FORM_sec_offset
                    | gimli::DW_FORM_loclistx
                    | gimli::DW_FORM_rnglistx
                    | gimli::DW_FORM_data4
                    | gimli::DW_FORM_data8
                    | gimli::DW_FORM_indirect
            ),
        }
    }

    /// The rewriter also writes a table for each unit, up to the highest index of a list.
    fn list(&self, unit: UnitRef<'_, 'a>, value: &Value<'a>, highest_index: &mut usize) -> Result<(), Error> {
        if let Ok(Some(offset)) = unit.attr_ranges_offset(*value) {
            let entries = unit.raw_ranges(offset).into_iter().flatten().map_while(Result::ok);
            self.spend(entries.count() as u64 * LIST_ENTRY, "range lists")?;
        } else if let Ok(Some(offset)) = unit.attr_locations_offset(*value) {
            let entries = unit.raw_locations(offset).into_iter().flatten().map_while(Result::ok);
            let steps = entries.map(|entry| LIST_ENTRY + expression_size(&entry) as u64 * EXPRESSION_BYTE);
            self.spend(steps.sum(), "location lists")?;
        } else {
            return Ok(());
        }
        let index = match *value {
            Value::DebugRngListsIndex(index) => index.0,
            Value::DebugLocListsIndex(index) => index.0,
            _ => 0,
        };
        let added = index.saturating_sub(*highest_index);
        *highest_index += added;
        self.spend((added as u64).saturating_mul(LIST_INDEX), "tables of lists")
    }

    /// A function may refer to an entry that has its name, or that refers on. `known` has the cost of such chains.
    fn origins(&self, unit: usize, value: &Value<'a>, known: &mut FxHashMap<Place, u64>) -> Result<(), Error> {
        let Some(first) = self.target((0, unit), value) else { return Ok(()) };
        if let Some(&steps) = known.get(&first) {
            return self.spend(steps, "names");
        }
        let (before, mut next) = (self.left.get(), Some(first));
        for _ in 0..LONGEST_CHAIN {
            let Some(place) = next else { break };
            next = self.origin(place)?;
        }
        known.insert(first, before - self.left.get());
        Ok(())
    }

    /// Reads the names of an entry, and finds the one that it refers to.
    fn origin(&self, (file, index, offset): Place) -> Result<Option<Place>, Error> {
        let (unit, mut next) = (self.unit(file, index), None);
        let Ok(mut entries) = unit.entries_raw(Some(offset)) else { return Ok(None) };
        let Ok(Some(abbreviation)) = entries.read_abbreviation() else { return Ok(None) };
        for &attribute in abbreviation.attributes() {
            self.spend(ATTRIBUTE, "names")?;
            match entries.read_attribute(attribute) {
                Ok(read) if is_name(attribute.name()) => drop(self.length(unit, read.value())?),
                Ok(read) if is_origin(attribute.name()) => next = self.target((file, index), &read.value()),
                Ok(_) => {}
                Err(_) => return self.spend_on_string(unit.header.unit_length()).map(|()| None),
            }
        }
        self.spend_on_string(entries.next_offset().0 - offset.0).map(|()| next)
    }

    fn target(&self, (file, unit): (usize, usize), reference: &Value<'a>) -> Option<Place> {
        let (file, offset) = match *reference {
            Value::UnitRef(offset) => return Some((file, unit, offset)),
            Value::DebugInfoRef(offset) => (file, offset),
            Value::DebugInfoRefSup(offset) => (file + 1, offset),
            _ => return None,
        };
        let units = &self.files.get(file)?.1;
        let unit = units.partition_point(|unit| unit.header.offset().0 < offset.0).checked_sub(1)?;
        Some((file, unit, offset.to_unit_offset(&units[unit].header)?))
    }
}

fn line_table_size(dwarf: &Dwarf<'_>, value: Value<'_>) -> Option<u64> {
    let Value::DebugLineRef(offset) = value else { return None };
    let mut table = *dwarf.debug_line.reader();
    let (size, _) = table.skip(offset.0).and_then(|()| table.read_initial_length()).ok()?;
    (size <= table.len()).then_some(size as u64)
}

fn is_name(attribute: gimli::DwAt) -> bool {
    matches!(attribute, gimli::DW_AT_name | gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name)
}

fn is_origin(attribute: gimli::DwAt) -> bool {
    matches!(attribute, gimli::DW_AT_abstract_origin | gimli::DW_AT_specification)
}

fn expression_size(entry: &RawLocListEntry<Slice<'_>>) -> usize {
    match entry {
        RawLocListEntry::BaseAddress { .. } | RawLocListEntry::BaseAddressx { .. } => 0,
        RawLocListEntry::AddressOrOffsetPair { data, .. }
        | RawLocListEntry::StartxEndx { data, .. }
        | RawLocListEntry::StartxLength { data, .. }
        | RawLocListEntry::OffsetPair { data, .. }
        | RawLocListEntry::DefaultLocation { data }
        | RawLocListEntry::StartEnd { data, .. }
        | RawLocListEntry::StartLength { data, .. } => data.0.len(),
    }
}
