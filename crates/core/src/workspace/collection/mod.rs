//! The files that a user brings over a sitting, as on the page, and the [`Workspace`] that they make.
//!
//! A command line names its files once. Here they arrive in batches, again after they changed, or by mistake, and may be
//! taken away or switched off. So a collection keeps each file until it is removed, and works everything else out from
//! the set: the [`Inventory`] says what became of each file, and the report is that of the command line.

mod intake;
mod inventory;
mod report;
mod sources;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

pub use intake::{Arrival, Arrived, Provenance, START_SIZE, digest};
pub use inventory::{FileRow, Inventory, ModuleNeeds, Standing};
pub use report::CollectionReport;
use serde::{Deserialize, Serialize};
pub use sources::SourceMatch;

use super::{Contents, File, FileClass, Origin, Workspace};
use crate::profile::{Identity, ProfileSide};
use crate::samples::{PerfData, SampleReport};
use crate::{Error, Result};

#[derive(Default)]
pub struct Collection {
    /// Different files may have had one path. The latest to arrive is last.
    by_path: BTreeMap<String, Vec<Entry>>,
    /// The size of all contents that are kept.
    held: u64,
    /// The ELF files alone. They are slow to identify, and change less often than the profiles.
    modules: OnceCell<Workspace>,
    report: OnceCell<Rc<CollectionReport>>,
    /// With the event that it was asked for.
    sample_report: RefCell<Option<(Option<String>, Rc<SampleReport>)>>,
}

/// What a profile is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "kebab-case")]
pub enum ProfileUse {
    Current,
    /// The current ones are compared with it.
    Baseline,
    /// It is an earlier state of the current ones, and is taken off them.
    Subtracted,
    Off,
}

struct Entry {
    /// Made from the path and the contents, so a file that arrives again is the same entry.
    id: String,
    digest: String,
    path: String,
    /// The path, marked if a later file has it too. No two entries have the same.
    label: String,
    size: u64,
    class: FileClass,
    kind: Kind,
    provenance: Provenance,
    /// The archive that it is from, and its number there unless that is a static library.
    within: Option<(String, Option<usize>)>,
    /// The file at its path has changed since.
    is_outdated: bool,
    /// What the user chose.
    usage: Option<ProfileUse>,
}

enum Kind {
    Elf {
        contents: Contents,
        /// Set for a sound, original program or library.
        module: Option<Identity>,
        /// Whether it has DWARF, and whether it has symbols.
        names: (bool, bool),
        /// Why it cannot be rewritten.
        unfit: Option<String>,
    },
    Profile {
        contents: Contents,
        /// Each with the name that it had.
        modules: Vec<(Identity, String)>,
    },
    Fdata(Contents),
    /// A recording by perf, with its summary.
    Perf(Contents, Arc<PerfData>),
    Archive {
        members: usize,
        warnings: Vec<String>,
    },
    EditList,
    Text,
    Refused(String),
}

impl Entry {
    fn contents(&self) -> Option<&Contents> {
        match &self.kind {
            Kind::Elf { contents, .. }
            | Kind::Profile { contents, .. }
            | Kind::Fdata(contents)
            | Kind::Perf(contents, _) => Some(contents),
            _ => None,
        }
    }

    fn is_recording(&self) -> bool {
        matches!(self.kind, Kind::Profile { .. } | Kind::Fdata(_) | Kind::Perf(..))
    }

    fn held(&self) -> u64 {
        self.contents().map_or(0, |contents| contents.len() as u64)
    }

    fn file(&self) -> Option<File> {
        Some(File::held(self.label.clone(), self.contents()?.clone()))
    }

    fn module(&self) -> Option<Identity> {
        if let Kind::Elf { module, .. } = self.kind { module } else { None }
    }

    fn profiled(&self) -> impl Iterator<Item = Identity> {
        let modules = if let Kind::Profile { modules, .. } = &self.kind { &modules[..] } else { &[] };
        modules.iter().map(|&(identity, _)| identity)
    }
}

impl Collection {
    /// Removes files, and with an archive its members.
    pub fn remove(&mut self, ids: &[String]) {
        let ids = std::collections::BTreeSet::from_iter(ids);
        let is_gone = |it: &Entry| ids.contains(&it.id) || it.within.as_ref().is_some_and(|(id, _)| ids.contains(id));
        for entries in self.by_path.values_mut() {
            entries.retain(|entry| !is_gone(entry));
            label(entries);
        }
        self.by_path.retain(|_, entries| !entries.is_empty());
        self.held = self.entries().map(Entry::held).sum();
        (self.modules, self.report, self.sample_report) = Default::default();
    }

