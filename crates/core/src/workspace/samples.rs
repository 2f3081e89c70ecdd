//! The recordings by perf in a workspace, and which modules they are of.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{File, Origin, Workspace};
use crate::Error;
use crate::profile::{Identity, ProfileSide};
use crate::samples::{PerfData, Placed};

impl Workspace {
    /// Takes a recording that has been read already, as it may be too large to hold, or have come through a pipe.
    pub fn add_perf_data(&mut self, name: String, data: Arc<PerfData>, side: ProfileSide, origin: Origin) {
        let file = File::lent(name, || Err(Error::new("a recording by perf is read only once")));
        self.add_recording(file, super::recordings::Subject::Perf(data), side, origin);
    }

    /// Each recording once, however often it was copied.
    pub(crate) fn placed(&self) -> &[Placed] {
        self.placed.get_or_init(|| {
            let (modules, mut seen) = (self.modules(), BTreeSet::new());
            let mut recordings = Vec::from_iter(self.recordings.iter().filter_map(|it| Some((it, it.perf_data()?))));
            recordings.sort_by_key(|(recording, _)| &recording.file.name);
            recordings.retain(|(_, data)| seen.insert(data.digest));
            recordings.into_iter().map(|(recording, data)| Placed::new(&recording.file.name, data, &modules)).collect()
        })
    }

    pub(crate) fn placed_as(&self, data: &PerfData) -> Option<&Placed> {
        self.placed().iter().find(|placed| placed.data.digest == data.digest)
    }

    /// Why nothing says what `module` did.
    pub(crate) fn lack_of(&self, module: Identity) -> &'static str {
        match self.placed() {
            [] => "there is no profile",
            all if all.iter().flat_map(Placed::other_builds).any(|(other, _)| other == module) => {
                "the recording is of another build"
            }
            _ => "there are no samples of it",
        }
    }
}
