//! The table of relocations: filtered, sorted, and served a window at a time.

use std::cell::Ref;

use bolt_web_elf::{Offset, RelocationId};
use serde::{Deserialize, Serialize};

use super::index::{Facts, Target};
use super::names::{Spot, SymbolId, demangled};
use super::{LARGEST_WINDOW, Workbench};
use crate::{Hex, SignedHex};

/// Addresses, or in an object file, file offsets. The end is not included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct PositionRange {
    pub start: Hex,
    pub end: Hex,
}

/// A row must meet every condition that is given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(default)]
pub struct RelocationFilter {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// The section that it applies in.
    pub section: Option<String>,
    pub target_section: Option<String>,
    /// Part of its symbol's name or of its target's; or a hex number, which is its offset or target.
    pub text: Option<String>,
    /// It starts in this range.
    pub range: Option<PositionRange>,
    /// It changes one of these bytes, points at one, or is stored in one.
    pub about: Option<PositionRange>,
    pub edited: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
pub enum RelocationColumn {
    /// By where each applies.
    #[default]
    Offset,
    /// As the file's tables list them.
    File,
    Section,
    Type,
    Symbol,
    Addend,
    Target,
}

impl RelocationColumn {
    pub(super) const COUNT: usize = Self::Target as usize + 1;
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(default)]
pub struct RelocationQuery {
    pub filter: RelocationFilter,
    pub sort: RelocationColumn,
    pub descending: bool,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct RelocationRow {
    /// Stays the same under any query and any edits.
    pub id: u32,
    /// The section that it applies in.
    pub section: String,
    /// An address; in an object file, an offset within the section.
    pub offset: Hex,
    #[serde(rename = "type")]
    pub kind: String,
    pub symbol: Option<String>,
    /// The symbol's readable name, if that differs.
    pub demangled: Option<String>,
    pub version: Option<String>,
    /// Absent when a REL entry has none, or keeps it among the bits of an instruction.
    pub addend: Option<SignedHex>,
    /// Absent for imports, constants and threads' variables.
    pub target: Option<Spot>,
    /// The section or dynamic tag of the table that lists it.
    pub table: String,
    pub encoding: &'static str,
    pub edited: bool,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct RelocationWindow {
    /// How many rows pass the filter.
    pub total: usize,
    pub start: usize,
    pub rows: Vec<RelocationRow>,
}

pub(super) struct Selection {
    query: RelocationQuery,
    /// Indices into the index's facts.
    rows: Vec<u32>,
}

impl Workbench<'_> {
    pub fn relocations(&self, query: &RelocationQuery, start: usize, count: usize) -> RelocationWindow {
        let (selected, facts) = (self.select(query), &self.index().facts);
        let window = selected.iter().skip(start).take(count.min(LARGEST_WINDOW));
        RelocationWindow {
            total: selected.len(),
            start,
            rows: window.map(|&row| self.row(facts[row as usize].id)).collect(),
        }
    }

    /// Every row of a query, made as it is needed.
    pub fn all_relocations<'s>(&'s self, query: &RelocationQuery) -> impl Iterator<Item = RelocationRow> + use<'s> {
        let bench: &'s Workbench<'s> = self;
        bench.select(query).to_vec().into_iter().map(move |row| bench.row(bench.index().facts[row as usize].id))
    }

    /// Where the relocation with this id is among a query's rows.
    pub fn row_of_relocation(&self, query: &RelocationQuery, id: u32) -> Option<usize> {
        let facts = &self.index().facts;
        self.select(query).iter().position(|&row| facts[row as usize].id.0 == id)
    }

