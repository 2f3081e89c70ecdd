//! A function's copy in a rewritten file, with the original instruction that each line stands for.
//!
//! The file does not record that, but the rewriter does, for the verifier. A [`CopyMap`] is that record in one run of
//! bytes, which can go from the worker that rewrote a file to the one that shows it.

use bolt_web_elf::Format;
use bolt_web_verify::Witness;
use bolt_web_verify::witness::{Span, SpanKind, Unit};

use super::CodeLine;
use super::listing::MOST_LINES;
use crate::workbench::{PositionRange, Workbench};
use crate::{Hex, Result};

const FORMAT: Format = Format { is_64: true, big_endian: false };

/// For each unit: the lowest and highest original address, how many parts and bytes of spans it has, where each part
/// starts, and the spans. It is never stored, so it has no version.
pub(crate) struct CopyMap(Vec<u8>);

impl CopyMap {
    pub fn encode(witness: &Witness) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut writer = FORMAT.writer(&mut bytes);
        for unit in (0..witness.unit_count()).map(|index| witness.unit(index)) {
            let originals = parts(unit.parts, unit.spans).flat_map(|(_, spans)| spans).map(|span| span.original);
            let (lowest, highest) = originals.fold((u64::MAX, 0), |(low, high), at| (at.min(low), at.max(high)));
            writer.word(lowest).word(highest).u32(unit.parts.len() as u32).u32(unit.spans.len() as u32);
            for &start in unit.parts {
                writer.word(start);
            }
            writer.bytes.extend_from_slice(unit.spans);
        }
        bytes
    }

    /// The start and spans of each part that stands for code in `function`.
    fn parts_for(&self, function: PositionRange) -> Vec<(u64, Vec<Span>)> {
        let (mut reader, wanted) = (FORMAT.reader(&self.0), function.start.0..function.end.0);
        let units = std::iter::from_fn(|| {
            let (lowest, highest, parts, spans) = (reader.u64()?, reader.u64()?, reader.u32()?, reader.u32()?);
            Some((lowest, highest, reader.bytes(8 * u64::from(parts))?, reader.bytes(spans.into())?))
        });
        let mut found = Vec::new();
        for (.., starts, spans) in units.filter(|&(lowest, highest, ..)| lowest < wanted.end && highest >= wanted.start)
        {
            let starts: Vec<u64> = starts.as_chunks().0.iter().map(|&start| u64::from_le_bytes(start)).collect();
            let is_wanted = |span: &Span| span.kind != SpanKind::Inserted && wanted.contains(&span.original);
            found.extend(parts(&starts, spans).filter(|(_, spans)| spans.iter().any(is_wanted)));
        }
        found
    }
}

fn parts<'a>(starts: &'a [u64], spans: &'a [u8]) -> impl Iterator<Item = (u64, Vec<Span>)> {
    let mut reader = Unit { entries: &[], parts: starts, dispatches: &[], spans }.span_reader();
    starts.iter().map(move |&start| (start, std::iter::from_fn(|| reader.next_in_part()).collect()))
}

impl Workbench<'_> {
    /// Takes what [`crate::Rewritten::copy_map`] gave for this file.
    pub fn set_copy_map(&mut self, map: Vec<u8>) {
        self.copies = Some(CopyMap(map));
    }

    /// The copy of the original's code in `function`. Empty if that stayed, or the file has been given no map.
    pub fn disassemble_copy(&self, function: PositionRange) -> Result<Vec<CodeLine>> {
        let mut copy = Vec::new();
        for (start, spans) in self.copies.iter().flat_map(|copies| copies.parts_for(function)) {
            let size = spans.iter().map(|span| u64::from(span.size)).sum();
            let (lines, _) = self.lines(start, size, (4 * MOST_LINES).saturating_sub(copy.len()))?;
            let (mut lines, mut start) = (lines.into_iter().peekable(), start);
            for Span { kind, size, original } in spans {
                let end = start.saturating_add(size.into());
                while let Some(line) = lines.next_if(|line| line.position.0 < end) {
                    let origin = match kind {
                        SpanKind::Copied => Some(original.wrapping_add(line.position.0.wrapping_sub(start))),
                        SpanKind::StandIn => Some(original),
                        SpanKind::Inserted => None,
                    };
                    copy.push(CodeLine { origin: origin.map(Hex), ..line });
                }
                start = end;
            }
        }
        Ok(copy)
    }
}
