//! Edits of the dynamic table, and new contents for the tables that it points to.

use object::elf::{self as abi, DynamicTag};

use super::Extension;
use super::segments::{Label, READ_ONLY, WRITABLE};
use crate::{Address, DynamicEntry, Error, FileKind, GrownTable, RelocationMap};

/// Counts that only let the loader take a shortcut.
const DISPENSABLE: [DynamicTag; 2] = [abi::DT_RELACOUNT, abi::DT_RELCOUNT];

impl Extension<'_> {
    /// Changes a tag's value, or adds the tag.
    pub fn set_tag(&mut self, tag: DynamicTag, value: u64) -> Result<(), Error> {
        if self.elf.segment(abi::PT_DYNAMIC).is_none() {
            return Err(Error::Refused("the file has no dynamic table to add an entry to".into()));
        }
        match self.dynamic.iter_mut().rfind(|entry| entry.tag == tag) {
            Some(entry) => entry.value = value,
            None => self.dynamic.push(DynamicEntry { tag, value }),
        }
        Ok(())
    }

    /// Writes the loader's relocations as edited. Call it once, after adding any dynamic symbols.
    pub fn set_relocations(&mut self, relocations: &RelocationMap) -> Result<(), Error> {
        let encoded = match self.renumbered(relocations) {
            Some(renumbered) => renumbered.encode(self.elf)?,
            None => relocations.encode(self.elf)?,
        };
        encoded.patches.iter().try_for_each(|(offset, bytes)| self.patch_file(*offset, bytes))?;
        encoded.tags.iter().try_for_each(|&(tag, value)| self.set_tag(tag, value))?;
        self.shrunk_sections = encoded.section_sizes;
        encoded.grown.into_iter().try_for_each(|table| self.replace_table(table))
    }

    pub(super) fn replace_table(&mut self, table: GrownTable) -> Result<(), Error> {
        // The tag takes its entry now, and its value from the layout.
        self.set_tag(table.address_tag, 0)?;
        self.new_tables.retain(|other| other.address_tag != table.address_tag);
        self.new_tables.push(table);
        Ok(())
    }

    /// How many entries fit the old table, besides DT_NULL.
    fn tag_capacity(&self) -> usize {
        let size = self.elf.segment(abi::PT_DYNAMIC).map_or(0, |segment| self.elf.segment_bytes(segment).len());
        (size / self.tag_size()).saturating_sub(1)
    }

    fn tag_size(&self) -> usize {
        2 * self.elf.format.word_size()
    }

    /// How many more tags can be added without moving the table.
    pub fn spare_tags(&self) -> usize {
        self.tag_capacity().saturating_sub(self.dynamic.len())
    }

    pub(super) fn tags_fit(&self) -> bool {
        self.dynamic.len() <= self.tag_capacity()
    }

    /// Makes room for the added tags, and returns the table's new address if it had to move.
    ///
    /// GNU ld, gold and mold leave spare entries; lld leaves none. A table that moves stays as well protected as it was.
    pub(super) fn house_tags(&mut self) -> Result<Option<Address>, Error> {
        if self.tags_fit() {
            return Ok(None);
        }
        let is_needed = |entry: &DynamicEntry| !DISPENSABLE.contains(&entry.tag);
        if self.dynamic.iter().filter(|entry| is_needed(entry)).count() <= self.tag_capacity() {
            self.dynamic.retain(is_needed);
            return Ok(None);
        }
        if self.is_loader || self.elf.kind() == FileKind::StaticPie {
            let reason = "its dynamic table has no spare entry, and cannot move because the file relocates itself";
            return Err(Error::Refused(reason.into()));
        }
        let unnamed = Label::plain(".bolt.dynamic", abi::SHT_PROGBITS);
        let label = self.elf.section_of_kind(abi::SHT_DYNAMIC).map_or(unnamed, |old| Label::Replaces(old.index));
        loop {
            let (room, align) = (vec![0; self.moved_tags_size() as usize], self.tag_size() as u64);
            let address = match self.elf.segment(abi::PT_DYNAMIC) {
                Some(old) if !old.is_writable() => self.append(READ_ONLY, label, align, 0, room),
                _ => self.protect("dynamic table", label, room),
            };
            match address {
                Err(Error::NoProtectedRoom(_)) if !self.elf.protects_tags() => {
                    return self.append(WRITABLE, label, align, 0, vec![0; self.moved_tags_size() as usize]).map(Some);
                }
                Err(Error::NoProtectedRoom(_)) if self.spare_moved_tags > 0 => self.spare_moved_tags /= 2,
                _ => return address.map(Some),
            }
        }
    }

    pub(super) fn moved_tags_size(&self) -> u64 {
        ((self.dynamic.len() + 1 + self.spare_moved_tags) * self.tag_size()) as u64
    }

    /// Stores the tags. The old table always gets as many as it holds, since code can find it as `_DYNAMIC`.
    pub(super) fn store_tags(&mut self, moved_to: Option<Address>) -> Result<(), Error> {
        let Some(offset) = self.elf.dynamic_offset().filter(|_| self.dynamic != self.elf.dynamic) else {
            return Ok(());
        };
        let count = if moved_to.is_some() { self.elf.dynamic.len() } else { self.dynamic.len() };
        let address = self.elf.address_of(offset).unwrap_or_default();
        let mut old = self.encode_tags(count.min(self.dynamic.len()), address);
        old.resize(old.len().max(self.elf.dynamic.len() * self.tag_size()), 0);
        self.patch_file(offset, &old)?;
        let whole = self.encode_tags(self.dynamic.len(), moved_to.unwrap_or(address));
        let parts = self.segments.iter_mut().flat_map(|segment| &mut segment.parts);
        let mut parts = parts.chain(self.inserted.iter_mut().map(|(_, part)| part));
        if let Some(part) = parts.find(|part| Some(part.address) == moved_to) {
            part.chunks = vec![whole];
        }
        Ok(())
    }

    /// The first `count`, for a table at `address`.
    fn encode_tags(&self, count: usize, address: Address) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut writer = self.elf.format.writer(&mut bytes);
        let place = |table: Address, index: usize| table.0.wrapping_add((index * self.tag_size()) as u64);
        let old_table = self.elf.segment(abi::PT_DYNAMIC).map_or(address, |old| old.address);
        for (index, &DynamicEntry { tag, mut value }) in self.dynamic[..count].iter().enumerate() {
            // This one counts from its own entry.
            if (self.elf.header.machine, tag) == (abi::EM_MIPS, abi::DT_MIPS_RLD_MAP_REL) {
                let old_index = self.elf.dynamic.iter().position(|old| old.tag == tag).unwrap_or(index);
                value = value.wrapping_add(place(old_table, old_index)).wrapping_sub(place(address, index));
            }
            writer.word(tag.0 as u64).word(value);
        }
        writer.word(0).word(0);
        bytes
    }
}
