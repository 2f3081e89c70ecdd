//! Line tables. The header is copied, so that files keep their numbers, and the rows are written in the new order.
//!
//! A debugger stops at rows marked as statements. Each of those goes to its own instruction, after any probe, so that
//! a breakpoint is hit as often as in the original. Probes, and blocks that now start in mid-line, get unmarked rows.

use gimli::write::Writer;
use gimli::{ColumnType, IncompleteLineProgram, LineProgramHeader, LineRow};

use super::dwarf::with_length;
use super::translator::{Kind, Span};
use super::units::Starts;
use super::{Buffer, Failure, Slice};

#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    file: u64,
    line: u64,
    column: u64,
    discriminator: u64,
}

#[derive(Clone, Copy)]
struct Row {
    address: u64,
    place: Place,
    is_statement: bool,
    ends_prologue: bool,
    begins_epilogue: bool,
}

impl Row {
    fn new(row: &LineRow) -> Self {
        let column = match row.column() {
            ColumnType::Column(column) => column.get(),
            ColumnType::LeftEdge => 0,
        };
        let line = row.line().map_or(0, |line| line.get());
        Self {
            address: row.address(),
            place: Place { file: row.file_index(), line, column, discriminator: row.discriminator() },
            is_statement: row.is_stmt(),
            ends_prologue: row.prologue_end(),
            begins_epilogue: row.epilogue_begin(),
        }
    }

    fn undiscriminated(self) -> Self {
        Self { place: Place { discriminator: 0, ..self.place }, ..self }
    }

    fn unmarked(self) -> Self {
        Self { is_statement: false, ends_prologue: false, begins_epilogue: false, ..self }
    }
}

/// Appends the translation of `program`, which is in `section`.
pub fn translate(
    program: IncompleteLineProgram<Slice<'_>>,
    section: &[u8],
    starts: Starts<'_>,
    out: &mut Buffer,
) -> Result<(), Failure> {
    let header = program.header().clone();
    let start = header.offset().0 + usize::from(header.format().initial_length_size());
    let copied = &section[start..][..header.unit_length() - header.raw_program_buf().len()];
    with_length(out, header.encoding(), |out| {
        out.write(copied)?;
        let mut encoder = Encoder { header: &header, out, last: None, is_discriminated: false };
        let (mut rows, mut sequence) = (program.rows(), Vec::new());
        while let Some((_, row)) = rows.next_row()? {
            if row.end_sequence() {
                translate_sequence(&sequence, row.address(), starts, &mut encoder)?;
                sequence.clear();
            } else {
                sequence.push(Row::new(row));
            }
        }
        Ok(())
    })
}

fn translate_sequence(
    rows: &[Row],
    end: u64,
    starts: Starts<'_>,
    encoder: &mut Encoder<'_, '_>,
) -> Result<(), Failure> {
    let Some(first) = rows.first() else { return Ok(()) };
    let mut spans = starts.translator.spans(first.address..end)?;
    let jumps = starts.translator.entry_jumps(&(first.address..end))?;
    spans.extend(jumps.into_iter().map(|jump| Span { old: jump.start, new: jump, kind: Kind::Inserted, clobbers: 0 }));
    spans.sort_by_key(|span| span.new.start);
    let mut reached = 0;
    for span in spans {
        if span.new.start != reached {
            encoder.end_sequence(reached)?;
        }
        translate_span(rows, &span, starts, encoder)?;
        reached = span.new.end;
    }
    encoder.end_sequence(reached)
}

fn translate_span(rows: &[Row], span: &Span, starts: Starts<'_>, encoder: &mut Encoder<'_, '_>) -> Result<(), Failure> {
    let (before, later) = rows.split_at(rows.partition_point(|row| row.address <= span.old));
    let Some(current) = before.last() else { return Ok(()) };
    let (earlier, own) = before.split_at(before.partition_point(|row| row.address < span.old));
    let is_start = starts.early_start(span.old).map_or(span.kind != Kind::Inserted, |start| start == span.new.start);
    let here = |row: &Row| Row { address: span.new.start, ..*row };
    if let (true, Some(first)) = (is_start, own.first()) {
        let is_repeat = |row: &Row| {
            row.place.line == first.place.line && (row.place.discriminator != 0 || first.place.discriminator != 0)
        };
        if !earlier.last().is_some_and(is_repeat) {
            encoder.restart_line(here(first))?;
        }
        own.iter().try_for_each(|row| encoder.row(here(row)))?;
    } else if encoder.last.is_none_or(|last| last.place != current.place) {
        encoder.row(here(current).unmarked())?;
    }
    let copied = if span.kind == Kind::Copied { span.new.end - span.new.start } else { 0 };
    for row in later.iter().take_while(|row| row.address.wrapping_sub(span.old) < copied) {
        encoder.row(Row { address: span.new.start + (row.address - span.old), ..*row })?;
    }
    Ok(())
}

