//! The profiles of several modules in one file. Each is a whole profile in itself, and is read as if it stood alone.

use std::ops::Range;

use super::merged::{self, BUNDLE};
use super::{outline, program_of};
use crate::{Error, Identity};

/// One module's part of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub program: Identity,
    /// The file name that the module had when it was instrumented.
    pub name: String,
    pub range: Range<usize>,
}

/// `profiles` are of different modules. A single one needs no wrapping.
pub fn bundle(mut profiles: Vec<Vec<u8>>) -> Result<Vec<u8>, Error> {
    if profiles.len() < 2 {
        return profiles.pop().ok_or(Error::Empty);
    }
    profiles.sort_by_cached_key(|profile| outline(profile).map(|outline| outline.program));
    let mut body = Vec::new();
    for profile in profiles {
        body.extend((profile.len() as u64).to_le_bytes());
        body.extend(profile);
    }
    Ok(merged::wrap(&Identity::default(), &[0; _], BUNDLE, body.len(), &body))
}

/// In order of identity. Gives nothing for any other file than a bundle.
pub fn pieces(file: &[u8]) -> Result<Option<Vec<Piece>>, Error> {
    let Some(mut rest) = merged::bundle_body(file)? else { return Ok(None) };
    let (mut pieces, mut end) = (Vec::new(), merged::HEADER_SIZE);
    while let Some((size, after)) = rest.split_first_chunk() {
        let size = usize::try_from(u64::from_le_bytes(*size)).ok();
        let (profile, later) = size.and_then(|size| after.split_at_checked(size)).ok_or(merged::MALFORMED)?;
        let (program, outline) = program_of(profile).zip(outline(profile)).ok_or(merged::MALFORMED)?;
        let start = end + size_of::<u64>();
        (rest, end) = (later, start + profile.len());
        pieces.push(Piece { program, name: outline.name, range: start..end });
    }
    let is_sound = rest.is_empty() && pieces.len() > 1 && pieces.is_sorted_by(|one, next| one.program < next.program);
    if is_sound { Ok(Some(pieces)) } else { Err(merged::MALFORMED) }
}
