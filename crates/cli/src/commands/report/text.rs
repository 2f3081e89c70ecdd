//! The report for people.

use std::io::{self, Write};

use bolt_web_core::profile::{
    CallRow, CallWay, Counted, FunctionQuery, FunctionRow, FunctionSet, ProfileSummary, Report,
};

use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::terminal::{grouped, safe};

pub fn write(report: &Report, query: FunctionQuery, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    let (summary, searching) = (report.summary(), !query.text.is_empty());
    write_summary(&summary, out)?;
    let set = if searching { FunctionSet::All } else { FunctionSet::Run };
    let found = report.functions(&FunctionQuery { set, ..query }, 0, limit);
    writeln!(out)?;
    if found.total == 0 {
        return writeln!(
            out,
            "{}",
            if searching { "No function has such a name." } else { "No counted function ran." }
        );
    }
    write_functions(&summary, &found.rows, out)?;
    if found.total > found.rows.len() {
        writeln!(out, "... and {} more", grouped((found.total - found.rows.len()) as u64))?;
    }
    for row in found.rows.iter().filter(|_| searching) {
        let calls = report.calls(row.address).map_err(io::Error::other)?;
        write_calls(&format!("Callers of {}", safe(&row.name)), &calls.callers, out)?;
        write_calls(&format!("Callees of {}", safe(&row.name)), &calls.callees, out)?;
    }
    Ok(())
}

fn write_summary(summary: &ProfileSummary, out: &mut dyn Write) -> io::Result<()> {
    let [all, run, unknown] =
        [summary.functions, summary.functions_run, summary.functions_unknown].map(|n| grouped(n as u64));
    let unknown = if summary.functions_unknown > 0 { format!(", {unknown} not counted") } else { String::new() };
    let mut facts = Table::new([Left(""), Left("")]);
    facts.row([&"Runs", &runs(summary)]);
    facts.row([&"Functions", &format!("{run} of {all} ran{unknown}")]);
    facts.row([&"Calls", &number(summary.calls)]);
    if summary.has_blocks {
        facts.row([&"Instructions", &number(summary.instructions)]);
        let share = percent(summary.bytes_run, summary.bytes_run + summary.bytes_not_run);
        facts.row([&"Coverage", &format!("{share} of the counted code's bytes ran")]);
    }
    facts.write(out)
}

fn write_functions(summary: &ProfileSummary, rows: &[FunctionRow], out: &mut dyn Write) -> io::Result<()> {
    if !summary.has_blocks {
        let mut table = Table::new([Right("Calls"), Right("Share"), Right("Address"), Left("Function")]);
        for row in rows {
            table.row([&number(row.calls), &share(row.calls, summary.calls), &row.address, &row.name]);
        }
        return table.write(out);
    }
    let mut table = Table::new([
        Right("Instructions"),
        Right("Share"),
        Right("Calls"),
        Right("Covered"),
        Right("Address"),
        Left("Function"),
    ]);
    for row in rows {
        let known = if row.instructions.exact { row.bytes_run + row.bytes_not_run } else { 0 };
        let (share, covered) = (share(row.instructions, summary.instructions), percent(row.bytes_run, known));
        table.row([&number(row.instructions), &share, &number(row.calls), &covered, &row.address, &row.name]);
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
        table.row([&"", &number(row.count), &row.party.name, &way]);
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
        Counted { value, .. } => format!(">={}", grouped(value)),
    }
}

fn share(part: Counted, whole: Counted) -> String {
    percent(part.value, if part.exact || part.value > 0 { whole.value } else { 0 })
}

pub fn percent(part: u64, whole: u64) -> String {
    if whole == 0 { "?".to_owned() } else { format!("{:.1}%", 100.0 * part as f64 / whole as f64) }
}
