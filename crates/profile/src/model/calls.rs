//! Who called whom.

use rustc_hash::FxHashMap;

use super::{EdgeKind, Profile, within};
use crate::Count;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// The calling instruction. `None` stands for other modules, and for code whose calls were not recorded.
    pub site: Option<u64>,
    /// A function, a place inside one or a PLT stub. `None` stands for other modules and unrecorded targets.
    pub to: Option<u64>,
    pub kind: CallKind,
    pub count: Count,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    Direct,
    Tail,
    Indirect,
    Outside,
}

impl Profile {
    /// The calls that happened, in order of site. Each is listed once, so those to a function add up to its calls.
    pub fn calls(&self) -> Vec<Call> {
        let mut calls = self.indirect_calls();
        // An indirect call also counts as an entry of its callee.
        let mut attributed: FxHashMap<u64, Count> = FxHashMap::default();
        for call in &calls {
            if let Some(to) = call.to {
                *attributed.entry(to).or_default() += call.count;
            }
        }
        for edge in self.edges.iter().filter(|edge| edge.kind.is_call() && edge.count.at_least() > 0) {
            let (site, kind, count) = match edge.kind {
                EdgeKind::Call => (Some(edge.from), CallKind::Direct, edge.count),
                EdgeKind::TailCall => (Some(edge.from), CallKind::Tail, edge.count),
                _ => {
                    let known = attributed.get(&edge.to).map_or(0, |count| count.at_least());
                    let rest = Count::new(edge.count.at_least().saturating_sub(known));
                    (None, CallKind::Outside, rest.exact_if(edge.count.exact().is_some()))
                }
            };
            calls.push(Call { site, to: Some(edge.to), kind, count });
        }
        calls.retain(|call| call.count.at_least() > 0);
        calls.sort_by_key(|call| (call.site, call.to));
        calls
    }

    fn indirect_calls(&self) -> Vec<Call> {
        let mut calls = Vec::new();
        for site in &self.sites {
            let call = |to, count| Call { site: Some(site.address), to, kind: CallKind::Indirect, count };
            let mut elsewhere = site.unattributed;
            for target in within(&self.targets, site.address..site.address.saturating_add(1), |target| target.site) {
                let count = Count::new(target.count);
                match target.to {
                    Some(_) => calls.push(call(target.to, count.exact_if(site.unattributed == Count::ZERO))),
                    None => elsewhere += count,
                }
            }
            if elsewhere.at_least() > 0 {
                calls.push(call(None, elsewhere));
            }
        }
        calls
    }

    /// Calls between the program's own functions, as (caller, callee, count) with functions by index, in that order.
    pub fn call_graph(&self) -> Vec<(usize, usize, u64)> {
        let ends = |call: &Call| {
            Some((self.function_holding(call.site?)?, self.function_at(call.to?)?, call.count.at_least()))
        };
        let mut arcs: Vec<(usize, usize, u64)> = self.calls().iter().filter_map(ends).collect();
        super::consolidate(&mut arcs, |arc| (arc.0, arc.1), |first, other| first.2 = first.2.saturating_add(other.2));
        arcs
    }
}
