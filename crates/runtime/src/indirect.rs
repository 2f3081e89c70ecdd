//! Counting the targets of indirect calls and jumps.
//!
//! A probe counts a site's first target by itself, once it finds the address in the site's private word. All other
//! targets come here. Keys are shared by every run and written once, so no lock is needed, and a counter means the
//! same in every slab. The assembly counts pairs that are in the table already, and leaves the rest to this file.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use bolt_web_format::config::{HASH_FACTOR, HASH_SHIFT, PAIR_PROBES};
use bolt_web_format::file::Key;

use crate::module::{self, config, header};
use crate::peers::{self, Peer};
use crate::{foreign, plt};

pub extern "C" fn record(site: u32, target: usize) {
    settle();
    module::counter(counter_for(site, target).unwrap_or(header().shape.site_counter(site) + 1)).fetch_add(1, Relaxed);
}

/// Names the callee of the last call that went by way of the loader.
#[inline(never)]
pub fn settle() {
    if let Some((site, target)) = plt::take_pending()
        && let Some(counter) = pair_counter(Key { is_late: true, ..key_at(site, target) })
    {
        module::counter(counter).fetch_add(1, Relaxed);
    }
}

/// `None` if the call is unattributed.
fn counter_for(site: u32, target: usize) -> Option<u64> {
    if plt::is_first_call(site, target) {
        plt::keep_pending(site);
        return None;
    }
    let outside = || pair_counter(Key { site, ..Key::default() });
    let Some(key) = key_of(site, target) else { return outside() };
    // Many addresses share the key for "outside". The first keeps the private word, and the others become a pair.
    let private: &AtomicUsize = unsafe { module::at(config().site_targets, site as usize) };
    let held = private.load(Relaxed);
    // A probe that must keep the flags does not look at the private word. As a pair, its target stays out of this file.
    if held == target && target != 0 {
        return pair_counter(key).or(Some(header().shape.site_counter(site)));
    }
    if held != 0 || !claim(config().keys, site, key.encode()) {
        return pair_counter(key).or_else(|| (key.module != 0).then(outside)?);
    }
    private.store(target, SeqCst);
    if key.module != 0 || key.offset.is_none() {
        foreign::note_remembered();
    }
    Some(header().shape.site_counter(site))
}

/// Looks past a stub to the function that it stands for. `None` if the loader has yet to say which peer has that.
fn key_of(site: u32, target: usize) -> Option<Key> {
    let key = key_at(site, target);
    let owner = if key.module == 0 { Some(Peer::own()) } else { peers::holding(target) };
    match owner.and_then(|owner| Some((owner, plt::behind_stub(owner, target)?))) {
        Some((owner, behind)) if plt::is_unbound(owner, behind) => (!peers::have_met()).then_some(key),
        Some((_, behind)) => Some(key_at(site, behind)).filter(|key| key.offset.is_some()).or(Some(key)),
        None => Some(key),
    }
}

fn key_at(site: u32, target: usize) -> Key {
    let offset = target.wrapping_sub(module::address(config().code)) as u64;
    if offset < config().code_size {
        Key { site, offset: Some(offset as u32), ..Key::default() }
    } else {
        foreign::key(site, target)
    }
}

/// Half of the table is kept for the module's own targets, as a jump whose target is lost spoils its function's counts.
fn pair_counter(key: Key) -> Option<u64> {
    let (config, is_rationed, key) = (config(), key.module != 0 || key.is_late, key.encode());
    let first = (key.wrapping_mul(HASH_FACTOR) >> HASH_SHIFT & config.pair_mask) as u32;
    for slot in first..first + PAIR_PROBES {
        let is_free = unsafe { module::at::<AtomicU64>(config.pair_keys, slot as usize) }.load(Relaxed) == 0;
        if is_rationed && is_free && foreign::slots_taken().fetch_add(1, Relaxed) > config.pair_mask / 2 {
            return None;
        }
        if claim(config.pair_keys, slot, key) {
            return Some(header().shape.pair_counter(slot));
        }
    }
    None
}

/// Whether the slot holds `key`, after putting it there if the slot was free.
fn claim(table: i64, slot: u32, key: u64) -> bool {
    let word: &AtomicU64 = unsafe { module::at(table, slot as usize) };
    match word.load(Relaxed) {
        0 => word.compare_exchange(0, key, SeqCst, Relaxed).err().is_none_or(|other| other == key),
        held => held == key,
    }
}
