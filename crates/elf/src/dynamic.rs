//! The dynamic table, found as the loader finds it: through PT_DYNAMIC.

use object::elf::{self as abi, DynamicTag};

use crate::format::{clamped, string_at, terminated};
use crate::limits::MOST_DYNAMIC_ENTRIES;
use crate::{Address, Elf, Error, Offset};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DynamicEntry {
    pub tag: DynamicTag,
    pub value: u64,
}

impl<'a> Elf<'a> {
    /// The value of a tag. Of repeated ones the loader keeps the last.
    pub fn dynamic_value(&self, tag: DynamicTag) -> Option<u64> {
        self.dynamic.iter().rfind(|entry| entry.tag == tag).map(|entry| entry.value)
    }

    pub fn dynamic_address(&self, tag: DynamicTag) -> Option<Address> {
        self.dynamic_value(tag).map(Address)
    }

    /// Where the dynamic table is stored.
    pub fn dynamic_offset(&self) -> Option<Offset> {
        let segment = self.segment(abi::PT_DYNAMIC)?;
        Some(self.offset_of(segment.address).unwrap_or(segment.offset))
    }

    /// Whether RELRO covers the dynamic table.
    pub(crate) fn protects_tags(&self) -> bool {
        self.segment(abi::PT_DYNAMIC).zip(self.relro()).is_some_and(|(table, relro)| relro.contains(&table.address))
    }

    /// The table at DT_STRTAB.
    pub fn dynamic_strings(&self) -> &'a [u8] {
        self.dynamic_strings
    }

    fn find_dynamic_strings(&self) -> &'a [u8] {
        let bytes = self.dynamic_address(abi::DT_STRTAB).and_then(|address| self.bytes_at(address));
        terminated(clamped(bytes.unwrap_or_default(), 0, self.dynamic_value(abi::DT_STRSZ).unwrap_or(u64::MAX)))
    }

    pub fn dynamic_string(&self, offset: u64) -> Option<&'a [u8]> {
        string_at(self.dynamic_strings(), offset)
    }

    pub fn needed_libraries(&self) -> Vec<&'a [u8]> {
        let strings = self.dynamic_strings();
        let needed = self.dynamic.iter().filter(|entry| entry.tag == abi::DT_NEEDED);
        needed.filter_map(|entry| string_at(strings, entry.value)).collect()
    }

    /// The folders of DT_RUNPATH, or else of DT_RPATH.
    pub fn search_folders(&self) -> Vec<&'a [u8]> {
        let list = self.dynamic_value(abi::DT_RUNPATH).or(self.dynamic_value(abi::DT_RPATH));
        list.and_then(|list| self.dynamic_string(list))
            .map_or(Vec::new(), |list| list.split(|&it| it == b':').collect())
    }

    pub fn soname(&self) -> Option<&'a [u8]> {
        self.dynamic_string(self.dynamic_value(abi::DT_SONAME)?)
    }

    /// Whether the loader makes read-only segments writable while it relocates.
    pub fn has_text_relocations(&self) -> bool {
        self.dynamic_value(abi::DT_TEXTREL).is_some()
            || self.dynamic_value(abi::DT_FLAGS).is_some_and(|flags| flags & abi::DF_TEXTREL.0 != 0)
    }

    /// Whether the loader binds every PLT slot at start-up, and not at its first call.
    pub fn binds_now(&self) -> bool {
        self.dynamic_value(abi::DT_BIND_NOW).is_some()
            || self.dynamic_value(abi::DT_FLAGS).is_some_and(|flags| flags & abi::DF_BIND_NOW.0 != 0)
            || self.dynamic_value(abi::DT_FLAGS_1).is_some_and(|flags| flags & abi::DF_1_NOW.0 != 0)
    }

    pub(crate) fn read_dynamic(&mut self) -> Result<(), Error> {
        let segment = self.segment(abi::PT_DYNAMIC).filter(|segment| segment.file_size > 0 && !self.is_debug_file());
        let (Some(&segment), Some(offset)) = (segment, self.dynamic_offset()) else { return Ok(()) };
        let mut reader = self.format.reader(clamped(self.data, offset.0, segment.file_size));
        loop {
            match reader.word().zip(reader.word()) {
                Some((0, _)) => break,
                Some(_) if self.dynamic.len() == MOST_DYNAMIC_ENTRIES => {
                    return Err(Error::Limit(format!("it has more than {MOST_DYNAMIC_ENTRIES} dynamic entries")));
                }
                Some((tag, value)) => {
                    self.dynamic.push(DynamicEntry { tag: DynamicTag(self.format.signed(tag)), value })
                }
                None => {
                    self.diagnose(offset, "the dynamic table has no DT_NULL at its end");
                    break;
                }
            }
        }
        self.dynamic_strings = self.find_dynamic_strings();
        Ok(())
    }
}
