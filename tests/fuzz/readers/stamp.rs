//! Gives a made-up or mutated profile the checksums that fit it, so that tests reach what lies behind them.

use std::mem::offset_of;

use bolt_web_format::file::Header;
use xxhash_rust::xxh3::xxh3_64;

pub fn stamp(file: &mut [u8]) {
    match file.first_chunk() {
        Some(b"BWPROF\x01\0") => drop(stamp_version_1(file)),
        Some(b"BWPROF\x02\0") => drop(stamp_version_2(file)),
        Some(b"BWPSET\x02\0") => drop(stamp_merged(file)),
        _ => {}
    }
}

fn stamp_version_2(file: &mut [u8]) -> Option<()> {
    let mut header = Header::parse(file).ok()?;
    let [description, functions] =
        [header.description(), header.functions()].map(|part| &file[part.start as usize..part.end as usize]);
    header.id = header.expected_id(description, functions);
    header.checksum = header.expected_checksum();
    file[..size_of::<Header>()].copy_from_slice(&header.to_bytes());
    Some(())
}

/// The ID was a hash of a new file, up to its last function, with no ID and no name.
fn stamp_version_1(file: &mut [u8]) -> Option<()> {
    let (header, id) = (file.get(..256)?, offset_of!(Header, id)..offset_of!(Header, machine));
    let field = |offset: usize| u32::from_le_bytes(header.as_chunks().0[offset / 4]) as usize;
    let functions = (256 + field(offset_of!(Header, description_size))).next_multiple_of(8);
    let mut new = file.get(..functions + 8 * field(offset_of!(Header, shape.functions)))?.to_vec();
    new[id.clone()].fill(0);
    new[offset_of!(Header, name)..256].fill(0);
    new[216] = 1; // One slab.
    file[id].copy_from_slice(&xxh3_64(&new).to_le_bytes());
    Some(())
}

fn stamp_merged(file: &mut [u8]) -> Option<()> {
    let (contents, checksum) = file.split_last_chunk_mut()?;
    *checksum = xxh3_64(contents).to_le_bytes();
    Some(())
}
