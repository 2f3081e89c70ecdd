//! Reads the recordings of `perf record`.
//!
//! A recording is a list of records. Some say that a process has mapped a file, forked or called `exec`. The samples say
//! where a process was, by its own addresses, and may add its call chain and the last branches that it took. Reading
//! replays the first kind in order of time, to turn each address into a [`Spot`]: a file, and an offset in it. That needs
//! none of the files, and holds wherever they were loaded and however they were linked.
//!
//! The format is in Linux's `tools/perf/Documentation/perf.data-file-format.txt`, and the records in `perf_event_open(2)`.
//! `linux-perf-event-reader`, the lower half of `linux-perf-data`, parses attributes and records. The upper half cannot read
//! a recording that was cut short, or without C one that is compressed, so the container is read here.

mod container;
mod events;
mod processes;
mod replay;
mod rounds;
mod sample;
mod source;
mod summary;
mod zstd;

pub use source::{Reading, Step};
pub use summary::needs_reading;

use crate::Error;

/// What a recording holds. Its size follows the number of distinct stacks and branches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PerfData {
    pub images: Vec<Image>,
    /// Those that have samples.
    pub events: Vec<Event>,
    /// How many records the kernel dropped, because perf did not keep up.
    pub lost: u64,
    pub is_cut_short: bool,
    /// Tells a copy from another recording.
    pub digest: u128,
}

/// Something that holds code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub kind: ImageKind,
    /// For anything but a file, a name in brackets.
    pub path: String,
    /// The first 20 bytes of each build id that perf noted for it.
    pub build_ids: Vec<Vec<u8>>,
    /// False if it has no build id, or if several files had its path and perf did not say which had which.
    pub is_identified: bool,
    /// The first and last offsets of the parts of the file that were mapped as code.
    pub mapped: std::collections::BTreeSet<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ImageKind {
    File,
    /// The kernel, its vDSO, or a virtual machine.
    System,
    /// Memory that is no file's, such as a JIT compiler fills.
    Generated,
    /// The recording has no mapping for the address.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Spot {
    /// An index of [`PerfData::images`].
    pub image: u32,
    /// Zero, unless the image is a file.
    pub offset: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Event {
    /// What was sampled, such as `cycles`, without modifiers.
    pub name: String,
    /// The stacks, as a tree. A caller comes before its callees.
    pub frames: Vec<StackFrame>,
    /// Taken branches, from and to, with how many records show each.
    pub branches: Vec<(Spot, Spot, u64)>,
    /// Code that ran straight from one branch's target to the next taken branch.
    pub stretches: Vec<(Spot, Spot, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackFrame {
    /// An index of [`Event::frames`].
    pub caller: Option<u32>,
    /// The sampled instruction, or in a caller a byte of its call.
    pub spot: Spot,
    /// Those whose stack ends here.
    pub samples: u64,
}

impl Event {
    /// Whether its samples come with the passing of time on a CPU, or nearly so.
    pub fn measures_time(name: &str) -> bool {
        ["cycles", "cpu-cycles", "ref-cycles", "cpu-clock", "task-clock"].contains(&name)
    }
}

/// Needs the first 8 bytes.
pub fn is_perf_data(start: &[u8]) -> bool {
    start.starts_with(b"PERFILE2")
}

/// Little-endian fields, one after another.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, size: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(size).ok()?)
    }

    fn word(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.bytes(8)?.try_into().ok()?))
    }

    fn half(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.bytes(4)?.try_into().ok()?))
    }

    fn words(&mut self, count: u64) -> Option<&'a [[u8; 8]]> {
        Some(self.bytes(count.checked_mul(8)?)?.as_chunks().0)
    }
}

/// Up to the first zero.
fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

#[derive(Clone, Copy)]
struct Record<'a> {
    kind: u32,
    misc: u16,
    body: &'a [u8],
}

impl<'a> Record<'a> {
    const HEADER_SIZE: usize = 8;

    /// Takes the first record off `bytes`, if all of it is there.
    fn split_off(bytes: &mut &'a [u8]) -> Result<Option<Self>, Error> {
        let Some(&[a, b, c, d, e, f, g, h]) = bytes.first_chunk() else { return Ok(None) };
        let size = usize::from(u16::from_le_bytes([g, h]));
        if size < Self::HEADER_SIZE {
            return Err(Error::DamagedRecording("a record is shorter than its header"));
        }
        let (kind, misc) = (u32::from_le_bytes([a, b, c, d]), u16::from_le_bytes([e, f]));
        Ok(bytes.split_off(..size).map(|record| Self { kind, misc, body: &record[Self::HEADER_SIZE..] }))
    }
}
