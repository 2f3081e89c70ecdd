//! What the profiled runs would have done in the old layout and in the new.

use std::ops::Range;

use bolt_web_analysis::{Block, Unit};
use bolt_web_isa::{Isa, Section};

use super::heat::Heat;
use super::shortcuts::Written;
use super::{CACHE_LINE, CACHE_SIZE, Hot, branches};
use crate::copy::UnitCopy;
use crate::link::Layout;
use crate::{Plan, UnitPlan};

const PAGE: u64 = 4096;
const MOST_CELLS: u64 = 4096;

#[derive(Default)]
pub struct Forecast {
    pub before: Footprint,
    pub after: Footprint,
    /// Taken branches fall by a twentieth, if only by an estimate.
    branches_less: bool,
    /// How many bytes of code a cell of a [`Strip`] stands for.
    pub cell_size: u64,
    /// The original code before, the same after, and the new code.
    pub strips: [Strip; 3],
}

/// Of all the code that ran.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    /// Jumps and taken branches, if the profile counts edges. Calls and returns do not change, and are left out.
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
    pub hot: &'a [Option<Hot>],
    pub layout: &'a Layout,
}

impl Forecast {
    pub(super) fn new<I: Isa>(subject: &Subject<'_>, notes: &[Written]) -> Self {
        let (mut before, mut after) = (Tally::default(), Tally::default());
        let mut copies = subject.layout.copies.iter().zip(notes).peekable();
        let (mut knows_edges, mut estimated) = (false, None);
        for (index, (unit, hot)) in subject.plan.analysis.units.iter().zip(subject.hot).enumerate() {
            let Some(hot @ Hot { heat, .. }) = hot else { continue };
            knows_edges |= heat.knows_edges;
            if heat.is_estimate {
                let guessed = heat.edges.iter().filter(|edge| unit.successors(edge.from).nth(1).is_some());
                *estimated.get_or_insert(0.0) += guessed.map(|edge| edge.count).sum::<f64>();
            }
            before.add_original(unit, heat);
            match copies.next_if(|(copy, _)| copy.unit == index) {
                Some((copy, written)) => after.add_copy(unit, hot, copy, written),
                None => after.add_original(unit, heat),
            }
        }
        after.add_entry_jumps::<I>(subject, notes);
        // Branch records leave a few functions to inference too.
        let counts_edges = knows_edges && estimated.is_none_or(|estimated| estimated < before.taken_branches / 1000.0);

        let (old_code, new_code) =
            (subject.plan.image.code_span(), subject.layout.code.start.0..subject.layout.code.end.0);
        let longest = (old_code.end - old_code.start).max(new_code.end - new_code.start);
        let cell_size = longest.div_ceil(MOST_CELLS).next_power_of_two().max(CACHE_LINE);
        let strips = [(&before, old_code.clone()), (&after, old_code), (&after, new_code)];
        Self {
            before: before.footprint(counts_edges),
            after: after.footprint(counts_edges),
            branches_less: knows_edges && after.taken_branches < 0.95 * before.taken_branches,
            cell_size,
            strips: strips.map(|(tally, code)| tally.strip(code, cell_size)),
        }
    }

    /// Whether taken branches fall by a twentieth, or code that overflows the cache shrinks by as much.
    pub fn promises_gain(&self) -> bool {
        let (before, after) = (self.before, self.after);
        let falls = |before: u64, after: u64| after < before - before / 20;
        let is_denser = falls(before.cache_lines, after.cache_lines) || falls(before.pages, after.pages);
        self.branches_less || is_denser && before.cache_lines * CACHE_LINE > CACHE_SIZE
    }
}

impl Tally {
    fn add_original(&mut self, unit: &Unit, heat: &Heat) {
        for (block, index) in unit.blocks.iter().zip(0..).filter(|it| heat.is_hot(it.1)) {
            self.ranges.push((block.address..block.end(), heat.instructions(unit, index)));
        }
        self.taken_branches += branches::in_place(unit, heat);
    }

    fn add_copy(&mut self, unit: &Unit, hot: &Hot, copy: &UnitCopy, written: &Written) {
        let Hot { heat, arrangement, .. } = hot;
        let start_of = |block: u32| copy.address(written.blocks[block as usize]);
        for (part, &(start, size, _)) in
            arrangement.parts.iter().zip(&copy.code.parts).filter(|it| it.0.section == Section::Main)
        {
            for (position, &block) in part.blocks.iter().enumerate().filter(|it| heat.is_hot(*it.1)) {
                let following = part.blocks.get(position + 1).copied();
                let end = following.map_or(copy.address(start) + u64::from(size), start_of);
                self.ranges.push((start_of(block).0..end.0, heat.instructions(unit, block)));
            }
        }
        self.taken_branches += branches::in_copy(unit, hot, &written.shortcuts);
    }

    fn add_entry_jumps<I: Isa>(&mut self, subject: &Subject<'_>, notes: &[Written]) {
        let mut taken = vec![Vec::new(); subject.hot.len()];
        subject.layout.copies.iter().zip(notes).for_each(|(copy, it)| taken[copy.unit].clone_from(&it.shortcuts));
        let is_retargeted = |_: &UnitPlan<'_>, block: &Block| {
            subject.layout.retargeted.binary_search(&block.last_instruction()).is_ok()
        };
        let passing = branches::detours(subject.plan, subject.hot, &taken, is_retargeted);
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

    fn footprint(&self, counts_edges: bool) -> Footprint {
        let touched = |size: u64| {
            let mut numbers: Vec<u64> = self.spread(size).map(|(number, _)| number).collect();
            numbers.sort_unstable();
            numbers.dedup();
            numbers.len() as u64
        };
        let taken_branches = counts_edges.then_some(self.taken_branches as u64);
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
