//! Trace mode: probes report entries and exits, which go to the program's own handler or else to the log.

mod clock;
mod log;
#[cfg(target_arch = "x86_64")]
mod sleep;
mod threads;
mod vdso;
mod vectors;
mod xray;

use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use bolt_web_format::trace::EventKind;

pub use self::log::set_log;
#[cfg(target_arch = "x86_64")]
use self::sleep::follow_switches;
use crate::environment::Environment;
use crate::module::{self, config, header};
use crate::{arch, text};

/// XRay's kind for an entry that comes with the first argument.
const ENTRY_WITH_ARGUMENT: u32 = 3;

/// The values of a function's byte. Its probes only ask whether it is zero.
const UNPATCHED: u8 = 0;
const PATCHED_BY_CALL: u8 = 1;
const PATCHED_AT_START: u8 = 2;

pub struct State {
    handler: AtomicUsize,
    argument_handler: AtomicUsize,
    steered: AtomicBool,
    #[cfg(target_arch = "x86_64")]
    may_sleep: AtomicBool,
    log: log::Log,
    #[cfg(not(target_arch = "x86_64"))]
    vectors: vectors::Area,
}

fn state() -> &'static State {
    &module::state().trace
}

/// The byte of each function, in the order of ids.
fn switches() -> &'static [AtomicU8] {
    // SAFETY: the rewriter set aside a byte for each id, and for id 0.
    unsafe { core::slice::from_raw_parts(module::at(config().patched, 1), header().shape.functions as usize) }
}

/// Patches the functions that the environment asks for: `on`, `off`, or ids such as `3,7-9`.
#[inline(never)]
pub fn start(environment: &Environment) {
    #[cfg(target_arch = "x86_64")]
    sleep::prepare();
    let settings = &environment.settings;
    state().log.clock.calibrate(environment.vdso);
    let patch = |switches: &[AtomicU8]| switches.iter().for_each(|switch| switch.store(PATCHED_AT_START, Relaxed));
    if matches!(settings.trace.as_bytes(), b"" | b"on") {
        return patch(switches());
    }
    note_steering();
    for range in settings.trace.as_bytes().split(|&byte| byte == b',') {
        let mut ends = range.splitn(2, |&byte| byte == b'-').map(|digits| text::parse_number(digits, 10));
        if let Some(Some(first)) = ends.next()
            && let Some(last) = ends.next().unwrap_or(Some(first))
        {
            let indices = first.saturating_sub(1) as usize..switches().len().min(last as usize);
            patch(switches().get(indices).unwrap_or_default());
        }
    }
    let _ = follow_switches(0..switches().len(), || ());
}

/// On this CPU every function runs as its copy.
#[cfg(not(target_arch = "x86_64"))]
fn follow_switches<Guard>(_: core::ops::Range<usize>, _: impl FnOnce() -> Guard) -> crate::sys::Result {
    Ok(())
}

/// Tells readers that this run's log does not hold every call.
fn note_steering() {
    if !state().steered.swap(true, Relaxed) {
        module::tally().steered.fetch_add(1, Relaxed);
    }
}

/// `stack` is a fixed distance from the traced function's stack pointer, and `argument` is its first, at an entry.
pub extern "C" fn event(word: u32, stack: usize, argument: usize) {
    let (plain, with_argument) = (state().handler.load(Acquire), state().argument_handler.load(Acquire));
    if plain | with_argument == 0 {
        return log::record(word, stack);
    }
    let (handler, kind) = match word & 3 {
        kind if kind == EventKind::Entry as u32 && with_argument != 0 => (with_argument, ENTRY_WITH_ARGUMENT),
        kind => (plain, kind),
    };
    if handler != 0 {
        call_handler(handler, [(word >> 2) as usize, kind as usize, argument], stack);
    }
}

#[inline(never)]
fn call_handler(handler: usize, arguments: [usize; 3], stack: usize) {
    let Some(thread) = threads::current() else { return };
    // Events from below a running handler are its own. One from above means that the handler has left by `longjmp`.
    if stack < thread.handler_stack.load(Relaxed) {
        return;
    }
    thread.handler_stack.store(stack, Relaxed);
    // SAFETY: the program gave it as a function of these arguments.
    unsafe { arch::call_saving_vectors(arguments, handler, 0) };
    thread.handler_stack.store(0, Relaxed);
}
