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
    if report.reports().len() > 1 {
        write_shares(report, if is_whole { usize::MAX } else { MOST_MODULES }, out)?;
    }
    write_uncounted(report.uncounted(), is_whole, out)?;
    if report.reports().len() > 1 || !report.uncounted().is_empty() { writeln!(out) } else { Ok(()) }
}

pub fn write_uncounted(uncounted: &[Uncounted], is_whole: bool, out: &mut dyn Write) -> io::Result<()> {
    let mut uncounted = Vec::from_iter(uncounted);
    uncounted.sort_by_key(|module| &module.reason);
    for group in uncounted.chunk_by(|one, other| one.reason == other.reason) {
        let names: Vec<&str> =
            group.iter().take(if is_whole { usize::MAX } else { MOST_NAMED }).map(|it| &*it.name).collect();
        let more =
            if names.len() < group.len() { format!(" and {} more", group.len() - names.len()) } else { String::new() };
        writeln!(out, "Not counted: {}{more} ({})", safe(&names.join(", ")), safe(&group[0].reason))?;
    }
    Ok(())
}

fn write_shares(report: &WorkspaceReport, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    let (shares, measure) = (report.shares(), report.measure());
    let total = shares.iter().map(|share| share.amount.value).fold(0, u64::saturating_add);
    let title = match measure {
        Measure::Instructions => "Instructions",
        Measure::Calls => "Calls",
        Measure::Time => "Self",
    };
    let mut table = Table::new([Right(title), Right("Share"), Right("Functions run"), Right("Runs"), Left("Module")]);
    for ModuleShare { name, amount, summary, .. } in shares.iter().take(limit) {
        let figure = if measure == Measure::Time { time(amount.value) } else { number(*amount) };
        let share = percent(amount.value, if amount.exact || amount.value > 0 { total } else { 0 });
        let [run, all] = [summary.functions_run, summary.functions].map(|count| grouped(count as u64));
        table.row([&figure, &share, &format!("{run} of {all}"), &runs(summary), name]);
    }
    table.write(out)?;
    write_rest(shares.len().saturating_sub(limit), out)
}
