//! Data that was appended to a program, which reads it from its own file.
//!
//! Nothing in the file says how the program finds it, and there are three ways:
//!
//! - by its offset from the start, as .NET's single-file programs and SBCL's images do;
//! - by its distance from the end of the file, as self-extracting archives do;
//! - by working out from the headers where the ELF image ends, as AppImages do.
//!
//! Once the image grows, no one place suits all three. So the payload is stored twice:
//!
//! ```text
//! input    image | payload
//! output   image | payload | what is new | section headers | payload
//! ```

use crate::Elf;

/// A program may map its payload, so the second copy lies as the first does within the largest page.
const ALIGNMENT: u64 = 0x10000;

impl<'a> Elf<'a> {
    /// What follows the ELF image.
    pub fn payload(&self) -> &'a [u8] {
        &self.data[self.image_end().0 as usize..]
    }

    /// Where an output's `size` bytes of section headers go, at `free` or later, for the payload to follow them.
    pub(crate) fn place_last_table(&self, free: u64, size: u64) -> u64 {
        let gap = if self.payload().is_empty() { 0 } else { self.image_end().0.wrapping_sub(free + size) % ALIGNMENT };
        (free + gap).next_multiple_of(self.format.word_size() as u64)
    }
}
