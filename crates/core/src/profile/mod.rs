//! Reading profiles: a [`Sum`] of profile files and the program's bytes make a [`Report`], which answers each request.

mod calls;
mod code;
mod debug_file;
mod difference;
mod export;
mod functions;
mod json;
mod listing;
mod modules;
mod sources;
mod treemap;

use std::cell::OnceCell;

use bolt_web_elf::{Allowance, Elf};
use bolt_web_profile::{Count, Doubts, Dwarf, Profile, Program, Symbols};
pub use bolt_web_profile::{
    Error as ProfileError, Files, Gathered, Identity, Matches, OUTLINE_SIZE, Shelf, Sum, Weights, is_fdata, is_profile,
    is_sum, program_of,
};
pub(crate) use calls::link_reports;
pub use calls::{CallParty, CallRow, CallWay, FunctionCalls};
pub use code::{BlockInstruction, CountedBlock, CountedCode, CountedEdge, CountedFile, CountedLine};
pub use debug_file::{DebugFiles, DebugLinks, DebugRole};
pub use difference::{CountChange, DifferenceQuery, DifferenceRow, DifferenceRows};
pub use export::ExportFormat;
pub use functions::{FunctionOrder, FunctionQuery, FunctionRow, FunctionRows, FunctionSet};
pub use listing::{CountedInstruction, CountedListing};
pub use modules::{Measure, ModuleShare, Uncounted, WorkspaceReport};
use serde::Serialize;
pub use sources::{SourceFinder, SourceOptions};
pub use treemap::{CodeTile, TileArea, TreemapQuery};

use crate::{Error, Result};

/// The identity that profiles of `program` carry.
pub fn identity(program: &[u8]) -> Result<Identity> {
    if is_profile(program) {
        return Err(Error::new("this is a profile, where the program that it was taken of is needed"));
    }
    let elf = Elf::parse(program)?;
    elf.require_sound()?;
    if elf.section_named(bolt_web_profile::Origins::SECTION).is_some() {
        return Err(Error::AlreadyOptimized);
    }
    if bolt_web_elf::extend::rewritten(&elf).is_some() {
        return Err(Error::new("this file was rewritten by bolt-web, and profiles refer to the original: use that"));
    }
    Ok(elf.identity())
}

/// Which sum a profile goes into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProfileSide {
    Current,
    /// An earlier state, which is taken off the current one.
    Baseline,
}

/// Where the counts end, by the header at `start`.
pub fn counted_size(start: &[u8]) -> Option<u64> {
    bolt_web_profile::outline(start).map(|outline| outline.counted_size)
}

/// The names of the program's functions, as every command shows and takes them.
pub fn symbols(program: &Elf<'_>, debug: Option<&Elf<'_>>) -> Symbols {
    let dwarf = lacks_symbols(program, debug).then(|| Dwarf::load(with_dwarf(program, debug), None));
    symbols_with(program, debug, dwarf.and_then(Result::ok).flatten().as_ref())
}

/// `path` is where the user keeps `elf`. Without `lines`, DWARF is read only if nothing else has names.
pub(crate) fn program(path: &str, elf: &Elf<'_>, debug: DebugFiles<'_>, lines: bool) -> Result<Program> {
    let debug_file = debug.main.map(Elf::parse).transpose()?;
    let supplement = debug.supplement.map(Elf::parse).transpose()?;
    let debug_file = debug_file.as_ref();
    let needs_dwarf = lines || lacks_symbols(elf, debug_file);
    let dwarf = if needs_dwarf { Dwarf::load(with_dwarf(elf, debug_file), supplement.as_ref())? } else { None };
    Ok(Program::new(path, elf, symbols_with(elf, debug_file, dwarf.as_ref()), dwarf))
}

fn symbols_with(program: &Elf<'_>, debug: Option<&Elf<'_>>, dwarf: Option<&Dwarf>) -> Symbols {
    let mut symbols = Symbols::new(program, debug, bolt_web_analysis::plt_stubs(program));
    if let Some(dwarf) = dwarf.filter(|_| lacks_symbols(program, debug)) {
        symbols.add_from_dwarf(dwarf);
    }
    symbols.add_inferred(bolt_web_analysis::inferred_names(program, &|resolver| symbols.ifunc_name(resolver)));
    symbols
}

fn lacks_symbols(program: &Elf<'_>, debug: Option<&Elf<'_>>) -> bool {
    [Some(program), debug].into_iter().flatten().all(|elf| elf.symbols.len() <= 1)
}

