//! The kinds of profile file: those that programs count in ([`stored`]), those that `merge` writes ([`merged`]), and
//! the [`version1`] of each.

pub mod bundle;
pub mod merged;
pub(crate) mod packing;
pub mod stored;
pub mod version1;

use bolt_web_format::Mode;
use bolt_web_format::file::{HEADER_SIZE, MAGIC};
use stored::Stored;

use crate::{Error, Identity};

/// So many bytes from the start of a file are enough for [`outline`].
pub const OUTLINE_SIZE: usize = HEADER_SIZE;

pub(crate) enum Contents<'a> {
    /// Only a set of version 1 has more than one.
    Stored(Vec<Stored<'a>>),
    Sum(merged::Packed<'a>),
}

impl<'a> Contents<'a> {
    pub fn of(file: &'a [u8]) -> Result<Self, Error> {
        if file.len() < 8 && [MAGIC, merged::MAGIC].iter().any(|magic| file.iter().zip(magic).all(|(a, b)| a == b)) {
            Err(Error::Truncated { found: file.len() as u64, expected: merged::HEADER_SIZE as u64 })
        } else if version1::is_set(file) {
            version1::parts_of_set(file).map(Self::Stored)
        } else if file.starts_with(&merged::MAGIC) {
            merged::open(file)
        } else {
            Ok(Self::Stored(vec![Stored::parse(file)?]))
        }
    }

    /// A trace is always alone in its file.
    pub fn into_trace(self) -> Option<Stored<'a>> {
        let Self::Stored(all) = self else { return None };
        all.into_iter().find(|stored| stored.header.mode() == Mode::Trace)
    }
}

/// Whether `file` starts as a bolt-web profile does.
pub fn is_profile(file: &[u8]) -> bool {
    file.starts_with(&MAGIC) || file.starts_with(&merged::MAGIC)
}

/// Whether `file` is a sound sum in today's form, or a bundle. No program counts in those.
pub fn is_sum(file: &[u8]) -> bool {
    matches!(Contents::of(file), Ok(Contents::Sum(_)) | Err(Error::Bundle))
}

/// What the start of a profile says. Damage may have falsified it.
pub struct Outline {
    pub program: Identity,
    /// The file name that the program had when it was instrumented.
    pub name: String,
    /// Where the last slab or chunk ends.
    pub counted_size: u64,
    /// No reader looks further. What follows is room for the program to count in.
    pub useful_size: u64,
}

pub fn outline(start: &[u8]) -> Option<Outline> {
    let is_set = version1::is_set(start);
    if start.starts_with(&merged::MAGIC) && !is_set {
        return merged::outline(start);
    }
    let (header, layout) = stored::head(version1::first_part(start)).ok()?;
    Some(Outline {
        program: header.program,
        name: name_of(&header.name),
        counted_size: layout.log.end,
        useful_size: layout.horizon,
    })
}

/// The program that a profile is of, unless damage puts that in doubt. This works on a truncated file too, if its header
/// is whole.
pub fn program_of(file: &[u8]) -> Option<Identity> {
    let is_sound = matches!(Contents::of(file), Ok(_) | Err(Error::Truncated { .. }));
    outline(file).filter(|_| is_sound && !merged::is_bundle(file)).map(|outline| outline.program)
}

pub(crate) fn name_of(padded: &[u8]) -> String {
    String::from_utf8_lossy(padded.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
