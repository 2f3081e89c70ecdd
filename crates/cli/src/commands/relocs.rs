use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use bolt_web_core::workbench::{
    NamedCount, RelocationColumn, RelocationFilter, RelocationQuery, RelocationRow, Workbench,
};
use clap::Args;

use crate::debug_files::DebugOptions;
use crate::files::Input;
use crate::members::{Member, Subject};
use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::terminal::{self, grouped, safe, versioned};

/// List a file's relocations, whatever their encoding
#[derive(Args)]
#[command(
    after_help = "Examples:\n  bolt-web-cli relocs /bin/ls --section .fini_array\n  bolt-web-cli relocs /bin/ls --symbol alloc --json"
)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// Only those of this type, such as R_X86_64_JUMP_SLOT
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,
    /// Only those that apply in this section
    #[arg(long, value_name = "NAME")]
    section: Option<String>,
    /// Only those that point into this section
    #[arg(long, value_name = "NAME")]
    target_section: Option<String>,
    /// Only those with this text in the name of their symbol or target, or with this hex number as offset or target
    #[arg(long, value_name = "TEXT")]
    symbol: Option<String>,
    /// The order of the rows
    #[arg(long, value_enum, default_value_t = RelocationColumn::File)]
    sort: RelocationColumn,
    /// Only count them, by type and by which section points into which
    #[arg(long)]
    summary: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    debug: DebugOptions,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let Arguments { subject, kind, section, target_section, symbol: text, sort, summary, json, debug } = arguments;
    let filter = RelocationFilter { kind, section, target_section, text, ..Default::default() };
    let query = RelocationQuery { filter, sort, descending: false };

    let input = Input::open(&subject.file)?;
    let members = subject.members(&input)?;
    let mut opened: Vec<_> = members.iter().map(|member| Ok((member, member.open()?))).collect::<Result<_>>()?;
    let debug_file = debug.names_of(&input)?;
    opened.iter_mut().for_each(|(_, bench)| bench.set_debug_file(debug_file.clone()));
    terminal::print(|out| match (json, summary) {
        (true, false) => {
            let rows =
                opened.iter().flat_map(|(member, bench)| bench.all_relocations(&query).map(|row| member.tag(row)));
            write_json_list(out, "relocations", rows)
        }
        (true, true) => {
            let overviews = opened.iter().map(|(member, bench)| member.tag(bench.relocation_overview(&query.filter)));
            write_json_list(out, "summaries", overviews)
        }
        (false, _) => opened.iter().try_for_each(|(member, bench)| write_text(out, member, bench, &query, summary)),
    })?;
    Ok(ExitCode::SUCCESS)
}

/// One item a line, written as it is made: there may be millions.
fn write_json_list(
    out: &mut dyn Write,
    key: &str,
    items: impl Iterator<Item = impl serde::Serialize>,
) -> io::Result<()> {
    let mut line = Vec::new();
    write!(out, "{{\"{key}\": [")?;
    for (index, item) in items.enumerate() {
        line.clear();
        line.extend_from_slice(if index == 0 { b"\n  " } else { b",\n  " });
        serde_json::to_writer(&mut line, &item)?;
        out.write_all(&line)?;
    }
    writeln!(out, "\n]}}")
}

fn write_text(
    out: &mut dyn Write,
    member: &Member<'_>,
    bench: &Workbench<'_>,
    query: &RelocationQuery,
    summary: bool,
) -> io::Result<()> {
    let overview = bench.relocation_overview(&query.filter);
    if member.name.is_some() {
        writeln!(out, "\n{}:", safe(&member.title))?;
    }
    if overview.total == 0 {
        return writeln!(
            out,
            "no relocations{}",
            if query.filter == RelocationFilter::default() { "" } else { " match" }
        );
    }
    if summary {
        let mut types = Table::new([Right("count"), Left("type")]);
        overview.types.iter().for_each(|row| types.row([&grouped(row.count.into()), &row.name]));
        let mut flows = Table::new([Right("count"), Left("from"), Left("to")]);
        overview.flows.iter().for_each(|flow| flows.row([&grouped(flow.count.into()), &flow.from, &flow.to]));
        return types.write(out).and_then(|()| writeln!(out)).and_then(|()| flows.write(out));
    }
    // The overview gives the columns' widths, so that rows need not be held back.
    let widest = |counts: &[NamedCount]| counts.iter().map(|row| row.name.len()).max().unwrap_or(0).clamp(7, 40);
    let (sections, types) = (widest(&overview.sections), widest(&overview.types));
    let mut write_row = |[section, offset, kind, addend, rest]: [&str; 5]| {
        let line = format!("{section:<sections$}  {offset:>10}  {kind:<types$}  {addend:>10}  {rest}");
        writeln!(out, "{}", safe(line.trim_end()))
    };
    write_row(["section", "offset", "type", "addend", "symbol -> target"])?;
    bench.all_relocations(query).try_for_each(|row| {
        let addend = row.addend.map(|addend| addend.to_string()).unwrap_or_default();
        write_row([&row.section, &row.offset.to_string(), &row.kind, &addend, &symbol_and_target(&row)])
    })
}

fn symbol_and_target(row: &RelocationRow) -> String {
    let name = row.demangled.as_ref().or(row.symbol.as_ref());
    let symbol = name.map(|name| versioned(name, &row.version)).unwrap_or_default();
    let Some(target) = row.target.as_ref().filter(|target| Some(&target.label) != name) else { return symbol };
    let arrow = match target.section.as_ref().filter(|_| target.symbol.is_none() && target.address.is_some()) {
        Some(section) => format!("-> {} in {section}", target.label),
        None => format!("-> {}", target.label),
    };
    if symbol.is_empty() { arrow } else { format!("{symbol} {arrow}") }
}
