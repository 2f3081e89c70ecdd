//! The report for people.

use std::io::{self, Write};

use bolt_web_core::profile::{
    CallRow, CallWay, Counted, FunctionQuery, FunctionRow, FunctionSet, Measure, ProfileSummary, Report,
    WorkspaceReport,
};

use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::terminal::{grouped, hinted, safe};

pub fn write(report: &WorkspaceReport, query: FunctionQuery, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    if let [only] = report.reports() {
        write_summary(&only.summary(), out)?;
        writeln!(out)?;
    }
    let searching = !query.text.is_empty();
    let set = if searching { FunctionSet::All } else { FunctionSet::Run };
    let (total, rows) = report.functions(&FunctionQuery { set, ..query }, 0, limit);
    if total == 0 {
        return writeln!(
            out,
            "{}",
            if searching { "No function has such a name." } else { "No counted function ran." }
        );
    }
    if report.measure() == Measure::Bytes {
        write_coverage(report, &rows, out)
    } else {
        write_functions(report, &rows, out)
    }?;
    write_rest(total - rows.len(), out)?;
    for (module, row) in rows.iter().filter(|_| searching) {
        let calls = module.calls(row.address).map_err(io::Error::other)?;
        let place = if report.reports().len() > 1 { format!(" in {}", module.module_name()) } else { String::new() };
        let name = safe(&(row.name.clone() + &place)).into_owned();
        write_calls(&format!("Callers of {name}"), &calls.callers, out)?;
        write_calls(&format!("Callees of {name}"), &calls.callees, out)?;
    }
    Ok(())
}

pub fn write_rest(rest: usize, out: &mut dyn Write) -> io::Result<()> {
    if rest > 0 { writeln!(out, "... and {} more (--all lists them)", grouped(rest as u64)) } else { Ok(()) }
}

/// Says how to get names, if most of the work was in functions that have none.
pub fn write_advice(report: &WorkspaceReport, out: &mut dyn Write) -> io::Result<()> {
    let Some(module) = report.unnamed_modules().first().map(|name| safe(name)) else { return Ok(()) };
    writeln!(out, "\n{}", advice_on_names(&module))
}

pub fn advice_on_names(module: &str) -> String {
    format!("For names, install the debug package of {module}, or add --debug-file FILE or --debuginfod.")
}

fn write_summary(summary: &ProfileSummary, out: &mut dyn Write) -> io::Result<()> {
    let [all, run, unknown] =
        [summary.functions, summary.functions_run, summary.functions_unknown].map(|n| grouped(n as u64));
    let unknown = if summary.functions_unknown > 0 { format!(", {unknown} not counted") } else { String::new() };
    let mut facts = Table::new([Left(""), Left("")]);
    facts.row([&"Runs", &runs(summary)]);
    facts.row([&"Functions", &format!("{run} of {all} ran{unknown}")]);
    if !summary.is_coverage {
        facts.row([&"Calls", &number(summary.calls)]);
    }
    if summary.has_blocks && !summary.is_coverage {
        facts.row([&"Instructions", &number(summary.instructions)]);
    }
    if summary.has_blocks {
        let share = percent(summary.bytes_run, summary.bytes_run + summary.bytes_not_run);
        facts.row([&"Coverage", &format!("{share} of the counted code's bytes ran")]);
    }
    facts.write(out)
}

fn write_functions(report: &WorkspaceReport, rows: &[(&Report, FunctionRow)], out: &mut dyn Write) -> io::Result<()> {
    let has_blocks = report.measure() == Measure::Instructions;
    let total = report.shares().iter().map(|share| share.amount.value).fold(0, u64::saturating_add);
    let titles = if has_blocks { ["Instructions", "Calls"] } else { ["Calls", ""] };
    let [amount, share, calls, covered, address] = [titles[0], "Share", titles[1], "Covered", "Address"].map(Right);
    let mut table = Table::new([amount, share, calls, covered, address, Left("Module"), Left("Function")])
        .showing("", false)
        .showing("Covered", has_blocks)
        .showing("Module", report.reports().len() > 1);
    for (module, row) in rows {
        let amount = if has_blocks { row.instructions } else { row.calls };
        let share = percent(amount.value, if amount.exact || amount.value > 0 { total } else { 0 });
        let covered = percent(row.bytes_run, row.bytes_run + row.bytes_not_run);
        table.row([
            &number(amount),
            &share,
            &number(row.calls),
            &covered,
            &row.address,
            &module.module_name(),
            &hinted(&row.name, &row.hint),
        ]);
    }
    table.write(out)
}

fn write_coverage(report: &WorkspaceReport, rows: &[(&Report, FunctionRow)], out: &mut dyn Write) -> io::Result<()> {
    let [run, not_run, covered, address] = ["Bytes run", "Not run", "Covered", "Address"].map(Right);
    let mut table = Table::new([run, not_run, covered, address, Left("Module"), Left("Function")])
        .showing("Module", report.reports().len() > 1);
    for (module, row) in rows {
        let known = row.bytes_run + row.bytes_not_run;
        let [run, not_run] =
            [row.bytes_run, row.bytes_not_run].map(|it| if known > 0 { grouped(it) } else { "?".into() });
        let (covered, name) = (percent(row.bytes_run, known), hinted(&row.name, &row.hint));
        table.row([&run, &not_run, &covered, &row.address, &module.module_name(), &name]);
    }
    table.write(out)
}

fn write_calls(title: &str, rows: &[CallRow], out: &mut dyn Write) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n{title}")?;
    let mut table = Table::new([Left(""), Right(""), Left(""), Left("")]);
    for row in rows {
        let way = match row.way {
            CallWay::Direct | CallWay::Outside => "",
            CallWay::Tail => "(tail call)",
            CallWay::Indirect => "(indirect)",
        };
        let place = row.party.module.as_ref().map(|module| format!(" in {module}")).unwrap_or_default();
        table.row([&"", &number(row.count), &(row.party.name.clone() + &place), &way]);
    }
    table.write(out)
}

pub fn runs(summary: &ProfileSummary) -> String {
    format!("{} ({} finished)", grouped(summary.runs), grouped(summary.finished))
}

pub fn number(count: Counted) -> String {
    match count {
        Counted { exact: true, value } => grouped(value),
        Counted { value: 0, .. } => "?".to_owned(),
        Counted { value: 1, .. } => "ran".to_owned(),
        Counted { value, .. } => format!(">={}", grouped(value)),
    }
}

pub fn percent(part: u64, whole: u64) -> String {
    if whole == 0 { "?".to_owned() } else { format!("{:.1}%", 100.0 * part as f64 / whole as f64) }
}
