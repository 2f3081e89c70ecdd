//! What `inspect` prints for people.

use std::io::{self, Write};

use bolt_web_core::Hex;
use bolt_web_core::workbench::{
    CallGraphForm, CodeFunction, Layout, LlvmSections, Location, LocationKind, Step, StepPhase, Summary, SymbolRow,
};

use super::Inspection;
use crate::table::Column::{self, Left, Right};
use crate::table::Table;
use crate::terminal::{grouped, safe, versioned};

fn or_blank(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

/// Writes a titled table with one row for each item, or nothing if there is none.
fn write_part<Item, const N: usize>(
    out: &mut dyn Write,
    title: &str,
    columns: [Column; N],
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

pub fn write_locations(out: &mut dyn Write, locations: &[Location]) -> io::Result<()> {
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
    table.write(out)?;
    if locations.len() > 1 && locations[0].kind == LocationKind::Mapping {
        writeln!(out, "Each of these fits. To settle it, give all the lines that name this file.")?;
    }
    Ok(())
}

pub fn write_inspection(out: &mut dyn Write, title: &str, inspection: &Inspection) -> io::Result<()> {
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
            let remark = remark.or(step.is_displaced.then_some("called by the hook above"));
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
        let name = crate::terminal::hinted(&function.name, &function.hint);
        table.row([&or_blank(&function.id), &function.position, &function.size, &name, &remark]);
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
        Left("visibility"),
        Left("section"),
        Left("name"),
    ];
    write_part(out, "Symbols", columns, symbols, |table, row| {
        let section = if row.defined { &row.section } else { "(undefined)" };
        let name = row.demangled.as_ref().unwrap_or(&row.name).clone() + if row.is_default_version { "@" } else { "" };
        let name = versioned(&name, &row.version);
        let source = if row.dynamic { ".dynsym" } else { ".symtab" };
        table.row([
            &source,
            &row.index,
            &row.value,
            &row.size,
            &row.kind,
            &row.binding,
            &row.visibility,
            &section,
            &name,
        ]);
    })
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
