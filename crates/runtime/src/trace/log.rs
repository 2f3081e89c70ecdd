//! Writing events to the log in the profile.
//!
//! A thread takes a chunk, and a place in it, by compare-and-swap. So a signal handler may log at any point of
//! another event, and the only system calls are those that give the next chunks their disk blocks.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use bolt_web_format::trace::{self, CHUNK_SIZE, EventKind, RECORDS_PER_CHUNK};

use super::clock::Clock;
use super::threads::{self, Thread};
use super::vectors::making_system_calls;
use crate::module::{self, header};
use crate::room;

/// Chunks get their blocks this many at a time.
const STEP: u64 = 16;

pub struct Log {
    pub clock: Clock,
    /// The mapping of the whole log, most of which is a hole.
    chunks: AtomicPtr<Chunk>,
}

#[repr(C)]
pub struct Chunk {
    taken: AtomicU32,
    thread: AtomicU32,
    pid: AtomicU32,
    tid: AtomicU32,
    records: [[AtomicU64; 2]; RECORDS_PER_CHUNK],
}

const _: () = assert!(size_of::<Chunk>() == CHUNK_SIZE);

#[inline(always)]
pub fn record(word: u32, stack: usize) {
    if threads::current().and_then(|thread| super::state().log.append(thread, word, stack)).is_none() {
        let is_exit = word & 3 != EventKind::Entry as u32;
        module::counter(header().shape.missed_counter((word >> 2) - 1) + u64::from(is_exit)).fetch_add(1, Relaxed);
    }
}

pub fn set_log(address: usize) {
    super::state().log.chunks.store(address as *mut Chunk, Relaxed);
}

impl Log {
    #[inline(always)]
    fn append(&self, thread: &Thread, word: u32, stack: usize) -> Option<()> {
        loop {
            let current = thread.chunk.load(Acquire);
            // SAFETY: it is null, or points into the mapping, which is never removed.
            if let Some(chunk) = unsafe { current.as_ref() }
                && let taken = chunk.taken.load(Acquire)
                && let Some(record) = chunk.records.get(taken as usize)
            {
                // If a signal handler logs after the clock is read, the swap fails. So times never run backwards.
                let time = self.clock.now();
                if chunk.taken.compare_exchange_weak(taken, taken + 1, Release, Relaxed).is_ok() {
                    record[0].store(time, Relaxed);
                    record[1].store(trace::pack(word, stack as u64), Release);
                    return Some(());
                }
            } else {
                self.replace_chunk(thread, current)?;
            }
        }
    }

    #[inline(never)]
    fn replace_chunk(&self, thread: &Thread, full: *mut Chunk) -> Option<()> {
        let chunk = self.take_chunk()?;
        // Whatever lay past the end of the log is not ours.
        chunk.taken.store(0, Relaxed);
        chunk.pid.store(thread.pid.load(Relaxed), Relaxed);
        chunk.tid.store(thread.tid.load(Relaxed), Relaxed);
        chunk.thread.store(thread.number(), Relaxed);
        if full.is_null() {
            let trace::Clock { origin, scale } = self.clock.setting();
            chunk.taken.store(2, Release);
            for (record, field) in chunk.records.iter().zip([origin, scale]) {
                record[0].store(field, Relaxed);
                record[1].store(trace::CLOCK_MARK, Release);
            }
        }
        // A signal handler may have been quicker, and then this chunk gets no event.
        let _ = thread.chunk.compare_exchange(full, (&raw const *chunk).cast_mut(), AcqRel, Relaxed);
        Some(())
    }

    fn take_chunk(&self) -> Option<&'static Chunk> {
        let (tally, room) = (module::tally(), &module::state().room);
        loop {
            let (index, reserved) = (tally.chunks.load(Relaxed), tally.reserved_chunks.load(Acquire));
            let (chunk, limit) = (self.chunks.load(Relaxed).wrapping_add(index as usize), room.load(Relaxed));
            if index >= limit || index >= reserved && !module::may_call() {
                return None;
            }
            if index >= reserved {
                let end = limit.min(index + STEP);
                match making_system_calls(|| room::reserve_mapped(chunk as usize, (end - index) * CHUNK_SIZE as u64))? {
                    Ok(()) => _ = tally.reserved_chunks.fetch_max(end, Release),
                    Err(_) => room.store(0, Relaxed),
                }
            } else if tally.chunks.compare_exchange(index, index + 1, Relaxed, Relaxed).is_ok() {
                // SAFETY: the chunk is mapped and has disk blocks.
                return Some(unsafe { &*chunk });
            }
        }
    }
}
