//! Takes versions from symbols, and drops the needs that this or a removed library leaves behind.
//!
//! glibc checks every version in DT_VERNEED, whether or not a symbol has it, and aborts if its library is not loaded.

use std::collections::HashSet;
use std::iter::successors;

use object::elf as abi;

use super::LoaderEditor;
use crate::extend::Extension;
use crate::extend::exports::UNVERSIONED;
use crate::extend::needs::Needs;
use crate::format::clamped;
use crate::{Elf, Error, Offset, Section};

const HIDDEN: u16 = 0x8000;

/// Where the names are of the versions that the file needs or defines.
pub(super) fn version_names(elf: &Elf<'_>) -> Vec<u32> {
    let table = elf.dynamic_address(abi::DT_VERDEF).and_then(|address| elf.bytes_at(address)).unwrap_or_default();
    let word = |at: u64| elf.format.reader(clamped(table, at, 4)).u32();
    let follow = |record: u64, link: u64| Some(record + u64::from(word(record + link).filter(|&step| step != 0)?));
    let list = |first: Option<u64>, link: u64| successors(first, move |&record| follow(record, link));
    let defined = list(Some(0), 16).flat_map(|version| list(follow(version, 12), 4)).take(table.len() / 8);
    let needed = Needs::read(elf).libraries.into_iter().flat_map(|(_, records)| records).map(|(.., name)| name);
    defined.filter_map(word).chain(needed).collect()
}

impl LoaderEditor<'_> {
    /// The file with these edits alone, which always fit in place. `None` if there are none.
    pub(super) fn drop_versions(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let (elf, mut needs) = (self.elf, Needs::read(self.elf));
        let removed: HashSet<_> =
            elf.needed_libraries().into_iter().filter(|it| self.view.successor(it).is_none()).collect();
        let mut dropped = HashSet::new();
        for (name, records) in &needs.libraries {
            if let Some(name) = elf.dynamic_string((*name).into()).filter(|name| removed.contains(name)) {
                dropped.extend(records.iter().map(|&(_, _, number, _)| number & !HIDDEN));
                self.notes.push(format!("the symbols of {} lose their versions with it", name.escape_ascii()));
            }
        }
        let (old, mut numbers) = (elf.versions().numbers, Vec::new());
        let (mut reader, mut cleared, mut used) = (elf.format.reader(old), HashSet::new(), HashSet::new());
        for (symbol, stored) in (0..).zip(std::iter::from_fn(|| reader.u16())) {
            let number = stored & !HIDDEN;
            let is_cleared = number > UNVERSIONED && (self.unversioned.contains(&symbol) || dropped.contains(&number));
            if is_cleared { &mut cleared } else { &mut used }.insert(number);
            elf.format.writer(&mut numbers).u16(if is_cleared { UNVERSIONED } else { stored });
        }
        dropped.extend(cleared.difference(&used));
        if numbers == old && dropped.is_empty() {
            return Ok(None);
        }
        let mut out = Extension::new(elf)?;
        if let Some(address) = elf.dynamic_address(abi::DT_VERSYM) {
            out.patch(address, &numbers)?;
        }
        let old_size = needs.encode(elf).len();
        for (_, records) in &mut needs.libraries {
            records.retain(|&(_, _, number, _)| !dropped.contains(&(number & !HIDDEN)));
        }
        needs.libraries.retain(|(_, records)| !records.is_empty());
        out.store_fewer_needs(&needs, old_size)?;
        out.finish().map(Some)
    }
}

impl<'a> Extension<'a> {
    fn store_fewer_needs(&mut self, needs: &Needs, old_size: usize) -> Result<(), Error> {
        let (elf, mut bytes) = (self.elf, needs.encode(self.elf));
        let Some(address) = elf.dynamic_address(abi::DT_VERNEED).filter(|_| bytes.len() < old_size) else {
            return Ok(());
        };
        let (size, count) = (bytes.len() as u64, needs.library_count());
        bytes.resize(old_size, 0);
        self.patch(address, &bytes)?;
        if count > 0 {
            self.set_tag(abi::DT_VERNEEDNUM, count)?;
            return self.edit_section(abi::SHT_GNU_VERNEED, |old| Section { size, info: count as u32, ..old });
        }
        // Neither loaders nor binutils take an empty list, or version numbers with no list at all.
        let plain = |old| Section { kind: abi::SHT_PROGBITS, link: 0, info: 0, entry_size: 0, ..old };
        self.dynamic.retain(|entry| !matches!(entry.tag, abi::DT_VERNEED | abi::DT_VERNEEDNUM));
        if elf.dynamic_value(abi::DT_VERDEF).is_none() {
            self.dynamic.retain(|entry| entry.tag != abi::DT_VERSYM);
            self.edit_section(abi::SHT_GNU_VERSYM, plain)?;
        }
        self.edit_section(abi::SHT_GNU_VERNEED, plain)
    }

    /// Holds only for an output that fits in place.
    fn edit_section(&mut self, kind: abi::SectionType, edit: impl Fn(Section<'a>) -> Section<'a>) -> Result<(), Error> {
        let (elf, mut bytes) = (self.elf, Vec::new());
        let Some(&old) = elf.section_of_kind(kind) else { return Ok(()) };
        edit(old).write(&mut elf.format.writer(&mut bytes));
        self.patch_file(Offset(elf.header.sections_offset.0 + u64::from(old.index) * bytes.len() as u64), &bytes)
    }
}
