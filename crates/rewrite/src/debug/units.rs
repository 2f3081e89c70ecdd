//! Patches the entries of one unit.

use std::ops::Range;

use gimli::write::Writer;
use gimli::{Attribute, AttributeValue, DwTag, Encoding, Expression, Operation, Section, UnitRef};

use super::dwarf::{Output, index_unit};
use super::forms::{Fate, fixed_size, unsplit};
use super::lists::{Lists, Reference};
use super::translator::merged;
use super::{Buffer, Failure, Slice, Translator, lines};

/// Where a debugger should take old instructions to start.
///
/// That is after their probes, except perhaps at a function's entry. In a unit with location lists gdb breaks both at
/// the entry and at the symbol, which covers the probes, so they must agree. In other units it looks for the usual
/// prologue at the entry, and shows wrong arguments if it finds a probe there.
#[derive(Clone, Copy)]
pub struct Starts<'a> {
    pub translator: &'a Translator,
    functions_start_at_symbols: bool,
}

impl Starts<'_> {
    /// The start of `old`, if that is not where the instruction itself is.
    pub fn early_start(&self, old: u64) -> Option<u64> {
        self.translator.entry(old).filter(|_| self.functions_start_at_symbols)
    }

    fn start(&self, old: u64) -> Option<u64> {
        self.early_start(old).or_else(|| self.translator.instances(old).next())
    }
}

/// An attribute, with the bytes that it takes in its section.
struct Field<'a> {
    attribute: Attribute<Slice<'a>>,
    bytes: Range<usize>,
    fate: Fate,
}

struct Patcher<'a, 'data> {
    unit: UnitRef<'a, Slice<'data>>,
    encoding: Encoding,
    starts: Starts<'a>,
    /// The section that holds the unit.
    units: &'a mut Buffer,
    output: &'a mut Output,
    ranges: Lists,
    locations: Lists,
    /// The depth of each function around the current entry, and the registers that its probes may overwrite.
    functions: Vec<(isize, u32)>,
}

pub fn translate(
    unit: UnitRef<'_, Slice<'_>>,
    translator: &Translator,
    units: &mut Buffer,
    output: &mut Output,
) -> Result<(), Failure> {
    let encoding = unit.encoding();
    if encoding.address_size != 8 {
        return Err(Failure::Unsupported("its addresses are not 64 bits wide"));
    }
    let starts = Starts { translator, functions_start_at_symbols: has_location_lists(unit)? };
    let (ranges, locations) = (Lists::ranges(encoding, unit.low_pc), Lists::locations(encoding, unit.low_pc));
    let mut abbreviations = std::mem::take(&mut output.abbreviations);
    let table = abbreviations.of(&unit.header);
    let mut patcher = Patcher { unit, encoding, starts, units, output, ranges, locations, functions: Vec::new() };

    let (mut entries, mut fields) = (unit.entries_raw(None)?, Vec::new());
    while !entries.is_empty() {
        let depth = entries.next_depth();
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        fields.clear();
        for (&specification, &fate) in abbreviation.attributes().iter().zip(table.fates(abbreviation)?) {
            let start = unit.header.offset().0 + entries.next_offset().0;
            let attribute = entries.read_attribute(specification)?;
            fields.push(Field { attribute, bytes: start..unit.header.offset().0 + entries.next_offset().0, fate });
        }
        patcher.entry(abbreviation.tag(), depth, &fields)?;
    }

    let Patcher { ranges, locations, units, output, .. } = patcher;
    output.abbreviations = abbreviations;
    unsplit(&unit.header, units)?;
    ranges.finish(&mut output.lists.ranges, units)?;
    locations.finish(&mut output.lists.locations, units)
}

fn has_location_lists(unit: UnitRef<'_, Slice<'_>>) -> Result<bool, Failure> {
    let mut entries = unit.entries();
    while let Some(entry) = entries.next_dfs()? {
        let location = entry.attr_value(gimli::DW_AT_location);
        if matches!(location, Some(AttributeValue::LocationListsRef(_) | AttributeValue::DebugLocListsIndex(_))) {
            return Ok(true);
        }
    }
    Ok(false)
}

