//! Adds up the profiles of one program.
//!
//! Profiles from the same instrumented file add up counter by counter. Those from different ones (another mode, other
//! functions) stay apart, so that the sum is the same in any order and grouping, and grows only with the number of
//! instrumented files. A sum of several such parts is stored as a set:
//!
//! ```text
//! 0 "BWPSET" | 6 u16 version | 8 u64 number of parts | 16 the parts back to back, each a profile file
//! ```

use std::collections::BTreeMap;

use bolt_web_format::Mode;
use bolt_web_format::file;

use crate::recording::Recording;
use crate::stored::{self, Stored};
use crate::{Doubts, Error, Profile, version1};

const SET_MAGIC: &[u8; 6] = b"BWPSET";

/// What tells one build of a program from another.
pub type Identity = [u8; 16];

#[derive(Clone, Default)]
pub struct Sum {
    program: Option<Identity>,
    recordings: BTreeMap<u64, Recording>,
    doubts: Doubts,
}

impl Sum {
    /// An empty sum that takes profiles of one program. The default one takes the program of its first profile.
    pub fn of(program: Identity) -> Self {
        Self { program: Some(program), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.recordings.is_empty()
    }

    /// Adds a profile file, or changes nothing if it is refused.
    pub fn add(&mut self, file: &[u8]) -> Result<(), Error> {
        let mut added = Self { program: self.program, ..Self::default() };
        for stored in stored_profiles(file)? {
            if *added.program.get_or_insert(stored.header.program) != stored.header.program {
                return Err(Error::OtherProgram { name: String::from_utf8_lossy(stored.header.name()).into() });
            }
            let known = self.recordings.get(&stored.header.id).or(added.recordings.get(&stored.header.id));
            let (recording, doubts) = Recording::read(&stored, known)?;
            added.doubts.add(doubts);
            added.insert(recording);
        }
        self.program = added.program;
        self.doubts.add(added.doubts);
        added.recordings.into_values().for_each(|recording| self.insert(recording));
        Ok(())
    }

    fn insert(&mut self, recording: Recording) {
        match self.recordings.get_mut(&recording.header.id) {
            Some(sum) => sum.add(recording),
            None => drop(self.recordings.insert(recording.header.id, recording)),
        }
    }

    pub fn doubts(&self) -> &Doubts {
        &self.doubts
    }

    /// The doubts about the files added since the last call.
    pub fn take_doubts(&mut self) -> Doubts {
        std::mem::take(&mut self.doubts)
    }

    /// The file name that the program had when it was instrumented.
    pub fn name(&self) -> String {
        let first = self.recordings.values().next();
        first.map(|recording| String::from_utf8_lossy(recording.header.name()).into_owned()).unwrap_or_default()
    }

    pub fn has_traces(&self) -> bool {
        self.recordings.values().any(|recording| recording.header.mode() == Mode::Trace)
    }

    pub fn has_counts(&self) -> bool {
        self.recordings.values().any(|recording| recording.header.mode() != Mode::Trace)
    }

    /// The sum as a profile file.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        if self.has_traces() {
            return Err(Error::Trace);
        }
        if self.recordings.values().any(Recording::is_too_large) {
            return Err(Error::TooLarge);
        }
        let mut out = Vec::new();
        if self.recordings.len() != 1 {
            return Err(Error::Damaged("sums of differently instrumented files cannot be written yet"));
        }
        self.recordings.values().for_each(|recording| recording.write(&mut out));
        Ok(out)
    }

    /// Works out the counts of functions, blocks and edges.
    pub fn profile(&self) -> Profile {
        combined(&self.recordings.values().collect::<Vec<_>>())
    }
}

/// By halves, as one at a time would take time that grows with the square of their number.
fn combined(recordings: &[&Recording]) -> Profile {
    match recordings {
        [] => Profile::default(),
        [only] => Profile::derive(only),
        _ => {
            let (first, second) = recordings.split_at(recordings.len() / 2);
            combined(first).combine(combined(second))
        }
    }
}

/// Whether `file` starts as a bolt-web profile does.
pub fn is_profile(file: &[u8]) -> bool {
    file.starts_with(&file::MAGIC) || file.starts_with(SET_MAGIC)
}

/// The program that a profile is of, unless damage puts that in doubt. This works on a truncated file too, if its header
/// is whole.
pub fn program_of(file: &[u8]) -> Option<Identity> {
    let first = version1::first_part(file);
    let (header, _) = stored::head(first).ok()?;
    matches!(Stored::parse(first), Ok(_) | Err(Error::Truncated { .. })).then_some(header.program)
}

pub(crate) fn stored_profiles(file: &[u8]) -> Result<Vec<Stored<'_>>, Error> {
    if version1::is_set(file) { version1::parts_of_set(file) } else { Ok(vec![Stored::parse(file)?]) }
}
