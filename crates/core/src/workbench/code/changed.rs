//! A function as the edits leave it.

use bolt_web_elf::Address;

use super::CodeLine;
use super::listing::MOST_LINES;
use crate::workbench::{PositionRange, Workbench};
use crate::{Hex, Result};

impl Workbench<'_> {
    /// The function that holds `position`, in the patched file; empty if no edit changes it. A line has an `origin`
    /// unless it was added or overwritten.
    pub fn disassemble_changed(&self, position: Hex) -> Result<Vec<CodeLine>> {
        let Some(changed) = &self.edits.changed else { return Ok(Vec::new()) };
        let Some(old) = self.function_list().holding(position.0) else { return Ok(Vec::new()) };
        let (start, end) = (Hex(old.position), Hex(old.position.saturating_add(old.size)));
        let mut lines = changed.disassemble_copy(PositionRange { start, end })?;
        let is_copied = !lines.is_empty();
        if !is_copied {
            let (in_place, _) = changed.lines(old.position, old.size, MOST_LINES)?;
            lines.extend(in_place.into_iter().map(|line| CodeLine { origin: Some(line.position), ..line }));
        }
        let is_overwritten = |line: &CodeLine, origin: Hex| {
            let size = if is_copied { 1 } else { line.bytes.len() as u64 };
            let Some(offset) = self.elf().offset_of(Address(origin.0)) else { return false };
            self.edits.patches.iter().any(|(at, bytes)| at.0 < offset.0 + size && offset.0 < at.0 + bytes.len() as u64)
        };
        for line in &mut lines {
            line.origin = line.origin.filter(|&origin| !is_overwritten(line, origin));
        }
        Ok(if is_copied || lines.iter().any(|line| line.origin.is_none()) { lines } else { Vec::new() })
    }
}
