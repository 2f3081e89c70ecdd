//! Finds and reads the CIEs and FDEs of a file.

use bolt_web_elf::{Address, Allowance, Elf, abi};
use rustc_hash::{FxHashMap, FxHashSet};

use super::cursor::{Cursor, encoding};
use crate::Error;

/// There are seven letters, and each has its effect once.
const LONGEST_AUGMENTATION: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cie<'a> {
    pub code_alignment: u64,
    pub data_alignment: i64,
    pub return_register: u16,
    pub personality: Option<Personality>,
    /// The augmentation letters that carry no data: `S` for a signal frame, and AArch64's `B` and `G`.
    pub marks: [Option<u8>; 3],
    pub has_lsda: bool,
    pub instructions: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Personality {
    pub address: u64,
    /// `address` is that of a pointer to the routine.
    pub indirect: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Fde<'a> {
    pub start: u64,
    pub end: u64,
    /// An index into [`Frames::cies`].
    pub cie: u32,
    pub lsda: Option<u64>,
    pub instructions: &'a [u8],
}

#[derive(Default)]
pub struct Frames<'a> {
    pub cies: Vec<Cie<'a>>,
    /// In address order, no two with one start.
    pub fdes: Vec<Fde<'a>>,
}

/// How a CIE says that its FDEs are written.
#[derive(Clone, Copy)]
struct FdeFormat {
    cie: u32,
    has_augmentation: bool,
    addresses: u8,
    lsda: u8,
}

impl Cie<'_> {
    pub fn is_signal_frame(&self) -> bool {
        self.marks.contains(&Some(b'S'))
    }
}

impl<'a> Frames<'a> {
    /// Reads the FDEs that an unwinder would find. As they are all written anew, one that cannot be read is an error.
    pub fn read(elf: &Elf<'a>) -> Result<Self, Error> {
        let at = |address| Some(Cursor { rest: elf.bytes_at(Address(address))?, address });
        let index = elf.segment(abi::PT_GNU_EH_FRAME).and_then(|header| read_index(at(header.address.0)?));
        let section = elf.section_named(".eh_frame");
        let in_section = section.map(|it| walk(Cursor { rest: elf.section_bytes(it), address: it.address.0 }));
        // `objcopy -R .eh_frame` leaves the index behind.
        let is_there =
            |start| at(start).is_some() && (elf.sections.is_empty() || elf.section_at(Address(start)).is_some());
        let (records, unlisted) = match (index, in_section) {
            (Some((start, _)), None) if !is_there(start) => Default::default(),
            // Zig lists only some, and its unwinder looks through the section for the rest.
            (Some((_, table)), Some(all)) if all.len() > table.len() && !table.is_empty() => (table, all),
            (Some((_, table)), _) if !table.is_empty() => (table, Vec::new()),
            (_, Some(all)) => (all, Vec::new()),
            (Some((start, _)), None) => (at(start).map(walk).unwrap_or_default(), Vec::new()),
            (None, None) if elf.sections.is_empty() => (search(elf), Vec::new()),
            (None, None) => Default::default(),
        };
        let frames = Self::from_records(&records, &unlisted, at)?;
        frames.limit_overlap(elf.data)?;
        Ok(frames)
    }

    /// Each FDE's program is run, and its code and exception table are read. Only a CIE's few bytes are really shared.
    fn limit_overlap(&self, file: &[u8]) -> Result<(), bolt_web_elf::Error> {
        let programs = self.fdes.iter().map(|fde| (fde.instructions.len() + self.cie(fde).instructions.len()) as u64);
        Allowance::for_parts(file).spend_all(programs, "the programs of its unwind records")?;
        let code = self.fdes.iter().map(|fde| (fde.end - fde.start).min(file.len() as u64));
        Allowance::for_parts(file).spend_all(code, "the ranges of its unwind records")
    }

    /// Reads a whole `.eh_frame` that lies at `address`.
    pub fn parse(bytes: &'a [u8], address: u64) -> Result<Self, Error> {
        let at = |to: u64| Some(Cursor { rest: bytes.get(to.checked_sub(address)? as usize..)?, address: to });
        Self::from_records(&walk(Cursor { rest: bytes, address }), &[], at)
    }

    /// Of `unlisted`, takes those that can be read and start where none of `records` does.
    fn from_records(records: &[u64], unlisted: &[u64], at: impl Fn(u64) -> Option<Cursor<'a>>) -> Result<Self, Error> {
        let mut frames = Self { cies: Vec::new(), fdes: Vec::with_capacity(records.len()) };
        let mut formats = FxHashMap::default();
        for &address in records {
            let fde = frames.read_fde(address, &at, &mut formats).ok_or(Error::UnwindRecord(address))?;
            frames.fdes.push(fde);
        }
        for &address in unlisted {
            let fde = frames.read_fde(address, &at, &mut formats);
            frames.fdes.extend(fde);
        }
        frames.fdes.retain(|fde| fde.start < fde.end && fde.start != 0);
        frames.fdes.sort_by_key(|fde| fde.start);
        frames.fdes.dedup_by_key(|fde| fde.start);
        Ok(frames)
    }

