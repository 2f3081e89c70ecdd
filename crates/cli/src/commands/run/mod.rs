mod cache;
mod child;
mod follower;
mod modules;
mod program;
mod stage;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::Mutex;
use std::time::Duration;
use std::{io, mem, thread};

use anyhow::{Context, Result, bail, ensure};
use bolt_web_core::tree::ModuleChoice;
use bolt_web_core::workspace::ReportScope;
use cache::Cache;
use clap::Args;
use follower::Follower;
use follower::protocol::Message;
use modules::{Findings, Modules, Wanted, name_of};
use stage::Stage;

use super::instrument::Choices;
use super::report;
use crate::files::{self, Input};
use crate::inputs::{self, Inputs, places};
use crate::{processes, signals, terminal};

const PROFILE_DIR: &str = "BOLT_WEB_PROFILE_DIR";
/// The pauses, in milliseconds, that give a program's helpers time to follow it when it ends.
const GRACE: [u64; 4] = [5, 20, 75, 150];

/// Run a command, and report on stderr what ran in it, its libraries and the programs that it starts
#[derive(Args)]
#[command(after_help = "\
Examples:
  bolt-web-cli run -- ls -l
  bolt-web-cli run --skip-module libc.so.6 -- make
  bolt-web-cli run --format lcov -o tool.info -- ./tool input")]
pub struct Arguments {
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    modules: ModuleChoice,
    #[command(flatten)]
    report: report::Options,
    /// Keep the profile, in this file
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// The program or script, found on the PATH as a shell would, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(Arguments { mut choices, modules, report, profile, command }: Arguments) -> Result<ExitCode> {
    report.check_destination(true)?;
    report.debug.check()?;
    choices.debug = Some(report.debug.clone());
    let path = program::find(&command[0])?;
    let program = program::open(&path)?;
    bolt_web_core::code_size(&program).with_context(|| program.name())?;
    // Better now than after a long run.
    report.check_mode(choices.mode)?;
    for out in report.output.iter().chain(&profile) {
        files::refuse_to_overwrite(out, [&path, program.path()])?;
        files::check_output(out)?;
    }
    refuse_one_output_for_both(&profile, &report)?;
    let alone = files::inode(program.path()).filter(|_| modules.modules.is_empty() && report.is_for_one_module());
    let wanted = Wanted { choice: modules, alone };

    let mut cache = Cache::open()?;
    instrument_first(&cache, &choices, &wanted, &program)?;
    let ended = execute(&mut cache, &choices, &wanted, &path, &program, &command);
    cache.trim();
    drop(cache);
    let (status, findings, inputs) = ended?;
    findings.warnings.iter().for_each(|warning| terminal::note(format_args!("warning: {warning}")));
    let inputs = findings.check().and(inputs);

    // The program's own failure matters more than ours.
    match inputs.and_then(|inputs| write_outputs(inputs, &profile, &report, &wanted.choice)) {
        Err(error) if status.success() => return Err(error),
        Err(error) => terminal::note(format_args!("error: {error:#}")),
        Ok(()) => {}
    }
    Ok(child::imitate(status))
}

fn refuse_one_output_for_both(profile: &Option<PathBuf>, report: &report::Options) -> Result<()> {
    if let (Some(profile), Some(out)) = (profile, &report.output) {
        let (one, other) = (profile.display(), out.display());
        ensure!(!files::same_output(profile, out), "--profile {one} and -o {other} are one file; choose another name");
    }
    Ok(())
}

/// Puts the program's copy in the cache while a signal can still end us at once. Fails if there could be no report.
fn instrument_first(cache: &Cache, choices: &Choices, wanted: &Wanted, program: &Input) -> Result<()> {
    let real = program.path().canonicalize()?;
    let refusal = match modules::reason_to_leave(program) {
        _ if !wanted.includes(&real) => None,
        Some(reason) => Some(reason.to_owned()),
        None => cache.instrument(program, &choices.options_for(program, &name_of(&real))?)?.0.refusal,
    };
    match refusal {
        Some(reason) if wanted.alone.is_some() => bail!("{}: {reason}", program.name()),
        _ => Ok(()),
    }
}

