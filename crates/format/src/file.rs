//! The layout of the `.bwprof` file that running programs count in. Integers are little-endian.
//!
//! ```text
//! header        HEADER_SIZE bytes
//! description   see `description`
//! functions     trace mode: the link-time address (u64) of each function id, from 1
//! claims        CLAIMS_SIZE bytes, in which the runtime notes who has each slab; readers ignore them
//! keys          u64, written once: one per indirect site, then one per slot of the pair table
//! modules       if there are sites: the identities of the other modules that keys name, each written once
//! slabs         u64 counters: [edges] [2 per site] [1 per pair slot] [2 per traced function]; in coverage mode, u8 flags
//! log           trace mode: see `trace`
//! room          a hole, which more slabs or more of the log may fill
//! ```
//!
//! Every run of a program maps the same file and counts in it. A count is the sum of one counter over all slabs.
//!
//! A site's first counter belongs to the target in the site's key, and its second counts targets that found no room.
//! Its other targets are in the pair table, in whichever slots the runtime picks. A traced function's two counters hold
//! the entries and the exits that found no room in the log.

use core::mem::offset_of;
use core::ops::Range;

use crate::Mode;
use crate::trace::CHUNK_SIZE;

pub const EXTENSION: &str = "bwprof";
pub const MAGIC: [u8; 6] = *b"BWPROF";
pub const VERSION: u16 = 2;
pub const HEADER_SIZE: usize = 512;
/// The header's bytes before this are the same in every profile of one instrumented file.
pub const TALLY_OFFSET: usize = offset_of!(Header, tally);
pub const CLAIMS_SIZE: u64 = 1024;
/// How many other modules, and how many sites, a [`Key`] can name.
pub const MOST_MODULES: u8 = u8::MAX;
pub const MOST_SITES: u32 = (1 << 23) - 1;

/// The start of the file, field for field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Header {
    pub magic: [u8; 6],
    pub version: u16,
    /// The identity of the original program.
    pub program: [u8; 16],
    /// See [`Header::expected_id`]. Counters mean the same in two files only if this is equal.
    pub id: u64,
    /// ELF's `e_machine`.
    pub machine: u16,
    /// A [`Mode`].
    pub mode: u16,
    /// Claims, slabs and log start on multiples of this, the CPU's largest page size.
    pub alignment: u32,
    pub shape: Shape,
    pub description_size: u64,
    /// The link-time address that a [`Key`]'s offset counts from.
    pub code_start: u64,
    /// The program's file name, padded with zeros.
    pub name: [u8; 120],
    /// See [`Header::expected_checksum`].
    pub checksum: u64,
    pub tally: Tally,
    /// Random, and chosen when the file is made. Files with the same value are copies, perhaps from different moments.
    pub recording: [u8; 16],
    pub history: History,
    pub unused: [u8; 40],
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
    /// How many chunks of the log are known to have disk blocks. Readers ignore it.
    pub reserved_chunks: u64,
}

/// A random mark, never 0, for each of the latest runs and for runs 1, 2, 4, 8 and so on.
///
/// If a profile is copied and programs go on counting in both files, neither is an earlier state of the other. Then
/// they have different marks for the same run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C)]
pub struct History {
    /// Run `n` has index `n % 16`.
    pub latest: [u32; 16],
    /// Run `1 << n` has index `n`.
    pub milestones: [u32; 32],
}

impl History {
    /// A run is counted before it leaves its mark. So the low byte tells that from the mark which it replaces.
    pub fn mark(run: u64, random: u32) -> u32 {
        (random | 0x100) & !0xff | u32::from((run / 16) as u8)
    }

    pub fn is_mark_of(run: u64, mark: u32) -> bool {
        mark == Self::mark(run, mark)
    }
}

