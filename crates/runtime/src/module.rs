//! The instrumented module that this copy of the runtime lives in, and the state kept in its zero-filled segment.

use core::cell::UnsafeCell;
use core::mem::offset_of;
use core::slice;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use bolt_web_format::config::{self, Config};
use bolt_web_format::file::{self, Header};

use crate::environment::Environment;
use crate::profile::Profile;
use crate::{arch, peers, plt, thread_id, trace};

/// All zeros is its starting value.
#[repr(C)]
pub struct State {
    pub register_atfork: AtomicUsize,
    pub cxa_finalize: AtomicUsize,
    pub rendezvous: AtomicPtr<peers::Rendezvous>,
    pub started: AtomicBool,
    /// The module started under a seccomp filter, which may allow no more than the dynamic loader needs.
    pub filtered: AtomicBool,
    /// Whether the kernel really zeroes [`Wiped`] in a fork's child.
    pub wipes: AtomicBool,
    /// How many slabs after the first, or chunks of the log, the file has room for.
    pub room: AtomicU64,
    /// `AT_HWCAP` and `AT_HWCAP2`, which say what registers and instructions there are.
    pub hardware: [AtomicUsize; 2],
    /// What `cpuid` says of the same, or 0 until it is asked.
    #[cfg(target_arch = "x86_64")]
    pub features: AtomicUsize,
    /// What the thread pointer points to until libc sets it.
    #[cfg(target_arch = "x86_64")]
    pub stand_in: AtomicUsize,
    #[cfg(target_arch = "x86_64")]
    pub lanes: crate::lanes::State,
    /// A site's private word, or the page cache, may hold an address outside this module.
    pub remembers_foreign: AtomicBool,
    /// The ticket of a call through a slot that was not bound, or 0.
    pub pending_call: AtomicU64,
    pub peers: peers::State,
    pub thread_id: thread_id::State,
    pub trace: trace::State,
    pub guarded: UnsafeCell<Guarded>,
}

/// The state that only the lock's holder touches.
pub struct Guarded {
    pub environment: Environment,
    pub profile: Profile,
}

/// The state that a fork's child must not inherit.
#[repr(C)]
pub struct Wiped {
    pub attached: AtomicBool,
    pub first_stamp: AtomicUsize,
    pub first_lane: AtomicUsize,
    pub lanes_end: AtomicUsize,
    pub lock: AtomicU32,
    pub lock_has_waiters: AtomicBool,
    /// This is the process that started the run.
    pub is_founder: AtomicBool,
    /// 0 until a thread of a fork's child finds out.
    pub pid: AtomicU32,
    #[cfg(target_arch = "x86_64")]
    pub lanes: crate::lanes::Wiped,
}

/// The state that the forks of one run share.
pub struct Shared {
    pub finished: AtomicBool,
    pub tickets: plt::Tickets,
    #[cfg(target_arch = "x86_64")]
    pub ran_out_of_lanes: AtomicBool,
}

/// [`file::Tally`], as processes share it.
#[repr(C)]
pub struct Tally {
    pub runs: AtomicU64,
    pub finished: AtomicU64,
    pub lost: AtomicU64,
    pub slabs: AtomicU64,
    pub chunks: AtomicU64,
    pub steered: AtomicU64,
    pub threads: AtomicU64,
    pub reserved_chunks: AtomicU64,
}

/// Likewise [`file::History`].
#[repr(C)]
pub struct History {
    pub latest: [AtomicU32; 16],
    pub milestones: [AtomicU32; 32],
}

const _: () = {
    assert!(size_of::<State>() as u64 <= config::STATE_SIZE);
    assert!(offset_of!(State, register_atfork) as u64 == config::REGISTER_ATFORK_SLOT);
    assert!(offset_of!(State, cxa_finalize) as u64 == config::CXA_FINALIZE_SLOT);
    assert!(offset_of!(State, rendezvous) as u64 == config::RENDEZVOUS_SLOT);
    assert!(size_of::<Wiped>() as u64 <= config::WIPED_SIZE);
    assert!(offset_of!(Wiped, attached) as u64 == config::ATTACHED);
    assert!(offset_of!(Wiped, first_stamp) as u64 == config::FIRST_STAMP);
    assert!(offset_of!(Wiped, first_lane) as u64 == config::FIRST_LANE);
    assert!(offset_of!(Tally, reserved_chunks) == offset_of!(file::Tally, reserved_chunks));
    assert!(size_of::<History>() == size_of::<file::History>());
};

pub fn config() -> &'static Config {
    // SAFETY: the rewriter filled it in, and it is read-only.
    unsafe { &*(arch::config_address() as *const Config) }
}

/// The run-time address of a place that the config names.
pub fn address(place: i64) -> usize {
    arch::config_address().wrapping_add(place as usize)
}

/// # Safety
/// The rewriter must have put a `T` there, or left zeros that are one.
pub unsafe fn at<T>(place: i64, index: usize) -> &'static T {
    unsafe { &*(address(place) as *const T).add(index) }
}

pub fn state() -> &'static State {
    unsafe { at(config().state, 0) }
}

pub fn wiped() -> &'static Wiped {
    unsafe { at(config().wiped, 0) }
}

pub fn shared() -> &'static Shared {
    unsafe { at(config().shared, 0) }
}

pub fn is_filtered() -> bool {
    state().filtered.load(Relaxed)
}

/// Whether system calls may be risked after start-up: nothing shows that a filter is there, or will be.
pub fn may_call() -> bool {
    !is_filtered() && config().installs_filter == 0
}

/// The header that a new profile starts with. Unlike the mapped one, no other process can change it.
pub fn header() -> &'static Header {
    unsafe { at(config().preamble, 0) }
}

pub fn preamble() -> &'static [u8] {
    unsafe { slice::from_raw_parts(address(config().preamble) as *const u8, header().functions().end as usize) }
}

pub fn tally() -> &'static Tally {
    unsafe { at(config().header + file::TALLY_OFFSET as i64, 0) }
}

pub fn history() -> &'static History {
    unsafe { at(config().header + offset_of!(Header, history) as i64, 0) }
}

/// A counter of slab 0, where any thread may add atomically under any scheme.
pub fn counter(index: u64) -> &'static AtomicU64 {
    unsafe { at(config().counters, index as usize) }
}
