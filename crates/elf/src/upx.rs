//! Recognizes files that UPX has packed.
//!
//! UPX puts a signed header before the packed data: after the program headers of a program, and anywhere in a library.
//! It ends the file with a signed trailer, whose last word is the offset of that data. Others may append to the file.

use memchr::memmem;

use crate::format::clamped;
use crate::{Elf, abi};

const SIGNATURE: &[u8] = b"UPX!";
const TRAILER_SIZE: usize = 36;
/// How far the header's signature is before the packed data.
const SIGNATURE_TO_DATA: u32 = 8;

impl Elf<'_> {
    pub fn is_packed_by_upx(&self) -> bool {
        self.is_packed
    }

    pub(crate) fn recognize_upx(&mut self) {
        let is_whole = self.has_upx_trailer();
        // UPX leaves headers that describe the unpacked file, and that no loader reads.
        if is_whole {
            self.diagnostics.clear();
        }
        self.is_packed = is_whole || self.has_upx_header();
    }

    /// Of a program.
    fn has_upx_header(&self) -> bool {
        let after_segments = self.header.segments_offset.0.saturating_add(self.segments_size());
        let found = memmem::find(clamped(self.data, after_segments, 64), SIGNATURE);
        found.is_some_and(|distance| distance == 4 || self.sections.is_empty())
    }

    fn has_upx_trailer(&self) -> bool {
        let leads_to_header = |trailer: usize| {
            let word = *self.data.get(trailer + TRAILER_SIZE - 4..)?.first_chunk()?;
            let data = if self.format.big_endian { u32::from_be_bytes(word) } else { u32::from_le_bytes(word) };
            let signature = data.checked_sub(SIGNATURE_TO_DATA)? as usize;
            Some(self.data[..trailer].get(signature..)?.starts_with(SIGNATURE))
        };
        // A file with sound section headers is not searched, which would mean reading all of it.
        let may_be_packed = || self.sections.is_empty() || !self.diagnostics.is_empty() || self.has_upx_header();
        self.data.last_chunk::<TRAILER_SIZE>().is_some_and(|trailer| trailer.starts_with(SIGNATURE))
            || self.header.file_type != abi::ET_CORE
                && may_be_packed()
                && memmem::find_iter(self.data, SIGNATURE).any(|at| leads_to_header(at) == Some(true))
    }
}
