//! Which profiles are whose, and what each module's add up to.

use std::collections::BTreeSet;
use std::sync::Arc;

use bolt_web_elf::Mismatch;
use bolt_web_profile::{Piece, bundle, pieces};

use super::{File, FileClass, Module, Reading, Workspace, classify};
use crate::profile::{Files, Gathered, Identity, ProfileError, ProfileSide, Sum, is_fdata, program_of};
use crate::samples::{PerfData, is_perf_data};
use crate::trace::Trace;
use crate::{Error, OptimizerInput, Result};

/// How a file came to be in a workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The user named it, so it is an error if it belongs to no module.
    Named,
    /// It lay in a folder, which may well hold other programs' files.
    Found,
}

/// A file that says what ran.
#[derive(Clone)]
pub(super) struct Recording {
    pub file: File,
    side: ProfileSide,
    origin: Origin,
    subject: Subject,
}

#[derive(Clone)]
pub(super) enum Subject {
    /// A profile, with the name that the module had.
    Module(Identity, String),
    Bundle(Vec<Piece>),
    /// `.fdata` names functions, and no module. It is taken to be of the main program.
    Fdata,
    /// It holds the samples of any number of modules.
    Perf(Arc<PerfData>),
    /// It is refused wherever it lies, as a sum without it might be short.
    Unreadable(ProfileError),
}

/// The sum of a workspace's profiles, as one file.
pub struct Merged {
    pub bytes: Vec<u8>,
    pub warnings: Vec<String>,
    /// The names of the files that hold a profile of version 1, which would count again beside the sum.
    pub anonymous: Vec<String>,
}

impl Subject {
    fn of(file: &[u8]) -> Self {
        match (pieces(file), program_of(file).zip(bolt_web_profile::outline(file))) {
            (Ok(Some(pieces)), _) => Self::Bundle(pieces),
            (Err(error), _) => Self::Unreadable(error),
            (_, Some((identity, outline))) => Self::Module(identity, outline.name),
            _ if is_perf_data(file) => PerfData::parse(file).map_or_else(Self::Unreadable, |it| Self::Perf(it.into())),
            _ if is_fdata(file) => Self::Fdata,
            // What `perf record` leaves when it may not record.
            _ if file.is_empty() => {
                Self::Unreadable(ProfileError::NotAProfile(Mismatch::new(file, "a profile or a recording by perf")))
            }
            _ => Self::Unreadable(Sum::default().add(file).err().unwrap_or(ProfileError::Replaced)),
        }
    }
}

impl Recording {
    fn modules(&self) -> Vec<(Identity, &str)> {
        match &self.subject {
            Subject::Module(identity, name) => vec![(*identity, name)],
            Subject::Bundle(pieces) => pieces.iter().map(|piece| (piece.program, &*piece.name)).collect(),
            Subject::Fdata | Subject::Perf(_) | Subject::Unreadable(_) => Vec::new(),
        }
    }

    /// Text that does not start as `.fdata` does is more likely the wrong file.
    pub fn holds_samples(&self) -> bool {
        let looks_so = || self.file.open().is_ok_and(|text| classify(&text) == FileClass::Samples);
        self.perf_data().is_some() || matches!(self.subject, Subject::Fdata) && looks_so()
    }

    pub fn holds_counts(&self) -> bool {
        matches!(self.subject, Subject::Module(..) | Subject::Bundle(_))
    }

    pub fn perf_data(&self) -> Option<&Arc<PerfData>> {
        if let Subject::Perf(data) = &self.subject { Some(data) } else { None }
    }

    pub fn is_of(&self, module: Identity) -> bool {
        self.modules().iter().any(|&(identity, _)| identity == module)
    }
}

/// One module's profile in a file.
#[derive(Clone, Copy)]
pub(super) struct Extract<'a> {
    recording: &'a Recording,
    module: Identity,
}

impl Extract<'_> {
    fn within(self, file: &[u8]) -> &[u8] {
        let Subject::Bundle(pieces) = &self.recording.subject else { return file };
        let piece = pieces.iter().find(|piece| piece.program == self.module);
        piece.and_then(|piece| file.get(piece.range.clone())).unwrap_or_default()
    }
}

/// One module's profiles, which are read one at a time.
pub(super) struct Profiles<'a> {
    pub recordings: Vec<Extract<'a>>,
    are_running: bool,
    reading: Reading<'a>,
}

impl Files for Profiles<'_> {
    type Error = Error;

    fn count(&self) -> usize {
        self.recordings.len()
    }

    fn name(&self, file: usize) -> String {
        self.recordings[file].recording.file.name.clone()
    }

    fn read<T>(&self, file: usize, mut reader: impl FnMut(&[u8]) -> Result<T, ProfileError>) -> Result<T> {
        (self.reading)(file as u64, self.count() as u64);
        let extract = self.recordings[file];
        let file = &extract.recording.file;
        let mut bytes = file.open()?;
        loop {
            match reader(extract.within(&bytes)) {
                // A program that is still running may have grown its profile since it was opened.
                Err(error @ ProfileError::Truncated { .. }) => {
                    bytes = file.open().ok().filter(|now| now.len() > bytes.len()).ok_or_else(|| file.blame(error))?;
                }
                result => return result.map_err(|error| file.blame(error)),
            }
        }
    }

    fn are_running(&self) -> bool {
        self.are_running
    }
}

