//! Edits to the map. They refuse only what no table can express: whether an edit makes sense for the file, in
//! width, range and writability, is for the caller to judge, as it may apply to a segment that is yet to be added.

use object::elf::{self as abi, RelocationType};

use super::tables::Tags;
use super::types::{Class, Field};
use super::{Encoding, Place, Relocation, RelocationId, RelocationMap, Role, Table};
use crate::{Address, Elf, Error};

impl RelocationMap {
    pub fn set_addend(&mut self, id: RelocationId, addend: i64) -> Result<(), Error> {
        self.replace(id, Relocation { addend, ..self[id] })
    }

    pub fn set_symbol(&mut self, id: RelocationId, symbol: u32) -> Result<(), Error> {
        self.replace(id, Relocation { symbol, ..self[id] })
    }

    pub fn set_type(&mut self, id: RelocationId, kind: RelocationType) -> Result<(), Error> {
        self.replace(id, Relocation { kind, ..self[id] })
    }

    /// Changes all of an entry at once.
    pub fn set(&mut self, id: RelocationId, kind: RelocationType, symbol: u32, addend: i64) -> Result<(), Error> {
        self.replace(id, Relocation { kind, symbol, addend, ..self[id] })
    }

    /// Adds an entry after any others at its place.
    pub fn add(&mut self, place: Place, kind: RelocationType, symbol: u32, addend: i64) -> Result<RelocationId, Error> {
        let table = self.table_for(place)?;
        let entry =
            self.expressed(Relocation { table, edited: true, ..Relocation::new(place.offset, kind, symbol, addend) })?;
        let id = RelocationId(self.entries.len() as u32);
        self.order.insert(self.order.partition_point(|&other| self.place(&self[other]) <= place), id);
        self.entries.push(entry);
        self.touch(table, true);
        Ok(id)
    }

    pub fn remove(&mut self, id: RelocationId) -> Result<(), Error> {
        let entry = self[id];
        self.refuse_if_pinned(&entry)?;
        let key = |id: RelocationId| (self.place(&self[id]), id);
        if let Ok(position) = self.order.binary_search_by_key(&key(id), |&other| key(other)) {
            self.order.remove(position);
        }
        self.entries[id.0 as usize] = Relocation { removed: true, edited: true, ..entry };
        self.touch(entry.table, true);
        Ok(())
    }

    /// Makes the pointer-sized slot at `slot` point to `target`, in whichever way the file keeps that pointer.
    pub fn set_pointer(&mut self, elf: &Elf<'_>, slot: Address, target: Address) -> Result<(), Error> {
        let existing = self.at(slot).map(|(id, _)| id);
        if existing.is_none() && elf.header.file_type == abi::ET_EXEC {
            elf.word_at(slot).ok_or_else(|| Error::Refused(format!("the slot at {slot} is not stored in the file")))?;
            self.words.insert(slot, target.0);
            return Ok(());
        }
        let relative = self.types.of_class(Class::Relative);
        let relative =
            relative.ok_or_else(|| Error::Refused("no relative relocation type is known for this machine".into()))?;
        let addend = self.format.signed(target.0);
        match existing {
            Some(id) => self.set(id, relative, 0, addend),
            None => self.add(Place::loaded(slot), relative, 0, addend).map(drop),
        }
    }

    /// Follows a reordering of the dynamic symbols.
    pub fn renumber_dynamic_symbols(&mut self, new_index: impl Fn(u32) -> u32) {
        for entry in self.entries.iter_mut().filter(|entry| entry.symbol != 0) {
            let table = &mut self.tables[entry.table as usize];
            if table.uses_dynamic_symbols {
                let symbol = new_index(entry.symbol);
                table.edited |= symbol != entry.symbol;
                entry.symbol = symbol;
            }
        }
    }

