//! New segments, above all that the input maps.
//!
//! The original `.bss` thereby ends up between two segments. Linux, glibc, musl and qemu all map that, and a segment
//! with no file bytes, with one exception: for a program's *interpreter*, Linux before 6.7 zero-fills only after the
//! last segment. So in a dynamic loader, and only there, zeroes are stored in the file.

use object::elf::{self as abi, ProgramFlags, SectionFlags, SectionType};

use super::Extension;
use crate::{Address, Error, Offset, SMALLEST_PAGE, Segment};

pub const HUGE_PAGE: u64 = 2 << 20;

pub(super) const PAD_SIZE: u64 = 8;

pub(super) const READ_ONLY: ProgramFlags = abi::PF_R;
pub(super) const WRITABLE: ProgramFlags = ProgramFlags(abi::PF_R.0 | abi::PF_W.0);
const EXECUTABLE: ProgramFlags = ProgramFlags(abi::PF_R.0 | abi::PF_X.0);

/// A section to add. If an old one has its name, that becomes `.bolt.org.NAME`.
pub struct NewSection {
    pub name: &'static str,
    pub address: Address,
    /// The contents, back to back.
    pub chunks: Vec<Vec<u8>>,
}

impl NewSection {
    pub fn end(&self) -> Address {
        Address(self.address.0 + size_of_all(&self.chunks))
    }
}

fn size_of_all(chunks: &[Vec<u8>]) -> u64 {
    chunks.iter().map(|chunk| chunk.len() as u64).sum()
}

/// What the section headers say of a [`Part`].
#[derive(Clone, Copy)]
pub(super) enum Label {
    /// Nothing, or old headers that follow their table here.
    None,
    New {
        name: &'static str,
        kind: SectionType,
        entry_size: u64,
    },
    /// The old section of this index now describes it.
    Replaces(u32),
}

impl Label {
    pub fn plain(name: &'static str, kind: SectionType) -> Self {
        Label::New { name, kind, entry_size: 0 }
    }
}

pub(super) struct Part {
    pub label: Label,
    pub address: Address,
    /// Whatever `chunks` leave of it is zeroes.
    pub size: u64,
    pub chunks: Vec<Vec<u8>>,
}

impl Part {
    pub fn new(label: Label, address: Address, chunks: Vec<Vec<u8>>) -> Self {
        Self { label, address, size: size_of_all(&chunks), chunks }
    }

    pub fn is_named(&self, wanted: &str) -> bool {
        matches!(self.label, Label::New { name, .. } if name == wanted)
    }
}

pub(super) struct NewSegment {
    /// Its offset is set last, by the layout.
    pub header: Segment,
    pub parts: Vec<Part>,
}

impl NewSegment {
    pub fn offset_of(&self, address: Address) -> Offset {
        Offset(self.header.offset.0 + (address.0 - self.header.address.0))
    }

    fn push(&mut self, part: Part) {
        self.header.memory_size = part.address.0 + part.size - self.header.address.0;
        if !matches!(part.label, Label::New { kind: abi::SHT_NOBITS, .. }) {
            self.header.file_size = self.header.memory_size;
        }
        self.parts.push(part);
    }
}

