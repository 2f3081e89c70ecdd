//! An open file: its headers, read once, and views of what they point to.

use std::collections::BTreeSet;

use object::elf::{self as abi, ProgramType, SectionType};

use crate::format::{clamped, string_at, terminated};
use crate::owners::Owners;
use crate::{
    Address, Allowance, Diagnostic, DynamicEntry, Error, Format, Header, Mismatch, Offset, Section, Segment,
    SymbolTable,
};

#[derive(Clone, Debug)]
pub struct Elf<'a> {
    pub data: &'a [u8],
    pub format: Format,
    pub header: Header,
    pub segments: Vec<Segment>,
    /// Empty when the file has no section headers; else the first is the null section.
    pub sections: Vec<Section<'a>>,
    /// The entries of PT_DYNAMIC before its first DT_NULL.
    pub dynamic: Vec<DynamicEntry>,
    /// `.symtab`; empty in a stripped file.
    pub symbols: SymbolTable<'a>,
    pub dynamic_symbols: SymbolTable<'a>,
    /// What could not be read. Whatever changes a file refuses one that has any: see [`Elf::require_sound`].
    pub diagnostics: Vec<Diagnostic>,
    pub(crate) dynamic_strings: &'a [u8],
    pub(crate) load_owners: Owners,
    section_owners: Owners,
    /// Whether the compressed sections may be unpacked.
    pub(crate) unpacking: Result<(), Error>,
    pub(crate) is_packed: bool,
    /// Of a symbol or library.
    pub(crate) longest_name: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// A dynamically linked executable at a fixed address.
    Fixed,
    Pie,
    Static,
    StaticPie,
    Library,
    /// A relocatable object, which includes kernel modules.
    Object,
    Core,
    Unknown,
}

impl FileKind {
    pub fn description(self) -> &'static str {
        match self {
            FileKind::Fixed => "fixed-address executable",
            FileKind::Pie => "position-independent executable",
            FileKind::Static => "static executable",
            FileKind::StaticPie => "static position-independent executable",
            FileKind::Library => "shared library",
            FileKind::Object => "object file",
            FileKind::Core => "core dump",
            FileKind::Unknown => "ELF file of unknown type",
        }
    }

    pub fn is_position_independent(self) -> bool {
        matches!(self, FileKind::Pie | FileKind::StaticPie | FileKind::Library)
    }
}

impl<'a> Elf<'a> {
    /// Fails only past a limit, or when there is no whole ELF header. Any other damage goes to `diagnostics`.
    pub fn parse(data: &'a [u8]) -> Result<Self, Error> {
        const TRUNCATED: Error = Error::Unfit("a truncated ELF file: it ends inside its header");
        if !data.starts_with(&abi::ELFMAG) {
            return Err(Error::Foreign(Mismatch::new(data, Mismatch::ELF)));
        }
        let format = match *data.get(4..6).ok_or(TRUNCATED)? {
            [class @ (1 | 2), order @ (1 | 2)] => Format { is_64: class == 2, big_endian: order == 2 },
            _ => return Err(Error::Damaged("its header gives an unknown class or byte order".into())),
        };
        let mut elf = Elf {
            data,
            format,
            header: Header::read(format.reader(data)).ok_or(TRUNCATED)?,
            segments: Vec::new(),
            sections: Vec::new(),
            dynamic: Vec::new(),
            symbols: SymbolTable::empty(format),
            dynamic_symbols: SymbolTable::empty(format),
            diagnostics: Vec::new(),
            dynamic_strings: &[],
            load_owners: Owners::default(),
            section_owners: Owners::default(),
            unpacking: Ok(()),
            is_packed: false,
            longest_name: 0,
        };
        let first_section = elf.first_section();
        elf.read_segments(first_section);
        elf.read_sections(first_section)?;
        elf.limit_overlap()?;
        elf.read_dynamic()?;
        elf.read_symbols();
        elf.longest_name = elf.limit_names()?;
        elf.unpacking = elf.limit_unpacking();
        elf.recognize_upx();
        Ok(elf)
    }

    /// Refuses a file that must not be changed: a damaged one, or one whose real contents are packed away.
    pub fn require_sound(&self) -> Result<(), Error> {
        if self.is_packed_by_upx() {
            return Err(Error::Unfit("a program packed by UPX: unpack it first, with upx -d"));
        }
        if self.is_debug_file() {
            return Err(Error::Unfit("a separate debug file, which holds no code: use the program itself"));
        }
        self.limit_segments()?;
        self.diagnostics.first().map_or(Ok(()), |diagnostic| Err(Error::Damaged(diagnostic.to_string())))
    }

