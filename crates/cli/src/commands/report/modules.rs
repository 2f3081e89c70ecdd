//! Each module's share, for people.

use std::io::{self, Write};

use bolt_web_core::profile::{Measure, ModuleShare, Uncounted, WorkspaceReport};

use super::text::{number, percent, runs, write_rest};
use super::times::time;
use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::terminal::{grouped, safe};

const MOST_MODULES: usize = 12;
const MOST_NAMED: usize = 4;

/// Writes nothing for a module that is alone. Unless `is_whole`, long lists are cut.
pub fn write(report: &WorkspaceReport, is_whole: bool, out: &mut dyn Write) -> io::Result<()> {
    // With a baseline, the modules that only served start-up.
    let (idle, busy): (Vec<_>, Vec<_>) =
        report.shares().into_iter().partition(|share| share.summary.runs == 0 && share.summary.functions_run == 0);
    let are_several = report.reports().len() > 1;
    if are_several && !busy.is_empty() {
        write_shares(&busy, report.measure(), if is_whole { usize::MAX } else { MOST_MODULES }, out)?;
    }
    write_uncounted(report.uncounted(), is_whole, out)?;
    if are_several && !idle.is_empty() {
        let mut names = Vec::from_iter(idle.iter().map(|share| &*share.name));
        names.sort_unstable();
        writeln!(out, "Did not run: {}", safe(&listed(&names, is_whole)))?;
    }
    if are_several || !report.uncounted().is_empty() { writeln!(out) } else { Ok(()) }
}

pub fn write_uncounted(uncounted: &[Uncounted], is_whole: bool, out: &mut dyn Write) -> io::Result<()> {
    let mut uncounted = Vec::from_iter(uncounted);
    uncounted.sort_by_key(|module| &module.reason);
    for group in uncounted.chunk_by(|one, other| one.reason == other.reason) {
        let names = listed(&Vec::from_iter(group.iter().map(|module| &*module.name)), is_whole);
        writeln!(out, "Not counted: {} ({})", safe(&names), safe(&group[0].reason))?;
    }
    Ok(())
}

fn listed(names: &[&str], is_whole: bool) -> String {
    match names.split_at_checked(MOST_NAMED) {
        Some((first, rest)) if !is_whole && !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

fn write_shares(shares: &[ModuleShare], measure: Measure, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    let total = shares.iter().map(|share| share.amount.value).fold(0, u64::saturating_add);
    let title = match measure {
        Measure::Instructions => "Instructions",
        Measure::Calls => "Calls",
        Measure::Bytes => "Bytes run",
        Measure::Time => "Self",
    };
    let share = if measure == Measure::Bytes { "Covered" } else { "Share" };
    let mut table = Table::new([Right(title), Right(share), Right("Functions run"), Right("Runs"), Left("Module")]);
    for ModuleShare { name, path, amount, summary, .. } in shares.iter().take(limit) {
        let figure = if measure == Measure::Time { time(amount.value) } else { number(*amount) };
        let total = if measure == Measure::Bytes { summary.bytes_run + summary.bytes_not_run } else { total };
        let share = percent(amount.value, if amount.exact || amount.value > 0 { total } else { 0 });
        let [run, all] = [summary.functions_run, summary.functions].map(|count| grouped(count as u64));
        let name = if shares.iter().filter(|other| other.name == *name).count() > 1 { path } else { name };
        table.row([&figure, &share, &format!("{run} of {all}"), &runs(summary), name]);
    }
    table.write(out)?;
    write_rest(shares.len().saturating_sub(limit), out)
}
