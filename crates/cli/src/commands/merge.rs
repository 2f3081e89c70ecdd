use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use bolt_web_core::profile::{self, ProfileSide};
use clap::Args;

use crate::files::{self, Input};
use crate::inputs::{self, Baseline, Inputs};
use crate::terminal;

/// Add up many profiles into one file
#[derive(Args)]
#[command(after_help = "Examples:
  bolt-web-cli merge hosts/*/server.*.bwprof -o fleet.bwprof
  bolt-web-cli merge profiles --baseline warm.bwprof -o steady.bwprof")]
pub struct Arguments {
    /// Profiles, or folders of them, which may hold those of several modules
    #[arg(required = true, value_name = "PROFILE")]
    profiles: Vec<PathBuf>,
    /// Where to write the sum
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    baseline: Baseline,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let (mut inputs, out) = (Inputs::default(), &arguments.output);
    inputs.add_profiles(&arguments.profiles, ProfileSide::Current)?;
    arguments.baseline.add_to(&mut inputs)?;
    files::refuse_to_overwrite(out, arguments.baseline.paths())?;
    // An earlier sum may give way to one that holds all its runs. Programs may be counting in any other profile.
    let earlier = inputs.profiles.iter().find(|path| files::same_file(path, out));
    let holds_all = arguments.baseline.paths().is_empty();
    if !(earlier.is_some() && holds_all && files::is_replaced(out) && profile::is_sum(&Input::open(out)?)) {
        files::refuse_to_overwrite(out, &inputs.paths)?;
    }
    let merged = inputs::showing_progress(|reading| inputs.workspace.merge(reading))?;
    ensure!(
        earlier.is_none_or(|earlier| !merged.anonymous.contains(&earlier.display().to_string())),
        "the output would replace the input {}, whose runs of version 1 might count twice; choose another name",
        out.display()
    );
    merged.warnings.iter().for_each(|warning| terminal::note(format_args!("warning: {warning}")));
    files::write(out, |out| out.write_all(&merged.bytes))?;
    Ok(ExitCode::SUCCESS)
}
