//! Results go to stdout and all else to stderr. Names from a file must not act as commands there.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use serde::Serialize;

static STDOUT_IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// Sends later results to stderr, as stdout carries a file that they would spoil.
pub fn leave_stdout() {
    STDOUT_IS_TAKEN.store(true, Ordering::Relaxed);
}

/// Writes to stdout through a buffer. Unlike `println!`, it returns a closed pipe as an error, which `main` forgives.
pub fn print(contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let stream: Box<dyn Write> =
        if STDOUT_IS_TAKEN.load(Ordering::Relaxed) { Box::new(io::stderr()) } else { Box::new(io::stdout().lock()) };
    let mut out = BufWriter::with_capacity(1 << 16, stream);
    contents(&mut out).and_then(|()| out.flush()).context("cannot write to stdout")
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>()).any(|it| it.kind() == ErrorKind::BrokenPipe)
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

/// Writes one line to stderr.
pub fn note(message: impl Display) {
    // With stderr gone there is nobody to tell.
    let _ = writeln!(io::stderr(), "{}", safe(&message.to_string()));
}

/// Spells out control characters, and those that reorder text.
pub fn safe(text: &str) -> Cow<'_, str> {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.into();
    }
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Writes 1234567 as `1,234,567`.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// Writes a function as `sub_1139  (hint: calls puts)`.
pub fn hinted(name: &str, hint: &Option<String>) -> String {
    hint.as_ref().map_or(name.to_owned(), |hint| format!("{name}  (hint: {hint})"))
}

/// Writes a symbol as `name@VERSION`.
pub fn versioned(name: &str, version: &Option<String>) -> String {
    version.as_ref().map_or(name.to_owned(), |version| format!("{name}@{version}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_cannot_steer_the_terminal() {
        assert_eq!(super::safe("a\x1b[2J\n\u{9b}\u{202e}é<T>"), r"a\u{1b}[2J\n\u{9b}\u{202e}é<T>");
    }
}
