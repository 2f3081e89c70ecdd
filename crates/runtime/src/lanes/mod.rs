//! A slab for each thread, so that probes need no `lock` prefix. x86-64 only.
//!
//! The slabs after slab 0 are *lanes*. All are mapped from the start, one after the other. A process claims a lane in
//! the profile (`claims`), and gives it to one thread, which it knows by its thread pointer. Lanes are reused and never
//! cleared, so nothing counts twice and a killed process loses nothing. If a thread can have none, the process makes
//! its probes atomic (`fallback`).
//!
//! Each way into moved code checks that the thread has a lane in this process, and calls [`attach`] if not. The check
//! compares the thread pointer with an *owner word*, in memory that a fork wipes:
//!
//! | scheme | a probe finds the lane | the owner word |
//! |---|---|---|
//! | segment | by the base of `%gs`, its distance from slab 0 | as far into the owners as the lane is from slab 0 |
//! | table | in the thread's slot, which is the same in every module's table | as far into the owners as the slot is into the table |
//!
//! That takes a call. The first thread also has a *stamp* at a fixed address, which the check tries in line.
//!
//! A hash of the thread pointer gives a few slots to choose from. The first module that a thread enters takes one that is
//! free there. That choice must then stand, as other modules rely on it with no further check.
//!
//! A signal handler may attach while its thread is attaching, and blocking signals takes a system call. So there is no
//! lock: each step is a compare-and-swap, and at worst a thread ends up with two lanes.

mod claims;
mod fallback;
pub mod forks;
pub mod guard;

use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use bolt_web_format::config::{HASH_FACTOR, MOST_LANES, SLOT_TABLE_SIZE, Scheme, WIPED_SIZE};

pub use self::claims::set_aside;
use crate::module::{self, config, header, state, wiped};
use crate::{arch, sys};

/// Indices of slabs, of which 0 is no lane.
const SLABS: usize = MOST_LANES as usize + 1;

/// What a lane's holder is, if not a thread pointer.
const NOT_OURS: usize = 0;
const FREE: usize = 1;
const CHANGING_HANDS: usize = 2;
/// Set in an owner word, it keeps the word for a thread, and yet fails that thread's check.
const PENDING: usize = 1;

/// The last two words of `__padding` in a thread's control block, which glibc never uses (`sysdeps/x86_64/nptl/tls.h`).
/// Every module writes the same to them: where in a table the thread's slot lies, and then its stamp, which is the thread
/// pointer plus the number of that slot among its choices. `isa/src/x86_64/counting.rs` reads them.
pub const SLOT_WORD: usize = 0x2b0;
const STAMP_WORD: usize = 0x2b8;
/// Fewer than a control block's alignment, so that no two threads have one stamp.
const SLOT_CHOICES: usize = 8;
/// Where glibc keeps a thread's id.
const GLIBC_TID: usize = 0x2d0;

pub struct State {
    /// Probes have become atomic, or could not and never will.
    fell_back: AtomicBool,
    claims: claims::State,
    forks: forks::State,
}

pub struct Wiped {
    holders: [AtomicUsize; SLABS],
    /// The owner word of the stamp.
    first_thread: AtomicUsize,
    /// How claims name this process, or 0 until that is known.
    claimant: AtomicU64,
}

fn has_scheme(scheme: Scheme) -> bool {
    config().scheme == scheme as u8
}

fn holders() -> impl Iterator<Item = (usize, &'static AtomicUsize)> {
    wiped().lanes.holders.iter().enumerate().skip(1)
}

fn distance_of(lane: usize) -> usize {
    lane * header().slab_size() as usize
}

fn address_of(lane: usize) -> usize {
    module::address(config().counters) + distance_of(lane)
}

fn replace(word: &AtomicUsize, old: usize, new: usize) -> bool {
    word.compare_exchange(old, new, SeqCst, SeqCst).is_ok()
}

