//! The layout of a `.bwprof` file. Integers are little-endian.
//!
//! ```text
//! header        HEADER_SIZE bytes
//! description   see `description`
//! functions     trace mode: the link-time address (u64) of each function id, from 1
//! keys          u64, written once: one per indirect site, then one per slot of the pair table
//! slabs         u64 counters: [edges] [2 per site] [1 per pair slot] [2 per traced function]
//! log           trace mode: see `trace`
//! ```
//!
//! Every run of a program maps the same file and counts in it. A count is the sum of one counter over all slabs.
//!
//! A site's first counter belongs to the target in the site's key, and its second counts targets that found no room.
//! Its other targets are in the pair table, whose hash and sizes belong to the format: readers check them. A traced
//! function's two counters hold the entries and the exits that found no room in the log.

use core::mem::offset_of;
use core::ops::Range;

use crate::Mode;
use crate::trace::CHUNK_SIZE;

pub const EXTENSION: &str = "bwprof";
pub const MAGIC: [u8; 6] = *b"BWPROF";
pub const VERSION: u16 = 1;
pub const HEADER_SIZE: usize = 256;
/// The header's bytes from here on change as programs run.
pub const TALLY_OFFSET: usize = offset_of!(Header, tally);
/// The last bytes of each slab, where the runtime notes which thread has it. Readers ignore them.
pub const SLAB_TRAILER_SIZE: u64 = 32;

/// The start of the file, field for field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Header {
    pub magic: [u8; 6],
    pub version: u16,
    /// The identity of the original program.
    pub program: [u8; 16],
    /// A hash of the description and the shape. Counters mean the same in two files only if this is equal.
    pub id: u64,
    /// ELF's `e_machine`.
    pub machine: u16,
    /// A [`Mode`].
    pub mode: u16,
    /// Keys, slabs and log start on multiples of this, the CPU's largest page size.
    pub alignment: u32,
    pub shape: Shape,
    pub description_size: u64,
    /// The link-time address that a [`Key`]'s offset counts from.
    pub code_start: u64,
    /// The program's file name, padded with zeros.
    pub name: [u8; 120],
    pub tally: Tally,
}

/// How many of each thing the program counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Shape {
    pub edges: u32,
    pub sites: u32,
    /// Slots of the pair table.
    pub pairs: u32,
    /// Traced functions.
    pub functions: u32,
}

/// What running programs change, each field atomically.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Tally {
    /// Start-ups. A fork is not one.
    pub runs: u64,
    /// Runs that reached the fini hook.
    pub finished: u64,
    /// Processes that could not keep their counts exact. Unless it is 0, every count is unknown.
    pub lost: u64,
    pub slabs: u64,
    /// Chunks of the log that threads have taken.
    pub chunks: u64,
    /// Runs that turned tracing off for some function or some time, or that sent events to a handler of their own.
    /// Unless it is 0, the trace lacks calls that nothing counted.
    pub steered: u64,
    /// Threads that have written to the log.
    pub threads: u64,
    pub unused: u64,
}

const _: () = assert!(size_of::<Header>() == HEADER_SIZE && TALLY_OFFSET == 192);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderError {
    NotAProfile,
    Version(u16),
    Damaged,
    Truncated { expected: u64 },
}

impl Header {
    /// A header for a file with one slab. The caller sets the fields that describe the program.
    pub fn new(mode: Mode, shape: Shape, alignment: u32, name: &str) -> Self {
        let mut padded = [0; 120];
        let name = &name.as_bytes()[..name.floor_char_boundary(padded.len())];
        padded[..name.len()].copy_from_slice(name);
        Self {
            magic: MAGIC,
            version: VERSION,
            program: [0; 16],
            id: 0,
            machine: 0,
            mode: mode as u16,
            alignment,
            shape,
            description_size: 0,
            code_start: 0,
            name: padded,
            tally: Tally { slabs: 1, ..Tally::default() },
        }
    }

    /// Reads the header of a whole file. Afterwards every range that its methods give lies inside `file`.
    pub fn parse(file: &[u8]) -> Result<Self, HeaderError> {
        if !file.starts_with(&MAGIC) {
            return Err(HeaderError::NotAProfile);
        }
        let bytes = file.first_chunk::<HEADER_SIZE>().ok_or(HeaderError::Truncated { expected: HEADER_SIZE as u64 })?;
        // SAFETY: the struct is integers without padding, so any bytes are a value.
        let header = unsafe { core::mem::transmute::<[u8; HEADER_SIZE], Self>(*bytes) };
        header.check(file.len() as u64).map(|()| header)
    }

