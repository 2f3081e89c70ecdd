//! Starting and finishing a run.
//!
//! Code may run before any hook: an IFUNC resolver, or a thread that another library's constructor starts. So a run
//! starts with whichever comes first, a hook or a probe's call to [`attach`].

use core::ffi::c_char;
use core::mem::transmute;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bolt_web_format::Mode;
use bolt_web_format::config::{HASH_FACTOR, Scheme};
use bolt_web_format::file::History;

use crate::environment::Source;
use crate::lock::lock;
use crate::module::{self, Guarded, config, header, state, wiped};
use crate::proc::Status;
use crate::sys::{self, MAP_ANONYMOUS, MAP_FIXED, MAP_SHARED};
use crate::{arch, indirect, peers, thread_id, trace};

type Hook = extern "C" fn(usize, usize, usize);

/// Starts the run if nothing has.
#[inline(never)]
fn ensure_started(source: Source) {
    if state().started.load(Acquire) {
        return;
    }
    // Even the lock makes system calls that a filter may forbid, so this comes first.
    let status = Status::read().ok();
    state().filtered.store(status.is_some_and(|status| status.is_filtered), Relaxed);
    let mut guard = lock();
    if !state().started.load(Relaxed) {
        start_run(&mut guard, source, status);
        state().started.store(true, Release);
    }
}

#[inline(never)]
fn start_run(Guarded { environment, profile }: &mut Guarded, source: Source, status: Option<Status>) {
    environment.read(source);
    #[cfg(target_arch = "x86_64")]
    crate::lanes::start();
    let (pid, tid) = match status {
        Some(status) if module::is_filtered() => (status.pid, status.tid),
        _ => (sys::pid(), sys::tid()),
    };
    wiped().pid.store(pid, Relaxed);
    wiped().is_founder.store(true, Relaxed);
    // SAFETY: the rewriter set the page aside.
    let _ = unsafe { sys::map(module::address(config().shared), 1, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, None, 0) };
    // qemu-user accepts the advice and ignores it. A kernel that heeds it refuses it for shared memory.
    let wipes = !module::is_filtered()
        && sys::wipe_on_fork(module::address(config().wiped), config().wiped_size).is_ok()
        && sys::wipe_on_fork(module::address(config().shared), 1) == Err(sys::EINVAL);
    state().wipes.store(wipes, Relaxed);

    profile.open(environment);
    count_run(pid);
    let is_tracing = header().mode() == Mode::Trace;
    if is_tracing || config().scheme != Scheme::Atomic as u8 {
        // A library that starts under a filter has a libc, and may not be allowed to ask.
        #[cfg(target_arch = "x86_64")]
        if !module::is_filtered() || config().displaced_start != 0 {
            arch::ensure_thread_pointer();
        }
        thread_id::locate(pid, tid);
    }
    if is_tracing {
        trace::start(environment);
    }
}

fn count_run(pid: u32) {
    let run = module::tally().runs.fetch_add(1, Relaxed) + 1;
    let mark = History::mark(run, ((arch::ticks() ^ u64::from(pid) << 40).wrapping_mul(HASH_FACTOR) >> 32) as u32);
    let history = module::history();
    history.latest[run as usize % history.latest.len()].store(mark, Relaxed);
    if let Some(milestone) = history.milestones.get(run.trailing_zeros() as usize).filter(|_| run.is_power_of_two()) {
        milestone.store(mark, Relaxed);
    }
}

/// Gives the calling thread somewhere to count.
pub extern "C" fn attach() {
    ensure_started(Source::default());
    #[cfg(target_arch = "x86_64")]
    if config().scheme != Scheme::Atomic as u8 {
        return crate::lanes::attach();
    }
    wiped().attached.store(true, Release);
}

/// The Rust half of the entry point. Returns the address of the program's own.
pub extern "C" fn start(stack: *const usize, exit_function: &mut usize) -> usize {
    // SAFETY: the assembly passes the stack pointer as it found it.
    ensure_started(unsafe { Source::from_kernel(stack.add(*stack + 2).cast()) });
    #[cfg(target_arch = "x86_64")]
    crate::lanes::forks::watch(stack as usize);
    state().peers.is_program.store(true, Relaxed);
    if config().takes_exit_function != 0 {
        *exit_function = fini as *const () as usize;
    }
    module::address(config().displaced_start)
}

pub extern "C" fn init(count: usize, arguments: usize, variables: usize) {
    let known = if config().glibc != 0 { variables as *const *const c_char } else { core::ptr::null() };
    // An executable gets here before any constructor, with the lists as the kernel left them, unless `dlopen` loads it.
    let is_at_entry = config().displaced_start != 0 && variables == arguments + 8 * (count as u32 as usize + 1);
    ensure_started(if is_at_entry {
        // SAFETY: as just checked.
        unsafe { Source::from_kernel(known) }
    } else {
        Source { variables: known, ..Source::default() }
    });
    #[cfg(target_arch = "x86_64")]
    crate::lanes::forks::watch(arguments);
    peers::join();
    if let Some(hook) = displaced(config().displaced_init) {
        hook(count, arguments, variables);
    }
}

pub extern "C" fn fini(first: usize, second: usize, third: usize) {
    ensure_started(Source::default());
    // A fork is part of its parent's run. Where nothing is wiped, the first of them to get here finishes it.
    if wiped().is_founder.load(Relaxed) && !module::shared().finished.swap(true, Relaxed) {
        module::tally().finished.fetch_add(1, Relaxed);
    }
    if let Some(hook) = displaced(config().displaced_fini) {
        hook(first, second, third);
    }
    indirect::settle();
    peers::leave();
    #[cfg(target_arch = "x86_64")]
    crate::lanes::finish();
}

fn displaced(place: i64) -> Option<Hook> {
    // SAFETY: the loader would have called it with the same arguments.
    (place != 0).then(|| unsafe { transmute::<usize, Hook>(module::address(place)) })
}
