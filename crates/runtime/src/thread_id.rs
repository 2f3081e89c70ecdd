//! A thread's id, without a system call.
//!
//! libc keeps it in the thread's control block, at the same distance from the thread pointer in every thread, and
//! renews it in the child of `fork`. That distance is found once, by searching the block for an id that is known.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicIsize, AtomicU32, AtomicUsize};

use crate::module::{self, config};
use crate::{arch, sys};

/// A static program starts before its libc has noted the id, so a failed search is repeated.
const SEARCHES: u32 = 64;
const SMALL_IDS: u32 = 1024;

pub struct State {
    /// 0 until it is found.
    distance: AtomicIsize,
    searches: AtomicU32,
    /// The main thread's pointer and id, in this process or the nearest ancestor that has noted them.
    main: (AtomicUsize, AtomicU32),
}

fn state() -> &'static State {
    &module::state().thread_id
}

fn has_control_block(pointer: usize) -> bool {
    pointer != arch::pointer_before_libc()
}

/// The id of the calling thread, which has this thread pointer, or 0 if it is not known.
#[inline(always)]
pub fn read(pointer: usize) -> u32 {
    let distance = state().distance.load(Relaxed);
    // SAFETY: all control blocks have one layout.
    if distance != 0 && has_control_block(pointer) { unsafe { word_at(pointer, distance) } } else { 0 }
}

unsafe fn word_at(pointer: usize, distance: isize) -> u32 {
    unsafe { &*((pointer & !3).wrapping_add_signed(distance) as *const AtomicU32) }.load(Relaxed)
}

/// Whether [`locate`] may yet succeed.
pub fn is_sought() -> bool {
    state().distance.load(Relaxed) == 0 && state().searches.load(Relaxed) < SEARCHES
}

/// Searches outwards from the thread pointer, so that the control block comes before whatever lies beyond it.
#[inline(never)]
pub fn locate(pid: u32, tid: u32) {
    let pointer = arch::thread_pointer();
    if !has_control_block(pointer) {
        return;
    }
    let is_first = state().searches.fetch_add(1, Relaxed) == 0 && !module::state().started.load(Relaxed);
    let mut readable_page = pointer >> 12;
    let is_readable = |&distance: &isize| {
        let address = (pointer & !3).wrapping_add_signed(distance);
        if core::mem::replace(&mut readable_page, address >> 12) == address >> 12 {
            true
        } else if module::may_call() {
            matches!(sys::compare_word(address, tid), Ok(()) | Err(sys::EAGAIN))
        } else {
            // glibc's loader has noted the id by now, so the search ends inside the block.
            is_first && config().glibc != 0
        }
    };
    // In a container ids are so small that a flag or a CPU's number may equal one. glibc's is known by the word after
    // it, which points to the next while the thread holds no robust mutex (`nptl/descr.h`).
    let is_ambiguous = tid < SMALL_IDS && config().glibc != 0 && module::may_call();
    let is_id = |&distance: &isize| {
        let address = (pointer & !3).wrapping_add_signed(distance);
        // SAFETY: both words lie in a page that can be read.
        let has_list = || address.is_multiple_of(16) && unsafe { word_at(address, 8) } == (address + 16) as u32;
        (unsafe { word_at(pointer, distance) }) == tid && (!is_ambiguous || has_list())
    };
    let distances = (1..arch::CONTROL_BLOCK_SIZE / 4).map(|index| 4 * index * arch::CONTROL_BLOCK_DIRECTION);
    if let Some(distance) = distances.take_while(is_readable).find(is_id) {
        state().distance.store(distance, Relaxed);
        if tid == pid {
            state().main.0.store(pointer, Relaxed);
            state().main.1.store(pid, Relaxed);
        }
    }
}

/// Whether the main thread has called `fork` since this was last asked, and the caller is that thread in the child. No
/// other thread ever gets its pointer, so a new id there is the child's pid.
pub fn is_new_child(pointer: usize) -> bool {
    let (main, id) = (&state().main, read(pointer));
    id != 0 && main.0.load(Relaxed) == pointer && main.1.swap(id, Relaxed) != id
}
