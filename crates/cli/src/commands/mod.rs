//! The subcommands, one to a file.

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

mod completions;
mod merge;
mod report;

#[derive(Subcommand)]
pub enum Command {
    Report(report::Arguments),
    Merge(merge::Arguments),
    Completions(completions::Arguments),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Report(arguments) => report::run(arguments),
            Self::Merge(arguments) => merge::run(arguments),
            Self::Completions(arguments) => completions::run(arguments),
        }
    }
}