const _: () = assert!(size_of::<Header>() == HEADER_SIZE && TALLY_OFFSET == 200);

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
            checksum: 0,
            tally: Tally { slabs: 1, ..Tally::default() },
            recording: [0; _],
            history: History { latest: [0; _], milestones: [0; _] },
            unused: [0; _],
        }
    }

    /// A hash of all that gives the counters their meaning. The name is left out, so that the profiles of renamed
    /// copies add up, and so are the alignment and the pair table's size, which only say where things lie.
    #[cfg(feature = "alloc")]
    pub fn expected_id(&self, description: &[u8], functions: &[u8]) -> u64 {
        let meaning = Self { id: 0, alignment: 0, shape: Shape { pairs: 0, ..self.shape }, ..*self };
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        [&meaning.to_bytes()[..offset_of!(Self, name)], description, functions].iter().for_each(|it| hasher.update(it));
        hasher.digest()
    }

    /// A hash of the fields before it.
    #[cfg(feature = "alloc")]
    pub fn expected_checksum(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.to_bytes()[..offset_of!(Self, checksum)])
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
        let sound = self.mode <= Mode::Coverage as u16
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
        [Mode::Edges, Mode::Calls, Mode::Trace].get(usize::from(self.mode)).copied().unwrap_or(Mode::Coverage)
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

    pub fn claims(&self) -> Range<u64> {
        span(self.align(self.functions().end), CLAIMS_SIZE)
    }

    /// The sites' keys, followed by the pair table's.
    pub fn keys(&self) -> Range<u64> {
        span(self.claims().end, 8 * self.shape.keys())
    }

    /// 16 bytes for each number, all zeros while it is free. Number 0 names no module, and its bytes are the runtime's.
    pub fn modules(&self) -> Range<u64> {
        span(self.keys().end, if self.shape.sites == 0 { 0 } else { 16 * (u64::from(MOST_MODULES) + 1) })
    }

    /// In coverage mode a counter is a flag.
    pub fn counter_size(&self) -> u64 {
        if self.mode() == Mode::Coverage { 1 } else { 8 }
    }

    /// The distance from one slab to the next.
    pub fn slab_size(&self) -> u64 {
        self.align(self.counter_size() * self.shape.counters().max(1))
    }

    /// The counters of one slab.
    pub fn slab(&self, index: u64) -> Range<u64> {
        span(self.align(self.modules().end) + index * self.slab_size(), self.counter_size() * self.shape.counters())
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub site: u32,
    /// The number in [`Header::modules`] of the other module that holds the target, or 0.
    pub module: u8,
    /// With a module, the target's link-time address there. Otherwise its distance from [`Header::code_start`], or `None`
    /// if it is outside this module's original code.
    pub offset: Option<u32>,
    /// The target was found out afterwards, as the call made the loader bind a PLT slot. So these transfers are among
    /// the site's unattributed ones too.
    pub is_late: bool,
}

impl Key {
    pub fn encode(self) -> u64 {
        let high = u64::from(self.module) << 24 | u64::from(self.is_late) << 23 | (u64::from(self.site) + 1);
        high << 32 | u64::from(self.offset.unwrap_or(u32::MAX))
    }

    pub fn decode(word: u64) -> Option<Self> {
        let site = ((word >> 32) as u32 & MOST_SITES).checked_sub(1)?;
        let offset = Some(word as u32).filter(|&offset| offset != u32::MAX);
        Some(Self { site, module: (word >> 56) as u8, offset, is_late: word >> 55 & 1 != 0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_reads_back_and_notices_truncation() {
        let mut header = Header::new(Mode::Calls, Shape { edges: 600, sites: 2, pairs: 16, functions: 0 }, 4096, "ls");
        header.description_size = 5;
        assert_eq!((header.keys(), header.slab(0).start, header.file_size()), (5120..5264, 12288, 20480));
        let mut file = [0; 20480];
        file[..HEADER_SIZE].copy_from_slice(&header.to_bytes());
        assert_eq!(&file[..8], b"BWPROF\x02\0");
        assert_eq!(Header::parse(&file), Ok(header));
        assert_eq!(Header::parse(&file[..20479]), Err(HeaderError::Truncated { expected: 20480 }));
    }
}
