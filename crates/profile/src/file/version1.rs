//! All that is known of version 1, which is read but no longer written.
//!
//! It differs from [`bolt_web_format::file`] in these ways:
//!
//! - The header has 256 bytes: today's first 192, then the tally. So a recording has no identity.
//! - There are no claims, modules, late keys or sites with a stub, and each slab ends in 32 bytes that are not counters.
//! - The ID is the xxh3 of the header, description and function table as `instrument` wrote them, with no ID and no name.
//! - The pair table's hash and sizes were fixed, so a key's place is checked.
//! - `merge` wrote the same layout, with an alignment of 8, one slab and no free pair slot, and kept the ID. A merge of
//!   differently instrumented files was a set of those:
//!
//! ```text
//! 0 "BWPSET" | 6 u16 version | 8 u64 number of parts | 16 the parts back to back
//! ```

use std::ops::RangeInclusive;

use bolt_web_elf::abi;
use bolt_web_format::Mode;
use bolt_web_format::file::{self, Header, Key, Shape, Tally};
use bolt_web_format::trace::CHUNK_SIZE;
use xxhash_rust::xxh3::Xxh3Default;

use crate::Error;
use crate::damage::keys::IMPOSSIBLE;
use crate::file::stored::{Layout, Stored, header_from};

const PROFILE_START: &[u8] = b"BWPROF\x01\0";
const SET_START: &[u8] = b"BWPSET\x01\0";
const SET_HEADER_SIZE: usize = 16;
const HEADER_SIZE: usize = 256;
const TALLY_OFFSET: usize = 192;
const SLAB_TRAILER_SIZE: u64 = 32;
const MERGED_ALIGNMENT: u32 = 8;

/// A pair lies at most this far past the slot that its hash picks. The table has as many spare slots at its end.
const PAIR_PROBES: u32 = 32;
/// Less those spare slots, the table's size is two to one of these powers.
const PAIR_BITS: RangeInclusive<u32> = 10..=22;
const HASH_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
const HASH_SHIFT: u32 = 40;

pub fn is_profile(file: &[u8]) -> bool {
    file.starts_with(PROFILE_START)
}

pub fn is_set(file: &[u8]) -> bool {
    file.starts_with(SET_START)
}

/// The file from its first header on.
pub fn first_part(file: &[u8]) -> &[u8] {
    if is_set(file) { file.get(SET_HEADER_SIZE..).unwrap_or_default() } else { file }
}

/// The header in today's form, but for its ID.
pub fn head(file: &[u8]) -> Result<(Header, Layout), Error> {
    let truncated = Error::Truncated { found: file.len() as u64, expected: HEADER_SIZE as u64 };
    let (fixed, tally) = file.get(..HEADER_SIZE).ok_or(truncated)?.split_at(TALLY_OFFSET);
    let mut bytes = [0; file::HEADER_SIZE];
    bytes[..TALLY_OFFSET].copy_from_slice(fixed);
    bytes[file::TALLY_OFFSET..][..tally.len()].copy_from_slice(tally);
    let header = Header { version: file::VERSION, ..header_from(bytes) };
    header.check(u64::MAX).map_err(|error| Error::in_header(error, file))?;
    Ok((header, layout(&header)))
}

pub fn set_tally(file: &mut [u8], header: &Header) {
    file[TALLY_OFFSET..HEADER_SIZE].copy_from_slice(&header_bytes(header)[TALLY_OFFSET..]);
}

/// The inverse of [`head`].
fn header_bytes(header: &Header) -> Vec<u8> {
    let bytes = Header { version: 1, ..*header }.to_bytes();
    [&bytes[..TALLY_OFFSET], &bytes[file::TALLY_OFFSET..][..HEADER_SIZE - TALLY_OFFSET]].concat()
}

fn layout(header: &Header) -> Layout {
    let span = |start: u64, size: u64| start..start + size;
    let align = |offset: u64| offset.next_multiple_of(header.alignment.into());
    let description = span(HEADER_SIZE as u64, header.description_size);
    let functions = span(description.end.next_multiple_of(8), 8 * u64::from(header.shape.functions));
    let keys = span(align(functions.end), 8 * header.shape.keys());
    let first_slab = span(align(keys.end), 8 * header.shape.counters());
    let slab_size = align(8 * header.shape.counters() + SLAB_TRAILER_SIZE);
    let log = span(first_slab.start + header.tally.slabs * slab_size, header.tally.chunks * CHUNK_SIZE as u64);
    Layout { description, functions, keys, modules: 0..0, first_slab, slab_size, log, horizon: u64::MAX }
}

