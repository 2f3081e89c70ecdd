//! Instrumenting a file.

use bolt_web_elf::Elf;
use bolt_web_elf::extend::{DebugFile, rewritten};
use bolt_web_isa::CounterScheme;
use bolt_web_profile::demangle;
pub use bolt_web_rewrite::Stage;
use bolt_web_rewrite::{self as rewrite, FunctionOutcome, Outcome, Source};
use bolt_web_verify::Witness;
use serde::{Deserialize, Serialize, Serializer};

use crate::choice::Choice;
use crate::workbench::CopyMap;
use crate::workspace::Contents;
use crate::{Hex, Result, Warning, profile};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum InstrumentMode {
    /// Count blocks, branches and calls.
    #[default]
    Edges,
    /// Count only who calls whom.
    Calls,
    /// Record only whether each block and branch ran.
    Coverage,
    /// Record timed entries and exits.
    Trace,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Counters {
    /// Give each thread its own counters, where the file shows that this is exact.
    #[default]
    Auto,
    /// Share them, with atomic instructions: slower, but right whatever the program does.
    Atomic,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(default)]
pub struct InstrumentOptions {
    /// The file's name, after which its profile is named.
    pub name: String,
    pub mode: InstrumentMode,
    /// Patterns, with `*` and `?`, for a function's name as a report shows it, or as its symbol has it.
    pub only: Vec<String>,
    pub skip: Vec<String>,
    /// Leave out functions of fewer bytes.
    pub min_size: u32,
    pub counters: Counters,
    /// If the file is a library, glibc will load it. One that imports nothing from its libc does not show that.
    #[serde(skip)]
    pub is_loaded_by_glibc: bool,
    /// Has more names for `only` and `skip`.
    #[serde(skip)]
    pub debug_file: Option<Contents>,
    /// Asks for [`Rewritten::debug_file`], which will be saved under this file name.
    pub debug_name: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Progress {
    /// In JSON it is its caption.
    #[serde(serialize_with = "as_caption")]
    #[cfg_attr(feature = "typescript", tsify(type = "string"))]
    pub stage: Stage,
    pub done: u64,
    pub total: u64,
}

fn as_caption<S: Serializer>(stage: &Stage, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(stage)
}

/// A rewritten file, and what became of each function.
pub struct Rewritten {
    pub bytes: Vec<u8>,
    /// The output's own, if the input has a separate debug file and the request gave the new one a name.
    pub debug_file: Option<Vec<u8>>,
    pub totals: RewriteTotals,
    functions: Vec<FunctionOutcome>,
    traced: Vec<u64>,
    witness: Witness,
}

#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct RewriteTotals {
    pub moved_functions: u32,
    pub moved_bytes: u64,
    pub skipped_functions: u32,
    pub skipped_bytes: u64,
    #[cfg_attr(feature = "typescript", tsify(type = "string[]"))]
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct RewrittenFunction {
    pub name: String,
    pub address: Hex,
    pub size: u64,
    /// Why it was left where it was.
    pub skipped: Option<String>,
    /// Its id, if it is traced.
    pub id: Option<u32>,
}

pub struct Instrumented {
    pub file: Rewritten,
    pub fini_hook: &'static str,
    /// "per thread", "atomic" or "flags".
    pub counters: &'static str,
    /// Bytes of executable sections that are in no function: data, or code that was not found.
    pub unknown_bytes: u64,
}

pub fn instrument(file: &[u8], options: &InstrumentOptions, progress: &dyn Fn(Progress)) -> Result<Instrumented> {
    let (elf, debug) = (Elf::parse(file)?, options.debug_file.as_deref().map(Elf::parse).transpose()?);
    let choice = Choice::new(|| profile::symbols(&elf, debug.as_ref()), &options.only, &options.skip, options.min_size);
    let select = &|address, size| choice.select(address, size);
    let mode = match options.mode {
        InstrumentMode::Edges => bolt_web_format::Mode::Edges,
        InstrumentMode::Calls => bolt_web_format::Mode::Calls,
        InstrumentMode::Coverage => bolt_web_format::Mode::Coverage,
        InstrumentMode::Trace => bolt_web_format::Mode::Trace,
    };
    let (atomic, is_loaded_by_glibc) = (options.counters == Counters::Atomic, options.is_loaded_by_glibc);
    let source = source(&elf, debug.as_ref(), options.debug_name.as_deref());
    let options = rewrite::Options { mode, atomic, is_loaded_by_glibc, name: &options.name, select };
    let done = rewrite::instrument(source, &options, &relay(progress))?;
    let counters = match done.counters {
        _ if mode == bolt_web_format::Mode::Coverage => "flags",
        CounterScheme::Atomic => "atomic",
        _ => "per thread",
    };
    let mut file = Rewritten { traced: done.traced, ..Rewritten::new(done.outcome, choice.warnings()) };
    let (totals, unknown_bytes) = (&mut file.totals, done.unknown_bytes);
    // A few tables among the code are usual.
    if unknown_bytes > 4096 && unknown_bytes > (totals.moved_bytes + totals.skipped_bytes) / 10 {
        totals.warnings.push(Warning::UnknownCode { bytes: unknown_bytes });
    }
    Ok(Instrumented { file, fini_hook: done.fini_hook, counters, unknown_bytes })
}

/// Says why a file cannot be rewritten, as far as its headers show.
pub fn refuse_unfit(file: &[u8]) -> Result<()> {
    Ok(rewrite::refuse_unfit(&Elf::parse(file)?)?)
}

/// The size of a file's executable sections, or without sections of its executable segments.
pub fn code_size(file: &[u8]) -> Result<u64> {
    let elf = Elf::parse(file)?;
    let in_sections = elf.sections.iter().filter(|section| section.is_executable()).map(|section| section.file_size());
    let in_segments = || elf.loads().filter(|load| load.is_executable()).map(|load| load.file_size).sum();
    Ok(in_sections.reduce(u64::saturating_add).unwrap_or_else(in_segments))
}

/// Whether `file` is the debug file of an output of bolt-web.
pub fn is_debug_file_of_output(file: &[u8]) -> bool {
    Elf::parse(file).is_ok_and(|elf| elf.is_debug_file() && rewritten(&elf).is_some())
}

pub(crate) fn source<'a>(elf: &'a Elf<'a>, debug: Option<&'a Elf<'a>>, new_name: Option<&'a str>) -> Source<'a> {
    Source { elf, debug_file: debug.zip(new_name).map(|(elf, name)| DebugFile { elf, new_name: name.as_bytes() }) }
}

