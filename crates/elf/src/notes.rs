//! Notes: small records, each with an owner and a type.

use object::elf::{self as abi, NoteType};

use crate::format::clamped;
use crate::{Elf, Offset};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Note<'a> {
    /// The owner, without its NUL.
    pub name: &'a [u8],
    pub kind: NoteType,
    pub contents: &'a [u8],
    /// Where `contents` is stored.
    pub offset: Offset,
}

impl<'a> Elf<'a> {
    /// The notes of all note sections and segments, each once, in file order.
    pub fn notes(&self) -> Vec<Note<'a>> {
        let sections = self.sections.iter().filter(|section| section.kind == abi::SHT_NOTE);
        let segments = self.segments.iter().filter(|segment| segment.kind == abi::PT_NOTE);
        let mut areas: Vec<(Offset, u64, u64)> =
            sections.map(|section| (section.offset, section.size, section.align)).collect();
        areas.extend(segments.map(|segment| (segment.offset, segment.file_size, segment.align)));
        areas.sort_by_key(|&(offset, ..)| offset);

        let mut notes = Vec::new();
        let mut read_up_to = 0;
        for (offset, size, align) in areas.into_iter().filter(|(offset, ..)| offset.0 < self.data.len() as u64) {
            let area = clamped(self.data, offset.0, size);
            let mut position = u64::saturating_sub(read_up_to, offset.0);
            while let Some((note, next)) = self.note_at(area, position, if align == 8 { 8 } else { 4 }) {
                notes.push(Note { offset: Offset(offset.0 + note.offset.0), ..note });
                position = next;
                read_up_to = offset.0 + next;
            }
        }
        notes
    }

    pub fn build_id_note(&self) -> Option<Note<'a>> {
        self.notes().into_iter().find(|note| note.name == abi::ELF_NOTE_GNU && note.kind == abi::NT_GNU_BUILD_ID)
    }

    pub fn build_id(&self) -> Option<&'a [u8]> {
        self.build_id_note().map(|note| note.contents)
    }

    /// The note at `position`, with its offset counted from the area's start, and the next one's position.
    fn note_at(&self, area: &'a [u8], position: u64, align: u64) -> Option<(Note<'a>, u64)> {
        let mut reader = self.format.reader(clamped(area, position, u64::MAX));
        let (name_size, size, kind) = (u64::from(reader.u32()?), u64::from(reader.u32()?), NoteType(reader.u32()?));
        let name = reader.bytes(name_size)?.split(|&byte| byte == 0).next()?;
        let start = position + (12 + name_size).next_multiple_of(align);
        let contents = self.format.reader(clamped(area, start, size)).bytes(size)?;
        Some((Note { name, kind, contents, offset: Offset(start) }, start + size.next_multiple_of(align)))
    }
}
