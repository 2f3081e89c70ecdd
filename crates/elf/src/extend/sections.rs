//! The output's section headers.
//!
//! GNU strip rebuilds a file from its sections, and writes zeroes for loaded bytes that no section covers. So every
//! byte that matters has one. New loaded sections are numbered after the old loaded ones and before all that `strip`
//! removes, since it does not renumber `.dynsym`.

use std::borrow::Cow;

use object::elf::{self as abi, SectionFlags, SectionType};

use super::Extension;
use super::layout::Layout;
use super::relro::PADDING_SECTION;
use super::segments::{Label, section_flags};
use super::stale::is_sframe;
use crate::{Address, Error, Format, Header, Offset, SMALLEST_PAGE, Section};

pub(super) struct OutputSection<'a> {
    pub header: Section<'a>,
    /// What to store after the segments; `None` if a segment holds it.
    pub chunks: Option<Vec<Cow<'a, [u8]>>>,
    /// A name that the table of names lacks so far.
    pub new_name: Option<Vec<u8>>,
}

impl<'a> OutputSection<'a> {
    fn loaded(
        name: &str,
        kind: SectionType,
        flags: SectionFlags,
        address: Address,
        size: u64,
        layout: &Layout,
    ) -> Self {
        let mut section = Self::unloaded(name, kind, 1 << address.0.trailing_zeros().min(4));
        section.header = Section { flags, address, offset: layout.offset_of(address), size, ..section.header };
        section.chunks = None;
        section
    }

    pub fn unloaded(name: &str, kind: SectionType, align: u64) -> Self {
        let header = Section { kind, align, ..Section::default() };
        Self { header, chunks: Some(Vec::new()), new_name: Some(name.into()) }
    }

    pub fn set_contents(&mut self, bytes: Cow<'a, [u8]>) {
        self.header.size = bytes.len() as u64;
        self.chunks = Some(vec![bytes]);
    }

    pub fn append(&mut self, bytes: Vec<u8>) {
        self.header.size += bytes.len() as u64;
        self.chunks.get_or_insert_default().push(bytes.into());
    }
}

pub(super) struct Sections<'a> {
    pub list: Vec<OutputSection<'a>>,
    /// The new number of each old section; `None` if it is dropped.
    numbers: Vec<Option<u32>>,
    /// The number of the one that holds their names.
    pub names: u32,
}

impl Sections<'_> {
    pub fn number_of(&self, old: u32) -> Option<u32> {
        *self.numbers.get(old as usize)?
    }

    /// The headers up to the last loaded section's, of which only the notes are still said to have bytes.
    pub fn without_contents(&self) -> Self {
        let count = self.list.iter().rposition(|section| section.header.is_allocated()).map_or(1, |last| last + 1);
        let empty = |OutputSection { header, new_name, .. }: &OutputSection<'_>| {
            let stays = header.kind == abi::SHT_NULL || header.kind == abi::SHT_NOTE && header.is_allocated();
            let kind = if stays { header.kind } else { abi::SHT_NOBITS };
            let within = |number: u32| if (number as usize) < count { number } else { 0 };
            let flags = SectionFlags(header.flags.0 & !(abi::SHF_COMPRESSED.0 | abi::SHF_INFO_LINK.0));
            let new_name = Some(new_name.clone().unwrap_or(header.name.into()));
            let header =
                Section { name: b"", kind, flags, link: within(header.link), info: within(header.info), ..*header };
            OutputSection { header, chunks: None, new_name }
        };
        let numbers = self.numbers.iter().map(|number| number.filter(|&number| (number as usize) < count));
        Self { list: self.list[..count].iter().map(empty).collect(), numbers: numbers.collect(), names: 0 }
    }

    pub fn store_names(&mut self) -> Result<(), Error> {
        let Some(table) = self.list.get(self.names as usize).filter(|table| table.chunks.is_some()) else {
            return Ok(());
        };
        let (start, mut names) = (table.header.size, Vec::new());
        for section in &mut self.list {
            let Some(name) = section.new_name.take() else { continue };
            section.header.name_offset =
                if name.is_empty() { 0 } else { super::symbols::add_string(&mut names, start, &[&name])? };
        }
        self.list[self.names as usize].append(names);
        Ok(())
    }

    /// Gives offsets from `end` on to the sections that no segment holds, and returns where the last byte ends.
    /// `place_table` is told the first free offset and the size of the section headers, and says where they go.
    pub fn place(
        &mut self,
        header: &mut Header,
        mut end: u64,
        place_table: impl Fn(u64, u64) -> u64,
        format: Format,
    ) -> u64 {
        for section in &mut self.list {
            let Some(chunks) = &section.chunks else { continue };
            section.header.offset = Offset(end.next_multiple_of(section.header.align.clamp(1, SMALLEST_PAGE)));
            // Not by its header, which in a damaged file may say that it has no bytes.
            end = section.header.offset.0 + chunks.iter().map(|chunk| chunk.len() as u64).sum::<u64>();
        }
        let count = self.list.len();
        let Some(first) = self.list.first_mut() else {
            (header.sections_offset, header.section_count, header.section_names_index) = (Offset(0), 0, 0);
            return end;
        };
        header.set_section_count(count, &mut first.header);
        header.set_section_names(self.names, &mut first.header);
        let size = (count * format.section_size()) as u64;
        header.sections_offset = Offset(place_table(end, size));
        header.sections_offset.0 + size
    }
}

