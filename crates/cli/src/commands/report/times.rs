//! The report on a trace, for people.

use std::io::{self, Write};

use bolt_web_core::profile::{ProfileSummary, Report, WorkspaceReport};
use bolt_web_core::trace::{CallTimes, TimeQuery, TimedRow, TraceSummary};

use super::text::{number, percent, runs, write_rest};
use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::terminal::{grouped, hinted};

pub fn write(
    report: &WorkspaceReport,
    summary: &TraceSummary,
    query: &TimeQuery,
    limit: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (total, rows) = report.timed_functions(query, 0, limit).map_err(io::Error::other)?;
    let is_alone = report.reports().len() == 1;
    write_summary(&report.leader().summary(), is_alone, summary, out)?;
    writeln!(out)?;
    if total == 0 {
        return writeln!(
            out,
            "No traced function{} ran.",
            if query.text.is_empty() { "" } else { " with such a name" }
        );
    }
    write_functions(summary, is_alone, &rows, out)?;
    write_rest(total - rows.len(), out)?;
    write_missed(&rows, out)
}

fn write_summary(
    profile: &ProfileSummary,
    is_alone: bool,
    summary: &TraceSummary,
    out: &mut dyn Write,
) -> io::Result<()> {
    let remark =
        |count: u64, text: &str| if count == 0 { String::new() } else { format!(", {} {text}", grouped(count)) };
    let [threads, processes, run, all] =
        [summary.threads, summary.processes, profile.functions_run, profile.functions].map(|n| grouped(n as u64));
    let mut facts = Table::new([Left(""), Left("")]);
    facts.row([&"Runs", &runs(profile)]);
    facts.row([
        &"Threads",
        &format!("{threads} in {processes} process{}", if summary.processes == 1 { "" } else { "es" }),
    ]);
    if is_alone {
        let untraced = remark(summary.untraced_functions as u64, "not traced");
        facts.row([&"Functions", &format!("{run} of {all} ran{untraced}")]);
    }
    facts.row([&"Calls", &(number(summary.calls) + &remark(summary.unfinished_calls, "with no exit in the log"))]);
    facts.row([&"Events", &format!("{} logged{}", grouped(summary.events), remark(summary.missed_events, "missed"))]);
    facts.row([
        &"Time",
        &format!("{} in traced functions, over {}", time(summary.traced_ns), time(summary.duration_ns)),
    ]);
    facts.write(out)
}

fn write_functions(
    summary: &TraceSummary,
    is_alone: bool,
    rows: &[(&Report, TimedRow)],
    out: &mut dyn Write,
) -> io::Result<()> {
    let [own, share, total, calls, median, p90, p99, max, id] =
        ["Self", "Share", "Total", "Calls", "Median", "90%", "99%", "Max", "Id"].map(Right);
    let mut table = Table::new([own, share, total, calls, median, p90, p99, max, id, Left("Module"), Left("Function")])
        .showing("Module", !is_alone);
    for (module, TimedRow { name, hint, calls, times, .. }) in rows {
        let spread = |CallTimes { p50, p90, p99, max, .. }| [p50, p90, p99, max].map(time);
        let [median, p90, p99, max] = times.call_ns.map_or(["-"; 4].map(String::from), spread);
        let (own, share, total) =
            (time(times.self_ns), percent(times.self_ns, summary.traced_ns), time(times.total_ns));
        table.row([
            &own,
            &share,
            &total,
            &number(*calls),
            &median,
            &p90,
            &p99,
            &max,
            &times.id,
            &module.module_name(),
            &hinted(name, hint),
        ]);
    }
    table.write(out)
}

fn write_missed(rows: &[(&Report, TimedRow)], out: &mut dyn Write) -> io::Result<()> {
    let mut missed =
        rows.iter().map(|(_, row)| row).filter(|row| row.times.missed_entries | row.times.missed_exits != 0).peekable();
    if missed.peek().is_none() {
        return Ok(());
    }
    writeln!(out, "\nMissing from the log")?;
    let mut table = Table::new([Right("Entries"), Right("Exits"), Left("Function")]);
    missed.for_each(|row| table.row([&grouped(row.times.missed_entries), &grouped(row.times.missed_exits), &row.name]));
    table.write(out)
}

/// To three figures, or more for seconds.
pub fn time(nanoseconds: u64) -> String {
    let (scale, unit) = match nanoseconds {
        ..1000 => return format!("{nanoseconds} ns"),
        1000..999_500 => (1e3, "us"),
        999_500..999_500_000 => (1e6, "ms"),
        _ => (1e9, "s"),
    };
    let value = nanoseconds as f64 / scale;
    format!("{value:.*} {unit}", usize::from(value < 99.95) + usize::from(value < 9.995))
}
