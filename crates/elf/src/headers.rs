//! The file header, program headers and section headers.

use object::elf::{
    FileFlags, FileType, Machine, PF_W, PF_X, ProgramFlags, ProgramType, SHF_ALLOC, SHF_EXECINSTR, SHF_TLS, SHF_WRITE,
    SHT_NOBITS, SHT_NULL, SectionFlags, SectionType,
};

use crate::{Address, Offset, Reader, Writer};

/// In a field of 16 bits, the first of the numbers that mean something other than a section.
pub(crate) const FIRST_RESERVED_SECTION: u16 = 0xff00;
/// Says that a section's number is too large for its field, and is stored elsewhere.
pub(crate) const LARGE_SECTION: u16 = 0xffff;

/// A section's number, as a field of 16 bits holds it.
pub(crate) fn short_number(number: u32) -> u16 {
    u16::try_from(number).ok().filter(|&number| number < FIRST_RESERVED_SECTION).unwrap_or(LARGE_SECTION)
}

/// The file header, with counts as stored: large ones overflow into section 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub ident: [u8; 16],
    pub file_type: FileType,
    pub machine: Machine,
    pub version: u32,
    pub entry: Address,
    pub segments_offset: Offset,
    pub sections_offset: Offset,
    pub flags: FileFlags,
    pub header_size: u16,
    pub segment_entry_size: u16,
    pub segment_count: u16,
    pub section_entry_size: u16,
    pub section_count: u16,
    pub section_names_index: u16,
}

impl Header {
    pub(crate) fn read(mut reader: Reader<'_>) -> Option<Self> {
        Some(Self {
            ident: reader.bytes(16)?.try_into().ok()?,
            file_type: FileType(reader.u16()?),
            machine: Machine(reader.u16()?),
            version: reader.u32()?,
            entry: Address(reader.word()?),
            segments_offset: Offset(reader.word()?),
            sections_offset: Offset(reader.word()?),
            flags: FileFlags(reader.u32()?),
            header_size: reader.u16()?,
            segment_entry_size: reader.u16()?,
            segment_count: reader.u16()?,
            section_entry_size: reader.u16()?,
            section_count: reader.u16()?,
            section_names_index: reader.u16()?,
        })
    }

    /// `first` is section 0.
    pub(crate) fn set_section_count(&mut self, count: usize, first: &mut Section<'_>) {
        let is_large = count >= FIRST_RESERVED_SECTION.into();
        (self.section_count, first.size) = if is_large { (0, count as u64) } else { (count as u16, 0) };
    }

    pub(crate) fn set_section_names(&mut self, number: u32, first: &mut Section<'_>) {
        self.section_names_index = short_number(number);
        first.link = if self.section_names_index == LARGE_SECTION { number } else { 0 };
    }

    pub fn write(&self, writer: &mut Writer<'_>) {
        writer.bytes.extend_from_slice(&self.ident);
        writer.u16(self.file_type.0).u16(self.machine.0).u32(self.version).word(self.entry.0);
        writer.word(self.segments_offset.0).word(self.sections_offset.0).u32(self.flags.0).u16(self.header_size);
        writer.u16(self.segment_entry_size).u16(self.segment_count);
        writer.u16(self.section_entry_size).u16(self.section_count).u16(self.section_names_index);
    }
}

/// A program header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub kind: ProgramType,
    pub flags: ProgramFlags,
    pub offset: Offset,
    pub address: Address,
    pub physical_address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub align: u64,
}

impl Segment {
    pub fn contains(&self, address: Address) -> bool {
        address >= self.address && address.0 - self.address.0 < self.memory_size
    }

    /// The address after its last byte in memory.
    pub fn end(&self) -> Address {
        Address(self.address.0.saturating_add(self.memory_size))
    }

    /// Its address less its offset, wrapping.
    pub fn distance(&self) -> u64 {
        self.address.0.wrapping_sub(self.offset.0)
    }

    pub fn is_executable(&self) -> bool {
        self.flags.0 & PF_X.0 != 0
    }

    pub fn is_writable(&self) -> bool {
        self.flags.0 & PF_W.0 != 0
    }

    pub(crate) fn read(mut reader: Reader<'_>) -> Option<Self> {
        let kind = ProgramType(reader.u32()?);
        let early_flags = if reader.format.is_64 { Some(reader.u32()?) } else { None };
        Some(Self {
            kind,
            offset: Offset(reader.word()?),
            address: Address(reader.word()?),
            physical_address: reader.word()?,
            file_size: reader.word()?,
            memory_size: reader.word()?,
            flags: ProgramFlags(early_flags.or_else(|| reader.u32())?),
            align: reader.word()?,
        })
    }

    pub fn write(&self, writer: &mut Writer<'_>) {
        writer.u32(self.kind.0);
        if writer.format.is_64 {
            writer.u32(self.flags.0);
        }
        writer.word(self.offset.0).word(self.address.0).word(self.physical_address);
        writer.word(self.file_size).word(self.memory_size);
        if !writer.format.is_64 {
            writer.u32(self.flags.0);
        }
        writer.word(self.align);
    }
}

/// A section header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Section<'a> {
    pub index: u32,
    pub name: &'a [u8],
    pub name_offset: u32,
    pub kind: SectionType,
    pub flags: SectionFlags,
    pub address: Address,
    pub offset: Offset,
    pub size: u64,
    pub link: u32,
    pub info: u32,
    pub align: u64,
    pub entry_size: u64,
}

impl Section<'_> {
    pub fn has_flag(&self, flag: SectionFlags) -> bool {
        self.flags.0 & flag.0 != 0
    }

    pub fn is_allocated(&self) -> bool {
        self.has_flag(SHF_ALLOC)
    }

    pub fn is_executable(&self) -> bool {
        self.has_flag(SHF_EXECINSTR)
    }

    pub fn is_writable(&self) -> bool {
        self.has_flag(SHF_WRITE)
    }

    pub fn file_size(&self) -> u64 {
        if matches!(self.kind, SHT_NOBITS | SHT_NULL) { 0 } else { self.size }
    }

    /// How much of the address space it takes. `.tbss` takes none: it only sizes each thread's block.
    pub fn memory_size(&self) -> u64 {
        if !self.is_allocated() || (self.kind == SHT_NOBITS && self.has_flag(SHF_TLS)) { 0 } else { self.size }
    }

    pub fn contains(&self, address: Address) -> bool {
        address >= self.address && address.0 - self.address.0 < self.memory_size()
    }

    pub fn end(&self) -> Address {
        Address(self.address.0.saturating_add(self.size))
    }

    pub(crate) fn read(index: u32, mut reader: Reader<'_>) -> Option<Self> {
        Some(Self {
            index,
            name: b"",
            name_offset: reader.u32()?,
            kind: SectionType(reader.u32()?),
            flags: SectionFlags(reader.word()?),
            address: Address(reader.word()?),
            offset: Offset(reader.word()?),
            size: reader.word()?,
            link: reader.u32()?,
            info: reader.u32()?,
            align: reader.word()?,
            entry_size: reader.word()?,
        })
    }

    pub fn write(&self, writer: &mut Writer<'_>) {
        writer.u32(self.name_offset).u32(self.kind.0).word(self.flags.0).word(self.address.0).word(self.offset.0);
        writer.word(self.size).u32(self.link).u32(self.info).word(self.align).word(self.entry_size);
    }
}
