//! glibc's fork handlers.
//!
//! A fork's child fails its next check, and so gets a lane of its own. But a signal handler outside this module may
//! fork, and the child then returns into moved code past any check. So the child's handler attaches at once.

use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use bolt_web_format::config::Scheme;

use super::{address_of, claims, distance_of, fallback, has_scheme, slot_of};
use crate::arch::{self, number};
use crate::module::{self, config};
use crate::sys::{self, MREMAP_FIXED, MREMAP_MAYMOVE};
use crate::thread_id;

/// The kernel keeps at least this much below the main stack free of other mappings.
const STACK_GAP: usize = 1 << 20;
const USER_CODE_SEGMENT: u16 = 0x33;

pub struct State {
    /// An address above all frames of the main thread.
    stack_top: AtomicUsize,
}

pub fn watch(stack_top: usize) {
    type Register = extern "C" fn(extern "C" fn(), usize, extern "C" fn(), *const module::State);
    let state = module::state();
    state.lanes.forks.stack_top.store(stack_top, Relaxed);
    // SAFETY: the loader wrote the function's address, or 0.
    if let Some(register) = unsafe { transmute::<usize, Option<Register>>(state.register_atfork.swap(0, Relaxed)) } {
        register(before_fork, 0, in_child, state);
    }
}

/// Keeps glibc from calling into a library that is gone.
pub fn stop_watching() {
    type Finalize = extern "C" fn(*const module::State);
    let state = module::state();
    if let Some(finalize) = unsafe { transmute::<usize, Option<Finalize>>(state.cxa_finalize.swap(0, Relaxed)) } {
        finalize(state);
    }
}

/// Each process that falls back gets a private copy of the code. If the parent does so, its children share one.
extern "C" fn before_fork() {
    if module::shared().ran_out_of_lanes.load(Relaxed) && !module::state().lanes.fell_back.load(SeqCst) {
        fallback::fall_back();
    }
}

extern "C" fn in_child() {
    let pointer = arch::thread_pointer();
    claims::inherit_namespace(thread_id::read(pointer));
    if has_scheme(Scheme::Segment) {
        return super::attach();
    }
    let inherited = slot_of(pointer).load(SeqCst);
    if inherited == address_of(0) {
        return;
    }
    super::attach();
    // Code that a signal has interrupted may hold the address of the parent's lane in a register. So from now on that
    // address must show the child's slab.
    let (own, size) = (slot_of(pointer).load(SeqCst), distance_of(1));
    if own != inherited && may_have_interrupted_us() {
        module::state().lanes.claims.hidden[(inherited - address_of(0)) / size].store(true, Relaxed);
        // SAFETY: a size of 0 asks for one more mapping of shared memory, and the address is the runtime's.
        let _ = unsafe { sys::call(number::MREMAP, [own, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, inherited]) };
    }
}

/// Whether the stack may hold a signal frame for this module's new code: an address there, and two words on the
/// selector of the code segment. Only the main stack has known bounds.
#[inline(never)]
fn may_have_interrupted_us() -> bool {
    let top = module::state().lanes.forks.stack_top.load(Relaxed);
    let here = &raw const top as usize;
    let code = module::address(config().code)..arch::config_address();
    top.wrapping_sub(here) >= STACK_GAP
        || (here..top.saturating_sub(16)).step_by(8).any(|address| {
            // SAFETY: all between two addresses of the main stack is mapped.
            let word = |index: usize| unsafe { (address as *const usize).add(index).read_volatile() };
            word(2) as u16 == USER_CODE_SEGMENT && code.contains(&word(0))
        })
}
