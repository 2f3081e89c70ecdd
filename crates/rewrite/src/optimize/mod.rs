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
mod chains;
mod cluster;
mod detours;
mod expect;
mod ext_tsp;
mod forecast;
mod heat;

use std::ops::Range;

use bolt_web_analysis::{Analysis, Image, Stay, Unit, plt_stubs};
use bolt_web_elf::extend::{Extension, HUGE_PAGE};
use bolt_web_elf::{Address, Elf};
use bolt_web_isa::{CounterScheme, Distances, Isa, Section};
use bolt_web_profile::Weights;
use rayon::prelude::*;

use self::arrange::Arranger;
use self::chains::{Edge, Node};
use self::expect::Chooser;
pub use self::forecast::{Footprint, Forecast, Strip};
use self::heat::Heat;
use crate::copies::{Copies, Plan, copy_all};
use crate::copy::Arrangement;
use crate::link::{Layout, Linker, with_distances};
use crate::outcome::{Outcome, finish, list_functions};
use crate::retarget::{Callers, retarget};
use crate::selection::{Selector, select};
use crate::subject::{Job, Progress, Stage, environment, with_analysis};
use crate::{AddressMap, Error, annotate, debug};

const CACHE_LINE: u64 = 64;
/// Less hot code than this fits the instruction TLB anyway, and is not worth megabytes of padding in the file.
const LEAST_FOR_HUGE_PAGES: u64 = 512 << 10;

pub struct Optimized {
    pub outcome: Outcome,
    pub forecast: Forecast,
    /// How many direct calls and jumps in the code that stayed now go straight to a copy.
    pub retargeted: u64,
    pub huge_pages: bool,
}

pub fn optimize(
    elf: &Elf<'_>,
    weights: &Weights,
    selector: Selector<'_>,
    progress: Progress<'_>,
) -> Result<Optimized, Error> {
    with_analysis(elf, progress, Optimize { weights, selector, progress })
}

struct Optimize<'a> {
    weights: &'a Weights,
    selector: Selector<'a>,
    progress: Progress<'a>,
}

/// What is known and planned for a unit that ran.
struct Hot {
    heat: Heat,
    arrangement: Arrangement,
    /// That of its hot part.
    alignment: u64,
}

impl Job for Optimize<'_> {
    type Output = Optimized;

    fn run<I: Isa>(self, image: &Image<'_>, mut analysis: Analysis) -> Result<Optimized, Error> {
        (self.progress)(Stage::Arranging, 0, 1);
        select(&mut analysis, self.selector)?;
        let mut hot = arrange_all::<I>(image, &analysis, self.weights);
        for unit in detours::not_worth_moving(&analysis, &hot, self.weights) {
            analysis.units[unit].stay = Some(Stay::NoGain);
        }
        let (mut moving_size, mut hot_size) = (0, 0);
        for (unit, hot) in analysis.units.iter_mut().zip(&hot).filter(|(unit, _)| unit.stay.is_none()) {
            let Some(Hot { heat, .. }) = hot else {
                unit.stay = Some(Stay::NeverRan);
                continue;
            };
            for (block, index) in unit.blocks.iter().zip(0..) {
                moving_size += u64::from(block.size);
                hot_size += if heat.is_hot(index) { u64::from(block.size) } else { 0 };
            }
        }
        let huge_pages = hot_size >= LEAST_FOR_HUGE_PAGES;
        let start =
            Extension::new(image.elf)?.free_address().0.next_multiple_of(if huge_pages { HUGE_PAGE } else { 1 });
        with_distances(image, start, 2 * moving_size + 4096, |distances| {
            let copies = self.copy::<I>(image, &mut analysis, &mut hot, distances);
            self.write::<I>(image, &analysis, &hot, copies, start, huge_pages)
        })
    }
}

/// By unit.
fn arrange_all<I: Isa>(image: &Image<'_>, analysis: &Analysis, weights: &Weights) -> Vec<Option<Hot>> {
    let heats: Vec<Option<Heat>> = analysis.units.par_iter().map(|unit| Heat::of(unit, weights)).collect();
    let ran = analysis.units.iter().zip(&heats).filter_map(|(unit, heat)| Some((unit, heat.as_ref()?)));
    let total_instructions = ran.map(|(unit, heat)| heat.all_instructions(unit)).sum();
    let probes = debug::static_probes(image.elf).into_iter().map(|address| address.0).collect();
    let stubs = plt_stubs(image.elf).into_iter().map(|stub| stub.0).collect();
    let chooser = Chooser { stubs, total_instructions, may_fall_back: !debug::has_dwarf(image.elf) };
    let arranger = Arranger { image, probes, chooser, total_instructions };
    let arrange = |(unit, heat): (&Unit, Option<Heat>)| {
        let heat = heat?;
        let arrangement = if unit.stay.is_none() { arranger.arrange::<I>(unit, &heat) } else { Arrangement::default() };
        Some(Hot { alignment: arranger.alignment(unit, &heat, &arrangement), heat, arrangement })
    };
    analysis.units.par_iter().zip(heats).map(arrange).collect()
}

