//! Reads back, from an instrumented file, which functions its hooks stand in for.

use std::mem::offset_of;

use bolt_web_elf::{Address, Elf};
use bolt_web_format::config::Config;

use super::blob::Blob;

const HOOKS: [(&str, usize); 3] = [
    ("bolt_web_start", offset_of!(Config, displaced_start)),
    ("bolt_web_init", offset_of!(Config, displaced_init)),
    ("bolt_web_fini", offset_of!(Config, displaced_fini)),
];

/// The function that the hook at `hook` calls in turn. `None` if it calls none, or is no hook of this release's
/// runtime: the config of another may have another shape.
pub fn displaced_by(elf: &Elf<'_>, hook: Address) -> Option<Address> {
    let blob = Blob::for_machine(elf.header.machine).ok()?;
    let (ours, config) = (blob.code(), blob.offset("bolt_web_config") as usize);
    let after_config = config + size_of::<Config>();
    HOOKS.into_iter().find_map(|(name, field)| {
        let start = Address(hook.0.checked_sub(blob.offset(name))?);
        let theirs = elf.bytes_in(start, ours.len() as u64)?;
        let is_ours = theirs[..config] == ours[..config] && theirs[after_config..] == ours[after_config..];
        let distance = i64::from_le_bytes(*theirs[config + field..].first_chunk()?);
        (is_ours && distance != 0).then(|| Address(start.0.wrapping_add(config as u64).wrapping_add_signed(distance)))
    })
}
