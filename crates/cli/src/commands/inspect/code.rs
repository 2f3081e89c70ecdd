//! Instructions and references, for people.

use std::io::{self, Write};

use bolt_web_core::hex_digits;
use bolt_web_core::workbench::{Disassembly, ReferenceKind, References};

use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::terminal::{grouped, safe};

pub fn write_listing(out: &mut dyn Write, Disassembly { function, lines, .. }: &Disassembly) -> io::Result<()> {
    writeln!(out, "{}:", safe(&function.name))?;
    let mut table = Table::new([Left(""), Right(""), Left(""), Left("")]);
    for line in lines {
        let text = instruction(&line.text, line.target.as_ref().map(|target| &*target.name));
        table.row([&"", &line.position, &hex_digits(&line.bytes), &text]);
    }
    table.write(out)?;
    writeln!(out)
}

/// An instruction with its operands in a column, followed by what it refers to.
pub fn instruction(text: &str, target: Option<&str>) -> String {
    let (mnemonic, operands) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let text = format!("{mnemonic:7} {}", operands.trim());
    target.map_or_else(|| text.trim_end().to_owned(), |target| format!("{text}  <{target}>"))
}

pub fn write_references(out: &mut dyn Write, References { subject, total, references }: &References) -> io::Result<()> {
    let subject = safe(subject);
    if *total == 0 {
        return writeln!(out, "Nothing in this file refers to {subject}.");
    }
    writeln!(out, "References to {subject}: {}", grouped(*total as u64))?;
    let mut table = Table::new([Right("address"), Left("kind"), Left("in"), Left("instruction")]);
    for reference in references {
        let kind = match reference.kind {
            ReferenceKind::Call => "call",
            ReferenceKind::Jump => "jump",
            ReferenceKind::Access => "access",
            ReferenceKind::Address => "address",
            ReferenceKind::Pointer => "pointer",
        };
        let kind = reference.through.map_or(kind.to_owned(), |way| format!("{kind}, by {way}"));
        let spot = &reference.spot;
        let label = spot.symbol.as_ref().and(Some(&spot.label)).or(spot.section.as_ref());
        let place = reference.function.as_ref().or(label).unwrap_or(&spot.label);
        let text = instruction(reference.instruction.as_deref().unwrap_or_default(), None);
        table.row([&reference.address, &kind, place, &text]);
    }
    table.write(out)
}
