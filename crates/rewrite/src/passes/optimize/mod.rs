//! The optimising pass: the functions that ran are copied, with no probes, into a layout that suits the profile.
//!
//! ```text
//!     before | main ·error· parse ·error· unused  eval ·rare· |
//!     after  | the same, with a jump at each moved entry      | eval parse main | ·rare· ·error· ·error· |
//! ```
//!
//! The profile decides only where code goes. Every block of a function that moves is copied, and every other function
//! still runs where it was, so a profile that is partial, stale or wrong costs speed and nothing else.

mod arrange;
mod branches;
mod chains;
mod cluster;
mod detours;
mod earlier;
mod expect;
mod ext_tsp;
mod forecast;
mod heat;
mod infer;
mod shortcuts;

use std::borrow::Cow;
use std::marker::PhantomData;

use bolt_web_analysis::{Stay, plt_stubs};
use bolt_web_isa::{Isa, Section};
use bolt_web_parallel::*;
use bolt_web_profile::Weights;

use self::arrange::Arranger;
use self::chains::{Edge, Node};
pub use self::earlier::{Earlier, Placement};
use self::expect::Chooser;
pub use self::forecast::{Footprint, Forecast, Strip};
use self::heat::Heat;
use self::shortcuts::{Shortcuts, Shortening, Written};
use crate::copy::UnitCopy;
use crate::extend::Additions;
use crate::link::Layout;
use crate::{Arrangement, Error, Pass, Plan, Progress, Stage, UnitPass, UnitPlan, debug};

const CACHE_LINE: u64 = 64;
/// The smallest instruction cache of the CPUs in use.
const CACHE_SIZE: u64 = 32 << 10;
/// Less hot code than this fits the instruction TLB anyway, and is not worth megabytes of padding in the file.
const LEAST_FOR_HUGE_PAGES: u64 = 512 << 10;

/// What the layout is to suit.
#[derive(Clone, Copy, derive_more::From)]
pub enum Guide<'a> {
    Own(&'a Weights),
    Earlier(Earlier<'a>),
}

pub(super) struct Optimize<'a> {
    /// The options borrow for this long.
    options: PhantomData<&'a ()>,
    /// By unit.
    hot: Vec<Option<Hot>>,
    pub huge_pages: bool,
    pub forecast: Forecast,
    pub placement: Option<Placement>,
}

/// What is known and planned for a unit that ran.
struct Hot {
    heat: Heat,
    arrangement: Arrangement,
    shortcuts: Shortcuts,
    /// That of its hot part.
    alignment: u64,
}

impl Optimize<'_> {
    fn moved(&self, unit: usize) -> &Hot {
        self.hot[unit].as_ref().expect("only units that ran move")
    }
}

impl<'a> Pass for Optimize<'a> {
    type Options = (Guide<'a>, Progress<'a>);
    type Note = Written;
    const ONLY_MOVES: bool = true;
    const MAPS_ORIGINS: bool = true;

    fn new<I: Isa>((guide, progress): Self::Options, plan: &mut Plan<'_>) -> Result<Self, Error> {
        let (heats, placement) = match guide {
            Guide::Own(weights) => (Heat::of_all(plan.analysis, weights), None),
            Guide::Earlier(earlier) => {
                earlier.heats::<I>(plan, progress).map(|(heats, placed)| (heats, Some(placed)))?
            }
        };
        progress(Stage::Arranging, 0, 1);
        let hot = arrange_all::<I>(plan, heats);
        for (unit, _) in plan.units.iter_mut().zip(&hot).filter(|(unit, hot)| unit.moves() && hot.is_none()) {
            unit.stay = Some(Stay::NeverRan);
        }
        let (all_size, all_hot_size) = moving_sizes(plan, &hot);
        (plan.expected_size, plan.huge_pages) = (2 * all_size + 4096, all_hot_size >= LEAST_FOR_HUGE_PAGES);
        detours::keep_losers_in_place::<I>(plan, &hot, all_hot_size > CACHE_SIZE);
        let (moving_size, hot_size) = moving_sizes(plan, &hot);
        (plan.expected_size, plan.huge_pages) = (2 * moving_size + 4096, hot_size >= LEAST_FOR_HUGE_PAGES);
        Ok(Self { options: PhantomData, hot, huge_pages: plan.huge_pages, forecast: Forecast::default(), placement })
    }

