use std::borrow::Cow;
use std::cell::Cell;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use bolt_web_core::profile::{self, ProfileSide};
use bolt_web_core::tree::{Fate, ModuleChoice, TreeListing, optimize_member};
use bolt_web_core::workspace::{ReportScope, Workspace};
use bolt_web_core::{OptimizeSummary, Optimized, PlacedShare, RewriteTotals, Rewritten, RewrittenFunction};
use clap::Args;
use serde::Serialize;

use crate::debug_files::DebugOptions;
use crate::files::{self, Input};
use crate::inputs::{self, Baseline, Inputs, OnlyOtherBuilds};
use crate::output;
use crate::progress::Progress;
use crate::table::{Column, Table};
use crate::terminal::{self, grouped};
use crate::tree::{self, Opened, Tree};

/// Write a faster copy of a program, library, folder or archive, laid out to suit its profiles
#[derive(Args)]
#[command(after_help = "Examples:
  bolt-web-cli optimize server profiles -o server.fast
  bolt-web-cli optimize server perf.data -o server.fast
  bolt-web-cli optimize v2/server profiles --profiled v1/server -o server.fast
  bolt-web-cli optimize /opt/app app.counted --baseline warm.bwprof -o app.fast")]
pub struct Arguments {
    /// The original program or its unstripped twin, or a folder or archive of programs and libraries
    #[arg(value_name = "FILE|TREE")]
    file: PathBuf,
    /// Its profiles or recordings by perf, folders that hold them, or .fdata files; - is standard input
    #[arg(required = true, value_name = "PROFILE")]
    profiles: Vec<PathBuf>,
    /// The file or folder to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The profiles are of this earlier build, or earlier tree
    #[arg(long, value_name = "OLD")]
    profiled: Option<PathBuf>,
    /// Leave functions whose name or address matches where they are; may be repeated
    #[arg(long, value_name = "GLOB")]
    skip: Vec<String>,
    /// Give the figures as JSON, and list every function with the reason for each that stayed
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    modules: ModuleChoice,
    #[command(flatten)]
    baseline: Baseline,
    #[command(flatten)]
    debug: DebugOptions,
}

#[derive(Serialize)]
struct Listing<'a> {
    #[serde(flatten)]
    details: Details,
    #[serde(flatten)]
    totals: &'a RewriteTotals,
    debug_file: Option<Cow<'a, str>>,
}

#[derive(Serialize)]
struct Details {
    #[serde(flatten)]
    summary: OptimizeSummary,
    functions: Vec<RewrittenFunction>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let done = match tree::open(&arguments.file)? {
        Opened::File(program) => arguments.optimize_file(&program),
        Opened::Tree(tree) => arguments.optimize_tree(&tree),
    };
    let is_of_another_build = |error: &anyhow::Error| {
        error.is::<OnlyOtherBuilds>() || error.downcast_ref().is_some_and(bolt_web_core::Error::is_of_another_build)
    };
    match done {
        Err(error) if arguments.profiled.is_none() && is_of_another_build(&error) => {
            bail!("{error:#}; to let an earlier build's profile serve, name that build with --profiled")
        }
        done => done.map(|()| ExitCode::SUCCESS),
    }
}

impl Arguments {
    fn optimize_file(&self, program: &Input) -> Result<()> {
        files::refuse_to_overwrite(&self.output, [&self.file])?;
        tree::require_chosen(&self.file, &self.modules)?;
        refuse_unfit(program)?;
        let mut inputs = Inputs::default();
        inputs.add_main(program.clone())?;
        self.add_recordings(&mut inputs)?;
        let (workspace, module) = (&inputs.workspace, inputs.workspace.modules()[0]);
        let mut input = inputs::showing_progress(|reading| workspace.optimizer_input(module, reading))?;
        input.skip.clone_from(&self.skip);
        input.debug_name = output::debug_name(&self.output);
        let (debug, bar) = (workspace.debug_contents(module)?, Progress::default());
        let done = bolt_web_core::optimize(program, debug.files().main, &input, &|step| bar.follow(step));
        drop(bar);
        let (file, details) = self.describe(done.with_context(|| program.name())?, program, workspace)?;
        file.totals.warnings.iter().for_each(|warning| terminal::note(format_args!("warning: {warning}")));
        let debug_file = output::save(program, self.debug.paths(), &file, &self.output)?;
        if self.json {
            return terminal::print_json(&Listing {
                details,
                totals: &file.totals,
                debug_file: debug_file.as_deref().map(Path::to_string_lossy),
            });
        }
        terminal::print(|out| {
            summarise(out, &self.output, &file.totals, &details.summary)?;
            output::mention(debug_file.as_deref(), out)
        })
    }

