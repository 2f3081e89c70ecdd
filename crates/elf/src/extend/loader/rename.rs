//! Renames dynamic symbols.
//!
//! The hash tables keep their numbers of buckets, and so their sizes and places. GNU's wants the symbols grouped by
//! bucket, so their versions and the relocations follow a new order.

use std::collections::{BTreeSet, HashSet};

use object::elf::{self as abi, DynamicTag};

use super::{LoaderEditor, name, refuse};
use crate::extend::Extension;
use crate::extend::exports::{Order, encode, gnu_hash_table, hash_table, versions};
use crate::{Address, Error, Format, RelocationMap, Symbol};

const DT_MIPS_XHASH: DynamicTag = DynamicTag(0x7000_0036);

impl<'a> LoaderEditor<'a> {
    /// The dynamic symbols, with their new names.
    pub(super) fn symbols(&self) -> impl Iterator<Item = Symbol<'a>> {
        let rename = |old: Symbol<'a>| Symbol { name: self.renamed.get(&old.index).unwrap_or(&old.name), ..old };
        self.elf.dynamic_symbols.iter().map(rename)
    }

    pub(super) fn rename(&mut self, pairs: &'a [(String, String)]) -> Result<(), Error> {
        let elf = self.elf;
        if elf.header.machine == abi::EM_MIPS && elf.dynamic_value(DT_MIPS_XHASH).is_some() {
            return refuse("the file has a .MIPS.xhash table, which cannot be rebuilt; link it with --hash-style=sysv");
        }
        let (mut seen, mut found) = (HashSet::new(), Vec::new());
        for (old, new) in pairs {
            if let Some(versioned) = [old, new].into_iter().find(|name| name.contains('@')) {
                return refuse(format!("{versioned} has a version; give the name alone"));
            }
            if !seen.insert(old) {
                return refuse(format!("{old} is given two new names"));
            }
            let new = name(new)?;
            found.extend(self.by_name().remove(name(old)?).map(|symbols| (new, symbols)));
        }
        if found.is_empty() {
            self.notes.push("the file has none of the symbols to rename, so that edit does nothing".into());
        }
        for (new, symbols) in &found {
            self.by_name().entry(new).or_default().extend(symbols);
            self.renamed.extend(symbols.iter().map(|&index| (index, *new)));
        }
        self.renamed.retain(|&index, new| elf.dynamic_symbols.get(index).is_some_and(|old| old.name != *new));

        let versions = elf.versions();
        for new in BTreeSet::from_iter(found.iter().map(|(new, _)| *new)) {
            let symbols = self.by_name()[new].iter().filter_map(|&index| elf.dynamic_symbols.get(index));
            let mut defined = HashSet::new();
            let mut exports = symbols.filter(|symbol| symbol.is_defined() && !symbol.is_local());
            if !exports.all(|symbol| defined.insert(versions.of(symbol.index).map(|version| version.name))) {
                return refuse(format!("the file would define {} twice", new.escape_ascii()));
            }
        }
        Ok(())
    }
}

fn damaged() -> Error {
    Error::Damaged("a hash table does not fit its symbols".into())
}

impl Extension<'_> {
    /// `symbols` are all the dynamic ones, in their old order.
    pub(super) fn store_renamed(&mut self, mut symbols: Vec<Symbol<'_>>) -> Result<(), Error> {
        let (elf, format) = (self.elf, self.elf.format);
        if let Some(address) = elf.dynamic_address(abi::DT_GNU_HASH)
            && let Some(order) = self.rehash_gnu(address, &symbols)?
        {
            symbols = order.symbols.iter().map(|&old| symbols[old as usize]).collect();
            if let Some(address) = elf.dynamic_address(abi::DT_VERSYM) {
                self.patch(address, &versions(format, elf.versions().numbers, &order))?;
            }
            self.set_relocations(&order.applied_to(&RelocationMap::read(elf)))?;
        }
        if let Some(address) = elf.dynamic_address(abi::DT_HASH) {
            self.rehash(address, &symbols)?;
        }
        self.patch_file(elf.dynamic_symbols.offset, &encode(format, symbols.into_iter()))
    }

    /// `None` if the table is empty, as it is in a file that exports nothing.
    fn rehash_gnu(&mut self, address: Address, symbols: &[Symbol<'_>]) -> Result<Option<Order>, Error> {
        let format = self.elf.format;
        let mut reader = format.reader(self.elf.bytes_at(address).unwrap_or_default());
        let [Some(buckets), Some(first), Some(bloom_words), Some(_)] = [(); 4].map(|()| reader.u32()) else {
            return Err(damaged());
        };
        reader.bytes(u64::from(bloom_words) * format.word_size() as u64).ok_or_else(damaged)?;
        let starts = reader.bytes(u64::from(buckets) * 4).filter(|_| buckets > 0 && bloom_words.is_power_of_two());
        if starts.ok_or_else(damaged)?.iter().all(|&byte| byte == 0) {
            return Ok(None);
        }
        let hashed = symbols.get(first as usize..).ok_or_else(damaged)?;
        let hashed = hashed.iter().map(|symbol| (abi::gnu_hash(symbol.name), symbol.index));
        let order = Order::new((0..first).collect(), hashed.collect(), buckets);
        self.patch(address, &gnu_hash_table(format, &order, bloom_words as usize))?;
        Ok(Some(order))
    }

    fn rehash(&mut self, address: Address, symbols: &[Symbol<'_>]) -> Result<(), Error> {
        let (elf, format) = (self.elf, self.elf.format);
        // Alpha and s390x have entries of 64 bits.
        let is_wide = format.is_64 && matches!(elf.header.machine, abi::EM_ALPHA | abi::EM_S390);
        let entries = Format { is_64: is_wide, ..format };
        let table = elf.bytes_at(address).unwrap_or_default();
        let mut reader = entries.reader(table);
        let fits = |&(buckets, chains): &(u64, u64)| {
            (1..table.len() as u64).contains(&buckets) && chains == symbols.len() as u64
        };
        let (buckets, _) = reader.word().zip(reader.word()).filter(fits).ok_or_else(damaged)?;
        self.patch(address, &hash_table(entries, symbols.iter().copied(), buckets as usize))
    }
}
