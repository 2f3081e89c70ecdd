//! Finds a file's relocation tables: first as the loader does, then those that only section headers show.

use std::borrow::Cow;
use std::ops::Range;

use object::elf::{self as abi, DynamicTag};

use super::Encoding;
use crate::format::clamped;
use crate::{Address, Diagnostic, Elf, Offset, Section, SymbolTable};

const DT_CREL: DynamicTag = DynamicTag(0x4000_0026);

/// Who reads a table, which decides how it may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The loader, through these tags. It can move and grow.
    Dynamic(Tags),
    /// The loader, through DT_JMPREL. PLT stubs name its entries by index.
    Plt,
    /// The program's own code, which knows its address and size: a static program's IRELATIVE table.
    Pinned,
    /// The linker, which applies it to this section.
    Linker { section: u32 },
}

impl Role {
    pub fn section(self) -> Option<u32> {
        match self {
            Role::Linker { section } => Some(section),
            _ => None,
        }
    }
}

/// The dynamic tags that describe a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tags {
    pub address: DynamicTag,
    pub size: Option<DynamicTag>,
    pub entry_size: Option<DynamicTag>,
    /// The number of relative entries at its start, which the loader applies without reading their type.
    pub relative_count: Option<DynamicTag>,
}

impl Tags {
    pub(super) const RELA: Tags =
        Tags::new(abi::DT_RELA, abi::DT_RELASZ, Some(abi::DT_RELAENT), Some(abi::DT_RELACOUNT));
    pub(super) const REL: Tags = Tags::new(abi::DT_REL, abi::DT_RELSZ, Some(abi::DT_RELENT), Some(abi::DT_RELCOUNT));

    const fn new(
        address: DynamicTag,
        size: DynamicTag,
        entry_size: Option<DynamicTag>,
        relative_count: Option<DynamicTag>,
    ) -> Self {
        Self { address, size: Some(size), entry_size, relative_count }
    }
}

const DYNAMIC_TABLES: [(Encoding, Tags); 7] = [
    (Encoding::Rela, Tags::RELA),
    (Encoding::Rel, Tags::REL),
    (Encoding::AndroidRela, Tags::new(abi::DT_ANDROID_RELA, abi::DT_ANDROID_RELASZ, None, None)),
    (Encoding::AndroidRel, Tags::new(abi::DT_ANDROID_REL, abi::DT_ANDROID_RELSZ, None, None)),
    (Encoding::Crel { addends: true }, Tags { address: DT_CREL, size: None, entry_size: None, relative_count: None }),
    (Encoding::Relr, Tags::new(abi::DT_RELR, abi::DT_RELRSZ, Some(abi::DT_RELRENT), None)),
    (Encoding::Relr, Tags::new(abi::DT_ANDROID_RELR, abi::DT_ANDROID_RELRSZ, Some(abi::DT_ANDROID_RELRENT), None)),
];

#[derive(Clone, Debug)]
pub struct Table {
    /// Its section's name, or else the name of its tag.
    pub name: String,
    pub role: Role,
    pub encoding: Encoding,
    /// Its section header, or the first of them: a loader's table can span several sections.
    pub section: Option<u32>,
    pub offset: Offset,
    pub size: u64,
    /// The ids of the entries that the file stores in it.
    pub original_ids: Range<u32>,
    pub uses_dynamic_symbols: bool,
    /// Whether any of its bytes must change.
    pub(super) edited: bool,
    /// Whether entries came, went or changed type, so that their order must be worked out again.
    pub(super) regrouped: bool,
}

impl Table {
    pub(super) fn new(name: String, role: Role, encoding: Encoding) -> Self {
        Self {
            name,
            role,
            encoding,
            section: None,
            offset: Offset(0),
            size: 0,
            original_ids: 0..0,
            uses_dynamic_symbols: role.section().is_none(),
            edited: false,
            regrouped: false,
        }
    }

    pub fn symbols<'a>(&self, elf: &Elf<'a>) -> SymbolTable<'a> {
        if self.uses_dynamic_symbols { elf.dynamic_symbols } else { elf.symbols }
    }

    pub(super) fn bytes<'a>(&self, elf: &Elf<'a>) -> Option<Cow<'a, [u8]>> {
        match (self.role, self.section) {
            (Role::Linker { .. }, Some(index)) => elf.section_contents(elf.section(index)?).ok(),
            _ => Some(Cow::Borrowed(clamped(elf.data, self.offset.0, self.size))),
        }
    }

    fn covers(&self, section: &Section<'_>) -> bool {
        section.is_allocated() && section.offset >= self.offset && section.offset.0 - self.offset.0 < self.size
    }
}

