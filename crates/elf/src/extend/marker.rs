//! The note by which a rewritten file is known, and its new build id.
//!
//! The note is loaded, so that `strip` keeps it. It is an NT_VERSION note, whose name is all that it says: every tool
//! knows that type, whoever the owner. The name is `bolt-web 1`, then a space and the old build id in hex.

use bolt_web_parallel::*;
use object::elf as abi;
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use crate::{Elf, Error};

const OWNER: &str = "bolt-web ";
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker {
    /// Empty if the original had none.
    pub original_build_id: Vec<u8>,
}

/// The marker of a file whose code has been rewritten.
pub fn rewritten(elf: &Elf<'_>) -> Option<Marker> {
    let mut versions = elf.notes().into_iter().filter(|note| note.kind.0 == abi::NT_VERSION);
    let fields = versions.find_map(|note| note.name.strip_prefix(OWNER.as_bytes()))?;
    let digits = fields.split(|&byte| byte == b' ').nth(1).unwrap_or_default();
    let byte = |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
    Some(Marker { original_build_id: digits.chunks(2).map_while(byte).collect() })
}

pub(super) fn note(elf: &Elf<'_>) -> Vec<u8> {
    let digits: String = elf.build_id().unwrap_or_default().iter().map(|byte| format!("{byte:02x}")).collect();
    let name = format!("{OWNER}{VERSION} {digits}\0");
    let mut note = Vec::new();
    elf.format.writer(&mut note).u32(name.len() as u32).u32(0).u32(abi::NT_VERSION);
    note.extend_from_slice(name.as_bytes());
    note.resize(note.len().next_multiple_of(4), 0);
    note
}

/// Replaces the build id by a hash of the file. With the old one, perf and gdb would use the original's symbols.
pub(super) fn renew_build_id(file: &mut [u8]) -> Result<(), Error> {
    let Some(note) = Elf::parse(file)?.build_id_note() else { return Ok(()) };
    let (start, size) = (note.offset.0 as usize, note.contents.len());
    let hashes: Vec<[u8; 16]> = file.par_chunks(1 << 20).map(|chunk| xxh3_128(chunk).to_le_bytes()).collect();
    let hash = xxh3_128(hashes.as_flattened()).to_le_bytes();
    for (seed, part) in (0..).zip(file[start..start + size].chunks_mut(hash.len())) {
        part.copy_from_slice(&xxh3_128_with_seed(&hash, seed).to_le_bytes()[..part.len()]);
    }
    Ok(())
}