    pub fn set_use(&mut self, id: &str, usage: ProfileUse) {
        self.by_path.values_mut().flatten().filter(|entry| entry.id == id).for_each(|entry| entry.usage = Some(usage));
        (self.report, self.sample_report) = Default::default();
    }

    /// An ELF file, profile or `.fdata` file as it was when it arrived. A profile is without its zeros, and of a recording
    /// by perf there is only the summary.
    pub fn contents(&self, id: &str) -> Result<&Contents> {
        self.entry(id)?.contents().ok_or_else(|| Error::new("the contents of this file were not kept"))
    }

    /// In order of path.
    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.by_path.values().flatten()
    }

    fn entry(&self, id: &str) -> Result<&Entry> {
        self.entries().find(|entry| entry.id == id).ok_or_else(|| Error::new("this file has been removed"))
    }

    /// Nothing if `entry` is no recording.
    fn use_of(&self, entry: &Entry) -> Option<ProfileUse> {
        let is_own = |other: &Entry| {
            other.provenance != Provenance::Example && other.profiled().any(|it| entry.profiled().any(|own| own == it))
        };
        let by_default = || {
            let gives_way = entry.is_outdated || entry.provenance == Provenance::Example && self.entries().any(is_own);
            if gives_way { ProfileUse::Off } else { ProfileUse::Current }
        };
        entry.is_recording().then(|| entry.usage.unwrap_or_else(by_default))
    }

    fn modules(&self) -> Result<&Workspace> {
        if let Some(workspace) = self.modules.get() {
            return Ok(workspace);
        }
        let mut workspace = Workspace::default();
        let mut elves = Vec::from_iter(self.entries().filter_map(|entry| match entry.kind {
            Kind::Elf { module, names, .. } => Some((names, module, entry.file()?)),
            _ => None,
        }));
        // Of twins, the stripped one is what was run, and the others only lend it their names.
        elves.sort_by_key(|&(names, ..)| names);
        let mut barest = BTreeMap::new();
        for (names, module, file) in elves {
            if module.is_some_and(|module| *barest.entry(module).or_insert(names) < names) {
                workspace.add_debug_file(file, Origin::Found)?;
            } else {
                workspace.add(file)?;
            }
        }
        Ok(self.modules.get_or_init(|| workspace))
    }

    /// The modules, with the profiles that are in one of `uses` on the side that goes with it.
    fn workspace_with(&self, uses: &[(ProfileUse, ProfileSide)]) -> Result<Workspace> {
        let mut workspace = self.modules()?.clone();
        for entry in self.entries().filter(|entry| matches!(entry.kind, Kind::Profile { .. })) {
            let side = uses.iter().find(|&&(usage, _)| Some(usage) == self.use_of(entry));
            if let Some((file, &(_, side))) = entry.file().zip(side) {
                workspace.add_profile(file, side, Origin::Found)?;
            }
        }
        Ok(workspace)
    }

    /// `workspace` with the recordings by perf: all of them, or else the current ones.
    fn with_perf_data(&self, mut workspace: Workspace, all: bool) -> Workspace {
        for entry in self.entries().filter(|entry| all || self.use_of(entry) == Some(ProfileUse::Current)) {
            if let Kind::Perf(_, data) = &entry.kind {
                workspace.add_perf_data(entry.label.clone(), data.clone(), ProfileSide::Current, Origin::Found);
            }
        }
        workspace
    }

    /// The counts that reports and the optimiser go by.
    fn workspace(&self) -> Result<Workspace> {
        self.workspace_with(&[
            (ProfileUse::Current, ProfileSide::Current),
            (ProfileUse::Subtracted, ProfileSide::Baseline),
        ])
    }
}

/// `entries` have one path.
fn label(entries: &mut [Entry]) {
    for (age, entry) in entries.iter_mut().rev().enumerate() {
        entry.label = match age {
            0 => entry.path.clone(),
            1 => format!("{} (earlier)", entry.path),
            _ => format!("{} (earlier, {age})", entry.path),
        };
    }
}
