//! The encodings of a relocation table.
//!
//! - **REL** and **RELA** are arrays of offset, type and symbol; RELA adds the addend.
//! - **RELR** holds only relative entries. An even word is an address; an odd word is a bitmap of the 63 (or 31)
//!   words that follow those already covered.
//! - **CREL** starts with a count, and gives each entry as LEB128 differences from the one before, leaving out fields
//!   that did not change.
//! - **Android's packed form** starts with "APS2" and a count. Entries come in groups, whose header holds the fields
//!   that they share.

use gimli::leb128;
use gimli::{EndianSlice, LittleEndian, Reader as _};
use object::elf::{self as abi, RelocationType, SectionType};

use super::Relocation;
use super::types::{Class, Types};
use crate::Format;

const CREL_HAS_ADDENDS: u64 = 4;

const ANDROID_MAGIC: &[u8] = b"APS2";
const SHARES_INFO: i64 = 1;
const SHARES_STRIDE: i64 = 2;
const SHARES_ADDEND: i64 = 4;
const HAS_ADDENDS: i64 = 8;

const TRUNCATED: &str = "ends in the middle of an entry";
const TOO_MANY: &str = "claims more entries than the file can have, or than the 33 million that are read";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Rela,
    Rel,
    Relr,
    Crel { addends: bool },
    AndroidRela,
    AndroidRel,
}

impl Encoding {
    pub fn name(self) -> &'static str {
        match self {
            Encoding::Rela => "RELA",
            Encoding::Rel => "REL",
            Encoding::Relr => "RELR",
            Encoding::Crel { .. } => "CREL",
            Encoding::AndroidRela => "Android RELA",
            Encoding::AndroidRel => "Android REL",
        }
    }

    /// Whether addends are in the table, and not at the places.
    pub fn has_addends(self) -> bool {
        matches!(self, Encoding::Rela | Encoding::Crel { addends: true } | Encoding::AndroidRela)
    }

    /// `sh_entsize`.
    pub fn entry_size(self, format: Format) -> u64 {
        let word = format.word_size() as u64;
        match self {
            Encoding::Rela => 3 * word,
            Encoding::Rel => 2 * word,
            Encoding::Relr => word,
            _ => 1,
        }
    }

    pub fn section_kind(self) -> SectionType {
        match self {
            Encoding::Rela => abi::SHT_RELA,
            Encoding::Rel => abi::SHT_REL,
            Encoding::Relr => abi::SHT_RELR,
            Encoding::Crel { .. } => abi::SHT_CREL,
            Encoding::AndroidRela => abi::SHT_ANDROID_RELA,
            Encoding::AndroidRel => abi::SHT_ANDROID_REL,
        }
    }

    pub fn of_section(kind: SectionType) -> Option<Self> {
        Some(match kind {
            abi::SHT_RELA => Encoding::Rela,
            abi::SHT_REL => Encoding::Rel,
            abi::SHT_RELR | abi::SHT_ANDROID_RELR => Encoding::Relr,
            abi::SHT_CREL => Encoding::Crel { addends: true },
            abi::SHT_ANDROID_RELA => Encoding::AndroidRela,
            abi::SHT_ANDROID_REL => Encoding::AndroidRel,
            _ => return None,
        })
    }
}

impl Relocation {
    pub(crate) fn new(offset: u64, kind: RelocationType, symbol: u32, addend: i64) -> Self {
        Self { offset, addend, kind, symbol, table: 0, has_addend: true, edited: false, removed: false }
    }

    fn from_info(types: Types, offset: u64, info: u64, addend: i64) -> Self {
        let (symbol, kind) = types.split_info(info);
        Self::new(types.format.wrap(offset), kind, symbol, types.format.signed(addend.cast_unsigned()))
    }
}

/// Appends a table's entries to `out`, which never grows past `limit`. A CREL table's own header completes `encoding`.
/// The error finishes a sentence about the table.
pub(super) fn decode(
    encoding: &mut Encoding,
    types: Types,
    bytes: &[u8],
    limit: usize,
    out: &mut Vec<Relocation>,
) -> Result<(), &'static str> {
    let room = limit.saturating_sub(out.len()) as u64;
    match encoding {
        Encoding::Rela | Encoding::Rel => decode_array(*encoding, types, bytes, room, out),
        Encoding::Relr => decode_relr(types, bytes, room, out),
        Encoding::Crel { addends } => {
            let mut reader = EndianSlice::new(bytes, LittleEndian);
            let header = reader.read_uleb128().map_err(|_| TRUNCATED)?;
            *addends = header & CREL_HAS_ADDENDS != 0;
            if header >> 3 > room {
                return Err(TOO_MANY);
            }
            decode_crel(types.format, header, reader, out).map_err(|_| TRUNCATED)
        }
        Encoding::AndroidRela | Encoding::AndroidRel => {
            let mut reader =
                EndianSlice::new(bytes.strip_prefix(ANDROID_MAGIC).ok_or("does not start with APS2")?, LittleEndian);
            let count = reader.read_sleb128().map_err(|_| TRUNCATED)?.cast_unsigned();
            if count > room {
                return Err(TOO_MANY);
            }
            decode_android(types, count, reader, out).ok_or("has a broken group of entries")
        }
    }
}