/// Runs the command, and is done with its folders before any long work, so that no signal can leave them behind.
fn execute(
    cache: &mut Cache,
    choices: &Choices,
    wanted: &Wanted,
    path: &Path,
    program: &Input,
    command: &[OsString],
) -> Result<(ExitStatus, Findings, Result<Inputs>)> {
    let _deferred = signals::defer();
    let folder = cache.new_run_folder()?;
    let follower = Follower::install(folder.path()).with_context(|| folder.path().display().to_string())?;
    let mut modules = Modules::new(cache, choices, wanted, folder.path());
    modules.answer(Message::Starting, program.path().to_owned());

    let needs_stage = program.path() == path && follower::obstacle(program).is_some();
    let stage = if needs_stage { modules.stage(path)? } else { None };
    let launcher = stage.map(|stage| stage.launcher(path)).transpose()?;
    let mut launch = Command::new(launcher.as_deref().unwrap_or(path));
    launch.arg0(&command[0]).args(&command[1..]);
    // Any other copy counts beside itself, whatever becomes of the environment.
    match launcher {
        Some(_) => launch.env(PROFILE_DIR, folder.path()),
        None => launch.env_remove(PROFILE_DIR),
    };
    follower.attach_to(&mut launch);
    let modules = Mutex::new(modules);
    let locked = || modules.lock().expect("no panic is caught");
    let is_in_use = || follower.is_loaded() || locked().stages.values().any(Stage::is_executed);
    // Survivors are looked for first, as a process that ends after its counts were read may have counted more.
    let work = || child::wait_for(&mut launch).map(|status| (status, survivors(folder.path(), is_in_use)));
    let ended = follower.serve(|message, path| locked().answer(message, path), work);
    let (status, survivors) = ended.with_context(|| match &launcher {
        Some(launcher) => format!("cannot run the copy at {} (TMPDIR chooses its folder)", launcher.display()),
        None => format!("cannot run {}", path.display()),
    })?;

    let mut modules = modules.into_inner().expect("no panic is caught");
    let stages = Vec::from_iter(mem::take(&mut modules.stages).into_values());
    let mut paths = places::written_in(folder.path()).unwrap_or_default();
    paths.extend(stages.iter().flat_map(Stage::profiles_beside_copy));
    let findings = modules.finish(&paths);
    let inputs = gather(&findings, program, &paths, survivors.is_some());
    if let Some(survivors) = survivors {
        let (survivors, folder) = (processes::listed(&survivors), folder.keep());
        terminal::note(format_args!(
            "note: the program left {survivors} running, so {0} is kept. For later counts, run `bolt-web-cli report {1} {0}`",
            folder.display(),
            program.name(),
        ));
        stages.into_iter().for_each(Stage::keep);
        cache.keep();
    } else {
        for made in stages.into_iter().filter_map(Stage::close) {
            terminal::note(format_args!(
                "note: a file that a program made beside itself is kept at {}",
                made.display()
            ));
        }
    }
    Ok((status, findings, inputs))
}

/// If the command has left processes that count, or could start a copy again: those of them that can be seen.
///
/// Becoming their parent or handing them a pipe would tell us more, but they would notice either.
fn survivors(folder: &Path, is_in_use: impl Fn() -> bool) -> Option<Vec<u32>> {
    let look = || {
        let seen = processes::that_know(folder);
        // A process may have handed over to a child, or been within `exec`, as the list was read.
        let seen = if seen.is_empty() { processes::that_know(folder) } else { seen };
        (!seen.is_empty() || is_in_use()).then_some(seen)
    };
    GRACE.into_iter().try_fold(look()?, |_, pause| {
        thread::sleep(Duration::from_millis(pause));
        look()
    })
}

/// Opens the profiles, so that they can be read once their folder is gone.
fn gather(findings: &Findings, program: &Input, profiles: &[PathBuf], is_running: bool) -> Result<Inputs> {
    let mut inputs = Inputs::default();
    inputs.workspace.is_running = is_running;
    for module in &findings.counted {
        if cache::stamp(module.metadata()) == cache::stamp(program.metadata()) {
            inputs.add_main(program.clone())?;
        } else {
            inputs.add_module(module.clone())?;
        }
    }
    for (path, reason) in &findings.not_counted {
        inputs.workspace.add_uncounted(&path.to_string_lossy(), reason);
    }
    profiles.iter().try_for_each(|path| inputs.add_open_profile(Input::open(path)?))?;
    Ok(inputs)
}

/// A failure to keep the profile does not cost the report.
fn write_outputs(
    inputs: Inputs,
    kept: &Option<PathBuf>,
    report: &report::Options,
    modules: &ModuleChoice,
) -> Result<()> {
    let keep = |out: &PathBuf| {
        ensure!(!inputs.workspace.modules().is_empty(), "nothing was counted, so there is no profile to keep");
        files::refuse_to_overwrite(out, &inputs.paths)?;
        let bytes = inputs::showing_progress(|reading| inputs.workspace.merge(reading))?.bytes;
        files::write(out, |file| file.write_all(&bytes))
    };
    let written = kept.as_ref().map_or(Ok(()), keep);
    // The program may have made links, or the file system may ignore case.
    refuse_one_output_for_both(kept, report)?;
    let print = |contents: report::Contents<'_>| Ok(contents(&mut io::BufWriter::new(io::stderr()))?);
    // The choice has been made, and its mistakes reported. Any pattern keeps a format from taking the program alone.
    let all_counted =
        ModuleChoice { modules: Vec::from_iter(modules.modules.first().map(|_| "*".into())), ..Default::default() };
    written.and(match inputs.workspace.modules().is_empty() {
        true => report.report_uncounted(&inputs.workspace.not_counted(&ReportScope::default()), print),
        false => report.report(inputs, &all_counted, print),
    })
}
