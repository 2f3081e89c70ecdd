use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::{Cli, terminal};

/// Print a script that lets a shell complete commands and options
#[derive(Args)]
#[command(
    after_help = "Example:\n  bolt-web-cli completions bash > ~/.local/share/bash-completion/completions/bolt-web-cli"
)]
pub struct Arguments {
    shell: Shell,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Cli::command(), "bolt-web-cli", &mut script);
    terminal::print(|out| out.write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}
