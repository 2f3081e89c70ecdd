//! The subcommands, one to a file.

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

mod check;
mod completions;
mod inspect;
mod instrument;
mod merge;
mod optimize;
mod patch;
mod relocs;
mod report;
mod run;

#[derive(Subcommand)]
pub enum Command {
    Run(run::Arguments),
    Instrument(instrument::Arguments),
    Report(report::Arguments),
    Merge(merge::Arguments),
    Optimize(optimize::Arguments),
    Inspect(inspect::Arguments),
    Relocs(relocs::Arguments),
    Check(check::Arguments),
    Patch(patch::Arguments),
    Completions(completions::Arguments),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Run(arguments) => run::run(arguments),
            Self::Instrument(arguments) => instrument::run(arguments),
            Self::Report(arguments) => report::run(arguments),
            Self::Merge(arguments) => merge::run(arguments),
            Self::Optimize(arguments) => optimize::run(arguments),
            Self::Inspect(arguments) => inspect::run(arguments),
            Self::Relocs(arguments) => relocs::run(arguments),
            Self::Check(arguments) => check::run(arguments),
            Self::Patch(arguments) => patch::run(arguments),
            Self::Completions(arguments) => completions::run(arguments),
        }
    }
}
