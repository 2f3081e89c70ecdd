//! Finds the FDE for an address, as an unwinder does: by a binary search for the last one that starts at or before it.
//!
//! gimli's reader will not do here: it refuses some CIEs of AArch64, and does not give a program's bytes.

use std::ops::Range;

use bolt_web_elf::abi;
use rustc_hash::FxHashSet;

use crate::cursor::{Cursor, INDIRECT, OMITTED};
use crate::files::Memory;

/// Signed 32-bit distances from the start of `.eh_frame_hdr`: the only kind of table that unwinders search.
const SEARCHABLE: u8 = 0x3b;

pub struct Index<'a> {
    pub memory: &'a Memory<'a>,
    /// The first instruction and the address of each FDE.
    pub table: Vec<(u64, u64)>,
}

/// An FDE, with its CIE.
#[derive(Clone)]
pub struct Record<'a> {
    /// Ends where the next FDE starts, if that is sooner than it says.
    pub range: Range<u64>,
    pub lsda: Option<u64>,
    pub common: Common<'a>,
    pub program: &'a [u8],
}

#[derive(Clone, Copy, Default)]
pub struct Common<'a> {
    pub code_unit: u64,
    pub data_unit: i64,
    pub program: &'a [u8],
    pub handling: Handling,
    has_augmentation: bool,
    address_encoding: u8,
    lsda_encoding: Option<u8>,
}

/// What a CIE says besides its rows.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Handling {
    pub return_register: u64,
    /// The routine's address, and whether that is only where its address is stored.
    pub personality: Option<(u64, bool)>,
    /// A bit for each augmentation letter that carries no data.
    marks: u32,
}

/// Remembers where the last search ended, and the last CIE. The next is nearly always close by.
#[derive(Default)]
pub struct Finder<'a> {
    position: usize,
    common: Option<(u64, Common<'a>)>,
}

impl<'a> Index<'a> {
    /// The output's: its search table, as it is stored.
    pub fn searched(memory: &'a Memory<'a>) -> Self {
        Self { memory, table: header(memory).map(|(_, table)| table).unwrap_or_default() }
    }

    /// The original's, which may have no search table.
    pub fn gathered(memory: &'a Memory<'a>) -> Self {
        let (elf, mut index) = (memory.elf, Self { memory, table: Vec::new() });
        match (header(memory), elf.section_named(".eh_frame")) {
            (Some((_, table)), section) if !table.is_empty() => {
                section
                    .into_iter()
                    .for_each(|it| index.add_run(Cursor::new(elf.section_bytes(it), it.address.0), |_| true));
                // The table comes first, but may leave some out.
                let is_partial = index.table.len() > table.len();
                let all = std::mem::replace(&mut index.table, table);
                index.table.extend(all.into_iter().filter(|_| is_partial));
            }
            (_, Some(section)) => index.add_run(Cursor::new(elf.section_bytes(section), section.address.0), |_| true),
            (Some((start, _)), None) => index.add_run(memory.cursor(start), |_| true),
            (None, None) if elf.sections.is_empty() => index.add_unnamed_runs(),
            (None, None) => {}
        }
        // A linker leaves an FDE that is empty, or at 0, for code that it discarded.
        let mut finder = Finder::default();
        index.table.retain_mut(|(start, address)| {
            let range = finder.read(memory, *address).map_or(0..0, |record| record.range);
            *start = range.start;
            !range.is_empty() && range.start != 0
        });
        index.table.sort_by_key(|entry| entry.0);
        index.table.dedup_by_key(|entry| entry.0);
        index
    }

    /// Adds FDEs for as long as each refers to a CIE of the same run, and each CIE `is_new`.
    fn add_run(&mut self, mut run: Cursor<'_>, mut is_new: impl FnMut(u64) -> bool) {
        let start = run.address();
        while let (address, Some(mut body)) = (run.address(), body(&mut run)) {
            match body.fixed(4, false) {
                Some(0) if is_new(address) => {}
                Some(back @ 1..) if back <= address + 4 - start => self.table.push((0, address)),
                _ => break,
            }
        }
    }

    /// A static program with no section headers names its `.eh_frame` only in code.
    fn add_unnamed_runs(&mut self) {
        let mut seen = FxHashSet::default();
        for load in self.memory.elf.loads() {
            let bytes = self.memory.elf.segment_bytes(load);
            for z in memchr::memchr_iter(b'z', bytes) {
                let [.., _, _, _, _, 0, 0, 0, 0, 1 | 3] = bytes[..z] else { continue };
                let address = load.address.0 + z as u64 - 9;
                if self.table.last().is_none_or(|last| last.1 < address) {
                    self.add_run(self.memory.cursor(address), |cie| seen.insert(cie));
                }
            }
        }
    }
}

