use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use bolt_web_core::profile;
use bolt_web_core::{OptimizeSummary, Optimized, OptimizerInput, RewriteTotals, RewrittenFunction};
use clap::Args;
use serde::Serialize;

use crate::debug_files::{DebugOptions, Found};
use crate::files::{self, Input};
use crate::profiles;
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
    let (mut input, debug) = read_profiles(&program, &arguments)?;
    input.skip.clone_from(&arguments.skip);
    let bar = Progress::default();
    let done = bolt_web_core::optimize(&program, debug.bytes().main, &input, &|step| bar.follow(step));
    drop(bar);
    let Optimized { file, summary, .. } = done.with_context(|| program.name())?;
    file.totals.warnings.iter().for_each(|warning| terminal::note(format_args!("warning: {warning}")));
    program.write_copy(&arguments.output, &file.bytes)?;
    if arguments.json {
        let functions = file.functions(&program, debug.bytes().main)?;
        terminal::print_json(&Listing { summary: &summary, totals: &file.totals, functions })?;
    } else {
        terminal::print(|out| summarise(out, &arguments.output, &file.totals, &summary))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn read_profiles(program: &Input, arguments: &Arguments) -> Result<(OptimizerInput, Found)> {
    bolt_web_core::refuse_unfit(program).with_context(|| program.name())?;
    let identity = profile::identity(program).with_context(|| program.name())?;
    let paths = profiles::find(&arguments.profiles, Some((program, identity)))?;
    let debug = arguments.debug.find(program)?;
    files::refuse_to_overwrite(&arguments.output, paths.iter().map(PathBuf::as_path).chain(debug.paths()))?;
    let (mut input, mut ours) = (OptimizerInput::default(), profiles::Profiles::new(Vec::new()));
    for path in &paths {
        let file = Input::open(path)?;
        if profile::is_fdata(&file) {
            input.add_fdata(&file, program, debug.bytes().main).with_context(|| file.name())?;
        } else {
            ours.push(file);
        }
    }
    input.add_sum(ours.gather(Some(program))?.sum)?;
    Ok((input, debug))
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