pub(crate) fn encode(encoding: Encoding, types: Types, entries: &[Relocation]) -> Vec<u8> {
    let mut bytes = Vec::new();
    match encoding {
        Encoding::Rela | Encoding::Rel => {
            let mut writer = types.format.writer(&mut bytes);
            for entry in entries {
                writer.word(entry.offset).word(types.join_info(entry.symbol, entry.kind));
                if encoding.has_addends() {
                    writer.word(entry.addend.cast_unsigned());
                }
            }
        }
        Encoding::Relr => encode_relr(types.format, entries, &mut bytes),
        Encoding::Crel { addends } => encode_crel(types.format, addends, entries, &mut bytes),
        Encoding::AndroidRela | Encoding::AndroidRel => {
            encode_android(types, encoding.has_addends(), entries, &mut bytes)
        }
    }
    bytes
}

fn decode_array(
    encoding: Encoding,
    types: Types,
    bytes: &[u8],
    room: u64,
    out: &mut Vec<Relocation>,
) -> Result<(), &'static str> {
    let records = bytes.chunks_exact(encoding.entry_size(types.format) as usize);
    if records.len() as u64 > room {
        return Err(TOO_MANY);
    }
    let is_whole = records.remainder().is_empty();
    out.extend(records.map(|record| {
        let mut reader = types.format.reader(record);
        let mut word = || reader.word().unwrap_or(0);
        Relocation::from_info(types, word(), word(), word().cast_signed())
    }));
    if is_whole { Ok(()) } else { Err(TRUNCATED) }
}

fn decode_relr(types: Types, bytes: &[u8], room: u64, out: &mut Vec<Relocation>) -> Result<(), &'static str> {
    let mut words = types.format.reader(bytes);
    let entries = |word: u64| if word & 1 == 0 { 1 } else { u64::from(word.count_ones() - 1) };
    if std::iter::from_fn(|| words.word()).map(entries).sum::<u64>() > room {
        return Err(TOO_MANY);
    }
    let kind = types.of_class(Class::Relative).unwrap_or(RelocationType(0));
    let size = types.format.word_size() as u64;
    let mut reader = types.format.reader(bytes);
    let mut next = 0;
    while let Some(word) = reader.word() {
        let (start, mut bits, covered) = if word & 1 == 0 { (word, 1, 1) } else { (next, word >> 1, 8 * size - 1) };
        while bits != 0 {
            let offset = start.wrapping_add(u64::from(bits.trailing_zeros()) * size);
            out.push(Relocation::new(types.format.wrap(offset), kind, 0, 0));
            bits &= bits - 1;
        }
        next = start.wrapping_add(covered * size);
    }
    if reader.rest.is_empty() { Ok(()) } else { Err(TRUNCATED) }
}

fn encode_relr(format: Format, entries: &[Relocation], bytes: &mut Vec<u8>) {
    let size = format.word_size() as u64;
    let span = (8 * size - 1) * size;
    let mut writer = format.writer(bytes);
    let mut offsets = entries.iter().map(|entry| entry.offset).peekable();
    while let Some(first) = offsets.next() {
        writer.word(first);
        let mut base = first.wrapping_add(size);
        loop {
            let mut bitmap = 0;
            let fits =
                |offset: &u64| offset.wrapping_sub(base) < span && offset.wrapping_sub(base).is_multiple_of(size);
            while let Some(offset) = offsets.next_if(fits) {
                bitmap |= 2 << (offset.wrapping_sub(base) / size);
            }
            if bitmap == 0 {
                break;
            }
            writer.word(bitmap | 1);
            base = base.wrapping_add(span);
        }
    }
}

/// An entry's first byte holds a flag for each field that follows, then the low bits of the offset's step.
fn crel_flag_bits(addends: bool) -> u32 {
    if addends { 3 } else { 2 }
}