    /// Whether this is what `objcopy --only-keep-debug` leaves: all the headers, and none of the loaded contents.
    pub fn is_debug_file(&self) -> bool {
        let mut loaded = self.sections.iter().filter(|section| section.is_allocated() && section.kind != abi::SHT_NOTE);
        loaded.clone().any(|section| section.is_executable() || section.name == b".dynamic")
            && loaded.all(|section| section.kind == abi::SHT_NOBITS)
    }

    pub fn kind(&self) -> FileKind {
        let has_interpreter = self.segment(abi::PT_INTERP).is_some();
        let marked_pie = self.dynamic_value(abi::DT_FLAGS_1).is_some_and(|flags| flags & abi::DF_1_PIE.0 != 0);
        // Older linkers set no flag, but give only executables a DT_DEBUG. glibc's libc.so.6 has an interpreter too.
        let executable = marked_pie
            || self.dynamic_value(abi::DT_DEBUG).is_some()
            || (has_interpreter && self.dynamic_value(abi::DT_SONAME).is_none());
        match self.header.file_type {
            abi::ET_EXEC if has_interpreter => FileKind::Fixed,
            abi::ET_EXEC => FileKind::Static,
            abi::ET_DYN if executable && has_interpreter => FileKind::Pie,
            abi::ET_DYN if executable && self.dynamic_value(abi::DT_NEEDED).is_none() => FileKind::StaticPie,
            abi::ET_DYN => FileKind::Library,
            abi::ET_REL => FileKind::Object,
            abi::ET_CORE => FileKind::Core,
            _ => FileKind::Unknown,
        }
    }

    pub fn is_object(&self) -> bool {
        self.header.file_type == abi::ET_REL
    }

