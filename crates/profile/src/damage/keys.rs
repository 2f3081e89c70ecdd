//! A key can stand only in its site's own slot, or near the slot of the pair table that its hash picks.

use bolt_web_format::config::{HASH_FACTOR, HASH_SHIFT, PAIR_PROBES};
use bolt_web_format::file::{Key, Shape};

use crate::Error;
use crate::recording::Stored;

const IMPOSSIBLE: Error = Error::Damaged("its table of indirect calls holds impossible values");

/// Whether each count has its key, and the keys have counts.
///
/// A site whose own key is free may have a count: a call through a null pointer matches it.
pub fn are_complete(stored: &Stored<'_>, counters: &[u64], keys: &[u64]) -> Result<bool, Error> {
    let shape = stored.header.shape;
    let (site_keys, pair_keys) = keys.split_at(shape.sites as usize);
    let site_of = |word: u64| Key::decode(word).map(|key| key.site).filter(|&site| site < shape.sites);
    if site_keys.iter().zip(0..).any(|(&word, site)| word != 0 && site_of(word) != Some(site)) {
        return Err(IMPOSSIBLE);
    }
    let mut is_complete = true;
    for (&word, slot) in pair_keys.iter().zip(0u32..) {
        is_complete &= if word == 0 {
            counters[shape.pair_counter(slot) as usize] == 0
        } else {
            let site = site_of(word).filter(|_| slot.wrapping_sub(first_slot(word, shape)) < PAIR_PROBES);
            // A site's first target takes its own key.
            site_keys[site.ok_or(IMPOSSIBLE)? as usize] != 0
        };
    }
    // No site is reached without passing a counter. A program may have started since they were read.
    let is_zero = |words: &[u64]| words.iter().all(|&word| word == 0);
    let is_wiped = is_zero(counters) && !is_zero(keys) && is_zero(&stored.counters()) && !stored.has_grown();
    Ok(is_complete && !is_wiped)
}

/// As the runtime hashes. Every run that adds to a file must agree on it.
pub fn first_slot(word: u64, shape: Shape) -> u32 {
    (word.wrapping_mul(HASH_FACTOR) >> HASH_SHIFT) as u32 & shape.pairs.saturating_sub(PAIR_PROBES + 1)
}

/// `merge` leaves the sites' keys free, lists the pairs that have counts in order, and writes nothing after them.
pub fn check_merged(stored: &Stored<'_>, counters: &[u64], keys: &[u64]) -> Result<(), Error> {
    let shape = stored.header.shape;
    if stored.header.tally.slabs != 1 || !stored.beyond().is_empty() {
        return Err(Error::Damaged("it is not as long as its header says"));
    }
    let (site_keys, pair_keys) = keys.split_at(shape.sites as usize);
    let pairs = || pair_keys.iter().map(|&word| Key::decode(word));
    let is_sound = (0..).zip(site_keys).all(|(site, &word)| word | counters[shape.site_counter(site) as usize] == 0)
        && pairs().all(|key| key.is_some_and(|key| key.site < shape.sites))
        && pairs().is_sorted_by(|one, next| one < next)
        && (0..shape.pairs).all(|slot| counters[shape.pair_counter(slot) as usize] != 0);
    if is_sound { Ok(()) } else { Err(IMPOSSIBLE) }
}
