//! Telling threads apart with neither thread-local storage nor a system call.
//!
//! A table in memory that forks wipe is keyed by the thread pointer. But libc gives a new thread the stack, and so the
//! pointer, of a dead one. To notice that, each entry also has the id that libc keeps for the thread. Where that cannot
//! be found no event is lost, but two threads may read as one.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

use bolt_web_format::config::{HASH_FACTOR, HASH_SHIFT, THREAD_TABLE_SIZE, WIPED_SIZE};

use super::log::Chunk;
use super::vectors::making_system_calls;
use crate::module::{self, config, may_call, wiped};
use crate::{arch, sys, thread_id};

const SLOTS: usize = THREAD_TABLE_SIZE as usize / size_of::<Thread>();
const PROBES: usize = 32;

#[repr(C, align(64))]
pub struct Thread {
    /// The thread pointer with its lowest bit set, or 0 in a free slot.
    key: AtomicUsize,
    /// One more than what [`thread_id::read`] gives, for as long as the entry is right.
    stamp: AtomicU32,
    pub chunk: AtomicPtr<Chunk>,
    /// Where the stack stood when the running handler was called, or 0.
    pub handler_stack: AtomicUsize,
    pub tid: AtomicU32,
    pub pid: AtomicU32,
    number: AtomicU32,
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
    let stamp = thread_id::read(pointer).wrapping_add(1);
    find(pointer | 1).filter(|thread| thread.stamp.load(Acquire) == stamp).or_else(|| register(pointer))
}

#[inline(never)]
fn register(pointer: usize) -> Option<&'static Thread> {
    let (key, (pid, tid)) = (pointer | 1, identify(pointer)?);
    let take = |thread: &Thread, old| thread.key.compare_exchange(old, key, Acquire, Relaxed).is_ok();
    let evict = |thread: &Thread| {
        let (old, tid) = (thread.key.load(Acquire), thread.tid.load(Relaxed));
        may_call()
            && tid != 0
            && making_system_calls(|| sys::thread_is_gone(pid, tid)) == Some(true)
            && take(thread, old)
    };
    let thread = find(key).or_else(|| slots(key).find(|it| take(it, 0))).or_else(|| slots(key).find(|it| evict(it)))?;
    if thread.tid.load(Relaxed) != tid {
        thread.reset(pid, tid);
    }
    let is_final = !thread_id::is_sought() || pointer == arch::pointer_before_libc();
    thread.stamp.store(if is_final { thread_id::read(pointer).wrapping_add(1) } else { 0 }, Release);
    Some(thread)
}

/// The pid and the tid of the calling thread. It asks the kernel only if libc cannot tell.
#[inline(never)]
fn identify(pointer: usize) -> Option<(u32, u32)> {
    let (pid, known) = (wiped().pid.load(Relaxed), thread_id::read(pointer));
    let locate = |(pid, tid)| {
        if thread_id::is_sought() {
            thread_id::locate(pid, tid);
        }
        (pid, tid)
    };
    let ids = if thread_id::is_new_child(pointer) {
        (known, known)
    } else if known != 0 && pid != 0 && module::state().wipes.load(Relaxed) {
        (pid, known)
    } else if may_call() {
        making_system_calls(|| locate((sys::pid(), sys::tid())))?
    } else {
        // Whichever is known must do for both.
        let either = pid.max(known).max(1);
        let (pid, tid) = (if pid == 0 { either } else { pid }, if known == 0 { either } else { known });
        locate((pid, tid))
    };
    wiped().pid.store(ids.0, Relaxed);
    Some(ids)
}

impl Thread {
    fn reset(&self, pid: u32, tid: u32) {
        // The first thread of a static program goes on as itself once libc has given it a pointer.
        let earlier = find(arch::pointer_before_libc() | 1).filter(|earlier| earlier.tid.load(Relaxed) == tid);
        self.chunk.store(earlier.map_or(core::ptr::null_mut(), |earlier| earlier.chunk.load(Relaxed)), Relaxed);
        self.number.store(earlier.map_or(0, |earlier| earlier.number.load(Relaxed)), Relaxed);
        self.handler_stack.store(0, Relaxed);
        self.pid.store(pid, Relaxed);
        self.tid.store(tid, Release);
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