fn slots() -> &'static [AtomicUsize] {
    // SAFETY: the rewriter left room for it.
    unsafe { core::slice::from_raw_parts(module::at(config().slots, 0), SLOT_TABLE_SIZE as usize / 8) }
}

/// Stacks often lie a multiple of 64 MB apart, so no bits of the pointer itself would do. Slot 0 is for threads that have
/// yet to choose.
fn slot_choices(pointer: usize) -> Range<usize> {
    let hash = (pointer as u64).wrapping_mul(HASH_FACTOR) >> (64 - (SLOT_TABLE_SIZE / 8).ilog2());
    let first = (hash as usize).clamp(1, slots().len() - SLOT_CHOICES);
    first..first + SLOT_CHOICES
}

/// `pointer` is the calling thread's.
fn thread_word(pointer: usize, offset: usize) -> &'static AtomicUsize {
    // SAFETY: it lies in this thread's control block.
    unsafe { &*((pointer + offset) as *const AtomicUsize) }
}

/// The calling thread's.
fn slot_of(pointer: usize) -> &'static AtomicUsize {
    &slots()[thread_word(pointer, SLOT_WORD).load(SeqCst) / 8 % slots().len()]
}

/// All that may name the thread with this pointer, and lead it to `lane`.
fn owner_words(lane: usize, pointer: usize) -> &'static [AtomicUsize] {
    let (address, count) = if has_scheme(Scheme::Segment) {
        (module::address(config().wiped + WIPED_SIZE as i64) + distance_of(lane), 1)
    } else {
        (slots()[slot_choices(pointer).start].as_ptr() as usize - SLOT_TABLE_SIZE as usize, SLOT_CHOICES)
    };
    // SAFETY: the owners lie there.
    unsafe { core::slice::from_raw_parts(address as *const AtomicUsize, count) }
}

/// The first step of a run.
pub fn start() {
    if has_scheme(Scheme::Table) {
        // Even a thread that has passed no check then finds a slab.
        slots().iter().for_each(|slot| slot.store(address_of(0), Relaxed));
    }
    // A filter that refuses with an error, as systemd's may, is not one that kills for whatever it did not foresee.
    if !has_scheme(Scheme::Atomic) && module::is_filtered() && fallback::make_probes_atomic().is_err() {
        state().filtered.store(false, Relaxed);
    }
}

pub fn are_possible() -> bool {
    // A module that was built for glibc may run on another libc.
    let is_glibc = || sys::compare_word(arch::thread_pointer() + GLIBC_TID, sys::tid()).is_ok();
    let has_means =
        has_scheme(Scheme::Table) && is_glibc() || has_scheme(Scheme::Segment) && arch::has_segment_instructions();
    has_means && state().wipes.load(Relaxed) && claims::claimant().is_some()
}

#[inline(never)]
pub fn attach() {
    let pointer = arch::thread_pointer();
    let may_have_lane = !state().lanes.fell_back.load(SeqCst) && state().room.load(Relaxed) != 0 && !is_segment_taken();
    if !(may_have_lane && take_lane(pointer).is_some_and(|lane| lead_to(lane, pointer))) {
        fallback::attach();
    }
}

/// Whether other code has given `%gs` a base of its own in this thread.
fn is_segment_taken() -> bool {
    let is_ours = |base: usize| base <= distance_of(config().lanes as usize) && base.is_multiple_of(distance_of(1));
    has_scheme(Scheme::Segment) && arch::has_segment_instructions() && !is_ours(arch::segment_base())
}

/// The ways that take no system call come first.
fn take_lane(pointer: usize) -> Option<usize> {
    let held_by = |thread: usize| holders().find(|it| it.1.load(SeqCst) == thread).map(|it| it.0);
    // No two live threads have the same pointer, so a lane with ours is ours, or a dead thread's.
    held_by(pointer)
        .or_else(|| held_by(arch::pointer_before_libc()).filter(|&lane| take_over(lane, pointer)))
        .or_else(|| holders().find(|it| replace(it.1, FREE, pointer)).map(|it| it.0))
        .or_else(|| claims::claim_free(pointer))
        .or_else(|| holders().map(|it| it.0).find(|&lane| take_over(lane, pointer)))
        .or_else(|| claims::claim_more(pointer))
}

