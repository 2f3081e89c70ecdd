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
use crate::{Address, Error, Section};

/// The first of the numbers that mean something other than a section.
const RESERVED_NUMBERS: usize = 0xff00;

/// How the names start of unloaded sections that describe code by its address, or point to what does.
const STALE_AFTER_REWRITING: [&str; 8] =
    [".debug", ".zdebug", ".gnu_debug", ".gdb_index", ".stab", ".apple_", ".note.stapsdt", ".llvm_bb_addr_map"];

pub(super) struct OutputSection<'a> {
    pub header: Section<'a>,
    /// What to store after the segments; `None` if a segment holds it.
    pub chunks: Option<Vec<Cow<'a, [u8]>>>,
    /// A name that the table of names lacks so far.
    new_name: Option<Vec<u8>>,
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
}

impl Sections<'_> {
    pub fn number_of(&self, old: u32) -> Option<u32> {
        *self.numbers.get(old as usize)?
    }
}

impl<'a> Extension<'a> {
    /// Empty if the input has no section headers: with only the new ones, `strip` would destroy the rest.
    pub(super) fn sections(&mut self, layout: &Layout) -> Result<Sections<'a>, Error> {
        let elf = self.elf;
        let mut sections = Sections { list: Vec::new(), numbers: vec![None; elf.sections.len()] };
        if elf.sections.is_empty() {
            return Ok(sections);
        }
        let mut added = Some(self.added_sections(layout));
        for old in &elf.sections {
            if old.index >= self.first_trailing_section() {
                sections.list.extend(added.take().into_iter().flatten());
            }
            if self.keeps(old) {
                sections.numbers[old.index as usize] = Some(sections.list.len() as u32);
                sections.list.push(self.carry_over(old, layout));
            }
        }
        sections.list.extend(added.into_iter().flatten());
        renumber_links(&mut sections);
        self.store_unloaded(&mut sections);
        self.write_symbols(&mut sections)?;
        if sections.list.len() >= RESERVED_NUMBERS {
            return Err(Error::Refused("the file has too many sections to add any".into()));
        }
        self.store_names(&mut sections)?;
        Ok(sections)
    }

    /// The index after the last loaded section's.
    fn first_trailing_section(&self) -> u32 {
        self.elf.sections.iter().rfind(|section| section.is_allocated()).map_or(1, |last| last.index + 1)
    }

    fn keeps(&self, old: &Section<'_>) -> bool {
        if !self.is_rewritten || old.is_allocated() || self.unloaded.iter().any(|(name, _)| is_called(old, name)) {
            return true;
        }
        !(self.is_linked_to_symbols(old)
            || STALE_AFTER_REWRITING.iter().any(|start| old.name.starts_with(start.as_bytes())))
    }

    fn is_linked_to_symbols(&self, old: &Section<'_>) -> bool {
        self.elf.section(old.link).is_some_and(|linked| linked.kind == abi::SHT_SYMTAB)
    }

    /// The output's numbers for the old sections up to the last loaded one. They are known before the layout is.
    pub(super) fn leading_numbers(&self) -> Vec<u16> {
        let leading = self.elf.sections.iter().take(self.first_trailing_section() as usize);
        let count_kept = |next: &mut u16, old: &Section<'_>| {
            Some(std::mem::replace(next, next.saturating_add(self.keeps(old).into())))
        };
        leading.scan(0, count_kept).collect()
    }

    /// The output's number for the section, old or new, that holds `address`.
    pub(super) fn number_at(&self, leading: &[u16], address: Address) -> u16 {
        let mut named = self.parts().filter(|(_, part)| matches!(part.label, Label::New { .. }));
        let new = named.position(|(_, part)| (part.address.0..part.address.0 + part.size).contains(&address.0));
        match new {
            Some(position) => leading.last().map_or(1, |last| last.saturating_add(1 + position as u16)),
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
                abi::SHT_RELA | abi::SHT_REL => {
                    section.header.link = elf.section_of_kind(abi::SHT_DYNSYM).map_or(0, |symbols| symbols.index);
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
        if str::from_utf8(old.name).is_ok_and(|name| self.parts().any(|(_, part)| part.is_named(name))) {
            section.new_name = Some([b".bolt.org", old.name].concat());
        }
        section
    }

    fn store_unloaded(&mut self, sections: &mut Sections<'a>) {
        let format = self.elf.format;
        let was_compressed = |old: &Section<'_>| old.has_flag(abi::SHF_COMPRESSED) || old.name.starts_with(b".zdebug");
        for (name, contents) in std::mem::take(&mut self.unloaded) {
            let Some(contents) = contents else { continue };
            let old = sections.list.iter().position(|old| !old.header.is_allocated() && is_called(&old.header, name));
            let position = old.unwrap_or_else(|| {
                sections.list.push(OutputSection::unloaded(name, abi::SHT_PROGBITS, 1));
                sections.list.len() - 1
            });
            let section = &mut sections.list[position];
            // Tools would not see the new contents of a section that had none.
            if matches!(section.header.kind, abi::SHT_NULL | abi::SHT_NOBITS) {
                section.header.kind = abi::SHT_PROGBITS;
            }
            if !was_compressed(&section.header) {
                section.set_contents(contents.into());
                continue;
            }
            let mut header = Vec::new();
            format.writer(&mut header).u32(abi::ELFCOMPRESS_ZLIB.0);
            header.resize(format.word_size(), 0);
            format.writer(&mut header).word(contents.len() as u64).word(1);
            section.set_contents(header.into());
            section.append(miniz_oxide::deflate::compress_to_vec_zlib(&contents, 1));
            section.header.flags.0 |= abi::SHF_COMPRESSED.0;
            section.header.align = format.word_size() as u64;
            section.new_name = Some(name.into());
        }
    }

    fn store_names(&self, sections: &mut Sections<'a>) -> Result<(), Error> {
        let table = sections.number_of(self.elf.section_names_index()).map(|number| number as usize);
        let Some(table) = table.filter(|&table| sections.list[table].chunks.is_some()) else { return Ok(()) };
        let mut names = Vec::new();
        let start = sections.list[table].header.size;
        for section in &mut sections.list {
            let Some(name) = section.new_name.take() else { continue };
            section.header.name_offset = super::symbols::add_string(&mut names, start, &[&name])?;
        }
        sections.list[table].append(names);
        Ok(())
    }
}

/// Whether a section has this name, or the one that GNU's old compression makes of it.
fn is_called(section: &Section<'_>, name: &str) -> bool {
    section.name == name.as_bytes()
        || section
            .name
            .strip_prefix(b".zdebug")
            .is_some_and(|rest| name.as_bytes().strip_prefix(b".debug") == Some(rest))
}

fn renumber_links(sections: &mut Sections<'_>) {
    let Sections { list, numbers } = sections;
    let renumber = |old: &mut u32| *old = numbers.get(*old as usize).copied().flatten().unwrap_or(0);
    for OutputSection { header, .. } in list {
        renumber(&mut header.link);
        if matches!(header.kind, abi::SHT_REL | abi::SHT_RELA | abi::SHT_CREL) || header.has_flag(abi::SHF_INFO_LINK) {
            renumber(&mut header.info);
        }
    }
}
