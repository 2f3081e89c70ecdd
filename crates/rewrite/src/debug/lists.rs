//! Writes range and location lists, in the encodings of DWARF 4 and 5.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::write::Writer;
use gimli::{Encoding, SectionId};

use super::dwarf::with_length;
use super::{Buffer, Failure, buffer};

/// The sections of one kind of list: before version 5, and since.
pub struct Versions {
    old: Buffer,
    new: Buffer,
}

pub struct ListSections {
    pub ranges: Versions,
    pub locations: Versions,
}

impl Default for ListSections {
    fn default() -> Self {
        Self { ranges: Versions { old: buffer(), new: buffer() }, locations: Versions { old: buffer(), new: buffer() } }
    }
}

impl ListSections {
    pub fn into_sections(self) -> [(SectionId, Buffer); 4] {
        [
            (SectionId::DebugRanges, self.ranges.old),
            (SectionId::DebugRngLists, self.ranges.new),
            (SectionId::DebugLoc, self.locations.old),
            (SectionId::DebugLocLists, self.locations.new),
        ]
    }
}

/// How an attribute names its list.
#[derive(Clone, Copy)]
pub enum Reference {
    /// By an offset, which is at this position among the units.
    Offset(usize),
    /// By an index into the unit's table of offsets. It stays, and the table changes.
    Index(usize),
}

/// One unit's lists of one kind.
pub struct Lists {
    encoding: Encoding,
    /// What DWARF 4's addresses count from, unless the list says otherwise.
    unit_base: u64,
    /// The version 5 codes for a base address and for a pair of offsets from it.
    codes: (u8, u8),
    bytes: Buffer,
    by_offset: Vec<(usize, usize)>,
    by_index: BTreeMap<usize, usize>,
    /// Where the unit says that its table of offsets is.
    pub base_attribute: Option<usize>,
}

impl Lists {
    pub fn ranges(encoding: Encoding, unit_base: u64) -> Self {
        Self::new(encoding, unit_base, (gimli::DW_RLE_base_address.0, gimli::DW_RLE_offset_pair.0))
    }

    pub fn locations(encoding: Encoding, unit_base: u64) -> Self {
        Self::new(encoding, unit_base, (gimli::DW_LLE_base_address.0, gimli::DW_LLE_offset_pair.0))
    }

    fn new(encoding: Encoding, unit_base: u64, codes: (u8, u8)) -> Self {
        let (by_offset, by_index) = Default::default();
        Self { encoding, unit_base, codes, bytes: buffer(), by_offset, by_index, base_attribute: None }
    }

    /// Adds a list of ranges, each with an expression if they are locations.
    pub fn add(&mut self, reference: Reference, entries: &[(Range<u64>, Option<&[u8]>)]) -> Result<(), Failure> {
        let out = &mut self.bytes;
        match reference {
            Reference::Offset(position) => self.by_offset.push((position, out.len())),
            Reference::Index(index) if self.by_index.contains_key(&index) => return Ok(()),
            Reference::Index(index) => drop(self.by_index.insert(index, out.len())),
        }
        let lowest = entries.iter().map(|(range, _)| range.start).min();
        if self.encoding.version < 5 {
            return write_old_list(out, entries, lowest.is_some_and(|lowest| lowest < self.unit_base), self.unit_base);
        }
        if let Some(base) = lowest {
            out.write_u8(self.codes.0)?;
            out.write_u64(base)?;
            for (range, expression) in entries {
                out.write_u8(self.codes.1)?;
                out.write_uleb128(range.start - base)?;
                out.write_uleb128(range.end - base)?;
                if let Some(expression) = expression {
                    out.write_uleb128(expression.len() as u64)?;
                    out.write(expression)?;
                }
            }
        }
        Ok(out.write_u8(0)?)
    }

    /// Appends the lists to their section, and points the unit's attributes at them.
    pub fn finish(mut self, sections: &mut Versions, units: &mut Buffer) -> Result<(), Failure> {
        let (encoding, size) = (self.encoding, self.encoding.format.word_size());
        if self.bytes.len() == 0 && self.base_attribute.is_none() {
            return Ok(());
        }
        let mut start = sections.old.len();
        if encoding.version < 5 {
            sections.old.write(self.bytes.slice())?;
        } else {
            let (count, empty_list) =
                (self.by_index.last_key_value().map_or(0, |(last, _)| last + 1), self.bytes.len());
            if self.by_index.len() < count {
                self.bytes.write_u8(0)?;
            }
            with_length(&mut sections.new, encoding, |out| {
                out.write_u16(encoding.version)?;
                out.write(&[encoding.address_size, 0])?;
                out.write_udata(count as u64, 4)?;
                if let Some(position) = self.base_attribute {
                    units.write_udata_at(position, out.len() as u64, size)?;
                }
                for index in 0..count {
                    let list = self.by_index.get(&index).copied().unwrap_or(empty_list);
                    out.write_udata((count * usize::from(size) + list) as u64, size)?;
                }
                start = out.len();
                Ok(out.write(self.bytes.slice())?)
            })?;
        }
        Ok(self
            .by_offset
            .iter()
            .try_for_each(|&(position, list)| units.write_udata_at(position, (start + list) as u64, size))?)
    }
}

fn write_old_list(
    out: &mut Buffer,
    entries: &[(Range<u64>, Option<&[u8]>)],
    from_zero: bool,
    mut base: u64,
) -> Result<(), Failure> {
    if from_zero {
        base = 0;
        out.write_u64(u64::MAX)?;
        out.write_u64(base)?;
    }
    for (range, expression) in entries {
        out.write_u64(range.start - base)?;
        out.write_u64(range.end - base)?;
        if let Some(expression) = expression {
            out.write_udata(expression.len() as u64, 2)?;
            out.write(expression)?;
        }
    }
    Ok(out.write(&[0; 16])?)
}
