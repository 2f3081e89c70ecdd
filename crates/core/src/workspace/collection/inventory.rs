//! What became of each file in a collection: what it was taken as and for which module, or why it is of no use.

use std::collections::{BTreeMap, BTreeSet};

use bolt_web_elf::Elf;
use serde::Serialize;

use super::{Collection, Entry, Kind, ProfileUse, Provenance, digest};
use crate::profile::{self, Files, Identity, Matches, ProfileError, Weights, file_name};
use crate::workspace::earlier::Namesakes;
use crate::workspace::{FileClass, Module, NeededLibrary, ReportScope, Workspace};
use crate::{Error, ProgramCode, Result, hex_digits};

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Inventory {
    /// In order of path.
    pub files: Vec<FileRow>,
    pub modules: Vec<ModuleNeeds>,
    /// Changes whenever the report does.
    pub revision: String,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct FileRow {
    pub id: String,
    pub digest: String,
    pub name: String,
    pub path: String,
    /// The path, marked if a later file has it too.
    pub label: String,
    pub size: u64,
    pub class: FileClass,
    pub provenance: Provenance,
    /// The id of the archive that it is from, and its number there unless that is a static library.
    pub archive: Option<String>,
    pub member: Option<usize>,
    /// The folder that it came in.
    pub folder: Option<String>,
    /// Whether the workbench can open it.
    pub is_elf: bool,
    pub is_perf_data: bool,
    /// Why it cannot be rewritten, if it is an ELF file.
    pub unfit: Option<String>,
    /// The identity of the module that it is.
    pub module: Option<String>,
    /// Those of the modules that it is a recording, debug file or rewritten copy of.
    pub belongs_to: Vec<String>,
    /// Set for a recording.
    pub usage: Option<ProfileUse>,
    pub standing: Standing,
    /// What it was taken as, or why it was not.
    pub note: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Taken,
    /// It is kept, and has no effect for now.
    Idle,
    Refused,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct ModuleNeeds {
    pub identity: String,
    /// The id of the file that gives it its name.
    pub file: String,
    pub needed: Vec<NeededLibrary>,
    /// The id of the file that gives it names and lines.
    pub debug_file: Option<String>,
    /// That one, and the supplement to it or to the module's own DWARF.
    pub debug_files: Vec<String>,
    /// The ids of the recordings that add to its counts or samples, and of those that are subtracted.
    pub recordings: Vec<String>,
    /// The ids of its rewritten copies. Samples of an optimised one need that to count.
    pub outputs: Vec<String>,
    /// If it has no recordings: the identity of a module that has, and seems to be an earlier build of it.
    pub earlier: Option<String>,
    /// Whether it is in the report.
    pub is_counted: bool,
    /// Whether it is in the report on samples.
    pub is_sampled: bool,
    /// Why its profiles cannot be added up.
    pub conflict: Option<String>,
}

/// How a file stands, and to which modules.
struct Verdict(Standing, Vec<Identity>, String);

/// The modules that an `.fdata` file is of, by its id, or why it is of none.
pub(super) type FdataOwners<'a> = BTreeMap<&'a str, Result<Vec<Identity>>>;

/// What is known of the modules, from which each file's verdict follows.
struct Survey<'a> {
    workspace: Workspace,
    fdata: FdataOwners<'a>,
    /// The modules, with all recordings by perf.
    sampled: Workspace,
    /// By label: the modules that a file gives names and lines to, and those that it is a rewritten copy of.
    debugged: BTreeMap<String, Vec<Identity>>,
    originals: BTreeMap<String, Vec<Identity>>,
    /// The labels of the recordings that hold something which no other does.
    counted: BTreeSet<String>,
}

impl Collection {
    pub fn inventory(&self) -> Result<Inventory> {
        let (workspace, fdata) = (self.workspace()?, self.fdata_owners()?);
        let (debugged, originals, counted) = Default::default();
        let [sampled, current] = [true, false].map(|all| self.with_perf_data(workspace.clone(), all));
        let mut survey = Survey { workspace: workspace.clone(), fdata, sampled, debugged, originals, counted };
        let ids: BTreeMap<&str, &String> = self.entries().map(|entry| (&*entry.label, &entry.id)).collect();
        let id_of = |label: &String| ids[&**label].clone();
        let recorded = BTreeSet::from_iter(workspace.recorded(&ReportScope::default()).iter().map(|it| it.identity));

        let mut modules = Vec::new();
        for (module, row) in workspace.modules().into_iter().zip(workspace.module_rows()?) {
            let debug_files =
                Vec::from_iter(workspace.debug_files(module)?.into_iter().flatten().map(|it| it.path.clone()));
            debug_files.iter().for_each(|it| survey.debugged.entry(it.clone()).or_default().push(module.identity));
            let outputs = row.outputs.iter().map(id_of).collect();
            row.outputs.into_iter().for_each(|it| survey.originals.entry(it).or_default().push(module.identity));
            let (mut recordings, conflict) = match self.counted_profiles(&workspace, module) {
                Ok(labels) => (labels, None),
                Err(conflict) => (row.recordings, Some(conflict.to_string())),
            };
            let profiles = recordings.len();
            recordings.extend(self.fdata_of(module.identity, &survey.fdata).iter().map(|entry| entry.label.clone()));
            let mapping = current.placed().iter().filter(|it| it.modules().any(|(_, it, _)| it == module.identity));
            recordings.extend(mapping.map(|placed| placed.name.clone()));
            survey.counted.extend(recordings.iter().cloned());
            modules.push(ModuleNeeds {
                identity: row.identity,
                file: id_of(&module.file().path),
                needed: row.needed,
                debug_file: row.debug_file.as_ref().map(id_of),
                debug_files: debug_files.iter().map(id_of).collect(),
                recordings: recordings.iter().map(id_of).collect(),
                outputs,
                earlier: None,
                is_counted: recorded.contains(&module.identity),
                is_sampled: recordings.len() > profiles,
                conflict,
            });
        }

        offer_earlier_builds(&workspace, &mut modules);

        let reported = self.entries().filter(|entry| matches!(entry.kind, Kind::Elf { .. } | Kind::Profile { .. }));
        let revision = Vec::from_iter(reported.map(|entry| (&entry.id, &entry.label, self.use_of(entry))));
        let files = self.entries().map(|entry| survey.row(entry, self.use_of(entry))).collect();
        Ok(Inventory { files, modules, revision: digest(format!("{revision:?}").as_bytes()) })
    }

    /// The labels of those that make up the module's counts.
    fn counted_profiles(&self, workspace: &Workspace, module: &Module) -> Result<Vec<String>> {
        let (gathered, profiles) = workspace.gather(module.identity, &|_, _| ())?;
        let is_subtracted = |entry: &&Entry| {
            entry.profiled().any(|it| it == module.identity) && self.use_of(entry) == Some(ProfileUse::Subtracted)
        };
        let subtracted = self.entries().filter(is_subtracted).map(|entry| entry.label.clone());
        Ok(gathered.counted.keys().map(|&file| profiles.name(file)).chain(subtracted).collect())
    }

    /// An `.fdata` file names functions and no module. It is taken to be of those that have the most of them, if that is
    /// at least half: any two programs share `main`.
    pub(super) fn fdata_owners(&self) -> Result<FdataOwners<'_>> {
        let is_fdata = |entry: &&Entry| matches!(entry.kind, Kind::Fdata(_));
        let mut files = Vec::from_iter(self.entries().filter(is_fdata).map(|entry| (entry, Vec::new())));
        let workspace = self.modules()?;
        for module in if files.is_empty() { Vec::new() } else { workspace.modules() } {
            let (program, debug) = (module.file().open()?, workspace.debug_contents(module)?);
            let debug = debug.files().main.map(Elf::parse).transpose()?;
            let elf = Elf::parse(&program)?;
            let (symbols, code) = (profile::symbols(&elf, debug.as_ref()), ProgramCode::new(&elf));
            for (entry, tries) in &mut files {
                tries
                    .extend(entry.contents().map(|text| (module, Weights::default().add_fdata(text, &symbols, &code))));
            }
        }
        Ok(files.into_iter().map(|(entry, tries)| (&*entry.id, best_matches(&tries))).collect())
    }

    /// Those that count for `module`. Of several with the same contents, one does.
    pub(super) fn fdata_of(&self, module: Identity, owners: &FdataOwners<'_>) -> Vec<&Entry> {
        let mut seen = BTreeSet::new();
        let is_of_it = |entry: &&Entry| matches!(owners.get(&*entry.id), Some(Ok(owners)) if owners.contains(&module));
        let files = self.entries().filter(is_of_it).filter(|entry| self.use_of(entry) == Some(ProfileUse::Current));
        files.filter(|entry| seen.insert(&entry.digest)).collect()
    }
}

