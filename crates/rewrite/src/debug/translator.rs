//! Questions about an [`AddressMap`]: where an instruction, or a range of them, runs now.

use std::cell::Cell;
use std::ops::Range;

use bolt_web_elf::{Address, Elf};
use bolt_web_isa::NewAddress;

use super::Failure;
use crate::{AddressMap, Piece};

/// An entry jump, with its branch mark, is no longer than this.
const ENTRY_JUMP_SIZE: u64 = 16;
/// Ranges nest, so each piece is looked at many times; but only a damaged file asks for more than this for each
/// piece and each byte that it has. The survey of the DWARF cannot tell, as it depends on how the code was cut up.
const VISITS_ALLOWED: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Old instructions, byte for byte, whether they moved or not.
    Copied,
    /// The instruction at `old`, in another form.
    Changed,
    /// Runs before the instruction at `old`.
    Inserted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub old: u64,
    pub new: Range<u64>,
    pub kind: Kind,
    pub clobbers: u32,
}

pub struct Translator {
    /// By old address.
    pieces: Vec<Piece>,
    /// The highest old address that any piece up to this index covers.
    reach: Vec<u64>,
    /// Sorted and disjoint: old code that runs elsewhere, or not at all.
    gone: Vec<Range<u64>>,
    entries: Vec<(Address, NewAddress)>,
    code: Vec<Range<u64>>,
    visits_left: Cell<u64>,
}

impl Translator {
    /// `debug_size` is that of any separate debug file.
    pub fn new(elf: &Elf<'_>, debug_size: usize, map: AddressMap) -> Self {
        let code = elf.loads().filter(|load| load.is_executable()).map(|load| load.address.0..load.end().0);
        Self::within(code.collect(), elf.data.len() + debug_size, map)
    }

    fn within(code: Vec<Range<u64>>, file_size: usize, map: AddressMap) -> Self {
        let AddressMap { mut pieces, retired, shared, mut entries } = map;
        pieces.sort_by_key(|piece| (piece.old, piece.new));
        entries.sort_unstable();
        let covered = pieces.iter().map(|piece| piece.old.0..piece.old.0 + u64::from(piece.old_size));
        let gone = merged(covered.chain(retired.iter().map(|range| range.start.0..range.end.0)).collect());
        let gone = between(between(gone).into_iter().chain(shared.iter().map(|it| it.start.0..it.end.0)).collect());
        pieces.retain(|piece| piece.new_size > 0);
        let reach = pieces.iter().scan(0, |reach: &mut u64, piece| {
            *reach = (*reach).max(piece.old.0 + u64::from(piece.old_size.saturating_sub(1)));
            Some(*reach)
        });
        let visits_left = Cell::new((pieces.len() as u64 + file_size as u64) * VISITS_ALLOWED);
        Self { reach: reach.collect(), pieces, gone, entries, code, visits_left }
    }

    /// Linkers leave the debug information of code that they discard, with an address such as 0 or -1.
    pub fn is_code(&self, address: u64) -> bool {
        address > 1 && self.code.iter().any(|code| code.contains(&address))
    }

    fn pieces_in(&self, old: &Range<u64>) -> &[Piece] {
        let rest = &self.pieces[self.reach.partition_point(|&reach| reach < old.start)..];
        &rest[..rest.partition_point(|piece| piece.old.0 < old.end)]
    }

    fn gone_in(&self, old: &Range<u64>) -> &[Range<u64>] {
        let rest = &self.gone[self.gone.partition_point(|gone| gone.end <= old.start)..];
        &rest[..rest.partition_point(|gone| gone.start < old.end)]
    }

    pub fn spend(&self, visits: usize) -> Result<(), Failure> {
        let left = self.visits_left.get().checked_sub(visits as u64 + 1);
        self.visits_left.set(left.ok_or(Failure::Unsupported("its address ranges overlap beyond reason"))?);
        Ok(())
    }

    /// All the code that runs for `old`, in no order.
    pub fn spans(&self, old: Range<u64>) -> Result<Vec<Span>, Failure> {
        let (pieces, gone) = (self.pieces_in(&old), self.gone_in(&old));
        self.spend(pieces.len() + gone.len())?;
        if old.is_empty() || !self.is_code(old.start) {
            return Ok(Vec::new());
        }
        let mut spans: Vec<Span> = pieces.iter().filter_map(|piece| clip(piece, &old)).collect();
        let starts = [old.start].into_iter().chain(gone.iter().map(|gone| gone.end));
        let ends = gone.iter().map(|gone| gone.start).chain([old.end]);
        let stays = starts.zip(ends).filter(|(start, end)| start < end);
        spans.extend(stays.map(|(start, end)| Span { old: start, new: start..end, kind: Kind::Copied, clobbers: 0 }));
        Ok(spans)
    }

    /// The same as sorted, separate ranges.
    pub fn ranges(&self, old: impl IntoIterator<Item = Range<u64>>) -> Result<Vec<Range<u64>>, Failure> {
        let mut ranges = Vec::new();
        for old in old {
            ranges.extend(self.spans(old)?.into_iter().map(|span| span.new));
        }
        Ok(merged(ranges))
    }

