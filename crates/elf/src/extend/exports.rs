//! New dynamic symbols.
//!
//! GNU's hash table wants the symbols in an order: first those that lookups skip, then the rest, grouped by bucket.
//! A new symbol therefore renumbers others, and the symbols, their versions, both hash tables and the relocations
//! are all written again.
//!
//! ```text
//! DT_GNU_HASH   buckets, first hashed symbol, bloom words, bloom shift | bloom filter | buckets | hashes
//! DT_HASH       buckets, symbols | buckets | next symbol in the same bucket
//! ```

use std::collections::HashMap;

use object::elf::{self as abi, DynamicTag, SectionType, SymbolBind};

use super::Extension;
use super::needs::{Need, Needs};
use super::symbols::{add_string, function_symbol};
use crate::format::clamped;
use crate::{Address, Error, Format, GrownTable, RelocationMap, Symbol};

/// The version number of a global symbol that has no version.
pub(super) const UNVERSIONED: u16 = 1;
const BLOOM_SHIFT: u32 = 26;

#[derive(Default)]
pub(super) struct NewSymbols {
    /// Until the relocations are written, they are numbered after the old symbols.
    symbols: Vec<NewSymbol>,
    /// How many of them the relocations were renumbered for.
    renumbered_for: usize,
    /// The first symbol of each name, old or new, once an import has asked.
    by_name: Option<HashMap<Vec<u8>, u32>>,
    last_string: Option<Vec<u8>>,
}

struct NewSymbol {
    name: Vec<u8>,
    binding: SymbolBind,
    /// A function's address and size; `None` for an import.
    definition: Option<(Address, u64)>,
    need: Option<Need>,
}

/// The output's order of symbols.
pub(super) struct Order {
    /// The old number of each.
    pub symbols: Vec<u32>,
    /// The GNU hashes of the last so many, which are grouped by bucket.
    hashes: Vec<u32>,
    buckets: u32,
}

impl Order {
    /// `symbols` are those that lookups skip. The others come with their hashes.
    pub fn new(mut symbols: Vec<u32>, mut hashed: Vec<(u32, u32)>, buckets: u32) -> Self {
        hashed.sort_by_key(|(hash, _)| hash % buckets);
        symbols.extend(hashed.iter().map(|&(_, number)| number));
        Self { symbols, hashes: hashed.iter().map(|&(hash, _)| hash).collect(), buckets }
    }

    pub fn applied_to(&self, relocations: &RelocationMap) -> RelocationMap {
        let mut numbers = vec![0; self.symbols.len()];
        (0..).zip(&self.symbols).for_each(|(new, &old)| numbers[old as usize] = new);
        let mut renumbered = relocations.clone();
        renumbered.renumber_dynamic_symbols(|old| numbers.get(old as usize).copied().unwrap_or(old));
        renumbered
    }
}

impl<'a> Extension<'a> {
    /// Adds a global function to `.dynsym`. Call it before [`Extension::set_relocations`].
    pub fn export_function(&mut self, name: &str, address: Address, size: u64) -> Result<(), Error> {
        if self.elf.dynamic_symbols.iter().any(|symbol| symbol.name == name.as_bytes() && symbol.is_defined()) {
            return Err(Error::Refused(format!("the file already exports {name}")));
        }
        let symbol =
            NewSymbol { name: name.into(), binding: abi::STB_GLOBAL, definition: Some((address, size)), need: None };
        self.add_dynamic_symbol(symbol).map(drop)
    }

    /// The number by which the relocation map refers to a symbol, which is added if the file does not have it.
    /// The loader lets a `weak` one be missing.
    pub fn import(&mut self, name: &[u8], weak: bool) -> Result<u32, Error> {
        let old = self.elf.dynamic_symbols.iter().map(|symbol| (symbol.name.to_vec(), symbol.index));
        let by_name = self.new_symbols.by_name.get_or_insert_with(|| {
            let new = self.new_symbols.symbols.iter().map(|new| new.name.clone());
            let all: Vec<_> = old.chain(new.zip(self.elf.dynamic_symbols.len() as u32..)).collect();
            all.into_iter().rev().collect()
        });
        if let Some(&number) = by_name.get(name) {
            return Ok(number);
        }
        self.add_import(name, None, weak)
    }

    /// Like [`Extension::import`], but always adds a symbol, and that may need a version.
    pub fn add_import(&mut self, name: &[u8], need: Option<Need>, weak: bool) -> Result<u32, Error> {
        let binding = if weak { abi::STB_WEAK } else { abi::STB_GLOBAL };
        self.add_dynamic_symbol(NewSymbol { name: name.into(), binding, definition: None, need })
    }

    /// Ends the dynamic strings with one that nothing refers to. They are then written anew, with the symbols.
    pub fn set_last_string(&mut self, string: Vec<u8>) {
        self.new_symbols.last_string = Some(string);
    }