impl Optimize<'_> {
    fn copy<I: Isa>(
        &self,
        image: &Image<'_>,
        analysis: &mut Analysis,
        hot: &mut [Option<Hot>],
        distances: Distances,
    ) -> Copies {
        loop {
            let arrange =
                &|unit: usize, _: &_| hot[unit].as_ref().map(|hot| hot.arrangement.clone()).unwrap_or_default();
            let environment = environment(image, CounterScheme::Atomic);
            let plan =
                Plan { environment, mode: None, lets_sleep: false, keeps_spans: debug::is_wanted(image.elf), arrange };
            let copies = copy_all::<I>(image, analysis, &plan, distances, self.progress);

            // Where no register is free for the jump to a distant cold part, that part goes behind the hot one.
            let mut is_final = true;
            for (unit, hot) in analysis.units.iter_mut().zip(&mut *hot).filter(|it| it.0.stay == Some(Stay::NoScratch))
            {
                let parts = hot.iter_mut().flat_map(|hot| &mut hot.arrangement.parts);
                for part in parts.filter(|part| part.section == Section::Cold) {
                    (part.section, unit.stay, is_final) = (Section::Main, None, false);
                }
            }
            if is_final {
                return copies;
            }
        }
    }

    fn write<I: Isa>(
        &self,
        image: &Image<'_>,
        analysis: &Analysis,
        hot: &[Option<Hot>],
        mut copies: Copies,
        start: u64,
        huge_pages: bool,
    ) -> Result<Optimized, Error> {
        (self.progress)(Stage::Linking, 0, 1);
        let mut out = Extension::new(image.elf)?;
        let environment = environment(image, CounterScheme::Atomic);
        let moved: Vec<&Hot> = copies.units.iter().filter_map(|copy| hot[copy.unit].as_ref()).collect();
        let alignment = |copy: usize| moved[copy].alignment;
        let layout = Layout::new(&copies.units, function_order(analysis, &copies, &moved), start, alignment);
        // The kernel uses a huge page only where the segment fills it.
        let hot_ends =
            copies.units.iter().zip(&layout.placements).map(|(copy, it)| it.sections[0] + copy.size(Section::Main));
        let hot_end = hot_ends.fold(start, u64::max);
        let code_end =
            if huge_pages { layout.code_end.max(hot_end.next_multiple_of(HUGE_PAGE)) } else { layout.code_end };
        let tables_address = code_end.next_multiple_of(out.page_size());

        let linker = Linker { image, analysis, environment, layout: &layout, tables_address };
        let mut witness = linker.take_witness(&mut copies);
        let jump_tables = linker.link::<I>(&mut copies, &mut out, |_| unreachable!("only probes use the runtime"))?;
        let retargeted = retarget::<I>(image, analysis, (&copies, &layout), environment, Callers::Staying, &mut out)?;
        let unwind = linker.unwind_sections::<I>(&copies, tables_address + layout.tables_size, Vec::new())?;
        let (weights, layout, copies_ref, retargeted) = (self.weights, &layout, &copies, &retargeted);
        let subject = forecast::Subject { image, analysis, weights, hot, copies: copies_ref, layout, retargeted };
        let forecast = Forecast::new::<I>(&subject, start..layout.code_end);

        annotate::move_symbols(analysis, &copies, layout, &mut out);
        let map = debug::is_wanted(image.elf).then(|| AddressMap {
            shared: shared_code(analysis),
            ..annotate::address_map(analysis, &copies, layout, None)
        });
        let mut text = layout.text::<I>(copies.units);
        text.chunks.push(I::TRAP.iter().cycle().take((code_end - layout.code_end) as usize).copied().collect());
        out.add_code(vec![text], huge_pages)?;
        out.add_read_only([jump_tables].into_iter().chain(unwind).collect())?;
        let warnings = map.and_then(|map| debug::translate(map, &mut out)).into_iter().collect();
        witness.retargeted.clone_from(retargeted);
        let outcome = finish(out, witness, list_functions(analysis), warnings, self.progress)?;
        Ok(Optimized { outcome, forecast, retargeted: retargeted.len() as u64, huge_pages })
    }
}

/// A jump to a target that the profile never saw goes on in the original, whose static probes must therefore stay.
fn shared_code(analysis: &Analysis) -> Vec<Range<Address>> {
    let open = analysis.units.iter().filter(|unit| unit.stay.is_none() && unit.lookups().next().is_some());
    let blocks = open.flat_map(|unit| unit.blocks.iter().filter(|block| analysis.entry_at(block.address).is_none()));
    blocks.map(|block| Address(block.address)..Address(block.end())).collect()
}

/// `moved` has an item for each copy.
fn function_order(analysis: &Analysis, copies: &Copies, moved: &[&Hot]) -> Vec<usize> {
    let copy_at = |address: u64| {
        let unit = analysis.entry_at(address)?.unit as usize;
        copies.units.binary_search_by_key(&unit, |copy| copy.unit).ok()
    };
    let (mut nodes, mut calls) = (Vec::new(), Vec::new());
    for ((copy, Hot { heat, .. }), from) in copies.units.iter().zip(moved.iter().copied()).zip(0..) {
        let unit = &analysis.units[copy.unit];
        nodes.push(Node { size: copy.size(Section::Main), heat: heat.all_instructions(unit) });
        calls.extend(heat.calls.iter().filter_map(|call| {
            let offset = u64::from(copy.blocks[call.block as usize].offset) + u64::from(unit.block(call.block).size);
            Some(Edge { from, offset, to: copy_at(call.to)? as u32, count: call.count, adjacency: 0.0 })
        }));
    }
    cluster::order(nodes, &calls).into_iter().map(|copy| copy as usize).collect()
}
