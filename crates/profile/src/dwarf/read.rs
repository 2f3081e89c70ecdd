//! Reads the line tables of all units, and the functions that their entries refer to.

use std::num::NonZeroU32;
use std::rc::Rc;

use gimli::{Attribute, AttributeValue, DebugLineOffset, IncompleteLineProgram, Section, UnitOffset, UnitType};
use rustc_hash::{FxHashMap, FxHashSet};

use super::paths::Paths;
use super::survey::LONGEST_CHAIN;
use super::{Definition, Dwarf, HIDDEN_LINES, Position, Row, Sequence, Slice, scopes};

/// Twins may cover this many times as much code as there is.
const MOST_FOLDING: u64 = 16;
/// The survey does not see the line tables of partial units. Their paths may take this many times the DWARF's size.
const PATH_BYTES_PER_BYTE: usize = 64;
const SPARE_PATH_BYTES: usize = 4 << 20;

pub(super) struct Unit<'d, 'a> {
    dwarf: &'d gimli::Dwarf<Slice<'a>>,
    unit: gimli::Unit<Slice<'a>>,
    /// Its line table, by whether that is in the supplement and where.
    table: Option<(bool, usize)>,
    is_partial: bool,
    is_shared: bool,
}

pub(super) struct Reader<'u, 'd, 'a> {
    pub out: Dwarf,
    /// Those of the main file, and of its supplement.
    units: [&'u [Unit<'d, 'a>]; 2],
    paths: Paths,
    path_bytes_left: usize,
    /// For each line table, the index of each file.
    files: FxHashMap<(bool, usize), Rc<[Option<u32>]>>,
    definitions: FxHashMap<Definition, u32>,
    /// The definitions of entries that others refer to, by file and offset.
    origins: FxHashMap<(bool, usize), u32>,
}

/// A sequence that starts before `first_code` is that of a function which the linker dropped.
pub(super) fn read(dwarf: &gimli::Dwarf<Slice<'_>>, first_code: u64) -> Dwarf {
    let (own, shared) = (open_units(dwarf, false), dwarf.sup().map(|it| open_units(it, true)).unwrap_or_default());
    let files = [dwarf].into_iter().chain(dwarf.sup());
    let size: usize = files.map(|file| file.debug_info.reader().len() + file.debug_line.reader().len()).sum();
    let paths = Paths::new(own.iter().filter_map(|it| it.unit.name.zip(it.unit.comp_dir)));
    let (out, files, definitions, origins) = Default::default();
    let path_bytes_left = size.saturating_mul(PATH_BYTES_PER_BYTE).saturating_add(SPARE_PATH_BYTES);
    let mut reader = Reader { out, units: [&own, &shared], paths, path_bytes_left, files, definitions, origins };
    for unit in own.iter().filter(|unit| !unit.is_partial) {
        let mut sequences = reader.read_rows(unit, first_code);
        if !sequences.is_empty() {
            scopes::read(&mut reader, unit, &mut sequences);
            reader.out.sequences.append(&mut sequences);
        }
    }
    let mut out = Dwarf { files: reader.paths.all, ..reader.out };
    drop_repeats(&mut out);
    out
}

fn open_units<'d, 'a>(dwarf: &'d gimli::Dwarf<Slice<'a>>, is_shared: bool) -> Vec<Unit<'d, 'a>> {
    let open = |header: gimli::UnitHeader<Slice<'a>>| {
        if matches!(header.type_(), UnitType::Type { .. } | UnitType::SplitType { .. }) {
            return None;
        }
        let mut unit = dwarf.unit(header).ok()?;
        let own_table = unit.line_program.take().map(|program| program.header().offset().0);
        let root = unit.entry(unit.header.root_offset()).ok()?;
        let table = own_table.or_else(|| {
            let value = root.attr_value(HIDDEN_LINES)?;
            value.offset_value().or_else(|| value.udata_value()?.try_into().ok())
        });
        let is_partial = root.tag() == gimli::DW_TAG_partial_unit;
        Some(Unit { dwarf, unit, table: table.map(|offset| (is_shared, offset)), is_partial, is_shared })
    };
    dwarf.units().map_while(Result::ok).filter_map(open).collect()
}

/// Of sequences that overlap, keeps the first and its twins.
fn drop_repeats(dwarf: &mut Dwarf) {
    dwarf.sequences.sort_by_key(|sequence| sequence.code.start);
    let (mut kept, mut starts, mut room) = (0..0, FxHashSet::default(), 1 << 20);
    dwarf.sequences.retain(|sequence| {
        let start = (sequence.code.start, dwarf.rows[sequence.rows.start].position);
        let size = sequence.code.end - sequence.code.start;
        if sequence.code.start >= kept.end {
            (kept, room) = (sequence.code.clone(), size.saturating_mul(MOST_FOLDING).saturating_add(room));
            return starts.insert(start);
        }
        let is_twin = sequence.code == kept && size <= room && starts.insert(start);
        room -= if is_twin { size } else { 0 };
        is_twin
    });
}

impl<'a> Unit<'_, 'a> {
    pub fn get(&self) -> gimli::UnitRef<'_, Slice<'a>> {
        self.unit.unit_ref(self.dwarf)
    }

    fn lines(&self) -> Option<IncompleteLineProgram<Slice<'a>>> {
        let (offset, unit) = (DebugLineOffset(self.table?.1), &self.unit);
        self.dwarf.debug_line.program(offset, unit.header.address_size(), unit.comp_dir, unit.name).ok()
    }
}

/// What is known of a definition, part of the way along the entries that make it up.
#[derive(Default)]
struct Partial<'a> {
    link_name: Option<Slice<'a>>,
    name: Option<Slice<'a>>,
    file: Option<u32>,
    line: Option<u64>,
}

