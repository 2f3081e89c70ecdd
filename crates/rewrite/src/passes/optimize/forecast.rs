//! What the profiled runs would have done in the old layout and in the new.

use std::ops::Range;

use bolt_web_analysis::{Onward, Unit};
use bolt_web_isa::{Flow, Isa, Section};
use bolt_web_profile::Weights;
use rustc_hash::FxHashSet;

use super::expect::usual_case;
use super::heat::{Heat, is_call};
use super::shortcuts::{Shortcut, Shortcuts, Written};
use super::{CACHE_LINE, Hot};
use crate::Plan;
use crate::copy::UnitCopy;
use crate::link::Layout;

const PAGE: u64 = 4096;
/// The smallest instruction cache of the CPUs in use.
const CACHE_SIZE: u64 = 32 << 10;
const MOST_CELLS: u64 = 4096;

#[derive(Default)]
pub struct Forecast {
    pub before: Footprint,
    pub after: Footprint,
    /// How many bytes of code a cell of a [`Strip`] stands for.
    pub cell_size: u64,
    /// The original code before, the same after, and the new code.
    pub strips: [Strip; 3],
}

/// Of all the code that ran.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    /// Jumps and taken branches, if the profile has edges. Calls and returns do not change, and are left out.
    pub taken_branches: Option<u64>,
    pub cache_lines: u64,
    pub pages: u64,
}

/// About how many instructions ran in each cell of a range of code.
#[derive(Default)]
pub struct Strip {
    pub start: u64,
    pub cells: Vec<f64>,
}

/// The code that ran, in one layout.
#[derive(Default)]
struct Tally {
    /// Of old code and new, each with the number of instructions that ran in it.
    ranges: Vec<(Range<u64>, f64)>,
    taken_branches: f64,
}

pub(super) struct Subject<'a> {
    pub plan: &'a Plan<'a>,
    pub weights: &'a Weights,
    pub hot: &'a [Option<Hot>],
    pub layout: &'a Layout,
}

impl Forecast {
    pub(super) fn new<I: Isa>(subject: &Subject<'_>, notes: &[Written]) -> Self {
        let (mut before, mut after) = (Tally::default(), Tally::default());
        let mut copies = subject.layout.copies.iter().zip(notes).peekable();
        let mut knows_edges = false;
        for (index, (unit, hot)) in subject.plan.analysis.units.iter().zip(subject.hot).enumerate() {
            let Some(hot @ Hot { heat, .. }) = hot else { continue };
            knows_edges |= heat.knows_edges;
            before.add_original(unit, heat);
            match copies.next_if(|(copy, _)| copy.unit == index) {
                Some((copy, written)) => after.add_copy(unit, hot, copy, written),
                None => after.add_original(unit, heat),
            }
        }
        after.add_entry_jumps::<I>(subject, notes);

        let (old_code, new_code) =
            (subject.plan.image.code_span(), subject.layout.code.start.0..subject.layout.code.end.0);
        let longest = (old_code.end - old_code.start).max(new_code.end - new_code.start);
        let cell_size = longest.div_ceil(MOST_CELLS).next_power_of_two().max(CACHE_LINE);
        let strips = [(&before, old_code.clone()), (&after, old_code), (&after, new_code)];
        Self {
            before: before.footprint(knows_edges),
            after: after.footprint(knows_edges),
            cell_size,
            strips: strips.map(|(tally, code)| tally.strip(code, cell_size)),
        }
    }

    /// Whether taken branches fall by a twentieth, or code that overflows the cache shrinks by as much.
    pub fn promises_gain(&self) -> bool {
        let (before, after) = (self.before, self.after);
        let falls = |before: u64, after: u64| after < before - before / 20;
        let is_denser = falls(before.cache_lines, after.cache_lines) || falls(before.pages, after.pages);
        before.taken_branches.zip(after.taken_branches).is_some_and(|(before, after)| falls(before, after))
            || is_denser && before.cache_lines * CACHE_LINE > CACHE_SIZE
    }
}

impl Tally {
    fn add_original(&mut self, unit: &Unit, heat: &Heat) {
        for (block, index) in unit.blocks.iter().zip(0..).filter(|it| heat.is_hot(it.1)) {
            self.ranges.push((block.address..block.end(), heat.instructions(unit, index)));
            self.add_branches(heat, index, block.next().and_then(|next| next.block()));
        }
        self.add_tail_calls(unit, heat);
    }

    fn add_copy(&mut self, unit: &Unit, hot: &Hot, copy: &UnitCopy, written: &Written) {
        let Hot { heat, arrangement, shortcuts, .. } = hot;
        let taken: FxHashSet<u32> = written.shortcuts.iter().copied().collect();
        let start_of = |block: u32| copy.address(written.blocks[block as usize]);
        for (part, &(start, size, _)) in
            arrangement.parts.iter().zip(&copy.code.parts).filter(|it| it.0.section == Section::Main)
        {
            for (position, &block) in part.blocks.iter().enumerate().filter(|it| heat.is_hot(*it.1)) {
                let following = part.blocks.get(position + 1).copied();
                let end = following.map_or(copy.address(start) + u64::from(size), start_of);
                self.ranges.push((start_of(block).0..end.0, heat.instructions(unit, block)));
                let case = usual_case(unit, shortcuts, block).filter(|_| taken.contains(&block));
                let falls = unit.block(block).flow != Flow::IndirectJump || following == case;
                self.add_branches(heat, block, following.filter(|_| falls));
            }
        }
        self.add_tail_calls(unit, heat);
        written.shortcuts.iter().for_each(|&block| self.add_wrong_guesses(unit, heat, shortcuts, block));
    }

