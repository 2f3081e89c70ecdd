//! The one relocation map: every entry of a file, whatever its encoding, ordered by where it applies.
//!
//! A relocation says "compute a value and store it here". The loader's entries, in tables that the dynamic table
//! points to, apply at addresses. The linker's, in object files or kept by `--emit-relocs`, apply within a section.
//! An addend is either part of the entry (RELA) or the bytes at the place itself (REL and RELR); the map holds it
//! in the entry either way, and [`RelocationMap::encode`] puts it back where it belongs.
//!
//! Entries stay in file order, 32 bytes each, so that their index is an id that edits never change. A second array
//! sorts the ids by place.

pub(crate) mod codec;
mod edit;
mod encode;
mod tables;
pub mod types;

use std::collections::BTreeMap;

use object::elf::{self as abi, RelocationType};

pub use self::codec::Encoding;
pub use self::encode::{Encoded, GrownTable, UnloadedTable};
pub use self::tables::{Role, Table, Tags};
use self::types::{Class, Field, Types};
use crate::limits::SHORT_NAME;
use crate::{Address, Allowance, Diagnostic, Elf, Format, Offset, Symbol};

/// More entries than this are not read: a packed table of a few bytes can claim billions.
const MAX_RELOCATIONS: usize = 1 << 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RelocationId(pub u32);

/// Where an entry applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The section that a linker's entry applies to; `None` for the loader's.
    pub section: Option<u32>,
    /// `r_offset`: an address, but within the section in an object file or when the section is not loaded.
    pub offset: u64,
}

impl Place {
    pub fn loaded(address: Address) -> Self {
        Self { section: None, offset: address.0 }
    }

    /// Its address, in a linked file.
    pub fn address(self, elf: &Elf<'_>) -> Option<Address> {
        let is_loaded = |index| !elf.is_object() && elf.section(index).is_some_and(|section| section.is_allocated());
        self.section.is_none_or(is_loaded).then_some(Address(self.offset))
    }

    /// Where it is stored, with the bytes from there to the end of its segment or section.
    pub fn stored<'a>(self, elf: &Elf<'a>) -> Option<(Offset, &'a [u8])> {
        if let Some(address) = self.address(elf) {
            return elf.offset_of(address).zip(elf.bytes_at(address));
        }
        let section = elf.section(self.section?).filter(|section| !section.has_flag(abi::SHF_COMPRESSED))?;
        let bytes = elf.section_bytes(section).get(usize::try_from(self.offset).ok()?..)?;
        Some((Offset(section.offset.0 + self.offset), bytes))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    /// Zero when `has_addend` is false.
    pub addend: i64,
    pub kind: RelocationType,
    /// An index into the table's symbols; 0 for none.
    pub symbol: u32,
    /// An index into [`RelocationMap::tables`].
    pub table: u32,
    /// False under REL when the type takes no addend, or keeps it among the bits of an instruction.
    pub has_addend: bool,
    pub edited: bool,
    pub removed: bool,
}

/// What a pointer-sized slot holds once the file is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// This address of the file, wherever it is loaded.
    Address(Address),
    /// A number that nothing relocates, in a file that can be loaded anywhere.
    Constant(u64),
    /// The address of a dynamic symbol, which another module may define.
    Symbol { index: u32, addend: i64 },
    /// What the IFUNC resolver at this address returns.
    Resolver(Address),
    /// The result of some other type of relocation.
    Other,
}

#[derive(Clone, Debug)]
pub struct RelocationMap {
    pub types: Types,
    /// Tables that could not be read in full.
    pub diagnostics: Vec<Diagnostic>,
    format: Format,
    tables: Vec<Table>,
    entries: Vec<Relocation>,
    /// The entries that are not removed, by place and then by id.
    order: Vec<RelocationId>,
    /// Pointers set in a fixed-address file, which need no entry.
    words: BTreeMap<Address, u64>,
    is_object: bool,
    has_dynamic_table: bool,
}

impl RelocationMap {
    pub fn read(elf: &Elf<'_>) -> Self {
        Self::read_tables(elf, |_| true)
    }

    /// Leaves out the tables that `--emit-relocs` keeps for a linker, which may be ten times the rest.
    pub fn read_loaded(elf: &Elf<'_>) -> Self {
        Self::read_tables(elf, |table| table.role.section().is_none())
    }