    fn optimize_tree(&self, tree: &Tree) -> Result<()> {
        let (copy, mut inputs) = (tree.copy_to(&self.output)?, Inputs::default());
        inputs.add_tree(tree)?;
        self.add_recordings(&mut inputs)?;
        let workspace = &inputs.workspace;
        workspace.check_recordings(true)?;
        let (debug_folder, has_debug_files) = (output::debug_path(&self.output), Cell::new(false));
        let listing = copy.rewrite(&self.modules, |member, progress| {
            let name = format!("{}.debug", member.name());
            let debug_name = debug_folder.as_ref().map(|_| name.clone());
            let fate = optimize_member(&member.bytes, workspace, &self.skip, debug_name, &|_, _| (), progress);
            if let (Ok(Fate::Rewritten(done)), Some(folder)) = (&fate, &debug_folder)
                && let Some(debug_file) = &done.file.debug_file
            {
                output::save_among(folder, &name, debug_file)?;
                has_debug_files.set(true);
            }
            Ok(match fate.with_context(|| member.path.clone())? {
                Fate::Rewritten(done) => Fate::Rewritten(self.describe(done, &member.bytes, workspace)?),
                Fate::Copied(reason) => Fate::Copied(reason),
            })
        })?;
        if self.json {
            return terminal::print_json(&listing);
        }
        terminal::print(|out| {
            summarise_tree(out, &self.output, &listing)?;
            output::mention(debug_folder.as_deref().filter(|_| has_debug_files.get()), out)
        })
    }

    fn add_recordings(&self, inputs: &mut Inputs) -> Result<()> {
        let Some(path) = &self.profiled else { return self.add_own_recordings(inputs, &self.debug) };
        let mut earlier = Inputs::default();
        match tree::open(path)? {
            Opened::File(program) => {
                refuse_unfit(&program)?;
                earlier.add_main(program).map(drop)?
            }
            Opened::Tree(tree) => earlier.add_tree(&tree)?,
        }
        let (of_earlier, others) = self.debug.split(&earlier);
        self.add_own_recordings(&mut earlier, &of_earlier)?;
        earlier.workspace.check_recordings(true)?;
        inputs.workspace.optimize_by(earlier.workspace);
        ensure!(
            !inputs.workspace.recorded(&ReportScope::default()).is_empty(),
            "nothing in {} that has a profile is named like {}: give the two builds themselves",
            path.display(),
            self.file.display()
        );
        others.add_to(inputs, &ReportScope::default())?;
        files::refuse_to_overwrite(&self.output, &inputs.paths)
    }

    fn add_own_recordings(&self, inputs: &mut Inputs, debug: &DebugOptions) -> Result<()> {
        inputs.add_profiles(&self.profiles, ProfileSide::Current)?;
        self.baseline.add_to(inputs)?;
        debug.add_to(inputs, &ReportScope::default())?;
        files::refuse_to_overwrite(&self.output, &inputs.paths)
    }

    /// The functions are listed only for JSON.
    fn describe(&self, done: Optimized, original: &[u8], workspace: &Workspace) -> Result<(Rewritten, Details)> {
        let mut functions = Vec::new();
        if self.json
            && let Some(module) = workspace.module(profile::identity(original)?)
        {
            functions = done.file.functions(original, workspace.debug_contents(module)?.files().main)?;
        }
        Ok((done.file, Details { summary: done.summary, functions }))
    }
}

