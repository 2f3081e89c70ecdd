//! What reports need to know of the profiled program.

use std::borrow::Cow;

use bolt_web_elf::{Elf, Header, SMALLEST_PAGE, abi};

use crate::{Dwarf, Symbols, demangle};

pub struct Program {
    /// Where the user keeps the file.
    pub path: String,
    pub symbols: Symbols,
    pub dwarf: Option<Dwarf>,
    pub(crate) header: Header,
    pub(crate) build_id: Vec<u8>,
    /// From the first mapped page to the end of the last segment.
    pub(crate) image: std::ops::Range<u64>,
    /// The contents of `.note.gnu.property`.
    pub(crate) properties: Vec<u8>,
}

impl Program {
    pub fn new(path: &str, elf: &Elf<'_>, symbols: Symbols, dwarf: Option<Dwarf>) -> Self {
        let start = elf.loads().map(|segment| segment.address.0).min().unwrap_or(0);
        let end = elf.loads().map(|segment| segment.end().0).max().unwrap_or(0);
        let properties = match elf.section_named(".note.gnu.property") {
            Some(section) => elf.section_bytes(section),
            None => elf.segment(abi::PT_GNU_PROPERTY).map_or(&[][..], |segment| elf.segment_bytes(segment)),
        };
        Self {
            path: path.to_owned(),
            symbols,
            dwarf,
            header: elf.header,
            build_id: elf.build_id().unwrap_or_default().to_vec(),
            image: start - start % SMALLEST_PAGE..end,
            properties: properties.to_vec(),
        }
    }

    /// Not demangled.
    pub fn raw_name(&self, address: u64) -> Cow<'_, str> {
        self.symbols.name_or_address(address)
    }

    /// The name for people to read.
    pub fn name(&self, address: u64) -> String {
        demangle(&self.raw_name(address)).into_owned()
    }
}
