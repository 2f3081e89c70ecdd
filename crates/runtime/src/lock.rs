//! The lock for starting and for changing code. Its holder has all signals blocked, so no handler can wait for its own
//! thread. Under a seccomp filter it is taken only to start, and does without system calls.

use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::module::{self, Guarded, state, wiped};
use crate::sys;

pub struct Guard {
    signal_mask: Option<u64>,
}

#[inline(never)]
pub fn lock() -> Guard {
    let may_call = !module::is_filtered();
    let guard = Guard { signal_mask: may_call.then(|| sys::swap_signal_mask(u64::MAX)) };
    // Where a fork does not wipe the lock, the child may inherit it from a thread that it does not have.
    let may_inherit = || may_call && !state().wipes.load(Relaxed);
    let process = if may_inherit() { sys::pid() } else { 1 };
    let mut free = 0;
    while let Err(holder) = wiped().lock.compare_exchange(free, process, SeqCst, Relaxed) {
        free = if holder != process && may_inherit() { holder } else { 0 };
        if holder != free && may_call {
            wiped().lock_has_waiters.store(true, SeqCst);
            sys::wait_while(&wiped().lock, holder);
        }
    }
    guard
}

impl Drop for Guard {
    #[inline(never)]
    fn drop(&mut self) {
        wiped().lock.store(0, SeqCst);
        if wiped().lock_has_waiters.load(SeqCst) {
            sys::wake_all(&wiped().lock);
        }
        self.signal_mask.map(sys::swap_signal_mask);
    }
}

impl Deref for Guard {
    type Target = Guarded;

    fn deref(&self) -> &Guarded {
        // SAFETY: this thread holds the lock.
        unsafe { &*state().guarded.get() }
    }
}

impl DerefMut for Guard {
    fn deref_mut(&mut self) -> &mut Guarded {
        unsafe { &mut *state().guarded.get() }
    }
}