/// `file` reaches at least to the end of its function table.
pub fn has_right_id(file: &[u8]) -> bool {
    head(file).is_ok_and(|(header, layout)| {
        possible_ids(&header, &file[HEADER_SIZE..layout.functions.end as usize]).any(|id| id == header.id)
    })
}

/// `merge` changed the alignment, which follows from the CPU, and the pair table's size, which had one of a few values.
fn possible_ids<'a>(header: &'a Header, contents: &'a [u8]) -> impl Iterator<Item = u64> + 'a {
    let alignment = if header.machine == abi::EM_AARCH64.0 { 1 << 16 } else { 1 << 12 };
    let fits = move |pairs: &u32| {
        header.alignment == MERGED_ALIGNMENT || (header.alignment, header.shape.pairs) == (alignment, *pairs)
    };
    pair_table_sizes(header.shape.sites).filter(fits).map(move |pairs| {
        let (shape, tally) = (Shape { pairs, ..header.shape }, Tally { slabs: 1, ..Tally::default() });
        let mut hasher = Xxh3Default::new();
        hasher.update(&header_bytes(&Header { id: 0, name: [0; _], alignment, shape, tally, ..*header }));
        hasher.update(contents);
        hasher.digest()
    })
}

/// Short of the largest, a table has at least two slots for each site.
fn pair_table_sizes(sites: u32) -> impl Iterator<Item = u32> {
    let sizes = PAIR_BITS.filter(move |&bits| sites != 0 && (sites <= 1 << (bits - 1) || bits == *PAIR_BITS.end()));
    sizes.map(|bits| (1 << bits) + PAIR_PROBES).chain((sites == 0).then_some(0))
}

pub fn is_merged(stored: &Stored<'_>) -> bool {
    stored.is_version_1() && stored.header.alignment == MERGED_ALIGNMENT
}

/// Refuses what neither the runtime nor `merge` could write.
pub fn check(stored: &Stored<'_>, counters: &[u64], keys: &[u64]) -> Result<(), Error> {
    let Header { shape, tally, .. } = stored.header;
    if stored.header.mode() == Mode::Trace && (tally.slabs != 1 || is_merged(stored)) {
        return Err(Error::Damaged("its header holds impossible values"));
    }
    let (site_keys, pair_keys) = keys.split_at(shape.sites as usize);
    let is_sound = if is_merged(stored) {
        if tally.slabs != 1 || !stored.beyond().is_empty() {
            return Err(Error::Damaged("it is not as long as its header says"));
        }
        // The sites' keys are free, and the pairs that have counts are listed in order.
        let pairs = || pair_keys.iter().map(|&word| Key::decode(word));
        (0..).zip(site_keys).all(|(site, &word)| word | counters[shape.site_counter(site) as usize] == 0)
            && pairs().all(|key| key.is_some_and(|key| key.site < shape.sites))
            && pairs().is_sorted_by(|one, next| one < next)
            && (0..shape.pairs).all(|slot| counters[shape.pair_counter(slot) as usize] != 0)
    } else {
        let mask = shape.pairs.saturating_sub(PAIR_PROBES + 1);
        let first_slot = |word: u64| (word.wrapping_mul(HASH_FACTOR) >> HASH_SHIFT) as u32 & mask;
        pair_keys.iter().zip(0u32..).all(|(&word, slot)| word == 0 || slot.wrapping_sub(first_slot(word)) < PAIR_PROBES)
    };
    let has_late_key = keys.iter().filter_map(|&word| Key::decode(word)).any(|key| key.is_late);
    if is_sound && !has_late_key { Ok(()) } else { Err(IMPOSSIBLE) }
}

pub fn parts_of_set(file: &[u8]) -> Result<Vec<Stored<'_>>, Error> {
    let truncated = |expected: u64| Error::Truncated { found: file.len() as u64, expected };
    let (count, mut rest) = file[SET_START.len()..].split_first_chunk().ok_or(truncated(SET_HEADER_SIZE as u64))?;
    let mut parts = Vec::new();
    for _ in 0..u64::from_le_bytes(*count) {
        let before = (file.len() - rest.len()) as u64;
        let mut part = Stored::parse(rest).map_err(|error| match error {
            _ if rest.len() < HEADER_SIZE => truncated(before + HEADER_SIZE as u64),
            Error::Truncated { expected, .. } => truncated(before + expected),
            other => other,
        })?;
        if part.header.mode() == Mode::Trace || !part.is_version_1() {
            return Err(Error::Damaged("it is a sum, and yet holds what no sum can"));
        }
        (part.bytes, rest) = rest.split_at(part.layout.log.end as usize);
        parts.push(part);
    }
    if parts.is_empty() || !rest.is_empty() {
        return Err(Error::Damaged("it does not hold as many parts as it says"));
    }
    Ok(parts)
}
