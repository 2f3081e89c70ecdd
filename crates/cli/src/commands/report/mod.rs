mod text;
mod times;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use bolt_web_core::profile::{ExportFormat, FunctionOrder, FunctionQuery, Report};
use bolt_web_core::trace::{TimeOrder, TimeQuery, TraceFormat};
use clap::{Args, ValueEnum};

use crate::debug_files::DebugOptions;
use crate::files::{self, Input};
use crate::{profiles, terminal};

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

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    /// The functions that ran, hottest first
    Text,
    /// Every function, with its blocks, branches, callers and callees
    Json,
    /// For llvm-bolt -data
    Fdata,
    /// Line coverage, for genhtml
    Lcov,
    /// Block coverage, for disassemblers' plug-ins
    Drcov,
    /// For pprof and profile stores
    Pprof,
    /// An object file that steers lld's function order
    CallGraphObject,
    /// For lld --call-graph-ordering-file
    CallGraphOrder,
    /// For lld --symbol-ordering-file
    SymbolOrder,
    /// A trace, for llvm-xray
    Xray,
    /// The names in that trace, for llvm-xray --instr_map
    XrayMap,
    /// A trace, for Perfetto, Chrome and speedscope
    Perfetto,
    /// A trace's stacks, for flame graphs
    Folded,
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
    arguments.options.report(&program, &arguments.profiles, |contents| terminal::print(contents))?;
    Ok(ExitCode::SUCCESS)
}

type Contents<'a> = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + 'a>;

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
            Format::Drcov | Format::Pprof | Format::CallGraphObject | Format::Xray | Format::XrayMap
        );
        ensure!(!is_binary || !people_read_it || self.output.is_some(), "this format is binary: name a file with -o");
        Ok(())
    }

    /// Writes the report to the output file, or else hands it to `print`.
    pub fn report(&self, program: &Input, profiles: &[PathBuf], print: fn(Contents<'_>) -> Result<()>) -> Result<()> {
        let (sum, files) = profiles::of_program(program, profiles)?;
        let debug = self.debug.find(program)?;
        if let Some(out) = &self.output {
            files::refuse_to_overwrite(
                out,
                files.iter().map(PathBuf::as_path).chain([program.path()]).chain(debug.paths()),
            )?;
        }
        let lines = matches!(self.format, Format::Json | Format::Lcov | Format::Pprof);
        let path = std::path::absolute(program.path())?;
        let mut report = Report::new(&sum, &path.to_string_lossy(), program, debug.bytes(), lines)
            .with_context(|| program.name())?;
        if sum.has_traces() {
            report.set_trace(profiles::trace(&files)?);
        }
        drop(sum);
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
        let trace = |format: TraceFormat| -> Result<Contents<'a>> { Ok(Box::new(report.trace()?.exporter(format)?)) };
        let format = match self.format {
            Format::Text => return Ok(Box::new(move |out| write_text(report, query, time_order, limit, out))),
            Format::Xray => return trace(TraceFormat::Xray),
            Format::XrayMap => return trace(TraceFormat::XrayMap),
            Format::Perfetto => return trace(TraceFormat::Perfetto),
            Format::Folded => return trace(TraceFormat::Folded),
            Format::Json => return Ok(Box::new(move |out| report.write_json(&query, limit, out))),
            Format::Fdata => ExportFormat::Fdata,
            Format::Lcov => ExportFormat::Lcov,
            Format::Drcov => ExportFormat::Drcov,
            Format::Pprof => ExportFormat::Pprof,
            Format::CallGraphObject => ExportFormat::CallGraphObject,
            Format::CallGraphOrder => ExportFormat::CallGraphOrder,
            Format::SymbolOrder => ExportFormat::SymbolOrder,
        };
        let bytes = report.export(program, format)?;
        Ok(Box::new(move |out| out.write_all(&bytes)))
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
