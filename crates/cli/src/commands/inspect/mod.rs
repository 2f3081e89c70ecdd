mod text;

use std::process::ExitCode;

use anyhow::{Context, Result};
use bolt_web_core::Hex;
use bolt_web_core::workbench::{
    CodeFunction, Layout, LlvmSections, LocateRequest, Location, Step, Summary, SymbolQuery, SymbolRow, Workbench,
};
use clap::Args;
use serde::Serialize;
use serde_json::json;

use crate::files::Input;
use crate::members::Subject;
use crate::terminal;

/// Show what a file is, how it is laid out, and what runs at start-up and shutdown
#[derive(Args)]
#[command(after_help = "Examples:\n  bolt-web-cli inspect /bin/ls\n  bolt-web-cli inspect /bin/ls --locate 0x61d0")]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// List the symbols too
    #[arg(long)]
    symbols: bool,
    /// List the functions too, with their trace ids, and why any would not be instrumented
    #[arg(long)]
    functions: bool,
    /// Only say where this is: a hex address or offset, a symbol, or a line of /proc/PID/maps
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["symbols", "functions"])]
    locate: Option<String>,
    /// With --locate, also read a number as an address in a process that has the file at this base
    #[arg(long, value_name = "0xADDRESS", requires = "locate")]
    load_base: Option<Hex>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Answer {
    Locations { locations: Vec<Location> },
    Inspection(Box<Inspection>),
}

#[derive(Serialize)]
struct Inspection {
    #[serde(flatten)]
    summary: Summary,
    #[serde(flatten)]
    layout: Layout,
    steps: Vec<Step>,
    #[serde(flatten)]
    llvm: LlvmSections,
    #[serde(skip_serializing_if = "Option::is_none")]
    symbols: Option<Vec<SymbolRow>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    functions: Option<Vec<CodeFunction>>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let input = Input::open(&arguments.subject.file)?;
    let members = arguments.subject.members(&input)?;
    let mut answers = Vec::new();
    for member in &members {
        answers.push(member.tag(answer(&member.open()?, &arguments).with_context(|| member.title.clone())?));
    }
    match &answers[..] {
        [only] if arguments.json && (only.member.is_none() || arguments.subject.member.is_some()) => {
            terminal::print_json(only)
        }
        _ if arguments.json => terminal::print_json(&json!({ "members": answers })),
        _ => terminal::print(|out| {
            members.iter().zip(&answers).try_for_each(|(member, answer)| match &answer.value {
                Answer::Locations { locations } => text::write_locations(out, locations),
                Answer::Inspection(inspection) => text::write_inspection(out, &member.title, inspection),
            })
        }),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn answer(bench: &Workbench<'_>, arguments: &Arguments) -> Result<Answer> {
    if let Some(text) = arguments.locate.clone() {
        return Ok(Answer::Locations {
            locations: bench.locate(&LocateRequest { text, load_base: arguments.load_base })?,
        });
    }
    Ok(Answer::Inspection(Box::new(Inspection {
        summary: bench.summary(),
        layout: bench.layout(),
        steps: bench.steps(),
        llvm: bench.llvm_sections(),
        symbols: arguments.symbols.then(|| bench.all_symbols(&SymbolQuery::default())),
        functions: arguments.functions.then(|| bench.all_functions()),
    })))
}
