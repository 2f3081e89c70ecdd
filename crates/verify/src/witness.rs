//! What the rewriter claims to have done.
//!
//! A large program has millions of spans, so they are packed. Each is a byte with its kind, its size if that is small,
//! and whether its address differs from the one expected; a larger size and the difference follow as LEB128 numbers.

use std::ops::Range;

use crate::cursor::Cursor;

const KIND_BITS: u8 = 3;
const END_OF_PART: u8 = 3;
const HAS_DIFFERENCE: u8 = 4;
const SIZE_SHIFT: u32 = 3;

#[derive(Clone, Debug, Default)]
pub struct Witness {
    /// The code that probes may call.
    pub runtime: Range<u64>,
    /// The direct calls and jumps in the original code that now go to a copy.
    pub retargeted: Vec<u64>,
    /// The slot of the fini array that a hook took. Without section headers, nothing else may say where that is.
    pub fini_slot: Option<u64>,
    /// The jumps by which a copy hands a call over to added code: where each ends, and where it leads. That code may
    /// go on behind the jump.
    pub diversions: Vec<(u64, u64)>,
    /// How many entries, parts, dispatches and bytes of spans there are, up to the end of each unit.
    ends: Vec<[u32; 4]>,
    entries: Vec<Entry>,
    parts: Vec<u64>,
    dispatches: Vec<Dispatch>,
    spans: Vec<u8>,
}

/// The copy of some functions, between which control may pass anywhere. From outside it comes in only at the entries.
#[derive(Clone, Copy)]
pub struct Unit<'a> {
    pub entries: &'a [Entry],
    /// Where each part starts. A part stands for code of one function.
    pub parts: &'a [u64],
    /// In the order of their code.
    pub dispatches: &'a [Dispatch],
    /// From [`SpanWriter::finish`].
    pub spans: &'a [u8],
}

/// An original address that now holds a jump, and where direct calls to it go in its place.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub original: u64,
    pub copy: u64,
}

/// A run of new code, and the original address that it stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub kind: SpanKind,
    pub size: u32,
    pub original: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpanKind {
    /// The original's instructions from that address on, byte for byte.
    Copied,
    /// Runs when the one instruction there would have, and does its work.
    StandIn,
    /// Added code, which unwinds as the instruction there does.
    Inserted,
}

/// New code that jumps through a new table.
#[derive(Clone, Debug)]
pub struct Dispatch {
    /// Holds the table's address and the jump. Several tables may share it.
    pub code: Range<u64>,
    /// The first and the last of the original instructions that it stands for.
    pub load: u64,
    pub jump: u64,
    pub table: Table,
    pub entries: u32,
    pub meaning: Meaning,
}

/// Entry `i` is `width` bytes at `address + i * width`, and leads to `base + (entry << shift)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Table {
    pub address: u64,
    pub width: u8,
    pub signed: bool,
    pub shift: u8,
    pub base: u64,
}

/// What entry `i` of a new table stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Meaning {
    /// Entry `i` of this table of the original.
    Clone(Table),
    /// The original address `start + i * step`, unless the entry is 0.
    Lookup { start: u64, step: u8 },
    /// There is none, and `table` is the original's. The code starts by comparing the index with this number and
    /// branching away if they differ. The rest of it goes where that entry does.
    Case(u32),
}

impl Witness {
    pub fn with_capacity(units: usize, span_bytes: usize) -> Self {
        Self { ends: Vec::with_capacity(units), spans: Vec::with_capacity(span_bytes), ..Self::default() }
    }

    pub fn add(&mut self, unit: Unit<'_>) {
        self.entries.extend_from_slice(unit.entries);
        self.parts.extend_from_slice(unit.parts);
        self.dispatches.extend_from_slice(unit.dispatches);
        self.spans.extend_from_slice(unit.spans);
        let ends = [self.entries.len(), self.parts.len(), self.dispatches.len(), self.spans.len()];
        self.ends.push(ends.map(|end| end as u32));
    }

    pub fn unit_count(&self) -> usize {
        self.ends.len()
    }

    pub fn unit(&self, index: usize) -> Unit<'_> {
        let starts = index.checked_sub(1).map_or([0; 4], |previous| self.ends[previous]);
        let range = |list: usize| starts[list] as usize..self.ends[index][list] as usize;
        Unit {
            entries: &self.entries[range(0)],
            parts: &self.parts[range(1)],
            dispatches: &self.dispatches[range(2)],
            spans: &self.spans[range(3)],
        }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }
}

impl<'a> Unit<'a> {
    pub fn span_reader(&self) -> SpanReader<'a> {
        SpanReader { packed: Cursor::new(self.spans, 0), expected: 0 }
    }
}

impl Span {
    /// What the next span most likely stands for.
    fn expected_next(self) -> u64 {
        self.original.wrapping_add(if self.kind == SpanKind::Copied { self.size.into() } else { 0 })
    }
}

/// Packs the spans of a unit, part by part.
#[derive(Default)]
pub struct SpanWriter {
    packed: Vec<u8>,
    expected: u64,
    pending: Option<Span>,
}

impl SpanWriter {
    /// Added code of one kind and address becomes one span.
    #[inline]
    pub fn push(&mut self, span: Span) {
        match &mut self.pending {
            Some(last) if (last.kind, last.original) == (span.kind, span.original) && span.kind != SpanKind::Copied => {
                last.size += span.size;
            }
            _ => {
                self.flush();
                self.pending = Some(span);
            }
        }
    }

    pub fn end_part(&mut self) {
        self.flush();
        self.packed.push(END_OF_PART);
    }

    pub fn finish(self) -> Box<[u8]> {
        self.packed.as_slice().into()
    }

    #[inline]
    fn flush(&mut self) {
        let Some(span) = self.pending.take() else { return };
        let difference = span.original.wrapping_sub(self.expected).cast_signed();
        let small_size = if span.size < 1 << (8 - SIZE_SHIFT) { span.size as u8 } else { 0 };
        self.packed.push(span.kind as u8 | if difference == 0 { 0 } else { HAS_DIFFERENCE } | small_size << SIZE_SHIFT);
        if small_size == 0 {
            self.number(span.size.into());
        }
        if difference != 0 {
            self.number(difference);
        }
        self.expected = span.expected_next();
    }

    fn number(&mut self, value: i64) {
        self.packed.extend_from_slice(gimli::leb128::write::Leb128::signed(value).bytes());
    }
}

pub struct SpanReader<'a> {
    packed: Cursor<'a>,
    expected: u64,
}

impl SpanReader<'_> {
    /// Gives `None` at the end of each part.
    #[inline]
    pub fn next_in_part(&mut self) -> Option<Span> {
        let head = self.packed.byte()?;
        let kind = *[SpanKind::Copied, SpanKind::StandIn, SpanKind::Inserted].get(usize::from(head & KIND_BITS))?;
        let size = if head >> SIZE_SHIFT == 0 { self.packed.sleb()? as u32 } else { (head >> SIZE_SHIFT).into() };
        let difference = if head & HAS_DIFFERENCE == 0 { 0 } else { self.packed.sleb()? };
        let span = Span { kind, size, original: self.expected.wrapping_add_signed(difference) };
        self.expected = span.expected_next();
        Some(span)
    }
}
