//! The note in which `patchelf --build-resolution-cache` records where each library was found.
//!
//! NixOS's loader trusts it, and would go on loading the old libraries after an edit.

use object::elf as abi;

use crate::{Elf, Section, Segment};

const SECTION: &str = ".note.nixos.ldcache";

/// A copy of the file in which that note is blank and no header names it. `None` if there is no such note.
pub(super) fn without_cache(elf: &Elf<'_>) -> Option<Vec<u8>> {
    let note = elf.section_named(SECTION).filter(|_| elf.diagnostics.is_empty())?;
    let mut file = elf.data.to_vec();
    let mut put = |offset: u64, bytes: &[u8]| {
        file.get_mut(offset as usize..)?.get_mut(..bytes.len()).map(|place| place.copy_from_slice(bytes))
    };
    put(note.offset.0, &vec![0; elf.section_bytes(note).len()])?;
    let mut bytes = Vec::new();
    Section { name_offset: 0, kind: abi::SHT_PROGBITS, ..*note }.write(&mut elf.format.writer(&mut bytes));
    put(elf.header.sections_offset.0 + u64::from(note.index) * bytes.len() as u64, &bytes)?;
    let is_its = |it: &Segment| (it.kind, it.offset, it.file_size) == (abi::PT_NOTE, note.offset, note.size);
    if let Some(index) = elf.segments.iter().position(is_its) {
        let size = elf.format.segment_size();
        put(elf.header.segments_offset.0 + (index * size) as u64, &vec![0; size])?;
    }
    Some(file)
}
