mod child;
mod stage;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use stage::Stage;

use super::{instrument, report};
use crate::files::{self, Input};
use crate::inputs::{self, Inputs, places};
use crate::{processes, terminal};

const DEFAULT_PATH: &str = "/bin:/usr/bin";
const SETUID_OR_SETGID: u32 = 0o6000;

/// Instrument a program, run it, and report on stderr what ran
#[derive(Args)]
#[command(after_help = "\
Examples:
  bolt-web-cli run -- ls -l
  bolt-web-cli run --format lcov -o tool.info -- ./tool input")]
pub struct Arguments {
    #[command(flatten)]
    choices: instrument::Choices,
    #[command(flatten)]
    report: report::Options,
    /// Keep the profile, in this file
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// The program, found on the PATH as a shell would, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(Arguments { choices, report, profile, command }: Arguments) -> Result<ExitCode> {
    report.check_destination(true)?;
    let program = open_program(&command[0])?;
    // Better now than after a long run.
    for out in report.output.iter().chain(&profile) {
        files::refuse_to_overwrite(out, [program.path()])?;
        files::check_output(out)?;
    }
    refuse_one_output_for_both(&profile, &report)?;
    let instrumented = choices.instrument(&program)?.file.bytes;
    let stage = Stage::new(program.path()).context("cannot make a temporary folder")?;
    stage.install(&program, &instrumented)?;
    drop(instrumented);

    let mut launch = Command::new(&stage.launcher);
    launch.arg0(&command[0]).args(&command[1..]).env("BOLT_WEB_PROFILE_DIR", &stage.profiles);
    let status = child::wait_for(&mut launch).with_context(|| {
        format!(
            "cannot run the copy of {} in {} (TMPDIR chooses that folder)",
            program.name(),
            env::temp_dir().display()
        )
    })?;

    let failure = collect(stage, &program).and_then(|inputs| write_outputs(inputs, &profile, &report)).err();
    // The program's own failure matters more than ours.
    match failure {
        Some(error) if status.success() => return Err(error),
        Some(error) => terminal::note(format_args!("error: {error:#}")),
        None => {}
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

/// Takes the profiles, and is done with the stage before any long work, so that no signal can leave it behind.
fn collect(stage: Stage, program: &Input) -> Result<Inputs> {
    // First, as a process that ends after its counts were read may have counted more.
    let survivors = stage.survivors();
    let paths = places::written_in(&stage.profiles).unwrap_or_default().into_iter().chain(stage.profiles_beside_copy());
    let mut inputs = Inputs::default();
    inputs.workspace.is_running = survivors.is_some();
    let taken = inputs
        .add_main(program.clone())
        .and_then(|_| { paths }.try_for_each(|path| inputs.add_open_profile(Input::open(&path)?)));
    if let Some(survivors) = survivors {
        let folder = stage.profiles.clone();
        terminal::note(format_args!(
            "note: the program left {} running, so {} is kept. For later counts, run `bolt-web-cli report {} {}`",
            processes::listed(&survivors),
            stage.keep().display(),
            program.name(),
            folder.display()
        ));
    } else if let Some(made) = stage.close() {
        terminal::note(format_args!("note: a file that the program made beside itself is kept at {}", made.display()));
    }
    taken.map(|()| inputs)
}

/// A failure to keep the profile does not cost the report.
fn write_outputs(inputs: Inputs, kept: &Option<PathBuf>, report: &report::Options) -> Result<()> {
    let keep = |out: &PathBuf| {
        let bytes = inputs::showing_progress(|reading| inputs.workspace.merge(reading))?.bytes;
        files::write(out, |file| file.write_all(&bytes))
    };
    let written = kept.as_ref().map_or(Ok(()), keep);
    // The program may have made links, or the file system may ignore case.
    refuse_one_output_for_both(kept, report)?;
    let print = |contents: report::Contents<'_>| Ok(contents(&mut io::BufWriter::new(io::stderr()))?);
    written.and(report.report(inputs, &Default::default(), print))
}

fn open_program(name: &OsStr) -> Result<Input> {
    let mode =
        |path: &Path| fs::metadata(path).ok().filter(fs::Metadata::is_file).map_or(0, |metadata| metadata.mode());
    let is_executable = |path: &PathBuf| mode(path) & 0o111 != 0;
    let path = if name.as_bytes().contains(&b'/') {
        PathBuf::from(name)
    } else {
        let folders = env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
        let found = env::split_paths(&folders).map(|folder| folder.join(name)).find(is_executable);
        found.with_context(|| format!("{} is not on the PATH", name.display()))?
    };
    let program = Input::open(&path)?;
    if let Some(line) = program.strip_prefix(b"#!").and_then(|rest| rest.split(|&byte| byte == b'\n').next()) {
        let line = String::from_utf8_lossy(&line[..line.len().min(256)]);
        let interpreter = line.trim().trim_start_matches("/usr/bin/env ").trim_start_matches("-S ");
        bail!("{0} is a script: profile its interpreter, with `run -- {interpreter} {0}`", program.name());
    }
    ensure!(is_executable(&path), "{} is not executable", program.name());
    if mode(&path) & SETUID_OR_SETGID != 0 {
        terminal::note(format_args!("warning: the copy of {} runs without setuid or setgid", program.name()));
    }
    Ok(program)
}
