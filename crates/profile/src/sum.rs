//! Adds up the profiles of one program.
//!
//! Profiles from the same instrumented file add up counter by counter. Those from different ones (another mode, other
//! functions) stay apart, so that the sum is the same in any order and grouping, and grows only with the number of
//! instrumented files. [`crate::once`] decides what goes into a sum.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bolt_web_format::file::Header;
use flate2::Compression;

use crate::file::{Contents, merged, name_of};
use crate::part::{Part, PartKey};
use crate::{Doubts, Error, Profile};

/// What tells one build of a program from another.
pub type Identity = [u8; 16];

#[derive(Clone, Default)]
pub struct Sum {
    program: Option<Identity>,
    pub(crate) parts: BTreeMap<PartKey, Part>,
    pub(crate) doubts: Doubts,
}

impl Sum {
    /// An empty sum that takes profiles of one program. The default one takes the program of its first profile.
    pub fn of(program: Identity) -> Self {
        Self { program: Some(program), ..Self::default() }
    }

    pub fn program(&self) -> Option<Identity> {
        self.program
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// Adds a profile file, or changes nothing if it is refused. So is one with a recording that the sum has already:
    /// [`crate::Gathered`] takes those.
    pub fn add(&mut self, file: &[u8]) -> Result<(), Error> {
        let parts = self.read(file, false)?;
        let is_in = |part: &Part, sum: &Part| part.members.keys().any(|it| sum.members.contains_key(it));
        if parts.iter().any(|(part, _)| self.parts.get(&part.key()).is_some_and(|sum| is_in(part, sum))) {
            return Err(Error::Repeated);
        }
        parts.into_iter().for_each(|(part, doubts)| self.insert(part, doubts));
        Ok(())
    }

    /// The parts of a file, checked and fit to be inserted.
    pub(crate) fn read(&self, file: &[u8], is_running: bool) -> Result<Vec<(Part, Doubts)>, Error> {
        let parts: Vec<(Part, bool)> = match Contents::of(file)? {
            Contents::Sum(packed) => packed.parts()?.into_iter().map(|part| (part, true)).collect(),
            Contents::Stored(all) => all.iter().map(|it| Part::read(it, is_running)).collect::<Result<_, _>>()?,
        };
        let (mut program, mut checked, mut ids) = (self.program, Vec::<(Part, Doubts)>::new(), BTreeMap::new());
        for (mut part, is_complete) in parts {
            let Header { id, name, .. } = part.header;
            if *program.get_or_insert(part.header.program) != part.header.program {
                return Err(Error::OtherProgram { name: name_of(&name) });
            }
            let known = self.parts.range((id, false)..=(id, true)).next().map(|(_, known)| known);
            let earlier = checked.get(*ids.entry(id).or_insert(checked.len())).map(|(earlier, _)| earlier);
            let doubts = part.check(known.or(earlier), is_complete)?;
            checked.push((part, doubts));
        }
        Ok(checked)
    }

    pub(crate) fn insert(&mut self, part: Part, doubts: Doubts) {
        self.program = Some(part.header.program);
        self.doubts.add(doubts);
        match self.parts.get_mut(&part.key()) {
            Some(sum) => sum.add(part),
            None => drop(self.parts.insert(part.key(), part)),
        }
    }

    pub fn doubts(&self) -> &Doubts {
        &self.doubts
    }

    /// The file name that the program had when it was instrumented.
    pub fn name(&self) -> String {
        self.named_header().map(|header| name_of(&header.name)).unwrap_or_default()
    }

    /// Whatever the order, the same name wins.
    fn named_header(&self) -> Option<&Header> {
        self.parts.values().map(|part| &part.header).min_by_key(|header| header.name)
    }

    pub fn has_traces(&self) -> bool {
        self.parts.values().any(Part::is_trace)
    }

    pub fn has_counts(&self) -> bool {
        !self.parts.values().all(Part::is_trace)
    }

    /// Whether it has runs in coverage mode, and none that counted edges or calls.
    pub fn has_only_flags(&self) -> bool {
        self.parts.values().any(Part::is_coverage) && self.parts.values().all(|it| it.is_coverage() || it.is_trace())
    }

    /// Whether a baseline was taken off some runs in coverage mode.
    pub fn has_period_of_flags(&self) -> bool {
        self.parts.values().any(|part| part.is_coverage() && part.is_period())
    }

    /// The sum as a profile file.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        self.pack(Compression::new(4))
    }

    pub(crate) fn pack(&self, compression: Compression) -> Result<Vec<u8>, Error> {
        if self.has_traces() {
            return Err(Error::Trace);
        }
        if self.parts.values().any(Part::is_too_large) {
            return Err(Error::TooLarge);
        }
        let header = self.named_header().ok_or(Error::Empty)?;
        Ok(merged::write_sum(header, &Vec::from_iter(self.parts.values()), compression))
    }

    /// Works out the counts of functions, blocks and edges.
    pub fn profile(&self) -> Profile {
        self.profile_of(|_| true)
    }

    /// The same for the traced runs alone.
    pub fn traced_profile(&self) -> Profile {
        self.profile_of(Part::is_trace)
    }

    /// The same without the runs in coverage mode, which do not say what is hot.
    pub fn counted_profile(&self) -> Profile {
        self.profile_of(|part| !part.is_coverage())
    }

    fn profile_of(&self, is_wanted: fn(&Part) -> bool) -> Profile {
        let mut parts: Vec<Cow<'_, Part>> = Vec::new();
        for part in self.parts.values().filter(|part| is_wanted(part)) {
            match parts.last_mut().filter(|last| last.header.id == part.header.id) {
                Some(last) => last.to_mut().add(part.clone()),
                None => parts.push(Cow::Borrowed(part)),
            }
        }
        combined(&parts)
    }
}

/// By halves, as one at a time would take time that grows with the square of their number.
fn combined(parts: &[Cow<'_, Part>]) -> Profile {
    match parts {
        [] => Profile::default(),
        [only] => Profile::derive(only),
        _ => {
            let (first, second) = parts.split_at(parts.len() / 2);
            combined(first).combine(combined(second))
        }
    }
}