fn with_dwarf<'e, 'a>(program: &'e Elf<'a>, debug: Option<&'e Elf<'a>>) -> &'e Elf<'a> {
    debug.filter(|file| file.has_dwarf()).unwrap_or(program)
}

/// A number of which `exact` says whether it is the whole truth or a lower bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Counted {
    pub value: u64,
    pub exact: bool,
}

impl From<Count> for Counted {
    fn from(count: Count) -> Self {
        Self { value: count.at_least(), exact: count.exact().is_some() }
    }
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct ProfileSummary {
    pub runs: u64,
    pub finished: u64,
    /// Set if there is a baseline.
    pub baseline_runs: Option<u64>,
    /// Whether some runs counted calls or edges, and whether some were traced.
    pub has_counts: bool,
    pub has_trace: bool,
    pub has_blocks: bool,
    /// All runs were in coverage mode, so nothing is known of how often code ran, or of who called it.
    pub is_coverage: bool,
    pub has_lines: bool,
    pub has_names: bool,
    /// `.cold` parts are not counted among the functions.
    pub functions: usize,
    pub functions_run: usize,
    /// Those of which nobody knows whether they ran.
    pub functions_unknown: usize,
    pub calls: Counted,
    pub instructions: Counted,
    /// Bytes in blocks that ran and in those that did not, of the functions where that is known of every block.
    pub bytes_run: u64,
    pub bytes_not_run: u64,
    /// Sentences on how far the counts can be trusted.
    pub warnings: Vec<String>,
}

pub struct Report {
    pub(crate) profile: Profile,
    doubts: Doubts,
    program: Program,
    /// One of each for every function.
    totals: Vec<Totals>,
    names: Vec<OnceCell<String>>,
    hints: Vec<Option<Box<str>>>,
    calls: OnceCell<calls::CallGraph>,
    listing: functions::Listing,
    /// For each function, the treemap's groups that it is in.
    scopes: OnceCell<Vec<Vec<String>>>,
    baseline: Option<difference::Baseline>,
    has_counts: bool,
    has_period_of_flags: bool,
    /// The traced runs alone, if there are others too. Times stand beside the calls that they are of.
    pub(crate) traced: Option<Profile>,
    pub(crate) timed: Option<crate::trace::Timed>,
}

/// A function's blocks, added up.
#[derive(Clone, Copy)]
struct Totals {
    instructions: Count,
    bytes_run: u64,
    bytes_not_run: u64,
}

impl Report {
    /// `path` is where the user keeps `program`. Without `lines`, DWARF is read only if nothing else has names.
    pub fn new(sum: &Sum, path: &str, program: &[u8], debug: DebugFiles<'_>, lines: bool) -> Result<Self> {
        let elf = Elf::parse(program)?;
        let program = self::program(path, &elf, debug, lines)?;

        let profile = sum.profile();
        let blocks = profile.blocks.iter().map(|block| block.size.into());
        Allowance::for_parts(elf.data)
            .spend_all(blocks, "")
            .map_err(|_| Error::new(ProfileError::Damaged("it describes far more code than the program has")))?;
        let totals: Vec<Totals> = (0..profile.functions.len()).map(|index| Totals::of(&profile, index)).collect();
        let names = vec![OnceCell::new(); profile.functions.len()];
        let code = Vec::from_iter((0..totals.len()).map(|index| profile.extent(index)));
        let ran = |index: usize| profile.functions[index].calls.max(totals[index].instructions).at_least() > 0;
        let hints = crate::hints::hints(&elf, &program.symbols, &code, || profile.call_graph(), ran);
        let (calls, listing, scopes, baseline) = Default::default();
        Ok(Self {
            profile,
            doubts: sum.doubts().clone(),
            program,
            totals,
            names,
            hints,
            calls,
            listing,
            scopes,
            baseline,
            has_counts: sum.has_counts(),
            has_period_of_flags: sum.has_period_of_flags(),
            traced: (sum.has_counts() && sum.has_traces()).then(|| sum.traced_profile()),
            timed: None,
        })
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    pub fn summary(&self) -> ProfileSummary {
        let profile = &self.profile;
        let whole = || (0..profile.functions.len()).filter(|&index| profile.functions[index].parent.is_none());
        ProfileSummary {
            runs: profile.runs,
            finished: profile.finished,
            baseline_runs: self.baseline.as_ref().map(|baseline| baseline.runs),
            has_counts: self.has_counts && !profile.is_coverage,
            has_trace: self.timed.is_some(),
            has_blocks: !profile.blocks.is_empty(),
            is_coverage: profile.is_coverage,
            has_lines: self.program.dwarf.is_some(),
            has_names: self.program.symbols.are_complete() || self.program.dwarf.is_some(),
            functions: whole().count(),
            functions_run: whole().filter(|&index| self.ran(index) == Some(true)).count(),
            functions_unknown: whole().filter(|&index| self.ran(index).is_none()).count(),
            calls: profile.functions.iter().map(|function| function.calls).sum::<Count>().into(),
            instructions: self.totals.iter().map(|totals| totals.instructions).sum::<Count>().into(),
            bytes_run: self.totals.iter().map(|totals| totals.bytes_run).sum(),
            bytes_not_run: self.totals.iter().map(|totals| totals.bytes_not_run).sum(),
            warnings: self.warnings(),
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let lost = "A process could not keep its counts exact, or a merged profile lacked some, so every count is only a lower bound.";
        let mixed =
            "These profiles come from differently instrumented files. What only some of them counted is a lower bound.";
        let period = "Coverage mode notes only the first time that code runs. Whether code that ran before the baseline ran again is unknown.";
        let has_lost = self.profile.lost > self.doubts.incomplete + self.doubts.running;
        let warnings = [(has_lost, lost), (self.profile.mixed, mixed), (self.has_period_of_flags, period)];
        let warnings = warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.to_owned());
        let doubts = |doubts: &Doubts| doubts.warnings(|address| self.program.name(address));
        let of_baseline = self.baseline.iter().flat_map(|baseline| doubts(&baseline.doubts));
        let warnings = warnings.chain(doubts(&self.doubts)).chain(of_baseline.map(|it| format!("Baseline: {it}")));
        warnings.chain(self.trace().iter().flat_map(|trace| trace.warnings())).collect()
    }

    /// Whether any of a function's code ran, if that is known.
    fn ran(&self, index: usize) -> Option<bool> {
        let (function, instructions) = (&self.profile.functions[index], self.totals[index].instructions);
        if function.calls.at_least() > 0 || instructions.at_least() > 0 {
            return Some(true);
        }
        // Only blocks tell of a `.cold` part, as it is never called.
        let never_called = function.calls == Count::ZERO && function.parent.is_none();
        (instructions == Count::ZERO || never_called).then_some(false)
    }

    /// Demangling is slow, and most names are never shown.
    pub(crate) fn name(&self, index: usize) -> &str {
        self.names[index].get_or_init(|| {
            let function = &self.profile.functions[index];
            match function.parent {
                Some(parent) if self.program.symbols.name(function.address).is_none() => {
                    self.program.name(parent) + ".cold"
                }
                _ => self.program.name(function.address),
            }
        })
    }

    /// A few words on a function that has no name.
    pub(crate) fn hint(&self, index: usize) -> Option<&str> {
        self.hints[index].as_deref().filter(|_| !self.is_named(index))
    }

    /// A part has its function's name.
    fn is_named(&self, index: usize) -> bool {
        let function = &self.profile.functions[index];
        function.parent.into_iter().chain([function.address]).any(|at| self.program.symbols.name(at).is_some())
    }

    fn function_at(&self, address: crate::Hex) -> Result<usize> {
        self.profile.function_at(address.0).ok_or_else(|| Error::new(format!("no function starts at {address}")))
    }
}

impl Totals {
    fn of(profile: &Profile, index: usize) -> Self {
        let instructions = profile.instructions(index);
        // Where some blocks are unknown, those that ran would alone make a share of 100%.
        let blocks = profile.blocks_in(profile.extent(index));
        let is_known = profile.functions[index].has_all_blocks && blocks.iter().all(|it| it.count != Count::UNKNOWN);
        let blocks = if is_known { blocks } else { &[] };
        let bytes = |wanted: fn(Count) -> bool| {
            let sizes = blocks.iter().filter(|block| wanted(block.count)).map(|block| u64::from(block.size));
            sizes.sum::<u64>().min(profile.functions[index].size)
        };
        Self {
            instructions,
            bytes_run: bytes(|count| count.at_least() > 0),
            bytes_not_run: bytes(|count| count == Count::ZERO),
        }
    }
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
