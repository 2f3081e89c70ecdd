//! Optimising a file.

use std::cell::LazyCell;

use bolt_web_analysis::Stay;
use bolt_web_elf::Elf;
use bolt_web_profile::{Doubts, Sum, Symbols, Weights, demangle};
use bolt_web_rewrite::{self as rewrite, Earlier, Forecast, Guide, Strip};
use serde::Serialize;

use crate::choice::Choice;
use crate::rewrite::{relay, source};
use crate::samples::{self, Listed, Placed};
use crate::workspace::{Contents, DebugContents, Module};
use crate::{Error, Hex, ProgramCode, Progress, Result, Rewritten, Warning, profile};

/// With less of an earlier build's profile placed, that is another program. With less than the second, little is gained.
const LEAST_PLACED: f64 = 0.1;
const WELL_PLACED: f64 = 0.5;

/// What the profiles of one program say, whether they are ours, `.fdata` or recordings by perf.
#[derive(Clone, Default)]
pub struct OptimizerInput {
    /// Patterns, as for instrumenting, of functions that must stay.
    pub skip: Vec<String>,
    /// Asks for [`Rewritten::debug_file`], which will be saved under this file name.
    pub debug_name: Option<String>,
    /// Set if the profiles are of that file, and not of the one that is optimised.
    pub(crate) earlier: Option<EarlierBuild>,
    weights: Weights,
    doubts: Doubts,
    warnings: Vec<Warning>,
}

#[derive(Clone)]
pub(crate) struct EarlierBuild {
    pub name: String,
    pub file: Contents,
    pub debug: DebugContents,
}

pub struct Optimized {
    pub file: Rewritten,
    pub summary: OptimizeSummary,
    pub heat_map: HeatMap,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct OptimizeSummary {
    pub before: Footprint,
    pub after: Footprint,
    /// A sentence, if the profile promises no gain.
    pub no_gain: Option<&'static str>,
    /// Functions that ran and could not be moved.
    pub left_hot_functions: u32,
    /// Direct calls in the code that stayed which now go straight to a copy.
    pub retargeted_calls: u64,
    /// Whether the new code is aligned for huge pages.
    pub huge_pages: bool,
    /// Set if the profile is of an earlier build.
    pub placed: Option<PlacedShare>,
}

/// How much of an earlier build's profile has a place in the later one.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct PlacedShare {
    /// Of the instructions that ran, from 0 to 1.
    pub share: f64,
    /// The earlier build's functions that ran, and how many of them were found.
    pub functions: u32,
    pub found_functions: u32,
}

