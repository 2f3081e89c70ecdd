//! A function's instructions, with how often each ran and the source line that it is from.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::time::SystemTime;

use bolt_web_core::profile::{Counted, CountedListing, WorkspaceReport};

use super::text::number;
use crate::commands::inspect::code::instruction;
use crate::terminal::safe;

const LARGEST_SOURCE: u64 = 16 << 20;

pub fn write(report: &WorkspaceReport, listings: &[CountedListing], out: &mut dyn Write) -> io::Result<()> {
    for CountedListing { module, name, calls, instructions } in listings {
        writeln!(out, "{} in {}; calls: {}", safe(name), safe(module), times(*calls))?;
        let program = report.reports().iter().find(|report| report.module_name() == module);
        let mut sources = SourceLines::of(program.map(|report| &*report.program().path));
        let width = instructions.iter().map(|it| number(it.count).len()).max().unwrap_or(0);
        for line in instructions {
            sources.write(line.source.as_ref(), out)?;
            let taken = line.taken.map(|taken| format!("  taken {}", times(taken))).unwrap_or_default();
            let text = instruction(&line.text, line.target.as_deref());
            writeln!(out, "  {:>width$}  {}  {}{taken}", number(line.count), line.address, safe(&text))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn times(count: Counted) -> String {
    if count == (Counted { value: 1, exact: false }) { "at least once".to_owned() } else { number(count) }
}

/// Puts a source line above each run of instructions that are from it.
pub struct SourceLines<'a> {
    built: Option<SystemTime>,
    files: HashMap<&'a str, Vec<String>>,
    last: Option<&'a (String, u32)>,
}

impl<'a> SourceLines<'a> {
    /// `program` is a path.
    pub fn of(program: Option<&str>) -> Self {
        let built = program.and_then(|path| fs::metadata(path).ok()?.modified().ok());
        Self { built, files: HashMap::new(), last: None }
    }

    pub fn write(&mut self, source: Option<&'a (String, u32)>, out: &mut dyn Write) -> io::Result<()> {
        let Some((path, number)) = source.filter(|_| self.last != source) else { return Ok(()) };
        self.last = source;
        let lines = self.files.entry(path).or_insert_with(|| read_source(path, self.built).unwrap_or_default());
        let text = lines.get((*number as usize).wrapping_sub(1)).map_or("", |text| text);
        let file = path.rsplit('/').next().unwrap_or(path);
        writeln!(out, "{}", safe(format!("{file}:{number}  {text}").trim_end()))
    }
}

/// A file that has changed since the program was `built` would put the wrong text beside the counts.
fn read_source(path: &str, built: Option<SystemTime>) -> Option<Vec<String>> {
    let metadata = fs::metadata(path).ok().filter(|it| it.is_file() && it.len() <= LARGEST_SOURCE)?;
    let bytes = (metadata.modified().ok()? <= built?).then(|| fs::read(path).ok())??;
    Some(String::from_utf8_lossy(&bytes).lines().map(|line| line.trim().replace('\t', " ")).collect())
}
