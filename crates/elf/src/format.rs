//! A file's class and byte order, and the reading and writing of numbers in them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub is_64: bool,
    pub big_endian: bool,
}

impl Format {
    pub const LITTLE_64: Format = Format { is_64: true, big_endian: false };

    /// The size of a pointer, in bytes.
    pub fn word_size(self) -> usize {
        self.by_class(4, 8)
    }

    pub fn header_size(self) -> usize {
        self.by_class(52, 64)
    }

    pub fn segment_size(self) -> usize {
        self.by_class(32, 56)
    }

    pub fn section_size(self) -> usize {
        self.by_class(40, 64)
    }

    pub fn symbol_size(self) -> usize {
        self.by_class(16, 24)
    }

    /// Drops what a word cannot hold.
    pub fn wrap(self, value: u64) -> u64 {
        value & self.by_class(u32::MAX.into(), u64::MAX)
    }

    /// Reads a word as two's complement.
    pub fn signed(self, word: u64) -> i64 {
        self.by_class((word as i32).into(), word as i64)
    }

    pub(crate) fn by_class<T>(self, for_32: T, for_64: T) -> T {
        if self.is_64 { for_64 } else { for_32 }
    }

    pub fn reader(self, bytes: &[u8]) -> Reader<'_> {
        Reader { format: self, rest: bytes }
    }

    /// A writer that appends to `bytes`.
    pub fn writer(self, bytes: &mut Vec<u8>) -> Writer<'_> {
        Writer { format: self, bytes }
    }

    /// Fills `field`, of at most 8 bytes, with the low part of `value`.
    pub fn store(self, field: &mut [u8], value: u64) {
        field.copy_from_slice(&value.to_le_bytes()[..field.len()]);
        if self.big_endian {
            field.reverse();
        }
    }
}

/// Reads numbers one after another. `None` means that the bytes ran out.
#[derive(Clone, Debug)]
pub struct Reader<'a> {
    pub format: Format,
    pub rest: &'a [u8],
}

macro_rules! readers {
    ($($type:ident),*) => {$(
        #[inline]
        pub fn $type(&mut self) -> Option<$type> {
            let (bytes, rest) = self.rest.split_first_chunk()?;
            self.rest = rest;
            Some(if self.format.big_endian { $type::from_be_bytes(*bytes) } else { $type::from_le_bytes(*bytes) })
        }
    )*};
}

impl<'a> Reader<'a> {
    readers!(u8, u16, u32, u64);

    #[inline]
    pub fn word(&mut self) -> Option<u64> {
        if self.format.is_64 { self.u64() } else { self.u32().map(u64::from) }
    }

    pub fn bytes(&mut self, count: u64) -> Option<&'a [u8]> {
        let (bytes, rest) = self.rest.split_at_checked(usize::try_from(count).ok()?)?;
        self.rest = rest;
        Some(bytes)
    }
}

/// Appends numbers to a buffer.
pub struct Writer<'a> {
    pub format: Format,
    pub bytes: &'a mut Vec<u8>,
}

macro_rules! writers {
    ($($type:ident),*) => {$(
        #[inline]
        pub fn $type(&mut self, value: $type) -> &mut Self {
            self.bytes.extend_from_slice(&if self.format.big_endian { value.to_be_bytes() } else { value.to_le_bytes() });
            self
        }
    )*};
}

impl Writer<'_> {
    writers!(u8, u16, u32, u64);

    #[inline]
    pub fn word(&mut self, value: u64) -> &mut Self {
        if self.format.is_64 { self.u64(value) } else { self.u32(value as u32) }
    }
}

/// As much of `size` bytes at `start` as `data` has.
pub(crate) fn clamped(data: &[u8], start: u64, size: u64) -> &[u8] {
    let clamp = |position: u64| position.min(data.len() as u64) as usize;
    &data[clamp(start)..clamp(start.saturating_add(size))]
}

/// The NUL-terminated string at `start`.
pub(crate) fn string_at(table: &[u8], start: u64) -> Option<&[u8]> {
    let rest = table.get(usize::try_from(start).ok()?..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}

/// A table of strings up to its last NUL, so that no look-up searches an unterminated tail in vain.
pub(crate) fn terminated(table: &[u8]) -> &[u8] {
    &table[..memchr::memrchr(0, table).map_or(0, |last| last + 1)]
}
