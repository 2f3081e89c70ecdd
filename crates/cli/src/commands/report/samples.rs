//! The report on samples.

use std::io::{self, Write};

use anyhow::{Result, bail};
use bolt_web_core::profile::ExportFormat;
use bolt_web_core::samples::{
    SampleFormat, SampleQuery, SampleReport, SampledFunction, SampledKind, SampledLine, SampledModule,
};
use bolt_web_core::trace::TraceFormat;
use clap::Args;

use super::listing::SourceLines;
use super::text::{percent, write_rest};
use super::{Contents, Format, Heat, Options};
use crate::commands::inspect::code::instruction;
use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::terminal::{grouped, hinted, safe};

const MOST_MODULES: usize = 12;
/// A module with a smaller share is not worth advice.
const NOTABLE_PERCENT: u64 = 10;

#[derive(Args, Default)]
pub struct SampleOptions {
    /// Of a recording by perf with several events, report on this one [default: the one that measures time]
    #[arg(long, value_name = "NAME")]
    pub event: Option<String>,
    /// List the source lines with the most samples, in place of the functions
    #[arg(long, conflicts_with_all = ["format", "sort", "disassemble"])]
    pub lines: bool,
}

impl Options {
    /// `None` for text. Fails if samples cannot give what is asked.
    pub(super) fn sample_format(&self) -> Result<Option<SampleFormat>> {
        if matches!(self.sort, Some(Heat::Instructions | Heat::Calls)) {
            bail!("samples do not tell how often code ran: sort by self or total");
        }
        Ok(match self.format {
            Format::Text => None,
            Format::Export(ExportFormat::Json) => Some(SampleFormat::Json),
            Format::Export(ExportFormat::Pprof) => Some(SampleFormat::Pprof),
            Format::Trace(TraceFormat::Folded) => Some(SampleFormat::Folded),
            Format::Trace(_) => bail!("this format needs a trace, and these are samples: choose json, pprof or folded"),
            Format::Export(_) => bail!(
                "this format needs counts, and samples tell neither how often code ran nor that it did not: \
                 choose json, pprof or folded, or count with `bolt-web-cli run`"
            ),
        })
    }

    pub(super) fn sample_contents<'a>(&'a self, report: &'a SampleReport, by_line: bool) -> Result<Contents<'a>> {
        let by_total = matches!(self.sort, Some(Heat::Total));
        if by_total && !report.summary.has_stacks {
            bail!("totals need call chains: record with `perf record -g`");
        }
        let query = SampleQuery { text: self.function.clone().unwrap_or_default(), by_total };
        if let Some(function) = &self.disassemble {
            let functions = report.functions_called(function)?;
            return Ok(Box::new(move |out| functions.iter().try_for_each(|it| write_listing(report, it, out))));
        }
        if let Some(format) = self.sample_format()? {
            return Ok(Box::new(move |out| report.export(format, &query, self.top.unwrap_or(usize::MAX), out)));
        }
        let lines = by_line.then(|| report.lines(&query)).transpose()?;
        Ok(Box::new(move |out| {
            write_modules(report, if self.is_whole() { usize::MAX } else { MOST_MODULES }, out)?;
            match lines {
                Some(lines) => write_lines(report, &lines, self.limit(), out)?,
                None => write_functions(report, &query, self.limit(), out)?,
            }
            write_advice(report, out)
        }))
    }
}

fn write_modules(report: &SampleReport, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    let summary = &report.summary;
    writeln!(out, "{} samples of {}", grouped(summary.samples), safe(&summary.event))?;
    for other in summary.events.iter().filter(|event| event.name != summary.event) {
        writeln!(out, "Not shown: {} of {} (choose them with --event)", grouped(other.samples), safe(&other.name))?;
    }
    let modules = Vec::from_iter(summary.modules.iter().filter(|module| module.samples != 0));
    let mut table = Table::new([Right("Samples"), Right("Share"), Left("Module")]);
    for SampledModule { name, path, kind, samples, .. } in modules.iter().take(limit) {
        let name = if modules.iter().filter(|other| other.name == *name).count() > 1 { path } else { name };
        let remark = match kind {
            SampledKind::Module | SampledKind::System => "",
            SampledKind::Absent => " (not given)",
            SampledKind::Generated => " (code in no file, such as a JIT compiler's)",
            SampledKind::Unknown => " (the recording does not say what was mapped there)",
        };
        table.row([&grouped(*samples), &percent(*samples, summary.samples), &format!("{name}{remark}")]);
    }
    writeln!(out)?;
    table.write(out)?;
    write_rest(modules.len().saturating_sub(limit), out)?;
    writeln!(out)
}

