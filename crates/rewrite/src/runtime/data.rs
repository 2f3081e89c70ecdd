//! The layout of the zero-filled segment, where the runtime keeps its state and maps the profile.
//!
//! ```text
//! state | site targets | patched bytes | spare page | wiped by fork | header | keys | owner page | slab 0 | lanes
//! ```
//!
//! Each part from the spare page on has pages of its own. Nothing is ever written to the owner page of slab 0, so a
//! thread whose `%gs` is still 0 fails its check.

use bolt_web_format::config::{OWNER_PAGE_SIZE, STATE_SIZE, THREAD_TABLE_SIZE, WIPED_SIZE};
use bolt_web_format::file::Header;
use bolt_web_isa::CounterScheme;

/// Lanes inside the segment go away with a library, and are always above slab 0, as the base of `%gs` should be.
const INNER_LANES_BUDGET: u64 = 16 << 20;
const MOST_INNER_LANES: u64 = 16;

/// Offsets from the segment's start.
pub(super) struct Data {
    pub site_targets: u64,
    pub patched: u64,
    pub spare_page: u64,
    pub wiped: u64,
    pub header: u64,
    pub keys: u64,
    pub counters: u64,
    pub first_lane: u64,
    pub inner_lanes: u64,
    pub size: u64,
}

impl Data {
    pub fn new(profile: &Header, scheme: CounterScheme) -> Self {
        let (shape, page) = (profile.shape, u64::from(profile.alignment));
        let lane_size = OWNER_PAGE_SIZE + profile.slab_size();
        let (owner_page, inner_lanes) = match scheme {
            CounterScheme::Atomic => (0, 0),
            _ => (OWNER_PAGE_SIZE, (INNER_LANES_BUDGET / lane_size).clamp(1, MOST_INNER_LANES)),
        };
        let patched = STATE_SIZE + 8 * u64::from(shape.sites);
        let spare_page = (patched + u64::from(shape.functions) + 1).next_multiple_of(page);
        let wiped = spare_page + page;
        let thread_table = if shape.functions == 0 { 0 } else { THREAD_TABLE_SIZE };
        let header = (wiped + WIPED_SIZE + thread_table).next_multiple_of(page);
        let keys = header + page + bolt_web_format::file::CLAIMS_SIZE;
        let counters = (keys + 8 * shape.keys()).next_multiple_of(page) + owner_page;
        let size = counters + profile.slab_size() + inner_lanes * lane_size;
        let first_lane = counters + lane_size;
        Self {
            site_targets: STATE_SIZE,
            patched,
            spare_page,
            wiped,
            header,
            keys,
            counters,
            first_lane,
            inner_lanes,
            size,
        }
    }
}