    fn read_tables(elf: &Elf<'_>, is_wanted: impl FnMut(&Table) -> bool) -> Self {
        let mut map = Self {
            types: Types::new(elf.header.machine, elf.format),
            diagnostics: Vec::new(),
            format: elf.format,
            tables: Vec::new(),
            entries: Vec::new(),
            order: Vec::new(),
            words: BTreeMap::new(),
            is_object: elf.is_object(),
            has_dynamic_table: !elf.dynamic.is_empty(),
        };
        let mut long_names = Allowance::for_names(elf.data);
        for table in tables::find(elf, &mut map.diagnostics).into_iter().filter(is_wanted) {
            map.read_table(elf, table, &mut long_names);
        }
        let mut order: Vec<RelocationId> = (0..map.entries.len() as u32).map(RelocationId).collect();
        order.sort_by_key(|&id| map.place(&map[id]));
        map.order = order;
        map
    }

    fn read_table(&mut self, elf: &Elf<'_>, mut table: Table, long_names: &mut Allowance) {
        let first = self.entries.len();
        // A few bytes of a packed table can stand for very many entries, so allow one for each word of the file.
        let is_packed = matches!(table.encoding, Encoding::Relr | Encoding::AndroidRel | Encoding::AndroidRela);
        let limit = (elf.data.len() / if is_packed { elf.format.word_size() } else { 1 }).min(MAX_RELOCATIONS);
        let outcome = table
            .bytes(elf)
            .ok_or("cannot be unpacked")
            .and_then(|bytes| codec::decode(&mut table.encoding, self.types, &bytes, limit, &mut self.entries));
        if let Err(problem) = outcome {
            self.diagnostics.push(Diagnostic::new(table.offset, format!("{} {problem}", table.name.escape_debug())));
        }
        if elf.longest_name > SHORT_NAME {
            let symbols = table.symbols(elf);
            let mut lengths =
                self.entries[first..].iter().filter_map(|entry| Some(symbols.get(entry.symbol)?.name.len()));
            let what = "the long names that relocations use";
            if let Err(error) =
                lengths.try_for_each(|length| long_names.spend(length.saturating_sub(SHORT_NAME) as u64, what))
            {
                self.diagnostics.push(Diagnostic::new(table.offset, error.to_string()));
                self.entries.truncate(first);
            }
        }
        for entry in &mut self.entries[first..] {
            entry.table = self.tables.len() as u32;
            if !table.encoding.has_addends() {
                let place = Place { section: table.role.section(), offset: entry.offset };
                let stored = implicit_addend(elf, self.types, place, entry.kind);
                (entry.addend, entry.has_addend) = (stored.unwrap_or(0), stored.is_some());
            }
        }
        table.original_ids = first as u32..self.entries.len() as u32;
        self.tables.push(table);
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    pub fn tables(&self) -> &[Table] {
        &self.tables
    }

    pub fn table_of(&self, relocation: &Relocation) -> &Table {
        &self.tables[relocation.table as usize]
    }

    /// The entry with this id, even if it was removed.
    pub fn get(&self, id: RelocationId) -> Option<&Relocation> {
        self.entries.get(id.0 as usize)
    }

    pub fn place(&self, relocation: &Relocation) -> Place {
        Place { section: self.table_of(relocation).role.section(), offset: relocation.offset }
    }

    pub fn class(&self, relocation: &Relocation) -> Class {
        self.types.class(relocation.kind, relocation.symbol != 0)
    }

    pub fn symbol<'a>(&self, elf: &Elf<'a>, relocation: &Relocation) -> Option<Symbol<'a>> {
        (relocation.symbol != 0).then(|| self.table_of(relocation).symbols(elf).get(relocation.symbol))?
    }

    /// Every entry, by place.
    pub fn iter(&self) -> impl Iterator<Item = (RelocationId, &Relocation)> + Clone {
        self.order.iter().map(|&id| (id, &self[id]))
    }

    /// The entries that apply at load time, by address.
    pub fn loaded(&self) -> impl Iterator<Item = (RelocationId, &Relocation)> + Clone {
        self.iter().take_while(|(_, relocation)| self.place(relocation).section.is_none())
    }

    /// Every entry in the order of the file's tables, followed by the added ones.
    pub fn in_file_order(&self) -> impl Iterator<Item = (RelocationId, &Relocation)> + Clone {
        (0..).map(RelocationId).zip(&self.entries).filter(|(_, relocation)| !relocation.removed)
    }

    /// The entries from `start` up to `end`.
    pub fn between(&self, start: Place, end: Place) -> &[RelocationId] {
        let rest = &self.order[self.order.partition_point(|&id| self.place(&self[id]) < start)..];
        &rest[..rest.partition_point(|&id| self.place(&self[id]) < end)]
    }

    /// The entries at one place, in the file's order.
    pub fn all_at(&self, place: Place) -> &[RelocationId] {
        let rest = &self.order[self.order.partition_point(|&id| self.place(&self[id]) < place)..];
        &rest[..rest.partition_point(|&id| self.place(&self[id]) == place)]
    }

    /// The entry that decides what the loader stores at `address`.
    pub fn at(&self, address: Address) -> Option<(RelocationId, &Relocation)> {
        let entries = self.all_at(Place::loaded(address)).iter().map(|&id| (id, &self[id]));
        entries.rev().find(|(_, relocation)| self.class(relocation) != Class::None)
    }

    /// What the pointer-sized slot at `address` holds; `None` if it is neither relocated nor in the file.
    pub fn slot(&self, elf: &Elf<'_>, address: Address) -> Option<Slot> {
        let Some((_, relocation)) = self.at(address) else {
            let word = self.words.get(&address).copied().or_else(|| elf.word_at(address))?;
            return Some(if elf.header.file_type == abi::ET_DYN {
                Slot::Constant(word)
            } else {
                Slot::Address(Address(word))
            });
        };
        Some(self.value(relocation))
    }

    /// What one of the loader's entries stores.
    pub fn value(&self, relocation: &Relocation) -> Slot {
        let addend = self.format.wrap(relocation.addend.cast_unsigned());
        match self.class(relocation) {
            Class::Relative => Slot::Address(Address(addend)),
            Class::Irelative => Slot::Resolver(Address(addend)),
            Class::Absolute if relocation.symbol == 0 => Slot::Constant(addend),
            Class::Absolute | Class::GlobalData | Class::JumpSlot => {
                Slot::Symbol { index: relocation.symbol, addend: relocation.addend }
            }
            _ => Slot::Other,
        }
    }

    /// The address in this file that a slot points to. For a symbol that the file defines, it is that definition,
    /// although the loader may prefer another module's.
    pub fn pointer_at(&self, elf: &Elf<'_>, address: Address) -> Option<Address> {
        self.slot(elf, address)?.address(elf)
    }
}