impl<'u, 'd, 'a> Reader<'u, 'd, 'a> {
    fn files_of(&mut self, unit: &Unit<'_, 'a>) -> Rc<[Option<u32>]> {
        let Some(key) = unit.table else { return Rc::default() };
        let left = &mut self.path_bytes_left;
        let files = self.files.entry(key).or_insert_with(|| {
            let Some(lines) = (*left > 0).then(|| unit.lines()).flatten() else {
                // The damage may have lain at the very end.
                *left = left.saturating_sub(unit.dwarf.debug_line.reader().len());
                return Rc::default();
            };
            let table = lines.header();
            *left = left.saturating_sub(table.header_length());
            let file = |number| {
                let (index, length) = (*left > 0).then(|| self.paths.add(unit.get(), table, number)).flatten()?;
                *left = left.saturating_sub(length);
                Some(index)
            };
            (0..=table.file_names().len() as u64).map(file).collect()
        });
        files.clone()
    }

    /// The file that a `DW_AT_decl_file` or `DW_AT_call_file` names.
    pub fn file(&mut self, unit: &Unit<'_, 'a>, attribute: &Attribute<Slice<'a>>) -> Option<u32> {
        let AttributeValue::FileIndex(number) = attribute.value() else { return None };
        *self.files_of(unit).get(usize::try_from(number).ok()?)?
    }

    fn read_rows(&mut self, unit: &Unit<'_, 'a>, first_code: u64) -> Vec<Sequence> {
        let Some(mut table) = unit.lines().map(IncompleteLineProgram::rows) else { return Vec::new() };
        let (files, rows, mut sequences) = (self.files_of(unit), &mut self.out.rows, Vec::new());
        let mut first = rows.len();
        while let Ok(Some((_, row))) = table.next_row() {
            let address = row.address();
            if !row.end_sequence() {
                let file = usize::try_from(row.file_index()).ok().and_then(|number| *files.get(number)?);
                let position = position(file, row.line().map(u64::from));
                let column = match row.column() {
                    gimli::ColumnType::Column(column) => column.get().try_into().unwrap_or(0),
                    gimli::ColumnType::LeftEdge => 0,
                };
                rows.push(Row { address, position, scope: None, column, is_statement: row.is_stmt() });
                continue;
            }
            let code = rows.get(first).map_or(address, |row| row.address)..address;
            if code.start >= first_code && !code.is_empty() && rows[first..].is_sorted_by_key(|row| row.address) {
                sequences.push(Sequence { code, rows: first..rows.len() });
                first = rows.len();
            }
            rows.truncate(first);
        }
        rows.truncate(first);
        sequences
    }

    /// The index of the function that an entry with these attributes is a copy of.
    pub fn definition(&mut self, unit: &'u Unit<'d, 'a>, attributes: &[Attribute<Slice<'a>>]) -> u32 {
        let mut found = Partial::default();
        let mut next = self.gather(unit, attributes, &mut found);
        let says_nothing = found.link_name.is_none() && found.name.is_none() && found.line.is_none();
        let key = next.filter(|_| says_nothing).map(|(unit, at)| (unit.is_shared, unit.unit.header.offset().0 + at.0));
        if let Some(&known) = key.and_then(|key| self.origins.get(&key)) {
            return known;
        }
        for _ in 0..LONGEST_CHAIN {
            let Some((unit, Ok(entry))) = next.map(|(unit, offset)| (unit, unit.unit.entry(offset))) else { break };
            next = self.gather(unit, entry.attrs(), &mut found);
        }
        let definition = Definition {
            name: found.link_name.or(found.name).map(|name| name.to_string_lossy().into()),
            is_link_name: found.link_name.is_some(),
            position: position(found.file, found.line),
        };
        let index = *self.definitions.entry(definition).or_insert_with_key(|definition| {
            self.out.definitions.push(definition.clone());
            self.out.definitions.len() as u32 - 1
        });
        self.origins.extend(key.map(|key| (key, index)));
        index
    }

    /// Adds what `found` lacks, and gives the entry that has more.
    fn gather(
        &mut self,
        unit: &'u Unit<'d, 'a>,
        attributes: &[Attribute<Slice<'a>>],
        found: &mut Partial<'a>,
    ) -> Option<(&'u Unit<'d, 'a>, UnitOffset)> {
        let mut next = None;
        for attribute in attributes {
            let text = || unit.get().attr_string(attribute.value()).ok();
            match attribute.name() {
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                    found.link_name = found.link_name.or_else(text);
                }
                gimli::DW_AT_name => found.name = found.name.or_else(text),
                gimli::DW_AT_decl_file => found.file = found.file.or_else(|| self.file(unit, attribute)),
                gimli::DW_AT_decl_line => found.line = found.line.or(attribute.udata_value()),
                gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => next = Some(attribute.value()),
                _ => {}
            }
        }
        let (units, offset) = match next? {
            AttributeValue::UnitRef(offset) => return Some((unit, offset)),
            AttributeValue::DebugInfoRef(offset) => (self.units[usize::from(unit.is_shared)], offset),
            AttributeValue::DebugInfoRefSup(offset) if !unit.is_shared => (self.units[1], offset),
            _ => return None,
        };
        let unit = units[..units.partition_point(|unit| unit.unit.header.offset().0 < offset.0)].last()?;
        Some((unit, offset.to_unit_offset(&unit.unit.header)?))
    }
}

/// Line 0 marks code that belongs to no line.
pub(super) fn position(file: Option<u32>, line: Option<u64>) -> Option<Position> {
    Some(Position { file: file?, number: NonZeroU32::new(line?.try_into().ok()?)? })
}
