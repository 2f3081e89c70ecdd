//! Inspects, edits, instruments and optimises Linux ELF files.

mod commands;
mod debug_files;
pub mod files;
mod members;
pub mod profiles;
pub mod progress;
pub mod table;
pub mod terminal;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::Parser;

/// Inspects, edits, instruments and optimises Linux ELF files, with no rebuild or relink
#[derive(Parser)]
#[command(name = "bolt-web-cli", bin_name = "bolt-web-cli", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

const AFTER_HELP: &str = "\
Example:
  bolt-web-cli run -- ls -l

Exit status:
  0 done; 1 refused, or `check` found an error; 2 wrong usage";

pub fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(status) => status,
        // Whoever reads our output, such as `head`, has seen enough.
        Err(error) if error.chain().any(is_closed_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn is_closed_pipe(error: &(dyn std::error::Error + 'static)) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_has_an_example() {
        let cli = super::Cli::command();
        for command in cli.get_subcommands() {
            let example = format!("bolt-web-cli {} ", command.get_name());
            assert!(command.get_after_help().is_some_and(|help| help.to_string().contains(&example)), "{example}");
        }
        cli.debug_assert();
    }
}
