//! The instrumented module that this copy of the runtime lives in, and the state kept in its zero-filled segment.

use core::cell::UnsafeCell;
use core::mem::offset_of;
use core::slice;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use bolt_web_format::config::{self, Config};
use bolt_web_format::file::{self, Header};

use crate::environment::Environment;
use crate::profile::Profile;
use crate::{arch, trace};

/// All zeros is its starting value.
#[repr(C)]
pub struct State {
    pub attached: AtomicBool,
    pub thread_slot: AtomicUsize,
    pub register_atfork: AtomicUsize,
    pub cxa_finalize: AtomicUsize,
    /// Whether the kernel really zeroes [`Wiped`] in a fork's child.
    pub wipes: AtomicBool,
    /// `AT_HWCAP`, which says what registers there are to save.
    pub hardware: AtomicUsize,
    /// What `cpuid` says of the same, or 0 until it is asked.
    #[cfg(target_arch = "x86_64")]
    pub features: AtomicUsize,
    /// What the thread pointer points to until libc sets it.
    #[cfg(target_arch = "x86_64")]
    pub stand_in: AtomicUsize,
    pub trace: trace::State,
    pub guarded: UnsafeCell<Guarded>,
}

/// The state that only the lock's holder touches.
pub struct Guarded {
    /// The process that started this run, or 0 before the profile is opened.
    pub run_pid: u32,
    pub finished: bool,
    pub environment: Environment,
    pub profile: Profile,
    #[cfg(target_arch = "x86_64")]
    pub lanes: crate::lanes::Lanes,
}

/// The state that a fork's child must not inherit.
#[repr(C)]
pub struct Wiped {
    pub epoch: AtomicU64,
    pub lock: AtomicU32,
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
}

const _: () = {
    assert!(size_of::<State>() as u64 <= config::STATE_SIZE);
    assert!(offset_of!(State, attached) as u64 == config::ATTACHED);
    assert!(offset_of!(State, thread_slot) as u64 == config::THREAD_SLOT);
    assert!(offset_of!(State, register_atfork) as u64 == config::REGISTER_ATFORK_SLOT);
    assert!(offset_of!(State, cxa_finalize) as u64 == config::CXA_FINALIZE_SLOT);
    assert!(offset_of!(Tally, threads) == offset_of!(file::Tally, threads));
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

/// A counter of slab 0, where any thread may add atomically under any scheme.
pub fn counter(index: u64) -> &'static AtomicU64 {
    unsafe { at(config().counters, index as usize) }
}
