//! The tables that only headers point to, and that may therefore move.

use object::elf::{self as abi, DynamicTag};

use super::Extension;
use crate::format::clamped;
use crate::{Address, Elf, Segment};

/// Each tag that points to such a table, with the tag that gives its size.
pub(super) const TABLE_TAGS: [(DynamicTag, Option<DynamicTag>); 15] = [
    (abi::DT_HASH, None),
    (abi::DT_GNU_HASH, None),
    (abi::DT_SYMTAB, None),
    (abi::DT_VERSYM, None),
    (abi::DT_VERNEED, None),
    (abi::DT_VERDEF, None),
    (abi::DT_STRTAB, Some(abi::DT_STRSZ)),
    (abi::DT_RELA, Some(abi::DT_RELASZ)),
    (abi::DT_REL, Some(abi::DT_RELSZ)),
    (abi::DT_RELR, Some(abi::DT_RELRSZ)),
    (abi::DT_JMPREL, Some(abi::DT_PLTRELSZ)),
    (abi::DT_ANDROID_RELA, Some(abi::DT_ANDROID_RELASZ)),
    (abi::DT_ANDROID_REL, Some(abi::DT_ANDROID_RELSZ)),
    (abi::DT_ANDROID_RELR, Some(abi::DT_ANDROID_RELRSZ)),
    (abi::DT_SYMINFO, Some(abi::DT_SYMINSZ)),
];

/// Notes of this owner, HWASan's, hold offsets from themselves to data.
const POSITION_DEPENDENT_NOTES: &[u8] = b"LLVM";

#[derive(Clone, Copy, Debug)]
pub(super) struct Table {
    pub address: Address,
    pub size: u64,
    pub is_note: bool,
    /// Whether new contents elsewhere take its place, so that its bytes are free.
    pub is_replaced: bool,
}

impl Table {
    pub fn end(&self) -> Address {
        Address(self.address.0.saturating_add(self.size))
    }
}

impl Extension<'_> {
    /// In ascending order. Tables that overlap, as DT_RELA and DT_JMPREL do on RISC-V, count as one.
    pub(super) fn movable_tables(&self) -> Vec<Table> {
        let elf = self.elf;
        let mut tables: Vec<Table> =
            TABLE_TAGS.iter().filter_map(|&(tag, size)| self.tagged_table(tag, size)).collect();
        for segment in &elf.segments {
            let is_note = segment.kind == abi::PT_NOTE && notes_can_move(elf, segment);
            if is_note || segment.kind == abi::PT_INTERP {
                let is_replaced = !is_note && self.header_edits.interpreter.is_some();
                tables.push(Table { address: segment.address, size: segment.file_size, is_note, is_replaced });
            }
        }
        tables.retain(|table| table.size > 0 && elf.bytes_in(table.address, table.size).is_some());
        tables.sort_by_key(|table| table.address);
        tables.dedup_by(|later, earlier| {
            let overlaps = later.address < earlier.end();
            if overlaps {
                earlier.size = earlier.size.max(later.end().0 - earlier.address.0);
                earlier.is_replaced &= later.is_replaced;
            }
            overlaps
        });
        tables
    }

    fn tagged_table(&self, tag: DynamicTag, size_tag: Option<DynamicTag>) -> Option<Table> {
        let elf = self.elf;
        let address = elf.dynamic_address(tag)?;
        let section = elf.section_at(address).filter(|section| section.address == address);
        let size = match (size_tag, section) {
            // A table that shrank still has its section's room.
            (Some(size_tag), _) => {
                elf.dynamic_value(size_tag).filter(|&size| size > 0)?.max(section.map_or(0, |section| section.size))
            }
            (None, Some(section)) => section.size,
            (None, None) => measure(elf, tag, elf.bytes_at(address)?)?,
        };
        let is_replaced = self.new_tables.iter().any(|table| table.address_tag == tag);
        Some(Table { address, size, is_note: false, is_replaced })
    }
}

fn notes_can_move(elf: &Elf<'_>, segment: &Segment) -> bool {
    memchr::memmem::find(elf.segment_bytes(segment), POSITION_DEPENDENT_NOTES).is_none()
}

/// The size of a table that has neither a size tag nor a section.
fn measure(elf: &Elf<'_>, tag: DynamicTag, bytes: &[u8]) -> Option<u64> {
    let field = |at: u64| elf.format.reader(clamped(bytes, at, 4)).u32().map(u64::from);
    let symbols = elf.dynamic_symbols.len() as u64;
    match tag {
        abi::DT_SYMTAB => Some(elf.dynamic_symbols.records.len() as u64),
        abi::DT_VERSYM => Some(symbols * 2),
        abi::DT_HASH => Some(8 + 4 * (field(0)? + field(4)?)),
        abi::DT_GNU_HASH => {
            let buckets = 16 + field(8)? * elf.format.word_size() as u64;
            let chains = buckets + 4 * field(0)?;
            let is_empty = clamped(bytes, buckets, chains - buckets).iter().all(|&byte| byte == 0);
            Some(chains + if is_empty { 0 } else { 4 * symbols.checked_sub(field(4)?)? })
        }
        // Two levels of linked lists. The sizes of both kinds of record, and where their links are:
        abi::DT_VERNEED => measure_lists(field, (16, 8, 12), (16, 12)),
        abi::DT_VERDEF => measure_lists(field, (20, 12, 16), (8, 4)),
        _ => None,
    }
}

fn measure_lists(
    field: impl Fn(u64) -> Option<u64> + Copy,
    (outer_size, first_inner, next_outer): (u64, u64, u64),
    (inner_size, next_inner): (u64, u64),
) -> Option<u64> {
    /// More than the version numbers that there are.
    const MOST_RECORDS: usize = 1 << 17;
    let follow = move |record: u64, link: u64| Some(record + field(record + link).filter(|&step| step != 0)?);
    let list = move |first: Option<u64>, link: u64| std::iter::successors(first, move |&record| follow(record, link));
    let ends = list(Some(0), next_outer).flat_map(|outer| {
        list(follow(outer, first_inner), next_inner).map(move |inner| inner + inner_size).chain([outer + outer_size])
    });
    ends.take(MOST_RECORDS).max()
}
