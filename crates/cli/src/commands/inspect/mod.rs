use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use bolt_web_core::Hex;
use bolt_web_core::workbench::{
    CallGraphForm, CodeFunction, Layout, LlvmSections, LocateRequest, Location, LocationKind, Step, StepPhase, Summary,
    SymbolQuery, SymbolRow, Workbench,
};
use clap::Args;
use serde::Serialize;
use serde_json::json;

use crate::files::Input;
use crate::members::Subject;
use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::terminal::{self, grouped, safe};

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
                Answer::Locations { locations } => write_locations(out, locations),
                Answer::Inspection(inspection) => write_inspection(out, &member.title, inspection),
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

fn or_blank(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

/// Writes a titled table with one row for each item, or nothing if there is none.
fn write_part<Item, const N: usize>(
    out: &mut dyn Write,
    title: &str,
    columns: [crate::table::Column; N],
    items: &[Item],
    add_row: impl Fn(&mut Table<N>, &Item),
) -> io::Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    let mut table = Table::new(columns);
    items.iter().for_each(|item| add_row(&mut table, item));
    writeln!(out, "{title}")?;
    table.write(out)?;
    writeln!(out)
}

fn write_locations(out: &mut dyn Write, locations: &[Location]) -> io::Result<()> {
    let columns = ["read as", "address", "offset", "segment", "section", "symbol", "load base", "at run time"];
    let mut table = Table::new(columns.map(Left));
    for Location { kind, spot, segment, load_base, run_time_address } in locations {
        let kind = match kind {
            LocationKind::Address => "address",
            LocationKind::Offset => "offset",
            LocationKind::RunTimeAddress => "run-time address",
            LocationKind::Symbol => "symbol",
            LocationKind::Mapping => "mapping",
        };
        let symbol = or_blank(&spot.symbol.as_ref().and(Some(&spot.label)));
        let [address, offset, base, live] =
            [&spot.address, &spot.file_offset, load_base, run_time_address].map(or_blank);
        table.row([&kind, &address, &offset, &or_blank(segment), &or_blank(&spot.section), &symbol, &base, &live]);
    }
    table.write(out)
}

fn write_inspection(out: &mut dyn Write, title: &str, inspection: &Inspection) -> io::Result<()> {
    let Inspection { summary, layout, steps, llvm, symbols, functions } = inspection;
    write_summary(out, title, summary)?;
    write_layout(out, layout)?;
    write_part(out, "Dynamic table", ["tag", "value", ""].map(Left), &summary.dynamic, |table, row| {
        table.row([&row.tag, &row.value, &or_blank(&row.meaning)]);
    })?;
    let columns = [Left("name"), Left("encoding"), Right("entries"), Right("bytes")];
    write_part(out, "Relocation tables", columns, &summary.tables, |table, row| {
        table.row([&row.name, &row.encoding, &grouped(row.count as u64), &grouped(row.size.into())]);
    })?;
    write_part(out, "Notes", [Left("owner"), Left("type"), Right("bytes")], &summary.notes, |table, note| {
        table.row([&note.owner, &note.kind, &note.size]);
    })?;
    for (title, phase) in [("Start-up, in order", StepPhase::Startup), ("Shutdown, in order", StepPhase::Shutdown)] {
        let steps: Vec<&Step> = steps.iter().filter(|step| step.phase == phase).collect();
        write_part(out, title, ["step", "slot", "function", ""].map(Left), &steps, |table, step| {
            let kind = step.index.map_or(step.kind.to_owned(), |index| format!("{}[{index}]", step.kind));
            let remark = step.ignored.or(step.is_hook.then_some("added by bolt-web"));
            table.row([&kind, &or_blank(&step.slot), &step.label, &or_blank(&remark)]);
        })?;
    }
    write_llvm_sections(out, llvm)?;
    write_functions(out, functions.as_deref().unwrap_or_default())?;
    write_symbols(out, symbols.as_deref().unwrap_or_default())
}

fn write_functions(out: &mut dyn Write, functions: &[CodeFunction]) -> io::Result<()> {
    let columns = [Right("id"), Right("at"), Right("size"), Left("name"), Left("")];
    write_part(out, "Functions", columns, functions, |table, function| {
        let remark = or_blank(&function.skipped.as_ref().map(|reason| format!("stays: {reason}")));
        table.row([&or_blank(&function.id), &function.position, &function.size, &function.name, &remark]);
    })
}