fn write_functions(report: &SampleReport, query: &SampleQuery, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    let (summary, found) = (&report.summary, report.functions(query, 0, limit));
    if found.total == 0 {
        return writeln!(out, "No function has {}.", if query.text.is_empty() { "samples" } else { "such a name" });
    }
    let [samples, share, total, address] = ["Samples", "Share", "With callees", "Address"].map(Right);
    let mut table = Table::new([samples, share, total, address, Left("Module"), Left("Function")])
        .showing("With callees", summary.has_stacks);
    for row in &found.rows {
        let [share, total] = [row.samples, row.total].map(|samples| percent(samples, summary.samples));
        let (address, module) = (row.address.map(|it| it.to_string()), &summary.modules[row.module].name);
        table.row([
            &grouped(row.samples),
            &share,
            &total,
            &address.unwrap_or_default(),
            module,
            &hinted(&row.name, &row.hint),
        ]);
    }
    table.write(out)?;
    write_rest(found.total - found.rows.len(), out)?;
    for detail in found.rows.iter().filter(|_| !query.text.is_empty()).filter_map(|row| report.detail(row.id)) {
        for (title, rows) in [("Callers", &detail.callers), ("Callees", &detail.callees)] {
            let mut table = Table::new([Left(""), Right(""), Left("")]);
            rows.iter().for_each(|(function, samples)| table.row([&"", &grouped(*samples), &function.name]));
            if !rows.is_empty() {
                writeln!(out, "\n{title} of {}, by samples", safe(&detail.function.name))?;
            }
            table.write(out)?;
        }
    }
    Ok(())
}

fn write_lines(report: &SampleReport, lines: &[SampledLine], limit: usize, out: &mut dyn Write) -> io::Result<()> {
    let mut table = Table::new([Right("Samples"), Right("Share"), Left("Line")]);
    for SampledLine { file, line, samples } in lines.iter().take(limit) {
        table.row([&grouped(*samples), &percent(*samples, report.summary.samples), &format!("{file}:{line}")]);
    }
    table.write(out)?;
    write_rest(lines.len().saturating_sub(limit), out)
}

/// An instruction without samples has a blank, as a 0 would read as "never ran".
fn write_listing(report: &SampleReport, function: &SampledFunction, out: &mut dyn Write) -> io::Result<()> {
    let (module, samples) = (&report.summary.modules[function.module], grouped(function.samples));
    writeln!(
        out,
        "{} in {}; samples of {}: {samples}",
        safe(&function.name),
        safe(&module.name),
        safe(&report.summary.event)
    )?;
    let instructions = report.instructions(function.id).map_err(io::Error::other)?;
    let (mut sources, width) = (SourceLines::of(Some(&module.path)), samples.len());
    for line in &instructions {
        sources.write(line.source.as_ref(), out)?;
        let samples = if line.samples == 0 { String::new() } else { grouped(line.samples) };
        writeln!(
            out,
            "  {samples:>width$}  {}  {}",
            line.address,
            safe(&instruction(&line.text, line.target.as_deref()))
        )?;
    }
    writeln!(out)
}

/// Says how to see into the busiest module that is only a name.
fn write_advice(report: &SampleReport, out: &mut dyn Write) -> io::Result<()> {
    let is_notable = |module: &&SampledModule| 100 * module.samples > NOTABLE_PERCENT * report.summary.samples;
    let advice = report.summary.modules.iter().filter(is_notable).find_map(|module| match module.kind {
        SampledKind::Absent => Some(format!("For the functions of {}, add --with {}", module.name, module.path)),
        SampledKind::Module if !module.has_names => Some(super::text::advice_on_names(&module.name)),
        _ => None,
    });
    advice.map_or(Ok(()), |advice| writeln!(out, "\n{}", safe(&advice)))
}
