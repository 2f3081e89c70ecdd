//! The subcommands, one to a file.

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

mod completions;

#[derive(Subcommand)]
pub enum Command {
    Completions(completions::Arguments),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Completions(arguments) => completions::run(arguments),
        }
    }
}
