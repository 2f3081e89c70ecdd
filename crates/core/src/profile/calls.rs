//! A function's callers and callees.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bolt_web_profile::{Call, CallKind, Count, Place, link_calls};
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
    /// Set if it is in another module.
    pub module: Option<String>,
    /// Set if it is one of this module's functions.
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

/// One end of a call, in its own module.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Party {
    Function(usize),
    Stub(u64),
}

/// The calls that start or end in one module.
pub(super) struct CallGraph {
    /// The module's number in each [`Place`].
    own: usize,
    by_site: Vec<Call<Place>>,
    by_callee: Vec<Call<Place>>,
    /// For each end that lies in another module.
    strangers: BTreeMap<Place, Stranger>,
}

struct Stranger {
    module: String,
    name: String,
    start: u64,
}

/// Who is at one end of a call.
#[derive(Clone, Copy)]
pub(super) struct End<'a> {
    /// `None` if that is not known.
    pub start: Option<Place>,
    stranger: Option<&'a Stranger>,
}

impl CallGraph {
    fn new(own: usize, by_site: Vec<Call<Place>>, strangers: BTreeMap<Place, Stranger>) -> Self {
        let mut by_callee = by_site.clone();
        by_callee.sort_by_key(|call| call.to);
        Self { own, by_site, by_callee, strangers }
    }
}

/// Tells each report of its calls to and from the others, so that it can name them by itself.
pub(crate) fn link_reports(reports: &[&Report]) {
    let mut calls_of = vec![Vec::new(); reports.len()];
    for call in link_calls(&Vec::from_iter(reports.iter().map(|report| &report.profile))) {
        let [caller, callee] = [call.site, call.to].map(|end| Some(end?.module));
        for module in caller.into_iter().chain(callee.filter(|_| callee != caller)) {
            calls_of[module].push(call);
        }
    }
    let stranger = |place: Place| {
        let (report, party) = (reports[place.module], reports[place.module].party(place.address));
        let (module, name) = (report.module_name().to_owned(), report.describe(party).name);
        (place, Stranger { module, name, start: report.start_of(party) })
    };
    for (own, calls) in calls_of.into_iter().enumerate() {
        let ends = calls.iter().flat_map(|call| [call.site, call.to]).flatten();
        let strangers = ends.filter(|end| end.module != own).map(stranger).collect();
        reports[own].calls.get_or_init(|| CallGraph::new(own, calls, strangers));
    }
}

impl Report {
    pub fn calls(&self, function: Hex) -> Result<FunctionCalls> {
        let index = self.function_at(function)?;
        Ok(FunctionCalls {
            callers: self.call_rows(self.calls_to(index).iter().map(|call| (call.site, call))),
            callees: self.call_rows(self.calls_from(index).iter().map(|call| (call.to, call))),
        })
    }

    fn call_graph(&self) -> &CallGraph {
        self.calls.get_or_init(|| CallGraph::new(0, link_calls(&[&self.profile]), BTreeMap::new()))
    }

    pub(super) fn calls_to(&self, function: usize) -> &[Call<Place>] {
        let CallGraph { own, by_callee, .. } = self.call_graph();
        let to = Some(Place { module: *own, address: self.profile.functions[function].address });
        &by_callee[by_callee.partition_point(|call| call.to < to)..by_callee.partition_point(|call| call.to <= to)]
    }

    pub(super) fn calls_from(&self, function: usize) -> &[Call<Place>] {
        let (CallGraph { own, by_site, .. }, extent) = (self.call_graph(), self.profile.extent(function));
        let position = |address| by_site.partition_point(|call| call.site < Some(Place { module: *own, address }));
        &by_site[position(extent.start)..position(extent.end)]
    }

    fn call_rows<'a>(&self, calls: impl Iterator<Item = (Option<Place>, &'a Call<Place>)>) -> Vec<CallRow> {
        let mut sums = BTreeMap::new();
        for (place, call) in calls {
            let end = self.end(place);
            // The unknown comes last among equals.
            let key = (end.start.is_none(), end.start, CallWay::from(call.kind));
            sums.entry(key).or_insert((end, Count::ZERO)).1 += call.count;
        }
        let row = |((_, _, way), (end, count))| CallRow { party: self.name_end(end), way, count: Counted::from(count) };
        let mut rows: Vec<CallRow> = sums.into_iter().map(row).collect();
        rows.sort_by_key(|row| Reverse(row.count.value));
        rows
    }

    pub(super) fn end(&self, place: Option<Place>) -> End<'_> {
        let stranger = place.and_then(|place| self.call_graph().strangers.get(&place));
        let start = |place: Place| stranger.map_or_else(|| self.start_of(self.party(place.address)), |it| it.start);
        End { start: place.map(|place| Place { address: start(place), ..place }), stranger }
    }

    pub(super) fn name_end(&self, end: End<'_>) -> CallParty {
        match (end.stranger, end.start) {
            (Some(it), _) => CallParty { name: it.name.clone(), module: Some(it.module.clone()), address: None },
            (None, Some(start)) => self.describe(self.party(start.address)),
            (None, None) => CallParty { name: "(elsewhere)".to_owned(), module: None, address: None },
        }
    }

    pub(super) fn party(&self, address: u64) -> Party {
        self.profile.function_holding(address).map_or(Party::Stub(address), Party::Function)
    }

    fn start_of(&self, party: Party) -> u64 {
        match party {
            Party::Function(index) => self.profile.functions[index].address,
            Party::Stub(address) => address,
        }
    }

    pub(super) fn describe(&self, party: Party) -> CallParty {
        let (name, address) = match party {
            Party::Function(index) => (self.name(index).to_owned(), Some(Hex(self.start_of(party)))),
            Party::Stub(address) => (self.program.name(address), None),
        };
        CallParty { name, module: None, address }
    }
}
