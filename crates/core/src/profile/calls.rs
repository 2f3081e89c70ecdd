//! A function's callers and callees.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bolt_web_profile::{Call, CallKind, Count};
use serde::Serialize;

use super::{Counted, Report};
use crate::{Hex, Result};

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct FunctionCalls {
    /// Most frequent first.
    pub callers: Vec<CallRow>,
    pub callees: Vec<CallRow>,
}

/// The calls of one kind to or from one function.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CallRow {
    pub party: CallParty,
    pub way: CallWay,
    pub count: Counted,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CallParty {
    pub name: String,
    /// Set if it is one of the program's functions.
    pub address: Option<Hex>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "kebab-case")]
pub enum CallWay {
    Direct,
    Tail,
    Indirect,
    Outside,
}

impl From<CallKind> for CallWay {
    fn from(kind: CallKind) -> Self {
        match kind {
            CallKind::Direct => Self::Direct,
            CallKind::Tail => Self::Tail,
            CallKind::Indirect => Self::Indirect,
            CallKind::Outside => Self::Outside,
        }
    }
}

/// One end of a call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Party {
    Function(usize),
    Stub(u64),
    /// Another module, or code whose calls were not recorded.
    Elsewhere,
}

impl Report {
    pub fn calls(&self, function: Hex) -> Result<FunctionCalls> {
        let index = self.function_at(function)?;
        let callers = self.all_calls().iter().filter(|call| call.to == Some(function.0));
        Ok(FunctionCalls {
            callers: self.call_rows(callers.map(|call| (call.site, call))),
            callees: self.call_rows(self.calls_from(index).iter().map(|call| (call.to, call))),
        })
    }

    pub(super) fn all_calls(&self) -> &[Call] {
        self.calls.get_or_init(|| self.profile.calls())
    }

    pub(super) fn calls_from(&self, function: usize) -> &[Call] {
        let (calls, extent) = (self.all_calls(), self.profile.extent(function));
        let position = |address| calls.partition_point(|call| call.site < Some(address));
        &calls[position(extent.start)..position(extent.end)]
    }

    fn call_rows<'a>(&self, calls: impl Iterator<Item = (Option<u64>, &'a Call)>) -> Vec<CallRow> {
        let mut sums: BTreeMap<(Party, CallWay), Count> = BTreeMap::new();
        for (address, call) in calls {
            *sums.entry((self.party(address), call.kind.into())).or_default() += call.count;
        }
        let row = |((party, way), count)| CallRow { party: self.describe(party), way, count: Counted::from(count) };
        let mut rows: Vec<CallRow> = sums.into_iter().map(row).collect();
        rows.sort_by_key(|row| Reverse(row.count.value));
        rows
    }

    pub(super) fn party(&self, address: Option<u64>) -> Party {
        address.map_or(Party::Elsewhere, |address| {
            self.profile.function_holding(address).map_or(Party::Stub(address), Party::Function)
        })
    }

    pub(super) fn describe(&self, party: Party) -> CallParty {
        let (name, address) = match party {
            Party::Function(index) => (self.name(index).to_owned(), Some(Hex(self.profile.functions[index].address))),
            Party::Stub(address) => (self.program.name(address), None),
            Party::Elsewhere => ("(elsewhere)".to_owned(), None),
        };
        CallParty { name, address }
    }
}
