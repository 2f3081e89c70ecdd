//! A set of files that belong together: modules, and their debug files, recordings and outputs.
//!
//! A *module* is one program or library, known by its [`Identity`]. Files are only sorted by kind as they arrive, and are
//! matched when something is asked. So they may come in any order, twice, or under any name.

mod classify;
pub mod collection;
mod debug;
mod earlier;
mod file;
mod listing;
mod recordings;
mod samples;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bolt_web_elf::Elf;
use bolt_web_profile::Origins;
pub use classify::{FileClass, classify};
pub use debug::DebugContents;
pub use file::{Contents, File};
pub use listing::{ModuleRow, NeededLibrary, UnmatchedFile};
pub use recordings::{Merged, Origin};

use crate::profile::{self, Identity, Report, Sum, Uncounted, WorkspaceReport, file_name, link_reports};
use crate::samples::{Placed, is_perf_data};
use crate::tree::{Member, choice};
use crate::{Error, Result};

/// Is told how many of a module's profiles have been read, and how many there are.
pub type Reading<'a> = &'a dyn Fn(u64, u64);

#[derive(Clone, Default)]
pub struct Workspace {
    modules: BTreeMap<Identity, Module>,
    /// The program that the user asked about, if there is one.
    main: Option<Identity>,
    debug_files: Vec<debug::Candidate>,
    recordings: Vec<recordings::Recording>,
    /// Those by perf, matched to the modules.
    placed: OnceLock<Arc<[Placed]>>,
    /// Rewritten files, with the identity of the original if they have a map back to it, and with its build id.
    outputs: Vec<(Module, Vec<u8>)>,
    /// Files that can belong to no module, each with the reason.
    others: Vec<(File, FileClass, String)>,
    uncounted: Vec<Uncounted>,
    earlier: Option<earlier::Release>,
    /// Whether the run that the profiles record is known not to be over.
    pub is_running: bool,
}

#[derive(Clone)]
pub struct Module {
    pub identity: Identity,
    /// Its copies and unstripped twins. The first gives the module its name.
    files: Vec<File>,
    class: FileClass,
    machine: u16,
    pub(crate) build_id: Vec<u8>,
    soname: Option<String>,
    needed: Vec<String>,
}

impl Module {
    fn new(identity: Identity, elf: &Elf<'_>) -> Self {
        let text = |name: &[u8]| String::from_utf8_lossy(name).into_owned();
        Self {
            identity,
            files: Vec::new(),
            class: classify::class_of_elf(elf),
            machine: elf.header.machine.0,
            build_id: elf.build_id().unwrap_or_default().to_vec(),
            soname: elf.soname().map(text),
            needed: elf.needed_libraries().into_iter().map(text).collect(),
        }
    }

    pub fn file(&self) -> &File {
        &self.files[0]
    }

    pub fn name(&self) -> &str {
        file_name(&self.file().path)
    }

    /// Those of all its files.
    pub fn names(&self) -> Vec<&str> {
        self.paths().map(file_name).collect()
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| &*file.path)
    }
}

/// What a report is to hold.
#[derive(Clone, Debug, Default)]
pub struct ReportScope {
    /// Patterns for the modules' names. With none, every module is in.
    pub modules: Vec<String>,
    /// Patterns for those to be left out.
    pub skipped_modules: Vec<String>,
    /// Whether the main program, if there is one, stands alone where there are no patterns.
    pub prefers_main: bool,
    /// Whether source lines are wanted. They take long to read.
    pub lines: bool,
    /// Whether callers and callees are to be named in the modules out of scope too, which takes reading those.
    pub calls: bool,
}

