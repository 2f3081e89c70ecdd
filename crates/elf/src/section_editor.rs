//! Changes sections that are never loaded, which in an object file is all of them.
//!
//! Only section headers say where those are, so contents that outgrow their place go to the end of the image, and
//! so does the header table when it gains a section. Section and symbol indices never change, which keeps groups,
//! `.llvm_addrsig` and everything else that holds one valid.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use object::elf::{self as abi, SectionFlags, SectionType, SymbolBind};

use crate::{Elf, Encoding, Error, Offset, Section, Symbol, UnloadedTable};

pub struct SectionEditor<'e, 'a> {
    elf: &'e Elf<'a>,
    sections: Vec<Section<'a>>,
    contents: BTreeMap<u32, Vec<u8>>,
}

impl<'e, 'a> SectionEditor<'e, 'a> {
    pub fn new(elf: &'e Elf<'a>) -> Self {
        Self { elf, sections: elf.sections.clone(), contents: BTreeMap::new() }
    }

    pub fn header_mut(&mut self, index: u32) -> Result<&mut Section<'a>, Error> {
        let section = self.sections.get_mut(index as usize).filter(|_| index != 0);
        section.ok_or_else(|| Error::Damaged(format!("it refers to section {index}, which it does not have")))
    }

    /// A section's contents, which will be stored uncompressed.
    pub fn contents_mut(&mut self, index: u32) -> Result<&mut Vec<u8>, Error> {
        let header = self.header_mut(index)?;
        let original = *header;
        header.flags.0 &= !abi::SHF_COMPRESSED.0;
        Ok(match self.contents.entry(index) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(self.elf.section_contents(&original)?.into_owned()),
        })
    }

    /// Appends an undefined symbol to `.symtab`, and returns its index.
    pub fn add_undefined_symbol(&mut self, name: &[u8], binding: SymbolBind) -> Result<u32, Error> {
        let (format, table) = (self.elf.format, self.symbol_table()?);
        let name_offset = self.add_string(table.link, name)?;
        if let Some(indices) = self.elf.section_of_kind(abi::SHT_SYMTAB_SHNDX) {
            self.contents_mut(indices.index)?.extend([0; 4]);
        }
        let records = self.contents_mut(table.index)?;
        let index = (records.len() / format.symbol_size()) as u32;
        Symbol { name_offset, binding, ..Symbol::default() }.write(&mut format.writer(records));
        Ok(index)
    }

    pub fn set_relocations(&mut self, table: UnloadedTable) -> Result<(), Error> {
        let index = match table.section {
            Some(index) => index,
            None => self.add_relocation_section(table.applies_to, table.encoding)?,
        };
        *self.contents_mut(index)? = table.bytes;
        Ok(())
    }

    pub fn finish(mut self) -> Vec<u8> {
        let elf = self.elf;
        let mut out = elf.data.to_vec();
        for (&index, contents) in &self.contents {
            let section = &mut self.sections[index as usize];
            let room = elf.section_bytes(section).len();
            section.offset = store(&mut out, section.offset, room, contents);
            section.size = contents.len() as u64;
        }
        if !self.contents.is_empty() {
            self.store_headers(&mut out);
        }
        if out.len() > elf.data.len() {
            out.extend_from_slice(elf.payload());
        }
        out
    }

    fn store_headers(&mut self, out: &mut Vec<u8>) {
        let (format, mut header, count) = (self.elf.format, self.elf.header, self.sections.len());
        header.set_section_count(count, &mut self.sections[0]);
        let mut bytes = Vec::new();
        self.sections.iter().for_each(|section| section.write(&mut format.writer(&mut bytes)));
        let mut room = self.elf.sections.len() * format.section_size();
        if !self.elf.payload().is_empty() && (out.len() > self.elf.data.len() || bytes.len() > room) {
            out.resize(self.elf.place_last_table(out.len() as u64, bytes.len() as u64) as usize, 0);
            room = 0;
        }
        header.sections_offset = store(out, header.sections_offset, room, &bytes);
        bytes.clear();
        header.write(&mut format.writer(&mut bytes));
        out[..bytes.len()].copy_from_slice(&bytes);
    }

    fn symbol_table(&self) -> Result<&'e Section<'a>, Error> {
        self.elf.section_of_kind(abi::SHT_SYMTAB).ok_or_else(|| Error::Refused("the file has no symbol table".into()))
    }

    fn add_string(&mut self, table: u32, string: &[u8]) -> Result<u32, Error> {
        let strings = self.contents_mut(table)?;
        let offset = strings.len() as u32;
        strings.extend_from_slice(string);
        strings.push(0);
        Ok(offset)
    }

    fn add_relocation_section(&mut self, applies_to: u32, encoding: Encoding) -> Result<u32, Error> {
        let (format, target) = (self.elf.format, *self.header_mut(applies_to)?);
        let kind: SectionType = encoding.section_kind();
        let prefix: &[u8] = if encoding.has_addends() { b".rela" } else { b".rel" };
        let index = self.sections.len() as u32;
        let section = Section {
            index,
            name_offset: self.add_string(self.elf.section_names_index(), &[prefix, target.name].concat())?,
            kind,
            flags: SectionFlags(abi::SHF_INFO_LINK.0 | target.flags.0 & abi::SHF_GROUP.0),
            link: self.symbol_table()?.index,
            info: applies_to,
            align: format.word_size() as u64,
            entry_size: encoding.entry_size(format),
            ..Section::default()
        };
        self.sections.push(section);
        // A linker that drops a duplicate group must drop its relocations with it.
        if let Some(group) = self.group_of(applies_to) {
            format.writer(self.contents_mut(group)?).u32(index);
        }
        Ok(index)
    }

    fn group_of(&self, member: u32) -> Option<u32> {
        let lists_it = |group: &&Section<'_>| {
            let mut reader = self.elf.format.reader(self.elf.section_bytes(group));
            std::iter::from_fn(|| reader.u32()).skip(1).any(|index| index == member)
        };
        self.elf
            .sections
            .iter()
            .filter(|section| section.kind == abi::SHT_GROUP)
            .find(lists_it)
            .map(|group| group.index)
    }
}

/// Puts `contents` in the `room` bytes at `offset` if they fit, or else at the end, and returns where.
fn store(out: &mut Vec<u8>, offset: Offset, room: usize, contents: &[u8]) -> Offset {
    if room > 0 && contents.len() <= room {
        let (used, spare) = out[offset.0 as usize..][..room].split_at_mut(contents.len());
        used.copy_from_slice(contents);
        spare.fill(0);
        return offset;
    }
    let start = out.len().next_multiple_of(8);
    out.resize(start, 0);
    out.extend_from_slice(contents);
    Offset(start as u64)
}
