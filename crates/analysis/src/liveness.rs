//! Which registers and flags a probe may overwrite.
//!
//! Calls and returns are taken to need every register that can carry an argument or result or is callee-saved. That
//! leaves the flags and the temporaries. The calling convention lets anyone clobber those, but real code does not keep
//! to it: gcc's `-fipa-ra` holds values in them across calls to functions it knows, and assembly passes the carry flag
//! in and out. So for those few we follow direct calls and returns through the whole file, from nothing live upwards.
//!
//! That takes two rounds: what functions read goes up to their callers, and then what callers keep goes down. Done at
//! once, what one caller keeps would come back up as an input to all the others, until nothing was dead anywhere.

use bolt_web_isa::{Abi, Flow, Registers, Traits};
use bolt_web_parallel::*;
use rustc_hash::FxHashSet;

use crate::{Analysis, Block, Image, IndirectJump, Onward, Stay, Unit};

/// What the rest of the file needs of the flags and temporaries.
#[derive(Default)]
struct Needs {
    /// By entry.
    at_entry: Vec<Registers>,
    /// By unit.
    at_return: Vec<Registers>,
    /// The flags, if a function that is called through a pointer reads them.
    at_indirect_call: Registers,
}

/// What one unit passes on to another.
#[derive(Clone, Copy)]
enum Demand {
    /// On return from the unit with this entry.
    Return(u32, Registers),
    /// On return from a call through a pointer.
    AnyReturn(Registers),
}

/// Solves a unit as if no other needed anything of it. That holds for most, and its blocks are still in the cache.
pub(crate) fn solve_alone(unit: &mut Unit, abi: &Abi) {
    solve(unit, &[], Registers::NONE, Registers::NONE, &Needs::default(), abi);
}

/// Each unit has been solved alone.
pub(crate) fn compute(image: &Image<'_>, analysis: &mut Analysis, abi: &Abi) {
    let mut needs = Needs {
        at_entry: vec![Registers::NONE; analysis.entries.len()],
        at_return: vec![Registers::NONE; analysis.units.len()],
        at_indirect_call: Registers::NONE,
    };
    for entry in analysis.entries.iter().filter(|entry| entry.address_taken) {
        let unit = &analysis.units[entry.unit as usize];
        // Only at a function's start. Elsewhere the pointer may be a chance number, and a branch there reads flags.
        if unit.functions[unit.function_of(entry.address)].start == entry.address {
            let [body, transfer] = unit.effects[entry.block as usize];
            needs.at_indirect_call |= body.live_before(transfer.uses) & abi.flags;
        }
    }

    let mut units = std::mem::take(&mut analysis.units);
    let callees: Vec<Vec<(u32, u32)>> = units.par_iter().map(|unit| callees(analysis, unit)).collect();
    let mut stale = stop_at_fatal_calls(analysis, &mut units, &callees, abi);
    let spoilers = spoilers(analysis, &units, &callees, abi);
    stop_at_spoilers(analysis, &mut units, &callees, &spoilers, &mut stale, abi);
    if !needs.at_indirect_call.is_empty() {
        stale.fill(true);
    }
    find_inputs(image, analysis, &mut units, &callees, stale, &mut needs, abi);
    find_survivors(image, analysis, &mut units, &callees, &mut needs, abi);
    units.par_iter_mut().enumerate().for_each(|(index, unit)| {
        let passes_on = unit.has_indirect_call && unit.written.has_any(abi.temporaries);
        if passes_on || unit.jumps.iter().any(|jump| !jump.1.is_closed()) {
            solve(unit, &callees[index], needs.at_return[index], abi.temporaries, &needs, abi);
        }
        unit.effects = Vec::new();
    });

    // A caller that we cannot see may count on any temporary that the function saves or never touches, as the callers
    // of a TLS descriptor do.
    for entry in analysis.entries.iter().filter(|entry| entry.address_taken) {
        let unit = &mut units[entry.unit as usize];
        let calls = unit.has_indirect_call || unit.exits.iter().any(|exit| exit.is_call);
        let untouched = if calls { Registers::NONE } else { !unit.written };
        unit.pinned |= (unit.block(entry.block).live | untouched) & abi.temporaries;
    }
    analysis.units = units;
}