impl Workspace {
    /// Takes a file of any kind. Fails only if it cannot be read.
    pub fn add(&mut self, file: File) -> Result<FileClass> {
        let bytes = file.open()?;
        let class = classify(&bytes);
        let mut set_aside = |reason: &str| self.others.push((file.clone(), class, reason.to_owned()));
        match class {
            FileClass::Program | FileClass::Library => {
                if let Err(error) = self.insert_module(&file, &bytes) {
                    self.add_uncounted(&file.path, &error.to_string());
                    self.others.push((file, class, error.to_string()));
                }
            }
            FileClass::DebugFile => self.add_debug_file(file, Origin::Found)?,
            FileClass::Profile => self.add_profile(file, profile::ProfileSide::Current, Origin::Found).map(drop)?,
            FileClass::Samples if is_perf_data(&bytes) => {
                self.add_profile(file, profile::ProfileSide::Current, Origin::Found).map(drop)?;
            }
            FileClass::Rewritten => {
                let elf = Elf::parse(&bytes)?;
                let original = Origins::original_of(&elf).ok().flatten().unwrap_or_default();
                let build_id = bolt_web_elf::extend::rewritten(&elf).map(|marker| marker.original_build_id);
                let output = Module { files: vec![file], ..Module::new(original, &elf) };
                self.outputs.push((output, build_id.unwrap_or_default()));
                self.placed.take();
            }
            FileClass::Object => set_aside("an object file is not linked yet"),
            FileClass::Samples | FileClass::EditList => set_aside("it does not say which module it is for"),
            FileClass::Archive => set_aside("it is an archive, which was not unpacked"),
            FileClass::Source | FileClass::Other => set_aside("it is no program, library, debug file or profile"),
        }
        Ok(class)
    }

    /// Takes the ELF files of a tree, each under all its paths. `root` goes before those, and may be empty.
    pub fn add_members(&mut self, root: &str, members: &[Member<Contents>]) -> Result<Vec<FileClass>> {
        let root = if root.is_empty() || root.ends_with('/') { root.to_owned() } else { format!("{root}/") };
        let files = members.iter().flat_map(|member| member.paths().map(move |path| (path, &member.bytes)));
        files.map(|(path, bytes)| self.add(File::held(format!("{root}{path}"), bytes.clone()))).collect()
    }

    /// Takes a file that must be an original program or library.
    pub fn add_module(&mut self, file: File) -> Result<Identity> {
        self.insert_module(&file, &file.open()?).map_err(|error| file.blame(error))
    }

    /// Takes the module that the user asked about. Formats that describe one file describe this one.
    pub fn add_main(&mut self, file: File) -> Result<Identity> {
        let identity = self.add_module(file.clone())?;
        self.main = Some(identity);
        self.modules.entry(identity).and_modify(|module| module.files.sort_by_key(|twin| twin.path != file.path));
        Ok(identity)
    }

    /// Notes a module that ran as it is. `reason` completes "not counted: ...".
    pub fn add_uncounted(&mut self, path: &str, reason: &str) {
        self.uncounted.push(Uncounted::new(path, reason));
    }

    fn insert_module(&mut self, file: &File, bytes: &[u8]) -> Result<Identity> {
        let (identity, elf) = (profile::identity(bytes)?, Elf::parse(bytes)?);
        self.placed.take();
        let module = self.modules.entry(identity).or_insert_with(|| Module::new(identity, &elf));
        if module.files.iter().all(|twin| twin.path != file.path) {
            module.files.push(file.clone());
            module.files[usize::from(self.main == Some(identity))..].sort_by(|one, other| one.path.cmp(&other.path));
            self.debug_files.extend(debug::Candidate::twin(file, &elf, identity));
        }
        Ok(identity)
    }

    /// The main program first, then in order of path.
    pub fn modules(&self) -> Vec<&Module> {
        let mut modules: Vec<&Module> = self.modules.values().collect();
        modules.sort_by_key(|module| (Some(module.identity) != self.main, &module.file().path));
        modules
    }

    pub fn module(&self, identity: Identity) -> Option<&Module> {
        self.modules.get(&identity)
    }

    /// The modules in `scope` that have a recording.
    pub fn recorded(&self, scope: &ReportScope) -> Vec<&Module> {
        let mut modules = self.in_scope(scope);
        modules.retain(|module| self.has_recordings(module.identity));
        modules
    }

