//! A file that programs count in, of any version. A running program may change it while it is read.

use std::hint::black_box;
use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

use bolt_web_format::file::{HEADER_SIZE, Header, HeaderError, MAGIC};
use bolt_web_format::trace::CHUNK_SIZE;

use super::version1;
use crate::damage::is_blank;
use crate::{Error, Identity};

const WRONG_CHECKSUM: Error = Error::Damaged("its header or its description of the program fails the checksum");

/// Its header, description and function table have been checked.
pub(crate) struct Stored<'a> {
    /// As it was when the file was opened, and in today's form. Only `layout` says where things lie.
    pub header: Header,
    pub layout: Layout,
    pub bytes: &'a [u8],
    /// Whether the run that it records is known not to have been over.
    pub is_running: bool,
}

#[derive(Clone)]
pub(crate) struct Layout {
    pub description: Range<u64>,
    pub functions: Range<u64>,
    pub keys: Range<u64>,
    pub modules: Range<u64>,
    pub first_slab: Range<u64>,
    pub slab_size: u64,
    pub log: Range<u64>,
    /// How far the file is searched for counts that its header does not own up to. A large hole may follow.
    pub horizon: u64,
}

impl Layout {
    pub fn of(header: &Header) -> Self {
        Self {
            description: header.description(),
            functions: header.functions(),
            keys: header.keys(),
            modules: header.modules(),
            first_slab: header.slab(0),
            slab_size: header.slab_size(),
            log: header.log(),
            horizon: header.file_size() + header.slab_size() + 16 * CHUNK_SIZE as u64,
        }
    }
}

/// The header at the start of `file`, which may be cut short anywhere after it.
pub(crate) fn head(file: &[u8]) -> Result<(Header, Layout), Error> {
    if version1::is_profile(file) {
        return version1::head(file);
    }
    let truncated = HeaderError::Truncated { expected: HEADER_SIZE as u64 };
    let bytes =
        if file.starts_with(&MAGIC) { file.first_chunk().ok_or(truncated) } else { Err(HeaderError::NotAProfile) };
    let header = header_from(*bytes.map_err(|error| Error::in_header(error, file))?);
    header.check(u64::MAX).map_err(|error| Error::in_header(error, file))?;
    if header.checksum != header.expected_checksum() {
        return Err(WRONG_CHECKSUM);
    }
    Ok((header, Layout::of(&header)))
}

pub(crate) fn header_from(bytes: [u8; HEADER_SIZE]) -> Header {
    // SAFETY: the struct is integers without padding, so any bytes are a value.
    unsafe { std::mem::transmute(bytes) }
}

impl<'a> Stored<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let (header, layout) = head(bytes)?;
        if layout.log.end > bytes.len() as u64 {
            return Err(Error::Truncated { found: bytes.len() as u64, expected: layout.log.end });
        }
        let mut stored = Self { header, layout, bytes, is_running: false };
        let Layout { description, functions, .. } = stored.layout.clone();
        let padding = stored.part(description.end..functions.start);
        stored.header.id = header.expected_id(stored.part(description), stored.part(functions));
        let is_right =
            if stored.is_version_1() { version1::has_right_id(bytes) } else { stored.header.id == header.id };
        if is_right && is_blank(padding) { Ok(stored) } else { Err(WRONG_CHECKSUM) }
    }

    pub fn is_version_1(&self) -> bool {
        version1::is_profile(self.bytes)
    }

    /// What follows the last slab or chunk, up to the horizon.
    pub fn beyond(&self) -> &'a [u8] {
        self.part(self.layout.log.end..self.layout.horizon.min(self.bytes.len() as u64))
    }

    /// A copy without the unused room. Counts that strayed into that room stay, so that readers still notice them.
    pub fn trimmed(&self) -> Vec<u8> {
        let strays = self.beyond().iter().rposition(|&byte| byte != 0).filter(|_| !self.has_grown());
        let mut copy = self.part(0..self.layout.log.end + strays.map_or(0, |last| last as u64 + 1)).to_vec();
        // A running program may have raised the figures that give the file's size.
        if self.is_version_1() {
            version1::set_tally(&mut copy, &self.header);
        } else {
            copy[..HEADER_SIZE].copy_from_slice(&self.header.to_bytes());
        }
        copy
    }

    pub fn header_now(&self) -> Option<Header> {
        fence(Ordering::Acquire);
        head(black_box(self.bytes)).ok().map(|(header, _)| header)
    }

    /// Whether a running program has taken a slab or a chunk since the header was read.
    pub fn has_grown(&self) -> bool {
        let size = |header: Header| (header.tally.slabs, header.tally.chunks);
        self.header_now().map(size) != Some(size(self.header))
    }

    pub fn part(&self, range: Range<u64>) -> &'a [u8] {
        &self.bytes[range.start as usize..range.end as usize]
    }

    pub fn words(&self, range: Range<u64>) -> impl Iterator<Item = u64> + use<'a> {
        self.part(range).as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
    }

    pub fn log(&self) -> &'a [u8] {
        self.part(self.layout.log.clone())
    }

    pub fn functions(&self) -> impl Iterator<Item = u64> + use<'a> {
        self.words(self.layout.functions.clone())
    }

    pub fn slab(&self, index: u64) -> impl Iterator<Item = u64> + use<'a> {
        let (first, distance) = (&self.layout.first_slab, index * self.layout.slab_size);
        let range = first.start + distance..first.end + distance;
        let (flags, words) = if self.header.counter_size() == 1 { (range, 0..0) } else { (0..0, range) };
        self.part(flags).iter().map(|&flag| flag.into()).chain(self.words(words))
    }

    pub fn counters(&self) -> Vec<u64> {
        let mut counters: Vec<u64> = self.slab(0).collect();
        (1..self.header.tally.slabs).for_each(|slab| add_all(&mut counters, self.slab(slab)));
        counters
    }

    /// A running program sets a key before it counts under it. So the keys are read last, and no count lacks its key.
    pub fn counters_and_keys(&self) -> (Vec<u64>, Vec<u64>) {
        let counters = self.counters();
        fence(Ordering::Acquire);
        (counters, self.words(self.layout.keys.clone()).collect())
    }

    /// The other modules that keys name. Likewise, they are read after the keys.
    pub fn modules(&self) -> Vec<Identity> {
        fence(Ordering::Acquire);
        self.part(self.layout.modules.clone()).as_chunks().0.to_vec()
    }
}

pub(crate) fn add_all(sums: &mut [u64], counts: impl IntoIterator<Item = u64>) {
    for (sum, count) in sums.iter_mut().zip(counts) {
        *sum = sum.saturating_add(count);
    }
}
