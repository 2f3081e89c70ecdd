//! Decides where everything goes, and makes the program headers that say so.

use object::elf as abi;

use super::room::{Room, TABLE_ALIGN};
use super::segments::{Label, READ_ONLY, segment_at};
use super::tables::{TABLE_TAGS, Table};
use super::{Extension, HUGE_PAGE, marker};
use crate::{Address, Elf, Error, FileKind, Offset, Segment};

/// The most zeroes that are stored only to suit old kernels.
const MOST_PADDING: u64 = 64 << 20;
/// The largest `.bss` that new code is moved past in the file.
const SMALL_BSS: u64 = 1 << 20;
const MARKER_SECTION: &str = ".note.bolt-web";

/// A table that gave way to the program headers.
#[derive(Clone, Copy)]
struct Move {
    table: Table,
    to: Address,
}

pub(super) struct Layout {
    /// How much later than in the input the original bytes lie.
    pub shift: u64,
    /// How much of the input is copied as it is.
    pub copied_size: u64,
    /// The end of the last segment's bytes, and of the padding that must follow them.
    pub loaded_end: Offset,
    pub headers_offset: Offset,
    pub headers: Vec<Segment>,
    /// The addresses that the program headers and the notes behind them have taken over.
    pub taken: std::ops::Range<Address>,
    pub moved_tags: Option<Address>,
    /// The input's last segment, if it is stored after the new ones.
    pub deferred: Option<Segment>,
    moves: Vec<Move>,
}

impl Layout {
    /// Where the table's byte that was at `address` is now, if it moved.
    pub fn moved(&self, address: Address) -> Option<Address> {
        let found = self.moves.iter().find(|found| (found.table.address..found.table.end()).contains(&address))?;
        Some(Address(found.to.0 + (address.0 - found.table.address.0)))
    }

    /// The output's offset of an address that a PT_LOAD holds or ends at.
    pub fn offset_of(&self, address: Address) -> Offset {
        let mut loads = self.headers.iter().filter(|header| header.kind == abi::PT_LOAD);
        let load = loads.rfind(|load| (load.address..=load.end()).contains(&address));
        load.map_or(Offset(0), |load| Offset(load.offset.0 + (address.0 - load.address.0)))
    }

    /// Where the program headers are mapped.
    pub fn headers_address(&self) -> Option<Address> {
        self.headers.iter().filter(|header| header.kind == abi::PT_LOAD).find_map(|load| {
            let within = self.headers_offset.0.checked_sub(load.offset.0).filter(|&within| within < load.file_size)?;
            Some(Address(load.address.0 + within))
        })
    }

    /// Points the header of this kind, which is added if missing, at new contents.
    fn point(&mut self, kind: abi::ProgramType, address: Address, size: u64) {
        let new = segment_at(kind, address, self.offset_of(address), size);
        match self.headers.iter_mut().find(|header| header.kind == kind && kind != abi::PT_NOTE) {
            Some(old) => *old = Segment { flags: old.flags, align: old.align, ..new },
            None => self.headers.push(new),
        }
    }
}

