//! A profile's ID is also the checksum of all in it that never changes.
//!
//! It is the xxh3 of the header, description and function table as `instrument` wrote them, with no ID and no name.
//! `merge` keeps the ID, but packs the file, and so changes the alignment and the size of the pair table. The first
//! follows from the CPU, and the second had one of a few values, which are tried in turn.

use std::mem::offset_of;

use bolt_web_elf::abi;
use bolt_web_format::config::{PAIR_BITS, PAIR_PROBES};
use bolt_web_format::file::{HEADER_SIZE, Header, Shape, Tally};
use xxhash_rust::xxh3::Xxh3Default;

use crate::recording::MERGED_ALIGNMENT;
use crate::sum::first_part;

/// `file` reaches at least to the end of its function table.
pub fn is_right(header: &Header, file: &[u8]) -> bool {
    let padding = &file[header.description().end as usize..header.functions().start as usize];
    super::is_blank(padding) && possible_ids(header, file).any(|id| id == header.id)
}

/// Gives each part of a made-up or mutated profile an ID that fits it, so that tests reach what lies behind the check.
pub fn stamp_ids(file: &mut [u8]) {
    let mut start = file.len() - first_part(file).len();
    while let Ok(header) = Header::parse(&file[start..]) {
        let part = &mut file[start..];
        if !is_right(&header, part) {
            let id = possible_ids(&header, part).next().unwrap_or_default();
            part[offset_of!(Header, id)..][..8].copy_from_slice(&id.to_le_bytes());
        }
        start += header.file_size() as usize;
    }
}

/// The likeliest first.
fn possible_ids<'a>(header: &'a Header, file: &'a [u8]) -> impl Iterator<Item = u64> + 'a {
    let alignment = if header.machine == abi::EM_AARCH64.0 { 1 << 16 } else { 1 << 12 };
    let fits = move |pairs: &u32| {
        header.alignment == MERGED_ALIGNMENT || (header.alignment, header.shape.pairs) == (alignment, *pairs)
    };
    pair_table_sizes(header.shape.sites).filter(fits).map(move |pairs| {
        let (shape, tally) = (Shape { pairs, ..header.shape }, Tally { slabs: 1, ..Tally::default() });
        let mut hasher = Xxh3Default::new();
        hasher.update(&Header { id: 0, name: [0; _], alignment, shape, tally, ..*header }.to_bytes());
        hasher.update(&file[HEADER_SIZE..header.functions().end as usize]);
        hasher.digest()
    })
}

/// Short of the largest, a table has at least two slots for each site.
fn pair_table_sizes(sites: u32) -> impl Iterator<Item = u32> {
    let sizes = PAIR_BITS.filter(move |&bits| sites != 0 && (sites <= 1 << (bits - 1) || bits == *PAIR_BITS.end()));
    sizes.map(|bits| (1 << bits) + PAIR_PROBES).chain((sites == 0).then_some(0))
}