/// `needs` are in the order of the workspace's modules. Any name will do where there are just two builds of one kind.
fn offer_earlier_builds(workspace: &Workspace, needs: &mut [ModuleNeeds]) {
    let modules = workspace.modules();
    let recorded = modules.iter().zip(&*needs).filter(|(_, needs)| !needs.recordings.is_empty());
    let namesakes = Namesakes::of(recorded.map(|(&module, _)| module).collect());
    for (index, module) in modules.iter().enumerate() {
        let only_other = || {
            let other = (modules.len() == 2).then(|| 1 - index).filter(|&it| !needs[it].recordings.is_empty())?;
            Some(modules[other]).filter(|other| (other.class, other.machine) == (module.class, module.machine))
        };
        let earlier = namesakes.closest(module).or_else(only_other).filter(|_| needs[index].recordings.is_empty());
        needs[index].earlier = earlier.map(|earlier| hex_digits(&earlier.identity));
    }
}

fn best_matches(tries: &[(&Module, Result<Matches, ProfileError>)]) -> Result<Vec<Identity>> {
    const REMEDY: &str = "it is of another program, or a stripped one lacks its debug file";
    let rank = |tried: &Result<Matches, ProfileError>| match tried {
        Ok(matches) => (matches.found, usize::MAX - matches.misfits),
        Err(error) => (0, usize::from(*error != ProfileError::NoFunctionMatches)),
    };
    let Some((best, tried)) = tries.iter().max_by_key(|(_, tried)| rank(tried)) else { return Ok(Vec::new()) };
    match tried {
        Ok(Matches { found, missing, .. }) if found >= missing => Ok(tries
            .iter()
            .filter(|(_, other)| rank(other) == rank(tried))
            .map(|(module, _)| module.identity)
            .collect()),
        Ok(Matches { found, missing, .. }) => {
            Err(Error::new(format!("{} has only {found} of its {} functions: {REMEDY}", best.name(), found + missing)))
        }
        Err(ProfileError::NoFunctionMatches) => {
            Err(Error::new(format!("no module has any of its functions: {REMEDY}")))
        }
        Err(error) => Err(error.clone().into()),
    }
}