/// What the profiled runs do in one layout.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Footprint {
    /// Unknown unless the profile has edges.
    pub taken_branches: Option<u64>,
    /// Those of 64 bytes and 4 KB that hold code which ran.
    pub cache_lines: u64,
    pub pages: u64,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct HeatMap {
    /// In bytes of code.
    pub cell_size: u64,
    pub before: HeatStrip,
    /// The original code, and the new.
    pub after: [HeatStrip; 2],
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct HeatStrip {
    pub start: Hex,
    /// About how many instructions ran in each.
    pub cells: Vec<f64>,
}

impl OptimizerInput {
    pub fn add_sum(&mut self, sum: Sum) -> Result<()> {
        if sum.has_traces() && !sum.has_counts() {
            return Err(Error::TraceWithoutCounts);
        }
        if sum.has_only_flags() {
            return Err(Error::CoverageWithoutCounts);
        }
        if !sum.is_empty() {
            self.weights.add_profile(&sum.counted_profile());
            self.doubts.add(sum.doubts().clone());
        }
        Ok(())
    }

    /// `is_alone` if no other module is being optimised.
    pub(crate) fn add_perf_data(&mut self, recordings: &[Placed], module: &Module, is_alone: bool) -> Result<()> {
        let program = module.file().open()?;
        let mut warnings = samples::add_weights(&mut self.weights, recordings, module.identity, &Elf::parse(&program)?);
        warnings.extend(recordings.iter().filter(|_| is_alone).find_map(|it| it.overshadowing(module.identity)));
        self.warnings.extend(warnings.into_iter().map(Warning::DoubtfulProfile));
        Ok(())
    }

    /// The numbers in `fdata`, which is all that has been added.
    pub(crate) fn into_listed(self, module: &Module, fdata: &[u8]) -> Listed {
        let (event, samples) = bolt_web_profile::fdata_samples(fdata, self.weights);
        Listed {
            module: module.identity,
            event,
            samples,
            warnings: self.warnings.iter().map(Warning::to_string).collect(),
        }
    }

    /// What the optimiser goes by.
    pub fn weights(&self) -> &Weights {
        &self.weights
    }

    /// The functions that `fdata` names are looked up in `program`, and in its debug file if there is one.
    pub fn add_fdata(&mut self, fdata: &[u8], program: &[u8], debug_file: Option<&[u8]>) -> Result<()> {
        let elf = Elf::parse(program)?;
        let symbols = profile::symbols(&elf, debug_file.map(Elf::parse).transpose()?.as_ref());
        let matches = self.weights.add_fdata(fdata, &symbols, &ProgramCode::new(&elf))?;
        if matches.missing != 0 {
            let (missing, all) = (matches.missing as u64, (matches.missing + matches.found) as u64);
            self.warnings.push(Warning::ForeignFunctions { missing, all });
        }
        if matches.misfits != 0 {
            self.warnings.push(Warning::ForeignBranches { count: matches.misfits as u64 });
        }
        Ok(())
    }
}

impl EarlierBuild {
    fn open(&self, later: &Elf<'_>) -> Result<(Elf<'_>, Symbols)> {
        let (elf, debug) = (Elf::parse(&self.file)?, self.debug.files().main.map(Elf::parse).transpose()?);
        let blame = |error: Error| Error::InFile { name: self.name.clone(), error: Box::new(error) };
        rewrite::refuse_unfit(&elf).map_err(|error| blame(error.into()))?;
        if elf.header.machine != later.header.machine {
            return Err(Error::new(format!("{} is for another CPU, so its profile cannot serve", self.name)));
        }
        let symbols = profile::symbols(&elf, debug.as_ref());
        Ok((elf, symbols))
    }

    fn judge(&self, PlacedShare { share, functions, .. }: PlacedShare) -> Result<Option<Warning>> {
        let (name, percent) = (self.name.clone(), (100.0 * share) as u8);
        match share {
            _ if functions == 0 => Ok(None),
            ..LEAST_PLACED => Err(Error::new(format!(
                "only {percent}% of what ran in {name} is found in this file, so that is no earlier build of it"
            ))),
            ..WELL_PLACED => Ok(Some(Warning::PoorlyPlaced { name, percent })),
            _ => Ok(None),
        }
    }
}

/// `debug_file` is that of a stripped `file`.
pub fn optimize(
    file: &[u8],
    debug_file: Option<&[u8]>,
    input: &OptimizerInput,
    progress: &dyn Fn(Progress),
) -> Result<Optimized> {
    let (elf, debug) = (Elf::parse(file)?, debug_file.map(Elf::parse).transpose()?);
    let read_symbols = || profile::symbols(&elf, debug.as_ref());
    let choice = Choice::new(read_symbols, &[], &input.skip, 0);
    let source = source(&elf, debug.as_ref(), input.debug_name.as_deref());
    let symbols = LazyCell::new(read_symbols);
    let earlier = input.earlier.as_ref().map(|earlier| earlier.open(&elf)).transpose()?;
    let guide = earlier.as_ref().map_or(Guide::Own(&input.weights), |(elf, names)| {
        Guide::Earlier(Earlier { elf, symbols: names, weights: &input.weights, later_symbols: &symbols })
    });
    let done = rewrite::optimize(source, guide, &|address, size| choice.select(address, size), &relay(progress))?;
    let placed = done.placement.as_ref().map(|&rewrite::Placement { share, functions, found_functions, .. }| {
        PlacedShare { share, functions, found_functions }
    });
    let poorly_placed =
        input.earlier.as_ref().zip(placed).map(|(earlier, placed)| earlier.judge(placed)).transpose()?;
    let profiled_symbols = || earlier.as_ref().map_or_else(|| &*symbols, |(_, names)| names);
    let doubts = input.doubts.warnings(|address| demangle(&profiled_symbols().name_or_address(address)).into_owned());
    let warnings = input.warnings.iter().cloned().chain(poorly_placed.flatten()).chain(choice.warnings());
    let warnings = warnings.chain(doubts.into_iter().map(Warning::DoubtfulProfile));
    let functions = &done.outcome.functions;
    let left = functions.iter().filter(|it| {
        it.stay.is_some_and(|stay| !matches!(stay, Stay::NoGain | Stay::Excluded))
            && match &done.placement {
                Some(placement) => placement.running.binary_search(&it.address).is_ok(),
                None => input.weights.ran(it.address..it.address + it.size),
            }
    });
    let no_gain = match () {
        () if functions.iter().all(|function| function.stay.is_some()) => {
            Some("The profile promises no gain: it shows no function running that can be moved.")
        }
        () if done.forecast.promises_gain() => None,
        () => Some("The profile promises no gain: the code that ran would hardly branch less or fit the cache better."),
    };
    let Forecast { before, after, cell_size, strips, .. } = done.forecast;
    let summary = OptimizeSummary {
        before: before.into(),
        after: after.into(),
        no_gain,
        left_hot_functions: left.count() as u32,
        retargeted_calls: done.outcome.witness.retargeted.len() as u64,
        huge_pages: done.huge_pages,
        placed,
    };
    let [before, after @ ..] = strips.map(|Strip { start, cells }| HeatStrip { start: Hex(start), cells });
    Ok(Optimized {
        file: Rewritten::new(done.outcome, warnings),
        summary,
        heat_map: HeatMap { cell_size, before, after },
    })
}

impl From<rewrite::Footprint> for Footprint {
    fn from(rewrite::Footprint { taken_branches, cache_lines, pages }: rewrite::Footprint) -> Self {
        Self { taken_branches, cache_lines, pages }
    }
}
