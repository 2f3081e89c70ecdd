//! Symbol tables, decoded on demand.

use object::elf::{self as abi, SymbolBind, SymbolType, SymbolVisibility};

use crate::format::{clamped, string_at, terminated};
use crate::headers::{FIRST_RESERVED_SECTION, LARGE_SECTION, short_number};
use crate::{Address, Elf, Format, Offset, Section, Writer};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Symbol<'a> {
    pub index: u32,
    pub name: &'a [u8],
    pub name_offset: u32,
    pub value: u64,
    pub size: u64,
    pub kind: SymbolType,
    pub binding: SymbolBind,
    /// `st_other`: the visibility, and bits of the CPU's own.
    pub other: u8,
    /// `st_shndx` as stored.
    pub raw_section: u16,
    /// The index of its section; `None` if it is undefined, absolute or common.
    pub section: Option<u32>,
}

impl Symbol<'_> {
    pub fn address(&self) -> Address {
        Address(self.value)
    }

    pub(crate) fn in_section(self, number: u32) -> Self {
        Self { raw_section: short_number(number), section: Some(number), ..self }
    }

    pub fn is_defined(&self) -> bool {
        self.raw_section != 0
    }

    /// Whether it is a function or an IFUNC's resolver.
    pub fn is_function(&self) -> bool {
        matches!(self.kind, abi::STT_FUNC | abi::STT_GNU_IFUNC)
    }

    pub fn is_local(&self) -> bool {
        self.binding == abi::STB_LOCAL
    }

    pub fn visibility(&self) -> SymbolVisibility {
        SymbolVisibility(self.other & 3)
    }

    pub fn write(&self, writer: &mut Writer<'_>) {
        let info = self.binding.0 << 4 | self.kind.0;
        writer.u32(self.name_offset);
        if writer.format.is_64 {
            writer.u8(info).u8(self.other).u16(self.raw_section).word(self.value).word(self.size);
        } else {
            writer.word(self.value).word(self.size).u8(info).u8(self.other).u16(self.raw_section);
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SymbolTable<'a> {
    format: Format,
    pub offset: Offset,
    pub records: &'a [u8],
    pub strings: &'a [u8],
    /// `strings`, up to its last NUL.
    names: &'a [u8],
    /// SHT_SYMTAB_SHNDX: the section indices that do not fit a record.
    large_indices: &'a [u8],
}

impl<'a> SymbolTable<'a> {
    pub(crate) fn empty(format: Format) -> Self {
        Self { format, offset: Offset(0), records: &[], strings: &[], names: &[], large_indices: &[] }
    }

    /// The number of symbols, the null one included.
    pub fn len(&self) -> usize {
        self.records.len() / self.format.symbol_size()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, index: u32) -> Option<Symbol<'a>> {
        let mut reader =
            self.format.reader(self.records.get((index as usize).checked_mul(self.format.symbol_size())?..)?);
        let name_offset = reader.u32()?;
        let early = if self.format.is_64 { None } else { Some((reader.word()?, reader.word()?)) };
        let (info, other, raw_section) = (reader.u8()?, reader.u8()?, reader.u16()?);
        let (value, size) = early.or_else(|| reader.word().zip(reader.word()))?;
        let section = match raw_section {
            LARGE_SECTION => self.format.reader(clamped(self.large_indices, u64::from(index) * 4, 4)).u32(),
            1..FIRST_RESERVED_SECTION => Some(raw_section.into()),
            _ => None,
        };
        let name = string_at(self.names, name_offset.into()).unwrap_or_default();
        let (kind, binding) = (SymbolType(info & 0xf), SymbolBind(info >> 4));
        Some(Symbol { index, name, name_offset, value, size, kind, binding, other, raw_section, section })
    }

    /// Every symbol in order, the null one included.
    pub fn iter(&self) -> impl Iterator<Item = Symbol<'a>> + Clone + use<'a> {
        let table = *self;
        (0..).map_while(move |index| table.get(index))
    }

    /// The first symbol of that name, by linear search.
    pub fn named(&self, name: &[u8]) -> Option<Symbol<'a>> {
        self.iter().find(|symbol| symbol.name == name)
    }
}

