use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use bolt_web_core::{Counters, InstrumentMode, InstrumentOptions, Instrumented, RewriteTotals, RewrittenFunction};
use clap::Args;
use serde::Serialize;

use crate::files::{self, Input};
use crate::progress::Progress;
use crate::terminal::{self, grouped};

/// Write a copy of a program or library that records what runs
#[derive(Args)]
#[command(after_help = "Example:
  bolt-web-cli instrument /usr/bin/gzip -o gzip.counted
  ./gzip.counted -c README.md >/dev/null
  bolt-web-cli report /usr/bin/gzip .")]
pub struct Arguments {
    /// An executable or shared library, stripped or not
    file: PathBuf,
    /// The file to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    choices: Choices,
    /// List every function as JSON, with the reason for each that was skipped
    #[arg(long)]
    json: bool,
}

/// What to record, and where.
#[derive(Args)]
pub struct Choices {
    /// What to record
    #[arg(long, value_enum, default_value_t = InstrumentMode::Edges)]
    mode: InstrumentMode,
    /// Instrument only functions whose name or address matches; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Leave out functions whose name or address matches; may be repeated
    #[arg(long, value_name = "GLOB")]
    skip: Vec<String>,
    /// Leave out functions of fewer bytes
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    min_size: u32,
    /// How threads count
    #[arg(long, value_enum, default_value_t = Counters::Auto)]
    counters: Counters,
}

#[derive(Serialize)]
struct Listing<'a> {
    fini_hook: &'a str,
    counters: &'a str,
    #[serde(flatten)]
    totals: &'a RewriteTotals,
    unknown_bytes: u64,
    functions: Vec<RewrittenFunction>,
}

impl Choices {
    pub fn instrument(self, input: &Input) -> Result<Instrumented> {
        let options = InstrumentOptions {
            name: input.path().file_name().unwrap_or_default().to_string_lossy().into_owned(),
            mode: self.mode,
            only: self.only,
            skip: self.skip,
            min_size: self.min_size,
            counters: self.counters,
        };
        let bar = Progress::default();
        let done = bolt_web_core::instrument(input, &options, &|step| bar.follow(step));
        drop(bar);
        let done = done.with_context(|| input.name())?;
        done.file.totals.warnings.iter().for_each(|warning| terminal::note(format_args!("warning: {warning}")));
        Ok(done)
    }
}

pub fn run(Arguments { file, output, choices, json }: Arguments) -> Result<ExitCode> {
    files::refuse_to_overwrite(&output, [&file])?;
    let input = Input::open(&file)?;
    let Instrumented { file, fini_hook, counters, unknown_bytes } = choices.instrument(&input)?;
    input.write_copy(&output, &file.bytes)?;
    if json {
        terminal::print_json(&Listing {
            fini_hook,
            counters,
            totals: &file.totals,
            unknown_bytes,
            functions: file.functions(&input, None)?,
        })?;
    } else {
        summarise(&output, &file.totals, fini_hook, counters)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn summarise(output: &Path, totals: &RewriteTotals, fini_hook: &str, counters: &str) -> Result<()> {
    let share = 100.0 * totals.moved_bytes as f64 / (totals.moved_bytes + totals.skipped_bytes).max(1) as f64;
    terminal::print(|out| {
        let (name, moved) =
            (terminal::safe(&output.to_string_lossy()).into_owned(), grouped(totals.moved_functions.into()));
        writeln!(out, "{name}: {moved} functions instrumented, {share:.1}% of function bytes")?;
        if totals.skipped_functions != 0 {
            writeln!(out, "{} skipped; --json says which and why", grouped(totals.skipped_functions.into()))?;
        }
        writeln!(out, "counters: {counters}; fini hook: {fini_hook}")?;
        let folder = output.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        writeln!(
            out,
            "profile: beside it, in {}/ (if that cannot be written, in ~/.local/state/bolt-web/)",
            terminal::safe(&folder.to_string_lossy())
        )
    })
}
