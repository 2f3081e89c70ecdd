//! Counting the targets of indirect calls and jumps.
//!
//! A probe counts a site's first target by itself, once it finds the address in the site's private word. All other
//! targets come here. Keys are shared by every run and written once, so no lock is needed, and a counter means the
//! same in every slab. The assembly counts pairs that are in the table already, and leaves the rest to this file.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use bolt_web_format::config::{HASH_FACTOR, HASH_SHIFT, PAIR_PROBES};
use bolt_web_format::file::Key;

use crate::module::{self, config, header};

pub extern "C" fn record(site: u32, target: usize) {
    module::counter(counter_for(site, target)).fetch_add(1, Relaxed);
}

fn counter_for(site: u32, target: usize) -> u64 {
    let (config, shape) = (config(), &header().shape);
    let offset = target.wrapping_sub(module::address(config.code)) as u64;
    let key = Key { site, offset: (offset < config.code_size).then_some(offset as u32) }.encode();

    // Many addresses share the key for "outside". The first keeps the private word, and the others become a pair.
    let private: &AtomicUsize = unsafe { module::at(config.site_targets, site as usize) };
    if private.load(Relaxed) == 0 && claim(config.keys, site, key) {
        private.store(target, Relaxed);
        return shape.site_counter(site);
    }
    let first = (key.wrapping_mul(HASH_FACTOR) >> HASH_SHIFT & config.pair_mask) as u32;
    match (first..first + PAIR_PROBES).find(|&slot| claim(config.pair_keys, slot, key)) {
        Some(slot) => shape.pair_counter(slot),
        None => shape.site_counter(site) + 1,
    }
}

/// Whether the slot holds `key`, after putting it there if the slot was free.
fn claim(table: i64, slot: u32, key: u64) -> bool {
    let word: &AtomicU64 = unsafe { module::at(table, slot as usize) };
    match word.load(Relaxed) {
        0 => word.compare_exchange(0, key, Relaxed, Relaxed).err().is_none_or(|other| other == key),
        held => held == key,
    }
}