    pub(super) fn row(&self, id: RelocationId) -> RelocationRow {
        let entry = &self.map[id];
        let (table, symbol_id) = (self.map.table_of(entry), self.symbol_id(entry));
        let symbol = (symbol_id != 0).then(|| self.name_of(symbol_id).into_owned());
        RelocationRow {
            id: id.0,
            section: self.regions.name(self.regions.at(self.map.place(entry))).to_owned(),
            offset: Hex(entry.offset),
            kind: self.map.types.name(entry.kind).into_owned(),
            demangled: symbol.as_deref().and_then(demangled),
            symbol,
            version: self.version_of(symbol_id),
            addend: entry.has_addend.then_some(SignedHex(entry.addend)),
            target: if let Target::Place(place) = self.target(entry) { Some(self.spot(place)) } else { None },
            table: table.name.clone(),
            encoding: table.encoding.name(),
            edited: entry.edited,
        }
    }

    fn select(&self, query: &RelocationQuery) -> Ref<'_, [u32]> {
        if self.selection.borrow().as_ref().is_none_or(|selection| selection.query != *query) {
            let passes: Vec<bool> = self.index().facts.iter().map(self.matcher(&query.filter)).collect();
            let mut rows: Vec<u32> =
                self.order(query.sort).iter().copied().filter(|&row| passes[row as usize]).collect();
            if query.descending {
                rows.reverse();
            }
            self.selection.replace(Some(Selection { query: query.clone(), rows }));
        }
        Ref::map(self.selection.borrow(), |selection| selection.as_ref().map_or(&[][..], |selection| &selection.rows))
    }

    fn is_about(&self, facts: &Facts, range: PositionRange) -> bool {
        let overlaps = |start: u64, size: u64| start < range.end.0 && range.start.0 < start.saturating_add(size);
        let (elf, table) = (self.elf(), self.map.table_of(&self.map[facts.id]));
        let is_stored_there = || {
            let (offset, size) = self.record(facts.id).unwrap_or((table.offset, table.size));
            let position = if elf.is_object() { Some(offset.0) } else { elf.address_of(offset).map(|it| it.0) };
            position.is_some_and(|position| overlaps(position, size))
        };
        overlaps(facts.position, self.map.types.describe(facts.kind).width.max(1).into())
            || overlaps(facts.target, 1)
            || is_stored_there()
    }

    /// The offset and size of an entry's own record, in a table whose records have one size.
    pub(super) fn record(&self, id: RelocationId) -> Option<(Offset, u64)> {
        let (format, table) = (self.elf().format, self.map.table_of(&self.map[id]));
        let size = table.encoding.entry_size(format);
        let has_one = size > format.word_size() as u64 && table.original_ids.contains(&id.0);
        has_one.then(|| (Offset(table.offset.0 + u64::from(id.0 - table.original_ids.start) * size), size))
    }

    pub(super) fn matcher<'s>(&'s self, filter: &'s RelocationFilter) -> impl FnMut(&Facts) -> bool + 's {
        // The inner `None` is a name that the file does not have, which nothing matches.
        let kind = filter.kind.as_deref().map(|name| self.map.types.named(name));
        let region = filter.section.as_deref().map(|name| self.regions.named(name));
        let target_region = filter.target_section.as_deref().map(|name| self.regions.named(name));
        let text = filter.text.as_deref().map(str::trim).filter(|text| !text.is_empty());
        let (number, search) = (text.and_then(Hex::searched), text.map(|text| self.name_search(text)));
        let mut verdicts: Vec<Option<bool>> = vec![None; if text.is_some() { self.symbol_count() } else { 0 }];
        let mut is_named = move |id: SymbolId| {
            search.as_ref().is_none_or(|search| *verdicts[id as usize].get_or_insert_with(|| search(id)))
        };
        move |facts: &Facts| {
            kind.is_none_or(|kind| kind == Some(facts.kind))
                && region.is_none_or(|region| region == Some(facts.region))
                && target_region.is_none_or(|region| region == Some(facts.target_region))
                && filter.range.is_none_or(|range| (range.start.0..range.end.0).contains(&facts.position))
                && filter.about.is_none_or(|range| self.is_about(facts, range))
                && (!filter.edited || self.map[facts.id].edited)
                && (is_named(facts.symbol)
                    || is_named(facts.target_symbol)
                    || number.is_some_and(|Hex(number)| number == facts.target || number == self.map[facts.id].offset))
        }
    }
}