/// Whether an owner word is now kept for the thread with this pointer.
fn keep(word: &AtomicUsize, pointer: usize) -> bool {
    replace(word, 0, pointer | PENDING) || word.load(SeqCst) & !PENDING == pointer
}

/// Gives the number of the thread's slot among its choices, whose `owners` these are. Fails if a live thread has it.
fn take_slot(owners: &[AtomicUsize], pointer: usize) -> Option<usize> {
    let take = |owner: &AtomicUsize| {
        let rival = owner.load(SeqCst) & !PENDING;
        if rival > CHANGING_HANDS && rival != pointer {
            holders().filter(|it| it.1.load(SeqCst) == rival).for_each(|(lane, _)| _ = take_over(lane, FREE));
        }
        keep(owner, pointer)
    };
    let (word, choices) = (thread_word(pointer, SLOT_WORD), slot_choices(pointer));
    let chosen = word.load(SeqCst);
    if !choices.contains(&(chosen / 8)) {
        // A signal handler may have chosen meanwhile.
        replace(word, chosen, 8 * (choices.start + owners.iter().position(take)?));
    }
    Some(word.load(SeqCst) / 8 - choices.start).filter(|&choice| take(&owners[choice]))
}

/// Makes the thread's checks pass, and its probes count in `lane`. Fails if it can have no slot.
fn lead_to(lane: usize, pointer: usize) -> bool {
    let (owners, first) = (owner_words(lane, pointer), &wiped().lanes.first_thread);
    let (owner, value, stamp) = if has_scheme(Scheme::Segment) {
        arch::set_segment_base(distance_of(lane));
        wiped().lanes_end.store(distance_of(config().lanes as usize + 1), Relaxed);
        (&owners[0], distance_of(lane), pointer)
    } else {
        let Some(choice) = take_slot(owners, pointer) else { return false };
        slot_of(pointer).store(address_of(lane), SeqCst);
        thread_word(pointer, STAMP_WORD).store(pointer + choice, SeqCst);
        // Less one, so that a new thread's 0 is not taken for a wiped stamp.
        (&owners[choice], address_of(lane), pointer + choice - 1)
    };
    owner.store(pointer, SeqCst);
    if keep(first, pointer) {
        wiped().first_lane.store(value, SeqCst);
        wiped().first_stamp.store(stamp, SeqCst);
        first.store(pointer, SeqCst);
    }
    true
}

/// Gives a lane to `heir`, if its thread has ended.
///
/// A thread's id proves nothing here, as a new thread can have a dead one's pointer and pass its checks unseen. But the
/// word at a live thread's pointer points to itself. The second look is for a thread that started after the first.
#[inline(never)]
fn take_over(lane: usize, heir: usize) -> bool {
    let holder = &wiped().lanes.holders[lane];
    let old = holder.load(SeqCst);
    let has_ended = || {
        old == arch::pointer_before_libc()
            || matches!(sys::compare_word(old, old as u32), Err(sys::EAGAIN | sys::EFAULT))
    };
    if old <= CHANGING_HANDS || !has_ended() || !replace(holder, old, CHANGING_HANDS) {
        return false;
    }
    let first = &wiped().lanes.first_thread;
    let words = || owner_words(lane, old).iter().chain([first]);
    words().for_each(|word| _ = replace(word, old, old | PENDING));
    if first.load(SeqCst) == old | PENDING {
        wiped().first_stamp.store(0, SeqCst);
    }
    let is_free = has_ended() && words().all(|word| replace(word, old | PENDING, 0) || word.load(SeqCst) != old);
    holder.store(if is_free { heir } else { old }, SeqCst);
    is_free
}

/// The fini hook's part.
pub fn finish() {
    forks::stop_watching();
    claims::mark_finished();
}
