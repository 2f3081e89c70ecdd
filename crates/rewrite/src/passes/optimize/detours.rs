//! Leaves in place the functions that are quicker there.
//!
//! A call through a pointer reaches a copy by way of the old entry, which costs a jump or two and a second cache line.
//! A function that is mostly called so, as `memcpy` and small methods are, and whose blocks are already in a good order,
//! never earns that back. Gains and losses are in taken branches.

use bolt_web_analysis::{Block, Stay};
use bolt_web_isa::{Flow, Isa, Target};

use super::shortcuts::Shortcut;
use super::{Hot, branches, is_plain_code};
use crate::{Plan, UnitPlan};

/// What a direct call gains from finding its callee among the other hot code, if that overflows the cache.
const NEARNESS: f64 = 2.0;
/// Fewer calls than this show too little of how a function is used.
const LEAST_DETOURS: f64 = 1000.0;
/// A function that stays changes the account of its callers and callees, but that soon dies down.
const MOST_ROUNDS: usize = 8;
/// A shorter branch cannot be retargeted in place.
const SHORTEST_FAR_BRANCH: u8 = 4;

/// What moving a unit changes.
#[derive(Clone, Copy, Default)]
struct Account {
    /// Within the unit.
    saved: f64,
    /// The jumps at its old entries.
    detours: f64,
    /// The calls that go straight to its copy.
    direct: f64,
    /// The detours that its own tests for usual targets save its callees.
    spared: f64,
}

pub(super) fn keep_losers_in_place<I: Isa>(plan: &mut Plan<'_>, hot: &[Option<Hot>], is_large: bool) {
    // Nearness and the benefit of the doubt are guesses, which must not make the program as a whole branch more.
    let (mut is_strict, knows_edges) = (false, hot.iter().flatten().any(|hot| hot.heat.knows_edges));
    for _ in 0..MOST_ROUNDS {
        plan.place_entry_jumps::<I>();
        let accounts = accounts::<I>(plan, hot);
        let losers = |is_strict: bool| {
            let loses = |&Account { saved, detours, direct, spared }: &Account| match is_strict {
                true => detours > saved,
                false => {
                    let loss = detours - saved - spared - if is_large { NEARNESS * direct } else { 0.0 };
                    loss > 0.0 && (detours - saved.min(0.0)) >= LEAST_DETOURS
                }
            };
            Vec::from_iter((0..accounts.len()).filter(|&unit| loses(&accounts[unit])))
        };
        let mut staying = losers(is_strict);
        if staying.is_empty() && knows_edges && accounts.iter().map(|it| it.detours - it.saved).sum::<f64>() > 0.0 {
            (is_strict, staying) = (true, losers(true));
        }
        if staying.is_empty() {
            break;
        }
        staying.into_iter().for_each(|unit| plan.units[unit].stay = Some(Stay::NoGain));
    }
}

/// By unit; empty for one that stays.
fn accounts<I: Isa>(plan: &Plan<'_>, hot: &[Option<Hot>]) -> Vec<Account> {
    let moves = |address: u64| plan.target_of(address) == Target::Copy(address);
    let shortcuts_of = |(unit, hot): (&UnitPlan<'_>, &Option<Hot>)| {
        let all = hot.iter().filter(|_| unit.moves() && I::SHORTCUTS.is_some()).flat_map(|hot| &hot.shortcuts.0);
        let useful =
            all.filter(|it| !matches!(&it.1, Shortcut::Expect(entries) if !entries.iter().any(|&to| moves(to))));
        useful.map(|it| it.0).collect()
    };
    let taken: Vec<Vec<u32>> = plan.units.iter().zip(hot).map(shortcuts_of).collect();
    let is_retargeted = |unit: &UnitPlan<'_>, block: &Block| {
        is_plain_code(unit) && block.flow != Flow::Next && block.last_size >= SHORTEST_FAR_BRANCH
    };
    let detours = branches::detours(plan, hot, &taken, is_retargeted);

    let mut accounts = vec![Account::default(); plan.units.len()];
    for (unit, hot) in plan.moving().filter_map(|unit| Some((unit, hot[unit.index].as_ref()?))) {
        let (account, taken) = (&mut accounts[unit.index], &taken[unit.index]);
        account.spared = branches::expected_calls(hot, taken).filter(|call| moves(call.0)).map(|call| call.1).sum();
        account.saved = branches::in_place(unit, &hot.heat) - branches::in_copy(unit, hot, taken);
        let loops = hot.heat.edges.iter().filter(|edge| unit.entries.binary_search(&edge.to).is_ok());
        account.direct = -loops.map(|edge| edge.count).sum::<f64>();
    }
    for jump in &plan.entry_jumps {
        let (account, passing) = (&mut accounts[jump.unit as usize], detours[jump.entry]);
        account.detours += if jump.slot.is_some() { 2.0 * passing } else { passing };
        account.direct += branches::arrivals(hot, &plan.analysis.entries[jump.entry]) - passing;
    }
    accounts
}