    /// The jumps that old entries in a range hold. Function pointers still point at them.
    pub fn entry_jumps(&self, old: &Range<u64>) -> Result<Vec<Range<u64>>, Failure> {
        let first = self.entries.partition_point(|(entry, _)| entry.0 < old.start);
        let count = self.entries[first..].partition_point(|(entry, _)| entry.0 < old.end);
        self.spend(count)?;
        let jump = |index: usize| {
            let start = self.entries[index].0.0;
            let gone = self.gone_in(&(start..start + 1)).first()?;
            let next = self.entries.get(index + 1).map_or(u64::MAX, |(next, _)| next.0);
            Some(start..(start + ENTRY_JUMP_SIZE).min(gone.end).min(next).min(old.end))
        };
        Ok((first..first + count).filter(|_| self.is_code(old.start)).filter_map(jump).collect())
    }

    /// The registers that, somewhere in a range, may not hold what the compiler said they do.
    pub fn clobbers(&self, old: &Range<u64>) -> Result<u32, Failure> {
        let pieces = self.pieces_in(old);
        self.spend(pieces.len())?;
        Ok(pieces.iter().fold(0, |clobbers, piece| clobbers | piece.clobbers))
    }

    /// Where the symbol of the function at `old` is now.
    pub fn entry(&self, old: u64) -> Option<u64> {
        let entry = self.entries[self.entries.binary_search_by_key(&old, |(entry, _)| entry.0).ok()?];
        let has_piece = self.pieces.binary_search_by_key(&entry, |piece| (piece.old, piece.new)).is_ok();
        has_piece.then_some(entry.1.0)
    }

    /// Each place where the instruction at `old` runs.
    pub fn instances(&self, old: u64) -> impl Iterator<Item = u64> {
        let byte = old..old.saturating_add(1);
        let stays = self.gone_in(&byte).is_empty().then_some(old);
        let spans = self.pieces_in(&byte).iter().filter_map(move |piece| clip(piece, &byte));
        spans.filter(|span| span.kind != Kind::Inserted).map(|span| span.new.start).chain(stays)
    }

    /// Where the call that returned to `old` returns now.
    pub fn return_address(&self, old: u64) -> Option<u64> {
        let last_byte = old.checked_sub(1)?..old;
        let mut spans = self.pieces_in(&last_byte).iter().filter_map(|piece| clip(piece, &last_byte));
        let moved = spans.find(|span| span.kind != Kind::Inserted).map(|span| span.new.end);
        moved.or(self.gone_in(&last_byte).is_empty().then_some(old))
    }
}

/// The part of a piece that stands for `old`.
fn clip(piece: &Piece, old: &Range<u64>) -> Option<Span> {
    let (first, clobbers) = (piece.old.0, piece.clobbers);
    let (old_end, new) = (first + u64::from(piece.old_size), piece.new.0..piece.new.0 + u64::from(piece.new_size));
    if piece.old_size == 0 {
        return old.contains(&first).then_some(Span { old: first, new, kind: Kind::Inserted, clobbers });
    }
    let kind = if piece.old_size == piece.new_size { Kind::Copied } else { Kind::Changed };
    let moved = |address: u64| match kind {
        Kind::Changed if address == old_end => new.end,
        // A call's last byte stands for the time while the callee runs, and gcc starts ranges there.
        Kind::Changed if address > first => new.end - 1,
        _ => new.start + (address - first),
    };
    let (start, end) = (old.start.max(first), old.end.min(old_end));
    (start < end).then(|| Span { old: start, new: moved(start)..moved(end), kind, clobbers })
}

/// All the addresses that are in none of `ranges`.
fn between(ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    let ranges = merged(ranges);
    let starts = [0].into_iter().chain(ranges.iter().map(|range| range.end));
    let ends = ranges.iter().map(|range| range.start).chain([u64::MAX]);
    starts.zip(ends).filter(|(start, end)| start < end).map(|(start, end)| start..end).collect()
}

/// Sorts ranges, and joins those that touch.
pub fn merged(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A function at 0x100: a probe, 8 copied bytes, a widened call, padding, and a cold block placed first.
    fn translator() -> Translator {
        let piece = |old, old_size, new, new_size| Piece {
            old: Address(old),
            old_size,
            new: NewAddress(new),
            new_size,
            clobbers: 0,
        };
        let map = AddressMap {
            pieces: vec![
                piece(0x110, 4, 0x800, 4),
                piece(0x100, 0, 0x900, 7),
                piece(0x100, 8, 0x907, 8),
                piece(0x108, 2, 0x90f, 5),
            ],
            retired: vec![Address(0x100)..Address(0x114)],
            shared: Vec::new(),
            entries: vec![(Address(0x100), NewAddress(0x900))],
        };
        Translator::within(std::iter::once(0..0x200).collect(), 0, map)
    }

    #[test]
    fn ranges_follow_their_code() {
        let ranges = |old| translator().ranges([old]).unwrap();
        assert_eq!(ranges(0xf0..0x120), [0xf0..0x100, 0x114..0x120, 0x800..0x804, 0x900..0x914]);
        assert_eq!(ranges(0x104..0x112), [0x800..0x802, 0x90b..0x914]);
        assert_eq!(ranges(0x109..0x112), [0x800..0x802, 0x913..0x914]);
        assert_eq!(ranges(0x10a..0x110), []);
        assert_eq!(ranges(0..0x180), [], "discarded code");
    }

    #[test]
    fn points_skip_probes() {
        let translator = translator();
        let instances = |old| translator.instances(old).collect::<Vec<_>>();
        assert_eq!(
            [0x100, 0x103, 0x108, 0x10c, 0x150].map(instances),
            [vec![0x907], vec![0x90a], vec![0x90f], vec![], vec![0x150]]
        );
        assert_eq!(
            [0x108, 0x10a, 0x110, 0x100].map(|old| translator.return_address(old)),
            [Some(0x90f), Some(0x914), None, Some(0x100)]
        );
    }
}