/// What follows a call that never returns is unrelated code, whose temporaries would pass for the function's inputs.
/// Says of each unit whether that changes anything.
fn stop_at_fatal_calls(analysis: &Analysis, units: &mut [Unit], callees: &[Vec<(u32, u32)>], abi: &Abi) -> Vec<bool> {
    let may_return = |unit: &Unit| {
        unit.stay.is_some() || unit.has_return || !unit.jumps.is_empty() || unit.tail_calls().next().is_some()
    };
    let may_return: Vec<bool> =
        analysis.entries.par_iter().map(|entry| may_return(&units[entry.unit as usize])).collect();
    let changed = units.par_iter_mut().zip(callees).map(|(unit, callees)| {
        let mut changed = false;
        for &(block, _) in callees.iter().filter(|&&(_, entry)| !may_return[entry as usize]) {
            if let Block { flow: Flow::Call(_), live_at_exit, .. } = unit.blocks[block as usize] {
                unit.effects[block as usize][1].kills |= abi.temporaries;
                changed |= live_at_exit.has_any(abi.temporaries);
            }
        }
        changed
    });
    changed.collect()
}

/// By unit: whether it may return with the linker's scratch registers in a state that nobody can count on. That is so if
/// none of its own instructions writes them, and the last call before some return goes through the PLT, or to another
/// such unit.
///
/// Compiled code often seems to read a register that it has not set: it writes one byte and reads four, or moves a value
/// that is undefined on some path. Unless calls end it, a few such places keep the register live in most of a file.
fn spoilers(analysis: &Analysis, units: &[Unit], callees: &[Vec<(u32, u32)>], abi: &Abi) -> Vec<bool> {
    let leads = units.par_iter().zip(callees).map(|(unit, callees)| {
        let is_plain = !unit.written.has_any(abi.linker_scratch) && unit.stay.is_none() && unit.entries.len() == 1;
        if is_plain && !unit.exits.is_empty() { Leads::of(analysis, unit, callees, abi) } else { Leads::default() }
    });
    let leads: Vec<Leads> = leads.collect();
    let returning: FxHashSet<u64> = leads.iter().flat_map(|leads| &leads.returning_stubs).copied().collect();
    let (mut callers, mut spoils, mut pending) = (Predecessors::new(units.len()), vec![false; units.len()], Vec::new());
    for (leads, unit) in leads.iter().zip(0..) {
        leads.last_units.iter().for_each(|&callee| callers.add(callee, unit));
        pending.extend(leads.last_stubs.iter().any(|stub| returning.contains(stub)).then_some(unit));
    }
    while let Some(unit) = pending.pop() {
        if !std::mem::replace(&mut spoils[unit as usize], true) {
            pending.extend(callers.of(unit));
        }
    }
    spoils
}

/// What a unit may call last before it returns.
#[derive(Default)]
struct Leads {
    last_units: Vec<u32>,
    last_stubs: Vec<u64>,
    /// Stubs that are seen to return, as the code after a call has no other purpose.
    returning_stubs: Vec<u64>,
}

