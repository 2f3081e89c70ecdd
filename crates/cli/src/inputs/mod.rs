//! Fills a workspace from the paths on a command line.

mod optimized;
pub mod places;
mod recording;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bolt_web_core::profile::{Identity, ProfileSide};
use bolt_web_core::workspace::{Contents, File, FileClass, Origin, Reading, ReportScope, Workspace};

use self::recording::Recording;
use crate::files::{self, Input};
use crate::progress::Progress;
use crate::tree::Tree;
use crate::{processes, terminal};

#[derive(Default)]
pub struct Inputs {
    pub workspace: Workspace,
    /// Every file that may be read, and so must not be written.
    pub paths: Vec<PathBuf>,
    /// The current profiles, which programs may be counting in.
    pub profiles: Vec<PathBuf>,
    /// A profile that is named twice, by a link or with its folder, still holds each run once, even in version 1.
    seen: HashSet<(bool, (u64, u64))>,
    /// What the user named as the subject, for messages.
    subject: Option<String>,
    has_tree: bool,
    /// A tree that holds rewritten files, and so may have been given in place of its original.
    rewritten_tree: Option<String>,
}

/// The refusal of folders whose profiles are all of something else.
#[derive(Debug, derive_more::Display)]
pub struct OnlyOtherBuilds(String);

/// Opened whenever it is needed.
fn lend(path: &Path) -> File {
    let own = path.to_owned();
    let open = move || Input::open(&own).map(Contents::new).map_err(|it| bolt_web_core::Error::new(format!("{it:#}")));
    resolved(File::lent(path.display().to_string(), open), path)
}

fn hold(input: Input) -> File {
    let path = input.path().to_owned();
    resolved(File::held(input.name(), Contents::new(input)), &path)
}

fn resolved(mut file: File, path: &Path) -> File {
    if let Ok(path) = path.canonicalize() {
        file.path = path.to_string_lossy().into_owned();
    }
    file
}

