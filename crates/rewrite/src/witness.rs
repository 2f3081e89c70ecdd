//! Tells the verifier what each new byte stands for.

use std::ops::Range;

use bolt_web_analysis::Table;
use bolt_web_isa::{Assembled, EntryFormat, Label, LookupRange, NewAddress, Origin, Target};
use bolt_web_verify::witness::{self, Dispatch, Entry, Meaning, Span, SpanKind, SpanWriter, Witness};

use crate::Plan;
use crate::copy::UnitCopy;
use crate::link::Layout;
use crate::unwind::sized;

/// Code that stands for a jump through a table.
pub struct TableReader {
    code: Range<Label>,
    /// The first and last of the original instructions that it stands for.
    load: u64,
    jump: u64,
    table: ReadTable,
    meaning: Meaning,
}

enum ReadTable {
    New(Target),
    Old(witness::Table),
}

impl TableReader {
    pub fn of_clone(code: Range<Label>, jump: u64, original: &Table, clone: Target) -> Self {
        let meaning = Meaning::Clone(describe(original));
        Self { code, load: original.load, jump, table: ReadTable::New(clone), meaning }
    }

    pub fn of_lookup(code: Range<Label>, jump: u64, range: &LookupRange, step: u8) -> Self {
        let meaning = Meaning::Lookup { start: range.start, step };
        Self { code, load: jump, jump, table: ReadTable::New(range.table), meaning }
    }

    pub fn of_case(code: Range<Label>, jump: u64, original: &Table, case: u32) -> Self {
        Self {
            code,
            load: original.load,
            jump,
            table: ReadTable::Old(describe(original)),
            meaning: Meaning::Case(case),
        }
    }
}

fn describe(&Table { address, base, signed, shift, index, .. }: &Table) -> witness::Table {
    witness::Table { address, width: index.width, signed, shift, base }
}

pub(crate) fn pack_spans(code: &Assembled) -> Box<[u8]> {
    let mut writer = SpanWriter::default();
    for (start, size, spans) in &code.parts {
        for (_, size, span) in sized(&code.spans[spans.clone()], start.offset, *size) {
            let kind = match span.origin {
                Origin { copied: true, .. } => SpanKind::Copied,
                Origin { replaces: 0, .. } => SpanKind::Inserted,
                _ => SpanKind::StandIn,
            };
            writer.push(Span { kind, size, original: span.origin.address });
        }
        writer.end_part();
    }
    writer.finish()
}

/// Takes what the copies have kept for the verifier. The jump tables start at `tables`.
pub(crate) fn take(plan: &Plan<'_>, layout: &mut Layout, tables: NewAddress) -> Witness {
    let span_bytes = layout.copies.iter().map(|copy| copy.packed_spans.len()).sum();
    let mut witness = Witness::with_capacity(layout.copies.len(), span_bytes);
    let (mut entries, mut parts, mut dispatches) = (Vec::new(), Vec::new(), Vec::new());
    for copy in &mut layout.copies {
        let unit = &plan.units[copy.unit];
        entries.extend(
            unit.entries
                .iter()
                .zip(&copy.entries)
                .map(|(&block, new)| Entry { original: unit.block(block).address, copy: copy.address(new.call).0 })
                .filter(|entry| unit.labels.is_empty() || plan.entry_jump(entry.original).is_some()),
        );
        parts.extend(copy.code.parts.iter().map(|part| copy.address(part.0).0));
        let readers = std::mem::take(&mut copy.table_readers);
        dispatches.extend(readers.iter().map(|reader| dispatch(copy, tables, reader)));
        dispatches.sort_by_key(|dispatch| dispatch.code.start);
        let spans = std::mem::take(&mut copy.packed_spans);
        witness.add(witness::Unit { entries: &entries, parts: &parts, dispatches: &dispatches, spans: &spans });
        entries.clear();
        parts.clear();
        dispatches.clear();
    }
    witness.retargeted.clone_from(&layout.retargeted);
    witness
}

fn dispatch(copy: &UnitCopy, tables: NewAddress, reader: &TableReader) -> Dispatch {
    let (table, entries) = match reader.table {
        ReadTable::Old(table) => (table, 0),
        ReadTable::New(Target::Table(number)) => {
            let table = &copy.tables[number as usize];
            let address = (tables + copy.first_table + copy.table_offsets[number as usize].into()).0;
            let (width, base) = match table.format {
                EntryFormat::Absolute => (8, 0),
                EntryFormat::Relative(Target::Old(base)) => (4, base),
                EntryFormat::Relative(_) => (4, address),
            };
            (witness::Table { address, width, signed: true, shift: 0, base }, table.entries.len() as u32)
        }
        ReadTable::New(_) => unreachable!("a reader names a table"),
    };
    let &TableReader { load, jump, meaning, .. } = reader;
    let place = |label| copy.address(copy.code.place(label)).0;
    Dispatch { code: place(reader.code.start)..place(reader.code.end), load, jump, table, entries, meaning }
}
