//! Telling threads apart with neither thread-local storage nor a system call for each event.
//!
//! A table in memory that forks wipe is keyed by the thread pointer. But libc gives a new thread the stack, and so the
//! pointer, of a dead one. To notice that, each entry has a *witness*: the word where libc keeps the thread's id, found
//! by searching the thread's control block for it. Without a witness no event is lost, but two threads may read as one.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

use bolt_web_format::config::{HASH_FACTOR, HASH_SHIFT, THREAD_TABLE_SIZE, WIPED_SIZE};

use super::log::Chunk;
use crate::lock::lock;
use crate::module::{self, config};
use crate::{arch, sys};

const SLOTS: usize = THREAD_TABLE_SIZE as usize / size_of::<Thread>();
const PROBES: usize = 32;
/// A static program's first events come before libc has noted the id, so a failed search is repeated.
const SEARCHES: u32 = 64;

#[repr(C, align(64))]
pub struct Thread {
    /// The thread pointer with its lowest bit set, or 0 in a free slot.
    key: AtomicUsize,
    /// Equal to `tid` for as long as the entry is right. Null while it is still being searched for.
    witness: AtomicPtr<AtomicU32>,
    pub chunk: AtomicPtr<Chunk>,
    /// Where the stack stood when the running handler was called, or 0.
    pub handler_stack: AtomicUsize,
    pub tid: AtomicU32,
    pub pid: AtomicU32,
    number: AtomicU32,
    searches: AtomicU32,
}

fn slots(key: usize) -> impl Iterator<Item = &'static Thread> {
    let first = (key as u64).wrapping_mul(HASH_FACTOR) as usize >> HASH_SHIFT;
    // SAFETY: in trace mode the table follows the rest of the wiped state.
    (first..first + PROBES).map(|slot| unsafe { module::at(config().wiped + WIPED_SIZE as i64, slot % SLOTS) })
}

fn find(key: usize) -> Option<&'static Thread> {
    slots(key).find(|thread| thread.key.load(Acquire) == key)
}

/// The calling thread's entry, unless the table is full.
#[inline(always)]
pub fn current() -> Option<&'static Thread> {
    let pointer = arch::thread_pointer();
    find(pointer | 1).filter(|thread| thread.is_current()).or_else(|| register(pointer))
}

#[inline(never)]
fn register(pointer: usize) -> Option<&'static Thread> {
    super::making_system_calls(|| {
        let guard = lock();
        let (key, tid) = (pointer | 1, sys::tid());
        let is_free = |thread: &&Thread| {
            thread.key.load(Relaxed) == 0 || sys::thread_is_gone(guard.pid, thread.tid.load(Relaxed))
        };
        let thread = find(key).or_else(|| slots(key).find(is_free))?;
        if thread.key.load(Relaxed) != key || thread.tid.load(Relaxed) != tid {
            thread.reset(guard.pid, tid);
            thread.key.store(key, Release);
        }
        let gives_up = || thread.searches.fetch_add(1, Relaxed) >= SEARCHES;
        let witness = find_witness(pointer, tid).or_else(|| gives_up().then_some(&thread.tid));
        thread.witness.store(witness.map_or(core::ptr::null_mut(), |word| word.as_ptr().cast()), Relaxed);
        Some(thread)
    })
}

impl Thread {
    fn is_current(&self) -> bool {
        // SAFETY: the witness lies in the control block of the thread that has this pointer, or in this entry.
        unsafe { self.witness.load(Relaxed).as_ref() }.is_some_and(|word| word.load(Relaxed) == self.tid.load(Relaxed))
    }

    fn reset(&self, pid: u32, tid: u32) {
        // The first thread of a static program goes on as itself once libc has given it a pointer.
        let earlier = find(arch::pointer_before_libc() | 1).filter(|earlier| earlier.tid.load(Relaxed) == tid);
        self.chunk.store(earlier.map_or(core::ptr::null_mut(), |earlier| earlier.chunk.load(Relaxed)), Relaxed);
        self.number.store(earlier.map_or(0, |earlier| earlier.number.load(Relaxed)), Relaxed);
        self.handler_stack.store(0, Relaxed);
        self.searches.store(0, Relaxed);
        self.pid.store(pid, Relaxed);
        self.tid.store(tid, Relaxed);
    }

    /// The thread's number in the profile, taken when it first logs.
    pub fn number(&self) -> u32 {
        if self.number.load(Relaxed) == 0 {
            let fresh = module::tally().threads.fetch_add(1, Relaxed) as u32 + 1;
            let _ = self.number.compare_exchange(0, fresh, Relaxed, Relaxed);
        }
        self.number.load(Relaxed)
    }
}

/// Searches outwards from the thread pointer, so that the control block comes before whatever lies beyond it.
fn find_witness(pointer: usize, tid: u32) -> Option<&'static AtomicU32> {
    let mut readable_page = None;
    (1..arch::CONTROL_BLOCK_SIZE / 4)
        .map(|index| (pointer & !3).wrapping_add_signed(4 * index * arch::CONTROL_BLOCK_DIRECTION))
        .take_while(|&address| {
            readable_page.replace(address >> 12) == Some(address >> 12)
                || matches!(sys::compare_word(address, tid), Ok(()) | Err(sys::EAGAIN))
        })
        .map(|address| unsafe { &*(address as *const AtomicU32) })
        .find(|word| word.load(Relaxed) == tid)
}
