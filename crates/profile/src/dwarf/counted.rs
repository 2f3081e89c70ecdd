//! A reader that counts what gimli reads through it, whether or not that ends in an error.

use std::borrow::Cow;
use std::cell::Cell;
use std::ffi::CStr;

use gimli::{EndianSlice, Reader, ReaderOffsetId, Result, RunTimeEndian};

/// A search for a string's end passes this many bytes in the time that it takes to parse one.
const SEARCH_SPEED: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(super) struct Counted<'a> {
    pub bytes: EndianSlice<'a, RunTimeEndian>,
    pub count: &'a Cell<u64>,
}

impl Counted<'_> {
    #[inline]
    fn add(&self, steps: usize) {
        self.count.set(self.count.get() + steps as u64);
    }
}

impl Reader for Counted<'_> {
    type Endian = RunTimeEndian;
    type Offset = usize;

    #[inline]
    fn read_slice(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.add(buffer.len());
        self.bytes.read_slice(buffer)
    }

    fn find(&self, byte: u8) -> Result<usize> {
        let found = match CStr::from_bytes_until_nul(&self.bytes) {
            Ok(string) if byte == 0 => Ok(string.count_bytes()),
            _ => Reader::find(&self.bytes, byte),
        };
        self.add(1 + found.unwrap_or(self.len()) / SEARCH_SPEED);
        found
    }

    #[inline]
    fn endian(&self) -> RunTimeEndian {
        self.bytes.endian()
    }

    #[inline]
    fn len(&self) -> usize {
        self.bytes.len()
    }

    fn empty(&mut self) {
        self.bytes.empty();
    }

    fn truncate(&mut self, length: usize) -> Result<()> {
        self.bytes.truncate(length)
    }

    #[inline]
    fn offset_from(&self, base: &Self) -> usize {
        self.bytes.offset_from(base.bytes)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        self.bytes.offset_id()
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        self.bytes.lookup_offset_id(id)
    }

    #[inline]
    fn skip(&mut self, length: usize) -> Result<()> {
        self.bytes.skip(length)
    }

    #[inline]
    fn split(&mut self, length: usize) -> Result<Self> {
        Ok(Self { bytes: self.bytes.split(length)?, ..*self })
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        self.bytes.to_slice()
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        Reader::to_string(&self.bytes)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Reader::to_string_lossy(&self.bytes)
    }
}
