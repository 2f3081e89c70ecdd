mod text;
mod times;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use bolt_web_core::profile::{ExportFormat, FunctionOrder, FunctionQuery, Gathered, Report};
use bolt_web_core::trace::{TimeOrder, TimeQuery, TraceFormat};
use clap::builder::PossibleValue;
use clap::{Args, ValueEnum};

use crate::debug_files::DebugOptions;
use crate::files::{self, Input};
use crate::profiles::Profiles;
use crate::terminal;

/// Show what ran, or export it for another tool
#[derive(Args)]
#[command(after_help = "\
Examples:
  bolt-web-cli report /usr/bin/ls . --top 20
  bolt-web-cli report server profiles --format lcov -o server.info")]
pub struct Arguments {
    /// The original program, or its unstripped twin
    file: PathBuf,
    /// Its profiles, or folders that hold them
    #[arg(required = true, value_name = "PROFILE")]
    profiles: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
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
    /// List only the N hottest functions (text and json)
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// What makes a function hot (text and json) [default: instructions, or self for a trace]
    #[arg(long, value_enum)]
    sort: Option<Heat>,
    /// List only functions whose name holds TEXT, with their callers and callees (text and json)
    #[arg(long, value_name = "TEXT")]
    function: Option<String>,
    #[command(flatten)]
    debug: DebugOptions,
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
    /// Time in the function itself, in a trace
    #[value(name = "self")]
    SelfTime,
    /// Time in the function and its callees, in a trace
    Total,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    arguments.options.check_destination(io::stdout().is_terminal())?;
    let program = Input::open(&arguments.file)?;
    let profiles = Profiles::of_program(&program, &arguments.profiles)?;
    let gathered = profiles.gather(Some(&program))?;
    profiles.note_writers();
    arguments.options.report(&program, &profiles, gathered, |contents| terminal::print(contents))?;
    Ok(ExitCode::SUCCESS)
}

pub type Contents<'a> = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + 'a>;

impl Options {
    /// Unless the user chose otherwise, text on the terminal lists only `top` functions.
    pub fn shorten_text(&mut self, top: usize) {
        if self.format == Format::Text && self.output.is_none() {
            self.top.get_or_insert(top);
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
        program: &Input,
        profiles: &Profiles,
        gathered: Gathered,
        print: fn(Contents<'_>) -> Result<()>,
    ) -> Result<()> {
        let debug = self.debug.find(program)?;
        if let Some(out) = &self.output {
            files::refuse_to_overwrite(
                out,
                profiles.paths.iter().map(PathBuf::as_path).chain([program.path()]).chain(debug.paths()),
            )?;
        }
        let lines =
            matches!(self.format, Format::Export(ExportFormat::Json | ExportFormat::Lcov | ExportFormat::Pprof));
        let path = std::path::absolute(program.path())?;
        let mut report = Report::new(&gathered.sum, &path.to_string_lossy(), program, debug.bytes(), lines)
            .with_context(|| program.name())?;
        if let Some(trace) = profiles.showing_progress(|| gathered.trace(profiles))? {
            report.set_trace(trace);
        }
        drop(gathered);
        report.warnings().iter().for_each(|warning| terminal::note(format_args!("warning: {warning}")));
        let contents = self.contents(program, &report).with_context(|| program.name())?;
        match &self.output {
            Some(out) => files::write(out, contents),
            None => print(contents),
        }
    }

    fn contents<'a>(&self, program: &[u8], report: &'a Report) -> Result<Contents<'a>> {
        let (order, time_order) = match self.sort {
            None if report.trace().is_ok() && !report.summary().has_counts => (FunctionOrder::SelfTime, TimeOrder::Own),
            None | Some(Heat::Instructions) => (FunctionOrder::Instructions, TimeOrder::Own),
            Some(Heat::Calls) => (FunctionOrder::Calls, TimeOrder::Calls),
            Some(Heat::SelfTime) => report.trace().map(|_| (FunctionOrder::SelfTime, TimeOrder::Own))?,
            Some(Heat::Total) => report.trace().map(|_| (FunctionOrder::TotalTime, TimeOrder::Total))?,
        };
        let query =
            FunctionQuery { text: self.function.clone().unwrap_or_default(), order, ..FunctionQuery::default() };
        let limit = self.top.unwrap_or(usize::MAX);
        Ok(match self.format {
            Format::Text => Box::new(move |out| write_text(report, query, time_order, limit, out)),
            Format::Trace(format) => Box::new(report.trace()?.exporter(format)?),
            Format::Export(ExportFormat::Json) => Box::new(move |out| report.write_json(&query, limit, out)),
            Format::Export(format) => {
                let bytes = report.export(program, format)?;
                Box::new(move |out| out.write_all(&bytes))
            }
        })
    }
}

/// A folder may hold both counts and traces of a program.
fn write_text(
    report: &Report,
    query: FunctionQuery,
    order: TimeOrder,
    limit: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let Ok(trace) = report.trace() else { return text::write(report, query, limit, out) };
    let (summary, by_time) = (report.summary(), TimeQuery { text: query.text.clone(), order, reversed: false });
    if summary.has_counts {
        text::write(report, query, limit, out)?;
        writeln!(out)?;
    }
    times::write(&summary, trace, &by_time, limit, out)
}
