//! Spans by depth, so that a picture of any stretch of time costs only as much as it has pixels.

use std::ops::Range;

use super::Span;

/// An index of one list of spans, which each method takes again.
pub struct Tiers {
    /// The spans' indices, by depth and then by time.
    order: Vec<u32>,
    /// Where each depth starts in `order`, and where the last ends.
    starts: Vec<usize>,
}

/// One span, or several that are too short to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bar {
    pub start: u64,
    pub end: u64,
    /// The index of the first.
    pub span: usize,
    pub count: usize,
}

impl Tiers {
    pub fn of(spans: &[Span]) -> Self {
        let depths = spans.iter().map(|span| span.depth as usize + 1).max().unwrap_or(0);
        let mut starts = vec![0; depths + 1];
        spans.iter().for_each(|span| starts[span.depth as usize + 1] += 1);
        (0..depths).for_each(|depth| starts[depth + 1] += starts[depth]);
        let (mut order, mut next) = (vec![0; spans.len()], starts.clone());
        for (span, index) in spans.iter().zip(0..) {
            order[next[span.depth as usize]] = index;
            next[span.depth as usize] += 1;
        }
        Self { order, starts }
    }

    pub fn depths(&self) -> usize {
        self.starts.len() - 1
    }

    /// The indices of the spans at `depth`, in order.
    pub fn tier(&self, depth: usize) -> &[u32] {
        match self.starts.get(depth..) {
            Some(&[start, end, ..]) => &self.order[start..end],
            _ => &[],
        }
    }

    /// The indices of the direct callees of span `index`.
    pub fn callees(&self, spans: &[Span], index: usize) -> &[u32] {
        let after = |tier: &[u32], index: usize| tier.partition_point(|&other| other as usize <= index);
        let (own, below) = (self.tier(spans[index].depth as usize), self.tier(spans[index].depth as usize + 1));
        let end = own.get(after(own, index)).map_or(below.len(), |&next| after(below, next as usize));
        &below[after(below, index)..end]
    }

    /// What shows of one depth during `time`. Spans that start and end within `grain` of each other make one bar.
    pub fn bars(&self, spans: &[Span], depth: usize, time: Range<u64>, grain: u64) -> Vec<Bar> {
        let (tier, span) = (self.tier(depth), |index: u32| &spans[index as usize]);
        let mut rest = &tier[tier.partition_point(|&index| span(index).end < time.start)..];
        let mut bars = Vec::new();
        while let Some(&first) = rest.first().filter(|&&first| span(first).start <= time.end) {
            let limit = span(first).start.saturating_add(grain);
            let count = rest.partition_point(|&index| span(index).end <= limit).max(1);
            bars.push(Bar { start: span(first).start, end: span(rest[count - 1]).end, span: first as usize, count });
            rest = &rest[count..];
        }
        bars
    }
}
