//! Sharing the lanes of a profile among processes.
//!
//! The profile has a word for each slab, which names the process that counts there by its pid and its pid namespace.
//! A claim is never given up, as a process counts until its last instruction. Others clear it once that process is
//! gone. This needs no lock on the file, so it works on every file system.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64};

use bolt_web_format::file::CLAIMS_SIZE;

use super::{FREE, NOT_OURS, SLABS, address_of, holders};
use crate::module::{self, config, header, tally, wiped};
use crate::room;
use crate::sys::{self, File};

/// In a claim: the module has run its fini hook. If it starts again in that process, it was unloaded.
const FINISHED: u64 = 1 << 31;
const PID: u64 = FINISHED - 1;

/// A run starts with this many lanes in reserve, if they fit in as many bytes.
const SPARE_LANES: u64 = 7;
const SPARE_BYTES: u64 = 512 << 10;

const _: () = assert!(8 * SLABS as u64 <= CLAIMS_SIZE);

pub struct State {
    /// This process as a claimant, or its nearest ancestor that was one.
    last_claimant: AtomicU64,
    /// Lanes whose addresses show another lane in this process: see `forks`.
    pub(super) hidden: [AtomicBool; SLABS],
}

fn state() -> &'static State {
    &module::state().lanes.claims
}

/// Those of the lanes that have disk blocks, and that this process may use.
fn claims() -> impl Iterator<Item = (usize, &'static AtomicU64)> {
    let end = tally().slabs.load(SeqCst).min(1 + module::state().room.load(Relaxed)) as usize;
    // SAFETY: the claims are mapped there.
    (1..end)
        .filter(|&lane| !state().hidden[lane].load(Relaxed))
        .map(|lane| (lane, unsafe { module::at(config().claims, lane) }))
}

/// How claims name this process. Without `/proc` its namespace is not known, and nobody could tell when it is gone.
#[inline(never)]
pub fn claimant() -> Option<u64> {
    if wiped().lanes.claimant.load(SeqCst) == 0 {
        set_claimant(sys::status(c"/proc/self/ns/pid", 0).ok()?.inode << 32 | u64::from(sys::pid()));
    }
    Some(wiped().lanes.claimant.load(SeqCst))
}

fn set_claimant(claimant: u64) {
    state().last_claimant.store(claimant, SeqCst);
    wiped().lanes.claimant.store(claimant, SeqCst);
}

/// Spares a fork's child the system calls of [`claimant`]. A new namespace counts its pids from 1 again, so a pid above
/// the parent's is taken as evidence that the namespace is the same.
pub fn inherit_namespace(pid: u32) {
    let parent = state().last_claimant.load(SeqCst);
    if parent != 0 && u64::from(pid) > parent & PID {
        set_claimant(parent & !PID | u64::from(pid));
    }
}

/// At start-up: claims a lane for the first thread, and sees to it that a few more are free.
#[inline(never)]
pub fn set_aside(file: &File) {
    clear_dead(true);
    let reserve = |lane: u64| {
        room::reserve(file, header().slab(lane).start..header().slab(lane + 1).start, address_of(lane as usize))
    };
    while claim_free(FREE).is_none() && add_lane(reserve) {}
    let spare = (SPARE_BYTES / header().slab_size()).min(SPARE_LANES) as usize;
    while claims().filter(|it| it.1.load(SeqCst) == 0).count() < spare && add_lane(reserve) {}
}

/// Claims a lane that has blocks and no claimant, and gives it to `holder`.
#[inline(never)]
pub fn claim_free(holder: usize) -> Option<usize> {
    let claimant = claimant()?;
    let (lane, _) = claims().find(|it| it.1.compare_exchange(0, claimant, SeqCst, SeqCst).is_ok())?;
    wiped().lanes.holders[lane].store(holder, SeqCst);
    Some(lane)
}

/// Likewise, when none is free. Only a new process looks for dead ones, so a new thread makes no call but `futex`.
#[inline(never)]
pub fn claim_more(holder: usize) -> Option<usize> {
    claimant()?;
    if holders().all(|it| it.1.load(SeqCst) == NOT_OURS) {
        clear_dead(false);
    }
    loop {
        if let Some(lane) = claim_free(holder) {
            return Some(lane);
        }
        if !add_lane(|lane| room::reserve_mapped(address_of(lane as usize), header().slab_size())) {
            return claim_free(holder);
        }
    }
}

fn add_lane(reserve: impl Fn(u64) -> sys::Result) -> bool {
    let lane = tally().slabs.load(SeqCst);
    let is_added = lane <= module::state().room.load(Relaxed) && reserve(lane).is_ok();
    if is_added {
        tally().slabs.fetch_max(lane + 1, SeqCst);
    }
    is_added
}

#[inline(never)]
fn clear_dead(is_starting: bool) {
    let own = wiped().lanes.claimant.load(SeqCst);
    for (_, word) in claims() {
        let claim = word.load(SeqCst);
        let is_unloaded = is_starting && claim == own | FINISHED;
        if claim >> 32 == own >> 32 && (is_unloaded || sys::process_is_gone((claim & PID) as u32)) {
            let _ = word.compare_exchange(claim, 0, SeqCst, SeqCst);
        }
    }
}

pub fn mark_finished() {
    claims()
        .filter(|it| wiped().lanes.holders[it.0].load(SeqCst) != NOT_OURS)
        .for_each(|it| _ = it.1.fetch_or(FINISHED, SeqCst));
}
