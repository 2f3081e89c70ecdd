//! Lets the profile of an earlier build serve a later one.
//!
//! Both builds are analysed. Their functions are paired (`functions.rs`), and then the blocks of each pair that ran
//! (`blocks.rs`), both by the search in `pairing.rs`. A block that is found again brings its count and the odds of its
//! branch, as far as it is trusted (`blend.rs`), and the rest is inferred from those. All this only steers layout, so a wrong pair costs speed alone.

mod blend;
mod blocks;
mod functions;
mod pairing;
mod reader;

use bolt_web_analysis::{Analysis, Image, Unit};
use bolt_web_elf::Elf;
use bolt_web_isa::Isa;
use bolt_web_parallel::*;
use bolt_web_profile::{Symbols, Weights};

use self::functions::main_entry;
use self::pairing::in_order;
use self::reader::{Build, Cpu};
use super::heat::Heat;
use crate::pipeline::read_relocations;
use crate::{Error, Plan, Progress, Stage};

/// A function is compared with at most this many old ones, which have at most this many times its blocks.
const MOST_SOURCES: usize = 16;
const MOST_GROWTH: usize = 8;
/// How long a chain of new functions is followed from one that is known.
const MOST_NEW_CALLERS: usize = 3;
/// A new function is taken to run if it is called this often for each call of its caller. Guesses alone give less.
const LEAST_NEW_CALLS: f64 = 0.2;

/// An earlier build of the file that is optimised, with its profile.
#[derive(Clone, Copy)]
pub struct Earlier<'a> {
    pub elf: &'a Elf<'a>,
    pub symbols: &'a Symbols,
    pub weights: &'a Weights,
    /// Those of the file that is optimised.
    pub later_symbols: &'a Symbols,
}

/// How much of an earlier build's profile was found a place in the later one.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// Of the instructions that ran, from 0 to 1.
    pub share: f64,
    /// The earlier build's functions that ran, and how many of them were found.
    pub functions: u32,
    pub found_functions: u32,
    /// The later build's functions that are taken to run, in order.
    pub running: Vec<u64>,
}

struct Builds<'a> {
    old: &'a Build<'a>,
    new: &'a Build<'a>,
    /// By old unit.
    heats: Vec<Option<Heat>>,
    /// The old unit of each new one, and the reverse.
    earlier: Vec<Option<u32>>,
    later: Vec<Option<u32>>,
}

impl Earlier<'_> {
    /// By unit of the plan.
    pub(super) fn heats<I: Isa>(
        &self,
        plan: &Plan<'_>,
        progress: Progress<'_>,
    ) -> Result<(Vec<Option<Heat>>, Placement), Error> {
        let relocations = read_relocations(self.elf)?;
        let image = Image::new(self.elf, &relocations)?;
        let analysis = Analysis::of::<I>(&image, &|done, total| progress(Stage::Matching, done, total))?;
        let old = Build::new(Cpu::of::<I>(), &image, &analysis, self.symbols);
        let new = Build::new(Cpu::of::<I>(), plan.image, plan.analysis, self.later_symbols);
        Ok(Builds::new(&old, &new, self.weights).carry())
    }
}

impl<'a> Builds<'a> {
    fn new(old: &'a Build<'a>, new: &'a Build<'a>, weights: &Weights) -> Self {
        let heats = Heat::of_all(old.analysis, weights);
        let (earlier, mut later) = (functions::pair(old, new), vec![None; heats.len()]);
        for (old, new) in earlier.iter().zip(0..) {
            old.iter().for_each(|&old| later[old as usize] = Some(new));
        }
        Self { old, new, heats, earlier, later }
    }

    fn heat(&self, old: u32) -> &Heat {
        self.heats[old as usize].as_ref().expect("only units that ran are compared")
    }

    fn ran(&self, old: u32) -> bool {
        self.heats[old as usize].is_some()
    }

    fn later_entry(&self, address: u64) -> Option<u64> {
        let old = self.old.unit_at(address).filter(|&old| main_entry(self.old.unit(old)) == address)?;
        Some(main_entry(self.new.unit(self.later[old as usize]?)))
    }

    fn carry(&self) -> (Vec<Option<Heat>>, Placement) {
        let mut heats = Vec::from_iter(self.earlier.iter().map(|_| None));
        let mut is_placed =
            Vec::from_iter(self.heats.iter().map(|it| vec![false; it.as_ref().map_or(0, |it| it.blocks.len())]));
        let known = self.earlier.iter().zip(0..).filter_map(|(old, new)| Some((new, old.filter(|&it| self.ran(it))?)));
        let mut jobs = Vec::from_iter(known.map(|(new, old)| Job { new, old, calls: None }));
        for _ in 0..=MOST_NEW_CALLERS {
            let done: Vec<_> = jobs.par_iter().map(|job| self.work(job)).collect();
            for (job, (heat, placed)) in jobs.iter().zip(done) {
                heats[job.new as usize] = Some(heat);
                placed.into_iter().for_each(|(unit, block)| is_placed[unit as usize][block as usize] = true);
            }
            jobs = self.new_callees(&jobs, &heats);
        }
        let running = self.new.analysis.units.iter().zip(&heats).filter(|(_, heat)| heat.is_some());
        let running = in_order(running.map(|(unit, _)| main_entry(unit)).collect());
        (heats, Placement { running, ..self.placement(&is_placed) })
    }

