//! The reports of several modules, read as one.

use std::cmp::Reverse;
use std::io::{self, Write};

use bolt_web_profile::Count;
use serde::Serialize;

use super::{
    Counted, ExportFormat, FunctionOrder, FunctionQuery, FunctionRow, ProfileSummary, Report, export, file_name, json,
};
use crate::trace::{Timeline, Trace};
use crate::workspace::File;
use crate::{Error, Result};

pub struct WorkspaceReport {
    /// Never empty.
    pub(crate) reports: Vec<Report>,
    pub(super) files: Vec<File>,
    /// Whether the first is the program that the user asked about.
    has_main: bool,
    uncounted: Vec<Uncounted>,
    /// Set if more than one module was traced.
    pub(crate) timeline: Option<Timeline>,
}

/// A module that is known, and not in the report.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Uncounted {
    pub name: String,
    pub path: String,
    pub reason: String,
}

impl Uncounted {
    pub(crate) fn new(path: &str, reason: &str) -> Self {
        Self { name: file_name(path).to_owned(), path: path.to_owned(), reason: reason.to_owned() }
    }
}

/// What shares are shares of: the best that the recordings tell of where the work went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    Instructions,
    Calls,
    /// Bytes of code that ran, in coverage mode.
    Bytes,
    /// Nanoseconds in the functions themselves.
    Time,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct ModuleShare {
    /// Its place among the reports.
    pub module: usize,
    pub name: String,
    pub path: String,
    /// In the report's [`Measure`].
    pub amount: Counted,
    pub summary: ProfileSummary,
}

impl Measure {
    pub(super) fn of(reports: &[Report]) -> Self {
        match () {
            () if reports.iter().all(|report| report.profile.is_coverage) => Self::Bytes,
            () if reports.iter().any(|report| !report.profile.blocks.is_empty()) => Self::Instructions,
            () if reports.iter().any(|report| report.has_counts) => Self::Calls,
            () => Self::Time,
        }
    }
}

impl Report {
    /// The name of the module's file.
    pub fn module_name(&self) -> &str {
        file_name(&self.program.path)
    }

    fn amount(&self, measure: Measure) -> Count {
        match measure {
            Measure::Instructions => self.totals.iter().map(|totals| totals.instructions).sum(),
            Measure::Calls => self.profile.functions.iter().map(|function| function.calls).sum(),
            Measure::Bytes => Count::new(self.totals.iter().map(|totals| totals.bytes_run).sum()),
            Measure::Time => self.trace().map_or(Count::UNKNOWN, |trace| Count::new(trace.own_time())),
        }
    }
}

/// The largest first.
pub(super) fn shares(reports: &[Report]) -> Vec<ModuleShare> {
    let measure = Measure::of(reports);
    let share = |(module, report): (usize, &Report)| ModuleShare {
        module,
        name: report.module_name().to_owned(),
        path: report.program.path.clone(),
        amount: report.amount(measure).into(),
        summary: report.summary(),
    };
    let mut shares: Vec<ModuleShare> = reports.iter().enumerate().map(share).collect();
    shares.sort_by_key(|share| Reverse(share.amount.value));
    shares
}

/// The functions that `query` finds in any of `reports`, each as its module's place and its own.
pub(super) fn list(reports: &[Report], query: &FunctionQuery) -> Vec<(usize, usize)> {
    let forward = FunctionQuery { reversed: false, ..query.clone() };
    let lists = reports.iter().enumerate();
    let mut all =
        Vec::from_iter(lists.flat_map(|(module, it)| it.list(&forward).into_iter().map(move |index| (module, index))));
    match query.order {
        _ if reports.len() == 1 => {}
        FunctionOrder::Name => all.sort_by_key(|&(module, index)| reports[module].name(index)),
        order => all.sort_by_cached_key(|&(module, index)| Reverse(reports[module].rank(index, order))),
    }
    if query.reversed {
        all.reverse();
    }
    all
}

impl WorkspaceReport {
    pub(crate) fn new(
        mut reports: Vec<Report>,
        files: Vec<File>,
        has_main: bool,
        uncounted: Vec<Uncounted>,
        trace: Option<Trace>,
    ) -> Self {
        let timeline = trace.map(|trace| Timeline::new(trace, &mut reports));
        Self { reports, files, has_main, uncounted, timeline }
    }

    /// One for each module that was counted: the main program first, then in order of path.
    pub fn reports(&self) -> &[Report] {
        &self.reports
    }

    pub fn uncounted(&self) -> &[Uncounted] {
        &self.uncounted
    }