impl Leads {
    fn of(analysis: &Analysis, unit: &Unit, callees: &[(u32, u32)], abi: &Abi) -> Self {
        let (mut predecessors, mut pending) = (Predecessors::new(unit.blocks.len()), Vec::new());
        for (block, index) in unit.blocks.iter().zip(0..) {
            unit.successors(index).filter_map(Onward::block).for_each(|next| predecessors.add(next, index));
            pending.extend((block.flow == Flow::Return).then_some(index));
        }
        // By block: a return follows its end, with no call between.
        let mut is_last = vec![false; unit.blocks.len()];
        while let Some(index) = pending.pop() {
            let stops = matches!(unit.block(index).flow, Flow::Call(_) | Flow::IndirectCall | Flow::Trap);
            if !std::mem::replace(&mut is_last[index as usize], true) && !stops {
                pending.extend(predecessors.of(index));
            }
        }
        let is_call = |block: u32| matches!(unit.block(block).flow, Flow::Call(_));
        let last = callees.iter().filter(|&&(block, _)| is_last[block as usize] || !is_call(block));
        let last_units = last.map(|&(_, entry)| analysis.entries[entry as usize].unit).collect();
        let mut leads = Self { last_units, ..Self::default() };
        for exit in unit.exits.iter().filter(|exit| exit.is_call) {
            let ends_scratch = unit.effects[exit.block as usize][1].kills.has_all(abi.linker_scratch);
            if ends_scratch && analysis.entry_at(exit.target).is_none() {
                let next = unit.block(exit.block).next().and_then(Onward::block);
                let returns = next.is_some_and(|next| {
                    predecessors.of(next).nth(1).is_none()
                        && !unit.block(next).first_traits.has(Traits::PADDING)
                        && unit.landing_pads.binary_search(&next).is_err()
                        && unit.lookup_targets.is_empty()
                });
                leads.returning_stubs.extend(returns.then_some(exit.target));
                leads.last_stubs.extend(is_last[exit.block as usize].then_some(exit.target));
            }
        }
        leads
    }
}

/// Marks as `stale` the units in which that changes anything.
fn stop_at_spoilers(
    analysis: &Analysis,
    units: &mut [Unit],
    callees: &[Vec<(u32, u32)>],
    spoilers: &[bool],
    stale: &mut [bool],
    abi: &Abi,
) {
    units.par_iter_mut().zip(callees).zip(stale).for_each(|((unit, callees), stale)| {
        for &(block, entry) in callees {
            let (callee, Block { flow, live_at_exit, .. }) = (&analysis.entries[entry as usize], *unit.block(block));
            if spoilers[callee.unit as usize] && flow == Flow::Call(callee.address) {
                unit.effects[block as usize][1].kills |= abi.linker_scratch;
                *stale |= live_at_exit.has_any(abi.linker_scratch);
            }
        }
    });
}

/// Fills in `needs.at_entry`: what each function, or one that it calls, is seen to read.
fn find_inputs(
    image: &Image<'_>,
    analysis: &Analysis,
    units: &mut [Unit],
    callees: &[Vec<(u32, u32)>],
    mut stale: Vec<bool>,
    needs: &mut Needs,
    abi: &Abi,
) {
    let special = abi.flags | abi.temporaries;
    loop {
        let solving = units.par_iter_mut().enumerate().filter(|(index, _)| stale[*index]);
        solving.for_each(|(index, unit)| {
            solve(unit, &callees[index], needs.at_return[index], Registers::NONE, needs, abi)
        });
        let grew = analysis.entries.par_iter().zip(&mut needs.at_entry).map(|(entry, needed)| {
            let unit = &units[entry.unit as usize];
            let is_known = !matches!(unit.stay, Some(Stay::Undecodable(_) | Stay::LocalCall(_)));
            let live = if is_known { unit.block(entry.block).live & special } else { special };
            let live = if live.is_empty() || image.is_thunk(entry.address) { Registers::NONE } else { live };
            std::mem::replace(needed, live) != live
        });
        let grew: Vec<bool> = grew.collect();
        stale = callees.par_iter().map(|callees| callees.iter().any(|&(_, entry)| grew[entry as usize])).collect();
        if !stale.contains(&true) {
            return;
        }
    }
}

