use std::process::ExitCode;

use anyhow::{Context, Result};
use bolt_web_core::workbench::{Finding, Severity, check};
use clap::Args;
use serde_json::json;

use crate::files::Input;
use crate::members::Subject;
use crate::terminal::{self, grouped, safe};

/// Find what would break a loader, a linker or an unwinder
#[derive(Args)]
#[command(after_help = "Exits with 1 if it finds an error.\n\nExample:\n  bolt-web-cli check /bin/ls")]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let input = Input::open(&arguments.subject.file)?;
    let members = arguments.subject.members(&input)?;
    let mut findings = Vec::new();
    for member in &members {
        findings.extend(
            check(member.bytes).with_context(|| member.title.clone())?.into_iter().map(|finding| (member, finding)),
        );
    }
    let errors = findings.iter().filter(|(_, finding)| finding.severity == Severity::Error).count();
    let printed = if arguments.json {
        let findings: Vec<_> = findings.iter().map(|(member, finding)| member.tag(finding)).collect();
        terminal::print_json(&json!({ "errors": errors, "findings": findings }))
    } else {
        terminal::print(|out| {
            for (member, finding) in &findings {
                writeln!(out, "{}: {}", safe(&member.title), safe(&line(finding)))?;
            }
            if errors == 0 { writeln!(out, "{}: no errors", safe(&input.name())) } else { Ok(()) }
        })
    };
    match printed {
        Err(error) if !terminal::is_closed_pipe(&error) => Err(error),
        // The verdict stands, however little of it was read.
        _ => Ok(if errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
    }
}

fn line(Finding { severity, code, message, count, .. }: &Finding) -> String {
    let severity = match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "note",
    };
    let others = if *count > 1 { format!(" (and {} more)", grouped(count - 1)) } else { String::new() };
    format!("{severity}: {message}{others} [{code}]")
}
