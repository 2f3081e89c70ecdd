//! A site's own key names that site, and every other key names some site.

use bolt_web_format::file::Key;

use crate::Error;
use crate::file::stored::Stored;

pub const IMPOSSIBLE: Error = Error::Damaged("its table of indirect calls holds impossible values");

/// Whether each count has its key, and the keys have counts.
///
/// A site whose own key is free may have a count: a call through a null pointer matches it.
pub fn are_complete(stored: &Stored<'_>, counters: &[u64], keys: &[u64]) -> Result<bool, Error> {
    let shape = stored.header.shape;
    let (site_keys, pair_keys) = keys.split_at(shape.sites as usize);
    let key_of = |word: u64| Key::decode(word).filter(|key| key.site < shape.sites);
    let is_key_of = |word: u64, site: u32| key_of(word).is_some_and(|key| key.site == site && !key.is_late);
    if site_keys.iter().zip(0..).any(|(&word, site)| word != 0 && !is_key_of(word, site)) {
        return Err(IMPOSSIBLE);
    }
    let mut is_complete = true;
    for (&word, slot) in pair_keys.iter().zip(0u32..) {
        is_complete &= if word == 0 {
            counters[shape.pair_counter(slot) as usize] == 0
        } else {
            // A site's first target takes its own key, unless the loader had yet to bind it.
            let key = key_of(word).ok_or(IMPOSSIBLE)?;
            key.is_late || key.offset.is_none() || site_keys[key.site as usize] != 0
        };
    }
    // No site is reached without passing a counter. A program may have started since they were read.
    let is_zero = |words: &[u64]| words.iter().all(|&word| word == 0);
    let is_wiped = is_zero(counters) && !is_zero(keys) && is_zero(&stored.counters()) && !stored.has_grown();
    Ok(is_complete && !is_wiped)
}
