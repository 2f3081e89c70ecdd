mod listing;
mod modules;
mod samples;
mod text;
mod times;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use bolt_web_core::InstrumentMode;
use bolt_web_core::profile::{
    ExportFormat, FunctionOrder, FunctionQuery, Measure, ProfileSide, SourceOptions, Uncounted, WorkspaceReport,
};
use bolt_web_core::trace::{TimeOrder, TimeQuery, TraceFormat};
use bolt_web_core::tree::ModuleChoice;
use bolt_web_core::workspace::{Module, ReportScope};
use clap::builder::PossibleValue;
use clap::{Args, ValueEnum};

use self::samples::SampleOptions;
use crate::debug_files::DebugOptions;
use crate::files;
use crate::inputs::{self, Baseline, Inputs, places};
use crate::terminal;
use crate::tree::{self, Opened, Tree};

/// So many functions fill a screen.
const SCREENFUL: usize = 20;

/// Show what ran, or export it for another tool
#[derive(Args)]
#[command(after_help = "\
Examples:
  bolt-web-cli report /usr/bin/ls . --top 50
  bolt-web-cli report service service.counting --baseline warm.bwprof
  bolt-web-cli report server perf.data --lines
  bolt-web-cli report server profiles --format lcov -o server.info")]
pub struct Arguments {
    /// The original program or its unstripped twin, or a folder or archive of programs and libraries
    #[arg(value_name = "FILE|TREE")]
    file: PathBuf,
    /// Profiles, recordings by perf or .fdata files, or folders that hold them; - is standard input [default: where instrumented programs write]
    #[arg(value_name = "PROFILE")]
    profiles: Vec<PathBuf>,
    /// Report on this original module too, or on those in this folder or archive; may be repeated
    #[arg(long, value_name = "FILE|TREE")]
    with: Vec<PathBuf>,
    #[command(flatten)]
    modules: ModuleChoice,
    #[command(flatten)]
    baseline: Baseline,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    samples: SampleOptions,
}

/// What `run` shares with `report`.
#[derive(Args)]
pub struct Options {
    /// What to write
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Write the report to this file
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// List only the N hottest functions (text and json) [default: 20 for text without -o]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// List every module, and every function that ran (text)
    #[arg(long, conflicts_with = "top")]
    all: bool,
    /// What makes a function hot (text and json) [default: instructions, or self for a trace or samples]
    #[arg(long, value_enum)]
    sort: Option<Heat>,
    /// List only functions whose name holds TEXT, with their callers and callees (text and json)
    #[arg(long, value_name = "TEXT")]
    function: Option<String>,
    /// Only list this function's instructions, with their counts and source lines: a name or a hex address
    #[arg(long, value_name = "FUNCTION", conflicts_with_all = ["format", "top", "all", "sort", "function"])]
    disassemble: Option<String>,
    #[command(flatten)]
    pub debug: DebugOptions,
    #[command(flatten)]
    sources: SourceOptions,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Text,
    Export(ExportFormat),
    Trace(TraceFormat),
}

