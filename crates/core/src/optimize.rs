//! Optimising a file.

use std::cell::LazyCell;

use bolt_web_analysis::Stay;
use bolt_web_elf::Elf;
use bolt_web_profile::{Doubts, Sum, Weights, demangle};
use bolt_web_rewrite::{self as rewrite, Forecast, Strip};
use serde::Serialize;

use crate::choice::Choice;
use crate::rewrite::{relay, source};
use crate::samples::{self, Listed, Placed};
use crate::workspace::Module;
use crate::{Error, Hex, ProgramCode, Progress, Result, Rewritten, Warning, profile};

/// What the profiles of one program say, whether they are ours, `.fdata` or recordings by perf.
#[derive(Clone, Default)]
pub struct OptimizerInput {
    /// Patterns, as for instrumenting, of functions that must stay.
    pub skip: Vec<String>,
    /// Asks for [`Rewritten::debug_file`], which will be saved under this file name.
    pub debug_name: Option<String>,
    weights: Weights,
    doubts: Doubts,
    warnings: Vec<Warning>,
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

    pub(crate) fn add_perf_data(&mut self, recordings: &[Placed], module: &Module) -> Result<()> {
        let program = module.file().open()?;
        let warnings = samples::add_weights(&mut self.weights, recordings, module.identity, &Elf::parse(&program)?);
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
        let matches = self.weights.add_fdata(fdata, &symbols, &ProgramCode::new(&elf)).map_err(Error::new)?;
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
    let done =
        rewrite::optimize(source, &input.weights, &|address, size| choice.select(address, size), &relay(progress))?;
    let symbols = LazyCell::new(read_symbols);
    let doubts = input.doubts.warnings(|address| demangle(&symbols.name_or_address(address)).into_owned());
    let warnings =
        input.warnings.iter().cloned().chain(choice.warnings()).chain(doubts.into_iter().map(Warning::DoubtfulProfile));
    let functions = &done.outcome.functions;
    let left = functions.iter().filter(|it| {
        it.stay.is_some_and(|stay| !matches!(stay, Stay::NoGain | Stay::Excluded))
            && input.weights.ran(it.address..it.address + it.size)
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
