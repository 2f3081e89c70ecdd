//! Stores the names of the libraries, the run path and the symbols, and points all their users at them.

use std::collections::{HashMap, HashSet};

use object::elf::{self as abi, DynamicTag};

use super::LoaderEditor;
use super::strings::Strings;
use super::versions::version_names;
use crate::extend::Extension;
use crate::extend::needs::Needs;
use crate::{DynamicEntry, Elf, Error, STRING_TAGS};

/// The free entries that a dynamic table gets when it moves, if there is room.
pub(super) const SPARE: usize = 16;
/// The free bytes that the strings get when they move, besides twice the size of the dynamic table's own.
const SPARE_BYTES: usize = 1024;

const EDITED: [DynamicTag; 4] = [abi::DT_NEEDED, abi::DT_SONAME, abi::DT_RPATH, abi::DT_RUNPATH];
/// DT_CONFIG, DT_USED and DT_MIPS_IVERSION hold strings too, which Linux's loaders do not read.
const RARE: [DynamicTag; 3] = [DynamicTag(0x6fff_fefa), DynamicTag(0x7fff_fffe), DynamicTag(0x7000_0004)];

fn string_entries<'e>(elf: &'e Elf<'_>) -> impl Iterator<Item = &'e DynamicEntry> {
    elf.dynamic.iter().filter(|entry| STRING_TAGS.contains(&entry.tag) || RARE.contains(&entry.tag))
}

/// The offset and text of each name that an edit can change.
fn editable_names<'a>(elf: &Elf<'a>) -> Result<Vec<(u32, &'a [u8])>, Error> {
    let tags = elf.dynamic.iter().filter(|entry| EDITED.contains(&entry.tag)).map(|entry| entry.value);
    let libraries = Needs::read(elf).libraries.into_iter().map(|(name, _)| name.into());
    let names = tags.chain(libraries).map(|offset| Some((offset as u32, elf.dynamic_string(offset)?)));
    let names: Option<_> = names.collect();
    names.ok_or_else(|| Error::Damaged("a library's name or the run path is outside its string table".into()))
}

impl LoaderEditor<'_> {
    pub(super) fn store_names(&self, out: &mut Extension<'_>) -> Result<(), Error> {
        let (elf, mut needs) = (out.elf, Needs::read(out.elf));
        let versioned = needs.libraries.iter().map(|&(name, _)| elf.dynamic_string(name.into()).unwrap_or_default());
        let versioned = Vec::from_iter(versioned.map(|name| self.view.successor(name).unwrap_or(name)));
        let wanted = self.view.strings().map(|(_, name)| name).chain(versioned.iter().copied());
        let mut strings = self.free_strings(elf, wanted.chain(self.renamed.values().copied()).collect())?;

        let entries =
            self.view.strings().map(|(tag, name)| Ok(DynamicEntry { tag, value: strings.place(name)?.into() }));
        out.replace_tags(entries.collect::<Result<_, Error>>()?);
        for ((offset, _), name) in needs.libraries.iter_mut().zip(versioned) {
            *offset = strings.place(name)?;
        }
        if let Some(address) = elf.dynamic_address(abi::DT_VERNEED) {
            out.patch(address, &needs.encode(elf))?;
        }
        if !self.renamed.is_empty() {
            let mut symbols = Vec::from_iter(self.symbols());
            for (&index, name) in &self.renamed {
                symbols[index as usize].name_offset = strings.place(name)?;
            }
            out.store_renamed(symbols)?;
        }
        let own_size: usize = self.view.strings().map(|(_, name)| name.len()).sum();
        out.store_strings(strings.finish(SPARE_BYTES + 2 * own_size))
    }

    /// The string table, less the names that are no longer `wanted`. `elf` is the input, less some versions.
    fn free_strings<'s>(&'s self, elf: &Elf<'s>, wanted: HashSet<&[u8]>) -> Result<Strings<'s>, Error> {
        let symbols = || self.elf.dynamic_symbols.iter();
        let mut editable = editable_names(self.elf)?;
        editable.extend(symbols().map(|symbol| (symbol.name_offset, symbol.name)));
        let still_wanted = editable.iter().rev().filter(|(_, name)| wanted.contains(name));
        let placed: HashMap<&[u8], u32> = still_wanted.map(|&(offset, name)| (name, offset)).collect();

        let before = Vec::from_iter(editable.iter().map(|it| it.0).chain(version_names(self.elf)));
        let mut kept = Vec::from_iter(placed.values().copied().chain(version_names(elf)).chain([0]));
        kept.extend(symbols().filter(|it| !self.renamed.contains_key(&it.index)).map(|it| it.name_offset));
        kept.extend(string_entries(elf).filter(|it| !EDITED.contains(&it.tag)).map(|it| it.value as u32));
        // prelink's list has the libraries' names too.
        if elf.section_of_kind(abi::SHT_GNU_LIBLIST).is_some() {
            kept.extend(&before);
        }
        Ok(Strings::new(elf.dynamic_strings(), before, kept, placed))
    }
}

impl Extension<'_> {
    /// New entries take the places of the old ones of their kind, in order, and the rest go last.
    fn replace_tags(&mut self, new: Vec<DynamicEntry>) {
        let kind = |entry: &DynamicEntry| if entry.tag == abi::DT_RPATH { abi::DT_RUNPATH } else { entry.tag };
        for tag in [abi::DT_NEEDED, abi::DT_SONAME, abi::DT_RUNPATH] {
            let mut new = new.iter().filter(|entry| kind(entry) == tag);
            self.dynamic.retain_mut(|old| kind(old) != tag || new.next().map(|new| *old = *new).is_some());
            self.dynamic.extend(new);
        }
    }

    fn store_strings(&mut self, strings: Vec<u8>) -> Result<(), Error> {
        let (address, size) = (self.elf.dynamic_address(abi::DT_STRTAB), self.elf.dynamic_strings().len());
        if strings.len() == size {
            return self.patch(address.unwrap_or_default(), &strings);
        }
        self.patch(address.unwrap_or_default(), &vec![0; size])?;
        self.set_tag(abi::DT_STRSZ, strings.len() as u64)?;
        self.renew(abi::DT_STRTAB, ".dynstr", abi::SHT_STRTAB, || strings)
    }
}