    /// Whether this header can stand at the start of a file of `file_size` bytes.
    pub fn check(&self, file_size: u64) -> Result<(), HeaderError> {
        if self.version != VERSION {
            return Err(HeaderError::Version(self.version));
        }
        // With these bounds no offset overflows.
        let sound = self.mode <= Mode::Trace as u16
            && self.alignment.is_power_of_two()
            && self.alignment >= 8
            && self.description_size < 1 << 40
            && (1..1 << 24).contains(&self.tally.slabs)
            && self.tally.chunks < 1 << 40;
        match sound.then(|| self.file_size()) {
            None => Err(HeaderError::Damaged),
            Some(expected) if expected > file_size => Err(HeaderError::Truncated { expected }),
            Some(_) => Ok(()),
        }
    }

    pub fn to_bytes(&self) -> [u8; HEADER_SIZE] {
        // SAFETY: the struct is integers without padding.
        unsafe { core::mem::transmute(*self) }
    }

    pub fn mode(&self) -> Mode {
        [Mode::Edges, Mode::Calls].get(usize::from(self.mode)).copied().unwrap_or(Mode::Trace)
    }

    pub fn name(&self) -> &[u8] {
        self.name.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    pub fn description(&self) -> Range<u64> {
        span(HEADER_SIZE as u64, self.description_size)
    }

    pub fn functions(&self) -> Range<u64> {
        span(self.description().end.next_multiple_of(8), 8 * u64::from(self.shape.functions))
    }

    /// The sites' keys, followed by the pair table's.
    pub fn keys(&self) -> Range<u64> {
        span(self.align(self.functions().end), 8 * self.shape.keys())
    }

    /// The distance from one slab to the next.
    pub fn slab_size(&self) -> u64 {
        self.align(8 * self.shape.counters() + SLAB_TRAILER_SIZE)
    }

    /// The counters of one slab.
    pub fn slab(&self, index: u64) -> Range<u64> {
        span(self.align(self.keys().end) + index * self.slab_size(), 8 * self.shape.counters())
    }

    /// The chunks in use.
    pub fn log(&self) -> Range<u64> {
        span(self.slab(self.tally.slabs).start, self.tally.chunks * CHUNK_SIZE as u64)
    }

    /// The least size of the file. It may be longer.
    pub fn file_size(&self) -> u64 {
        self.log().end
    }

    fn align(&self, offset: u64) -> u64 {
        let mask = u64::from(self.alignment) - 1;
        (offset + mask) & !mask
    }
}

fn span(start: u64, size: u64) -> Range<u64> {
    start..start + size
}

/// Indices of counters within a slab. Edge `n` has index `n`.
impl Shape {
    /// The counter for the target in the site's key. The next one counts unattributed targets.
    pub fn site_counter(&self, site: u32) -> u64 {
        u64::from(self.edges) + 2 * u64::from(site)
    }

    pub fn pair_counter(&self, slot: u32) -> u64 {
        self.site_counter(self.sites) + u64::from(slot)
    }

    /// The counter for entries that the log lacks, of the function with id `index + 1`. The next one is for exits.
    pub fn missed_counter(&self, index: u32) -> u64 {
        self.pair_counter(self.pairs) + 2 * u64::from(index)
    }

    pub fn counters(&self) -> u64 {
        self.missed_counter(self.functions)
    }

    pub fn keys(&self) -> u64 {
        u64::from(self.sites) + u64::from(self.pairs)
    }
}

/// An indirect site with one of its targets. A free slot holds 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub site: u32,
    /// The target's distance from [`Header::code_start`], or `None` if it is outside this module's original code.
    pub offset: Option<u32>,
}

impl Key {
    pub fn encode(self) -> u64 {
        (u64::from(self.site) + 1) << 32 | u64::from(self.offset.unwrap_or(u32::MAX))
    }

    pub fn decode(word: u64) -> Option<Self> {
        let site = ((word >> 32) as u32).checked_sub(1)?;
        Some(Self { site, offset: Some(word as u32).filter(|&offset| offset != u32::MAX) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_reads_back_and_notices_truncation() {
        let mut header = Header::new(Mode::Calls, Shape { edges: 600, sites: 2, pairs: 16, functions: 0 }, 4096, "ls");
        header.description_size = 5;
        assert_eq!((header.keys(), header.slab(0).start, header.file_size()), (4096..4240, 8192, 16384));
        let mut file = [0; 16384];
        file[..HEADER_SIZE].copy_from_slice(&header.to_bytes());
        assert_eq!(&file[..8], b"BWPROF\x01\0");
        assert_eq!(Header::parse(&file), Ok(header));
        assert_eq!(Header::parse(&file[..16383]), Err(HeaderError::Truncated { expected: 16384 }));
    }
}
