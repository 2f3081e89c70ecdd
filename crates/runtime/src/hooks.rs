//! Starting and finishing a run.
//!
//! Code may run before any hook: an IFUNC resolver, or a thread that another library's constructor starts. So a run
//! starts with whichever comes first, a hook or a probe's call to [`attach`].

use core::ffi::c_char;
use core::mem::transmute;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bolt_web_format::Mode;
use bolt_web_format::config::Scheme;

use crate::environment::Source;
use crate::lock::{Guard, lock};
use crate::module::{self, config, header, state};
use crate::{sys, trace};

type Hook = extern "C" fn(usize, usize, usize);

/// Takes the lock, and starts the run if nothing has.
#[inline(never)]
pub fn started(source: Source) -> Guard {
    let mut guard = lock();
    if guard.run_pid == 0 {
        let (pid, guarded) = (guard.pid, &mut *guard);
        guarded.environment.read(source);
        guarded.profile.open(&guarded.environment);
        guarded.run_pid = pid;
        let (run, mark) = (module::tally().runs.fetch_add(1, Relaxed) + 1, crate::arch::ticks() as u32 | 1);
        let history =
            unsafe { &mut (*(module::address(config().header) as *mut bolt_web_format::file::Header)).history };
        history.latest[run as usize % 16] = mark;
        if run.is_power_of_two() {
            history.milestones[run.ilog2() as usize % 32] = mark;
        }
        // qemu-user accepts the advice and ignores it. A kernel that heeds it refuses it for shared memory.
        let wipes = sys::wipe_on_fork(module::address(config().wiped), config().wiped_size).is_ok()
            && sys::wipe_on_fork(module::address(config().header), 1) == Err(sys::EINVAL);
        state().wipes.store(wipes, Relaxed);
        if header().mode() == Mode::Trace {
            trace::start(&mut guarded.environment);
        }
        state().attached.store(config().scheme == Scheme::Atomic as u8, Release);
    }
    guard
}

/// Gives the calling thread somewhere to count.
pub extern "C" fn attach() {
    if !state().attached.load(Acquire) {
        #[cfg_attr(not(target_arch = "x86_64"), expect(unused))]
        let mut guard = started(Source::default());
        #[cfg(target_arch = "x86_64")]
        crate::lanes::attach(&mut guard);
    }
}

/// The Rust half of the entry point. Returns the address of the program's own.
pub extern "C" fn start(stack: *const usize, exit_function: &mut usize) -> usize {
    // SAFETY: the assembly passes the stack pointer as it found it.
    drop(started(unsafe { Source::at_entry(stack) }));
    #[cfg(target_arch = "x86_64")]
    crate::lanes::prepare();
    if config().takes_exit_function != 0 {
        *exit_function = fini as *const () as usize;
    }
    module::address(config().displaced_start)
}

pub extern "C" fn init(count: usize, arguments: usize, variables: usize) {
    let known = if config().glibc != 0 { variables as *const *const c_char } else { core::ptr::null() };
    drop(started(Source { variables: known, ..Source::default() }));
    #[cfg(target_arch = "x86_64")]
    crate::lanes::prepare();
    if let Some(hook) = displaced(config().displaced_init) {
        hook(count, arguments, variables);
    }
}

pub extern "C" fn fini(first: usize, second: usize, third: usize) {
    let mut guard = started(Source::default());
    // A fork is part of its parent's run.
    if guard.pid == guard.run_pid && !core::mem::replace(&mut guard.finished, true) {
        module::tally().finished.fetch_add(1, Relaxed);
    }
    drop(guard);
    if let Some(hook) = displaced(config().displaced_fini) {
        hook(first, second, third);
    }
    #[cfg(target_arch = "x86_64")]
    crate::lanes::forget_fork_handler();
    lock().profile.save_if_unmapped();
}

fn displaced(place: i64) -> Option<Hook> {
    // SAFETY: the loader would have called it with the same arguments.
    (place != 0).then(|| unsafe { transmute::<usize, Hook>(module::address(place)) })
}
