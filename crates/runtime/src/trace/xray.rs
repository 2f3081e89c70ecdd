//! XRay's interface, which the rewritten file exports. Patching sets a byte that the function's probes test, so it is
//! safe while other threads run. Each call attaches first, as a preloaded library calls before any hook of ours.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, Release};

use super::{PATCHED_AT_START, PATCHED_BY_CALL, UNPATCHED, follow_switches, note_steering, state, switches};
use crate::hooks::attach;
use crate::lock::lock;
use crate::module::{self, config, header};

const SUCCESS: i32 = 1;
const FAILED: i32 = 3;

fn index_of(id: i32) -> Option<usize> {
    usize::try_from(id).ok()?.checked_sub(1).filter(|&index| index < switches().len())
}

#[inline(never)]
fn switch(indices: Range<usize>, value: u8) -> i32 {
    attach();
    if value == UNPATCHED {
        note_steering();
    }
    switches()[indices.clone()].iter().for_each(|switch| switch.store(value, Relaxed));
    follow_switches(indices, lock).map_or(FAILED, |()| SUCCESS)
}

#[inline(never)]
fn set_handler(slot: &AtomicUsize, handler: usize) -> i32 {
    attach();
    if handler != 0 {
        note_steering();
        // A program written for XRay expects to hear only from the functions that it patches.
        for switch in switches().iter().filter(|switch| switch.load(Relaxed) == PATCHED_AT_START) {
            let _ = switch.compare_exchange(PATCHED_AT_START, UNPATCHED, Relaxed, Relaxed);
        }
        let _ = follow_switches(0..switches().len(), lock);
    }
    slot.store(handler, Release);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn __xray_init() {
    attach();
}

#[unsafe(no_mangle)]
extern "C" fn __xray_max_function_id() -> usize {
    switches().len()
}

#[unsafe(no_mangle)]
extern "C" fn __xray_function_address(id: i32) -> usize {
    index_of(id).map_or(0, |index| {
        // SAFETY: the preamble has an address for each id.
        let linked: &u64 = unsafe { module::at(config().preamble + header().functions().start as i64, index) };
        module::address(config().code).wrapping_add(linked.wrapping_sub(header().code_start) as usize)
    })
}

#[unsafe(no_mangle)]
extern "C" fn __xray_patch() -> i32 {
    switch(0..switches().len(), PATCHED_BY_CALL)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_unpatch() -> i32 {
    switch(0..switches().len(), UNPATCHED)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_patch_function(id: i32) -> i32 {
    index_of(id).map_or(FAILED, |index| switch(index..index + 1, PATCHED_BY_CALL))
}

#[unsafe(no_mangle)]
extern "C" fn __xray_unpatch_function(id: i32) -> i32 {
    index_of(id).map_or(FAILED, |index| switch(index..index + 1, UNPATCHED))
}

#[unsafe(no_mangle)]
extern "C" fn __xray_set_handler(handler: usize) -> i32 {
    set_handler(&state().handler, handler)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_remove_handler() -> i32 {
    set_handler(&state().handler, 0)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_set_handler_arg1(handler: usize) -> i32 {
    set_handler(&state().argument_handler, handler)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_remove_handler_arg1() -> i32 {
    set_handler(&state().argument_handler, 0)
}
