pub mod code;
mod text;

use std::fs;
use std::process::ExitCode;

use anyhow::Result;
use bolt_web_core::Hex;
use bolt_web_core::workbench::{
    CodeFunction, Disassembly, Layout, LlvmSections, LocateRequest, Location, References, Step, Summary, SymbolQuery,
    SymbolRow, Workbench,
};
use clap::{ArgGroup, Args};
use serde::Serialize;
use serde_json::json;

use crate::debug_files::DebugOptions;
use crate::files::Input;
use crate::members::Subject;
use crate::terminal;

/// Show what a file is, how it is laid out, and what runs at start-up and shutdown
#[derive(Args)]
#[command(after_help = "\
Examples:
  bolt-web-cli inspect /bin/ls
  bolt-web-cli inspect /bin/ls --locate 0x61d0
  bolt-web-cli inspect /bin/ls --references getenv
  bolt-web-cli inspect server --disassemble main")]
#[command(group = ArgGroup::new("question").conflicts_with_all(["symbols", "functions"]))]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// List the symbols too
    #[arg(long)]
    symbols: bool,
    /// List the functions too, with their trace ids, and why any would not be instrumented
    #[arg(long)]
    functions: bool,
    /// Only say where this is: a hex address or offset, a symbol, or lines of /proc/PID/maps
    #[arg(long, value_name = "TEXT", group = "question")]
    locate: Option<String>,
    /// Only list the instructions of this function: a name or a hex address
    #[arg(long, value_name = "FUNCTION", group = "question")]
    disassemble: Option<String>,
    /// Only list what uses this: a function, variable or import, a hex address, or part of a string
    #[arg(long, value_name = "TEXT", group = "question", allow_hyphen_values = true)]
    references: Option<String>,
    /// With --locate, also read a number as an address in a process that has the file at this base
    #[arg(long, value_name = "ADDRESS", requires = "locate", value_parser = address)]
    load_base: Option<Hex>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    debug: DebugOptions,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Answer {
    Locations { locations: Vec<Location> },
    Code { disassembly: Vec<Disassembly> },
    References(References),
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
    let name = fs::canonicalize(input.path()).ok().filter(|_| input.is_file());
    let name = name.and_then(|path| Some(path.file_name()?.to_string_lossy().into_owned()));
    let (mut titles, mut answers, mut refusal) = (Vec::new(), Vec::new(), None);
    let debug_file = arguments.debug.names_of(&input)?;
    for member in &members {
        let mut bench = member.open()?;
        bench.set_debug_file(debug_file.clone());
        match answer(&bench, &arguments, name.clone()) {
            Ok(answer) => {
                titles.push(&member.title);
                answers.push(member.tag(answer));
            }
            // Most members of a static library do not have a given name.
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    if let Some(error) = refusal.filter(|_| answers.is_empty()) {
        return Err(error.context(if let [only] = &members[..] { only.title.clone() } else { input.name() }));
    }
    match &answers[..] {
        [only] if arguments.json && (only.member.is_none() || arguments.subject.member.is_some()) => {
            terminal::print_json(only)
        }
        _ if arguments.json => terminal::print_json(&json!({ "members": answers })),
        _ => terminal::print(|out| {
            titles.iter().zip(&answers).try_for_each(|(title, answer)| {
                if members.len() > 1 && !matches!(answer.value, Answer::Inspection(_)) {
                    writeln!(out, "{}:", terminal::safe(title))?;
                }
                match &answer.value {
                    Answer::Locations { locations } => text::write_locations(out, locations),
                    Answer::Code { disassembly } => disassembly.iter().try_for_each(|it| code::write_listing(out, it)),
                    Answer::References(references) => code::write_references(out, references),
                    Answer::Inspection(inspection) => text::write_inspection(out, title, inspection),
                }
            })
        }),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn address(text: &str) -> Result<Hex, &'static str> {
    Hex::typed(text).ok_or("that is not a 64-bit hex number")
}

fn answer(bench: &Workbench<'_>, arguments: &Arguments, name: Option<String>) -> Result<Answer> {
    if let Some(text) = arguments.locate.clone() {
        let request = LocateRequest { text, load_base: arguments.load_base, name };
        return Ok(Answer::Locations { locations: bench.locate(&request)? });
    }
    if let Some(function) = &arguments.disassemble {
        return Ok(Answer::Code { disassembly: bench.disassemble_named(function)? });
    }
    if let Some(text) = &arguments.references {
        return Ok(Answer::References(bench.references(text, 0, usize::MAX)?));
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
