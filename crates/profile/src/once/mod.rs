//! Adds up a set of files so that each recording counts once, in its latest state.
//!
//! A *recording* is what programs have counted in one file since it was made. Its random identity survives copying,
//! renaming and merging: each part of a merged file lists its [`Member`]s. After `merge . -o all.bwprof` and another run,
//! a folder holds an earlier state of a recording in `all.bwprof` and a later one in the live file, which alone counts.
//!
//! The files are added up as they are first read, since most sets hold nothing twice. If one does, [`cover`] chooses
//! among the parts, and the chosen ones are read again. Either way only one file is held at a time.
//!
//! Profiles of version 1 have no identity. Two that are equal may be copies, or runs of a program that always does the
//! same, so both count, with a warning. They count once only in copies of a merged file that holds a recording too.

mod cover;
mod member;
mod period;
mod shelf;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use cover::Conflict;
pub(crate) use member::{Member, Recording, marks};
pub use shelf::{Shelf, compact};

use crate::file::{Contents, merged};
use crate::part::Part;
use crate::trace::Trace;
use crate::{Doubts, Error, Identity, Sum};

/// Profile files that can be read more than once.
pub trait Files {
    type Error: From<Error>;

    fn count(&self) -> usize;

    fn name(&self, file: usize) -> String;

    /// Gives `reader` a file's bytes, and puts the file's name to its error.
    fn read<T>(&self, file: usize, reader: impl FnMut(&[u8]) -> Result<T, Error>) -> Result<T, Self::Error>;

    /// Whether the run that they record is known not to be over.
    fn are_running(&self) -> bool {
        false
    }
}

/// The sum of a set of files.
pub struct Gathered {
    pub sum: Sum,
    /// The files that went into the sum, each with what is amiss in it. The others hold nothing new.
    pub counted: BTreeMap<usize, Doubts>,
    /// The files that hold a profile of version 1.
    pub anonymous: BTreeSet<usize>,
    /// The files whose logs count.
    pub traces: Vec<usize>,
    /// The file that each recording was taken from.
    holders: BTreeMap<Recording, usize>,
}

/// What a part holds, without the counts.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Listing {
    id: u64,
    members: Vec<Member>,
    anonymous: BTreeSet<u64>,
}

/// A file, and a part of it.
type Place = (usize, usize);

impl Listing {
    fn of(part: &Part) -> Self {
        Self {
            id: part.header.id,
            members: part.members.values().cloned().collect(),
            anonymous: part.anonymous.clone(),
        }
    }

    fn recordings(&self) -> impl Iterator<Item = Recording> {
        self.members.iter().map(|member| member.recording)
    }
}

impl Gathered {
    /// With no `program`, the first file's is taken.
    pub fn new<F: Files>(program: Option<Identity>, files: &F) -> Result<Self, F::Error> {
        let (mut gathered, mut listings) = (Self::empty(program), Vec::new());
        for file in 0..files.count() {
            let parts = files.read(file, |bytes| gathered.sum.read(bytes, files.are_running()))?;
            listings.push(Vec::from_iter(parts.iter().map(|(part, _)| Listing::of(part))));
            parts.into_iter().for_each(|(part, doubts)| gathered.insert(file, part, doubts));
        }
        let names: Vec<String> = (0..files.count()).map(|file| files.name(file)).collect();
        let (chosen, twins) = choose(&listings, &names)?;
        if chosen.len() < listings.iter().map(Vec::len).sum() {
            gathered = Self { anonymous: gathered.anonymous, ..Self::empty(program) };
            for file in BTreeSet::from_iter(chosen.iter().map(|&(file, _)| file)) {
                let parts =
                    files.read(file, |bytes| gathered.read_again(bytes, files.are_running(), &listings[file]))?;
                let parts = parts.into_iter().enumerate().filter(|&(index, _)| chosen.contains(&(file, index)));
                parts.for_each(|(_, (part, doubts))| gathered.insert(file, part, doubts));
            }
        }
        gathered.sum.doubts.twins = twins;
        Ok(gathered)
    }

