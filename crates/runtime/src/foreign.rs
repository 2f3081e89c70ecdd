//! Naming a target outside this module in a way that every run shares: a module's number, and a link-time address.
//!
//! Run-time addresses are remembered in two places, for speed: the sites' private words, and the *page cache*, from
//! which the assembly makes keys. Both are cleared of them whenever a peer comes or goes.
//!
//! Bits 12-23 of an address pick a word of the page cache. That is the key of the page's first byte, except that it has
//! the rest of the address, plus 1, in place of the site.

use core::slice;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use bolt_web_format::config::CACHED_PAGES;
use bolt_web_format::file::{Key, MOST_MODULES};

use crate::module::{self, config};
use crate::peers::{self, PAGE_BITS, Peer};

const IN_PAGE: u32 = (1 << PAGE_BITS) - 1;

#[inline(never)]
pub fn key(site: u32, target: usize) -> Key {
    let in_peer = peers::holding(target).and_then(|peer| {
        let address = u32::try_from(target.wrapping_sub(peer.bias())).ok().filter(|it| it | IN_PAGE != u32::MAX)?;
        Some((number_of(&peer.header().program)?, Some(address)))
    });
    let (module, offset) = in_peer.unwrap_or_default();

    let (page, first_byte) = (target >> PAGE_BITS, offset.map(|offset| offset & !IN_PAGE));
    let tag = (page / CACHED_PAGES + 1) as u64;
    if tag < 1 << 24 {
        let word = u64::from(module) << 56 | tag << 32 | u64::from(first_byte.unwrap_or(u32::MAX));
        page_cache(Peer::own())[page % CACHED_PAGES].store(word, SeqCst);
        note_remembered();
    }
    Key { site, module, offset, is_late: false }
}

/// Call it after an address of another module has been stored.
pub fn note_remembered() {
    module::state().remembers_foreign.store(true, SeqCst);
}

/// The module's number in the profile, which it is given if it has none and there is room.
fn number_of(identity: &[u8; 16]) -> Option<u8> {
    let identity = u128::from_le_bytes(*identity);
    let (low, high) = (identity as u64, (identity >> 64) as u64);
    let has = |word: &AtomicU64, half| word.compare_exchange(0, half, SeqCst, SeqCst).err().is_none_or(|it| it == half);
    // Whoever finds the first half writes the second too, so nobody waits for a process that may have died.
    let holds = |number: &u8| {
        let [first, second]: &[AtomicU64; 2] = unsafe { module::at(config().modules, usize::from(*number)) };
        [0, low].contains(&first.load(Relaxed)) && has(first, low) && has(second, high)
    };
    (1..=MOST_MODULES).find(holds)
}

/// How many slots of the pair table have been given to other modules' addresses and to late keys.
pub fn slots_taken() -> &'static AtomicU64 {
    unsafe { module::at(config().modules, 0) }
}

fn page_cache(owner: Peer) -> &'static [AtomicU64; CACHED_PAGES] {
    unsafe { &*(owner.address(owner.0.page_cache) as *const _) }
}

/// Makes `owner` look up its foreign targets anew.
#[inline(never)]
pub fn forget(owner: Peer) {
    if !owner.state().remembers_foreign.swap(false, SeqCst) {
        return;
    }
    page_cache(owner).iter().filter(|word| word.load(Relaxed) != 0).for_each(|word| word.store(0, Relaxed));
    let (first, count) = (owner.address(owner.0.site_targets) as *const AtomicUsize, owner.header().shape.sites);
    let code = owner.address(owner.0.code);
    for word in unsafe { slice::from_raw_parts(first, count as usize) } {
        let target = word.load(Relaxed);
        if target != 0 && target.wrapping_sub(code) as u64 >= owner.0.code_size {
            word.store(0, Relaxed);
        }
    }
}
