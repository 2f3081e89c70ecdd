use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use bolt_web_core::profile;
use clap::Args;

use crate::files::{self, Input};
use crate::profiles::{self, Profiles};
use crate::terminal;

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
    let (profiles, out) = (Profiles::new(profiles::find(&arguments.profiles, None)?), &arguments.output);
    // An earlier sum may give way to one that holds all its runs. Programs may be counting in any other profile.
    let earlier = profiles.paths.iter().position(|path| files::same_file(path, out));
    if earlier.is_some() && !(files::is_replaced(out) && profile::is_sum(&Input::open(out)?)) {
        files::refuse_to_overwrite(out, &profiles.paths)?;
    }
    let gathered = profiles.gather(None)?;
    ensure!(
        earlier.is_none_or(|earlier| !gathered.anonymous.contains(&earlier)),
        "the output would replace the input {}, whose runs of version 1 might count twice; choose another name",
        out.display()
    );
    let name = |address| format!("the function at {address:#x}");
    for (&file, doubts) in &gathered.counted {
        for warning in doubts.warnings(name) {
            terminal::note(format_args!("warning: {}: {warning}", profiles.paths[file].display()));
        }
    }
    gathered.sum.doubts().twins_warning().iter().for_each(|warning| terminal::note(format_args!("warning: {warning}")));
    let bytes = gathered.to_bytes(&profiles).context("cannot merge")?;
    files::write(out, |out| out.write_all(&bytes))?;
    Ok(ExitCode::SUCCESS)
}
