//! Traces in the formats of other tools. `names` has one for each of the trace's functions.

mod folded;
mod perfetto;
mod xray;

pub use folded::folded;
pub use perfetto::perfetto;
use rustc_hash::FxHashMap;
pub use xray::{xray, xray_map};

use super::Trace;

/// Linux's ids have at most this many bits.
const TID_BITS: u32 = 22;

/// Other tools tell threads apart by id alone. So one that repeats, as in runs from several containers, gets high bits.
fn distinct_tids(trace: &Trace) -> Vec<u32> {
    let mut uses: FxHashMap<u32, u32> = FxHashMap::default();
    let tids = trace.threads.iter().map(|thread| {
        let earlier = uses.entry(thread.tid).and_modify(|count| *count += 1).or_default();
        thread.tid.wrapping_add(*earlier << TID_BITS)
    });
    tids.collect()
}
