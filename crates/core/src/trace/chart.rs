//! The timeline and the flame graph. Both are tracks of nested bars along an axis of time, and the page asks only for
//! the bars in its window.

use std::collections::BTreeMap;

use bolt_web_profile::trace::{CallTree, Ending, Span, Tiers};
use serde::{Deserialize, Serialize};

use super::TraceReport;
use crate::{Error, Hex, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Chart {
    /// A track for each thread.
    Timeline,
    /// One track, for all threads or for the timeline's track `thread`.
    Flame { thread: Option<usize> },
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct ChartTrack {
    pub name: String,
    pub start: u64,
    pub end: u64,
    pub depths: usize,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct ChartTier {
    pub track: usize,
    pub depth: usize,
}

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct ChartQuery {
    pub tiers: Vec<ChartTier>,
    pub start: u64,
    pub end: u64,
    /// Spans that together take no longer than this make one bar.
    pub grain: u64,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct ChartBars {
    /// For each tier, its bars in order: start, end, the first span's number and function id, and how many spans it has.
    #[expect(clippy::type_complexity, reason = "an alias would not reach the TypeScript declarations")]
    pub tiers: Vec<Vec<(u64, u64, usize, usize, usize)>>,
    /// Each of those ids with its name.
    pub names: Vec<(usize, String)>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct BarDetail {
    pub tier: ChartTier,
    pub span: usize,
    pub id: usize,
    pub name: String,
    pub address: Hex,
    /// Its place among the reports, in a chart of several modules.
    pub module: usize,
    pub start: u64,
    pub end: u64,
    pub self_ns: u64,
    /// In a flame graph, how many calls the bar stands for.
    pub calls: Option<u64>,
    pub is_entered: bool,
    pub ending: BarEnding,
    /// The spans next to it: at the same depth, around it, and first inside it.
    pub previous: Option<usize>,
    pub next: Option<usize>,
    pub caller: Option<usize>,
    pub callee: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "kebab-case")]
pub enum BarEnding {
    Unfinished,
    Return,
    TailCall,
    Suspended,
}

/// The flame graph last asked for.
pub(super) struct Flame {
    thread: Option<usize>,
    tree: CallTree,
    tiers: Tiers,
}

struct Track<'a> {
    spans: &'a [Span],
    tiers: &'a Tiers,
    calls: &'a [u64],
    /// The time that the axis calls 0.
    origin: u64,
}

impl Track<'_> {
    fn describe(&self, name: String) -> ChartTrack {
        let outermost = self.tiers.tier(0);
        let time = |index: Option<&u32>, end: fn(&Span) -> u64| {
            index.map_or(0, |&index| end(&self.spans[index as usize]) - self.origin)
        };
        let (start, end) = (time(outermost.first(), |span| span.start), time(outermost.last(), |span| span.end));
        ChartTrack { name, start, end, depths: self.tiers.depths() }
    }
}

impl TraceReport<'_> {
    pub fn tracks(&self, chart: Chart) -> Result<Vec<ChartTrack>> {
        let threads = &self.timed.trace.threads;
        let name = |thread: usize| format!("Process {}, thread {}", threads[thread].pid, threads[thread].tid);
        match chart {
            Chart::Timeline => {
                (0..threads.len()).map(|index| self.with(chart, index, |track| track.describe(name(index)))).collect()
            }
            Chart::Flame { thread } => {
                self.with(chart, 0, |track| vec![track.describe(thread.map_or("All threads".into(), name))])
            }
        }
    }

    pub fn bars(&self, chart: Chart, query: &ChartQuery) -> Result<ChartBars> {
        let mut names = BTreeMap::new();
        let tiers = query.tiers.iter().map(|tier| {
            self.with(chart, tier.track, |Track { spans, tiers, origin, .. }| {
                let time = query.start.saturating_add(origin)..query.end.saturating_add(origin);
                let bars = tiers.bars(spans, tier.depth, time, query.grain).into_iter().map(|bar| {
                    let function = spans[bar.span].function();
                    names.entry(function + 1).or_insert_with(|| self.name(function).to_owned());
                    (bar.start - origin, bar.end - origin, bar.span, function + 1, bar.count)
                });
                bars.collect()
            })
        });
        Ok(ChartBars { tiers: tiers.collect::<Result<_>>()?, names: names.into_iter().collect() })
    }

    pub fn bar(&self, chart: Chart, track: usize, index: usize) -> Result<BarDetail> {
        let detail = self.with(chart, track, |Track { spans, tiers, calls, origin }| {
            let span = spans.get(index)?;
            let (depth, callees) = (span.depth as usize, tiers.callees(spans, index));
            let place = |depth: usize| tiers.tier(depth).partition_point(|&other| (other as usize) < index);
            let at = |depth: usize, place: usize| tiers.tier(depth).get(place).map(|&other| other as usize);
            let before = |depth: usize| at(depth, place(depth).checked_sub(1)?);
            Some(BarDetail {
                tier: ChartTier { track, depth },
                span: index,
                id: span.function() + 1,
                name: self.name(span.function()).to_owned(),
                address: Hex(self.timed.trace.functions[span.function()].address),
                module: self.timed.trace.functions[span.function()].module,
                start: span.start - origin,
                end: span.end - origin,
                self_ns: callees
                    .iter()
                    .fold(span.duration(), |rest, &callee| rest.saturating_sub(spans[callee as usize].duration())),
                calls: calls.get(index).copied(),
                is_entered: span.is_entered(),
                ending: match span.ending() {
                    Ending::Unfinished => BarEnding::Unfinished,
                    Ending::Return => BarEnding::Return,
                    Ending::TailCall => BarEnding::TailCall,
                    Ending::Suspended => BarEnding::Suspended,
                },
                previous: before(depth),
                next: at(depth, place(depth) + 1),
                caller: depth.checked_sub(1).and_then(before),
                callee: callees.first().map(|&callee| callee as usize),
            })
        });
        detail?.ok_or_else(|| Error::new("the trace has no such call"))
    }

    /// Where on the timeline the function with this id stayed longest.
    pub fn longest_bar(&self, id: usize) -> Result<Option<BarDetail>> {
        let longest = self.timed.timings.get(id.wrapping_sub(1)).and_then(|timing| timing.longest);
        longest.map(|(thread, span)| self.bar(Chart::Timeline, thread, span)).transpose()
    }

    fn with<T>(&self, chart: Chart, track: usize, work: impl FnOnce(Track<'_>) -> T) -> Result<T> {
        let trace = &self.timed.trace;
        let thread = |index: usize| trace.threads.get(index).ok_or_else(|| Error::new("the trace has no such thread"));
        let Chart::Flame { thread: wanted } = chart else {
            let spans = &thread(track)?.spans;
            let tiers = self.timed.tiers[track].get_or_init(|| Tiers::of(spans));
            return Ok(work(Track { spans, tiers, calls: &[], origin: trace.start() }));
        };
        let threads = wanted.map(thread).transpose()?.map_or(&trace.threads[..], std::slice::from_ref);
        let mut cached = self.timed.flame.borrow_mut();
        cached.take_if(|flame| flame.thread != wanted);
        let Flame { tree, tiers, .. } = cached.get_or_insert_with(|| {
            let tree = CallTree::of(threads);
            Flame { thread: wanted, tiers: Tiers::of(&tree.spans), tree }
        });
        Ok(work(Track { spans: &tree.spans, tiers, calls: &tree.calls, origin: 0 }))
    }
}