fn decode_crel(
    format: Format,
    header: u64,
    mut reader: EndianSlice<'_, LittleEndian>,
    out: &mut Vec<Relocation>,
) -> gimli::Result<()> {
    let (addends, shift) = (header & CREL_HAS_ADDENDS != 0, header & 3);
    let flag_bits = crel_flag_bits(addends);
    let (mut offset, mut symbol, mut kind, mut addend) = (0u64, 0u32, 0u32, 0i64);
    for _ in 0..header >> 3 {
        let first = reader.read_u8()?;
        let high_bits = if first & 0x80 == 0 { 0 } else { reader.read_uleb128()? << (7 - flag_bits) };
        offset = offset.wrapping_add(high_bits | u64::from((first & 0x7f) >> flag_bits));
        let mut step = |present: bool| if present { reader.read_sleb128() } else { Ok(0) };
        symbol = symbol.wrapping_add(step(first & 1 != 0)? as u32);
        kind = kind.wrapping_add(step(first & 2 != 0)? as u32);
        addend = addend.wrapping_add(step(addends && first & 4 != 0)?);
        out.push(Relocation::new(
            format.wrap(offset << shift),
            RelocationType(kind),
            symbol,
            format.signed(addend.cast_unsigned()),
        ));
    }
    Ok(())
}

fn encode_crel(format: Format, addends: bool, entries: &[Relocation], bytes: &mut Vec<u8>) {
    let shift = entries.iter().fold(8, |bits, entry| bits | entry.offset).trailing_zeros();
    let flag_bits = crel_flag_bits(addends);
    push_unsigned(bytes, (entries.len() as u64) << 3 | if addends { CREL_HAS_ADDENDS } else { 0 } | u64::from(shift));
    let mut last = Relocation::new(0, RelocationType(0), 0, 0);
    for entry in entries {
        let distance = format.wrap(entry.offset.wrapping_sub(last.offset)) >> shift;
        let steps: [i64; 3] = [
            entry.symbol.wrapping_sub(last.symbol).cast_signed().into(),
            entry.kind.0.wrapping_sub(last.kind.0).cast_signed().into(),
            if addends { format.signed(entry.addend.wrapping_sub(last.addend).cast_unsigned()) } else { 0 },
        ];
        let flags = steps.iter().rev().fold(0, |flags, &step| flags << 1 | u8::from(step != 0));
        let first = (distance << flag_bits) as u8 & 0x7f | flags;
        match distance >> (7 - flag_bits) {
            0 => bytes.push(first),
            high_bits => {
                bytes.push(first | 0x80);
                push_unsigned(bytes, high_bits);
            }
        }
        steps.into_iter().filter(|&step| step != 0).for_each(|step| push_signed(bytes, step));
        last = *entry;
    }
}

fn decode_android(
    types: Types,
    mut count: u64,
    mut reader: EndianSlice<'_, LittleEndian>,
    out: &mut Vec<Relocation>,
) -> Option<()> {
    let mut number = || reader.read_sleb128().ok();
    let (mut offset, mut addend) = (number()?, 0i64);
    while count > 0 {
        let (size, flags) = (number()?.cast_unsigned(), number()?);
        count = count.checked_sub(size)?;
        let has = |flag: i64| flags & flag != 0;
        let stride = if has(SHARES_STRIDE) { Some(number()?) } else { None };
        let info = if has(SHARES_INFO) { Some(number()?) } else { None };
        if !has(HAS_ADDENDS) {
            addend = 0;
        } else if has(SHARES_ADDEND) {
            addend = addend.wrapping_add(number()?);
        }
        for _ in 0..size {
            offset = offset.wrapping_add(stride.or_else(&mut number)?);
            let info = info.or_else(&mut number)?;
            if has(HAS_ADDENDS) && !has(SHARES_ADDEND) {
                addend = addend.wrapping_add(number()?);
            }
            out.push(Relocation::from_info(types, offset.cast_unsigned(), info.cast_unsigned(), addend));
        }
    }
    Some(())
}

/// One group for each run of entries of one type and symbol.
fn encode_android(types: Types, addends: bool, entries: &[Relocation], bytes: &mut Vec<u8>) {
    bytes.extend_from_slice(ANDROID_MAGIC);
    let mut push = |number: i64| push_signed(bytes, number);
    let (mut offset, mut addend) = (0u64, 0i64);
    push(entries.len() as i64);
    push(0);
    for group in entries.chunk_by(|a, b| (a.kind, a.symbol) == (b.kind, b.symbol)) {
        push(group.len() as i64);
        push(SHARES_INFO | if addends { HAS_ADDENDS } else { 0 });
        push(types.join_info(group[0].symbol, group[0].kind).cast_signed());
        for entry in group {
            push(entry.offset.wrapping_sub(offset).cast_signed());
            if addends {
                push(entry.addend.wrapping_sub(addend));
            }
            (offset, addend) = (entry.offset, entry.addend);
        }
    }
}

fn push_unsigned(bytes: &mut Vec<u8>, value: u64) {
    bytes.extend_from_slice(leb128::write::Leb128::unsigned(value).bytes());
}

fn push_signed(bytes: &mut Vec<u8>, value: i64) {
    bytes.extend_from_slice(leb128::write::Leb128::signed(value).bytes());
}
