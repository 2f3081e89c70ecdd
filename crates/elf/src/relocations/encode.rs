//! Turns an edited map back into tables. A table that no edit touched is left alone.

use object::elf::{self as abi, DynamicTag, RelocationType, SectionType};

use super::tables::Tags;
use super::types::Class;
use super::{Encoding, Relocation, RelocationMap, Role, Table, codec};
use crate::{Elf, Error, Offset};

/// What must change in the file.
#[derive(Clone, Debug, Default)]
pub struct Encoded {
    /// Bytes to overwrite: loaded tables that still fit, and the addends kept at their places.
    pub patches: Vec<(Offset, Vec<u8>)>,
    /// Dynamic tags to set or add.
    pub tags: Vec<(DynamicTag, u64)>,
    /// The new size of each loaded section that shrank in place.
    pub section_sizes: Vec<(u32, u64)>,
    pub grown: Vec<GrownTable>,
    /// The linker's tables that changed.
    pub unloaded: Vec<UnloadedTable>,
}

/// A loader's table that needs a new, word-aligned home. Its size is among [`Encoded::tags`].
#[derive(Clone, Debug)]
pub struct GrownTable {
    /// A name for its section, should it need a new one.
    pub name: &'static str,
    pub section: Option<u32>,
    pub kind: SectionType,
    pub entry_size: u64,
    pub address_tag: DynamicTag,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct UnloadedTable {
    /// `None` if the table is new.
    pub section: Option<u32>,
    pub applies_to: u32,
    pub encoding: Encoding,
    pub bytes: Vec<u8>,
}

impl RelocationMap {
    /// `elf` is the file that the map was read from.
    pub fn encode(&self, elf: &Elf<'_>) -> Result<Encoded, Error> {
        let mut encoded = Encoded::default();
        let mut members = vec![Vec::new(); self.tables.len()];
        for entry in self.entries.iter().filter(|entry| self.table_of(entry).edited) {
            match (entry.removed, self.table_of(entry).role) {
                (false, _) => members[entry.table as usize].push(*entry),
                (true, Role::Plt) => members[entry.table as usize].push(Relocation::new(0, RelocationType(0), 0, 0)),
                (true, _) => {}
            }
        }
        for (table, entries) in self.tables.iter().zip(members).filter(|(table, _)| table.edited) {
            if let Some(diagnostic) = self.diagnostics.first() {
                return Err(Error::Damaged(diagnostic.to_string()));
            }
            self.encode_table(elf, table, entries, &mut encoded)?;
        }
        self.store_implicit_addends(elf, &mut encoded.patches)?;
        Ok(encoded)
    }

    /// Whether the PLT's table now holds an entry that the lazy binder would reject, so that the file must be bound
    /// at start-up.
    pub fn forces_eager_binding(&self, elf: &Elf<'_>) -> bool {
        let is_lazy = |entry: &Relocation| !entry.removed && self.class(entry).binds_lazily();
        let plt = self.tables.iter().filter(|table| table.role == Role::Plt && table.regrouped);
        let mut entries =
            plt.flat_map(|table| &self.entries[table.original_ids.start as usize..table.original_ids.end as usize]);
        !elf.binds_now() && !entries.all(is_lazy)
    }

    fn encode_table(
        &self,
        elf: &Elf<'_>,
        table: &Table,
        mut entries: Vec<Relocation>,
        encoded: &mut Encoded,
    ) -> Result<(), Error> {
        if table.regrouped {
            self.arrange(table, &mut entries);
        }
        let bytes = codec::encode(table.encoding, self.types, &entries);
        match table.role {
            Role::Linker { section } => {
                encoded.unloaded.push(UnloadedTable {
                    section: table.section,
                    applies_to: section,
                    encoding: table.encoding,
                    bytes,
                });
            }
            Role::Dynamic(tags) => {
                let relative = entries.iter().take_while(|entry| self.class(entry) == Class::Relative).count();
                let count_tag = tags.relative_count.filter(|&tag| table.regrouped && elf.dynamic_value(tag).is_some());
                encoded.tags.extend(count_tag.map(|tag| (tag, relative as u64)));
                place_dynamic(elf, table, tags, bytes, encoded);
            }
            Role::Plt | Role::Pinned if bytes.len() as u64 > table.size => {
                return Err(Error::Refused(format!("{} has no room for the change", table.name.escape_debug())));
            }
            Role::Plt | Role::Pinned => {
                encoded.patches.push((table.offset, bytes));
                if table.role == Role::Plt && self.forces_eager_binding(elf) {
                    encoded.tags.push(eager_binding_tag(elf));
                }
            }
        }
        Ok(())
    }

