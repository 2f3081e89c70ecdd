use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

use anyhow::{Context, Result};
use bolt_web_core::tree::{Fate, ModuleChoice, instrument_member};
use bolt_web_core::workspace::Contents;
use bolt_web_core::{Counters, InstrumentMode, InstrumentOptions, Instrumented, RewriteTotals, RewrittenFunction};
use clap::Args;
use serde::Serialize;

use crate::debug_files::DebugOptions;
use crate::files::{self, Input};
use crate::inputs::Inputs;
use crate::output;
use crate::progress::Progress;
use crate::table::{Column, Table};
use crate::terminal::{self, grouped};
use crate::tree::{self, Opened, Tree};

/// Write a copy of a program, library, folder or archive that records what runs
#[derive(Args)]
#[command(after_help = "Examples:
  bolt-web-cli instrument /usr/bin/gzip -o gzip.counted
  ./gzip.counted -c README.md >/dev/null
  bolt-web-cli report /usr/bin/gzip .
  bolt-web-cli instrument /opt/app -o app.counted --skip-module libcrypto.*
  bolt-web-cli instrument app.deb -o app.counted.deb")]
pub struct Arguments {
    /// An executable or shared library, stripped or not; or a folder, tar, zip, wheel or .deb that holds some
    file: PathBuf,
    /// The file or folder to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    modules: ModuleChoice,
    #[command(flatten)]
    debug: DebugOptions,
    /// List every function as JSON, with the reason for each that was skipped
    #[arg(long)]
    json: bool,
}

/// What to record, and where.
#[derive(Args)]
pub struct Choices {
    /// What to record
    #[arg(long, value_enum, default_value_t = InstrumentMode::Edges)]
    pub mode: InstrumentMode,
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
    /// Where `run` looks for the names of each module.
    #[arg(skip)]
    pub debug: Option<DebugOptions>,
}

#[derive(Serialize)]
struct Listing<'a> {
    #[serde(flatten)]
    totals: &'a RewriteTotals,
    #[serde(flatten)]
    details: Details,
    debug_file: Option<Cow<'a, str>>,
}

#[derive(Serialize)]
struct Details {
    fini_hook: &'static str,
    counters: &'static str,
    unknown_bytes: u64,
    functions: Vec<RewrittenFunction>,
}

impl Details {
    fn of(done: &Instrumented, functions: Vec<RewrittenFunction>) -> Self {
        Self { fini_hook: done.fini_hook, counters: done.counters, unknown_bytes: done.unknown_bytes, functions }
    }
}

impl Choices {
    /// For the module with this file name.
    pub fn options(&self, name: &str) -> InstrumentOptions {
        InstrumentOptions {
            name: name.to_owned(),
            mode: self.mode,
            only: self.only.clone(),
            skip: self.skip.clone(),
            min_size: self.min_size,
            counters: self.counters,
            ..InstrumentOptions::default()
        }
    }

    /// For one of the modules of a command. Only glibc's loader is ever given a library's copy.
    pub fn options_for(&self, module: &Input, name: &str) -> Result<InstrumentOptions> {
        let debug = self.debug.as_ref().filter(|_| self.use_names());
        let debug_file = debug.map(|debug| debug.names_of_any(module)).transpose()?.flatten();
        Ok(InstrumentOptions { debug_file, is_loaded_by_glibc: true, ..self.options(name) })
    }

    fn use_names(&self) -> bool {
        !self.only.is_empty() || !self.skip.is_empty()
    }

    pub fn instrument(&self, input: &Input, debug_file: Option<Contents>, out: &Path) -> Result<Instrumented> {
        let name = input.path().file_name().unwrap_or_default().to_string_lossy();
        let options = InstrumentOptions { debug_file, debug_name: output::debug_name(out), ..self.options(&name) };
        let bar = Progress::default();
        let done = bolt_web_core::instrument(input, &options, &|step| bar.follow(step));
        drop(bar);
        let done = done.with_context(|| input.name())?;
        done.file.totals.warnings.iter().for_each(|warning| terminal::note(format_args!("warning: {warning}")));
        Ok(done)
    }
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    match tree::open(&arguments.file)? {
        Opened::File(input) => instrument_file(&input, &arguments)?,
        Opened::Tree(tree) => instrument_tree(&tree, &arguments)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn instrument_file(input: &Input, Arguments { file, output, choices, modules, debug, json }: &Arguments) -> Result<()> {
    files::refuse_to_overwrite(output, debug.paths().iter().chain([file]))?;
    tree::require_chosen(file, modules)?;
    let debug_file = debug.names_of(input)?;
    let done = choices.instrument(input, debug_file.clone(), output)?;
    let saved = output::save(input, debug.paths(), &done.file, output)?;
    if *json {
        let details = Details::of(&done, done.file.functions(input, debug_file.as_deref())?);
        let debug_file = saved.as_deref().map(Path::to_string_lossy);
        return terminal::print_json(&Listing { totals: &done.file.totals, details, debug_file });
    }
    summarise(output, &done.file.totals, done.fini_hook, done.counters)?;
    terminal::print(|out| output::mention(saved.as_deref(), out))
}

fn instrument_tree(tree: &Tree, Arguments { output, choices, modules, debug, json, .. }: &Arguments) -> Result<()> {
    files::refuse_to_overwrite(output, debug.paths())?;
    let (copy, mut inputs) = (tree.copy_to(output)?, Inputs::default());
    let needs_names = *json || choices.use_names();
    if needs_names && !tree.members.is_empty() {
        inputs.add_tree(tree)?;
        debug.add_named(&mut inputs)?;
    }
    let inputs = Mutex::new(inputs);
    let listing = copy.rewrite(modules, |member, progress| {
        let search = || debug.names_among(&mut inputs.lock().expect("no search panics"), &member.bytes);
        let debug_file = if needs_names { search()? } else { None };
        let options = InstrumentOptions { debug_file: debug_file.clone(), ..choices.options("") };
        Ok(match instrument_member(&member.path, &member.bytes, &options, progress) {
            Fate::Rewritten(done) => {
                let functions =
                    if *json { done.file.functions(&member.bytes, debug_file.as_deref())? } else { Vec::new() };
                let details = Details::of(&done, functions);
                Fate::Rewritten((done.file, details))
            }
            Fate::Copied(reason) => Fate::Copied(reason),
        })
    })?;
    if *json {
        return terminal::print_json(&listing);
    }
    let mut table = Table::new([
        Column::Right("functions"),
        Column::Right("skipped"),
        Column::Right("of bytes"),
        Column::Left("module"),
    ]);
    let (largest, rest) = tree::foremost(&listing, |totals, _| totals.moved_bytes);
    for (path, totals, _) in largest {
        let (moved, skipped) = (grouped(totals.moved_functions.into()), grouped(totals.skipped_functions.into()));
        table.row([&moved, &skipped, &format!("{:.1}%", moved_share(totals)), &path]);
    }
    terminal::print(|out| {
        table.write(out)?;
        tree::write_rest(rest, out)?;
        tree::write_total(&listing, output, "instrumented", out)?;
        writeln!(out, "profiles: beside each module, or all in $BOLT_WEB_PROFILE_DIR if that is set")
    })
}

fn moved_share(totals: &RewriteTotals) -> f64 {
    100.0 * totals.moved_bytes as f64 / (totals.moved_bytes + totals.skipped_bytes).max(1) as f64
}

fn summarise(output: &Path, totals: &RewriteTotals, fini_hook: &str, counters: &str) -> Result<()> {
    let share = moved_share(totals);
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