impl Extension<'_> {
    /// The first page above everything that is mapped so far.
    pub fn free_address(&self) -> Address {
        let segments = self.elf.loads().chain(self.segments.iter().map(|segment| &segment.header));
        Address(segments.map(|segment| segment.end().0).max().unwrap_or(0).next_multiple_of(self.page_size))
    }

    /// Adds an executable segment. With `huge_pages`, its address and offset agree modulo [`HUGE_PAGE`].
    pub fn add_code(&mut self, sections: Vec<NewSection>, huge_pages: bool) -> Result<(), Error> {
        self.add_sections(EXECUTABLE, if huge_pages { HUGE_PAGE } else { self.page_size }, sections)
    }

    /// Adds a read-only segment. If it has an `.eh_frame_hdr`, PT_GNU_EH_FRAME points there.
    pub fn add_read_only(&mut self, sections: Vec<NewSection>) -> Result<(), Error> {
        self.add_sections(READ_ONLY, self.page_size, sections)
    }

    /// Adds a writable segment of zeroes. The first few are stored: Valgrind reads no symbol of a file that has a
    /// segment with no bytes, and eu-elflint takes that for a mistake.
    pub fn add_zeroes(&mut self, name: &'static str, address: Address, size: u64) -> Result<(), Error> {
        let kind = if self.is_loader { abi::SHT_PROGBITS } else { abi::SHT_NOBITS };
        let first = Part { label: Label::plain(".bolt.data", abi::SHT_PROGBITS), ..pad(address) };
        let (address, size) = (Address(address.0 + PAD_SIZE), size.saturating_sub(PAD_SIZE));
        let rest = Part { label: Label::plain(name, kind), address, size, chunks: Vec::new() };
        self.add_segment(WRITABLE, self.page_size, vec![first, rest])
    }

    /// Adds a writable segment: `data`, which must not be empty, and then `zeroes` bytes in the section `name`.
    pub fn add_data(&mut self, data: NewSection, name: &'static str, zeroes: u64) -> Result<(), Error> {
        let kind = if self.is_loader { abi::SHT_PROGBITS } else { abi::SHT_NOBITS };
        let rest = Part { label: Label::plain(name, kind), address: data.end(), size: zeroes, chunks: Vec::new() };
        let first = Part::new(Label::plain(data.name, abi::SHT_PROGBITS), data.address, data.chunks);
        self.add_segment(WRITABLE, self.page_size, vec![first, rest])
    }

    fn add_sections(&mut self, flags: ProgramFlags, align: u64, sections: Vec<NewSection>) -> Result<(), Error> {
        let part =
            |NewSection { name, address, chunks }| Part::new(Label::plain(name, abi::SHT_PROGBITS), address, chunks);
        self.add_segment(flags, align, sections.into_iter().map(part).collect())
    }

    pub(super) fn add_segment(&mut self, flags: ProgramFlags, align: u64, mut parts: Vec<Part>) -> Result<(), Error> {
        parts.retain(|part| part.size > 0);
        let Some(address) = parts.first().map(|part| part.address) else { return Ok(()) };
        let header = Segment { flags, align, ..segment_at(abi::PT_LOAD, address, Offset(0), 0) };
        let mut segment = NewSegment { header, parts: Vec::new() };
        let mut free = self.free_address();
        for part in parts {
            if part.address < free {
                return Err(Error::Refused(format!("new contents at {} overlap what ends at {free}", part.address)));
            }
            free = self.end_of(&part)?;
            segment.push(part);
        }
        self.segments.push(segment);
        Ok(())
    }

    /// Maps the start of the file above all else. A section at the end tells `strip` the address.
    pub(super) fn map_first_page(&mut self) -> Result<(), Error> {
        let start = self.free_address();
        let anchor = Address(start.0 + SMALLEST_PAGE - PAD_SIZE);
        let parts = vec![Part { size: anchor.0 - start.0, ..Part::new(Label::None, start, Vec::new()) }, pad(anchor)];
        self.add_segment(READ_ONLY, self.page_size, parts)
    }

    /// Whether [`Extension::append`] needs no further segment for these permissions.
    pub(super) fn ends_with(&self, flags: ProgramFlags) -> bool {
        self.segments
            .last()
            .is_some_and(|last| last.header.flags == flags && last.header.file_size == last.header.memory_size)
    }

    /// Puts `bytes` above all else, at an address that is `remainder` past a multiple of `align`.
    pub(super) fn append(
        &mut self,
        flags: ProgramFlags,
        label: Label,
        align: u64,
        remainder: u64,
        bytes: Vec<u8>,
    ) -> Result<Address, Error> {
        if !self.ends_with(flags) {
            // A table with a program header of its own must not come first: llvm-strip would take it for the
            // segment that holds the PT_LOAD, and misalign both.
            self.add_segment(flags, self.page_size, vec![pad(self.free_address())])?;
        }
        let last = self.segments.len() - 1;
        let address = Address(self.segments[last].header.end().0.next_multiple_of(align) + remainder);
        let part = Part::new(label, address, vec![bytes]);
        self.end_of(&part)?;
        self.segments[last].push(part);
        Ok(address)
    }

    fn end_of(&self, part: &Part) -> Result<Address, Error> {
        let limit = super::address_limit(self.elf);
        let end = part.address.0.checked_add(part.size).filter(|&end| end <= limit);
        end.map(Address).ok_or_else(|| Error::Refused("no addresses are left above the file's last segment".into()))
    }

    /// Every new part, with its segment.
    pub(super) fn parts(&self) -> impl Iterator<Item = (&NewSegment, &Part)> {
        self.segments.iter().flat_map(|segment| segment.parts.iter().map(move |part| (segment, part)))
    }
}

pub(super) fn pad(address: Address) -> Part {
    Part { label: Label::plain(".bolt.pad", abi::SHT_PROGBITS), address, size: PAD_SIZE, chunks: Vec::new() }
}

/// A read-only segment whose bytes are all in the file.
pub(super) fn segment_at(kind: abi::ProgramType, address: Address, offset: Offset, size: u64) -> Segment {
    let physical_address = address.0;
    Segment { kind, flags: READ_ONLY, offset, address, physical_address, file_size: size, memory_size: size, align: 4 }
}

pub(super) fn section_flags(load: &Segment) -> SectionFlags {
    let flag_if = |wanted: bool, flag: SectionFlags| if wanted { flag.0 } else { 0 };
    let (writable, executable) = (load.is_writable(), load.is_executable());
    SectionFlags(abi::SHF_ALLOC.0 | flag_if(writable, abi::SHF_WRITE) | flag_if(executable, abi::SHF_EXECINSTR))
}