    /// The first segment of a kind.
    pub fn segment(&self, kind: ProgramType) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.kind == kind)
    }

    /// As much of a segment as the file holds.
    pub fn segment_bytes(&self, segment: &Segment) -> &'a [u8] {
        clamped(self.data, segment.offset.0, segment.file_size)
    }

    pub fn interpreter(&self) -> Option<&'a [u8]> {
        string_at(self.segment_bytes(self.segment(abi::PT_INTERP)?), 0)
    }

    pub fn section(&self, index: u32) -> Option<&Section<'a>> {
        self.sections.get(index as usize)
    }

    pub fn section_named(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name.as_bytes())
    }

    /// The section with a name such as `.debug_info`, or the one that GNU's old compression makes of it.
    pub fn debug_section(&self, name: &str) -> Option<&Section<'a>> {
        self.section_named(name).or_else(|| self.section_named(&name.replace(".debug", ".zdebug")))
    }

    pub fn has_dwarf(&self) -> bool {
        self.debug_section(".debug_info").is_some_and(|info| info.file_size() > 0)
    }

    pub fn section_of_kind(&self, kind: SectionType) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.kind == kind)
    }

    /// The allocated section of a linked file that holds `address`.
    pub fn section_at(&self, address: Address) -> Option<&Section<'a>> {
        self.section_owners.of(address).map(|index| &self.sections[index])
    }

    /// As much of a section as the file holds, as it is stored.
    pub fn section_bytes(&self, section: &Section<'_>) -> &'a [u8] {
        clamped(self.data, section.offset.0, section.file_size())
    }

    /// The index of the section that holds the sections' names.
    pub fn section_names_index(&self) -> u32 {
        match (self.header.section_names_index, self.sections.first()) {
            (0xffff, Some(first)) => first.link,
            (index, _) => index.into(),
        }
    }

    /// Where the ELF image ends. What follows was appended to it.
    pub fn image_end(&self) -> Offset {
        let section_headers = (self.sections.len() * self.format.section_size()) as u64;
        let headers = [
            (Offset(0), self.format.header_size() as u64),
            (self.header.segments_offset, self.segments_size()),
            (self.header.sections_offset, section_headers),
        ];
        let segments = self.segments.iter().map(|segment| (segment.offset, segment.file_size));
        let sections = self.sections.iter().map(|section| (section.offset, section.file_size()));
        let parts = headers.into_iter().chain(segments).chain(sections).filter(|&(_, size)| size > 0);
        let end = parts.map(|(offset, size)| offset.0.saturating_add(size)).max().unwrap_or(0);
        Offset(end.min(self.data.len() as u64))
    }

    /// The size of the program header table.
    pub fn segments_size(&self) -> u64 {
        (self.segments.len() * self.format.segment_size()) as u64
    }

    pub(crate) fn diagnose(&mut self, offset: Offset, message: impl Into<String>) {
        self.diagnostics.push(Diagnostic::new(offset, message));
    }

    /// Section 0, which holds the counts that overflow the file header.
    fn first_section(&self) -> Option<Section<'a>> {
        let bytes = clamped(self.data, self.header.sections_offset.0, u64::MAX);
        Section::read(0, self.format.reader(bytes)).filter(|_| self.header.sections_offset.0 != 0)
    }

    /// The whole records of a header table.
    fn header_table(&mut self, what: &str, offset: Offset, count: u64, stated: u16, size: usize) -> Vec<&'a [u8]> {
        if count == 0 || offset.0 == 0 {
            return Vec::new();
        }
        if usize::from(stated) != size {
            self.diagnose(offset, format!("{what} headers are said to be {stated} bytes each, not {size}"));
        }
        let records: Vec<&[u8]> =
            clamped(self.data, offset.0, count.saturating_mul(size as u64)).chunks_exact(size).collect();
        if (records.len() as u64) < count {
            self.diagnose(
                offset,
                format!("it is truncated, with only {} of its {count} {what} headers", records.len()),
            );
        }
        records
    }

    fn is_cut_off(&self, offset: Offset, size: u64) -> bool {
        (clamped(self.data, offset.0, size).len() as u64) < size
    }

    fn read_segments(&mut self, first_section: Option<Section<'_>>) {
        let Header { segments_offset, segment_count, segment_entry_size, .. } = self.header;
        let count = match (segment_count, first_section) {
            (0xffff, Some(first)) => first.info.into(),
            _ => segment_count.into(),
        };
        let records =
            self.header_table("program", segments_offset, count, segment_entry_size, self.format.segment_size());
        self.segments = records.into_iter().filter_map(|record| Segment::read(self.format.reader(record))).collect();
        let loads = (0..).zip(&self.segments).filter(|(_, segment)| segment.kind == abi::PT_LOAD);
        self.load_owners =
            Owners::new(loads.map(|(index, load)| (index, load.address, load.memory_size)), BTreeSet::last);
    }

    fn read_sections(&mut self, first_section: Option<Section<'_>>) -> Result<(), Error> {
        let Header { sections_offset, section_count, section_entry_size, .. } = self.header;
        let count = match (section_count, first_section) {
            (0, Some(first)) => first.size,
            _ => section_count.into(),
        };
        let records =
            self.header_table("section", sections_offset, count, section_entry_size, self.format.section_size());
        self.sections =
            (0..).zip(records).filter_map(|(index, record)| Section::read(index, self.format.reader(record))).collect();
        self.name_sections()?;
        let extents = self.sections.iter().map(|section| (section.index, section.address, section.memory_size()));
        self.section_owners = Owners::new(extents, BTreeSet::first);

        let cut_segment = self.segments.iter().position(|segment| self.is_cut_off(segment.offset, segment.file_size));
        if let Some(index) = cut_segment.filter(|_| !self.is_debug_file()) {
            self.diagnose(self.segments[index].offset, format!("it is truncated, ending before segment {index} does"));
        }
        let cut_section = self.sections.iter().find(|section| self.is_cut_off(section.offset, section.file_size()));
        if let Some(&Section { offset, index, name, .. }) = cut_section {
            self.diagnose(offset, format!("section {index} ({}) runs past the end of the file", name.escape_ascii()));
        }
        Ok(())
    }

    fn name_sections(&mut self) -> Result<(), Error> {
        let index = self.section_names_index();
        if index == 0 {
            return Ok(());
        }
        let names = terminated(self.section(index).map_or(&[], |section| self.section_bytes(section)));
        let (mut unnamed, mut allowance) = (None, Allowance::for_names(self.data));
        for section in &mut self.sections {
            match string_at(names, section.name_offset.into()) {
                Some(name) => section.name = name,
                None => unnamed = unnamed.or(Some(section.index)),
            }
            allowance.spend(section.name.len() as u64, "the names of its sections")?;
        }
        if let Some(index) = unnamed {
            self.diagnose(
                self.header.sections_offset,
                format!("the name of section {index} is outside the table of names"),
            );
        }
        Ok(())
    }
}
