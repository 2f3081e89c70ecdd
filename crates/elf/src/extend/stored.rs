//! Where each segment is stored in the output.
//!
//! As a rule the input's segments keep their offsets, and the new ones follow. But linkers leave no file bytes for the
//! unused addresses between two segments. Where a segment grows into those, it and all later ones are *stored anew*:
//! at the same addresses, but at later offsets.

use std::ops::Range;

use object::elf as abi;

use super::layout::Layout;
use super::room::TABLE_ALIGN;
use super::segments::{Label, NewSegment, Part, READ_ONLY, pad};
use super::{Extension, HUGE_PAGE};
use crate::{Address, Elf, Error, FileKind, Offset, SMALLEST_PAGE, Segment};

/// The most zeroes that are stored only to suit old kernels.
pub(super) const MOST_PADDING: u64 = 64 << 20;
/// Up to this size, it is simplest to start the new code past a `.bss` in the file.
const SMALL_BSS: u64 = 64 << 10;
/// The largest `.bss` for which that is done if its segment cannot move.
const MOST_SKIPPED: u64 = 1 << 20;
/// Far more than linkers make. It bounds the size of a damaged file's output.
const MOST_STORED_ANEW: usize = 16;

impl Extension<'_> {
    /// Whether `load` and the segments after it can change their offsets.
    pub(super) fn can_store_anew(&self, load: &Segment) -> bool {
        let elf = self.elf;
        let later = elf.segments.iter().filter(|other| is_stored_with(other, load, elf));
        later.count() <= MOST_STORED_ANEW
            && load.offset.0 >= elf.header.segments_offset.0 + elf.segments_size()
            && elf.loads().filter(|other| other.address >= load.address).all(|other| other.offset >= load.offset)
    }

    pub(super) fn inserted_in(&self, load: &Segment) -> impl Iterator<Item = &Part> {
        self.inserted.iter().filter(move |(address, _)| *address == load.address).map(|(_, part)| part)
    }

    /// The addresses of an old segment's file bytes, with the parts that it has gained.
    pub(super) fn extent(&self, load: &Segment) -> Range<Address> {
        let mut grown = *load;
        self.inserted_in(load).for_each(|part| cover(&mut grown, part));
        grown.address..Address(grown.address.0 + grown.file_size)
    }

    /// Gives every segment its offset, and `layout` its PT_LOAD headers. `own` is a new segment that lies in front of
    /// the second.
    pub(super) fn assign_offsets(&mut self, layout: &mut Layout, mut own: Option<NewSegment>) {
        let elf = self.elf;
        let large_bss = self.large_bss(layout);
        let grown = self.inserted.iter().map(|&(load, _)| load).chain(own.as_ref().map(|own| own.header.address));
        let huge_code = if grown.clone().next().is_none() { self.align_old_code(layout) } else { None };
        let mut loads = layout.headers.iter().filter(|header| header.kind == abi::PT_LOAD && header.file_size > 0);
        let in_payload = loads.find(|load| !self.is_before_payload(load.offset.0 + load.file_size));
        let from = grown
            .chain(in_payload.map(|load| load.address))
            .chain(large_bss)
            .chain(huge_code)
            .min()
            .and_then(|from| elf.loads().find(|load| load.address >= from));
        let mut early = from.map(|from| self.take_out(layout, from)).unwrap_or_default();
        let late = early.iter().position(|segment| large_bss.is_some_and(|data| segment.header.contains(data)));
        let mut late = late.map(|index| early.remove(index));

        let kept = layout.headers.iter().filter(|header| header.kind == abi::PT_LOAD && header.file_size > 0);
        let mut end = kept.map(|load| load.offset.0 + load.file_size).fold(layout.copied_size + layout.shift, u64::max);
        own.iter_mut().for_each(|segment| store_after(&mut end, &mut segment.header));
        end = end.max(self.kept_size());
        early.iter_mut().for_each(|segment| store_after(&mut end, &mut segment.header));
        early.splice(..0, own);
        let old = layout.headers.iter().chain(early.iter().map(|segment| &segment.header));
        let mut old = old.filter(|header| header.kind == abi::PT_LOAD);
        if let Some(data) =
            old.next_back().filter(|data| self.adds_code() && data.file_size > 0 && zeroes(data) <= MOST_SKIPPED)
        {
            end = end.max(data.offset.0 + data.memory_size);
        }
        for segment in &mut self.segments {
            // A fresh page of the file keeps new bytes out of the last page of `.bss`, which is not always cleared.
            end = end.next_multiple_of(self.page_size);
            store_after(&mut end, &mut segment.header);
        }
        late.iter_mut().for_each(|segment| store_after(&mut end, &mut segment.header));
        layout.loaded_end = Offset(end);
        self.segments.extend(early.into_iter().chain(late));
    }

    /// How much of the input is left in place for the sake of its payload: all, if it has one.
    pub(super) fn kept_size(&self) -> u64 {
        self.payload_start.map_or(0, |_| self.elf.data.len() as u64)
    }

    /// Whether the output's bytes up to `end` leave the payload alone.
    pub(super) fn is_before_payload(&self, end: u64) -> bool {
        self.payload_start.is_none_or(|start| end <= start.0)
    }

    /// Adds a segment for `count` program headers, last in the file and in memory, and returns their address. In a
    /// program it lies as far from the first segment in the one as in the other.
    pub(super) fn store_headers_last(&mut self, layout: &mut Layout, count: usize) -> Result<Address, Error> {
        let (mut start, end) = (self.free_address(), layout.loaded_end.0.next_multiple_of(self.page_size));
        let mut offset = end;
        if let Some(first) = self.elf.loads().next().filter(|_| self.elf.kind() != FileKind::Library) {
            offset = start.0.wrapping_sub(first.distance()).max(end);
            start.0 = offset.wrapping_add(first.distance());
        }
        if offset - end > MOST_PADDING {
            return Err(Error::Refused("there is no room for more program headers in this file".into()));
        }
        let (address, space) = (Address(start.0 + TABLE_ALIGN), vec![0; count * self.elf.format.segment_size()]);
        let table = Part::new(Label::plain(".bolt.headers", abi::SHT_PROGBITS), address, vec![space]);
        layout.loaded_end = Offset(offset + TABLE_ALIGN + table.size);
        self.add_segment(READ_ONLY, self.page_size, vec![pad(start), table])?;
        self.segments.last_mut().into_iter().for_each(|segment| segment.header.offset = Offset(offset));
        Ok(address)
    }

    /// Where new code is meant for huge pages, so is the old, through which calls by pointer still pass. The kernel
    /// needs its address and offset to agree, as they do not after lld and mold. Returns the segment to store anew.
    fn align_old_code(&self, layout: &mut Layout) -> Option<Address> {
        self.segments.iter().find(|segment| segment.header.align == HUGE_PAGE)?;
        let index = self.elf.segments.iter().position(|old| {
            let holds_page = old.address.0.next_multiple_of(HUGE_PAGE) + HUGE_PAGE <= old.end().0;
            old.kind == abi::PT_LOAD && old.is_executable() && holds_page && self.can_store_anew(old)
        })?;
        let code = &mut layout.headers[index];
        (!code.distance().is_multiple_of(HUGE_PAGE)).then(|| {
            code.align = HUGE_PAGE;
            code.address
        })
    }

    fn adds_code(&self) -> bool {
        self.segments.iter().any(|segment| segment.header.is_executable())
    }

    /// The address of the segment with a large `.bss`, if it is to be stored after the new code.
    ///
    /// perf knows each symbol by its offset in the file, and gives those of `.bss` the offsets that they would have.
    /// Samples in code that is stored there would go to variables. So the code starts after a small `.bss`, and a
    /// large one's segment is stored after the code. A dynamic loader's zeroes are in the file anyway.
    fn large_bss(&self, layout: &Layout) -> Option<Address> {
        let data = self.elf.loads().next_back().filter(|data| data.file_size > 0 && zeroes(data) > SMALL_BSS)?;
        let holds_headers = self.inserted_in(data).any(|part| matches!(part.label, Label::None));
        let can_move = self.can_store_anew(data) && !holds_headers && layout.taken.end <= data.address;
        (self.adds_code() && can_move && !self.is_loader).then_some(data.address)
    }

    /// Turns the old segments from `first` on into new ones with the same contents.
    fn take_out(&mut self, layout: &mut Layout, first: &Segment) -> Vec<NewSegment> {
        let elf = self.elf;
        let mut taken = Vec::new();
        for (index, old) in elf.segments.iter().enumerate().rev().filter(|(_, old)| is_stored_with(old, first, elf)) {
            let bytes = self.patched(old.offset, old.file_size).into_owned();
            let mut segment = NewSegment { header: layout.headers.remove(index), parts: Vec::new() };
            segment.parts.push(Part::new(Label::None, old.address, vec![bytes]));
            taken.push((old, segment));
        }
        for (load, part) in std::mem::take(&mut self.inserted) {
            let Some((_, segment)) = taken.iter_mut().find(|(old, _)| old.address == load) else { continue };
            cover(&mut segment.header, &part);
            segment.parts.insert(segment.parts.partition_point(|other| other.address < part.address), part);
        }
        layout.stored_anew = elf.loads().filter(|load| load.address >= first.address).copied().collect();
        let earlier = elf.loads().filter(|load| load.address < first.address);
        let headers_end = elf.header.segments_offset.0 + elf.segments_size();
        layout.copied_size = earlier.map(|load| load.offset.0 + load.file_size).fold(headers_end, u64::max);
        taken.into_iter().rev().map(|(_, segment)| segment).collect()
    }
}

