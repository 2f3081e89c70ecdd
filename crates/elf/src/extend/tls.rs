//! More thread-local storage for a library.
//!
//! A library's code and relocations count from the start of its block, so bytes added at the end move nothing. That
//! is not so in an x86-64 executable, which counts back from the end.

use object::elf as abi;

use super::Extension;
use super::segments::segment_at;
use crate::{Address, Error, FileKind, Segment};

#[derive(Clone, Copy)]
pub(super) struct Growth {
    /// The whole PT_TLS. Its offset is the input's.
    pub segment: Segment,
    /// Where the added part starts.
    pub added: Address,
}

impl Extension<'_> {
    /// Appends zeroed words to the library's thread-local block, and returns the first one's offset in it.
    pub fn add_tls_words(&mut self, count: u32) -> Result<u64, Error> {
        let elf = self.elf;
        if elf.kind() != FileKind::Library || self.is_loader {
            return Err(Error::Refused("thread-local storage can be added only to a shared library".into()));
        }
        let word = elf.format.word_size() as u64;
        let mut segment = match (self.tls, elf.segment(abi::PT_TLS)) {
            (Some(growth), _) => growth.segment,
            (None, Some(&segment)) => segment,
            // With no initial contents it takes no addresses, but tools expect it where a linker would put it.
            (None, None) => {
                let data = elf.loads().find(|load| load.is_writable());
                let data = data.ok_or_else(|| Error::Refused("the library has no writable segment".into()))?;
                segment_at(abi::PT_TLS, data.address, data.offset, 0)
            }
        };
        let start = Address(segment.end().0.next_multiple_of(word));
        let offset = start.0 - segment.address.0;
        segment.memory_size = offset + u64::from(count) * word;
        segment.align = segment.align.max(word);
        self.tls = Some(Growth { segment, added: self.tls.map_or(start, |growth| growth.added) });
        Ok(offset)
    }
}
