//! Chooses the transfers that take a shortcut.
//!
//! A test and a direct branch cost a few bytes. They save the detour over an old entry, which has a cache line to
//! itself, and in a large program also a misprediction: the CPU cannot guess an indirect branch that it has forgotten.

use bolt_web_analysis::{IndirectJump, Onward, Table, Unit};
use bolt_web_isa::{Flow, Traits};

use super::heat::{Call, Heat};
use super::shortcuts::{Shortcut, Shortcuts};

/// A target is tested for if it was taken this often for each instruction that ran.
const LEAST_HEAT: f64 = 2e-8;
/// A callee must also have this share of the calls that the tests before it leave.
const LEAST_CALLEE_SHARE: f64 = 0.3;
const MOST_CALLEES: usize = 4;
const LEAST_CASE_SHARE: f64 = 0.75;
/// The tests that stand in for unknown jumps may be this share of the instructions that run in their unit.
const MOST_TEST_SHARE: f64 = 0.1;

pub(super) struct Chooser {
    /// The addresses of PLT stubs, in order.
    pub stubs: Vec<u64>,
    pub total_instructions: f64,
    /// A copy may go on in its original. Not with DWARF: given a line in both, gdb would break at the entry instead.
    pub may_fall_back: bool,
}

impl Chooser {
    pub fn shortcuts(&self, unit: &Unit, heat: &Heat) -> Shortcuts {
        let has_few_targets = self.may_fall_back && has_few_targets(unit, heat);
        let choose = |index: u32| match unit.jump_of(index) {
            Some(IndirectJump::Lookup) => has_few_targets.then(|| Shortcut::Among(seen_targets(heat, index).0)),
            _ if !heat.is_hot(index) => None,
            Some(IndirectJump::Table(table)) => self.case_index(unit, heat, index, table).map(Shortcut::Case),
            Some(IndirectJump::Tail) | None => self.for_call(unit, heat, index),
        };
        Shortcuts((0..unit.blocks.len() as u32).filter_map(|index| Some((index, choose(index)?))).collect())
    }

    fn for_call(&self, unit: &Unit, heat: &Heat, index: u32) -> Option<Shortcut> {
        let block = unit.block(index);
        let next = block.next().and_then(Onward::block).map(|next| unit.block(next));
        match block.flow {
            Flow::Call(to) | Flow::Jump(to) => self.stubs.binary_search(&to).ok().map(|_| Shortcut::PastStub(to)),
            // A function that returns twice comes back by an indirect jump, which needs the branch mark.
            Flow::IndirectCall if next.is_some_and(|next| next.first_traits.has(Traits::BRANCH_MARK)) => None,
            Flow::IndirectCall | Flow::IndirectJump => Some(Shortcut::Expect(self.usual_callees(heat, index))),
            _ => None,
        }
    }

    fn usual_callees(&self, heat: &Heat, index: u32) -> Vec<u64> {
        let mut calls: Vec<Call> = heat.calls_from(index).to_vec();
        calls.sort_by(|one, other| other.count.total_cmp(&one.count));
        let mut left = heat.blocks[index as usize].max(calls.iter().map(|call| call.count).sum());
        let usual = calls.into_iter().take(MOST_CALLEES).take_while(|call| {
            let is_usual = self.is_hot(call.count) && call.count >= LEAST_CALLEE_SHARE * left;
            left -= call.count;
            is_usual
        });
        usual.map(|call| call.to).collect()
    }

    /// The profile counts targets, so it shows the index only where a single entry leads there.
    fn case_index(&self, unit: &Unit, heat: &Heat, index: u32, table: &Table) -> Option<u32> {
        let least = LEAST_CASE_SHARE * heat.blocks[index as usize];
        let usual = heat.edges_from(index).iter().find(|edge| self.is_hot(edge.count) && edge.count >= least)?.to;
        let mut cases = (0..).zip(&table.targets).filter(|(_, onward)| onward.block() == Some(usual));
        let is_plain = table.index.counts_entries() && unit.entries.binary_search(&usual).is_err();
        cases.next().filter(|_| is_plain && cases.next().is_none()).map(|(case, _)| case)
    }

    fn is_hot(&self, count: f64) -> bool {
        count >= LEAST_HEAT * self.total_instructions
    }
}

/// The block that a jump through a table tests for, and may fall into.
pub(super) fn usual_case(unit: &Unit, shortcuts: &Shortcuts, block: u32) -> Option<u32> {
    match (shortcuts.of(block)?, unit.jump_of(block)?) {
        (&Shortcut::Case(case), IndirectJump::Table(table)) => table.targets[case as usize].block(),
        _ => None,
    }
}

/// The blocks that a jump went to, the likeliest first, and how many tests it would have taken to find them.
fn seen_targets(heat: &Heat, index: u32) -> (Vec<u32>, f64) {
    let mut edges = heat.edges_from(index).to_vec();
    edges.sort_by(|one, other| other.count.total_cmp(&one.count));
    let left: f64 = heat.calls_from(index).iter().map(|call| call.count).sum();
    let tests: f64 = edges.iter().zip(1..).map(|(edge, tests)| edge.count * f64::from(tests)).sum();
    (edges.iter().map(|edge| edge.to).collect(), tests + left * edges.len() as f64)
}

/// Whether the profile shows where the unit's unknown jumps went, and testing for those places is cheap.
fn has_few_targets(unit: &Unit, heat: &Heat) -> bool {
    let tests: f64 = unit.lookups().map(|block| seen_targets(heat, block).1).sum();
    heat.knows_lookups && tests <= MOST_TEST_SHARE * heat.all_instructions(unit)
}
