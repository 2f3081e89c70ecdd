use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use bolt_web_core::profile::{ProfileError, Sum};
use clap::Args;

use crate::files::{self, Input};
use crate::progress::Progress;
use crate::{profiles, terminal};

/// Add up many profiles of one program into one
#[derive(Args)]
#[command(after_help = "Example:\n  bolt-web-cli merge hosts/*/server.*.bwprof -o fleet.bwprof")]
pub struct Arguments {
    /// Profiles, or folders of them
    #[arg(required = true, value_name = "PROFILE")]
    profiles: Vec<PathBuf>,
    /// Where to write the sum
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let files = profiles::find(&arguments.profiles, None)?;
    files::refuse_to_overwrite(&arguments.output, &files)?;
    let (mut sum, progress) = (Sum::default(), Progress::default());
    for (done, file) in (0..).zip(&files) {
        progress.update("Merging", done, files.len() as u64);
        profiles::add(&mut sum, Input::open(file)?)?;
        ensure!(!sum.has_traces(), "{}: {}", file.display(), ProfileError::Trace);
        for warning in sum.take_doubts().warnings(|address| format!("the function at {address:#x}")) {
            terminal::note(format_args!("warning: {}: {warning}", file.display()));
        }
    }
    let bytes = sum.to_bytes().context("cannot merge")?;
    files::write(&arguments.output, |out| out.write_all(&bytes))?;
    Ok(ExitCode::SUCCESS)
}
