//! Samples: what the recordings of `perf record` say of a workspace's modules.
//!
//! A sample shows that code ran, and roughly what share of the time it took. It says nothing of how often, and code without
//! one may well have run. So samples never meet counts, except in the optimiser's weights.

mod code;
mod export;
mod placing;
mod report;
mod retrace;
mod rows;
mod stacks;
mod weights;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bolt_web_profile::perf::Event;
pub use bolt_web_profile::perf::{Image, PerfData, Reading, Step, is_perf_data, needs_reading};
pub use export::SampleFormat;
pub(crate) use placing::Placed;
pub(crate) use report::Listed;
pub use report::{SampleReport, SampleSummary, SampledKind, SampledModule};
pub use rows::{SampleQuery, SampledDetail, SampledFunction, SampledFunctions, SampledInstruction, SampledLine};
use serde::Serialize;
pub use stacks::FlameBar;
pub(crate) use weights::add_weights;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SampledEvent {
    pub name: String,
    pub samples: u64,
}

/// Adds up the samples of each kind of event, and puts first the kind that tells best where time went.
fn rank_events<'a>(events: impl Iterator<Item = (&'a str, u64)>) -> Vec<SampledEvent> {
    let mut totals: BTreeMap<&str, u64> = BTreeMap::new();
    for (name, samples) in events.filter(|&(_, samples)| samples != 0) {
        let total = totals.entry(name).or_default();
        *total = total.saturating_add(samples);
    }
    let mut events =
        Vec::from_iter(totals.into_iter().map(|(name, samples)| SampledEvent { name: name.into(), samples }));
    events.sort_by_key(|event| Reverse((Event::measures_time(&event.name), event.samples)));
    events
}
