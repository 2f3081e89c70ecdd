//! The list of functions, filtered, sorted and cut into windows.

use std::cell::{RefCell, RefMut};
use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::{Counted, Report};
use crate::Hex;
use crate::trace::TimeOrder;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct FunctionQuery {
    /// Part of a name or hint, in any case, or an address within a function.
    pub text: String,
    pub set: FunctionSet,
    pub order: FunctionOrder,
    /// Numbers run from the highest, and names and addresses from the lowest, unless this is set.
    pub reversed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "kebab-case")]
pub enum FunctionSet {
    #[default]
    All,
    Run,
    NotRun,
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "kebab-case")]
pub enum FunctionOrder {
    #[default]
    Instructions,
    Calls,
    Coverage,
    Size,
    Name,
    Address,
    /// Of a trace.
    SelfTime,
    TotalTime,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct FunctionRow {
    pub name: String,
    /// For a function with no name, a few words on what it seems to be.
    pub hint: Option<String>,
    pub address: Hex,
    pub size: u64,
    pub calls: Counted,
    /// Executed in the function itself, not in its callees.
    pub instructions: Counted,
    /// Bytes in blocks that ran, and in those that surely did not.
    pub bytes_run: u64,
    pub bytes_not_run: u64,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct FunctionRows {
    pub total: usize,
    pub rows: Vec<FunctionRow>,
}

/// The last query with its answer, so that scrolling costs only the rows shown.
pub(super) type Listing = RefCell<Option<(FunctionQuery, Vec<usize>)>>;

impl Report {
    pub fn functions(&self, query: &FunctionQuery, start: usize, count: usize) -> FunctionRows {
        let indices = self.cached_list(query);
        let rows = indices.iter().skip(start).take(count).map(|&index| self.row(index)).collect();
        FunctionRows { total: indices.len(), rows }
    }

    /// Where the function that starts at `address` stands in the list.
    pub fn position(&self, query: &FunctionQuery, address: Hex) -> Option<usize> {
        let wanted = self.profile.function_at(address.0)?;
        self.cached_list(query).iter().position(|&index| index == wanted)
    }

    fn cached_list(&self, query: &FunctionQuery) -> RefMut<'_, Vec<usize>> {
        RefMut::map(self.listing.borrow_mut(), |listing| {
            listing.take_if(|(cached, _)| cached != query);
            &mut listing.get_or_insert_with(|| (query.clone(), self.list(query))).1
        })
    }

    pub(super) fn list(&self, query: &FunctionQuery) -> Vec<usize> {
        let mut indices = self.search(&query.text);
        indices.retain(|&index| match query.set {
            FunctionSet::All => true,
            FunctionSet::Run => self.ran(index) == Some(true),
            FunctionSet::NotRun => self.ran(index) == Some(false),
            FunctionSet::Unknown => self.ran(index).is_none(),
        });
        match query.order {
            FunctionOrder::Name => indices.sort_by_key(|&index| self.name(index)),
            order => indices.sort_by_cached_key(|&index| Reverse(self.rank(index, order))),
        }
        if query.reversed {
            indices.reverse();
        }
        indices
    }

    /// The highest comes first. Ranks of different modules can be compared.
    pub(super) fn rank(&self, index: usize, order: FunctionOrder) -> (Option<u64>, u64) {
        let (function, totals) = (&self.profile.functions[index], &self.totals[index]);
        let (calls, instructions) = (function.calls.at_least(), totals.instructions.at_least());
        let time = |order| self.trace().ok().and_then(|trace| trace.measure(trace.traced(index)?, order));
        let known = u128::from(totals.bytes_run + totals.bytes_not_run);
        match order {
            FunctionOrder::Instructions if self.profile.is_coverage => (Some(totals.bytes_run), instructions),
            FunctionOrder::Instructions => (Some(instructions), calls),
            FunctionOrder::Calls => (Some(calls), instructions),
            FunctionOrder::Coverage => ((u128::from(totals.bytes_run) << 32).checked_div(known).map(|it| it as u64), 0),
            FunctionOrder::Size => (Some(function.size), 0),
            FunctionOrder::Name | FunctionOrder::Address => (None, 0),
            FunctionOrder::SelfTime => (time(TimeOrder::Own), 0),
            FunctionOrder::TotalTime => (time(TimeOrder::Total), 0),
        }
    }

    pub(crate) fn search(&self, text: &str) -> Vec<usize> {
        if let Ok(Hex(address @ 1..)) = text.trim().parse() {
            return self.profile.function_holding(address).into_iter().collect();
        }
        let text = text.trim().to_lowercase();
        let matches = |&index: &usize| {
            let (address, symbols) = (self.profile.functions[index].address, &self.program.symbols);
            text.is_empty()
                || self.name(index).to_lowercase().contains(&text)
                || self.hint(index).is_some_and(|hint| hint.to_lowercase().contains(&text))
                || symbols.aliases(address).any(|alias| is_alias(alias, &text))
                || symbols.declared_name(address).is_none() && format!("sub_{address:x}") == text
        };
        (0..self.profile.functions.len()).filter(matches).collect()
    }

    pub(super) fn row(&self, index: usize) -> FunctionRow {
        let (function, totals) = (&self.profile.functions[index], &self.totals[index]);
        FunctionRow {
            name: self.name(index).to_owned(),
            hint: self.hint(index).map(str::to_owned),
            address: Hex(function.address),
            size: function.size,
            calls: function.calls.into(),
            instructions: totals.instructions.into(),
            bytes_run: totals.bytes_run,
            bytes_not_run: totals.bytes_not_run,
        }
    }
}

/// `memmove` finds `memmove.variant1`, which may be shown as `memcpy.variant1`.
fn is_alias(alias: &str, text: &str) -> bool {
    [alias, alias.split('.').next().unwrap_or(alias)].iter().any(|name| name.eq_ignore_ascii_case(text))
}