impl<'data> Patcher<'_, 'data> {
    fn entry(&mut self, tag: DwTag, depth: isize, fields: &[Field<'data>]) -> Result<(), Failure> {
        self.functions.truncate(self.functions.partition_point(|&(around, _)| around < depth));
        let scope =
            fields.iter().find(|field| field.fate == Fate::Ranges || field.attribute.name() == gimli::DW_AT_ranges);
        if let Some(scope) = scope {
            self.scope(tag, depth, scope, fields)?;
        }
        for field in fields.iter().filter(|field| matches!(field.fate, Fate::Kept | Fate::EntryPc)) {
            match field.attribute.name() {
                gimli::DW_AT_low_pc if depth == 0 => {}
                gimli::DW_AT_low_pc if tag == gimli::DW_TAG_GNU_call_site => self.address(field, true)?,
                gimli::DW_AT_call_return_pc => self.address(field, true)?,
                gimli::DW_AT_low_pc | gimli::DW_AT_entry_pc | gimli::DW_AT_call_pc => self.address(field, false)?,
                gimli::DW_AT_stmt_list => self.line_table(field)?,
                gimli::DW_AT_macros | gimli::DW_AT_GNU_macros => self.macros(field)?,
                gimli::DW_AT_rnglists_base => self.ranges.base_attribute = Some(self.offset_position(field)),
                gimli::DW_AT_loclists_base => self.locations.base_attribute = Some(self.offset_position(field)),
                // This one says which register an argument is passed in, not what is there now.
                gimli::DW_AT_location
                    if matches!(tag, gimli::DW_TAG_call_site_parameter | gimli::DW_TAG_GNU_call_site_parameter) => {}
                _ => self.location(field)?,
            }
        }
        Ok(())
    }

    fn offset_position(&self, field: &Field<'_>) -> usize {
        field.bytes.end.saturating_sub(self.encoding.format.word_size().into())
    }

    fn reference(&self, field: &Field<'_>) -> Reference {
        match field.attribute.value() {
            _ if field.fate == Fate::Ranges => Reference::Offset(field.bytes.start),
            AttributeValue::DebugRngListsIndex(index) => Reference::Index(index.0),
            AttributeValue::DebugLocListsIndex(index) => Reference::Index(index.0),
            _ => Reference::Offset(self.offset_position(field)),
        }
    }

    fn scope(
        &mut self,
        tag: DwTag,
        depth: isize,
        scope: &Field<'data>,
        fields: &[Field<'data>],
    ) -> Result<(), Failure> {
        let translator = self.starts.translator;
        let old = self.old_ranges(scope, fields)?;
        let mut new = translator.ranges(old.iter().cloned())?;
        if depth == 0 {
            for range in &old {
                new.extend(translator.entry_jumps(range)?);
            }
            new = merged(new);
            index_unit(&mut self.output.address_index, self.encoding, self.unit.header.offset().0, &new)?;
        } else if matches!(tag, gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine) {
            put_first(&mut new, old.first().and_then(|first| self.starts.start(first.start)));
        }
        if tag == gimli::DW_TAG_subprogram {
            let clobbers = old.iter().try_fold(0, |all, range| translator.clobbers(range).map(|more| all | more))?;
            self.functions.push((depth, clobbers));
        }
        if scope.fate == Fate::Ranges {
            self.units.write_udata_at(scope.bytes.start, 0, fixed_size(scope.attribute.form()))?;
        }
        let entries: Vec<_> = new.into_iter().map(|range| (range, None)).collect();
        self.ranges.add(self.reference(scope), &entries)
    }

    fn old_ranges(&self, scope: &Field<'data>, fields: &[Field<'data>]) -> Result<Vec<Range<u64>>, Failure> {
        let mut ranges = Vec::new();
        if scope.fate != Fate::Ranges {
            let list = self.unit.attr_ranges(scope.attribute.value())?;
            let mut list = list.ok_or(Failure::Unsupported("an entry's ranges are in an unknown form"))?;
            while let Some(range) = list.next()? {
                ranges.push(range.begin..range.end);
            }
            return Ok(ranges);
        }
        let value =
            |name| fields.iter().find(|field| field.attribute.name() == name).map(|field| field.attribute.value());
        if let (Some(low), Some(high)) = (value(gimli::DW_AT_low_pc), value(gimli::DW_AT_high_pc)) {
            let low = self.unit.attr_address(low)?.unwrap_or(0);
            let high = self.unit.attr_address(high)?.or_else(|| low.checked_add(high.udata_value()?));
            ranges.extend(high.map(|high| low..high));
        }
        Ok(ranges)
    }

    /// An instruction that no longer exists gets address 0, as one that the linker discards does.
    fn address(&mut self, field: &Field<'data>, is_return: bool) -> Result<(), Failure> {
        let Some(old) = self.unit.attr_address(field.attribute.value())? else { return Ok(()) };
        let new = if is_return { self.starts.translator.return_address(old) } else { self.starts.start(old) };
        let (section, position) = match field.attribute.value() {
            AttributeValue::DebugAddrIndex(index) => (&mut self.output.addresses, self.unit.addr_base.0 + 8 * index.0),
            _ => (&mut *self.units, field.bytes.end - 8),
        };
        Ok(section.write_udata_at(position, new.unwrap_or(0), 8)?)
    }

    /// The new offset of the unit's line table, which is translated on first use.
    fn line_table_offset(&mut self) -> Result<Option<u64>, Failure> {
        let Some(program) = &self.unit.line_program else { return Ok(None) };
        let Output { lines, line_offsets, .. } = self.output;
        let (old, next) = (program.header().offset().0, lines.len());
        let new = *line_offsets.entry(old).or_insert(next);
        if new == next {
            lines::translate(program.clone(), self.unit.dwarf.debug_line.reader().slice(), self.starts, lines)?;
        }
        Ok(Some(new as u64))
    }

    fn line_table(&mut self, field: &Field<'data>) -> Result<(), Failure> {
        let Some(offset) = self.line_table_offset()? else { return Ok(()) };
        Ok(self.units.write_udata_at(self.offset_position(field), offset, self.encoding.format.word_size())?)
    }

    /// A unit's macros start with a version, flags and, if a flag says so, the offset of its line table.
    fn macros(&mut self, field: &Field<'data>) -> Result<(), Failure> {
        const WIDE_OFFSETS: u8 = 1;
        const HAS_LINE_TABLE: u8 = 2;
        let flags_at = field.attribute.raw_value().offset_value().map(|start| start.saturating_add(2));
        let flags = flags_at.and_then(|position| self.output.macros.slice().get(position).copied()).unwrap_or(0);
        if let (Some(position), Some(offset), true) = (flags_at, self.line_table_offset()?, flags & HAS_LINE_TABLE != 0)
        {
            self.output.macros.write_udata_at(position + 1, offset, if flags & WIDE_OFFSETS != 0 { 8 } else { 4 })?;
        }
        Ok(())
    }

    /// Translates a location list. Drops any location that a probe may have overwritten: probes take registers
    /// that the code no longer needs, but the compiler may still have described a variable as being there.
    fn location(&mut self, field: &Field<'data>) -> Result<(), Failure> {
        let (value, encoding) = (field.attribute.value(), self.encoding);
        if let AttributeValue::Exprloc(expression) = value {
            let clobbers = self.functions.last().map_or(0, |&(_, clobbers)| clobbers);
            let is_lost = clobbers != 0 && registers(expression, encoding) & clobbers != 0;
            return if is_lost { self.erase(field, expression) } else { Ok(()) };
        }
        let Some(mut list) = self.unit.attr_locations(value)? else { return Ok(()) };
        let mut entries = Vec::new();
        while let Some(entry) = list.next()? {
            let (used, spans) =
                (registers(entry.data, encoding), self.starts.translator.spans(entry.range.begin..entry.range.end)?);
            let ranges =
                merged(spans.into_iter().filter(|span| span.clobbers & used == 0).map(|span| span.new).collect());
            // Each range gets a copy of the expression.
            self.starts.translator.spend(ranges.len().saturating_sub(1).saturating_mul(entry.data.0.len()))?;
            entries.extend(ranges.into_iter().map(|range| (range, Some(entry.data.0.slice()))));
        }
        self.locations.add(self.reference(field), &entries)
    }

    /// Makes an expression empty, which means "optimised out", by spreading a length of 0 over its bytes.
    /// Where that cannot be done, it is left with no operation that yields anything.
    fn erase(&mut self, field: &Field<'data>, expression: Expression<Slice<'data>>) -> Result<(), Failure> {
        const LONGEST_NUMBER: usize = 9;
        const MORE_FOLLOWS: u8 = 0x80;
        let filler = if field.attribute.form() == gimli::DW_FORM_exprloc && field.bytes.len() <= LONGEST_NUMBER {
            [&[MORE_FOLLOWS; LONGEST_NUMBER][..field.bytes.len() - 1], &[0]].concat()
        } else {
            vec![gimli::DW_OP_nop.0; expression.0.len()]
        };
        Ok(self.units.write_at(field.bytes.end - filler.len(), &filler)?)
    }
}

/// Makes the list start at `entry`, which is where gdb then takes the function to be entered.
fn put_first(ranges: &mut Vec<Range<u64>>, entry: Option<u64>) {
    let Some(entry) = entry else { return };
    let Some(index) = ranges.iter().position(|range| range.contains(&entry)) else { return };
    ranges.insert(0, entry..ranges[index].end);
    ranges[index + 1].end = entry;
    ranges.retain(|range| !range.is_empty());
}

/// The registers that an expression reads, or might read, as a mask.
fn registers(expression: Expression<Slice<'_>>, encoding: Encoding) -> u32 {
    let mask = |operation: gimli::Result<Operation<Slice<'_>>>| match operation {
        Ok(Operation::Register { register } | Operation::RegisterOffset { register, .. }) => {
            1u32.checked_shl(register.0.into()).unwrap_or(0)
        }
        Ok(_) => 0,
        Err(_) => u32::MAX,
    };
    expression.operations(encoding).map(mask).fold(0, |all, more| all | more)
}
