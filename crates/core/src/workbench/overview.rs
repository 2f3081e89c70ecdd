//! The relocations in sum: by type, by which section points into which, and over the address space.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bolt_web_elf::abi::RelocationType;
use serde::Serialize;

use super::index::Facts;
use super::{PositionRange, RelocationFilter, Workbench};
use crate::Hex;

const MOST_BUCKETS: usize = 1 << 14;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct NamedCount {
    pub name: String,
    pub count: u32,
}

/// A cell of the section-to-section matrix. `to` may be `(imports)` or `(none)`; all are valid in a filter.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SectionFlow {
    pub from: String,
    pub to: String,
    pub count: u32,
}

/// Each list has its largest count first.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct RelocationOverview {
    pub total: u32,
    pub types: Vec<NamedCount>,
    pub sections: Vec<NamedCount>,
    pub flows: Vec<SectionFlow>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Density {
    /// Bucket `i` starts at `range.start + i * bucket_size`.
    pub range: PositionRange,
    pub bucket_size: Hex,
    /// Whether positions are file offsets, as in an object file, and not addresses.
    pub in_file_offsets: bool,
    /// How many relocations apply in each bucket, and how many point into it.
    pub counts: Vec<u32>,
    pub target_counts: Vec<u32>,
}

impl Workbench<'_> {
    pub fn relocation_overview(&self, filter: &RelocationFilter) -> RelocationOverview {
        let mut passes = self.matcher(filter);
        let key = |facts: &Facts| (facts.kind.0, facts.region, facts.target_region);
        let mut cells: BTreeMap<(u32, u32, u32), u32> = BTreeMap::new();
        for run in self.index().facts.chunk_by(|one, other| key(one) == key(other)) {
            if let count @ 1.. = run.iter().filter(|facts| passes(facts)).count() as u32 {
                *cells.entry(key(&run[0])).or_default() += count;
            }
        }
        let name = |region: u32| self.regions.name(region).to_owned();
        let type_name = |kind: u32| self.map.types.name(RelocationType(kind)).into_owned();
        RelocationOverview {
            total: cells.values().sum(),
            types: totals(&cells, |(kind, ..)| kind)
                .map(|(kind, count)| NamedCount { name: type_name(kind), count })
                .collect(),
            sections: totals(&cells, |(_, from, _)| from)
                .map(|(from, count)| NamedCount { name: name(from), count })
                .collect(),
            flows: totals(&cells, |(_, from, to)| (from, to))
                .map(|((from, to), count)| SectionFlow { from: name(from), to: name(to), count })
                .collect(),
        }
    }

    /// Spreads the matching relocations over at most `buckets` equal parts of the filter's range, or of the whole image.
    pub fn relocation_density(&self, filter: &RelocationFilter, buckets: usize) -> Density {
        let elf = self.elf();
        let loaded =
            elf.loads().map(|segment| segment.address.0).min().zip(elf.loads().map(|segment| segment.end().0).max());
        let whole = loaded.filter(|_| !elf.is_object()).unwrap_or((0, elf.data.len() as u64));
        let range = filter.range.unwrap_or(PositionRange { start: Hex(whole.0), end: Hex(whole.1) });
        let span = range.end.0.saturating_sub(range.start.0);
        let bucket_size = span.div_ceil(buckets.clamp(1, MOST_BUCKETS) as u64).max(1);
        let bucket = |position: u64| {
            Some((position.checked_sub(range.start.0).filter(|&within| within < span)? / bucket_size) as usize)
        };

        let mut counts = vec![0; span.div_ceil(bucket_size) as usize];
        let mut target_counts = counts.clone();
        let mut passes = self.matcher(filter);
        for facts in self.index().facts.iter().filter(|facts| passes(facts)) {
            bucket(facts.position).into_iter().for_each(|bucket| counts[bucket] += 1);
            bucket(facts.target).into_iter().for_each(|bucket| target_counts[bucket] += 1);
        }
        Density { range, bucket_size: Hex(bucket_size), in_file_offsets: elf.is_object(), counts, target_counts }
    }
}

fn totals<Cell: Copy, Key: Ord>(
    cells: &BTreeMap<Cell, u32>,
    key: impl Fn(Cell) -> Key,
) -> std::vec::IntoIter<(Key, u32)> {
    let mut sums: BTreeMap<Key, u32> = BTreeMap::new();
    cells.iter().for_each(|(&cell, count)| *sums.entry(key(cell)).or_default() += count);
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|&(_, count)| Reverse(count));
    sums.into_iter()
}