impl<'a> Finder<'a> {
    /// The record that covers `address`.
    pub fn find(&mut self, index: &Index<'a>, address: u64) -> Option<Record<'a>> {
        let table = &index.table;
        let is_last_before = |&position: &usize| {
            table.get(position).is_some_and(|entry| entry.0 <= address)
                && table.get(position + 1).is_none_or(|next| address < next.0)
        };
        let search = || table.partition_point(|entry| entry.0 <= address).checked_sub(1);
        self.position = (self.position..self.position + 3).find(is_last_before).or_else(search)?;
        let (start, at) = table[self.position];
        let mut record = self.read(index.memory, at).filter(|record| record.range.start == start)?;
        record.range.end = record.range.end.min(table.get(self.position + 1).map_or(u64::MAX, |next| next.0));
        record.range.contains(&address).then_some(record)
    }

    fn read(&mut self, memory: &Memory<'a>, address: u64) -> Option<Record<'a>> {
        let mut body = body(&mut memory.cursor(address))?;
        let cie = body.address().checked_sub(body.fixed(4, false)?)?;
        let common = match self.common {
            Some((last, common)) if last == cie => common,
            _ => self.common.insert((cie, read_common(memory.cursor(cie))?)).1,
        };
        let start = body.pointer(common.address_encoding)?;
        let end = start.checked_add(body.number(common.address_encoding)?)?;
        let mut data = if common.has_augmentation { body.counted()? } else { Cursor::default() };
        let lsda = common.lsda_encoding.map_or(Some(0), |encoding| data.pointer(encoding))?;
        Some(Record { range: start..end, lsda: (lsda != 0).then_some(lsda), common, program: body.bytes })
    }
}

/// The address of `.eh_frame`, and the search table if there is one.
fn header(memory: &Memory<'_>) -> Option<(u64, Vec<(u64, u64)>)> {
    let base = memory.elf.segment(abi::PT_GNU_EH_FRAME)?.address.0;
    let mut header = memory.cursor(base);
    let &[1, frames_encoding, count_encoding, table_encoding] = header.split(4)?.bytes else { return None };
    let frames = header.pointer(frames_encoding)?;
    let count =
        if count_encoding == OMITTED || table_encoding != SEARCHABLE { 0 } else { header.number(count_encoding)? };
    let address = |field: [u8; 4]| base.wrapping_add_signed(i32::from_le_bytes(field).into());
    let entries = header.split(count.checked_mul(8)?)?.bytes.as_chunks().0.as_chunks().0;
    Some((frames, entries.iter().map(|&[start, record]| (address(start), address(record))).collect()))
}

/// Splits off the next record, less its length, unless it is the terminator.
fn body<'a>(records: &mut Cursor<'a>) -> Option<Cursor<'a>> {
    let length = records.fixed(4, false).filter(|&length| length > 0)?;
    records.split(length)
}

fn read_common(mut record: Cursor<'_>) -> Option<Common<'_>> {
    let mut body = body(&mut record)?;
    let [0, 0, 0, 0, version @ (1 | 3)] = *body.split(5)?.bytes else { return None };
    let (_, letters) = body.split(body.bytes.iter().position(|&byte| byte == 0)? as u64 + 1)?.bytes.split_last()?;
    let mut common = Common { code_unit: body.uleb()?, data_unit: body.sleb()?, ..Common::default() };
    common.handling.return_register = if version == 1 { body.byte()?.into() } else { body.uleb()? };
    common.has_augmentation = letters.first() == Some(&b'z');
    let mut data = if common.has_augmentation { body.counted()? } else { Cursor::default() };
    for &letter in &letters[common.has_augmentation.into()..] {
        match letter {
            b'R' => common.address_encoding = data.byte()?,
            b'L' => common.lsda_encoding = Some(data.byte()?).filter(|&encoding| encoding != OMITTED),
            b'P' => {
                let (encoding, field) = (data.byte()?, data.address());
                let routine = (data.pointer(encoding)?, encoding & INDIRECT != 0);
                // The loader may relocate a whole pointer, so it is known by where it is stored.
                common.handling.personality = Some(if encoding == 0 { (field, true) } else { routine });
            }
            b'B' | b'G' | b'S' => common.handling.marks |= 1 << (letter - b'A'),
            _ => return None,
        }
    }
    Some(Common { program: body.bytes, ..common })
}