/// The logs of several modules as one trace, if more than one has any. Each log comes with its module's number.
pub(super) fn timeline(logs: &[(usize, Extract<'_>)]) -> Result<Option<Trace>> {
    if logs.iter().all(|(module, _)| *module == logs[0].0) {
        return Ok(None);
    }
    let contents = logs.iter().map(|(_, log)| log.recording.file.open()).collect::<Result<Vec<_>>>()?;
    let files = logs.iter().zip(&contents).map(|(&(module, log), bytes)| (module, log.within(bytes)));
    Ok(Some(Trace::of_modules(&Vec::from_iter(files))?))
}

impl Workspace {
    /// Takes a file that should be a profile, `.fdata` or a recording by perf. Gives false if it is a sound profile of none of the modules
    /// that are here so far.
    pub fn add_profile(&mut self, file: File, side: ProfileSide, origin: Origin) -> Result<bool> {
        let subject = Subject::of(&file.open()?);
        self.add_recording(file, subject, side, origin);
        Ok(!self.recordings.last().is_some_and(|recording| self.is_foreign(recording)))
    }

    pub(super) fn add_recording(&mut self, file: File, subject: Subject, side: ProfileSide, origin: Origin) {
        if matches!(subject, Subject::Perf(_)) {
            self.placed.take();
        }
        self.recordings.push(Recording { file, side, origin, subject });
    }

    fn is_foreign(&self, recording: &Recording) -> bool {
        if let Some(data) = recording.perf_data() {
            return self.placed_as(data).is_some_and(|placed| placed.refusal(self.main).is_some());
        }
        let modules = recording.modules();
        !modules.is_empty() && !modules.iter().any(|(identity, _)| self.modules.contains_key(identity))
    }

    /// Why a recording is of no use to any module.
    pub(super) fn problem_of(&self, recording: &Recording, takes_samples: bool) -> Option<Error> {
        match &recording.subject {
            Subject::Unreadable(error) => Some(error.clone().into()),
            Subject::Fdata if !takes_samples || recording.side == ProfileSide::Baseline => {
                recording.file.open().and_then(|text| Ok(Sum::default().add(&text)?)).err()
            }
            Subject::Perf(_) if recording.side == ProfileSide::Baseline => Some(Error::new(
                "a recording by perf cannot be a baseline: leave out start-up with `perf record --delay`",
            )),
            Subject::Perf(_) if !takes_samples => Some(Error::new(
                "this is a recording by perf, and samples cannot be added to counts: \
                 `report` takes any number of recordings by themselves, and `optimize` with profiles too",
            )),
            Subject::Perf(data) => self.placed_as(data)?.refusal(self.main).map(Error::ForeignRecording),
            Subject::Fdata if self.main.is_none() => {
                Some(Error::new("an .fdata file does not say which module it is of: give that module alone"))
            }
            _ if self.is_foreign(recording) => {
                Some(ProfileError::OtherProgram { name: recording.modules()[0].1.to_owned() }.into())
            }
            _ => None,
        }
    }

    /// Fails if a recording is unreadable, or was named and is of no module.
    pub fn check_recordings(&self, takes_samples: bool) -> Result<()> {
        let mut binding = self.recordings.iter().filter(|it| it.origin == Origin::Named || !self.is_foreign(it));
        binding.find_map(|it| Some(it.file.blame(self.problem_of(it, takes_samples)?))).map_or(Ok(()), Err)
    }

    /// A baseline counts too, so that one without a later state is refused.
    pub(crate) fn has_recordings(&self, module: Identity) -> bool {
        let is_of_it =
            |it: &Recording| it.is_of(module) || matches!(it.subject, Subject::Fdata) && self.main == Some(module);
        self.recordings.iter().any(is_of_it)
            || self.placed().iter().any(|placed| placed.has_samples_of(module))
            || self.has_earlier_recordings(module)
    }

    /// The names of absent modules whose profiles are bundled with one of a module that is here.
    pub(super) fn bundled_strangers(&self) -> impl Iterator<Item = &str> {
        let ours = self.recordings.iter().filter(|it| it.side == ProfileSide::Current && !self.is_foreign(it));
        ours.flat_map(Recording::modules)
            .filter(|(identity, _)| !self.modules.contains_key(identity))
            .map(|(_, name)| name)
    }

    fn profiles<'a>(&'a self, module: Identity, side: ProfileSide, reading: Reading<'a>) -> Profiles<'a> {
        let recordings = self.recordings.iter().filter(|recording| recording.side == side && recording.is_of(module));
        let recordings = recordings.map(|recording| Extract { recording, module }).collect();
        Profiles { recordings, are_running: self.is_running, reading }
    }

    /// The sum of a module's profiles, less its baseline.
    pub(super) fn gather<'a>(&'a self, module: Identity, reading: Reading<'a>) -> Result<(Gathered, Profiles<'a>)> {
        let [current, baseline] =
            [ProfileSide::Current, ProfileSide::Baseline].map(|side| self.profiles(module, side, reading));
        let gathered =
            Gathered::new(Some(module), &current)?.since(&Gathered::new(Some(module), &baseline)?, &baseline)?;
        Ok((gathered, current))
    }

    /// Nothing but its contents tells a copy from another recording.
    pub(super) fn distinct_fdata(&self) -> Result<Vec<&File>> {
        let (mut files, mut seen) = (Vec::new(), BTreeSet::new());
        for Recording { file, .. } in self.recordings.iter().filter(|it| matches!(it.subject, Subject::Fdata)) {
            files.extend(seen.insert(super::collection::digest(&file.open()?)).then_some(file));
        }
        Ok(files)
    }

    pub(super) fn add_fdata_to(&self, input: &mut OptimizerInput, file: &File, module: &Module) -> Result<()> {
        let (program, debug) = (module.file().open()?, self.debug_contents(module)?);
        input.add_fdata(&file.open()?, &program, debug.files().main).map_err(|error| file.blame(error))
    }

    /// What the recordings say of `module`.
    pub fn optimizer_input(&self, module: &Module, reading: Reading<'_>) -> Result<OptimizerInput> {
        if let Some(input) = self.earlier_input(module, reading) {
            return input;
        }
        self.check_recordings(true)?;
        let mut input = OptimizerInput::default();
        for file in self.distinct_fdata()?.into_iter().filter(|_| self.main == Some(module.identity)) {
            self.add_fdata_to(&mut input, file, module)?;
        }
        if !self.placed().is_empty() {
            input.add_perf_data(self.placed(), module, self.modules.len() == 1)?;
        }
        input.add_sum(self.gather(module.identity, reading)?.0.sum)?;
        Ok(input)
    }

    /// Adds up the profiles of each module, or with no modules all profiles. Then folders and bundles may bring any number
    /// of modules, but a profile that is named by itself brings one only if nothing else does: among others, one of
    /// another build is most likely a mistake.
    pub fn merge(&self, reading: Reading<'_>) -> Result<Merged> {
        let current = || self.recordings.iter().filter(|recording| recording.side == ProfileSide::Current);
        let sets = current().filter(|it| {
            !self.modules.is_empty() || it.origin == Origin::Found || matches!(it.subject, Subject::Bundle(_))
        });
        let mut modules = BTreeSet::from_iter(sets.flat_map(Recording::modules).map(|(identity, _)| identity));
        modules.retain(|module| self.modules.is_empty() || self.modules.contains_key(module));
        if modules.is_empty() {
            modules.extend(
                current()
                    .filter(|it| it.origin == Origin::Named)
                    .flat_map(Recording::modules)
                    .next()
                    .map(|(identity, _)| identity),
            );
        }
        let is_wanted = |recording: &Recording| modules.iter().any(|&module| recording.is_of(module));
        for recording in self.recordings.iter().filter(|recording| !is_wanted(recording)) {
            let is_only_baseline = || {
                recording.side == ProfileSide::Baseline
                    && !self.recordings.iter().any(|it| it.side == recording.side && is_wanted(it))
            };
            let problem = match recording.modules().first() {
                None => self.problem_of(recording, false),
                Some(_) if recording.origin == Origin::Found && !is_only_baseline() => None,
                Some((_, name)) => Some(Error::new(format!(
                    "{}: to merge several modules, give the folder of their profiles",
                    ProfileError::OtherProgram { name: (*name).to_owned() }
                ))),
            };
            problem.map_or(Ok(()), |problem| Err(recording.file.blame(problem)))?;
        }

        let (mut sums, mut warnings, mut anonymous) = (Vec::new(), Vec::new(), Vec::new());
        for module in modules {
            let (gathered, profiles) = self.gather(module, reading)?;
            for (&file, doubts) in &gathered.counted {
                let doubts = doubts.warnings(|address| format!("the function at {address:#x}"));
                warnings.extend(doubts.iter().map(|warning| format!("{}: {warning}", profiles.name(file))));
            }
            warnings.extend(gathered.sum.doubts().twins_warning());
            anonymous.extend(gathered.anonymous.iter().map(|&file| profiles.name(file)));
            sums.push(gathered.to_bytes(&profiles)?);
        }
        Ok(Merged { bytes: bundle(sums)?, warnings, anonymous })
    }
}