    /// The modules that a report reads: those of [`Self::recorded`], and then any that may only call them or be called.
    pub fn consulted(&self, scope: &ReportScope) -> Vec<&Module> {
        let mut modules = self.recorded(scope);
        if scope.calls {
            let mut others = self.recorded(&ReportScope::default());
            others.retain(|other| modules.iter().all(|module| module.identity != other.identity));
            modules.extend(others);
        }
        // Any module that was mapped may be in a call chain.
        for (_, mapped, _) in self.placed().iter().flat_map(Placed::modules) {
            let is_new = modules.iter().all(|module| module.identity != mapped);
            modules.extend(self.module(mapped).filter(|_| is_new));
        }
        modules
    }

    fn in_scope(&self, scope: &ReportScope) -> Vec<&Module> {
        let mut modules = self.modules();
        modules.retain(|module| match self.main {
            Some(main) if scope.prefers_main && scope.modules.is_empty() => module.identity == main,
            _ => scope.takes(&module.names()),
        });
        modules
    }

    pub fn report(&self, scope: &ReportScope, reading: Reading<'_>) -> Result<WorkspaceReport> {
        self.check_recordings(false)?;
        let modules = self.recorded(scope);
        if modules.is_empty() {
            return Err(Error::new(match (&scope.modules[..], self.in_scope(scope).first()) {
                ([], Some(module)) if self.main.is_some() => format!("there is no profile of {}", module.file().name),
                ([], _) if !scope.skipped_modules.is_empty() => "every module with a profile is skipped".to_owned(),
                ([], _) => "there is no profile of any of these modules".to_owned(),
                (patterns, _) => format!("no module with a profile matches {}", patterns.join(" or ")),
            }));
        }
        let (mut reports, mut logs) = (Vec::new(), Vec::new());
        for (number, module) in modules.iter().enumerate() {
            let (gathered, profiles) = self.gather(module.identity, reading)?;
            let mut report = self.report_of(module, &gathered.sum, scope.lines)?;
            if let Some(trace) = gathered.trace(&profiles)? {
                report.set_trace(trace);
            }
            logs.extend(gathered.traces.iter().map(|&file| (number, profiles.recordings[file])));
            reports.push(report);
        }
        let read = |module: &&Module| self.report_of(module, &self.gather(module.identity, reading)?.0.sum, false);
        // Leaving a module out is the way round its damaged profile. Its calls then have no known caller.
        let others = Vec::from_iter(self.consulted(scope)[modules.len()..].iter().flat_map(read));
        if reports.len() + others.len() > 1 {
            link_reports(&Vec::from_iter(reports.iter().chain(&others)));
        }
        let files = modules.iter().map(|module| module.file().clone()).collect();
        let has_main = self.main == Some(modules[0].identity);
        Ok(WorkspaceReport::new(reports, files, has_main, self.not_counted(scope), recordings::timeline(&logs)?))
    }

    fn report_of(&self, module: &Module, sum: &Sum, lines: bool) -> Result<Report> {
        let (file, debug) = (module.file(), self.debug_contents(module)?);
        Report::new(sum, &file.path, &file.open()?, debug.files(), lines).map_err(|error| file.blame(error))
    }

    pub fn not_counted(&self, scope: &ReportScope) -> Vec<Uncounted> {
        let is_explained = |module: &Module| self.uncounted.iter().any(|it| it.path == module.file().path);
        let idle = self.in_scope(scope).into_iter().filter(|it| !self.has_recordings(it.identity) && !is_explained(it));
        let idle = idle.map(|module| Uncounted::new(&module.file().path, "there is no profile"));
        let absent = self
            .bundled_strangers()
            .map(|name| Uncounted::new(name, "there is a profile, but the module was not given"));
        let mut all: Vec<Uncounted> =
            self.uncounted.iter().cloned().chain(absent).filter(|it| scope.takes(&[&it.name])).collect();
        all.extend(idle);
        all.sort();
        all.dedup();
        all
    }
}

impl ReportScope {
    pub(crate) fn takes(&self, names: &[&str]) -> bool {
        choice::takes(&self.modules, &self.skipped_modules, names)
    }
}
