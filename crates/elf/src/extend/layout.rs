//! Decides where everything goes, and makes the program headers that say so.

use object::elf as abi;

use super::room::{Room, TABLE_ALIGN};
use super::segments::{Label, READ_ONLY, segment_at};
use super::stored::MOST_PADDING;
use super::tables::{TABLE_TAGS, Table};
use super::{Extension, marker};
use crate::{Address, Elf, Error, Offset, Segment};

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
    /// The input's headers of the PT_LOADs that have a new offset.
    pub stored_anew: Vec<Segment>,
    /// The zeroes that the first segment has gained at its end.
    pub filler: std::ops::Range<Address>,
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
        // An empty segment may be anywhere only as long as none is added or moved.
        super::require_order(elf.loads())?;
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
            stored_anew: Vec::new(),
            filler: Address(0)..Address(0),
            moves: Vec::new(),
        };
        let (mut headers_address, mut own_segment) = (None, None);
        match &room {
            Room::InPlace { evicted, end } => self.evict(evicted, *end, &mut layout)?,
            Room::Below(_) | Room::Above(_) => layout.headers_offset = Offset(elf.format.header_size() as u64),
            &Room::Behind(gap) => {
                (headers_address, own_segment) = (Some(gap.table()), self.fill_gap(gap, &mut layout));
            }
            Room::AtEnd => {}
        }
        let interpreter = self.house_interpreter()?;
        self.house_new_tables()?;
        self.store_tags(moved_tags)?;
        if self.is_rewritten && !self.omits_marker {
            self.append(READ_ONLY, Label::plain(MARKER_SECTION, abi::SHT_NOTE), 4, 0, marker::note(elf))?;
        }

        self.adjust_old_headers(&mut layout, matches!(room, Room::Below(_)));
        self.grow_relro(&mut layout.headers);
        self.assign_offsets(&mut layout, own_segment);
        match room {
            Room::Above(_) => self.map_first_page()?,
            Room::AtEnd => headers_address = Some(self.store_headers_last(&mut layout, most_headers + 1)?),
            _ => {}
        }
        self.add_headers(&mut layout);
        if let Some(address) = headers_address {
            layout.headers_offset = layout.offset_of(address);
        }
        layout.headers.retain(|header| !self.is_rewritten || header.kind != abi::PT_GNU_SFRAME);
        self.store_stack(&mut layout);
        self.point_headers(&mut layout);
        if let Some((address, size)) = interpreter {
            layout.point(abi::PT_INTERP, address, size);
        }
        Ok(layout)
    }

    /// The number of program headers, counting a last read-only segment that may prove empty.
    fn most_headers(&self) -> Result<usize, Error> {
        let lacks = |kind: abi::ProgramType| self.elf.segment(kind).is_none();
        let extras = [
            !self.ends_with(READ_ONLY),
            self.is_rewritten,
            self.header_edits.adds_stack,
            lacks(abi::PT_GNU_EH_FRAME) && self.parts().any(|(_, part)| part.is_named(".eh_frame_hdr")),
        ];
        let count = self.elf.segments.len() + self.segments.len() + extras.iter().filter(|&&extra| extra).count();
        if count + 1 >= 0xffff {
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
            if is_load && header.end() == layout.filler.start {
                growth += layout.filler.end.0 - layout.filler.start.0;
            }
            header.file_size += growth;
            header.memory_size += growth;

            let is_last_stored = header.offset.0 + header.file_size == layout.copied_size + shift;
            if is_load && self.is_loader && is_last_stored && header.memory_size <= MOST_PADDING {
                header.file_size = header.memory_size.max(header.file_size);
            }
        }
    }

    /// Adds the headers of the new segments, and has those that lie in a segment with a new offset follow it.
    fn add_headers(&self, layout: &mut Layout) {
        let mut added: Vec<Segment> = self.segments.iter().map(|segment| segment.header).collect();
        added.sort_by_key(|header| (header.kind != abi::PT_LOAD, header.address));
        let first_added = added.first().map(|header| header.address);
        let after_loads =
            layout.headers.iter().rposition(|header| header.kind == abi::PT_LOAD).map_or(0, |last| last + 1);
        layout.headers.splice(after_loads..after_loads, added);
        let Some(from) = first_added.filter(|_| !layout.stored_anew.is_empty()) else { return };
        for index in 0..layout.headers.len() {
            let Segment { kind, address, .. } = layout.headers[index];
            if kind != abi::PT_LOAD && address >= from {
                layout.headers[index].offset = layout.offset_of(address);
            }
        }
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