    fn add_dynamic_symbol(&mut self, symbol: NewSymbol) -> Result<u32, Error> {
        let elf = self.elf;
        // MIPS ties the order of symbols to its GOT; Alpha and s390 have hash tables of 64-bit entries.
        let is_peculiar = matches!(elf.header.machine, abi::EM_MIPS | abi::EM_ALPHA)
            || (elf.header.machine == abi::EM_S390 && elf.dynamic_value(abi::DT_HASH).is_some());
        if is_peculiar || elf.dynamic_symbols.is_empty() || elf.dynamic_value(abi::DT_SYMTAB).is_none() {
            let name = symbol.name.escape_ascii();
            return Err(Error::Refused(format!("the file has no dynamic symbol table that {name} can be added to")));
        }
        let number = (elf.dynamic_symbols.len() + self.new_symbols.symbols.len()) as u32;
        if let Some(by_name) = &mut self.new_symbols.by_name {
            by_name.entry(symbol.name.clone()).or_insert(number);
        }
        self.new_symbols.symbols.push(symbol);
        Ok(number)
    }

    /// The map in the output's symbol numbers, if there are new symbols.
    pub(super) fn renumbered(&mut self, relocations: &RelocationMap) -> Option<RelocationMap> {
        let renumbered = self.symbol_order()?.applied_to(relocations);
        self.new_symbols.renumbered_for = self.new_symbols.symbols.len();
        Some(renumbered)
    }

    /// `None` if there are no new symbols.
    fn symbol_order(&self) -> Option<Order> {
        let (elf, new) = (self.elf, &self.new_symbols.symbols);
        if new.is_empty() && self.new_symbols.last_string.is_none() {
            return None;
        }
        let old_count = elf.dynamic_symbols.len() as u32;
        if elf.dynamic_value(abi::DT_GNU_HASH).is_none() {
            return Some(Order {
                symbols: (0..old_count + new.len() as u32).collect(),
                hashes: Vec::new(),
                buckets: 0,
            });
        }
        // An undefined function with a value is an executable's PLT entry, which stands for its address everywhere.
        let old =
            elf.dynamic_symbols.iter().map(|old| (old.name, !old.is_local() && (old.is_defined() || old.value != 0)));
        let all = old.chain(new.iter().map(|new| (&*new.name, new.definition.is_some())));
        let (mut symbols, mut hashed) = (Vec::new(), Vec::new());
        for (number, (name, is_hashed)) in (0..).zip(all) {
            if is_hashed { hashed.push((abi::gnu_hash(name), number)) } else { symbols.push(number) }
        }
        let buckets = (hashed.len() as u32 / 2) | 1;
        Some(Order::new(symbols, hashed, buckets))
    }

    pub(super) fn rebuild_dynamic_symbols(&mut self) -> Result<(), Error> {
        let (elf, format) = (self.elf, self.elf.format);
        let leading = self.leading_numbers();
        let renumber = |old: Symbol<'a>| {
            let number = old.section.and_then(|index| leading.get(index as usize).copied());
            number.map_or(old, |number| old.in_section(number))
        };
        let old = elf.dynamic_symbols.iter().map(renumber);
        let Some(order) = self.symbol_order() else {
            let is_renumbered = (0..).zip(&leading).any(|(old, &new)| old != new);
            return if is_renumbered {
                self.patch_file(elf.dynamic_symbols.offset, &encode(format, old))
            } else {
                Ok(())
            };
        };
        if self.new_symbols.renumbered_for != self.new_symbols.symbols.len() {
            return Err(Error::Refused("a dynamic symbol was added after the relocations were written".into()));
        }