    /// Puts entries in the order that their reader needs. The sorts are stable.
    fn arrange(&self, table: &Table, entries: &mut [Relocation]) {
        match table.role {
            // Resolvers run as their entries are reached, and may use any other pointer.
            Role::Dynamic(_) => entries.sort_by_key(|entry| match self.class(entry) {
                Class::Relative => 0,
                Class::Irelative => 2,
                _ => 1,
            }),
            // Linkers search a sorted table by offset, so one that was sorted stays so.
            Role::Linker { .. } => {
                let original = &self.entries[table.original_ids.start as usize..table.original_ids.end as usize];
                if original.is_sorted_by_key(|entry| entry.offset) {
                    entries.sort_by_key(|entry| entry.offset);
                }
            }
            Role::Plt | Role::Pinned => {}
        }
    }

    fn store_implicit_addends(&self, elf: &Elf<'_>, patches: &mut Vec<(Offset, Vec<u8>)>) -> Result<(), Error> {
        let words =
            self.words.iter().map(|(&address, &word)| (super::Place::loaded(address), self.format.word_size(), word));
        let is_implicit = |entry: &&Relocation| {
            entry.edited && !entry.removed && entry.has_addend && !self.table_of(entry).encoding.has_addends()
        };
        let addends = self.entries.iter().filter(is_implicit).map(|entry| {
            (self.place(entry), self.types.describe(entry.kind).width.into(), entry.addend.cast_unsigned())
        });
        for (place, width, value) in words.chain(addends) {
            let mut bytes = vec![0; width];
            self.format.store(&mut bytes, value);
            match place.stored(elf) {
                Some((offset, stored)) if stored.len() >= width => patches.push((offset, bytes)),
                None if value == 0 && place.section.is_none() => {}
                _ => {
                    let offset = place.offset;
                    return Err(Error::Refused(format!(
                        "the addend belongs at {offset:#x}, which has no plain bytes in the file"
                    )));
                }
            }
        }
        Ok(())
    }
}

fn place_dynamic(elf: &Elf<'_>, table: &Table, tags: Tags, mut bytes: Vec<u8>, encoded: &mut Encoded) {
    let (size, entry_size) = (bytes.len() as u64, table.encoding.entry_size(elf.format));
    if size != table.size {
        encoded.tags.extend(tags.size.map(|tag| (tag, size)));
    }
    // Without a size tag or a section header, nothing says where the old table ended.
    let room = if tags.size.is_some() || table.section.is_some() { table.size } else { 0 };
    if size <= room {
        let shrunk = table.section.and_then(|index| elf.section(index)).filter(|section| size < section.size);
        encoded.section_sizes.extend(shrunk.map(|section| (section.index, size)));
        bytes.resize(room as usize, 0);
        if room > 0 {
            encoded.patches.push((table.offset, bytes));
        }
        return;
    }
    encoded.tags.extend(tags.entry_size.map(|tag| (tag, entry_size)));
    let name = match table.encoding {
        Encoding::Rela | Encoding::AndroidRela => ".rela.dyn",
        Encoding::Rel | Encoding::AndroidRel => ".rel.dyn",
        Encoding::Relr => ".relr.dyn",
        Encoding::Crel { .. } => ".crel.dyn",
    };
    let section = table.section;
    let kind =
        section.and_then(|index| elf.section(index)).map_or(table.encoding.section_kind(), |section| section.kind);
    encoded.grown.push(GrownTable { name, section, kind, entry_size, address_tag: tags.address, bytes });
}

/// Prefers a tag that the file already has, as the dynamic table may have no spare entry.
fn eager_binding_tag(elf: &Elf<'_>) -> (DynamicTag, u64) {
    match (elf.dynamic_value(abi::DT_FLAGS), elf.dynamic_value(abi::DT_FLAGS_1)) {
        (None, Some(flags)) => (abi::DT_FLAGS_1, flags | abi::DF_1_NOW.0),
        (flags, _) => (abi::DT_FLAGS, flags.unwrap_or(0) | abi::DF_BIND_NOW.0),
    }
}
