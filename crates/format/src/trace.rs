//! The log of timed entries and exits, at the end of a profile in trace mode.
//!
//! The log is a run of chunks. Each belongs to one thread, and a thread's chunks are in the order it wrote them.
//!
//! ```text
//! chunk   0 u32 records taken | 4 u32 thread | 8 u32 pid | 12 u32 tid | 16 records
//! record  0 u64 nanoseconds since 1970 | 8 u64: bits 0-1 kind, 2-23 function id, 24-63 stack position
//! ```
//!
//! A thread's first two records are no events: they give the [`Clock`] of its times.
//!
//! The runtime records what happens and leaves nesting to the reader. An exit has the same id and stack position as
//! its entry, and a callee's position is lower than its caller's. A frame that `longjmp` or an exception abandons has
//! no exit. A fork's child is a new thread that starts with exits from frames it never entered.

pub const CHUNK_SIZE: usize = 4096;
pub const RECORD_SIZE: usize = 16;
pub const RECORDS_PER_CHUNK: usize = CHUNK_SIZE / RECORD_SIZE - 1;
pub const MAX_FUNCTION_ID: u32 = (1 << (STACK_SHIFT - 2)) - 1;
const STACK_SHIFT: u32 = 24;

/// The values are XRay's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum EventKind {
    Entry = 0,
    Exit = 1,
    /// In place of an exit, before the callee's entry.
    Tail = 2,
}

impl EventKind {
    /// What a probe passes to the runtime.
    pub fn word(self, id: u32) -> u32 {
        id << 2 | self as u32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub nanoseconds: u64,
    pub kind: EventKind,
    /// From 1. A damaged file may hold ids beyond the last function's.
    pub id: u32,
    /// The low 43 bits of the stack pointer, less a constant.
    pub stack: u64,
}

/// The second half of a record, from [`EventKind::word`] and the stack pointer.
pub fn pack(word: u32, stack: u64) -> u64 {
    (stack >> 3) << STACK_SHIFT | u64::from(word)
}

/// The second half of a record whose first half is a field of the [`Clock`].
pub const CLOCK_MARK: u64 = 3;

/// How a module turns the CPU's ticks into nanoseconds since 1970.
///
/// Each module measures this by itself, so two in one process drift apart by up to 0.1 ms a second. Only through the ticks
/// can their events be put in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    /// The time at tick 0.
    pub origin: u64,
    /// Nanoseconds a tick, times 2^32.
    pub scale: u64,
}

impl Clock {
    pub fn time_at(self, ticks: u64) -> u64 {
        self.origin.wrapping_add(((u128::from(ticks) * u128::from(self.scale)) >> 32) as u64)
    }

    /// The first tick at which it shows `time`. The scale must not be 0.
    pub fn ticks_at(self, time: u64) -> u64 {
        (u128::from(time.wrapping_sub(self.origin)) << 32).div_ceil(self.scale.into()) as u64
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Chunk<'data> {
    /// Unique in the file, from 1, where pids and tids repeat.
    pub thread: u32,
    pub pid: u32,
    pub tid: u32,
    records: &'data [[u8; RECORD_SIZE]],
}

impl<'data> Chunk<'data> {
    /// The chunks of [`crate::file::Header::log`], but for any that a thread took and never wrote to.
    pub fn all(log: &'data [u8]) -> impl Iterator<Item = Self> {
        log.as_chunks::<CHUNK_SIZE>().0.iter().map(Self::parse).filter(|chunk| chunk.thread != 0)
    }

    fn parse(bytes: &'data [u8; CHUNK_SIZE]) -> Self {
        let field = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        let records = &bytes.as_chunks().0[1..];
        Self {
            thread: field(1),
            pid: field(2),
            tid: field(3),
            records: &records[..records.len().min(field(0) as usize)],
        }
    }

    pub fn is_full(&self) -> bool {
        self.records.len() == RECORDS_PER_CHUNK
    }

    /// A thread's first chunk has one, unless the clock could not be read.
    pub fn clock(&self) -> Option<Clock> {
        let field = |index: usize| {
            let record = u128::from_le_bytes(*self.records.get(index)?);
            ((record >> 64) as u64 == CLOCK_MARK).then_some(record as u64)
        };
        Some(Clock { origin: field(0)?, scale: field(1).filter(|&scale| scale != 0)? })
    }

    /// In order of time. A record that a crash left half written is passed over.
    pub fn events(&self) -> impl Iterator<Item = Event> + use<'data> {
        self.records.iter().filter_map(|record| {
            let record = u128::from_le_bytes(*record);
            let packed = (record >> 64) as u64;
            let kind = *[EventKind::Entry, EventKind::Exit, EventKind::Tail].get(packed as usize & 3)?;
            let id = (packed >> 2) as u32 & MAX_FUNCTION_ID;
            (id != 0).then_some(Event { nanoseconds: record as u64, kind, id, stack: packed >> STACK_SHIFT << 3 })
        })
    }
}
