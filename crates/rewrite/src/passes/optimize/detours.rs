//! Finds the functions that are quicker where they are.
//!
//! A call through a pointer reaches a copy by way of the old entry, which costs a jump and a second cache line. A small
//! method that is called in no other way, and whose blocks are already in a good order, never earns that back.

use bolt_web_analysis::{Analysis, Onward, Unit};
use bolt_web_isa::Flow;
use bolt_web_profile::Weights;

use super::expect::usual_case;
use super::shortcuts::Shortcut;
use super::{CACHE_LINE, Hot};
use crate::Plan;

/// In taken branches, what a direct call gains from finding its callee among the other hot code.
const NEARNESS: f64 = 2.0;
/// Fewer calls than this show too little of how a function is used.
const LEAST_DETOURS: f64 = 1000.0;

/// The indices of those units.
pub(super) fn not_worth_moving(plan: &Plan<'_>, hot: &[Option<Hot>], weights: &Weights) -> Vec<usize> {
    let (analysis, direct) = (plan.analysis, direct_calls(plan.analysis, hot));
    let is_quicker_in_place = |unit: &Unit, hot: &Hot| {
        let &[entry] = &unit.entries[..] else { return false };
        let address = unit.block(entry).address;
        let direct = analysis.entry_index(address).map_or(0.0, |entry| direct[entry]);
        let rounds: f64 = hot.heat.edges.iter().filter(|edge| edge.to == entry).map(|edge| edge.count).sum();
        let detours = weights.arrivals(address) as f64 - rounds - direct;
        let is_known = hot.heat.knows_edges && detours >= LEAST_DETOURS;
        is_known && is_compact(unit, hot) && detours > NEARNESS * direct + saved_branches(unit, hot)
    };
    let quicker =
        plan.moving().filter(|unit| hot[unit.index].as_ref().is_some_and(|hot| is_quicker_in_place(unit, hot)));
    quicker.map(|unit| unit.index).collect()
}

/// By entry, the calls that would go straight to its copy.
fn direct_calls(analysis: &Analysis, hot: &[Option<Hot>]) -> Vec<f64> {
    let mut counts = vec![0.0; analysis.entries.len()];
    for (unit, hot) in analysis.units.iter().zip(hot) {
        let Some(Hot { heat, shortcuts, .. }) = hot else { continue };
        for call in &heat.calls {
            let is_direct = match shortcuts.of(call.block) {
                Some(Shortcut::Expect(entries)) => entries.contains(&call.to),
                _ => !matches!(unit.block(call.block).flow, Flow::IndirectCall | Flow::IndirectJump),
            };
            analysis
                .entry_index(call.to)
                .filter(|_| is_direct)
                .into_iter()
                .for_each(|entry| counts[entry] += call.count);
        }
    }
    counts
}

/// Whether what ran touches no more cache lines than its copy and the old entry would.
fn is_compact(unit: &Unit, hot: &Hot) -> bool {
    let blocks = || unit.blocks.iter().zip(0..).filter(|it| hot.heat.is_hot(it.1)).map(|it| it.0);
    let mut lines: Vec<u64> = blocks().flat_map(|it| it.address / CACHE_LINE..it.end().div_ceil(CACHE_LINE)).collect();
    lines.dedup();
    lines.len() as u64 <= blocks().map(|block| u64::from(block.size)).sum::<u64>().div_ceil(CACHE_LINE) + 1
}

/// How many fewer branches the copy takes, counting one for each detour that its own shortcuts avoid.
fn saved_branches(unit: &Unit, Hot { heat, arrangement, shortcuts, .. }: &Hot) -> f64 {
    let falls = |from: u32, to: Option<u32>| match unit.block(from).flow {
        Flow::IndirectJump if to != usual_case(unit, shortcuts, from) => 0.0,
        _ => heat.edge(from, to.map(Onward::Block)),
    };
    let before: f64 = unit.blocks.iter().zip(0..).map(|(block, from)| heat.edge(from, block.next())).sum();
    let pairs = arrangement.parts.iter().flat_map(|part| part.blocks.windows(2));
    let after: f64 = pairs.map(|pair| falls(pair[0], Some(pair[1]))).sum();
    let avoided = shortcuts.0.iter().map(|(block, shortcut)| match shortcut {
        Shortcut::PastStub(_) => heat.blocks[*block as usize],
        Shortcut::Expect(entries) => entries.iter().map(|&entry| heat.calls_to(*block, entry)).sum(),
        Shortcut::Case(_) | Shortcut::Among(_) => 0.0,
    });
    after - before + avoided.sum::<f64>()
}
