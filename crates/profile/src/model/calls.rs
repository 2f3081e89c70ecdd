//! Who called whom.
//!
//! A direct call is counted once, on its edge. One through a pointer or a PLT stub is counted at both ends: its site
//! records where it went, and the callee, which may be in another module, counts an entry from outside. So the entries
//! that no site accounts for are the calls whose caller is unknown.

use rustc_hash::FxHashMap;

use super::{Binding, EdgeKind, Profile, within};
use crate::Count;

/// A link-time address in one of several modules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub module: usize,
    pub address: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call<At = u64> {
    /// The calling instruction. `None` stands for absent modules, and for code whose calls were not recorded.
    pub site: Option<At>,
    /// A function, a place inside one or a PLT stub. `None` stands for absent modules and unrecorded targets.
    pub to: Option<At>,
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

impl<At> Call<At> {
    fn map<New>(self, convert: impl Fn(At) -> New) -> Call<New> {
        Call { site: self.site.map(&convert), to: self.to.map(&convert), kind: self.kind, count: self.count }
    }
}

/// The calls within and between `modules`, in order of site. Each is listed once, so those to a function add up to its
/// calls, provided that the profiles are of the same runs.
pub fn link_calls(modules: &[&Profile]) -> Vec<Call<Place>> {
    let numbers: FxHashMap<_, usize> = modules.iter().map(|profile| profile.program).zip(0..).collect();
    let (mut calls, mut attributed) = (Vec::new(), FxHashMap::<Place, Count>::default());
    for (module, profile) in modules.iter().enumerate() {
        for recorded in profile.indirect_calls().into_iter().chain(profile.direct_calls()) {
            let mut call = recorded.map(|address| Place { module, address });
            for (binding, count) in profile.bindings_of(recorded) {
                let holder = match binding.module {
                    Some(program) => numbers.get(&program).copied(),
                    None => profile.function_at(binding.to).map(|_| module),
                };
                let Some(to) = holder.map(|module| Place { module, address: binding.to }) else { continue };
                *attributed.entry(to).or_default() += count;
                calls.push(Call { to: Some(to), count, ..call });
                call.count = less(call.count, count);
            }
            if let (CallKind::Indirect, Some(to)) = (call.kind, call.to) {
                *attributed.entry(to).or_default() += call.count;
            }
            calls.push(call);
        }
    }
    for (module, profile) in modules.iter().enumerate() {
        for edge in profile.edges.iter().filter(|edge| edge.kind == EdgeKind::Entry && edge.count.at_least() > 0) {
            let to = Place { module, address: edge.to };
            let count = less(edge.count, attributed.get(&to).copied().unwrap_or_default());
            calls.push(Call { site: None, to: Some(to), kind: CallKind::Outside, count });
        }
    }
    calls.retain(|call| call.count.at_least() > 0);
    calls.sort_by_key(|call| (call.site, call.to));
    calls
}

impl Profile {
    /// As [`link_calls`] gives them for this module alone.
    pub fn calls(&self) -> Vec<Call> {
        link_calls(&[self]).into_iter().map(|call| call.map(|place| place.address)).collect()
    }

    /// Where some of `call` went on to, and how often. The counts are exact if they account for all of it.
    fn bindings_of(&self, call: Call) -> impl Iterator<Item = (&Binding, Count)> {
        let of_site = call.site.map(|site| within(&self.bindings, site..site.saturating_add(1), |it| it.site));
        let bindings = of_site.unwrap_or_default().iter().filter(move |binding| binding.stub == call.to);
        let is_whole = call.count.exact() == Some(bindings.clone().fold(0, |sum, it| it.count.saturating_add(sum)));
        bindings.map(move |binding| (binding, Count::new(binding.count).exact_if(is_whole)))
    }

    fn direct_calls(&self) -> impl Iterator<Item = Call> {
        self.edges.iter().filter(|edge| edge.count.at_least() > 0).filter_map(|edge| {
            let kind = match edge.kind {
                _ if self.is_coverage => return None,
                EdgeKind::Call => CallKind::Direct,
                EdgeKind::TailCall => CallKind::Tail,
                _ => return None,
            };
            Some(Call { site: Some(edge.from), to: Some(edge.to), kind, count: edge.count })
        })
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

/// What is left of `whole` once `known` of its calls are listed by themselves.
fn less(whole: Count, known: Count) -> Count {
    Count::new(whole.at_least().saturating_sub(known.at_least())).exact_if(whole.exact().is_some())
}
