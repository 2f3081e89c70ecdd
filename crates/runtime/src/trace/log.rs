//! Writing events to the log in the profile.
//!
//! A thread takes a chunk, and a place in it, by compare-and-swap. So a signal handler may log at any point of
//! another event, and the only system calls are the few that make the file grow.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use bolt_web_format::trace::{self, CHUNK_SIZE, EventKind, RECORDS_PER_CHUNK};

use super::clock::Clock;
use super::threads::{self, Thread};
use crate::lock::lock;
use crate::module::{self, header};
use crate::profile::Profile;
use crate::sys::{self, MAP_SHARED};

/// Room for 12.5 million events.
const DEFAULT_MEGABYTES: u32 = 192;

pub struct Log {
    clock: Clock,
    /// The mapping of the whole log, most of it beyond the end of the file. Null until the first event.
    chunks: AtomicPtr<Chunk>,
    /// How many chunks this process knows to have disk blocks.
    reserved: AtomicU64,
    limit: AtomicU64,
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

impl Log {
    pub fn set_limit(&self, megabytes: Option<u32>) {
        self.limit.store((u64::from(megabytes.unwrap_or(DEFAULT_MEGABYTES)) << 20) / CHUNK_SIZE as u64, Relaxed);
    }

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
        // A signal handler may have been quicker, and then this chunk stays empty.
        let _ = thread.chunk.compare_exchange(full, (&raw const *chunk).cast_mut(), AcqRel, Relaxed);
        Some(())
    }

    fn take_chunk(&self) -> Option<&'static Chunk> {
        let taken = &module::tally().chunks;
        loop {
            let index = taken.load(Relaxed);
            if index >= self.limit.load(Relaxed) {
                return None;
            }
            if index >= self.reserved.load(Acquire) {
                super::making_system_calls(|| {
                    if self.grow(&mut lock().profile, index).is_err() {
                        self.limit.store(0, Relaxed);
                    }
                });
            } else if taken.compare_exchange(index, index + 1, Relaxed, Relaxed).is_ok() {
                // SAFETY: the chunk is mapped and has disk blocks.
                return Some(unsafe { &*self.chunks.load(Relaxed).add(index as usize) });
            }
        }
    }

    /// Makes room for chunk `index` and some more.
    #[inline(never)]
    fn grow(&self, profile: &mut Profile, index: u64) -> sys::Result {
        let limit = self.limit.load(Relaxed);
        if index < self.reserved.load(Relaxed) || index >= limit {
            return Ok(());
        }
        let offset = |index: u64| header().log().start + index * CHUNK_SIZE as u64;
        let file = profile.reopen()?;
        if self.chunks.load(Relaxed).is_null() {
            let address = unsafe { sys::map(0, limit * CHUNK_SIZE as u64, MAP_SHARED, Some(&file), offset(0)) }?;
            self.clock.calibrate();
            self.chunks.store(address as *mut Chunk, Relaxed);
        }
        let end = limit.min(index + (index / 4).clamp(8, 2048));
        profile.reserve(&file, offset(index)..offset(end))?;
        self.reserved.store(end, Release);
        Ok(())
    }
}
