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
use bolt_web_format::file::{self, Header};

use crate::damage::id;
use crate::recording::{Recording, Stored};
use crate::{Doubts, Error, Profile};

const SET_MAGIC: &[u8; 6] = b"BWPSET";
const SET_VERSION: u16 = 1;
const SET_HEADER_SIZE: usize = 16;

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
                return Err(Error::OtherProgram { name: stored.name() });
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
            out.extend(SET_MAGIC);
            out.extend(SET_VERSION.to_le_bytes());
            out.extend((self.recordings.len() as u64).to_le_bytes());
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
    let first = first_part(file);
    // SAFETY: the struct is integers without padding, so any bytes are a value.
    let header = unsafe { std::mem::transmute::<[u8; file::HEADER_SIZE], Header>(*first.first_chunk()?) };
    let is_known = header.magic == file::MAGIC && header.check(u64::MAX).is_ok();
    let is_cut = || header.functions().end > first.len() as u64;
    (is_known && (is_cut() || id::is_right(&header, first))).then_some(header.program)
}

/// The file from its first header on.
pub(crate) fn first_part(file: &[u8]) -> &[u8] {
    if file.starts_with(SET_MAGIC) { file.get(SET_HEADER_SIZE..).unwrap_or_default() } else { file }
}

pub(crate) fn stored_profiles(file: &[u8]) -> Result<Vec<Stored<'_>>, Error> {
    let truncated = |expected: u64| Error::Truncated { found: file.len() as u64, expected };
    if file.len() < file::MAGIC.len() && (file::MAGIC.starts_with(file) || SET_MAGIC.starts_with(file)) {
        return Err(truncated(file::HEADER_SIZE as u64));
    }
    let Some(rest) = file.strip_prefix(SET_MAGIC) else {
        return Ok(vec![Stored::parse(file)?]);
    };
    let (&[low, high, ref parts @ ..], mut rest) =
        rest.split_first_chunk::<10>().ok_or(truncated(SET_HEADER_SIZE as u64))?;
    match u16::from_le_bytes([low, high]) {
        SET_VERSION => {}
        version => return Err(Error::Version(version)),
    }
    let mut stored_profiles = Vec::new();
    for _ in 0..u64::from_le_bytes(*parts) {
        let before = (file.len() - rest.len()) as u64;
        let stored = Stored::parse(rest).map_err(|error| match error {
            Error::Truncated { expected, .. } => truncated(before + expected),
            _ if rest.len() < file::HEADER_SIZE => truncated(before + file::HEADER_SIZE as u64),
            other => other,
        })?;
        if stored.header.mode() == Mode::Trace {
            return Err(Error::Damaged("it is a sum, and yet holds a trace"));
        }
        let (part, after) = stored.split();
        stored_profiles.push(part);
        rest = after;
    }
    if stored_profiles.is_empty() || !rest.is_empty() {
        return Err(Error::Damaged("it does not hold as many parts as it says"));
    }
    Ok(stored_profiles)
}
