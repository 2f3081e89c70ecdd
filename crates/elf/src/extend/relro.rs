//! Room for tables that the loader writes to and then protects: the dynamic table, and init and fini arrays.
//!
//! A new segment will not do. glibc and musl protect one range, that of the last PT_GNU_RELRO, and the writable data
//! lies between it and any new segment. Nor can the dynamic table be read-only from the start: glibc before 2.35 adds
//! the load base to its entries in place, and every loader fills in a program's DT_DEBUG.
//!
//! But protection goes by whole pages, and linkers leave parts of the first and last one unused:
//!
//! ```text
//! ... code |      free      | .data.rel.ro  .dynamic  .got |      free      | .data ...
//!          ^ page boundary  ^ PT_GNU_RELRO                   page boundary ^
//! ```
//!
//! So the old segment grows into one of them (`stored.rs`).

use object::elf::{self as abi, SectionType};

use super::Extension;
use super::segments::{Label, Part, WRITABLE};
use super::stored::page_of;
use crate::{Address, Error, SMALLEST_PAGE, Segment};

/// The section by which lld and mold fill RELRO's last page.
pub(super) const PADDING_SECTION: &str = ".relro_padding";

impl Extension<'_> {
    /// Adds a few words that the loader may relocate, and says where. Call it after the other `add_` methods.
    pub fn add_relocated(&mut self, name: &'static str, kind: SectionType, bytes: Vec<u8>) -> Result<Address, Error> {
        self.protect(name, Label::plain(name, kind), bytes)
    }

    /// Puts `bytes` in RELRO, or in a new writable segment if the file has no such protection.
    pub(super) fn protect(&mut self, what: &'static str, label: Label, bytes: Vec<u8>) -> Result<Address, Error> {
        let (elf, word) = (self.elf, self.elf.format.word_size() as u64);
        let Some(range) = elf.relro() else { return self.append(WRITABLE, label, word, 0, bytes) };
        let size = bytes.len() as u64;
        let found = elf.load_at(range.start).filter(|load| load.is_writable() && self.can_store_anew(load));
        let found = found.and_then(|load| {
            let below = || self.room_below(load, size).filter(|_| load.address == range.start);
            Some((load.address, below().or_else(|| self.room_above(load, size, range.end))?))
        });
        let (load, address) = found.ok_or(Error::NoProtectedRoom(what))?;
        self.inserted.push((load, Part::new(label, address, vec![bytes])));
        Ok(address)
    }

    fn room_below(&self, load: &Segment, size: u64) -> Option<Address> {
        let previous = self.elf.loads().rfind(|other| other.address < load.address)?;
        let address = self.extent(load).start.0.checked_sub(size)?;
        let address = address - address % self.elf.format.word_size() as u64;
        (address >= previous.end().0.next_multiple_of(page_of(load))).then_some(Address(address))
    }

    fn room_above(&self, load: &Segment, size: u64, limit: Address) -> Option<Address> {
        let padding = self.elf.section_named(PADDING_SECTION).filter(|padding| padding.end() == load.end());
        let used = padding.map_or(load.end(), |padding| padding.address).max(self.extent(load).end);
        let address = used.0.next_multiple_of(self.elf.format.word_size() as u64);
        let is_last = load.end().0 <= limit.0.next_multiple_of(SMALLEST_PAGE);
        (is_last && address + size <= limit.0).then_some(Address(address))
    }

    /// Makes PT_GNU_RELRO cover what was put beside it.
    pub(super) fn grow_relro(&self, headers: &mut [Segment]) {
        let Some(relro) = headers.iter_mut().rfind(|header| header.kind == abi::PT_GNU_RELRO) else { return };
        let Some(load) = self.elf.load_at(relro.address) else { return };
        for part in self.inserted_in(load).filter(|part| !matches!(part.label, Label::None)) {
            super::stored::cover(relro, part);
        }
    }
}
