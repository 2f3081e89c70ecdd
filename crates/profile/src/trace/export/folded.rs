//! Folded stacks, for flame graphs: a line `main;parse;next 1200` for each stack, with its own time in nanoseconds.

use std::io::{self, Write};

use crate::export::folded_name;
use crate::trace::span::{Edge, edges};
use crate::trace::{CallTree, Trace};

pub fn folded(trace: &Trace, names: &[&str], out: &mut dyn Write) -> io::Result<()> {
    let names: Vec<String> = names.iter().map(|name| folded_name(name)).collect();
    let mut stack = String::new();
    // For each open span, where its name starts and its own time.
    let mut open: Vec<(usize, u64)> = Vec::new();
    for edge in edges(&CallTree::of(&trace.threads).spans) {
        match edge {
            Edge::Start(span) => {
                if let Some((_, own)) = open.last_mut() {
                    *own = own.saturating_sub(span.duration());
                }
                open.push((stack.len(), span.duration()));
                stack.extend([";", &names[span.function()]]);
            }
            Edge::End(_) => {
                let (length, own) = open.pop().unwrap_or_default();
                if own > 0 {
                    writeln!(out, "{} {own}", &stack[1..])?;
                }
                stack.truncate(length);
            }
        }
    }
    Ok(())
}
