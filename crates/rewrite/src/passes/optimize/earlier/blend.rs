//! Weighs what the old blocks say of the new ones against the layout that the compiler chose.
//!
//! A block that is found again unchanged, among unchanged neighbours, most likely behaves as it did. One that is only
//! similar may be another block, or run on other data. Its odds are drawn towards the compiler's, who lets the likely way
//! fall through, and its count towards the flow that reaches it. Where the compiler had a profile too, following a poor
//! match would be worse than having none.

use bolt_web_analysis::{Onward, Unit};
use bolt_web_isa::Flow;

use super::super::heat::{BlockEdge, Call};
use super::super::infer::Evidence;
use super::pairing::in_order;

/// Counts spread along a chain of backward edges by one edge in each.
const SWEEPS: usize = 8;
/// How often a branch is guessed to be taken, for each time that it is not.
const FORWARD: f64 = 0.1;
const BACKWARD: f64 = 0.3;
/// A block that was not seen to run is cold, if it gets less than this for each call of its function.
const LEAST_WARMTH: f64 = 1e-3;

/// What the old build says of one block.
#[derive(Clone, Default)]
pub(super) struct Hearsay {
    pub count: f64,
    /// From 0, if the block was not found, to 1.
    pub trust: f64,
    /// The blocks that it went on to, in order, and how often. `None` is a way out of the unit.
    pub ways: Vec<(Option<u32>, f64)>,
    /// The targets of its indirect call, and how often.
    pub calls: Vec<(u64, f64)>,
}

/// `entry` is the block where the unit is called, with how often.
pub(super) fn blend(unit: &Unit, hearsay: &[Hearsay], entry: Option<(u32, f64)>) -> Evidence {
    let odds = Vec::from_iter(hearsay.iter().zip(0..).map(|(hearsay, block)| odds(unit, block, hearsay)));
    let mut sources = vec![Vec::new(); hearsay.len()];
    for (from, ways) in odds.iter().enumerate() {
        ways.iter().for_each(|&(to, share)| sources[to as usize].push((from, share)));
    }
    // Control also comes to these by ways that the graph lacks.
    let mut is_entered = vec![false; hearsay.len()];
    let looked_up = unit.lookups().next().map_or(&[][..], |_| &unit.lookup_targets);
    unit.entries.iter().chain(&unit.landing_pads).chain(looked_up).for_each(|&it| is_entered[it as usize] = true);

    let mut counts = Vec::from_iter(hearsay.iter().map(|it| it.count));
    for _ in 0..SWEEPS {
        for (block, &Hearsay { count, trust, .. }) in hearsay.iter().enumerate() {
            let inflow: f64 = sources[block].iter().map(|&(from, share)| counts[from] * share).sum();
            let blended = trust * count + (1.0 - trust) * inflow;
            counts[block] = match entry {
                Some((entry, calls)) if entry as usize == block => calls.max(blended),
                _ if is_entered[block] && sources[block].is_empty() => count,
                _ => blended,
            };
        }
    }
    let least = LEAST_WARMTH * entry.map_or(0.0, |(_, calls)| calls);
    for (count, _) in counts.iter_mut().zip(hearsay).filter(|(count, it)| it.count == 0.0 && **count < least) {
        *count = 0.0;
    }

    let mut evidence = Evidence { blocks: counts.iter().copied().map(Some).collect(), ..Evidence::default() };
    for ((&runs, hearsay), from) in counts.iter().zip(hearsay).zip(0..).filter(|((runs, _), _)| **runs > 0.0) {
        let ways = odds[from as usize].iter().filter(|&&(to, share)| share > 0.0 && counts[to as usize] > 0.0);
        evidence.edges.extend(ways.map(|&(to, share)| BlockEdge { from, to, count: runs * share }));
        let call = |&(to, count): &(u64, f64)| Call { block: from, to, count: count * runs / hearsay.count };
        evidence.calls.extend(hearsay.calls.iter().map(call));
    }
    evidence
}

/// The share of a block's runs that goes on to each of its successors.
fn odds(unit: &Unit, block: u32, hearsay: &Hearsay) -> Vec<(u32, f64)> {
    let is_in_fragment = |block: u32| unit.functions[unit.function_of(unit.block(block).address)].fragment;
    let guess = |to: Option<u32>| match to {
        Some(to) if is_in_fragment(to) && !is_in_fragment(block) => 0.0,
        _ if !matches!(unit.block(block).flow, Flow::Branch(_)) || to == Some(block + 1) => 1.0,
        Some(to) if to <= block => BACKWARD,
        _ => FORWARD,
    };
    let mut targets = in_order(Vec::from_iter(unit.successors(block).map(Onward::block)));
    if targets.is_empty() {
        targets.extend(hearsay.ways.iter().map(|way| way.0));
    }
    let guessed = targets.iter().map(|&to| guess(to)).sum::<f64>().max(f64::MIN_POSITIVE);
    let heard: f64 = hearsay.ways.iter().map(|way| way.1).sum();
    let trust = if heard > 0.0 { hearsay.trust } else { 0.0 };
    let share = |to: Option<u32>| {
        let count = hearsay.ways.binary_search_by_key(&to, |way| way.0).map_or(0.0, |way| hearsay.ways[way].1 / heard);
        trust * count + (1.0 - trust) * guess(to) / guessed
    };
    targets.iter().filter_map(|&to| Some((to?, share(to)))).collect()
}
