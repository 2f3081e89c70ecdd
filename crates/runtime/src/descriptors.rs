//! Keeping the runtime's descriptors out of the program's sight.
//!
//! A descriptor takes the lowest free number, in a table that all threads share. However briefly it is open, another
//! thread may write to it as its closed stderr, miss the number that it has just freed, or close it and open a file of
//! its own in its place, which we would then count into. So where there are other threads, work with files is done by a
//! short-lived thread that has a table to itself.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, fence};

use crate::arch::{self, number};
use crate::module::{self, config};
use crate::sys;

/// `CLONE_VM`, `FS`, `FILES`, `SIGHAND`, `THREAD`, `SYSVSEM` and `CHILD_CLEARTID`. Emulators know no other kind of thread.
const THREAD_FLAGS: usize = 0x25_0f00;
const CLOSE_RANGE_UNSHARE: usize = 2;

#[repr(C, align(16))]
pub struct Helper {
    stack: UnsafeCell<[u8; 2048]>,
    /// The kernel clears it when the thread ends.
    is_running: AtomicU32,
}

/// Runs `work`, which must close all that it opens and use no other descriptor. The caller holds the lock, so the thread
/// starts with all signals blocked. If no thread can be had, the caller does the work.
#[inline(always)]
pub fn privately<T>(mut work: impl FnMut() -> sys::Result<T>) -> sys::Result<T> {
    extern "C" fn call<F: FnMut()>(work: usize) {
        // SAFETY: its owner waits.
        unsafe { (*(work as *mut F))() }
    }
    fn run_closure<F: FnMut()>(mut work: F) {
        run(&Task { function: call::<F>, argument: &raw mut work as usize });
    }
    let mut result = Err(sys::EIO);
    run_closure(|| result = work());
    result
}

/// A closure. One behind `dyn` would need a relocation.
pub struct Task {
    function: extern "C" fn(usize),
    argument: usize,
}

#[inline(never)]
fn run(task: &Task) {
    let helper = &module::state().helper;
    helper.is_running.store(1, Relaxed);
    let top = helper.stack.get().wrapping_add(1) as usize;
    // SAFETY: the lock keeps others from the stack.
    let start = || unsafe { arch::start_thread(THREAD_FLAGS, top, helper.is_running.as_ptr() as usize, task) };
    if config().may_be_sandboxed == 0 && has_other_threads() && start() > 0 {
        const FUTEX_WAIT: usize = 0;
        while helper.is_running.load(Acquire) != 0 {
            let _ = unsafe { sys::call(number::FUTEX, [helper.is_running.as_ptr() as usize, FUTEX_WAIT, 1]) };
        }
    } else {
        (task.function)(task.argument);
    }
}

/// Where the thread starts.
pub extern "C" fn help(task: &Task) -> ! {
    // Unlike a copy of the table, an empty one is quick to make, and keeps none of the program's files open.
    let _ = unsafe { sys::call(number::CLOSE_RANGE, [0, u32::MAX as usize, CLOSE_RANGE_UNSHARE]) };
    (task.function)(task.argument);
    fence(Release);
    loop {
        let _ = unsafe { sys::call(number::EXIT, [0]) };
    }
}

#[inline(never)]
fn has_other_threads() -> bool {
    // qemu-user, which takes any advice, lists its own threads there too.
    let is_emulated = || unsafe { sys::call(number::MADVISE, [module::address(config().wiped), 1, 0xffff]).is_ok() };
    // The folder has two links, and one for each thread.
    sys::tid() != sys::pid() || sys::status_of(c"/proc/self/task").is_ok_and(|it| it.links > 3) && !is_emulated()
}
