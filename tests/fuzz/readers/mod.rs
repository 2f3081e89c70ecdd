//! Each kind of input, and everything that a front end can ask of it. Any answer will do, but none may panic.
//!
//! The fuzz targets and the seeded tests of the `robustness` suite both drive these.

mod profiles;
mod programs;
pub mod stamp;

use std::ops::Range;

pub use profiles::{FDATA, PROFILE, TRACE};
pub use programs::{EDITS, ELF, RELOCATIONS, UNWIND};

pub struct Reader {
    /// Also the folder in which `make-seeds` puts its inputs.
    pub name: &'static str,
    pub read: fn(&[u8]),
    /// The parts of an input that are worth mutating. They may be empty, or reach beyond it.
    parts: fn(&[u8]) -> Vec<Range<u64>>,
}

impl Reader {
    /// Falls back on the whole input.
    pub fn choose_part(&self, input: &[u8], random: &mut fastrand::Rng) -> Range<usize> {
        let mut parts = (self.parts)(input);
        parts.retain(|part| part.start < part.end && part.end <= input.len() as u64);
        random.choice(parts).map_or(0..input.len(), |part| part.start as usize..part.end as usize)
    }
}

/// The same input always makes the same choices.
fn choices(input: &[u8]) -> fastrand::Rng {
    let words = input.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    fastrand::Rng::with_seed(words.fold(0, u64::wrapping_add))
}
