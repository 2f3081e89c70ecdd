//! Puts off the signals that would end us, while there is something on disk to clear away.

use std::sync::atomic::{AtomicI32, Ordering};

use libc::c_int;

/// What users and supervisors send to end a program.
pub const ENDING: [c_int; 6] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];

static PENDING: AtomicI32 = AtomicI32::new(0);

/// Replaces the handlers of [`ENDING`] until it is dropped.
pub struct Handlers([libc::sigaction; ENDING.len()]);

impl Handlers {
    /// With `skip_ignored`, a signal that is ignored, as under `nohup`, stays so, also for a child.
    pub fn install(handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut libc::c_void), skip_ignored: bool) -> Self {
        // SAFETY: all zeros are a valid `sigaction`, and our handlers call only what is safe in one.
        Self(ENDING.map(|signal| unsafe {
            let (mut action, mut previous): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
            action.sa_sigaction = handler as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, std::ptr::null(), &mut previous);
            if !skip_ignored || previous.sa_sigaction != libc::SIG_IGN {
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
            previous
        }))
    }
}

impl Drop for Handlers {
    fn drop(&mut self) {
        for (signal, action) in ENDING.into_iter().zip(&self.0) {
            // SAFETY: the action is the one that the system gave us.
            unsafe { libc::sigaction(signal, action, std::ptr::null_mut()) };
        }
    }
}

/// A signal that comes while this lives takes effect when it is dropped. Nothing may wait for long meanwhile.
pub struct Deferred(Option<Handlers>);

pub fn defer() -> Deferred {
    extern "C" fn note(signal: c_int, _: *mut libc::siginfo_t, _: *mut libc::c_void) {
        PENDING.store(signal, Ordering::Relaxed);
    }
    Deferred(Some(Handlers::install(note, true)))
}

impl Drop for Deferred {
    fn drop(&mut self) {
        drop(self.0.take());
        if let Some(signal) = take_pending() {
            // SAFETY: a plain system call. Within another deferral it is only noted again.
            unsafe { libc::raise(signal) };
        }
    }
}

pub fn is_pending() -> bool {
    PENDING.load(Ordering::Relaxed) != 0
}

pub fn take_pending() -> Option<c_int> {
    Some(PENDING.swap(0, Ordering::Relaxed)).filter(|&signal| signal != 0)
}