        let added = std::mem::take(&mut self.new_symbols.symbols);
        let mut symbols: Vec<Symbol<'_>> = old.collect();
        let mut strings = elf.dynamic_strings().to_vec();
        let (mut needs, mut numbers) = (Needs::read(elf), elf.versions().numbers.to_vec());
        for _ in numbers.len() / 2..symbols.len() {
            let is_null = numbers.is_empty();
            format.writer(&mut numbers).u16(if is_null { 0 } else { UNVERSIONED });
        }
        for NewSymbol { name, binding, definition, need } in &added {
            let number = need.as_ref().map_or(Ok(UNVERSIONED), |need| needs.number(need, &mut strings))?;
            format.writer(&mut numbers).u16(number);
            let import = function_symbol(add_string(&mut strings, 0, &[name])?, *binding, 0, 0);
            symbols.push(definition.map_or(Symbol { name, kind: abi::STT_NOTYPE, ..import }, |(address, size)| {
                Symbol { name, value: address.0, size, ..import }.in_section(self.number_at(&leading, address))
            }));
        }
        if let Some(last) = &self.new_symbols.last_string {
            add_string(&mut strings, 0, &[last])?;
        }
        let ordered = order.symbols.iter().map(|&old| symbols[old as usize]);
        self.set_tag(abi::DT_STRSZ, strings.len() as u64)?;
        self.renew(abi::DT_SYMTAB, ".dynsym", abi::SHT_DYNSYM, || encode(format, ordered.clone()))?;
        self.renew(abi::DT_STRTAB, ".dynstr", abi::SHT_STRTAB, || strings)?;
        let bloom_words = (order.hashes.len() * 12 / (format.word_size() * 8)).next_power_of_two();
        self.renew(abi::DT_GNU_HASH, ".gnu.hash", abi::SHT_GNU_HASH, || gnu_hash_table(format, &order, bloom_words))?;
        self.renew(abi::DT_HASH, ".hash", abi::SHT_HASH, || {
            hash_table(Format { is_64: false, ..format }, ordered, symbols.len() | 1)
        })?;
        if needs.is_changed {
            self.set_tag(abi::DT_VERNEEDNUM, needs.library_count())?;
            [abi::DT_VERNEED, abi::DT_VERSYM].into_iter().try_for_each(|tag| self.set_tag(tag, 0))?;
            self.renew(abi::DT_VERNEED, ".gnu.version_r", abi::SHT_GNU_VERNEED, || needs.encode(elf))?;
        }
        self.renew(abi::DT_VERSYM, ".gnu.version", abi::SHT_GNU_VERSYM, || versions(format, &numbers, &order))
    }

    /// Replaces a table, if the file has it.
    pub(super) fn renew(
        &mut self,
        tag: DynamicTag,
        name: &'static str,
        kind: SectionType,
        make: impl FnOnce() -> Vec<u8>,
    ) -> Result<(), Error> {
        if self.dynamic.iter().all(|entry| entry.tag != tag) {
            return Ok(());
        }
        let address = self.elf.dynamic_address(tag);
        let section = self.elf.sections.iter().find(|old| old.kind == kind && Some(old.address) == address);
        let section = section.map(|section| section.index);
        let entry_size = if tag == abi::DT_VERSYM { 2 } else { 0 };
        self.replace_table(GrownTable { name, section, kind, entry_size, address_tag: tag, bytes: make() })
    }
}

pub(super) fn encode<'a>(format: Format, symbols: impl Iterator<Item = Symbol<'a>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    symbols.for_each(|symbol| symbol.write(&mut format.writer(&mut bytes)));
    bytes
}

pub(super) fn versions(format: Format, old: &[u8], order: &Order) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &symbol in &order.symbols {
        format
            .writer(&mut bytes)
            .u16(format.reader(clamped(old, u64::from(symbol) * 2, 2)).u16().unwrap_or(UNVERSIONED));
    }
    bytes
}

pub(super) fn gnu_hash_table(format: Format, order: &Order, bloom_words: usize) -> Vec<u8> {
    let Order { hashes, buckets: bucket_count, .. } = order;
    let first = (order.symbols.len() - hashes.len()) as u32;
    let bits = format.word_size() as u32 * 8;
    let mut bloom = vec![0u64; bloom_words];
    let mut buckets = vec![0u32; *bucket_count as usize];
    for (position, hash) in hashes.iter().enumerate().rev() {
        let word = (hash / bits) as usize % bloom.len();
        bloom[word] |= 1 << (hash % bits) | 1 << ((hash >> BLOOM_SHIFT) % bits);
        buckets[(hash % bucket_count) as usize] = first + position as u32;
    }
    let mut bytes = Vec::new();
    let mut writer = format.writer(&mut bytes);
    writer.u32(*bucket_count).u32(first).u32(bloom.len() as u32).u32(BLOOM_SHIFT);
    for word in bloom {
        writer.word(word);
    }
    for bucket in buckets {
        writer.u32(bucket);
    }
    for (position, hash) in hashes.iter().enumerate() {
        let ends_bucket = hashes.get(position + 1).is_none_or(|next| next % bucket_count != hash % bucket_count);
        writer.u32(hash & !1 | u32::from(ends_bucket));
    }
    bytes
}

/// Each entry is a word of `format`.
pub(super) fn hash_table<'a>(
    format: Format,
    symbols: impl ExactSizeIterator<Item = Symbol<'a>>,
    bucket_count: usize,
) -> Vec<u8> {
    let mut buckets = vec![0u32; bucket_count];
    let mut chains = vec![0u32; symbols.len()];
    for (number, symbol) in (0..).zip(symbols).filter(|(_, symbol)| !symbol.is_local()) {
        let bucket = abi::hash(symbol.name) as usize % buckets.len();
        chains[number as usize] = std::mem::replace(&mut buckets[bucket], number);
    }
    let mut bytes = Vec::new();
    for &number in [buckets.len() as u32, chains.len() as u32].iter().chain(&buckets).chain(&chains) {
        format.writer(&mut bytes).word(number.into());
    }
    bytes
}
