//! The other instrumented modules of the process, and where their code lies.
//!
//! The loader's list of modules cannot be read at any moment, as another thread may be closing a library. So each
//! module has a table of its own. A library that starts introduces itself and each module before it in that list to each
//! other, and takes that back when it is finalized. That much of the list is stable: `dlopen` holds the loader's lock
//! while it runs initializers, and the modules that came with the program are first in the list and are never closed.
//!
//! An instrumented module is known by the last of its dynamic strings: [`Config::mark`], and the address of its config.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use core::{iter, ptr, slice};

use bolt_web_format::config::{Config, MARK_ADDRESS_DIGITS, MARK_SIZE};
use bolt_web_format::file::Header;

use crate::module::{self, config};
use crate::{foreign, text};

const MOST_PEERS: usize = 512;
pub const PAGE_BITS: u32 = 12;
/// Enough to count the pages of 4 GB of code.
const LENGTH_BITS: u32 = 21;
/// How long to wait for a thread that may be gone, as in a fork's child.
const MOST_SPINS: u32 = 1 << 24;

const DT_STRTAB: usize = 5;
const DT_STRSZ: usize = 10;

pub struct State {
    /// The module is the process's executable, which stays to the end.
    pub is_program: AtomicBool,
    has_left: AtomicBool,
    /// It is writing to its peers, to tell them so.
    is_leaving: AtomicBool,
    /// No entry before this is free, and none from `used` on is taken.
    first_free: AtomicUsize,
    used: AtomicUsize,
    entries: [Entry; MOST_PEERS],
}

struct Entry {
    /// The address of the peer's config, or 0.
    config: AtomicUsize,
    /// The first page of its code, and below that the number of pages. One word cannot be read half changed.
    pages: AtomicU64,
    /// It was loaded before the table's owner.
    is_earlier: AtomicBool,
}

/// The public parts of the loader's `r_debug` and `link_map`.
#[repr(C)]
pub struct Rendezvous {
    version: i32,
    first: *const LinkMap,
}

#[repr(C)]
struct LinkMap {
    bias: usize,
    name: usize,
    dynamic: *const [usize; 2],
    next: *const LinkMap,
}

/// An instrumented module with the same runtime. It may be used only while it cannot be unloaded.
#[derive(Clone, Copy)]
pub struct Peer(pub &'static Config);

impl Peer {
    pub fn own() -> Self {
        Self(config())
    }

    pub fn address(self, place: i64) -> usize {
        (ptr::from_ref(self.0) as usize).wrapping_add(place as usize)
    }

    pub fn header(self) -> &'static Header {
        unsafe { &*(self.address(self.0.preamble) as *const Header) }
    }

    /// All zeros if the module has yet to start.
    pub fn state(self) -> &'static module::State {
        unsafe { &*(self.address(self.0.state) as *const module::State) }
    }

    /// What to take from a run-time address to get the link-time one.
    pub fn bias(self) -> usize {
        self.address(self.0.code).wrapping_sub(self.header().code_start as usize)
    }

    fn entries(self) -> impl Iterator<Item = &'static Entry> {
        let table = &self.state().peers;
        table.entries.iter().take(table.used.load(SeqCst))
    }

    /// Says whether there was room.
    fn learn(self, other: Self, is_earlier: bool) -> bool {
        let table = &self.state().peers;
        let claim = |entry: &Entry| entry.config.compare_exchange(0, other.address(0), SeqCst, Relaxed).is_ok();
        let mut candidates = table.entries.iter().enumerate().skip(table.first_free.load(Relaxed));
        let Some((index, entry)) = candidates.find(|(_, entry)| claim(entry)) else { return false };
        table.first_free.store(index + 1, Relaxed);
        table.used.fetch_max(index + 1, SeqCst);
        let start = other.address(other.0.code) as u64;
        let (first, end) = (start >> PAGE_BITS, (start + other.0.code_size).div_ceil(1 << PAGE_BITS));
        entry.is_earlier.store(is_earlier, Relaxed);
        entry.pages.store(first << LENGTH_BITS | (end - first), SeqCst);
        foreign::forget(self);
        true
    }

    fn unlearn(self, other: Self) {
        let is_other = |(_, entry): &(usize, &Entry)| entry.config.load(SeqCst) == other.address(0);
        if let Some((index, entry)) = self.entries().enumerate().find(is_other) {
            entry.pages.store(0, SeqCst);
            foreign::forget(self);
            self.state().peers.first_free.fetch_min(index, Relaxed);
            // This comes last, as `self` may be unmapped from then on.
            entry.config.store(0, SeqCst);
        }
    }
}