/// Whether `segment` has bytes of its own that lie among those of `first` and the later PT_LOADs.
fn is_stored_with(segment: &Segment, first: &Segment, elf: &Elf<'_>) -> bool {
    if segment.kind == abi::PT_LOAD {
        return segment.address >= first.address;
    }
    // RISC-V's attributes have a program header, although they are not loaded. With a section, they follow that.
    segment.file_size > 0 && elf.sections.is_empty() && elf.address_of(segment.offset).is_none()
}

fn zeroes(data: &Segment) -> u64 {
    data.memory_size.saturating_sub(data.file_size)
}

/// The largest page under which an old segment loads.
pub(super) fn page_of(load: &Segment) -> u64 {
    if load.align.is_power_of_two() { load.align.clamp(SMALLEST_PAGE, HUGE_PAGE) } else { SMALLEST_PAGE }
}

/// Gives a segment the first offset from `end` on that agrees with its address.
fn store_after(end: &mut u64, header: &mut Segment) {
    header.offset = Offset(*end + header.address.0.wrapping_sub(*end) % page_of(header));
    *end = header.offset.0 + header.file_size;
}

/// Grows a header, at either end, until its file bytes take in `part`.
pub(super) fn cover(header: &mut Segment, part: &Part) {
    let below = header.address.0.saturating_sub(part.address.0);
    header.address.0 -= below;
    header.physical_address = header.physical_address.wrapping_sub(below);
    header.file_size = (header.file_size + below).max(part.address.0 + part.size - header.address.0);
    header.memory_size = (header.memory_size + below).max(header.file_size);
}
