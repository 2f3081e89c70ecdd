//! Making every probe atomic while the program runs.
//!
//! Each increment has a prefix, `gs` or the idle `ds`, whose place `lock` can take. One byte changes in each, so
//! another thread runs either the old instruction or the new, and both are right for a thread that has a lane. The
//! copies are writable for that moment only. It takes no system call that starting a thread does not take too.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU8, AtomicUsize};

use bolt_web_format::config::Scheme;

use super::{NOT_OURS, address_of, has_scheme, holders, is_segment_taken, slots};
use crate::lock::lock;
use crate::module::{self, config, state, wiped};
use crate::sys::{self, PAGE, Result};

const LOCK: u8 = 0xf0;
const BREAKPOINT: u8 = 0xcc;

/// Lets every thread of the process count, with or without a lane.
#[inline(never)]
pub fn attach() {
    if !state().lanes.fell_back.load(SeqCst) {
        fall_back();
    }
    if has_scheme(Scheme::Table) {
        spread_threads();
    }
    wiped().attached.store(true, SeqCst);
}

#[inline(never)]
pub fn fall_back() {
    let mut guard = lock();
    if state().lanes.fell_back.load(SeqCst) {
        return;
    }
    module::shared().ran_out_of_lanes.store(true, Relaxed);
    if let Err(error) = make_probes_atomic() {
        module::tally().lost.fetch_add(1, Relaxed);
        guard.profile.complain(b"cannot count exactly in ", error, b"; instrument with --counters atomic");
        // The probes would write to memory that is not theirs.
        assert!(!is_segment_taken());
        state().lanes.fell_back.store(true, SeqCst);
    }
}

#[inline(never)]
pub fn make_probes_atomic() -> Result {
    let mut address = module::address(config().first_prefix);
    let start = address & !(PAGE - 1);
    let size = module::address(config().last_prefix) + 1 - start;
    // SAFETY: the rewriter put all prefixes in one segment, which stays executable.
    unsafe {
        sys::protect(start, size, sys::PROT_READ_WRITE | sys::PROT_EXEC)?;
        for &step in
            core::slice::from_raw_parts(module::at::<u8>(config().prefixes, 0), config().prefixes_size as usize)
        {
            address += usize::from(step);
            let prefix = &*(address as *const AtomicU8);
            if step != u8::MAX && prefix.load(Relaxed) != BREAKPOINT {
                prefix.store(LOCK, Relaxed);
            }
        }
        // This interrupts the other threads, which then fetch the new bytes.
        let _ = sys::protect(start, size, sys::PROT_READ | sys::PROT_EXEC);
    }
    state().lanes.fell_back.store(true, SeqCst);
    Ok(())
}

/// Atomic probes are exact in any slab where no other process adds plainly, and quicker if fewer threads share it.
/// In a fork's child this also replaces the parent's lanes.
fn spread_threads() {
    let is_ours = |holder: &AtomicUsize| holder.load(SeqCst) != NOT_OURS;
    let mut slots = slots().iter().peekable();
    while slots.peek().is_some() {
        let slabs = [0].into_iter().chain(holders().filter(|it| is_ours(it.1)).map(|it| it.0));
        slabs.zip(&mut slots).for_each(|(slab, slot)| slot.store(address_of(slab), SeqCst));
    }
}