    fn arrange(&self, unit: &UnitPlan<'_>) -> Cow<'_, Arrangement> {
        Cow::Borrowed(&self.moved(unit.index).arrangement)
    }

    fn unit<'u>(&'u self, unit: &'u UnitPlan<'u>) -> impl UnitPass<Note = Written> {
        Shortening { shortcuts: &self.moved(unit.index).shortcuts, taken: Vec::new() }
    }

    fn order(&self, plan: &Plan<'_>, copies: &[UnitCopy], notes: &[Written]) -> Vec<(usize, u64)> {
        let copy_at = |address: u64| {
            let unit = plan.analysis.entry_at(address)?.unit as usize;
            copies.binary_search_by_key(&unit, |copy| copy.unit).ok()
        };
        let (mut nodes, mut calls) = (Vec::new(), Vec::new());
        for ((copy, written), from) in copies.iter().zip(notes).zip(0..) {
            let (unit, heat) = (&plan.units[copy.unit], &self.moved(copy.unit).heat);
            nodes.push(Node { size: copy.size(Section::Main), heat: heat.all_instructions(unit) });
            calls.extend(heat.calls.iter().filter_map(|call| {
                let offset =
                    u64::from(written.blocks[call.block as usize].offset) + u64::from(unit.block(call.block).size);
                Some(Edge { from, offset, to: copy_at(call.to)? as u32, count: call.count, adjacency: 0.0 })
            }));
        }
        let order = cluster::order(nodes, &calls).into_iter().map(|copy| copy as usize);
        order.map(|copy| (copy, self.moved(copies[copy].unit).alignment)).collect()
    }

    fn retargets(&self, unit: &UnitPlan<'_>) -> bool {
        is_plain_code(unit)
    }

    fn add<I: Isa>(
        &mut self,
        plan: &Plan<'_>,
        layout: &Layout,
        notes: Vec<Written>,
    ) -> Result<Option<Box<dyn Additions>>, Error> {
        self.forecast = Forecast::new::<I>(&forecast::Subject { plan, hot: &self.hot, layout }, &notes);
        Ok(None)
    }

    /// Where no register is free for the jump to a distant cold part, that part goes behind the hot one.
    fn rearrange(&mut self, unit: usize, reason: Stay) -> bool {
        let parts = self.hot[unit].iter_mut().flat_map(|hot| &mut hot.arrangement.parts);
        let distant = parts.filter(|part| reason == Stay::NoScratch && part.section == Section::Cold);
        distant.map(|part| part.section = Section::Main).count() != 0
    }
}

/// Whether a unit that stays is still known to be code that nothing reads or writes.
fn is_plain_code(unit: &UnitPlan<'_>) -> bool {
    matches!(
        unit.stay,
        Some(Stay::NeverRan | Stay::NoGain | Stay::UnknownTargets(_) | Stay::NoRoom(_) | Stay::NoScratch)
    )
}

/// The size of the units that move, and of their blocks that ran.
fn moving_sizes(plan: &Plan<'_>, hot: &[Option<Hot>]) -> (u64, u64) {
    let (mut size, mut hot_size) = (0, 0);
    for (unit, hot) in plan.moving().filter_map(|unit| Some((unit, hot[unit.index].as_ref()?))) {
        for (block, index) in unit.blocks.iter().zip(0..) {
            size += u64::from(block.size);
            hot_size += if hot.heat.is_hot(index) { u64::from(block.size) } else { 0 };
        }
    }
    (size, hot_size)
}

/// By unit.
fn arrange_all<I: Isa>(plan: &Plan<'_>, heats: Vec<Option<Heat>>) -> Vec<Option<Hot>> {
    let (image, analysis) = (plan.image, plan.analysis);
    let ran = analysis.units.iter().zip(&heats).filter_map(|(unit, heat)| Some((unit, heat.as_ref()?)));
    let total_instructions = ran.map(|(unit, heat)| heat.all_instructions(unit)).sum();
    let probes = debug::static_probes(image.elf).into_iter().map(|address| address.0).collect();
    let stubs = plt_stubs(image.elf).into_iter().map(|stub| stub.0).collect();
    let chooser = Chooser { stubs, total_instructions, may_fall_back: !image.elf.has_dwarf() };
    let arranger = Arranger { image, probes, chooser, total_instructions };
    let arrange = |(unit, heat): (&UnitPlan<'_>, Option<Heat>)| {
        let heat = heat?;
        let (arrangement, shortcuts) =
            if unit.moves() { arranger.arrange::<I>(unit, &heat) } else { Default::default() };
        Some(Hot { alignment: arranger.alignment(unit, &heat, &arrangement), heat, arrangement, shortcuts })
    };
    plan.units.par_iter().zip(heats).map(arrange).collect()
}