pub(crate) fn relay(progress: &dyn Fn(Progress)) -> impl Fn(Stage, u64, u64) {
    |stage, done, total| progress(Progress { stage, done, total })
}

impl Rewritten {
    pub(crate) fn new(
        Outcome { bytes, debug_file, functions, warnings, witness }: Outcome,
        more: impl Iterator<Item = Warning>,
    ) -> Self {
        let warnings = warnings.into_iter().map(Warning::Rewrite).chain(more).collect();
        let mut totals = RewriteTotals { warnings, ..RewriteTotals::default() };
        for function in &functions {
            let (count, size) = match function.stay {
                None => (&mut totals.moved_functions, &mut totals.moved_bytes),
                Some(_) => (&mut totals.skipped_functions, &mut totals.skipped_bytes),
            };
            (*count, *size) = (*count + 1, *size + function.size);
        }
        Self { bytes, debug_file, totals, functions, traced: Vec::new(), witness }
    }

    /// Which new instruction stands for which old one, for `Workbench::set_copy_map`.
    pub fn copy_map(&self) -> Vec<u8> {
        CopyMap::encode(&self.witness)
    }

    /// How many `.cold` parts were moved, and how many stayed. The totals count them as functions, and reports do not.
    pub fn cold_parts(&self) -> [usize; 2] {
        [true, false].map(|moved| self.functions.iter().filter(|it| it.fragment && it.stay.is_none() == moved).count())
    }

    /// Every function, by address. `original` is the file that was rewritten, and `debug_file` may have its names.
    pub fn functions(&self, original: &[u8], debug_file: Option<&[u8]>) -> Result<Vec<RewrittenFunction>> {
        let (elf, debug) = (Elf::parse(original)?, debug_file.map(Elf::parse).transpose()?);
        let symbols = profile::symbols(&elf, debug.as_ref());
        let functions = self.functions.iter().map(|function| RewrittenFunction {
            name: demangle(&symbols.name_or_address(function.address)).into_owned(),
            address: Hex(function.address),
            size: function.size,
            skipped: function.stay.map(|reason| reason.to_string()),
            id: self.traced.binary_search(&function.address).ok().map(|index| index as u32 + 1),
        });
        Ok(functions.collect())
    }
}
