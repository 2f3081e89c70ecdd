//! What keeps the work on a file in proportion to its size.
//!
//! An ELF file is full of references, and nothing stops a million of them from naming the same megabyte. So whatever
//! is read once for each reference is first added up, against an [`Allowance`]. `docs/limits.md` lists the limits.

use object::elf::{self as abi, DynamicTag};

use crate::{Elf, Error};

/// Linux loads no file with more than 64 KB of program headers.
const MOST_SEGMENTS: usize = 1170;
pub(crate) const MOST_DYNAMIC_ENTRIES: usize = 1 << 14;
/// Names up to this long cost little, however often they are used.
pub(crate) const SHORT_NAME: usize = 4096;

/// The tags whose value is an offset into DT_STRTAB.
pub const STRING_TAGS: [DynamicTag; 8] = [
    abi::DT_NEEDED,
    abi::DT_SONAME,
    abi::DT_RPATH,
    abi::DT_RUNPATH,
    abi::DT_AUXILIARY,
    abi::DT_FILTER,
    abi::DT_AUDIT,
    abi::DT_DEPAUDIT,
];

/// Some multiple of a file's size, plus a megabyte so that no small file runs out.
pub struct Allowance {
    times: u64,
    left: u64,
}

impl Allowance {
    /// For parts that cover a sound file about once. A few wrong sizes do not exhaust it.
    pub fn for_parts(file: &[u8]) -> Self {
        Self::new(4, file)
    }

    /// For names, which sound files share.
    pub fn for_names(file: &[u8]) -> Self {
        Self::new(16, file)
    }

    pub(crate) fn new(times: u64, file: &[u8]) -> Self {
        Self { times, left: times * file.len() as u64 + (1 << 20) }
    }

    /// `what` is a plural, such as "its sections".
    pub fn spend(&mut self, bytes: u64, what: &str) -> Result<(), Error> {
        let exceeded = || Error::Limit(format!("{what} add up to more than {} times the file's size", self.times));
        self.left = self.left.checked_sub(bytes).ok_or_else(exceeded)?;
        Ok(())
    }

    pub fn spend_all(mut self, sizes: impl IntoIterator<Item = u64>, what: &str) -> Result<(), Error> {
        sizes.into_iter().try_for_each(|bytes| self.spend(bytes, what))
    }
}

impl Elf<'_> {
    pub(crate) fn limit_overlap(&self) -> Result<(), Error> {
        let segments = self.loads().map(|segment| self.segment_bytes(segment).len() as u64);
        Allowance::for_parts(self.data).spend_all(segments, "its loaded segments")?;
        let sections = self.sections.iter().map(|section| self.section_bytes(section).len() as u64);
        Allowance::for_parts(self.data).spend_all(sections, "its sections")
    }

    /// Returns the length of the longest.
    pub(crate) fn limit_names(&self) -> Result<usize, Error> {
        let symbols = self.symbols.iter().chain(self.dynamic_symbols.iter()).map(|symbol| symbol.name);
        let strings = self.dynamic_strings();
        let libraries = self.dynamic.iter().filter(|entry| STRING_TAGS.contains(&entry.tag));
        let libraries = libraries.filter_map(|entry| crate::format::string_at(strings, entry.value));
        let mut longest = 0;
        let lengths = symbols.chain(libraries).map(<[u8]>::len).inspect(|&length| longest = longest.max(length));
        Allowance::for_names(self.data)
            .spend_all(lengths.map(|length| length as u64), "the names of its symbols and libraries")?;
        Ok(longest)
    }

    /// A core dump has a segment for each mapping, so only files that are to be changed are held to this.
    pub(crate) fn limit_segments(&self) -> Result<(), Error> {
        match self.segments.len() {
            count if count <= MOST_SEGMENTS || self.header.file_type == abi::ET_CORE => Ok(()),
            count => Err(Error::Limit(format!("it has {count} program headers, and Linux loads {MOST_SEGMENTS}"))),
        }
    }
}
