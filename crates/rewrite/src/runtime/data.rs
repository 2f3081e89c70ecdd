//! The layout of the zero-filled segment, where the runtime keeps its state and maps the profile. All of it goes away
//! with a library that is closed.
//!
//! ```text
//! state, page cache, site targets, patched bytes | spare page | shared by forks | wiped by fork | slots | header |
//! claims, keys, modules | slabs
//! ```
//!
//! Each part between two bars has pages of its own.

use bolt_web_format::config::{CACHED_PAGES, MOST_LANES, SLOT_TABLE_SIZE, STATE_SIZE, THREAD_TABLE_SIZE, WIPED_SIZE};
use bolt_web_format::file::Header;
use bolt_web_isa::CounterScheme;

/// The slabs after the first stay within this, unless that is fewer than two.
const LANES_BUDGET: u64 = 32 << 20;

/// Offsets from the segment's start.
pub(super) struct Data {
    pub page_cache: u64,
    pub site_targets: u64,
    pub patched: u64,
    pub spare_page: u64,
    pub shared: u64,
    pub wiped: u64,
    pub wiped_size: u64,
    pub slots: u64,
    pub header: u64,
    pub claims: u64,
    pub keys: u64,
    pub modules: u64,
    pub counters: u64,
    pub lanes: u64,
    pub size: u64,
}

impl Data {
    pub fn new(profile: &Header, scheme: CounterScheme) -> Self {
        let (shape, page, slab) = (profile.shape, u64::from(profile.alignment), profile.slab_size());
        let lanes = if scheme == CounterScheme::Atomic { 0 } else { (LANES_BUDGET / slab).clamp(2, MOST_LANES) };
        let (owners, slots) = match scheme {
            CounterScheme::Atomic => (if shape.functions == 0 { 0 } else { THREAD_TABLE_SIZE }, 0),
            CounterScheme::Segment => ((1 + lanes) * slab + page, 0),
            CounterScheme::Table => (SLOT_TABLE_SIZE, SLOT_TABLE_SIZE),
        };
        let site_targets = STATE_SIZE + 8 * CACHED_PAGES as u64;
        let patched = site_targets + 8 * u64::from(shape.sites);
        let spare_page = (patched + u64::from(shape.functions) + 1).next_multiple_of(page);
        let (shared, wiped) = (spare_page + page, spare_page + 2 * page);
        let wiped_size = (WIPED_SIZE + owners).next_multiple_of(page);
        let header = wiped + wiped_size + slots;
        let mapped = |offset: u64| header + page + offset - profile.claims().start;
        Self {
            page_cache: STATE_SIZE,
            site_targets,
            patched,
            spare_page,
            shared,
            wiped,
            wiped_size,
            slots: wiped + wiped_size,
            header,
            claims: mapped(profile.claims().start),
            keys: mapped(profile.keys().start),
            modules: mapped(profile.modules().start),
            counters: mapped(profile.slab(0).start),
            lanes,
            size: mapped(profile.slab(1 + lanes).start),
        }
    }
}