    pub fn measure(&self) -> Measure {
        Measure::of(&self.reports)
    }

    /// The largest first.
    pub fn shares(&self) -> Vec<ModuleShare> {
        shares(&self.reports)
    }

    /// The module whose runs stand for all: the main program, or else the one that was started most often.
    pub fn leader(&self) -> &Report {
        let busiest = self.reports.iter().min_by_key(|report| Reverse(report.profile.runs));
        busiest.filter(|_| !self.has_main).unwrap_or(&self.reports[0])
    }

    /// Each is given once, and names its modules unless it holds for all.
    pub fn warnings(&self) -> Vec<String> {
        let mut found: Vec<(String, Vec<&str>)> = Vec::new();
        for report in &self.reports {
            for warning in report.warnings() {
                match found.iter_mut().find(|(known, _)| *known == warning) {
                    Some((_, modules)) => modules.push(report.module_name()),
                    None => found.push((warning, vec![report.module_name()])),
                }
            }
        }
        let named = |(warning, modules): (String, Vec<&str>)| {
            if modules.len() == self.reports.len() { warning } else { format!("{}: {warning}", modules.join(", ")) }
        };
        found.into_iter().map(named).collect()
    }

    /// If most of the work was in functions with no name, the modules that did it, the busiest first.
    pub fn unnamed_modules(&self) -> Vec<&str> {
        let measure = self.measure();
        let work = |report: &Report, is_wanted: &dyn Fn(usize) -> bool| -> u128 {
            let order = match measure {
                Measure::Instructions | Measure::Bytes => FunctionOrder::Instructions,
                Measure::Calls => FunctionOrder::Calls,
                Measure::Time => FunctionOrder::SelfTime,
            };
            let functions = (0..report.totals.len()).filter(|&index| is_wanted(index));
            functions.filter_map(|index| report.rank(index, order).0).map(u128::from).sum()
        };
        let whole: u128 = self.reports.iter().map(|report| work(report, &|_| true)).sum();
        let unnamed = self.reports.iter().map(|it| (work(it, &|index| !it.is_named(index)), it.module_name()));
        let mut unnamed: Vec<(u128, &str)> = unnamed.collect();
        let is_most = 2 * unnamed.iter().map(|(work, _)| work).sum::<u128>() > whole;
        unnamed.sort_by_key(|&(work, _)| Reverse(work));
        let busiest = unnamed.first().map_or(0, |&(work, _)| work);
        unnamed.into_iter().filter(|&(work, _)| is_most && work * 4 >= busiest).map(|(_, name)| name).collect()
    }

    /// How many functions `query` finds in all modules, and some of them, each with its module's report.
    pub fn functions(&self, query: &FunctionQuery, start: usize, count: usize) -> (usize, Vec<(&Report, FunctionRow)>) {
        let all = list(&self.reports, query);
        let row = |&(module, index): &(usize, usize)| (&self.reports[module], self.reports[module].row(index));
        (all.len(), all.iter().skip(start).take(count).map(row).collect())
    }

    /// Writes the first `limit` functions that `query` finds.
    pub fn write_json(&self, query: &FunctionQuery, limit: usize, out: &mut dyn Write) -> io::Result<()> {
        let head = json::Head {
            leader: self.leader(),
            warnings: self.warnings(),
            trace: self.trace_summary().ok(),
            uncounted: &self.uncounted,
        };
        json::write(&head, &self.reports, query, limit, out)
    }

    pub fn export(&self, format: ExportFormat) -> Result<Vec<u8>> {
        if format == ExportFormat::Json {
            let mut out = Vec::new();
            return self.write_json(&FunctionQuery::default(), usize::MAX, &mut out).map(|()| out).map_err(Error::new);
        }
        if format.describes_one_file() {
            self.only()?;
        }
        let programs = self.files.iter().map(File::open).collect::<Result<Vec<_>>>()?;
        let exported = export::export(&self.reports, &Vec::from_iter(programs.iter().map(|bytes| &**bytes)), format);
        exported.map_err(|error| self.blame(error))
    }

    /// For a format that describes one file.
    pub(crate) fn only(&self) -> Result<&Report> {
        match &self.reports[..] {
            [only] => Ok(only),
            all => Err(Error::new(format!(
                "this format describes one file, and there are {} modules: choose one with --module, such as {}",
                all.len(),
                all[0].module_name()
            ))),
        }
    }

    /// Puts the module's name to an error, if there is only one.
    pub(crate) fn blame(&self, error: Error) -> Error {
        if let [file] = &self.files[..] { file.blame(error) } else { error }
    }
}