fn refuse_unfit(program: &Input) -> Result<()> {
    let optimized =
        || profile::identity(program).err().filter(|error| *error == bolt_web_core::Error::AlreadyOptimized);
    bolt_web_core::refuse_unfit(program)
        .map_err(|refusal| optimized().unwrap_or(refusal))
        .with_context(|| program.name())
}

fn summarise_tree(out: &mut dyn Write, output: &Path, listing: &TreeListing<Details>) -> io::Result<()> {
    let [moved, branches, lines, pages] = ["moved", "taken branches", "cache lines", "pages"].map(Column::Right);
    let mut table = Table::new([moved, branches, lines, pages, Column::Left("module")]);
    let (hottest, rest) = tree::foremost(listing, |_, Details { summary, .. }| {
        summary.before.taken_branches.unwrap_or(summary.before.cache_lines)
    });
    let placed =
        hottest.iter().filter_map(|(path, _, details)| Some((details.summary.placed?.share, path.to_string())));
    let least_placed = placed.min_by(|one, other| one.0.total_cmp(&other.0));
    for (path, totals, details) in hottest {
        let [branches, lines, pages] = figures(&details.summary).map(|figures| figures.map_or("?".to_owned(), change));
        table.row([&grouped(totals.moved_functions.into()), &branches, &lines, &pages, &path]);
    }
    table.write(out)?;
    tree::write_rest(rest, out)?;
    if let Some((share, path)) = least_placed {
        writeln!(
            out,
            "At least {} of each of these profiles was placed; the least in {}",
            percent(share),
            terminal::safe(&path)
        )?;
    }
    tree::write_total(listing, output, "optimised", out)
}

/// Taken branches, cache lines and pages, each before and after.
fn figures(OptimizeSummary { before, after, .. }: &OptimizeSummary) -> [Option<(u64, u64)>; 3] {
    [
        before.taken_branches.zip(after.taken_branches),
        Some((before.cache_lines, after.cache_lines)),
        Some((before.pages, after.pages)),
    ]
}

/// Rounded down, so that 100% is all.
fn percent(share: f64) -> String {
    format!("{:.1}%", (1000.0 * share).floor() / 10.0)
}

fn change((before, after): (u64, u64)) -> String {
    format!("{:+.1}%", 100.0 * (after as f64 - before as f64) / before.max(1) as f64)
}

fn summarise(out: &mut dyn Write, output: &Path, totals: &RewriteTotals, summary: &OptimizeSummary) -> io::Result<()> {
    let (moved, calls) = (grouped(totals.moved_functions.into()), grouped(summary.retargeted_calls));
    let name = terminal::safe(&output.to_string_lossy()).into_owned();
    writeln!(out, "{name}: {moved} functions moved, {calls} calls to them retargeted")?;
    if let Some(PlacedShare { share, functions, found_functions }) = summary.placed {
        let (found, all) = (grouped(found_functions.into()), grouped(functions.into()));
        writeln!(
            out,
            "{} of the earlier build's profile was placed, and {found} of its {all} functions that ran",
            percent(share)
        )?;
    }
    if summary.left_hot_functions != 0 {
        let left = grouped(summary.left_hot_functions.into());
        writeln!(out, "{left} more ran, but must stay; --json says which and why")?;
    }
    let rows = ["taken branches", "cache lines that ran", "pages that ran"].into_iter().zip(figures(summary));
    let kind = if summary.before.taken_branches.is_some() { "" } else { "by estimate" };
    let mut table =
        Table::new([Column::Left(kind), Column::Right("before"), Column::Right("after"), Column::Right("change")]);
    for (title, (before, after)) in rows.filter_map(|(title, figures)| Some((title, figures?))) {
        table.row([&title, &grouped(before), &grouped(after), &change((before, after))]);
    }
    table.write(out)?;
    summary.no_gain.map_or(Ok(()), |sentence| writeln!(out, "{sentence}"))
}