    fn work(&self, &Job { new, old, calls }: &Job) -> (Heat, Vec<(u32, u32)>) {
        let unit = self.new.unit(new);
        let blocks::Carried { hearsay, placed } = blocks::carry(self, new, &self.sources(new, old), calls.is_none());
        let entry = unit.block_at(main_entry(unit)).map(|entry| (entry, calls.unwrap_or_else(|| self.entries_of(old))));
        let evidence = blend::blend(unit, &hearsay, entry);
        (Heat::infer(unit, &evidence), placed)
    }

    /// How often an old unit was called.
    fn entries_of(&self, old: u32) -> f64 {
        entries(self.old.unit(old), self.heat(old))
    }

    /// `old`, and those of its callees that the new unit calls less often, and so may hold inlined. Each comes with the share
    /// of its runs that were on behalf of `old`.
    fn sources(&self, new: u32, old: u32) -> Vec<(u32, f64)> {
        let callees = |build: &Build<'_>, unit: u32| {
            Vec::from_iter(build.unit(unit).exits.iter().filter_map(|exit| build.unit_at(exit.target)))
        };
        let mut kept = Vec::from_iter(callees(self.new, new).into_iter().filter_map(|it| self.earlier[it as usize]));
        kept.sort_unstable();
        let (mut sources, mut next) = (vec![(old, 1.0)], 0);
        let mut room = MOST_GROWTH * self.new.unit(new).blocks.len();
        while let Some(&(caller, share)) = sources.get(next) {
            let mut called = callees(self.old, caller);
            called.sort_unstable();
            for sites in called.chunk_by(|one, next| one == next).filter(|sites| self.ran(sites[0])) {
                let (callee, size) = (sites[0], self.old.unit(sites[0]).blocks.len());
                let is_kept = kept.get(kept.partition_point(|&it| it < callee) + sites.len() - 1) == Some(&callee);
                if !is_kept && size <= room && sources.len() < MOST_SOURCES && sources.iter().all(|it| it.0 != callee) {
                    let entry = main_entry(self.old.unit(callee));
                    let calls: f64 =
                        self.heat(caller).calls.iter().filter(|it| it.to == entry).map(|it| it.count).sum();
                    sources.push((callee, share * (calls / self.entries_of(callee)).min(1.0)));
                    room -= size;
                }
            }
            next += 1;
        }
        sources
    }

    /// The units that those of `done` call, and that the old build lacks. Each may have been part of its caller.
    fn new_callees(&self, done: &[Job], heats: &[Option<Heat>]) -> Vec<Job> {
        let mut jobs = std::collections::BTreeMap::new();
        for &Job { new: caller, old, .. } in done {
            let Some(heat) = &heats[caller as usize] else { continue };
            let least = LEAST_NEW_CALLS * entries(self.new.unit(caller), heat);
            for call in heat.calls.iter().filter(|call| call.count > least) {
                let is_unknown = |&new: &u32| heats[new as usize].is_none() && self.earlier[new as usize].is_none();
                let Some(new) = self.new.unit_at(call.to).filter(is_unknown) else { continue };
                let (job, most) = jobs.entry(new).or_insert((Job { new, old, calls: Some(0.0) }, 0.0));
                job.calls = job.calls.map(|calls| calls + call.count);
                if call.count > *most {
                    (job.old, *most) = (old, call.count);
                }
            }
        }
        jobs.into_values().map(|(job, _)| job).collect()
    }

    fn placement(&self, is_placed: &[Vec<bool>]) -> Placement {
        let (mut placement, mut placed, mut total) = (Placement::default(), 0.0, 0.0);
        for (is_placed, old) in is_placed.iter().zip(0..).filter(|it| self.ran(it.1)) {
            let (unit, heat) = (self.old.unit(old), self.heat(old));
            let blocks = (0..).zip(is_placed).filter(|it| *it.1);
            placed += blocks.map(|(block, _)| heat.instructions(unit, block)).sum::<f64>();
            total += heat.all_instructions(unit);
            placement.functions += 1;
            placement.found_functions += u32::from(self.later[old as usize].is_some());
        }
        Placement { share: if total > 0.0 { placed / total } else { 0.0 }, ..placement }
    }
}

fn entries(unit: &Unit, heat: &Heat) -> f64 {
    unit.block_at(main_entry(unit)).map_or(0.0, |entry| heat.blocks[entry as usize])
}

/// A new unit, and the old one to look for its blocks in.
struct Job {
    new: u32,
    old: u32,
    /// How often it is called, if `old` is not itself but its caller.
    calls: Option<f64>,
}
