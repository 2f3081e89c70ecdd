//! Finding the callee behind a PLT stub.
//!
//! A slot that the loader has yet to bind leads back into the PLT, and from there to the loader, which fills it in and
//! goes on to the callee. Such a call is counted as unattributed and kept *pending*. The next time that the runtime runs,
//! the slot says who was called, and the call is counted once more, under a late key. If there is no next time it stays
//! unattributed.
//!
//! An executable that is not position-independent takes its stub for the address of an imported function or an IFUNC,
//! and so does every library of its process. So a pointer may lead to a stub too.

use core::slice;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use crate::module::{self, config};
use crate::peers::Peer;

/// A fork inherits its parent's pending call, and only one of them may settle it: whichever takes its ticket.
pub struct Tickets {
    issued: AtomicU64,
    open: [AtomicU64; 64],
}

impl Tickets {
    fn place_of(&self, ticket: u64) -> &AtomicU64 {
        &self.open[(ticket >> 32) as usize % self.open.len()]
    }
}

/// Whether a slot of `owner` that holds `target` has yet to be bound.
pub fn is_unbound(owner: Peer, target: usize) -> bool {
    (target.wrapping_sub(owner.address(owner.0.unbound)) as u64) < owner.0.unbound_size
}

/// What the slot holds, if `target` is one of `owner`'s stubs.
pub fn behind_stub(owner: Peer, target: usize) -> Option<usize> {
    let stubs = owner.address(owner.0.stubs) as *const [i32; 2];
    let stubs = unsafe { slice::from_raw_parts(stubs, owner.0.stub_count as usize) };
    let [_, slot] = stubs.get(stubs.binary_search_by_key(&target, |it| owner.address(it[0].into())).ok()?)?;
    Some(unsafe { &*(owner.address((*slot).into()) as *const AtomicUsize) }.load(Relaxed))
}

fn slot_of(site: u32) -> Option<&'static AtomicUsize> {
    let place: i32 = *unsafe { module::at(config().site_slots, site as usize) };
    (place != 0).then(|| unsafe { module::at(place.into(), 0) })
}

pub fn is_first_call(site: u32, target: usize) -> bool {
    is_unbound(Peer::own(), target) && slot_of(site).is_some()
}

/// If another thread's call is still pending, that stays unattributed.
pub fn keep_pending(site: u32) {
    let tickets = &module::shared().tickets;
    let ticket = tickets.issued.fetch_add(1, Relaxed) << 32 | u64::from(site + 1);
    tickets.place_of(ticket).store(ticket, Relaxed);
    module::state().pending_call.store(ticket, Relaxed);
}

/// The site and the target of the pending call, if that is known by now. No call is given twice.
pub fn take_pending() -> Option<(u32, usize)> {
    let pending = &module::state().pending_call;
    let ticket = pending.load(Relaxed);
    let site = (ticket as u32).checked_sub(1)?;
    let target = Some(slot_of(site)?.load(Relaxed)).filter(|&target| !is_unbound(Peer::own(), target))?;
    let take = |word: &AtomicU64| word.compare_exchange(ticket, 0, Relaxed, Relaxed).is_ok();
    (take(pending) && take(module::shared().tickets.place_of(ticket))).then_some((site, target))
}