impl Extension<'_> {
    pub(super) fn lay_out(&mut self) -> Result<Layout, Error> {
        let elf = self.elf;
        let moved_tags = self.house_tags()?;
        let most_headers = self.most_headers()?;
        let room = self.find_room(most_headers);
        let mut layout = Layout {
            shift: if let Room::Below(step) | Room::Above(step) = room { step } else { 0 },
            copied_size: copied_size(elf),
            loaded_end: Offset(0),
            headers_offset: elf.header.segments_offset,
            headers: elf.segments.clone(),
            taken: Address(0)..Address(0),
            moved_tags,
            deferred: None,
            moves: Vec::new(),
        };
        let mut headers_at_end = None;
        match &room {
            Room::InPlace { evicted, end } => self.evict(evicted, *end, &mut layout)?,
            Room::Below(_) | Room::Above(_) => layout.headers_offset = Offset(elf.format.header_size() as u64),
            Room::AtEnd => {
                let space = vec![0; most_headers * elf.format.segment_size()];
                let label = Label::plain(".bolt.headers", abi::SHT_PROGBITS);
                headers_at_end = Some(self.append(READ_ONLY, label, TABLE_ALIGN, 0, space)?);
            }
        }
        self.house_new_tables()?;
        self.store_tags(moved_tags)?;
        if self.is_rewritten {
            self.append(READ_ONLY, Label::plain(MARKER_SECTION, abi::SHT_NOTE), 4, 0, marker::note(elf))?;
        }

        self.adjust_old_headers(&mut layout, matches!(room, Room::Below(_)));
        self.assign_offsets(&mut layout, headers_at_end.is_some() && elf.kind() != FileKind::Library)?;
        if let Room::Above(_) = room {
            self.map_first_page()?;
        }
        let after_loads =
            layout.headers.iter().rposition(|header| header.kind == abi::PT_LOAD).map_or(0, |last| last + 1);
        layout.headers.splice(after_loads..after_loads, self.segments.iter().map(|segment| segment.header));
        if let Some(address) = headers_at_end {
            layout.headers_offset = layout.offset_of(address);
        }
        self.point_headers(&mut layout);
        Ok(layout)
    }

    /// The number of program headers, counting a last read-only segment that may prove empty.
    fn most_headers(&self) -> Result<usize, Error> {
        let lacks = |kind: abi::ProgramType| self.elf.segment(kind).is_none();
        let extras = [
            !self.ends_with(READ_ONLY),
            self.is_rewritten,
            self.tls.is_some() && lacks(abi::PT_TLS),
            lacks(abi::PT_GNU_EH_FRAME) && self.parts().any(|(_, part)| part.is_named(".eh_frame_hdr")),
        ];
        let count = self.elf.segments.len() + self.segments.len() + extras.iter().filter(|&&extra| extra).count();
        if count >= 0xffff {
            return Err(Error::Refused("the file has too many segments to add any".into()));
        }
        Ok(count)
    }

    /// Clears the way for program headers and notes that end at `end`.
    fn evict(&mut self, evicted: &[(Table, Option<Address>)], end: Address, layout: &mut Layout) -> Result<(), Error> {
        let elf = self.elf;
        let headers = elf.header.segments_offset;
        let Some(start) = elf.address_of(headers) else { return Ok(()) };
        let offset_of = |address: Address| Offset(headers.0 + (address.0 - start.0));
        let mut front = vec![0; (end.0 - start.0) as usize];
        for &(table, at_front) in evicted.iter().filter(|(table, _)| !table.is_replaced) {
            let bytes = self.patched(offset_of(table.address), table.size).into_owned();
            let to = match at_front {
                Some(to) => {
                    front[(to.0 - start.0) as usize..][..bytes.len()].copy_from_slice(&bytes);
                    to
                }
                None => self.append(READ_ONLY, Label::None, TABLE_ALIGN, table.address.0 % TABLE_ALIGN, bytes)?,
            };
            layout.moves.push(Move { table, to });
        }
        layout.taken = start..end;
        for entry in self.dynamic.iter_mut().filter(|entry| TABLE_TAGS.iter().any(|&(tag, _)| tag == entry.tag)) {
            entry.value = layout.moved(Address(entry.value)).map_or(entry.value, |address| address.0);
        }
        self.patch_file(headers, &front)
    }

    fn house_new_tables(&mut self) -> Result<(), Error> {
        for table in std::mem::take(&mut self.new_tables) {
            let new = Label::New { name: table.name, kind: table.kind, entry_size: table.entry_size };
            let label = table.section.map_or(new, Label::Replaces);
            let address = self.append(READ_ONLY, label, TABLE_ALIGN, 0, table.bytes)?;
            self.set_tag(table.address_tag, address.0)?;
        }
        Ok(())
    }

    fn adjust_old_headers(&self, layout: &mut Layout, mut grows_downwards: bool) {
        if let Some(growth) = self.tls {
            match layout.headers.iter_mut().find(|header| header.kind == abi::PT_TLS) {
                Some(old) => *old = growth.segment,
                None => layout.headers.push(growth.segment),
            }
        }
        let (shift, taken) = (layout.shift, layout.taken.clone());

        for header in layout.headers.iter_mut().filter(|header| header.file_size > 0 || header.memory_size > 0) {
            let is_load = header.kind == abi::PT_LOAD;
            let mut growth = 0;
            if is_load && std::mem::take(&mut grows_downwards) {
                header.address.0 -= shift;
                header.physical_address = header.physical_address.wrapping_sub(shift);
                growth = shift;
            } else {
                header.offset.0 += shift;
            }
            if is_load && header.contains(taken.start) {
                growth += taken.end.0.saturating_sub(header.end().0);
            }
            header.file_size += growth;
            header.memory_size += growth;

            let is_last_stored = header.offset.0 + header.file_size == layout.copied_size + shift;
            if is_load && self.is_loader && is_last_stored && header.memory_size <= MOST_PADDING {
                header.file_size = header.memory_size.max(header.file_size);
            }
        }
    }

    /// With `in_step`, the last segment lies as far from the first in the file as it does in memory.
    fn assign_offsets(&mut self, layout: &mut Layout, in_step: bool) -> Result<(), Error> {
        let old_loads = layout.headers.iter().filter(|header| header.kind == abi::PT_LOAD);
        let base = old_loads.clone().next().map_or(0, |first| first.address.0.wrapping_sub(first.offset.0));
        let old_end =
            old_loads.filter(|load| load.file_size > 0).map(|load| load.offset.0 + load.file_size).max().unwrap_or(0);
        let mut end = self.keep_clear_of_bss(layout, old_end.max(layout.copied_size + layout.shift));
        let count = self.segments.len();
        for (index, header) in self.segments.iter_mut().map(|segment| &mut segment.header).enumerate() {
            // A fresh page of the file keeps new bytes out of the last page of `.bss`, which is not always cleared.
            let page = end.next_multiple_of(self.page_size);
            header.offset = Offset(page + header.address.0.wrapping_sub(page) % header.align);
            if in_step && index + 1 == count {
                let wanted = header.address.0.wrapping_sub(base);
                if !(page..page + MOST_PADDING).contains(&wanted) {
                    return Err(Error::Refused("there is no room for more program headers in this file".into()));
                }
                header.offset = Offset(wanted);
            }
            end = header.offset.0 + header.file_size;
        }
        if let Some(data) = layout.deferred {
            let (start, page) = (data.offset.0 + layout.shift, end.next_multiple_of(self.page_size));
            let distance = (page - start).next_multiple_of(data.align.clamp(self.page_size, HUGE_PAGE));
            for header in layout.headers.iter_mut().filter(|header| data.contains(header.address)) {
                header.offset.0 += distance;
            }
            end = start + distance + data.file_size;
        }
        layout.loaded_end = Offset(end);
        Ok(())
    }

    /// Where new segments may start in the file, given the `end` of the old ones.
    ///
    /// perf knows each symbol by its offset in the file, and gives those of `.bss` the offsets that they would have.
    /// Samples in code that is stored there would go to variables. So the code starts after a small `.bss`, and a
    /// large one's segment is stored after the code.
    fn keep_clear_of_bss(&self, layout: &mut Layout, end: u64) -> u64 {
        let elf = self.elf;
        let adds_code = self.segments.iter().any(|segment| segment.header.is_executable());
        let Some(&data) = elf.loads().next_back().filter(|data| adds_code && data.file_size > 0) else { return end };
        let start = data.offset.0 + layout.shift;
        if data.memory_size.saturating_sub(data.file_size) <= SMALL_BSS {
            return end.max(start + data.memory_size);
        }
        let is_earlier = |other: &Segment| other.offset.0 + other.file_size <= data.offset.0;
        let is_after_headers = elf.header.segments_offset.0 + elf.segments_size() <= data.offset.0;
        let is_alone = elf.segments.iter().all(|other| {
            data.contains(other.address) || other.address.0 == 0 && other.kind != abi::PT_LOAD || is_earlier(other)
        });
        if !is_after_headers || !is_alone || start + data.file_size != end || layout.taken.end > data.address {
            return end;
        }
        (layout.deferred, layout.copied_size) = (Some(data), data.offset.0);
        start
    }

    fn point_headers(&self, layout: &mut Layout) {
        for index in 0..layout.headers.len() {
            let header = layout.headers[index];
            if let Some(address) = layout.moved(header.address).filter(|_| header.kind != abi::PT_LOAD) {
                let offset = layout.offset_of(address);
                layout.headers[index] = Segment { address, physical_address: address.0, offset, ..header };
            }
        }
        for (_, part) in self.parts() {
            if part.is_named(".eh_frame_hdr") {
                layout.point(abi::PT_GNU_EH_FRAME, part.address, part.size);
            } else if part.is_named(MARKER_SECTION) {
                layout.point(abi::PT_NOTE, part.address, part.size);
            }
        }
        if let Some(address) = layout.moved_tags {
            layout.point(abi::PT_DYNAMIC, address, self.moved_tags_size());
        }
        if let (Some(address), Some(_)) = (layout.headers_address(), self.elf.segment(abi::PT_PHDR)) {
            layout.point(abi::PT_PHDR, address, (layout.headers.len() * self.elf.format.segment_size()) as u64);
        }
    }
}

/// The end of what segments use. Unloaded sections after it are written again, past the new segments.
fn copied_size(elf: &Elf<'_>) -> u64 {
    let has_section = |segment: &Segment| {
        elf.sections
            .iter()
            .any(|section| !section.is_allocated() && section.size > 0 && section.offset == segment.offset)
    };
    let fixed = elf.segments.iter().filter(|segment| segment.kind == abi::PT_LOAD || !has_section(segment));
    let ends = fixed.filter(|segment| segment.file_size > 0).map(|segment| segment.offset.0 + segment.file_size);
    ends.fold(elf.header.segments_offset.0 + elf.segments_size(), u64::max).max(elf.format.header_size() as u64)
}