impl Survey<'_> {
    fn row(&self, entry: &Entry, usage: Option<ProfileUse>) -> FileRow {
        let Verdict(standing, belongs_to, note) = self.verdict(entry, usage);
        let is_loose = entry.within.is_none() && entry.provenance == Provenance::User;
        FileRow {
            id: entry.id.clone(),
            digest: entry.digest.clone(),
            name: file_name(&entry.path).to_owned(),
            path: entry.path.clone(),
            label: entry.label.clone(),
            size: entry.size,
            class: entry.class,
            provenance: entry.provenance,
            archive: entry.within.as_ref().map(|(archive, _)| archive.clone()),
            member: entry.within.as_ref().and_then(|&(_, number)| number),
            folder: entry.path.split_once('/').filter(|_| is_loose).map(|(folder, _)| folder.to_owned()),
            is_elf: matches!(entry.kind, Kind::Elf { .. }),
            is_perf_data: matches!(entry.kind, Kind::Perf(..)),
            unfit: if let Kind::Elf { unfit, .. } = &entry.kind { unfit.clone() } else { None },
            module: entry.module().map(|identity| hex_digits(&identity)),
            belongs_to: belongs_to.iter().map(|identity| hex_digits(identity)).collect(),
            usage,
            standing,
            note,
        }
    }

    fn verdict(&self, entry: &Entry, usage: Option<ProfileUse>) -> Verdict {
        let alone = |standing, note: String| Verdict(standing, Vec::new(), note);
        let has_no_modules = self.workspace.modules.is_empty();
        match &entry.kind {
            Kind::Elf { unfit, .. } => self.of_elf(entry, unfit.as_deref()),
            Kind::Profile { modules, .. } => {
                let owners = Vec::from_iter(entry.profiled().filter(|&it| self.workspace.module(it).is_some()));
                let name = modules.first().map(|(_, name)| name.clone()).unwrap_or_default();
                match () {
                    () if has_no_modules => {
                        alone(Standing::Idle, format!("a profile that waits for its program, {name}"))
                    }
                    () if owners.is_empty() => {
                        alone(Standing::Refused, ProfileError::OtherProgram { name }.to_string())
                    }
                    () => self.of_recording(entry, "a profile", owners, usage),
                }
            }
            Kind::Fdata(_) => match &self.fdata[&*entry.id] {
                _ if has_no_modules => alone(Standing::Idle, "an .fdata file that waits for its program".into()),
                Ok(owners) => self.of_recording(entry, "the optimiser's input", owners.clone(), usage),
                Err(refusal) => alone(Standing::Refused, refusal.to_string()),
            },
            Kind::Perf(_, data) => {
                let placed = self.sampled.placed_as(data);
                let owners =
                    BTreeSet::from_iter(placed.iter().flat_map(|it| it.modules()).map(|(_, module, _)| module));
                match placed.and_then(|placed| placed.refusal(None)) {
                    _ if has_no_modules => {
                        let busiest = placed.and_then(|placed| Some(file_name(&placed.busiest_files().first()?.path)));
                        let such = busiest.map(|name| format!(", such as {name}")).unwrap_or_default();
                        alone(Standing::Idle, format!("a recording by perf that waits for its programs{such}"))
                    }
                    Some(refusal) => alone(Standing::Refused, refusal),
                    None => self.of_recording(entry, "samples", Vec::from_iter(owners), usage),
                }
            }
            Kind::Archive { members, warnings } => {
                let holds = format!("an archive with {members} ELF file{}", if *members == 1 { "" } else { "s" });
                alone(Standing::Taken, [&[holds], &warnings[..]].concat().join("; "))
            }
            Kind::EditList => alone(Standing::Idle, "an edit list, which can be applied to the open file".into()),
            Kind::Text if entry.is_outdated => alone(Standing::Idle, "text that has changed since".into()),
            Kind::Text => alone(Standing::Taken, "text, shown as source where a function's lines name it".into()),
            Kind::Refused(reason) => alone(Standing::Refused, reason.clone()),
        }
    }

    fn of_elf(&self, entry: &Entry, unfit: Option<&str>) -> Verdict {
        let owners = self.debugged.get(&entry.label).or(self.originals.get(&entry.label)).cloned().unwrap_or_default();
        let (standing, names) = (Standing::Taken, self.names(&owners));
        let twin = entry.module().and_then(|it| self.workspace.module(it)).filter(|it| it.file().path != entry.label);
        let what = if entry.class == FileClass::Library { "a library" } else { "a program" };
        let note = match (entry.class, twin, unfit) {
            (FileClass::DebugFile, ..) if owners.is_empty() => {
                return Verdict(Standing::Idle, owners, "a debug file that no module of the same build needs".into());
            }
            (FileClass::DebugFile, ..) => format!("the debug file of {names}"),
            (FileClass::Rewritten, ..) if owners.is_empty() => "a rewritten copy; profiles need its original".into(),
            (FileClass::Rewritten, ..) => format!("a rewritten copy of {names}"),
            (FileClass::Object, ..) => "an object file".into(),
            (FileClass::Other, ..) => "an ELF file that is no program or library".into(),
            (_, _, Some(reason)) => format!("{what} that cannot be rewritten: {reason}"),
            (_, Some(_), _) if !owners.is_empty() => format!("the unstripped twin of {names}"),
            (_, Some(module), _) => format!("the same build as {}", module.file().path),
            _ if entry.provenance == Provenance::Edited => format!("{what} with your edits, as it was instrumented"),
            _ if entry.is_outdated => format!("{what} that has been rebuilt since"),
            _ => what.to_owned(),
        };
        Verdict(standing, owners, note)
    }

    fn of_recording(&self, entry: &Entry, what: &str, owners: Vec<Identity>, usage: Option<ProfileUse>) -> Verdict {
        let (standing, how) = match usage {
            Some(ProfileUse::Off) if entry.usage.is_some() => (Standing::Idle, ", switched off"),
            Some(ProfileUse::Off) if entry.is_outdated => (Standing::Idle, ", switched off for its later state"),
            Some(ProfileUse::Off) => (Standing::Idle, " that came with the sample, switched off for your own"),
            Some(ProfileUse::Baseline) => (Standing::Taken, ", to compare with"),
            Some(ProfileUse::Subtracted) => (Standing::Taken, ", subtracted"),
            _ if self.counted.contains(&entry.label) => (Standing::Taken, ""),
            _ => (Standing::Idle, ", whose runs are counted from another file"),
        };
        let note = format!(
            "{what} {} {}{how}",
            if matches!(entry.kind, Kind::Fdata(_)) { "for" } else { "of" },
            self.names(&owners)
        );
        Verdict(standing, owners, note)
    }

    fn names(&self, modules: &[Identity]) -> String {
        match modules {
            [_, _, _, _, ..] => format!("{} modules", modules.len()),
            _ => Vec::from_iter(modules.iter().filter_map(|&it| self.workspace.module(it)).map(Module::name))
                .join(" and "),
        }
    }
}