impl Slot {
    pub fn resolver(self) -> Option<Address> {
        if let Slot::Resolver(address) = self { Some(address) } else { None }
    }

    /// As [`Self::address`], but gives an IFUNC's resolver too.
    pub fn address_or_resolver(self, elf: &Elf<'_>) -> Option<Address> {
        self.address(elf).or(self.resolver())
    }

    /// See [`RelocationMap::pointer_at`].
    pub fn address(self, elf: &Elf<'_>) -> Option<Address> {
        match self {
            Slot::Address(target) => Some(target),
            Slot::Symbol { index, addend } => {
                let symbol = elf.dynamic_symbols.get(index)?;
                let is_plain = symbol.section.is_some() && !matches!(symbol.kind, abi::STT_GNU_IFUNC | abi::STT_TLS);
                is_plain.then(|| Address(elf.format.wrap(symbol.value.wrapping_add_signed(addend))))
            }
            _ => None,
        }
    }
}

impl std::ops::Index<RelocationId> for RelocationMap {
    type Output = Relocation;

    fn index(&self, id: RelocationId) -> &Relocation {
        &self.entries[id.0 as usize]
    }
}

/// The addend that REL and RELR leave at the place, if the type has one and it is plain data.
fn implicit_addend(elf: &Elf<'_>, types: Types, place: Place, kind: RelocationType) -> Option<i64> {
    let description = types.describe(kind);
    if description.field != Field::Data || !description.uses_addend() {
        return None;
    }
    let mut reader = elf.format.reader(place.stored(elf)?.1);
    Some(match description.width {
        1 => reader.u8()?.cast_signed().into(),
        2 => reader.u16()?.cast_signed().into(),
        4 => reader.u32()?.cast_signed().into(),
        _ => reader.u64()?.cast_signed(),
    })
}