    fn replace(&mut self, id: RelocationId, mut entry: Relocation) -> Result<(), Error> {
        let old = self[id];
        let changes_meaning = (entry.kind, entry.symbol) != (old.kind, old.symbol);
        if changes_meaning {
            self.refuse_if_pinned(&old)?;
            if self.table_of(&old).encoding == Encoding::Relr {
                entry.table = self.table_for(self.place(&old))?;
            }
        }
        entry = self.expressed(entry)?;
        if entry != old {
            self.entries[id.0 as usize] = Relocation { edited: true, ..entry };
            if changes_meaning || self.table_of(&old).encoding.has_addends() {
                let regrouped = entry.kind != old.kind || entry.table != old.table;
                self.touch(old.table, regrouped);
                self.touch(entry.table, regrouped);
            }
        }
        Ok(())
    }

    /// The entry as its table will hold it, if it can.
    fn expressed(&self, entry: Relocation) -> Result<Relocation, Error> {
        let refuse = |problem: String| Err(Error::Refused(problem));
        let (name, description) = (self.types.name(entry.kind), self.types.describe(entry.kind));
        if !self.format.is_64 && (entry.kind.0 > 0xff || entry.symbol > 0xff_ffff || entry.offset > u32::MAX.into()) {
            return refuse("the offset, type or symbol does not fit a 32-bit file's entry".into());
        }
        let is_explicit = self.table_of(&entry).encoding.has_addends();
        let width = match description.field {
            _ if is_explicit => self.format.word_size() as u32,
            Field::Data if description.uses_addend() => description.width.into(),
            _ if entry.addend == 0 => return Ok(Relocation { has_addend: false, ..entry }),
            _ => return refuse(format!("this file keeps addends at their places, and {name} has no plain data there")),
        };
        let unused_bits = 64 - 8 * width;
        let narrowed = entry.addend << unused_bits >> unused_bits;
        if narrowed != entry.addend && entry.addend.cast_unsigned().leading_zeros() < unused_bits {
            return refuse(format!("the addend does not fit in the {} bits that hold it", 8 * width));
        }
        Ok(Relocation { addend: narrowed, has_addend: true, ..entry })
    }

    fn refuse_if_pinned(&self, entry: &Relocation) -> Result<(), Error> {
        let table = self.table_of(entry);
        if table.role == Role::Pinned {
            let name = table.name.escape_debug();
            return Err(Error::Refused(format!(
                "the program's own code applies {name}, so only its addends can change"
            )));
        }
        Ok(())
    }

    fn touch(&mut self, table: u32, regrouped: bool) {
        let table = &mut self.tables[table as usize];
        table.edited = true;
        table.regrouped |= regrouped;
    }

    /// The table that takes any type of entry at `place`, which is made if the file has none.
    fn table_for(&mut self, place: Place) -> Result<u32, Error> {
        let is_general = |table: &&Table| table.encoding != Encoding::Relr;
        let takes_it = |table: &Table| match table.role {
            Role::Dynamic(_) => place.section.is_none() && is_general(&table),
            role => place.section.is_some() && role.section() == place.section,
        };
        if let Some(index) = self.tables.iter().position(takes_it) {
            return Ok(index as u32);
        }
        let is_rela =
            self.tables.iter().find(is_general).map_or(self.types.prefers_rela(), |table| table.encoding.has_addends());
        let (encoding, tags, name) =
            if is_rela { (Encoding::Rela, Tags::RELA, ".rela.dyn") } else { (Encoding::Rel, Tags::REL, ".rel.dyn") };
        let is_split = self.tables.iter().any(|table| table.role == Role::Pinned);
        self.tables.push(match place.section {
            Some(section) if self.is_object => Table::new("(new)".into(), Role::Linker { section }, encoding),
            None if self.has_dynamic_table && !is_split => Table::new(name.into(), Role::Dynamic(tags), encoding),
            _ => {
                return Err(Error::Refused(
                    "nothing would apply a new relocation there when this file is loaded".into(),
                ));
            }
        });
        Ok(self.tables.len() as u32 - 1)
    }
}
