//! Room for a longer program header table.
//!
//! The table is best left right after the file header: Linux before 5.18 and qemu compute AT_PHDR as the load
//! address plus `e_phoff`, and GNU strip writes it there if it can. There are five ways, best first:
//!
//! 1. **In place.** What follows the table is nearly always the loader's own: the interpreter's name, notes, hashes
//!    and symbols. Enough of it moves to a new segment. Notes stay close behind the table if they can, because a core
//!    dump keeps only the first page, and tools look for the build id there.
//! 2. **Below.** A fixed-address static program has only a few notes to move, but free addresses under its first
//!    segment. That segment grows downwards, and the file gets a new first page. It must stay above what
//!    `vm.mmap_min_addr` usually forbids, which is where RISC-V programs start.
//! 3. **Above.** A tiny library has neither tables enough nor addresses below it. The file gets a new first page,
//!    which is mapped above all else. That would give a program the wrong AT_PHDR.
//! 4. **Behind the first segment**, in the page or so of addresses that linkers skip before the second. The table is
//!    as far from the file header in the file as in memory, so AT_PHDR is right, and it stays so when GNU strip packs
//!    the segments. strip 2.33 and later leave a table where it starts a segment other than the first.
//! 5. **At the end**, in a new segment. This runs everywhere, but GNU strip cannot keep it.
//!
//! A payload keeps its offset, which rules out the second and third way.

use super::layout::Layout;
use super::segments::{Label, NewSegment, PAD_SIZE, Part, pad};
use super::stored::{cover, page_of};
use super::tables::Table;
use super::{Extension, HUGE_PAGE};
use crate::{Address, Elf, FileKind, SMALLEST_PAGE, Segment};

/// Tables keep their address modulo this, which is all the alignment that any of them needs.
pub(super) const TABLE_ALIGN: u64 = 16;
/// The usual `vm.mmap_min_addr`.
const LOWEST_ADDRESS: u64 = 0x10000;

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
    Behind(Gap),
    AtEnd,
}

/// Unused addresses between the first two segments.
#[derive(Clone, Copy)]
pub(super) struct Gap {
    /// Where the table's segment starts. The first one is filled up to here.
    start: Address,
    table_size: u64,
    /// The second segment's address, if that grows down to `start`. Otherwise the table has a segment of its own.
    second: Option<Address>,
}

impl Gap {
    /// Not at its segment's first byte: llvm-strip would take PT_PHDR for the segment that holds the PT_LOAD.
    pub fn table(&self) -> Address {
        Address(self.start.0 + TABLE_ALIGN)
    }

    fn end(&self) -> Address {
        Address(self.table().0 + self.table_size + PAD_SIZE)
    }
}

impl Extension<'_> {
    pub(super) fn find_room(&self, header_count: usize) -> Room {
        let size = (header_count * self.elf.format.segment_size()) as u64;
        let tables = self.movable_tables();
        let in_place = |keep_notes: bool| in_place(self.elf, &tables, size, keep_notes);
        let elsewhere = || self.in_new_first_page(size).or_else(|| self.find_gap(size).map(Room::Behind));
        in_place(true).or_else(|| in_place(false)).or_else(elsewhere).unwrap_or(Room::AtEnd)
    }

    fn find_gap(&self, size: u64) -> Option<Gap> {
        let mut loads = self.elf.loads();
        let (first, second) = (loads.next()?, loads.next()?);
        let page = page_of(second);
        let is_plain = first.offset.0 == 0 && first.file_size == first.memory_size && first.address.0 % page == 0;
        if !is_plain || page_of(first) != page || !self.can_store_anew(second) {
            return None;
        }
        let lowest = self.extent(second).start;
        let second_page = Address(lowest.0 - lowest.0 % page);
        let start = Address(first.end().0.next_multiple_of(TABLE_ALIGN));
        let own = Gap { start, table_size: size + self.elf.format.segment_size() as u64, second: None };
        let is_free = own.end() <= second_page && self.is_before_payload(own.end().0 - first.address.0);
        let own = is_free.then_some(own);
        let shared = Gap { start: second_page, table_size: size, second: Some(second.address) };
        let is_near = (start.0..=start.0 + HUGE_PAGE).contains(&second_page.0);
        let shared = (is_near && shared.end() <= lowest && self.payload_start.is_none()).then_some(shared);
        // Linux 4.17 to 5.3 refuses two segments in one page, but a table among data could be overwritten.
        if second.is_writable() { own.or(shared) } else { shared.or(own) }
    }

    /// Reserves the table's bytes, and returns its segment if it has one of its own.
    pub(super) fn fill_gap(&mut self, gap: Gap, layout: &mut Layout) -> Option<NewSegment> {
        let first = self.elf.loads().next()?;
        layout.filler = first.end()..gap.start;
        let zeroes = |address: Address, size: u64| Part::new(Label::None, address, vec![vec![0; size as usize]]);
        let mut parts = vec![zeroes(gap.start, TABLE_ALIGN), zeroes(gap.table(), gap.table_size)];
        if let Some(second) = gap.second {
            self.inserted.extend(parts.into_iter().map(|part| (second, part)));
            return None;
        }
        parts.push(pad(Address(gap.end().0 - PAD_SIZE)));
        let physical_address = first.physical_address.wrapping_add(gap.start.0 - first.address.0);
        let mut header = Segment { address: gap.start, physical_address, file_size: 0, memory_size: 0, ..*first };
        parts.iter().for_each(|part| cover(&mut header, part));
        Some(NewSegment { header, parts })
    }

    fn in_new_first_page(&self, size: u64) -> Option<Room> {
        let elf = self.elf;
        let first = elf.loads().next().filter(|first| first.offset.0 == 0 && self.payload_start.is_none())?;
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
            FileKind::Fixed | FileKind::Static if first.address.0 >= step + LOWEST_ADDRESS => Some(Room::Below(step)),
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