/// Fills in `needs.at_return`: what some caller of each function still needs after the call.
fn find_survivors(
    image: &Image<'_>,
    analysis: &Analysis,
    units: &mut [Unit],
    callees: &[Vec<(u32, u32)>],
    needs: &mut Needs,
    abi: &Abi,
) {
    let mut stale = vec![true; units.len()];
    while stale.contains(&true) {
        let solving = units.par_iter_mut().enumerate().filter(|(index, _)| stale[*index]);
        let solved = solving.flat_map_iter(|(index, unit)| {
            // Only code that we have not read could count on a callee to keep what is not seen to be live.
            let unseen = if unit.has_unread_bytes { abi.temporaries } else { Registers::NONE };
            if !(unseen | needs.at_return[index]).is_empty() {
                solve(unit, &callees[index], needs.at_return[index], unseen, needs, abi);
            }
            let mut demands = demands(unit, &callees[index], needs.at_return[index], abi);
            // A thunk only passes on what its own callers keep.
            if !demands.is_empty() && image.is_thunk(unit.start()) {
                demands =
                    callees[index].iter().map(|&(_, entry)| Demand::Return(entry, needs.at_return[index])).collect();
            }
            demands
        });
        let demands: Vec<Demand> = solved.collect();
        stale.fill(false);
        let mut demand = |unit: usize, registers: Registers| {
            stale[unit] |= !needs.at_return[unit].has_all(registers);
            needs.at_return[unit] |= registers;
        };
        let mut everywhere = Registers::NONE;
        for found in demands {
            match found {
                Demand::Return(entry, registers) => demand(analysis.entries[entry as usize].unit as usize, registers),
                Demand::AnyReturn(registers) => everywhere |= registers,
            }
        }
        for entry in analysis.entries.iter().filter(|entry| entry.address_taken && !everywhere.is_empty()) {
            demand(entry.unit as usize, everywhere);
        }
    }
}

/// The entries that each block calls or jumps to, by block.
fn callees(analysis: &Analysis, unit: &Unit) -> Vec<(u32, u32)> {
    unit.exits.iter().filter_map(|exit| Some((exit.block, analysis.entry_index(exit.target)? as u32))).collect()
}

/// `unseen` holds the temporaries that the unknown target of an indirect branch may need.
fn solve(unit: &mut Unit, callees: &[(u32, u32)], at_return: Registers, unseen: Registers, needs: &Needs, abi: &Abi) {
    let special = abi.flags | abi.temporaries;
    let conventional = !special;
    // A function that sets a temporary may be passing it to one that we cannot see.
    let at_indirect_call = conventional | unit.written & unseen | needs.at_indirect_call;

    // What each block's transfer needs, apart from what the blocks that follow it do.
    let mut outside: Vec<Registers> = Vec::with_capacity(unit.blocks.len());
    let mut predecessors = Predecessors::new(unit.blocks.len());
    for (block, index) in unit.blocks.iter().zip(0..) {
        let mut live = match (block.flow, unit.jumps.first().and_then(|_| unit.jump_of(index))) {
            (Flow::Return, _) => conventional | at_return,
            (Flow::Call(_) | Flow::Trap, _) => conventional,
            (Flow::IndirectCall, _) => at_indirect_call,
            (_, Some(IndirectJump::Tail)) if unit.functions[0].fde.is_some() => at_indirect_call | at_return,
            (_, Some(IndirectJump::Tail | IndirectJump::Lookup)) => at_indirect_call | at_return | unseen,
            _ => Registers::NONE,
        };
        unit.successors(index).for_each(|onward| match onward {
            Onward::Block(successor) => predecessors.add(successor, index),
            Onward::Outside(_) => live |= conventional | at_return & !abi.linker_scratch,
            // A table's entry that is thought impossible leads to the original code, which needs what it always did.
            Onward::Unexpected(address) if block.flow == Flow::IndirectJump => match unit.block_at(address) {
                Some(successor) => predecessors.add(successor, index),
                None => live |= conventional | unit.written & unseen,
            },
            Onward::Unexpected(_) => live |= conventional,
        });
        outside.push(live);
    }
    for &(block, entry) in callees {
        let inputs = needs.at_entry[entry as usize];
        match unit.block(block).flow {
            Flow::Call(_) => unit.effects[block as usize][1].uses |= inputs,
            _ => outside[block as usize] |= inputs | at_return,
        }
    }
    flow_backwards(unit, &predecessors, outside);
}

