//! Reads `.debug_frame`, whose records DWARF 5 gives in section 6.4.1.
//!
//! Only debuggers use it, and `strip` removes it. So the analysis takes nothing from it: a file and its stripped twin
//! must be rewritten alike.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::cursor::Cursor;
use super::{Cie, Fde, Frames};

/// A length that announces the 64-bit format.
const WIDE: u64 = 0xffff_ffff;

impl<'a> Frames<'a> {
    /// `None` at damage. Leaves out the FDEs of discarded code, whose start `is_code` turns down.
    pub fn parse_debug_frame(section: &'a [u8], is_code: impl Fn(u64) -> bool) -> Option<Self> {
        let (mut frames, mut numbers) = (Self::default(), FxHashMap::default());
        let mut cursor = Cursor { rest: section, address: 0 };
        while !cursor.rest.is_empty() {
            let (Some(pointer), mut body) = record(&mut cursor)? else { continue };
            let (start, size) = (body.unsigned(8)?, body.unsigned(8)?);
            if size == 0 || !is_code(start) {
                continue;
            }
            if let Entry::Vacant(number) = numbers.entry(pointer) {
                let rest = section.get(usize::try_from(pointer).ok()?..)?;
                let (None, cie) = record(&mut Cursor { rest, address: pointer })? else { return None };
                number.insert(frames.cies.len() as u32);
                frames.cies.push(read_cie(cie).filter(|cie| cie.initial_row().is_some())?);
            }
            let (end, cie) = (start.checked_add(size)?, numbers[&pointer]);
            frames.fdes.push(Fde { start, end, cie, lsda: None, instructions: body.rest });
        }
        frames.fdes.sort_by_key(|fde| fde.start);
        frames.fdes.dedup_by_key(|fde| fde.start);
        Some(frames)
    }
}

/// Splits off the next record. Gives the offset of its CIE if it is an FDE, and the rest of its body.
fn record<'a>(cursor: &mut Cursor<'a>) -> Option<(Option<u64>, Cursor<'a>)> {
    let (length, size, cie_id) = match cursor.unsigned(4)? {
        WIDE => (cursor.unsigned(8)?, 8, u64::MAX),
        length => (length, 4, WIDE),
    };
    let mut body = cursor.part(length)?;
    let pointer = if length == 0 { cie_id } else { body.unsigned(size)? };
    Some(((pointer != cie_id).then_some(pointer), body))
}

fn read_cie(mut body: Cursor<'_>) -> Option<Cie<'_>> {
    let (version, mut marks) = (body.byte().filter(|version| matches!(version, 1 | 3 | 4))?, [None; 3]);
    while let letter @ 1.. = body.byte()? {
        let is_repeat = marks[b"SBG".iter().position(|&mark| mark == letter)?].replace(letter).is_some();
        (!is_repeat).then_some(())?;
    }
    // The sizes of an address and of a segment selector.
    if version == 4 && body.take(2)? != [8, 0] {
        return None;
    }
    let (code_alignment, data_alignment) = (body.uleb()?, body.sleb()?);
    let return_register = if version == 1 { body.byte()?.into() } else { body.uleb()?.try_into().ok()? };
    let (personality, has_lsda, instructions) = (None, false, body.rest);
    let cie = Cie { code_alignment, data_alignment, return_register, personality, marks, has_lsda, instructions };
    (code_alignment != 0 && data_alignment != 0).then_some(cie)
}