fn write_symbols(out: &mut dyn Write, symbols: &[SymbolRow]) -> io::Result<()> {
    let columns = [
        Left("table"),
        Right("#"),
        Right("value"),
        Right("size"),
        Left("type"),
        Left("binding"),
        Left("section"),
        Left("name"),
    ];
    write_part(out, "Symbols", columns, symbols, |table, row| {
        let section = if row.defined {
            or_blank(&row.spot.as_ref().and_then(|spot| spot.section.as_ref()))
        } else {
            "(undefined)".into()
        };
        let name = versioned(row.demangled.as_ref().unwrap_or(&row.name), &row.version);
        let source = if row.dynamic { ".dynsym" } else { ".symtab" };
        table.row([&source, &row.index, &row.value, &row.size, &row.kind, &row.binding, &section, &name]);
    })
}

pub fn versioned(name: &str, version: &Option<String>) -> String {
    version.as_ref().map_or(name.to_owned(), |version| format!("{name}@{version}"))
}

fn write_summary(out: &mut dyn Write, title: &str, summary: &Summary) -> io::Result<()> {
    let order = if summary.big_endian { "big" } else { "little" };
    let symbols = match (summary.stripped, summary.has_debug_info) {
        (true, _) => "stripped".to_owned(),
        (false, debug) => grouped(summary.symbol_count as u64) + if debug { ", with debug information" } else { "" },
    };
    let facts = [
        ("machine", format!("{}, {}-bit, {order}-endian", summary.machine, summary.bits)),
        ("size", format!("{} bytes", grouped(summary.size as u64))),
        ("appended", or_blank(&(summary.appended > 0).then(|| format!("{} bytes", grouped(summary.appended as u64))))),
        ("entry", or_blank(&summary.entry)),
        ("interpreter", or_blank(&summary.interpreter)),
        ("soname", or_blank(&summary.soname)),
        ("needs", summary.needed.join(", ")),
        ("build id", or_blank(&summary.build_id)),
        ("symbols", symbols),
        ("relocations", grouped(summary.relocation_count as u64)),
    ];
    let facts: Vec<_> = facts.into_iter().filter(|(_, value)| !value.is_empty()).collect();
    let origin = if summary.rewritten { ", rewritten by bolt-web" } else { "" };
    let title = format!("{}: {}{origin}", safe(title), summary.description);
    write_part(out, &title, [Left(""); 2], &facts, |table, (name, value)| table.row([name, value]))
}

fn write_layout(out: &mut dyn Write, layout: &Layout) -> io::Result<()> {
    let columns = [
        Right("#"),
        Left("type"),
        Left("flags"),
        Right("offset"),
        Right("in file"),
        Right("address"),
        Right("in memory"),
        Right("align"),
    ];
    write_part(out, "Segments", columns, &layout.segments, |table, row| {
        let [in_file, in_memory, align] = [row.file_size, row.memory_size, row.align].map(Hex);
        table.row([&row.index, &row.kind, &row.flags, &row.offset, &in_file, &row.address, &in_memory, &align]);
    })?;
    let columns = [
        Right("#"),
        Left("name"),
        Left("type"),
        Left("flags"),
        Right("offset"),
        Right("address"),
        Right("size"),
        Right("segment"),
    ];
    write_part(out, "Sections", columns, &layout.sections, |table, row| {
        let size = Hex(row.file_size.max(row.memory_size));
        table.row([
            &row.index,
            &row.name,
            &row.kind,
            &row.flags,
            &row.offset,
            &or_blank(&row.address),
            &size,
            &or_blank(&row.segment),
        ]);
    })
}

fn write_llvm_sections(out: &mut dyn Write, llvm: &LlvmSections) -> io::Result<()> {
    let titled = |title: &str, problem: Option<&str>| {
        problem.map_or(title.to_owned(), |problem| format!("{title} (invalid: {problem})"))
    };
    if let Some(graph) = &llvm.call_graph {
        let title = match graph.form {
            CallGraphForm::Relocations => "Call-graph profile",
            CallGraphForm::SymbolIndices => "Call-graph profile, in the old form",
        };
        write_part(
            out,
            &titled(title, graph.problem),
            [Right("weight"), Left("caller"), Left("callee")],
            &graph.edges,
            |table, edge| {
                table.row([&grouped(edge.weight), &edge.caller, &edge.callee]);
            },
        )?;
    }
    if let Some(significance) = &llvm.address_significance {
        let title = titled("Address-significant symbols", significance.problem);
        write_part(out, &title, [Left("")], &significance.symbols, |table, name| table.row([name]))?;
    }
    let columns = [Right("id"), Right("address"), Right("function"), Left("kind"), Left("name")];
    write_part(out, "XRay sleds", columns, &llvm.xray, |table, sled| {
        table.row([&sled.id, &sled.address, &sled.function, &sled.kind, &or_blank(&sled.name)]);
    })
}
