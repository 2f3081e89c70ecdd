//! What a workspace holds, for people: its modules, and the files that belong to none.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{File, FileClass, Module, Workspace};
use crate::profile::file_name;
use crate::{Result, hex_digits};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct ModuleRow {
    pub identity: String,
    pub name: String,
    /// All the files that are this module.
    pub paths: Vec<String>,
    pub class: FileClass,
    pub needed: Vec<NeededLibrary>,
    pub debug_file: Option<String>,
    pub recordings: Vec<String>,
    /// Its rewritten copies. Those that count are known by the build id, so a module without one has none.
    pub outputs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct NeededLibrary {
    pub name: String,
    /// The identity of a module that answers to that name, unless it is absent.
    pub module: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct UnmatchedFile {
    pub path: String,
    pub class: FileClass,
    pub reason: String,
}

impl Module {
    fn answers_to(&self, needed: &str) -> bool {
        self.soname.as_deref() == Some(needed)
            || self.files.iter().any(|file| file_name(&file.path) == file_name(needed))
    }

    fn is_original_of(&self, (output, build_id): &(Module, Vec<u8>)) -> bool {
        output.identity == self.identity || !build_id.is_empty() && self.build_id == *build_id
    }
}

fn paths<'a>(files: impl IntoIterator<Item = &'a File>) -> Vec<String> {
    Vec::from_iter(BTreeSet::from_iter(files.into_iter().map(|file| file.path.clone())))
}

impl Workspace {
    pub fn module_rows(&self) -> Result<Vec<ModuleRow>> {
        let modules = self.modules();
        let needed = |name: &String| {
            let module = modules.iter().find(|module| module.answers_to(name));
            NeededLibrary { name: name.clone(), module: module.map(|module| hex_digits(&module.identity)) }
        };
        let row = |module: &&Module| {
            let recordings = self.recordings.iter().filter(|recording| recording.is_of(module.identity));
            let outputs = self.outputs.iter().filter(|output| module.is_original_of(output));
            Ok(ModuleRow {
                identity: hex_digits(&module.identity),
                name: module.name().to_owned(),
                paths: paths(&module.files),
                class: module.class,
                needed: module.needed.iter().map(needed).collect(),
                debug_file: self.debug_files(module)?[0].map(|file| file.path.clone()),
                recordings: paths(recordings.map(|recording| &recording.file)),
                outputs: paths(outputs.map(|(output, _)| output.file())),
            })
        };
        modules.iter().map(row).collect()
    }

    /// In order of path. A file that arrives later may give one of them its place.
    pub fn unmatched(&self) -> Result<Vec<UnmatchedFile>> {
        let mut all = Vec::new();
        let mut note = |file: &File, class, reason: &str| {
            all.push(UnmatchedFile { path: file.path.clone(), class, reason: reason.to_owned() });
        };
        self.others.iter().for_each(|(file, class, reason)| note(file, *class, reason));
        for output in &self.outputs {
            if !self.modules.values().any(|module| module.is_original_of(output)) {
                note(
                    output.0.file(),
                    FileClass::Rewritten,
                    "it was rewritten by bolt-web, and no module has its original's build id",
                );
            }
        }
        let in_use = self.modules.values().map(|module| self.debug_files(module)).collect::<Result<Vec<_>>>()?;
        let in_use = paths(in_use.into_iter().flatten().flatten());
        for unused in self.debug_files.iter().filter(|it| it.twin_of.is_none() && !in_use.contains(&it.file.path)) {
            note(&unused.file, FileClass::DebugFile, "no module of the same build needs it");
        }
        for recording in &self.recordings {
            if let Some(problem) = self.problem_of(recording, true) {
                note(&recording.file, FileClass::Profile, &problem.to_string());
            }
        }
        all.sort_by(|one, other| (&one.path, &one.reason).cmp(&(&other.path, &other.reason)));
        all.dedup();
        Ok(all)
    }
}