/// Runs `work` with a bar for the profiles that it reads.
pub fn showing_progress<T>(work: impl FnOnce(Reading<'_>) -> T) -> T {
    let bar = Progress::default();
    work(&|done, total| bar.update("Reading profiles", done, total))
}

impl Inputs {
    /// Takes the program that the user asked about.
    pub fn add_main(&mut self, program: Input) -> Result<Identity> {
        self.paths.push(program.path().to_owned());
        self.subject = Some(program.name());
        Ok(self.workspace.add_main(hold(program))?)
    }

    pub fn add_module(&mut self, module: Input) -> Result<Identity> {
        self.paths.push(module.path().to_owned());
        Ok(self.workspace.add_module(hold(module))?)
    }

    pub fn add_debug_file(&mut self, file: Input, origin: Origin) -> Result<()> {
        self.paths.push(file.path().to_owned());
        Ok(self.workspace.add_debug_file(hold(file), origin)?)
    }

    /// Takes the modules and debug files of a tree.
    pub fn add_tree(&mut self, tree: &Tree) -> Result<()> {
        let (name, root) = (tree.path().display(), tree.path().canonicalize().unwrap_or(tree.path().to_owned()));
        let classes = self.workspace.add_members(&root.to_string_lossy(), &tree.members)?;
        ensure!(!classes.is_empty(), "{name} holds no ELF file: give the original program, folder or archive first");
        if classes.contains(&FileClass::Rewritten) {
            self.rewritten_tree = Some(name.to_string());
        }
        self.has_tree = true;
        self.subject.get_or_insert_with(|| format!("any module in {name}"));
        self.paths.push(tree.path().to_owned());
        self.paths.extend(tree.members.iter().filter(|_| tree.is_folder()).map(|it| tree.path().join(&it.path)));
        Ok(())
    }

    /// Takes profiles, and folders of them. The modules must have been added.
    pub fn add_profiles(&mut self, paths: &[PathBuf], side: ProfileSide) -> Result<()> {
        let (folders, named): (Vec<&PathBuf>, _) = paths.iter().partition(|path| path.is_dir());
        let (programs, named): (Vec<&PathBuf>, Vec<_>) = named.iter().partition(|path| places::holds_programs(path));
        for path in &named {
            self.add_profile(path, side, Origin::Named)?;
        }
        let (mut is_any_ours, mut other) = (paths.is_empty() || !named.is_empty(), None);
        for path in programs {
            // Any other is refused as no profile.
            if !self.workspace.has_perf_data() && folders.is_empty() || !self.add_optimized(path)? {
                self.add_profile(path, side, Origin::Named)?;
                is_any_ours = true;
            }
        }
        for folder in &folders {
            let found = self.profiles_in(folder).with_context(|| format!("cannot read {}", folder.display()))?;
            // One that is of something else is refused, as if it had been named.
            for path in if found.is_empty() { places::perf_data_in(folder)? } else { Vec::new() } {
                self.add_profile(&path, side, Origin::Named)?;
                is_any_ours = true;
            }
            for path in found {
                // With no subject, as in `merge`, every profile is wanted.
                is_any_ours |= self.add_profile(&path, side, Origin::Found)? || self.subject.is_none();
                other.get_or_insert(path);
            }
        }
        if !self.workspace.unplaced_images().is_empty() {
            folders.iter().try_for_each(|folder| self.add_optimized(folder).map(drop))?;
            self.find_optimized()?;
        }
        if !paths.is_empty() {
            self.refuse_rewritten_tree()?;
        }
        match (paths, other, &self.subject) {
            _ if is_any_ours => Ok(()),
            ([folder], Some(other), Some(subject)) => bail!(OnlyOtherBuilds(format!(
                "{} holds no profile of {subject}, only of other programs or builds, such as {}",
                folder.display(),
                other.display()
            ))),
            ([folder], ..) => {
                bail!("{} holds no .{} file: has the instrumented program run?", folder.display(), places::EXTENSION)
            }
            (.., Some(subject)) => bail!(OnlyOtherBuilds(format!("none of the folders holds a profile of {subject}"))),
            (.., None) => bail!("none of the folders holds a profile"),
        }
    }

    /// Names the likely mistake, if no module has a profile.
    fn refuse_rewritten_tree(&self) -> Result<()> {
        match &self.rewritten_tree {
            Some(tree) if self.workspace.recorded(&ReportScope::default()).is_empty() => {
                bail!("{tree} holds files that bolt-web has rewritten, and profiles refer to the originals: give those")
            }
            _ => Ok(()),
        }
    }

    /// The modules of an instrumented tree each write beside themselves, so for a tree the inner folders count too. `merge`
    /// is given no modules. Unless the top has no profile, it takes only the inner folders that hold a rewritten file.
    fn profiles_in(&self, folder: &Path) -> std::io::Result<Vec<PathBuf>> {
        let mut found = places::profiles_in(folder)?;
        if self.has_tree || self.subject.is_none() {
            let takes_all = self.has_tree || found.is_empty();
            for inner in places::profile_folders_below(folder) {
                if takes_all || places::holds_rewritten_file(&inner) {
                    found.extend(places::profiles_in(&inner)?);
                }
            }
        }
        Ok(found)
    }

    /// Takes the modules' profiles from where instrumented programs write if they are not told, and says where that was.
    pub fn add_default_profiles(&mut self, folders: &[PathBuf]) -> Result<()> {
        let mut used = Vec::new();
        for folder in folders {
            for path in places::profiles_in(folder).unwrap_or_default() {
                if self.add_profile(&path, ProfileSide::Current, Origin::Found)? {
                    used.push(folder.display().to_string());
                }
            }
        }
        used.dedup();
        self.refuse_rewritten_tree()?;
        ensure!(
            !used.is_empty(),
            "no profile of {} was found: name the folder of the instrumented copy, which writes beside itself",
            self.subject.as_deref().unwrap_or_default()
        );
        terminal::note(format_args!("note: reading the profiles in {}", used.join(", ")));
        Ok(())
    }

    /// Takes a profile that is open already, so that it can be read after it is removed.
    pub fn add_open_profile(&mut self, profile: Input) -> Result<()> {
        self.paths.push(profile.path().to_owned());
        Ok(self.workspace.add_profile(hold(profile), ProfileSide::Current, Origin::Found).map(drop)?)
    }

    /// Gives false if it is of none of the modules, or was added before.
    fn add_profile(&mut self, path: &Path, side: ProfileSide, origin: Origin) -> Result<bool> {
        let is_current = side == ProfileSide::Current;
        if files::inode(path).is_some_and(|inode| !self.seen.insert((is_current, inode))) {
            return Ok(false);
        }
        self.paths.push(path.to_owned());
        let file = match recording::open(path)? {
            Recording::Perf(name, data) => {
                self.workspace.add_perf_data(name, data.into(), side, origin);
                return Ok(true);
            }
            Recording::Piped(input) => hold(input),
            Recording::Stored => lend(path),
        };
        let is_ours = self.workspace.add_profile(file, side, origin)?;
        self.profiles.extend((is_current && (is_ours || self.subject.is_none())).then(|| path.to_owned()));
        Ok(is_ours)
    }

    /// The counts of a service are right for the moment, but a reader should know that they will grow.
    pub fn note_writers(&self) {
        let writers = processes::that_write(&self.profiles);
        if !writers.is_empty() {
            let writers = processes::listed(&writers);
            terminal::note(format_args!("note: these are the counts so far, and {writers} may count more"));
        }
    }
}

#[derive(clap::Args)]
pub struct Baseline {
    /// Leave out what this earlier state of the same profiles holds, such as start-up; may be repeated
    #[arg(long, value_name = "PROFILE")]
    baseline: Vec<PathBuf>,
}

impl Baseline {
    pub fn add_to(&self, inputs: &mut Inputs) -> Result<()> {
        inputs.add_profiles(&self.baseline, ProfileSide::Baseline)
    }

    pub fn paths(&self) -> &[PathBuf] {
        &self.baseline
    }
}
