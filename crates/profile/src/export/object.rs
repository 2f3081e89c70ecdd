//! Small ELF files that hold only sections.

use bolt_web_elf::abi::{self, SectionType};
use bolt_web_elf::{Address, Format, Header, Offset, Section};

pub const FORMAT: Format = Format::LITTLE_64;

pub fn add_string(strings: &mut Vec<u8>, text: &str) -> u32 {
    let offset = strings.len() as u32;
    strings.extend(text.bytes().chain([0]));
    offset
}

pub fn section(strings: &mut Vec<u8>, name: &str, kind: SectionType) -> Section<'static> {
    Section { name_offset: add_string(strings, name), kind, align: 8, ..Section::default() }
}

/// `like` gives the file's type, CPU and ABI flags. The first section holds the names of all.
pub fn assemble(like: &Header, sections: &[(Section<'_>, &[u8])]) -> Vec<u8> {
    let (mut body, mut table) = (Vec::new(), vec![0; FORMAT.section_size()]);
    let position = |body: &[u8]| Offset((FORMAT.header_size() + body.len()) as u64);
    for (section, contents) in sections {
        let size = if section.kind == abi::SHT_NOBITS { section.size } else { contents.len() as u64 };
        Section { offset: position(&body), size, ..*section }.write(&mut FORMAT.writer(&mut table));
        body.extend_from_slice(contents);
        body.resize(body.len().next_multiple_of(8), 0);
    }
    let header = Header {
        entry: Address(0),
        segments_offset: Offset(0),
        segment_entry_size: 0,
        segment_count: 0,
        sections_offset: position(&body),
        section_entry_size: FORMAT.section_size() as u16,
        section_count: sections.len() as u16 + 1,
        section_names_index: 1,
        ..*like
    };
    let mut file = Vec::new();
    header.write(&mut FORMAT.writer(&mut file));
    [file, body, table].concat()
}
