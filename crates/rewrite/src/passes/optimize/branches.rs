//! Counts the branches that the profiled runs would take. The choice of functions and the forecast both rest on this.

use bolt_web_analysis::{Block, Entry, Onward, Unit};
use bolt_web_isa::{Flow, Section};

use super::Hot;
use super::expect::usual_case;
use super::heat::{Heat, is_call};
use super::shortcuts::{Shortcut, Shortcuts};
use crate::{Plan, UnitPlan};

pub(super) fn arrivals(hot: &[Option<Hot>], entry: &Entry) -> f64 {
    hot[entry.unit as usize].as_ref().map_or(0.0, |hot| hot.heat.blocks[entry.block as usize])
}

pub(super) fn in_place(unit: &Unit, heat: &Heat) -> f64 {
    let blocks = unit.blocks.iter().zip(0..).filter(|it| heat.is_hot(it.1));
    let inner = blocks.map(|(block, index)| taken_from(heat, index, block.next().and_then(Onward::block)));
    inner.sum::<f64>() + tail_calls(unit, heat)
}

/// `taken` lists the blocks whose shortcut the copy takes, in order.
pub(super) fn in_copy(unit: &Unit, Hot { heat, arrangement, shortcuts, .. }: &Hot, taken: &[u32]) -> f64 {
    let mut total = tail_calls(unit, heat);
    for part in arrangement.parts.iter().filter(|part| part.section == Section::Main) {
        for (position, &block) in part.blocks.iter().enumerate().filter(|it| heat.is_hot(*it.1)) {
            let following = part.blocks.get(position + 1).copied();
            let case = usual_case(unit, shortcuts, block).filter(|_| taken.binary_search(&block).is_ok());
            let falls = unit.block(block).flow != Flow::IndirectJump || following == case;
            total += taken_from(heat, block, following.filter(|_| falls));
        }
    }
    total + taken.iter().map(|&block| wrong_guesses(unit, heat, shortcuts, block)).sum::<f64>()
}

/// By entry, the arrivals that pass the jump at the old address: through a pointer, or from code that was not changed.
/// `taken` is by unit, and `is_retargeted` is asked about the direct transfers of units that stay.
pub(super) fn detours(
    plan: &Plan<'_>,
    hot: &[Option<Hot>],
    taken: &[Vec<u32>],
    is_retargeted: impl Fn(&UnitPlan<'_>, &Block) -> bool,
) -> Vec<f64> {
    let analysis = plan.analysis;
    // If nothing points to an entry, what estimates leave unexplained is their own error, or calls that were not sampled.
    let to_explain = |entry: &Entry| match &hot[entry.unit as usize] {
        Some(Hot { heat, .. }) if heat.is_estimate && !entry.address_taken => 0.0,
        _ => arrivals(hot, entry),
    };
    let mut passing: Vec<f64> = analysis.entries.iter().map(to_explain).collect();
    for ((unit, hot), taken) in plan.units.iter().zip(hot).zip(taken) {
        let Some(hot @ Hot { heat, .. }) = hot else { continue };
        let is_direct = |block: &Block| {
            !matches!(block.flow, Flow::IndirectCall | Flow::IndirectJump)
                && (unit.moves() || is_retargeted(unit, block))
        };
        let calls =
            heat.calls.iter().filter(|call| is_direct(unit.block(call.block))).map(|call| (call.to, call.count));
        let edges = heat.edges.iter().map(|edge| (unit.block(edge.to).address, edge.count));
        for (to, count) in calls.chain(edges).chain(expected_calls(hot, taken)) {
            analysis.entry_index(to).into_iter().for_each(|entry| passing[entry] -= count);
        }
    }
    passing.into_iter().map(|count| count.max(0.0)).collect()
}

/// The targets and counts of the indirect calls that the copy makes directly.
pub(super) fn expected_calls<'a>(hot: &'a Hot, taken: &'a [u32]) -> impl Iterator<Item = (u64, f64)> + 'a {
    taken.iter().flat_map(move |&block| {
        let entries = if let Some(Shortcut::Expect(entries)) = hot.shortcuts.of(block) { &entries[..] } else { &[] };
        entries.iter().map(move |&to| (to, hot.heat.calls_to(block, to)))
    })
}

fn taken_from(heat: &Heat, block: u32, following: Option<u32>) -> f64 {
    heat.edges_from(block).iter().filter(|edge| Some(edge.to) != following).map(|edge| edge.count).sum()
}

fn tail_calls(unit: &Unit, heat: &Heat) -> f64 {
    heat.calls.iter().filter(|call| !is_call(unit.block(call.block))).map(|call| call.count).sum()
}

/// A failed test branches to the next, and a call behind the part jumps back.
fn wrong_guesses(unit: &Unit, heat: &Heat, shortcuts: &Shortcuts, block: u32) -> f64 {
    let mut left = heat.blocks[block as usize];
    match shortcuts.of(block) {
        Some(Shortcut::Expect(entries)) if is_call(unit.block(block)) => {
            let failures = entries.iter().enumerate().map(|(position, &entry)| {
                left = (left - heat.calls_to(block, entry)).max(0.0);
                if position == 0 { 2.0 * left } else { left }
            });
            failures.sum()
        }
        Some(Shortcut::Case(_)) => left - heat.edge(block, usual_case(unit, shortcuts, block).map(Onward::Block)),
        _ => 0.0,
    }
}