/// Turns rows into instructions for the state machine that `header` describes.
struct Encoder<'a, 'data> {
    header: &'a LineProgramHeader<Slice<'data>>,
    out: &'a mut Buffer,
    /// `None` between sequences.
    last: Option<Row>,
    /// Whether a row has had a discriminator since the line last changed.
    is_discriminated: bool,
}

impl Encoder<'_, '_> {
    /// gdb ignores a row that repeats a line once that has a discriminator, so it would not stop where `row` follows
    /// its own probe. A step to another line and back makes it forget, and a row without a discriminator is then seen.
    fn restart_line(&mut self, row: Row) -> Result<(), Failure> {
        if self.last.is_none_or(|last| last.place.line != row.place.line) {
            return Ok(());
        }
        if std::mem::take(&mut self.is_discriminated) {
            for step in [1, -1] {
                self.out.write_u8(gimli::DW_LNS_advance_line.0)?;
                self.out.write_sleb128(step)?;
            }
        }
        if row.place.discriminator == 0 { Ok(()) } else { self.row(row.undiscriminated()) }
    }

    fn row(&mut self, row: Row) -> Result<(), Failure> {
        let steps = self.steps_to(row.address)?;
        let first = Place { file: 1, line: 1, column: 0, discriminator: 0 };
        let (old, was_statement) =
            self.last.map_or((first, self.header.default_is_stmt()), |last| (last.place, last.is_statement));
        let new = row.place;
        // GNU addr2line 2.40 starts a sequence of DWARF 5 in the wrong file, so that is always said.
        if new.file != old.file || self.last.is_none() {
            self.instruction(gimli::DW_LNS_set_file, new.file)?;
        }
        if new.column != old.column {
            self.instruction(gimli::DW_LNS_set_column, new.column)?;
        }
        if new.discriminator != 0 {
            let size = gimli::leb128::write::uleb128_size(new.discriminator) as u8;
            self.out.write(&[0, 1 + size, gimli::DW_LNE_set_discriminator.0])?;
            self.out.write_uleb128(new.discriminator)?;
        }
        let flags = [
            (row.is_statement != was_statement, gimli::DW_LNS_negate_stmt),
            (row.ends_prologue, gimli::DW_LNS_set_prologue_end),
            (row.begins_epilogue, gimli::DW_LNS_set_epilogue_begin),
        ];
        flags.iter().filter(|(wanted, _)| *wanted).try_for_each(|(_, code)| self.out.write_u8(code.0))?;
        self.last = Some(row);
        self.is_discriminated = self.is_discriminated && new.line == old.line || new.discriminator != 0;
        self.advance(steps, new.line.wrapping_sub(old.line).cast_signed())
    }

    /// Adds a row, in one byte if both distances are small.
    fn advance(&mut self, mut steps: u64, mut lines: i64) -> Result<(), Failure> {
        if self.special_code(0, lines).is_none() && lines != 0 {
            self.out.write_u8(gimli::DW_LNS_advance_line.0)?;
            self.out.write_sleb128(std::mem::take(&mut lines))?;
        }
        if self.special_code(steps, lines).is_none() && steps != 0 {
            self.instruction(gimli::DW_LNS_advance_pc, std::mem::take(&mut steps))?;
        }
        Ok(self.out.write_u8(self.special_code(steps, lines).unwrap_or(gimli::DW_LNS_copy.0))?)
    }

    fn special_code(&self, steps: u64, lines: i64) -> Option<u8> {
        let range = self.header.line_range();
        let lines =
            u8::try_from(lines.checked_sub(self.header.line_base().into())?).ok().filter(|&lines| lines < range)?;
        u8::try_from(steps).ok()?.checked_mul(range)?.checked_add(lines)?.checked_add(self.header.opcode_base())
    }

    /// How many of the shortest instructions lie before `address`. If that cannot say it, the address is set.
    fn steps_to(&mut self, address: u64) -> Result<u64, Failure> {
        let step = u64::from(self.header.minimum_instruction_length());
        match self.last.and_then(|last| address.checked_sub(last.address)) {
            Some(distance) if distance.is_multiple_of(step) => return Ok(distance / step),
            _ => self.out.write(&[0, 9, gimli::DW_LNE_set_address.0])?,
        }
        self.out.write_u64(address)?;
        Ok(0)
    }

    fn end_sequence(&mut self, address: u64) -> Result<(), Failure> {
        if self.last.is_some() {
            let steps = self.steps_to(address)?;
            self.instruction(gimli::DW_LNS_advance_pc, steps)?;
            self.out.write(&[0, 1, gimli::DW_LNE_end_sequence.0])?;
        }
        self.last = None;
        Ok(())
    }

    fn instruction(&mut self, code: gimli::DwLns, operand: u64) -> Result<(), Failure> {
        self.out.write_u8(code.0)?;
        Ok(self.out.write_uleb128(operand)?)
    }
}