impl<'a> Elf<'a> {
    /// The symbols in a section of type SHT_SYMTAB or SHT_DYNSYM.
    fn symbols_in(&self, section: &Section<'_>) -> SymbolTable<'a> {
        let bytes = |section: Option<&Section<'_>>| section.map_or(&[][..], |section| self.section_bytes(section));
        let extends_it = |other: &&Section<'_>| other.kind == abi::SHT_SYMTAB_SHNDX && other.link == section.index;
        SymbolTable {
            format: self.format,
            offset: section.offset,
            records: self.section_bytes(section),
            strings: bytes(self.section(section.link)),
            names: terminated(bytes(self.section(section.link))),
            large_indices: bytes(self.sections.iter().find(extends_it)),
        }
    }

    pub(crate) fn read_symbols(&mut self) {
        if let Some(&section) = self.section_of_kind(abi::SHT_SYMTAB) {
            self.symbols = self.symbols_in(&section);
            if self.section(section.link).is_none_or(|strings| strings.kind != abi::SHT_STRTAB) {
                self.diagnose(section.offset, "the symbol table is not linked to a string table");
            }
        }
        let section = self.section_of_kind(abi::SHT_DYNSYM).copied();
        let Some(address) = self.dynamic_address(abi::DT_SYMTAB) else {
            self.dynamic_symbols = section.map_or(self.dynamic_symbols, |section| self.symbols_in(&section));
            return;
        };
        let (Some(offset), Some(bytes)) = (self.offset_of(address), self.bytes_at(address)) else {
            let table = self.dynamic_offset().unwrap_or_default();
            return self.diagnose(table, format!("DT_SYMTAB points to {address}, which is not in the file"));
        };
        let size = match section {
            Some(section) if section.address == address => section.size,
            _ => self.dynamic_symbols_size(address),
        };
        let records = clamped(bytes, 0, size);
        let strings = self.dynamic_strings();
        self.dynamic_symbols =
            SymbolTable { offset, records, strings, names: strings, ..SymbolTable::empty(self.format) };
    }

    /// No tag gives the size. A hash table does, unless it is GNU's and empty; then the table ends where the next begins.
    fn dynamic_symbols_size(&self, start: Address) -> u64 {
        const NEIGHBOURS: [abi::DynamicTag; 10] = [
            abi::DT_STRTAB,
            abi::DT_HASH,
            abi::DT_GNU_HASH,
            abi::DT_VERSYM,
            abi::DT_VERDEF,
            abi::DT_VERNEED,
            abi::DT_RELA,
            abi::DT_REL,
            abi::DT_RELR,
            abi::DT_JMPREL,
        ];
        match self.count_by_gnu_hash().or_else(|| self.count_by_hash()) {
            Some(count) => count * self.format.symbol_size() as u64,
            None => {
                let later = NEIGHBOURS.iter().filter_map(|&tag| self.dynamic_value(tag)).filter(|&next| next > start.0);
                later.min().map_or(0, |next| next - start.0)
            }
        }
    }

    fn count_by_hash(&self) -> Option<u64> {
        let mut reader = self.format.reader(self.bytes_at(self.dynamic_address(abi::DT_HASH)?)?);
        let (_buckets, chains) = (reader.u32()?, reader.u32()?);
        Some(chains.into())
    }

    /// The last symbol ends the chain of the highest bucket.
    fn count_by_gnu_hash(&self) -> Option<u64> {
        let mut reader = self.format.reader(self.bytes_at(self.dynamic_address(abi::DT_GNU_HASH)?)?);
        let (buckets, first_hashed, bloom_words, _shift) = (reader.u32()?, reader.u32()?, reader.u32()?, reader.u32()?);
        reader.bytes(u64::from(bloom_words) * self.format.word_size() as u64)?;
        let mut buckets = self.format.reader(reader.bytes(u64::from(buckets) * 4)?);
        let last_chain = std::iter::from_fn(|| buckets.u32()).max().filter(|&start| start != 0)?;
        reader.bytes(u64::from(last_chain.checked_sub(first_hashed)?) * 4)?;
        let length = std::iter::from_fn(|| reader.u32()).position(|hash| hash & 1 == 1)? + 1;
        Some(u64::from(last_chain) + length as u64)
    }
}
