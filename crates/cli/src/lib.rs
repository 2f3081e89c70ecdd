//! Inspects, edits, instruments and optimises Linux ELF files.

mod commands;
mod debug_files;
pub mod files;
mod inputs;
mod libraries;
mod loader_options;
mod members;
mod memory;
mod output;
mod processes;
pub mod progress;
mod signals;
pub mod table;
pub mod terminal;
pub mod tree;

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
    memory::share_one_libc_arena();
    match Cli::parse().command.run() {
        Ok(status) => status,
        // Whoever reads our output, such as `head`, has seen enough.
        Err(error) if terminal::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, ValueEnum};
    use clap_complete::Shell;

    #[test]
    fn every_shell_completes_every_command_and_option() {
        for &shell in Shell::value_variants() {
            let (cli, mut script) = (super::Cli::command(), Vec::new());
            clap_complete::generate(shell, &mut cli.clone(), "bolt-web-cli", &mut script);
            let script = String::from_utf8(script).unwrap();
            for command in cli.get_subcommands() {
                let options = command.get_arguments().filter_map(|argument| argument.get_long());
                options.chain([command.get_name()]).for_each(|word| assert!(script.contains(word), "{shell}: {word}"));
            }
        }
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        let cli = super::Cli::command();
        for command in cli.get_subcommands() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains(&format!("bolt-web-cli {} ", command.get_name())), "{}", command.get_name());
            for example in help.lines().filter(|line| line.starts_with("  bolt-web-cli ")) {
                let words = example.split_whitespace().take_while(|word| !word.starts_with(['>', '|']));
                cli.clone().try_get_matches_from(words).unwrap_or_else(|error| panic!("{example}: {error}"));
            }
        }
        cli.debug_assert();
    }
}