fn demands(unit: &Unit, callees: &[(u32, u32)], at_return: Registers, abi: &Abi) -> Vec<Demand> {
    let special = abi.flags | abi.temporaries;
    let mut demands = Vec::new();
    let after = |block: u32| {
        unit.block(block).next().and_then(Onward::block).map_or(Registers::NONE, |next| unit.block(next).live)
    };
    for &(block, entry) in callees {
        let survivors = || after(block) & special & !unit.effects[block as usize][1].kills;
        let live = if let Flow::Call(_) = unit.block(block).flow { survivors() } else { at_return };
        demands.extend(Some(Demand::Return(entry, live)).filter(|_| !live.is_empty()));
    }
    let blocks = if unit.has_indirect_call { unit.blocks.len() as u32 } else { 0 };
    for index in (0..blocks).filter(|&index| unit.block(index).flow == Flow::IndirectCall) {
        // If other code also leads to the block after the call, the call is taken never to return.
        let is_shared = || {
            (0..unit.blocks.len() as u32)
                .any(|other| other != index && unit.successors(other).any(|it| Some(it) == unit.block(index).next()))
        };
        if after(index).has_any(abi.flags) && !is_shared() {
            demands.push(Demand::AnyReturn(abi.flags));
        }
    }
    demands
}

/// For each block, a linked list of the blocks that lead to it.
struct Predecessors {
    first: Vec<u32>,
    links: Vec<(u32, u32)>,
}

impl Predecessors {
    fn new(blocks: usize) -> Self {
        Self { first: vec![u32::MAX; blocks], links: Vec::with_capacity(2 * blocks) }
    }

    fn add(&mut self, block: u32, predecessor: u32) {
        self.links.push((predecessor, std::mem::replace(&mut self.first[block as usize], self.links.len() as u32)));
    }

    fn of(&self, block: u32) -> impl Iterator<Item = u32> {
        let link = |index: u32| self.links.get(index as usize);
        std::iter::successors(link(self.first[block as usize]), move |previous| link(previous.1)).map(|link| link.0)
    }
}

/// `after` starts as what each block's transfer needs by itself.
fn flow_backwards(unit: &mut Unit, predecessors: &Predecessors, mut after: Vec<Registers>) {
    let count = unit.blocks.len();
    let lookups: Vec<u32> =
        unit.jumps.iter().filter(|jump| matches!(jump.1, IndirectJump::Lookup)).map(|jump| jump.0).collect();
    let mut at_lookups = Registers::NONE;

    let (mut pending, mut is_pending): (Vec<u32>, _) = ((0..count as u32).collect(), vec![true; count]);
    while let Some(index) = pending.pop() {
        is_pending[index as usize] = false;
        let block = &mut unit.blocks[index as usize];
        let [body, transfer] = unit.effects[index as usize];
        block.live_at_exit = transfer.live_before(after[index as usize]);
        block.live = body.live_before(block.live_at_exit);
        let live = block.live;
        let mut pass_to = |predecessor: u32| {
            if !after[predecessor as usize].has_all(live) {
                after[predecessor as usize] |= live;
                if !std::mem::replace(&mut is_pending[predecessor as usize], true) {
                    pending.push(predecessor);
                }
            }
        };
        predecessors.of(index).for_each(&mut pass_to);
        if !lookups.is_empty() && !at_lookups.has_all(live) && unit.lookup_targets.binary_search(&index).is_ok() {
            at_lookups |= live;
            lookups.iter().copied().for_each(pass_to);
        }
    }
}
