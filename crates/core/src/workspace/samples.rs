//! The recordings by perf in a workspace, and which modules they are of.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{File, Module, Origin, ReportScope, Workspace};
use crate::profile::{Identity, ProfileSide};
use crate::samples::{Image, PerfData, Placed, SampleReport};
use crate::{Error, OptimizerInput, Result};

impl Workspace {
    /// Takes a recording that has been read already, as it may be too large to hold, or have come through a pipe.
    pub fn add_perf_data(&mut self, name: String, data: Arc<PerfData>, side: ProfileSide, origin: Origin) {
        let file = File::lent(name, || Err(Error::new("a recording by perf is read only once")));
        self.add_recording(file, super::recordings::Subject::Perf(data), side, origin);
    }

    /// Whether what it has are samples, and no counts. They get a [report of their own](Self::sample_report).
    pub fn has_only_samples(&self) -> bool {
        self.recordings.iter().any(|it| it.holds_samples()) && self.recordings.iter().all(|it| !it.holds_counts())
    }

    /// With no `event`, it is on the one that tells best where time went.
    pub fn sample_report(&self, scope: &ReportScope, event: Option<&str>) -> Result<SampleReport> {
        self.check_recordings(true)?;
        let main = self.main.and_then(|main| self.module(main));
        let fdata = self.distinct_fdata()?.into_iter().filter_map(|file| Some((file.clone(), main?)));
        self.sample_report_with(fdata.collect(), scope, event)
    }

    /// Each `.fdata` file comes with its module.
    pub(super) fn sample_report_with(
        &self,
        fdata: Vec<(File, &Module)>,
        scope: &ReportScope,
        event: Option<&str>,
    ) -> Result<SampleReport> {
        let mut listed = Vec::new();
        for (file, module) in fdata {
            let mut input = OptimizerInput::default();
            self.add_fdata_to(&mut input, &file, module)?;
            listed.push(input.into_listed(module, &file.open()?));
        }
        SampleReport::new(self, &listed, scope, event)
    }

    /// Each recording once, however often it was copied.
    pub(crate) fn placed(&self) -> &[Placed] {
        self.placed.get_or_init(|| {
            let (modules, mut seen) = (self.modules(), BTreeSet::new());
            let outputs = Vec::from_iter(self.outputs.iter().map(|(output, _)| output.clone()));
            let mut recordings = Vec::from_iter(self.recordings.iter().filter_map(|it| Some((it, it.perf_data()?))));
            recordings.sort_by_key(|(recording, _)| &recording.file.name);
            recordings.retain(|(_, data)| seen.insert(data.digest));
            recordings
                .into_iter()
                .map(|(recording, data)| Placed::new(&recording.file.name, data, &modules, &outputs))
                .collect()
        })
    }

    pub fn has_perf_data(&self) -> bool {
        self.recordings.iter().any(|recording| recording.perf_data().is_some())
    }

    /// The files with samples that are none of those here. An optimised one would serve its original.
    pub fn unplaced_images(&self) -> Vec<&Image> {
        self.placed().iter().flat_map(Placed::unplaced).collect()
    }

    pub(crate) fn placed_as(&self, data: &PerfData) -> Option<&Placed> {
        self.placed().iter().find(|placed| placed.data.digest == data.digest)
    }

    /// Forgets the recordings by perf that are of no module.
    pub(super) fn drop_foreign_samples(&mut self) {
        let foreign = self.placed().iter().filter(|placed| placed.refusal(self.main).is_some());
        let foreign = Vec::from_iter(foreign.map(|placed| placed.data.digest));
        if !foreign.is_empty() {
            self.recordings.retain(|it| it.perf_data().is_none_or(|data| !foreign.contains(&data.digest)));
            self.placed.take();
        }
    }

    /// Why nothing says what `module` did.
    pub(crate) fn lack_of(&self, module: Identity) -> &'static str {
        match self.placed() {
            [] => "there is no profile",
            all if all.iter().flat_map(Placed::other_builds).any(|(other, _)| other == module) => {
                "the recording is of another build, or of an optimised copy that was not given"
            }
            _ => "there are no samples of it",
        }
    }
}
