//! A separate debug file for the output, in the shape that `objcopy --only-keep-debug` gives one.
//!
//! It has the output's headers with none of the loaded contents, but for the notes, and then the debug sections and
//! the symbols. Debuggers match the two files by build id, or by the output's `.gnu_debuglink`, which holds the debug
//! file's name and checksum. So the output is hashed for its id first, and gets the checksum last.

use std::borrow::Cow;

use object::elf as abi;

use super::output::{add_sections, put_pieces};
use super::sections::{OutputSection, Sections};
use super::{Extension, Unloaded};
use crate::{Elf, Error, Header, Offset, Section, Segment};

const LINK: &str = ".gnu_debuglink";

/// The input's separate debug file, or its unstripped twin.
#[derive(Clone, Copy)]
pub struct DebugFile<'a> {
    pub elf: &'a Elf<'a>,
    /// The file name that the output's will have.
    pub new_name: &'a [u8],
}

impl<'a> Extension<'a> {
    /// Has a debug file written, with the symbols of `old`. The input must have section headers.
    pub fn add_debug_file(&mut self, old: DebugFile<'a>) {
        let mut link = old.new_name.to_vec();
        link.resize((link.len() + 1).next_multiple_of(4) + 4, 0);
        self.unloaded.set(LINK, link);
        self.debug_file = Some((old, Unloaded::default()));
    }

    /// The input's debug file, and the sections that the output's is to have: those that are set or kept.
    pub fn debug_file(&mut self) -> Option<(&'a Elf<'a>, &mut Unloaded)> {
        self.debug_file.as_mut().map(|(old, sections)| (old.elf, sections))
    }

    /// The debug file's sections, numbered as those of the output are. The notes have no contents yet.
    pub(super) fn debug_sections(&mut self, output: &Sections<'a>) -> Result<Option<Sections<'a>>, Error> {
        let Some((DebugFile { elf: old, .. }, mut unloaded)) = self.debug_file.take() else { return Ok(None) };
        let mut sections = output.without_contents();
        for section in old.sections.iter().filter(|section| !section.is_allocated() && unloaded.has(section)) {
            let header = Section { link: 0, info: 0, ..*section };
            let chunks = Some(vec![old.section_bytes(section).into()]);
            sections.list.push(OutputSection { header, chunks, new_name: Some(section.name.into()) });
        }
        unloaded.store(&mut sections.list, self.elf.format);
        self.write_debug_symbols(&mut sections, old)?;
        sections.names = sections.list.len() as u32;
        let mut names = OutputSection::unloaded(".shstrtab", abi::SHT_STRTAB, 1);
        names.append(vec![0]);
        sections.list.push(names);
        sections.store_names()?;
        Ok(Some(sections))
    }

    /// `file` is the output, which is finished but for its link's checksum.
    pub(super) fn write_debug_file(&self, mut sections: Sections<'a>, file: &mut [u8]) -> Result<Vec<u8>, Error> {
        let (output, format) = (Elf::parse(file)?, self.elf.format);
        for (section, full) in sections
            .list
            .iter_mut()
            .zip(&output.sections)
            .filter(|it| it.0.header.kind == abi::SHT_NOTE && it.0.header.is_allocated())
        {
            section.set_contents(output.section_bytes(full).to_vec().into());
        }
        let segments_offset = Offset(format.header_size() as u64);
        let headers_end = segments_offset.0 + output.segments_size();
        let mut header = Header { segments_offset, ..output.header };
        let end = sections.place(&mut header, headers_end, |free, _| free.next_multiple_of(8), format);

        let mut headers = Vec::new();
        header.write(&mut format.writer(&mut headers));
        output
            .segments
            .iter()
            .for_each(|full| emptied(full, headers_end, &sections).write(&mut format.writer(&mut headers)));
        let mut pieces = vec![(0, Cow::Owned(headers))];
        add_sections(&mut pieces, sections, header.sections_offset, format);
        let mut debug_file = self.allocate(end)?;
        put_pieces(&mut debug_file, pieces)?;

        if let Some(link) = output.section_named(LINK).filter(|link| !link.is_allocated()) {
            let (end, mut checksum) = ((link.offset.0 + link.size) as usize, Vec::new());
            format.writer(&mut checksum).u32(crc32fast::hash(&debug_file));
            file[end - checksum.len()..end].copy_from_slice(&checksum);
        }
        Ok(debug_file)
    }
}

/// A program header of the output, as the debug file has it.
fn emptied(full: &Segment, headers_end: u64, sections: &Sections<'_>) -> Segment {
    let headers = sections.list.iter().map(|section| &section.header);
    let mut notes = headers.filter(|it| it.kind == abi::SHT_NOTE && it.is_allocated() && it.address == full.address);
    let first = matches!(full.kind, abi::PT_NOTE | abi::PT_GNU_PROPERTY).then(|| notes.next()).flatten();
    let file_size = headers_end.saturating_sub(full.offset.0).min(full.file_size);
    first.map_or(Segment { file_size, ..*full }, |first| Segment { offset: first.offset, ..*full })
}