    fn empty(program: Option<Identity>) -> Self {
        let sum = program.map_or_else(Sum::default, Sum::of);
        Self { sum, counted: BTreeMap::new(), anonymous: BTreeSet::new(), traces: Vec::new(), holders: BTreeMap::new() }
    }

    /// A running program may have counted on meanwhile, which does no harm.
    fn read_again(&self, file: &[u8], is_running: bool, listed: &[Listing]) -> Result<Vec<(Part, Doubts)>, Error> {
        let parts = self.sum.read(file, is_running)?;
        let is_same =
            |((part, _), listed): (&(Part, _), &Listing)| part.members.keys().copied().eq(listed.recordings());
        if parts.len() == listed.len() && parts.iter().zip(listed).all(is_same) {
            Ok(parts)
        } else {
            Err(Error::Replaced)
        }
    }

    fn insert(&mut self, file: usize, part: Part, doubts: Doubts) {
        self.traces.extend(part.is_trace().then_some(file));
        self.anonymous.extend((!part.anonymous.is_empty()).then_some(file));
        self.holders.extend(part.members.keys().map(|&recording| (recording, file)));
        self.counted.entry(file).or_default().add(doubts.clone());
        self.sum.insert(part, doubts);
    }

    /// The logs of the files that count, if any has one.
    pub fn trace<F: Files>(&self, files: &F) -> Result<Option<Trace>, F::Error> {
        let mut trace = Trace::default();
        self.traces.iter().try_for_each(|&file| files.read(file, |bytes| trace.add(bytes)))?;
        Ok((!self.traces.is_empty()).then_some(trace))
    }

    /// One file that stands for them all. Only a trace that is alone can be written.
    pub fn to_bytes<F: Files>(&self, files: &F) -> Result<Vec<u8>, F::Error> {
        let Some(&file) = self.traces.first() else { return Ok(self.sum.to_bytes()?) };
        files.read(file, |bytes| {
            let mut trace =
                Contents::of(bytes)?.into_trace().filter(|_| self.counted.len() == 1).ok_or(Error::Trace)?;
            trace.is_running |= files.are_running();
            Ok(merged::write_trace(&trace))
        })
    }
}

/// The parts that count, and two files in which the same profile of version 1 does.
fn choose(listings: &[Vec<Listing>], names: &[String]) -> Result<(BTreeSet<Place>, Option<[String; 2]>), Error> {
    let mut files: Vec<usize> = (0..listings.len()).collect();
    files.sort_by_key(|&file| &names[file]);
    let mut seen = BTreeSet::new();
    files.retain(|&file| listings[file].iter().all(|part| part.members.is_empty()) || seen.insert(&listings[file]));

    let (mut chosen, mut twins, mut holders) = (BTreeSet::new(), None, BTreeMap::new());
    let mut identified: BTreeMap<u64, Vec<Place>> = BTreeMap::new();
    for (file, (index, part)) in files.into_iter().flat_map(|it| listings[it].iter().enumerate().map(move |p| (it, p)))
    {
        if part.members.is_empty() {
            chosen.insert((file, index));
        } else {
            identified.entry(part.id).or_default().push((file, index));
        }
        for digest in &part.anonymous {
            let first = *holders.entry(digest).or_insert(file);
            twins = twins.or((first != file).then_some([first, file]));
        }
    }
    for places in identified.values() {
        let parts: Vec<&[Member]> = places.iter().map(|&(file, index)| &listings[file][index].members[..]).collect();
        let name = |part: usize| names[places[part].0].clone();
        let parts = cover::choose(&parts).map_err(|conflict| match conflict {
            Conflict::Diverged(parts) => Error::Diverged(parts.map(name)),
            Conflict::Periods(parts) => Error::Periods(parts.map(name)),
            Conflict::Overlap(parts) => Error::Overlap(parts.map(name)),
        })?;
        chosen.extend(parts.into_iter().map(|part| places[part]));
    }
    Ok((chosen, twins.map(|files| files.map(|file| names[file].clone()))))
}
