//! Room for a longer program header table.
//!
//! The table is best left right after the file header: Linux before 5.18 and qemu compute AT_PHDR as the load
//! address plus `e_phoff`, and GNU strip writes it there whatever the input did. There are four ways, best first:
//!
//! 1. **In place.** What follows the table is nearly always the loader's own: the interpreter's name, notes, hashes
//!    and symbols. Enough of it moves to a new segment. Notes stay close behind the table if they can, because a core
//!    dump keeps only the first page, and tools look for the build id there.
//! 2. **Below.** A fixed-address static program has only a few notes to move, but free addresses under its first
//!    segment. That segment grows downwards, and the file gets a new first page.
//! 3. **Above.** A tiny library has neither tables enough nor addresses below it. The file gets a new first page,
//!    which is mapped above all else. That would give a program the wrong AT_PHDR.
//! 4. **At the end**, in a new segment. This runs everywhere, but GNU strip cannot keep it.

use super::tables::Table;
use super::{Extension, HUGE_PAGE};
use crate::{Address, Elf, FileKind, SMALLEST_PAGE, Segment};

/// Tables keep their address modulo this, which is all the alignment that any of them needs.
pub(super) const TABLE_ALIGN: u64 = 16;

pub(super) enum Room {
    InPlace {
        /// The tables that are in the way, each with its new address if it stays at the front.
        evicted: Vec<(Table, Option<Address>)>,
        /// Where the program headers and those tables end.
        end: Address,
    },
    /// The first segment starts this much earlier, and all original bytes lie this much later in the file.
    Below(u64),
    /// All original bytes lie this much later in the file, behind a segment that is last in memory.
    Above(u64),
    AtEnd,
}

impl Extension<'_> {
    pub(super) fn find_room(&self, header_count: usize) -> Room {
        let size = (header_count * self.elf.format.segment_size()) as u64;
        let tables = self.movable_tables();
        let in_place = |keep_notes: bool| in_place(self.elf, &tables, size, keep_notes);
        in_place(true).or_else(|| in_place(false)).or_else(|| self.in_new_first_page(size)).unwrap_or(Room::AtEnd)
    }

    fn in_new_first_page(&self, size: u64) -> Option<Room> {
        let elf = self.elf;
        let first = elf.loads().next().filter(|first| first.offset.0 == 0)?;
        // A smaller step would break the agreement of some segment's address and offset.
        let step = elf.loads().map(|load| load.align).max()?.max(self.page_size);
        if first.file_size < elf.format.header_size() as u64
            || !step.is_power_of_two()
            || step > HUGE_PAGE
            || size > SMALLEST_PAGE / 2
        {
            return None;
        }
        match elf.kind() {
            FileKind::Fixed | FileKind::Static if first.address.0 >= step + SMALLEST_PAGE => Some(Room::Below(step)),
            FileKind::Library if !self.is_loader => Some(Room::Above(step)),
            _ => None,
        }
    }
}

fn in_place(elf: &Elf<'_>, tables: &[Table], size: u64, keep_notes: bool) -> Option<Room> {
    let start = elf.address_of(elf.header.segments_offset)?;
    let load = elf.load_at(start).filter(|_| elf.bytes_in(start, elf.segments_size()).is_some())?;
    let mut free_up_to = Address(start.0 + elf.segments_size());
    let mut end = Address(start.0 + size);
    let mut evicted = Vec::new();
    for table in tables.iter().filter(|table| table.address >= start && load.contains(table.address)) {
        if table.address >= end {
            break;
        }
        if table.address < free_up_to || !is_padding(elf, free_up_to, table.address) {
            return None;
        }
        let stays = keep_notes && table.is_note;
        let address = stays.then(|| Address(end.0 + table.address.0.wrapping_sub(end.0) % 8));
        end = address.map_or(end, |address| Address(address.0 + table.size));
        free_up_to = table.end();
        evicted.push((*table, address));
    }
    let padded_up_to = end.min(load.end());
    let fits = free_up_to >= padded_up_to || is_padding(elf, free_up_to, padded_up_to);
    (fits && (end <= load.end() || can_grow(elf, load, end))).then_some(Room::InPlace { evicted, end })
}

/// Whether nothing is stored in a range. Without section headers, only a few zeroes can be taken for padding.
fn is_padding(elf: &Elf<'_>, start: Address, end: Address) -> bool {
    if start == end {
        return true;
    }
    let bytes = elf.bytes_in(start, end.0 - start.0);
    if elf.sections.is_empty() {
        return bytes.is_some_and(|bytes| bytes.len() < 8 && bytes.iter().all(|&byte| byte == 0));
    }
    let overlaps =
        |section: &crate::Section<'_>| section.memory_size() > 0 && section.address < end && section.end() > start;
    bytes.is_some() && !elf.sections.iter().any(overlaps)
}

/// Whether `load` can reach up to `end` within its last page, over file bytes that nothing else uses.
fn can_grow(elf: &Elf<'_>, load: &Segment, end: Address) -> bool {
    let (old_end, new_end) = (load.offset.0 + load.file_size, load.offset.0 + (end.0 - load.address.0));
    let mut later = elf.loads().filter(|other| other.offset > load.offset && other.file_size > 0).peekable();
    load.file_size == load.memory_size
        && end.0 <= load.end().0.next_multiple_of(SMALLEST_PAGE)
        && later.peek().is_some()
        && later.all(|other| other.offset.0 >= new_end && other.address >= end)
        && !elf.sections.iter().any(|section| section.file_size() > 0 && (old_end..new_end).contains(&section.offset.0))
}