impl Entry {
    fn peer(&self) -> Option<Peer> {
        unsafe { (self.config.load(SeqCst) as *const Config).as_ref().map(Peer) }
    }
}

impl LinkMap {
    fn as_peer(&self) -> Option<Peer> {
        // SAFETY: the loader has read the dynamic table, which ends with a tag of 0.
        let tags = (0..).map_while(|index| (!self.dynamic.is_null()).then(|| unsafe { *self.dynamic.add(index) }));
        let value = |tag| tags.clone().take_while(|it| it[0] != 0).find(|it| it[0] == tag).map(|it| it[1]);
        let start = value(DT_STRSZ)?.checked_sub(MARK_SIZE + MARK_ADDRESS_DIGITS + 1)?;
        // A bias below zero would defeat the test that follows.
        let strings = value(DT_STRTAB).filter(|_| self.bias.cast_signed() >= 0)?;
        // glibc adds the bias in place, unless the table is read-only.
        let strings = if strings < self.bias { strings + self.bias } else { strings };
        // SAFETY: the bytes are in the string table.
        let last = unsafe { slice::from_raw_parts((strings + start) as *const u8, MARK_SIZE + MARK_ADDRESS_DIGITS) };
        let address = text::parse_number(last.strip_prefix(&config().mark)?, 16)? as usize;
        // SAFETY: the rewriter wrote the mark, for this very runtime.
        Some(Peer(unsafe { &*(self.bias.wrapping_add(address) as *const Config) }))
    }
}

/// The peer whose code is at `target`. As that is about to be called, it stays loaded.
pub fn holding(target: usize) -> Option<Peer> {
    let holds =
        |pages: u64| (target as u64 >> PAGE_BITS).wrapping_sub(pages >> LENGTH_BITS) < pages % (1 << LENGTH_BITS);
    Peer::own().entries().find(|entry| holds(entry.pages.load(SeqCst)))?.peer()
}

pub fn have_met() -> bool {
    module::state().peers.used.load(Relaxed) != 0
}

/// Only the init hook may call this.
#[inline(never)]
pub fn join() {
    // SAFETY: the loader wrote the address of its `_r_debug`, or 0.
    let Some(rendezvous) = (unsafe { module::state().rendezvous.swap(ptr::null_mut(), Relaxed).as_ref() }) else {
        return;
    };
    let (own, bias) = (Peer::own(), Peer::own().bias());
    let maps = iter::successors(unsafe { rendezvous.first.as_ref() }, |map| unsafe { map.next.as_ref() });
    // What `dlmopen` loads is in another list.
    let position = maps.clone().position(|map| map.bias == bias).unwrap_or(0);
    for peer in maps.take(position).filter_map(LinkMap::as_peer) {
        // Neither may know the other unless the other will say when it leaves.
        if !peer.state().peers.has_left.load(SeqCst) && peer.learn(own, false) && !own.learn(peer, true) {
            peer.unlearn(own);
        }
    }
}

/// Afterwards no peer takes an address for this module's, so other code may be loaded in its place.
#[inline(never)]
pub fn leave() {
    let (own, table) = (Peer::own(), &module::state().peers);
    if table.is_program.load(Relaxed) || table.has_left.swap(true, SeqCst) {
        return;
    }
    table.is_leaving.store(true, SeqCst);
    for entry in own.entries() {
        let Some(peer) = entry.peer() else { continue };
        peer.unlearn(own);
        // `exit` finalizes modules without the loader's lock, while another thread may open and close a new library.
        // That must not be unmapped while an older one writes to it.
        let spins = if entry.is_earlier.load(Relaxed) { MOST_SPINS } else { 0 };
        (0..spins).take_while(|_| peer.state().peers.is_leaving.load(SeqCst)).for_each(|_| core::hint::spin_loop());
        own.unlearn(peer);
    }
    table.is_leaving.store(false, SeqCst);
}
