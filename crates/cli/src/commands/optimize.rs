use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use bolt_web_core::profile::ProfileSide;
use bolt_web_core::workspace::{Module, ReportScope};
use bolt_web_core::{OptimizeSummary, Optimized, RewriteTotals, RewrittenFunction};
use clap::Args;
use serde::Serialize;

use crate::debug_files::DebugOptions;
use crate::files::{self, Input};
use crate::inputs::{self, Baseline, Inputs};
use crate::progress::Progress;
use crate::table::{Column, Table};
use crate::terminal::{self, grouped};

/// Write a faster copy of a program or library, laid out to suit its profile
#[derive(Args)]
#[command(after_help = "Examples:
  bolt-web-cli optimize server profiles -o server.fast
  bolt-web-cli optimize server perf.fdata -o server.fast")]
pub struct Arguments {
    /// The original program, or its unstripped twin
    file: PathBuf,
    /// Its profiles, folders that hold them, or .fdata files
    #[arg(required = true, value_name = "PROFILE")]
    profiles: Vec<PathBuf>,
    /// The file to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Leave functions whose name or address matches where they are; may be repeated
    #[arg(long, value_name = "GLOB")]
    skip: Vec<String>,
    /// Give the figures as JSON, and list every function with the reason for each that stayed
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    baseline: Baseline,
    #[command(flatten)]
    debug: DebugOptions,
}

#[derive(Serialize)]
struct Listing<'a> {
    #[serde(flatten)]
    summary: &'a OptimizeSummary,
    #[serde(flatten)]
    totals: &'a RewriteTotals,
    functions: Vec<RewrittenFunction>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    files::refuse_to_overwrite(&arguments.output, [&arguments.file])?;
    let program = Input::open(&arguments.file)?;
    bolt_web_core::refuse_unfit(&program).with_context(|| program.name())?;
    let mut inputs = Inputs::default();
    inputs.add_main(program.clone())?;
    arguments.add_recordings(&mut inputs)?;
    let module = inputs.workspace.modules()[0];
    let (Optimized { file, summary, .. }, functions) = arguments.optimize(&inputs, module, &program)?;
    file.totals.warnings.iter().for_each(|warning| terminal::note(format_args!("warning: {warning}")));
    program.write_copy(&arguments.output, &file.bytes)?;
    if arguments.json {
        terminal::print_json(&Listing { summary: &summary, totals: &file.totals, functions })?;
    } else {
        terminal::print(|out| summarise(out, &arguments.output, &file.totals, &summary))?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Arguments {
    fn add_recordings(&self, inputs: &mut Inputs) -> Result<()> {
        inputs.add_profiles(&self.profiles, ProfileSide::Current)?;
        self.baseline.add_to(inputs)?;
        self.debug.add_to(inputs, &ReportScope::default())?;
        files::refuse_to_overwrite(&self.output, &inputs.paths)
    }

    /// `program` is one of the module's files. The functions are listed only for JSON.
    fn optimize(
        &self,
        inputs: &Inputs,
        module: &Module,
        program: &[u8],
    ) -> Result<(Optimized, Vec<RewrittenFunction>)> {
        let mut input = inputs::showing_progress(|reading| inputs.workspace.optimizer_input(module, reading))?;
        input.skip.clone_from(&self.skip);
        let (debug, bar) = (inputs.workspace.debug_contents(module)?, Progress::default());
        let done = bolt_web_core::optimize(program, debug.files().main, &input, &|step| bar.follow(step));
        let done = done.map_err(|error| module.file().blame(error))?;
        let functions = if self.json { done.file.functions(program, debug.files().main)? } else { Vec::new() };
        Ok((done, functions))
    }
}

fn summarise(out: &mut dyn Write, output: &Path, totals: &RewriteTotals, summary: &OptimizeSummary) -> io::Result<()> {
    let (moved, calls) = (grouped(totals.moved_functions.into()), grouped(summary.retargeted_calls));
    let name = terminal::safe(&output.to_string_lossy()).into_owned();
    writeln!(out, "{name}: {moved} functions moved, {calls} calls to them retargeted")?;
    if summary.left_hot_functions != 0 {
        let left = grouped(summary.left_hot_functions.into());
        writeln!(out, "{left} more ran, but must stay; --json says which and why")?;
    }
    let (before, after) = (summary.before, summary.after);
    let rows = [
        ("taken branches", before.taken_branches.zip(after.taken_branches)),
        ("cache lines that ran", Some((before.cache_lines, after.cache_lines))),
        ("pages that ran", Some((before.pages, after.pages))),
    ];
    let mut table =
        Table::new([Column::Left(""), Column::Right("before"), Column::Right("after"), Column::Right("change")]);
    for (title, (before, after)) in rows.into_iter().filter_map(|(title, figures)| Some((title, figures?))) {
        let change = 100.0 * (after as f64 - before as f64) / before.max(1) as f64;
        table.row([&title, &grouped(before), &grouped(after), &format!("{change:+.1}%")]);
    }
    table.write(out)?;
    summary.no_gain.map_or(Ok(()), |sentence| writeln!(out, "{sentence}"))
}