/// The tables, in file order.
pub(super) fn find(elf: &Elf<'_>, diagnostics: &mut Vec<Diagnostic>) -> Vec<Table> {
    let mut tables = loader_tables(elf, diagnostics);
    let known_to_loader = tables.len();
    let sections = elf.sections.iter().filter(|section| !section.kind.is_os() || elf.has_gnu_numbers());
    for section in sections.clone().filter(|section| section.size > 0) {
        let Some(encoding) = Encoding::of_section(section.kind) else { continue };
        match tables[..known_to_loader].iter_mut().find(|table| table.covers(section)) {
            Some(table) if table.section.is_none() => {
                (table.section, table.name) = (Some(section.index), name_of(section))
            }
            Some(_) => {}
            None => tables.push(section_table(elf, section, encoding)),
        }
    }
    // An emptied section keeps its place, so that an entry added later does not need a second one.
    let empty = sections.filter(|section| section.size == 0 && !section.is_allocated());
    tables.extend(empty.filter_map(|section| Some(section_table(elf, section, Encoding::of_section(section.kind)?))));
    tables.sort_by_key(|table| (table.section, table.offset));
    tables
}

fn name_of(section: &Section<'_>) -> String {
    String::from_utf8_lossy(section.name).into_owned()
}

fn section_table(elf: &Elf<'_>, section: &Section<'_>, encoding: Encoding) -> Table {
    let role =
        if section.is_allocated() && !elf.is_object() { Role::Pinned } else { Role::Linker { section: section.info } };
    Table {
        section: Some(section.index),
        offset: section.offset,
        size: section.size,
        uses_dynamic_symbols: elf.section(section.link).is_some_and(|symbols| symbols.kind == abi::SHT_DYNSYM),
        ..Table::new(name_of(section), role, encoding)
    }
}

fn loader_tables(elf: &Elf<'_>, diagnostics: &mut Vec<Diagnostic>) -> Vec<Table> {
    let mut tables = Vec::new();
    let mut add = |tag: DynamicTag, role: Role, encoding: Encoding, range: Range<u64>| {
        let name = abi::names().dt.name(tag).unwrap_or("DT_CREL");
        let (address, size) = (Address(range.start), range.end.saturating_sub(range.start));
        let available = elf.bytes_at(address).map_or(0, |bytes| bytes.len() as u64);
        if available < size {
            let message = format!("the {size} bytes of {name}'s table at {address} are not all in the file");
            diagnostics.push(Diagnostic::new(elf.dynamic_offset().unwrap_or_default(), message));
        }
        if let (Some(offset), 1..) = (elf.offset_of(address), size) {
            tables.push(Table { offset, size: size.min(available), ..Table::new(name.into(), role, encoding) });
        }
    };
    let plt = extent(elf, abi::DT_JMPREL, Some(abi::DT_PLTRELSZ));
    let is_known = |(_, tags): &(Encoding, Tags)| !tags.address.is_os() || elf.has_gnu_numbers();
    for (encoding, tags) in DYNAMIC_TABLES.into_iter().filter(is_known) {
        let whole = extent(elf, tags.address, tags.size);
        // GNU ld lets DT_RELASZ cover the PLT's table too on some CPUs, RISC-V among them.
        if plt.is_empty() || tags.size.is_none() || !whole.contains(&plt.start) {
            add(tags.address, Role::Dynamic(tags), encoding, whole);
        } else {
            let role = if plt.end < whole.end { Role::Pinned } else { Role::Dynamic(tags) };
            add(tags.address, role, encoding, whole.start..plt.start);
            add(tags.address, role, encoding, plt.end..whole.end);
        }
    }
    let plt_encoding = match elf.dynamic_value(abi::DT_PLTREL).map(|tag| DynamicTag(tag.cast_signed())) {
        Some(abi::DT_REL) => Encoding::Rel,
        Some(DT_CREL) => Encoding::Crel { addends: true },
        _ => Encoding::Rela,
    };
    add(abi::DT_JMPREL, Role::Plt, plt_encoding, plt);
    tables
}

/// A table's addresses. CREL has no size tag, as it counts its own entries.
fn extent(elf: &Elf<'_>, address: DynamicTag, size: Option<DynamicTag>) -> Range<u64> {
    let Some(start) = elf.dynamic_address(address) else { return 0..0 };
    let size = match (size, elf.section_at(start)) {
        (Some(tag), _) => elf.dynamic_value(tag).unwrap_or(0),
        (None, Some(section)) => section.end().0 - start.0,
        (None, None) => elf.bytes_at(start).map_or(1, |bytes| bytes.len() as u64),
    };
    start.0..start.0.saturating_add(size)
}