impl<'a> Extension<'a> {
    /// Empty if the input has no section headers: with only the new ones, `strip` would destroy the rest.
    /// Their names are not stored yet.
    pub(super) fn sections(&mut self, layout: &Layout) -> Result<Sections<'a>, Error> {
        let elf = self.elf;
        let mut sections = Sections { list: Vec::new(), numbers: vec![None; elf.sections.len()], names: 0 };
        if elf.sections.is_empty() {
            return Ok(sections);
        }
        let (mut added, first_trailing) = (Some(self.added_sections(layout)), self.first_trailing_section());
        for old in &elf.sections {
            if old.index >= first_trailing {
                sections.list.extend(added.take().into_iter().flatten());
            }
            if self.keeps(old) {
                sections.numbers[old.index as usize] = Some(sections.list.len() as u32);
                sections.list.push(self.carry_over(old, layout));
            }
        }
        sections.list.extend(added.into_iter().flatten());
        renumber_links(&mut sections);
        sections.names = sections.number_of(elf.section_names_index()).unwrap_or(0);
        self.unloaded.store(&mut sections.list, elf.format);
        let needs = sections.list.iter_mut().find(|section| section.header.kind == abi::SHT_GNU_VERNEED);
        if let Some((needs, count)) = needs.zip(self.dynamic.iter().rfind(|entry| entry.tag == abi::DT_VERNEEDNUM)) {
            needs.header.info = count.value as u32;
        }
        self.write_symbols(&mut sections)?;
        Ok(sections)
    }

    /// The index after the last loaded section's.
    fn first_trailing_section(&self) -> u32 {
        self.elf.sections.iter().rfind(|section| section.is_allocated()).map_or(1, |last| last.index + 1)
    }

    /// The output's numbers for the old sections up to the last loaded one. They are known before the layout is.
    pub(super) fn leading_numbers(&self) -> Vec<u32> {
        let leading = self.elf.sections.iter().take(self.first_trailing_section() as usize);
        let count_kept = |next: &mut u32, old: &Section<'_>| {
            Some(std::mem::replace(next, next.saturating_add(self.keeps(old).into())))
        };
        leading.scan(0, count_kept).collect()
    }

    /// The output's number for the section, old or new, that holds `address`.
    pub(super) fn number_at(&self, leading: &[u32], address: Address) -> u32 {
        let mut named = self.parts().filter(|(_, part)| matches!(part.label, Label::New { .. }));
        let new = named.position(|(_, part)| (part.address.0..part.address.0 + part.size).contains(&address.0));
        match new {
            Some(position) => leading.last().map_or(1, |last| last.saturating_add(1 + position as u32)),
            // Without section headers any number will do, but for 0, which means undefined.
            None => self.elf.section_at(address).and_then(|old| leading.get(old.index as usize).copied()).unwrap_or(1),
        }
    }

    /// Their links are in the input's numbers.
    fn added_sections(&self, layout: &Layout) -> Vec<OutputSection<'a>> {
        let elf = self.elf;
        let mut added = Vec::new();
        for (segment, part) in self.parts() {
            let Label::New { name, kind, entry_size } = part.label else { continue };
            let mut section =
                OutputSection::loaded(name, kind, section_flags(&segment.header), part.address, part.size, layout);
            section.header.entry_size = entry_size;
            match kind {
                abi::SHT_NOTE => section.header.align = 4,
                abi::SHT_RELA | abi::SHT_REL | abi::SHT_GNU_VERSYM => {
                    section.header.link = elf.section_of_kind(abi::SHT_DYNSYM).map_or(0, |symbols| symbols.index);
                }
                abi::SHT_GNU_VERNEED => {
                    section.header.link = elf.section_of_kind(abi::SHT_DYNSYM).map_or(0, |symbols| symbols.link);
                }
                _ => {}
            }
            added.push(section);
        }
        let mut cover = |name: &str, kind: SectionType, flags: SectionFlags, address: Address, size: u64| {
            added.push(OutputSection::loaded(name, kind, flags, address, size, layout));
        };
        if let Some(first) = elf.loads().next().filter(|_| layout.shift > 0) {
            let size = elf.format.header_size() as u64;
            cover(".bolt.org.header", abi::SHT_PROGBITS, abi::SHF_ALLOC, first.address, size);
        }
        if let Some(first) = elf.loads().next().filter(|_| !layout.filler.is_empty()) {
            let size = layout.filler.end.0 - layout.filler.start.0;
            cover(".bolt.pad", abi::SHT_PROGBITS, section_flags(first), layout.filler.start, size);
        }
        if let Some(old) = layout.moved_tags.and(elf.section_of_kind(abi::SHT_DYNAMIC)) {
            cover(".bolt.org.dynamic", abi::SHT_PROGBITS, old.flags, old.address, old.size);
        }
        added
    }

    fn carry_over(&self, old: &Section<'a>, layout: &Layout) -> OutputSection<'a> {
        let mut section = OutputSection { header: *old, chunks: None, new_name: None };
        let header = &mut section.header;
        if old.kind == abi::SHT_NULL {
            return section;
        }
        if !old.is_allocated() {
            section.chunks = Some(vec![self.patched(old.offset, old.file_size())]);
            return section;
        }
        // GNU ld links a static program's IRELATIVE table to `.symtab`, which it does not use. llvm-strip refuses that.
        if old.kind == abi::SHT_RELA && self.is_linked_to_symbols(old) {
            header.link = 0;
        }
        header.offset.0 = old.offset.0.wrapping_add(layout.shift);
        if let Some(load) = layout.stored_anew.iter().rfind(|load| (load.address..=load.end()).contains(&old.address)) {
            header.offset.0 = layout.offset_of(load.address).0 + (old.address.0 - load.address.0);
        }
        if old.name == PADDING_SECTION.as_bytes() {
            let inside = self.parts().filter(|(_, part)| old.contains(part.address));
            if let Some(end) = inside.map(|(_, part)| Address(part.address.0 + part.size)).max() {
                (header.address, header.offset) = (end, layout.offset_of(end));
            }
        }
        let shrunk = self.shrunk_sections.iter().find(|(index, _)| *index == old.index);
        header.size = shrunk.map_or(old.end().0.saturating_sub(header.address.0), |&(_, size)| size);
        if old.is_executable() {
            // An entry jump may reach into the gap behind its section, which `strip` would clear.
            let end = old.offset.0.saturating_add(old.size);
            let crossing = self.patches.iter().filter(|(start, _)| (old.offset.0..end).contains(&start.0));
            header.size +=
                crossing.map(|(start, bytes)| (start.0 + bytes.len() as u64).saturating_sub(end)).max().unwrap_or(0);
        }
        let replacement =
            self.parts().find(|(_, part)| matches!(part.label, Label::Replaces(index) if index == old.index));
        let overwritten = layout.taken.contains(&old.address).then_some(layout.taken.end);
        if let Some(address) = replacement.map(|(_, part)| part.address).or(layout.moved(old.address)).or(overwritten) {
            (header.address, header.offset) = (address, layout.offset_of(address));
            header.size = replacement.map_or(header.size, |(_, part)| part.size);
            header.align = old.align.min(1 << address.0.trailing_zeros().min(16));
        }
        let is_now_stored = |load: &crate::Segment| {
            load.kind == abi::PT_LOAD && load.contains(old.address) && load.file_size >= load.memory_size
        };
        if self.is_loader
            && old.kind == abi::SHT_NOBITS
            && old.memory_size() > 0
            && layout.headers.iter().any(is_now_stored)
        {
            (header.kind, header.offset) = (abi::SHT_PROGBITS, layout.offset_of(old.address));
            section.new_name = Some([b".bolt.org", old.name].concat());
        }
        if self.is_rewritten && is_sframe(old) {
            header.kind = abi::SHT_PROGBITS;
            section.new_name = Some([b".bolt.org", old.name].concat());
        }
        if str::from_utf8(old.name).is_ok_and(|name| self.parts().any(|(_, part)| part.is_named(name))) {
            section.new_name = Some([b".bolt.org", old.name].concat());
        }
        section
    }
}

fn renumber_links(sections: &mut Sections<'_>) {
    let Sections { list, numbers, .. } = sections;
    let renumber = |old: &mut u32| *old = numbers.get(*old as usize).copied().flatten().unwrap_or(0);
    for OutputSection { header, .. } in list {
        renumber(&mut header.link);
        if matches!(header.kind, abi::SHT_REL | abi::SHT_RELA | abi::SHT_CREL) || header.has_flag(abi::SHF_INFO_LINK) {
            renumber(&mut header.info);
        }
    }
}
