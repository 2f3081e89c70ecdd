//! Where a recording's bytes come from. It may be larger than memory, so it is read in pieces.

use std::io::{self, Read};

use crate::Error;

pub trait Source {
    /// Appends `size` bytes from `offset` on, or as many as there are.
    fn append(&mut self, offset: u64, size: usize, out: &mut Vec<u8>) -> Result<(), Error>;
}

impl Source for &[u8] {
    fn append(&mut self, offset: u64, size: usize, out: &mut Vec<u8>) -> Result<(), Error> {
        let rest = usize::try_from(offset).ok().and_then(|offset| self.get(offset..)).unwrap_or_default();
        out.extend_from_slice(&rest[..size.min(rest.len())]);
        Ok(())
    }
}

/// A pipe, which can only go forward. That does for all that `perf record` writes.
pub struct Stream<R> {
    reader: R,
    position: u64,
}

impl<R> Stream<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, position: 0 }
    }
}

impl<R: Read> Source for Stream<R> {
    fn append(&mut self, offset: u64, size: usize, out: &mut Vec<u8>) -> Result<(), Error> {
        let gap = offset.checked_sub(self.position);
        let gap = gap.ok_or_else(|| Error::Unreadable("its parts are out of order: save it to a file first".into()))?;
        let failed = |error: io::Error| Error::Unreadable(error.to_string());
        self.position += io::copy(&mut self.reader.by_ref().take(gap), &mut io::sink()).map_err(failed)?;
        self.position += self.reader.by_ref().take(size as u64).read_to_end(out).map_err(failed)? as u64;
        Ok(())
    }
}
