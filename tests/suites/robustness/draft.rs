//! The sample program, with headers and contents that no linker would give it.

use bolt_web_elf::abi::{self, DynamicTag, ProgramType, SectionType};
use bolt_web_elf::{Address, Elf, Format, Header, Offset, Section, Segment};

pub const SAMPLE: &str = "$TESTS/../web/samples/calculator-x86_64";
const BYTES: &[u8] = include_bytes!("../../../web/samples/calculator-x86_64");
/// From here on, all that is added lies at the address that equals its offset.
const ADDED: u64 = 0x10000;

pub struct Draft {
    pub header: Header,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section<'static>>,
    pub dynamic: Vec<(DynamicTag, u64)>,
    bytes: Vec<u8>,
}

pub fn words(words: impl IntoIterator<Item = u64>) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

pub fn half_words(words: impl IntoIterator<Item = u64>) -> Vec<u8> {
    words.into_iter().flat_map(|word| (word as u32).to_le_bytes()).collect()
}

impl Draft {
    pub fn new() -> Self {
        let Elf { header, segments, sections, dynamic, .. } = Elf::parse(BYTES).unwrap();
        let mut bytes = BYTES.to_vec();
        bytes.resize(ADDED as usize, 0);
        Self { header, segments, sections, dynamic: dynamic.iter().map(|it| (it.tag, it.value)).collect(), bytes }
    }

    /// Where the next contents will lie.
    pub fn next(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Returns their address.
    pub fn add(&mut self, contents: &[u8]) -> u64 {
        let start = self.next();
        self.bytes.extend(contents);
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        start
    }

    pub fn section(&mut self, name: &str) -> &mut Section<'static> {
        self.sections.iter_mut().find(|section| section.name == name.as_bytes()).unwrap()
    }

    /// The last of its kind.
    pub fn segment(&mut self, kind: ProgramType) -> &mut Segment {
        self.segments.iter_mut().rfind(|segment| segment.kind == kind).unwrap()
    }

    pub fn replace_section(&mut self, name: &str, contents: &[u8]) -> &mut Section<'static> {
        let (start, section) = (self.add(contents), self.section(name));
        (section.offset, section.size) = (Offset(start), contents.len() as u64);
        section.address = Address(if section.is_allocated() { start } else { 0 });
        section
    }

    pub fn replace_segment(&mut self, kind: ProgramType, contents: &[u8]) {
        let (start, size, segment) = (self.add(contents), contents.len() as u64, self.segment(kind));
        (segment.offset, segment.address) = (Offset(start), Address(start));
        (segment.file_size, segment.memory_size) = (size, size);
    }

    /// Adds `count` headers for the same contents.
    pub fn add_sections(&mut self, like: &str, kind: SectionType, contents: &[u8], count: usize) {
        let (start, like) = (self.add(contents), *self.section(like));
        let section =
            Section { kind, offset: Offset(start), address: Address(start), size: contents.len() as u64, ..like };
        self.sections.extend(std::iter::repeat_n(section, count));
    }

    /// Points one dynamic tag at `contents`, and gives their size in another.
    pub fn set_table(&mut self, address: DynamicTag, size: DynamicTag, contents: &[u8]) {
        let start = self.add(contents);
        self.dynamic.extend([(address, start), (size, contents.len() as u64)]);
    }

    pub fn finish(mut self) -> Vec<u8> {
        let original = Elf::parse(BYTES).unwrap();
        if self.dynamic.len() != original.dynamic.len() {
            let entries = self.dynamic.iter().flat_map(|&(tag, value)| [tag.0 as u64, value]);
            self.replace_segment(abi::PT_DYNAMIC, &words(entries.chain([0, 0])));
        }
        let (size, first) = (self.next() - ADDED, *original.loads().next().unwrap());
        let (offset, address, flags) = (Offset(ADDED), Address(ADDED), abi::PF_R | abi::PF_X);
        if size > 0 {
            self.segments.push(Segment { offset, address, flags, file_size: size, memory_size: size, ..first });
            self.header.segments_offset = Offset(self.next());
        }
        let mut table = Vec::new();
        self.segments.iter().for_each(|segment| segment.write(&mut Format::LITTLE_64.writer(&mut table)));
        let start = self.header.segments_offset.0 as usize;
        self.bytes.splice(start..self.bytes.len().min(start + table.len()), table);

        self.header.segment_count = self.segments.len() as u16;
        self.header.section_count = u16::try_from(self.sections.len()).unwrap();
        self.header.sections_offset = Offset(if self.sections.is_empty() { 0 } else { self.next() });
        self.sections.iter().for_each(|section| section.write(&mut Format::LITTLE_64.writer(&mut self.bytes)));
        let mut header = Vec::new();
        self.header.write(&mut Format::LITTLE_64.writer(&mut header));
        self.bytes.splice(..header.len(), header);
        self.bytes
    }
}