impl ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Format>> = LazyLock::new(|| {
            let exports = ExportFormat::value_variants().iter().copied().map(Format::Export);
            let traces = TraceFormat::value_variants().iter().copied().map(Format::Trace);
            [Format::Text].into_iter().chain(exports).chain(traces).collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Self::Text => Some(PossibleValue::new("text").help("The functions that ran, hottest first")),
            Self::Export(format) => format.to_possible_value(),
            Self::Trace(format) => format.to_possible_value(),
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Heat {
    Instructions,
    Calls,
    /// Time in the function itself, in a trace or samples
    #[value(name = "self")]
    SelfTime,
    /// Time in the function and its callees, in a trace or samples with call chains
    Total,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    arguments.options.check_destination(io::stdout().is_terminal())?;
    let mut inputs = Inputs::default();
    let modules = match tree::open(&arguments.file)? {
        Opened::File(program) => {
            inputs.add_main(program).map(|_| Vec::from_iter(arguments.file.file_name().map(PathBuf::from)))?
        }
        Opened::Tree(tree) => add_tree(&mut inputs, &tree)?,
    };
    for path in &arguments.with {
        match tree::open(path)? {
            Opened::File(module) => inputs.add_module(module).map(drop)?,
            Opened::Tree(tree) => drop(add_tree(&mut inputs, &tree)?),
        }
    }
    if arguments.profiles.is_empty() {
        inputs.add_default_profiles(&places::default_folders(&arguments.file, &modules))?;
    }
    inputs.add_profiles(&arguments.profiles, ProfileSide::Current)?;
    arguments.baseline.add_to(&mut inputs)?;
    inputs.note_writers();
    if inputs.workspace.has_only_samples() {
        arguments.options.report_samples(inputs, &arguments.modules, &arguments.samples)?;
        return Ok(ExitCode::SUCCESS);
    }
    let SampleOptions { event, lines } = &arguments.samples;
    ensure!(event.is_none() && !lines, "--event and --lines are for samples; for counts by line, choose --format lcov");
    arguments.options.report(inputs, &arguments.modules, |contents| terminal::print(contents))?;
    Ok(ExitCode::SUCCESS)
}

/// Gives the paths of its ELF files.
fn add_tree(inputs: &mut Inputs, tree: &Tree) -> Result<Vec<PathBuf>> {
    tree.warnings.iter().for_each(|warning| terminal::note(format_args!("warning: {warning}")));
    inputs.add_tree(tree)?;
    Ok(tree.members.iter().map(|member| PathBuf::from(&member.path)).collect())
}

pub type Contents<'a> = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + 'a>;

impl Options {
    /// Whether the format describes one file, or is usually wanted for one.
    pub fn is_for_one_module(&self) -> bool {
        match self.format {
            Format::Text => false,
            Format::Export(format) => format.prefers_main(),
            Format::Trace(format) => format.describes_one_file(),
        }
    }

    pub fn check_mode(&self, mode: InstrumentMode) -> bolt_web_core::Result<()> {
        match self.format {
            Format::Text => Ok(()),
            Format::Export(format) => format.check_mode(mode),
            Format::Trace(format) => format.check_mode(mode),
        }
    }

    /// Binary formats go to a file or a pipe, never where people read.
    pub fn check_destination(&self, people_read_it: bool) -> Result<()> {
        let is_binary = matches!(
            self.format,
            Format::Export(ExportFormat::Drcov | ExportFormat::Pprof | ExportFormat::CallGraphObject)
                | Format::Trace(TraceFormat::Xray | TraceFormat::XrayMap)
        );
        ensure!(!is_binary || !people_read_it || self.output.is_some(), "this format is binary: name a file with -o");
        Ok(())
    }

    /// Writes the report to the output file, or else hands it to `print`.
    pub fn report(
        &self,
        mut inputs: Inputs,
        choice: &ModuleChoice,
        print: fn(Contents<'_>) -> Result<()>,
    ) -> Result<()> {
        let scope = self.prepare(&mut inputs, choice, false)?;
        let report = inputs::showing_progress(|reading| inputs.workspace.report(&scope, reading))?;
        warn(
            choice,
            &Vec::from_iter(inputs.workspace.modules().into_iter().flat_map(Module::names)),
            &report.warnings(),
        );
        self.deliver(self.contents(&report)?, print)
    }

    fn report_samples(&self, mut inputs: Inputs, choice: &ModuleChoice, options: &SampleOptions) -> Result<()> {
        inputs.workspace.check_recordings(true)?;
        self.sample_format()?;
        let scope = self.prepare(&mut inputs, choice, options.lines)?;
        let report = inputs.workspace.sample_report(&scope, options.event.as_deref())?;
        let names = inputs.workspace.modules().into_iter().flat_map(Module::names);
        let names = Vec::from_iter(names.chain(report.summary.modules.iter().map(|module| &*module.name)));
        warn(choice, &names, &report.summary.warnings);
        self.deliver(self.sample_contents(&report, options.lines)?, |contents| terminal::print(contents))
    }

    /// Works out what the report must hold, and adds the debug files for that.
    fn prepare(&self, inputs: &mut Inputs, choice: &ModuleChoice, lines: bool) -> Result<ReportScope> {
        let lines =
            lines || self.disassemble.is_some() || matches!(self.format, Format::Export(it) if it.needs_lines());
        let calls = self.function.is_some() || matches!(self.format, Format::Export(ExportFormat::Json));
        let ModuleChoice { modules, skipped_modules } = choice.clone();
        let scope = ReportScope { modules, skipped_modules, prefers_main: self.is_for_one_module(), lines, calls };
        self.debug.add_to(inputs, &scope)?;
        if let Some(out) = &self.output {
            files::refuse_to_overwrite(out, &inputs.paths)?;
        }
        Ok(scope)
    }

    fn deliver(&self, contents: Contents<'_>, print: fn(Contents<'_>) -> Result<()>) -> Result<()> {
        match &self.output {
            Some(out) => files::write(out, contents),
            None => print(contents),
        }
    }

    /// Whether long lists are left uncut.
    fn is_whole(&self) -> bool {
        self.all || self.output.is_some()
    }

    /// How many functions a text lists.
    fn limit(&self) -> usize {
        self.top.unwrap_or(if self.is_whole() { usize::MAX } else { SCREENFUL })
    }

    /// The same, for a command of which no module could be counted.
    pub fn report_uncounted(&self, uncounted: &[Uncounted], print: fn(Contents<'_>) -> Result<()>) -> Result<()> {
        let contents: Contents<'_> = match self.format {
            Format::Text => Box::new(|out| modules::write_uncounted(uncounted, true, out)),
            Format::Export(ExportFormat::Json) => Box::new(|out| {
                let report = serde_json::json!({
                    "runs": 0, "finished": 0, "warnings": [], "modules": [], "not_counted": uncounted, "functions": [],
                });
                writeln!(out, "{report}")
            }),
            _ => {
                let reasons = Vec::from_iter(uncounted.iter().map(|it| format!("{} ({})", it.name, it.reason)));
                anyhow::bail!("nothing was counted: {}", reasons.join(", "))
            }
        };
        self.deliver(contents, print)
    }

    fn contents<'a>(&'a self, report: &'a WorkspaceReport) -> Result<Contents<'a>> {
        if let Some(function) = &self.disassemble {
            let listings = report.listings(function)?;
            return Ok(Box::new(move |out| listing::write(report, &listings, out)));
        }
        let (order, time_order) = match self.sort {
            None if report.measure() == Measure::Time => (FunctionOrder::SelfTime, TimeOrder::Own),
            None | Some(Heat::Instructions) => (FunctionOrder::Instructions, TimeOrder::Own),
            Some(Heat::Calls) => (FunctionOrder::Calls, TimeOrder::Calls),
            Some(Heat::SelfTime) => report.trace_summary().map(|_| (FunctionOrder::SelfTime, TimeOrder::Own))?,
            Some(Heat::Total) => report.trace_summary().map(|_| (FunctionOrder::TotalTime, TimeOrder::Total))?,
        };
        let query =
            FunctionQuery { text: self.function.clone().unwrap_or_default(), order, ..FunctionQuery::default() };
        Ok(match self.format {
            Format::Text => Box::new(move |out| self.write_text(report, query, time_order, out)),
            Format::Trace(format) => report.trace_exporter(format)?,
            Format::Export(ExportFormat::Json) => {
                Box::new(move |out| report.write_json(&query, self.top.unwrap_or(usize::MAX), out))
            }
            Format::Export(ExportFormat::Lcov) => {
                let (bytes, notes) = report.tracefile(&self.sources, &true_path)?;
                notes.iter().for_each(|note| terminal::note(format_args!("note: {note}")));
                Box::new(move |out| out.write_all(&bytes))
            }
            Format::Export(format) => {
                let bytes = report.export(format)?;
                Box::new(move |out| out.write_all(&bytes))
            }
        })
    }

    /// A folder may hold both counts and traces.
    fn write_text(
        &self,
        report: &WorkspaceReport,
        query: FunctionQuery,
        order: TimeOrder,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let limit = self.limit();
        modules::write(report, self.is_whole(), out)?;
        let by_time = TimeQuery { text: query.text.clone(), order, reversed: false };
        let (trace, has_counts) = (report.trace_summary(), report.measure() != Measure::Time);
        if has_counts || trace.is_err() {
            text::write(report, query, limit, out)?;
        }
        if let Ok(summary) = trace {
            write!(out, "{}", if has_counts { "\n" } else { "" })?;
            times::write(report, &summary, &by_time, limit, out)?;
        }
        text::write_advice(report, out)
    }
}

/// `names` are those of all modules.
fn warn(choice: &ModuleChoice, names: &[&str], warnings: &[String]) {
    for pattern in choice.unmatched(names) {
        terminal::note(format_args!("warning: no module's name matches {pattern}"));
    }
    warnings.iter().for_each(|warning| terminal::note(format_args!("warning: {warning}")));
}

fn true_path(source: &str) -> Option<String> {
    std::fs::canonicalize(source).ok().filter(|path| path.is_file())?.into_os_string().into_string().ok()
}