    /// A failed test branches to the next, and a call behind the part jumps back.
    fn add_wrong_guesses(&mut self, unit: &Unit, heat: &Heat, shortcuts: &Shortcuts, block: u32) {
        match shortcuts.of(block) {
            Some(Shortcut::Expect(entries)) if is_call(unit.block(block)) => {
                let mut left = heat.blocks[block as usize];
                for (position, &entry) in entries.iter().enumerate() {
                    left = (left - heat.calls_to(block, entry)).max(0.0);
                    self.taken_branches += if position == 0 { 2.0 * left } else { left };
                }
            }
            Some(Shortcut::Case(_)) => {
                let usual = heat.edge(block, usual_case(unit, shortcuts, block).map(Onward::Block));
                self.taken_branches += heat.blocks[block as usize] - usual;
            }
            _ => {}
        }
    }

    fn add_branches(&mut self, heat: &Heat, block: u32, following: Option<u32>) {
        let taken = heat.edges_from(block).iter().filter(|edge| Some(edge.to) != following);
        self.taken_branches += taken.map(|edge| edge.count).sum::<f64>();
    }

    fn add_tail_calls(&mut self, unit: &Unit, heat: &Heat) {
        let jumps = heat.calls.iter().filter(|call| !is_call(unit.block(call.block)));
        self.taken_branches += jumps.map(|call| call.count).sum::<f64>();
    }

    /// Whoever comes by a pointer, or from code that was not changed, passes the jump at the old entry.
    fn add_entry_jumps<I: Isa>(&mut self, subject: &Subject<'_>, notes: &[Written]) {
        let analysis = subject.plan.analysis;
        let mut passing: Vec<f64> =
            analysis.entries.iter().map(|entry| subject.weights.arrivals(entry.address) as f64).collect();
        let mut skip = |to, count| analysis.entry_index(to).into_iter().for_each(|entry| passing[entry] -= count);
        for (unit, hot) in subject.plan.units.iter().zip(subject.hot) {
            let Some(Hot { heat, .. }) = hot else { continue };
            let is_direct = |block: u32| match unit.block(block) {
                block if matches!(block.flow, Flow::IndirectCall | Flow::IndirectJump) => false,
                block => unit.moves() || subject.layout.retargeted.binary_search(&block.last_instruction()).is_ok(),
            };
            let calls = heat.calls.iter().filter(|call| is_direct(call.block)).map(|call| (call.to, call.count));
            for (to, count) in calls.chain(heat.edges.iter().map(|edge| (unit.block(edge.to).address, edge.count))) {
                skip(to, count);
            }
        }
        for (copy, written) in subject.layout.copies.iter().zip(notes) {
            let Some(Hot { heat, shortcuts, .. }) = &subject.hot[copy.unit] else { continue };
            for &block in &written.shortcuts {
                let Some(Shortcut::Expect(entries)) = shortcuts.of(block) else { continue };
                entries.iter().for_each(|&to| skip(to, heat.calls_to(block, to)));
            }
        }
        for jump in subject.plan.entry_jumps.iter().filter(|jump| passing[jump.entry] > 0.0) {
            let hops = [jump.slot.map(|_| jump.head::<I>()), Some(jump.long())];
            for hop in hops.into_iter().flatten() {
                self.ranges.push((hop, passing[jump.entry]));
                self.taken_branches += passing[jump.entry];
            }
        }
    }

    /// The number of each stretch of `size` bytes that ran, with its share of each range's instructions.
    fn spread(&self, size: u64) -> impl Iterator<Item = (u64, f64)> {
        self.ranges.iter().filter(|(range, _)| !range.is_empty()).flat_map(move |(range, instructions)| {
            let numbers = range.start / size..range.end.div_ceil(size);
            let share = instructions / (numbers.end - numbers.start) as f64;
            numbers.map(move |number| (number, share))
        })
    }

    fn footprint(&self, knows_edges: bool) -> Footprint {
        let touched = |size: u64| {
            let mut numbers: Vec<u64> = self.spread(size).map(|(number, _)| number).collect();
            numbers.sort_unstable();
            numbers.dedup();
            numbers.len() as u64
        };
        let taken_branches = knows_edges.then_some(self.taken_branches as u64);
        Footprint { taken_branches, cache_lines: touched(CACHE_LINE), pages: touched(PAGE) }
    }

    fn strip(&self, code: Range<u64>, cell_size: u64) -> Strip {
        let numbers = code.start / cell_size..code.end.div_ceil(cell_size);
        let mut cells = vec![0.0; (numbers.end - numbers.start) as usize];
        for (number, share) in self.spread(cell_size).filter(|(number, _)| numbers.contains(number)) {
            cells[(number - numbers.start) as usize] += share;
        }
        Strip { start: numbers.start * cell_size, cells }
    }
}