    pub fn cie(&self, fde: &Fde<'_>) -> &Cie<'a> {
        &self.cies[fde.cie as usize]
    }

    /// The index of the FDE that covers `address`.
    pub fn covering(&self, address: u64) -> Option<usize> {
        let index = self.fdes.partition_point(|fde| fde.start <= address).checked_sub(1)?;
        (address < self.fdes[index].end).then_some(index)
    }

    fn read_fde(
        &mut self,
        address: u64,
        at: &impl Fn(u64) -> Option<Cursor<'a>>,
        formats: &mut FxHashMap<u64, FdeFormat>,
    ) -> Option<Fde<'a>> {
        let mut body = record(&mut at(address)?)?;
        let cie = body.address.checked_sub(body.unsigned(4)?)?;
        let format = match formats.get(&cie) {
            Some(&format) => format,
            None => *formats.entry(cie).or_insert(self.read_cie(record(&mut at(cie)?)?)?),
        };
        let start = body.pointer(format.addresses)?;
        let end = start.checked_add(body.number(format.addresses)?)?;
        let mut lsda = None;
        if format.has_augmentation {
            let length = body.uleb()?;
            let mut data = body.part(length)?;
            if format.lsda != encoding::OMIT {
                lsda = Some(data.pointer(format.lsda)?).filter(|&address| address != 0);
            }
        }
        Some(Fde { start, end, cie: format.cie, lsda, instructions: body.rest })
    }

    fn read_cie(&mut self, mut body: Cursor<'a>) -> Option<FdeFormat> {
        let (0, version @ (1 | 3)) = (body.unsigned(4)?, body.byte()?) else { return None };
        let letters = body.take(memchr::memchr(0, body.at_most(LONGEST_AUGMENTATION + 1).rest)? as u64)?;
        body.byte()?;
        let (code_alignment, data_alignment) = (body.uleb()?, body.sleb()?);
        let return_register = if version == 1 { body.byte()?.into() } else { body.uleb()?.try_into().ok()? };
        let cie = self.cies.len() as u32;
        let mut format = FdeFormat { cie, has_augmentation: !letters.is_empty(), addresses: 0, lsda: encoding::OMIT };
        let (mut personality, mut marks) = (None, [None; 3]);
        if format.has_augmentation {
            let length = body.uleb()?;
            let mut data = body.part(length)?;
            for &letter in letters.strip_prefix(b"z")? {
                match letter {
                    b'R' => format.addresses = data.byte()?,
                    b'L' => format.lsda = data.byte()?,
                    b'P' => personality = Some(read_personality(&mut data)?),
                    _ => marks[b"SBG".iter().position(|&mark| mark == letter)?] = Some(letter),
                }
            }
        }
        let has_lsda = format.lsda != encoding::OMIT;
        let instructions = body.rest;
        self.cies.push(Cie {
            code_alignment,
            data_alignment,
            return_register,
            personality,
            marks,
            has_lsda,
            instructions,
        });
        (code_alignment != 0 && data_alignment != 0).then_some(format)
    }
}

fn read_personality(data: &mut Cursor<'_>) -> Option<Personality> {
    let format = data.byte()?;
    let field = data.address;
    let address = data.pointer(format)?;
    // The loader may fill in a whole pointer, so point at it where it is.
    let is_whole_pointer = format == 0;
    Some(if is_whole_pointer {
        Personality { address: field, indirect: true }
    } else {
        Personality { address, indirect: format & encoding::INDIRECT != 0 }
    })
}

/// Splits off the body of the next record, unless it is the terminator.
fn record<'a>(cursor: &mut Cursor<'a>) -> Option<Cursor<'a>> {
    let length = cursor.unsigned(4).filter(|&length| length != 0)?;
    cursor.part(length)
}

/// The address of each FDE, up to the terminator or the first thing that is no record.
fn walk(cursor: Cursor<'_>) -> Vec<u64> {
    walk_while(cursor, |_| true)
}

/// Also stops at a CIE whose address `is_wanted` turns down.
fn walk_while(mut cursor: Cursor<'_>, mut is_wanted: impl FnMut(u64) -> bool) -> Vec<u64> {
    let (mut cies, mut fdes) = (Vec::new(), Vec::new());
    while let Some(mut body) = record(&mut cursor) {
        let field = body.address;
        match body.unsigned(4) {
            Some(0) if !is_wanted(field.wrapping_sub(4)) => break,
            Some(0) => cies.push(field.wrapping_sub(4)),
            Some(back) if cies.binary_search(&field.wrapping_sub(back)).is_ok() => fdes.push(field.wrapping_sub(4)),
            _ => break,
        }
    }
    fdes
}

/// The address of `.eh_frame`, and of each FDE in the search table, from `.eh_frame_hdr`.
fn read_index(mut cursor: Cursor<'_>) -> Option<(u64, Vec<u64>)> {
    let base = cursor.address;
    let &[1, pointer_format, count_format, table_format] = cursor.take(4)? else { return None };
    let start = cursor.pointer(pointer_format)?;
    if count_format == encoding::OMIT || table_format != encoding::DATA_RELATIVE | encoding::SIGNED_32 {
        return Some((start, Vec::new()));
    }
    let entries = (0..cursor.number(count_format)?).map(|_| {
        cursor.take(4)?;
        Some(base.wrapping_add(cursor.number(encoding::SIGNED_32)?))
    });
    Some((start, entries.collect::<Option<_>>()?))
}

/// A static program may name its `.eh_frame` only in code. Looks for runs of records that begin with a CIE.
fn search(elf: &Elf<'_>) -> Vec<u64> {
    let (mut fdes, mut seen): (Vec<u64>, _) = (Vec::new(), FxHashSet::default());
    for segment in elf.loads() {
        let bytes = elf.segment_bytes(segment);
        // A CIE has a length, an id of 0, a version and an augmentation string.
        let letters =
            memchr::memchr_iter(b'z', bytes).filter(|&z| z >= 9 && matches!(bytes[z - 5..z], [0, 0, 0, 0, 1 | 3]));
        for id in letters.map(|z| z - 9) {
            let address = segment.address.0.wrapping_add(id as u64);
            if fdes.last().is_none_or(|&last| last < address) {
                fdes.extend(walk_while(Cursor { rest: &bytes[id..], address }, |cie| seen.insert(cie)));
            }
        }
    }
    fdes
}
