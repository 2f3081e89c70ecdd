//! The lock for the slow paths. Its holder has all signals blocked, so no handler can wait for its own thread.

use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::module::{self, Guarded};
use crate::sys;

pub struct Guard {
    signal_mask: u64,
    pub pid: u32,
}

#[inline(never)]
pub fn lock() -> Guard {
    let guard = Guard { signal_mask: sys::swap_signal_mask(u64::MAX), pid: sys::pid() };
    let word = &module::wiped().lock;
    let mut free = 0;
    while let Err(holder) = word.compare_exchange(free, guard.pid, Acquire, Relaxed) {
        // Where a fork does not wipe the lock, the child may inherit it from a thread that it does not have.
        let inherited = holder != guard.pid && !module::state().wipes.load(Relaxed);
        free = if inherited { holder } else { 0 };
        if holder != free {
            sys::wait_while(word, holder);
        }
    }
    guard
}

impl Drop for Guard {
    #[inline(never)]
    fn drop(&mut self) {
        let word = &module::wiped().lock;
        word.store(0, Release);
        sys::wake_one(word);
        sys::swap_signal_mask(self.signal_mask);
    }
}

impl Deref for Guard {
    type Target = Guarded;

    fn deref(&self) -> &Guarded {
        // SAFETY: this thread holds the lock.
        unsafe { &*module::state().guarded.get() }
    }
}

impl DerefMut for Guard {
    fn deref_mut(&mut self) -> &mut Guarded {
        unsafe { &mut *module::state().guarded.get() }
    }
}
