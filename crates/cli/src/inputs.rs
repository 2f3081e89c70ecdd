//! Fills a workspace from the paths on a command line.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bolt_web_core::profile::{Identity, ProfileSide};
use bolt_web_core::workspace::{Contents, File, Origin, Reading, Workspace};

use crate::files::{self, Input};
use crate::progress::Progress;
use crate::{processes, profiles, terminal};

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
}

/// Opened whenever it is needed, unless it is a pipe.
fn lend(path: &Path) -> Result<File> {
    if !path.is_file() {
        return Ok(hold(Input::open(path)?));
    }
    let own = path.to_owned();
    let open = move || Input::open(&own).map(Contents::new).map_err(|it| bolt_web_core::Error::new(format!("{it:#}")));
    Ok(resolved(File::lent(path.display().to_string(), open), path))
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

    /// Takes the modules and debug files of a tree. Gives the folders within it that hold ELF files.
    pub fn add_tree(&mut self, tree: &Path) -> Result<Vec<PathBuf>> {
        self.has_tree = true;
        self.subject.get_or_insert_with(|| format!("any module in {}", tree.display()));
        let mut folders = BTreeSet::new();
        for path in profiles::files_under(tree).with_context(|| format!("cannot read {}", tree.display()))? {
            match Input::open(&path) {
                Ok(file) if file.starts_with(b"\x7fELF") => {
                    self.workspace.add(lend(&path)?)?;
                    folders.extend(path.strip_prefix(tree)?.parent().map(Path::to_owned));
                    self.paths.push(path);
                }
                Ok(_) => {}
                Err(error) => terminal::note(format_args!("warning: {error:#}")),
            }
        }
        Ok(Vec::from_iter(folders))
    }

    /// Takes profiles, and folders of them. The modules must have been added.
    pub fn add_profiles(&mut self, paths: &[PathBuf], side: ProfileSide) -> Result<()> {
        let (folders, named): (Vec<&PathBuf>, _) = paths.iter().partition(|path| path.is_dir());
        for path in &named {
            self.add_profile(path, side, Origin::Named)?;
        }
        let (mut is_any_ours, mut other) = (paths.is_empty() || !named.is_empty(), None);
        for folder in folders {
            for path in self.profiles_in(folder).with_context(|| format!("cannot read {}", folder.display()))? {
                // With no subject, as in `merge`, every profile is wanted.
                is_any_ours |= self.add_profile(&path, side, Origin::Found)? || self.subject.is_none();
                other.get_or_insert(path);
            }
        }
        match (paths, other, &self.subject) {
            _ if is_any_ours => Ok(()),
            ([folder], Some(other), Some(subject)) => bail!(
                "{} holds no profile of {subject}, only of other programs or builds, such as {}",
                folder.display(),
                other.display()
            ),
            ([folder], ..) => {
                bail!("{} holds no .{} file: has the instrumented program run?", folder.display(), profiles::EXTENSION)
            }
            (.., Some(subject)) => bail!("none of the folders holds a profile of {subject}"),
            (.., None) => bail!("none of the folders holds a profile"),
        }
    }

    /// The modules of an instrumented tree each write beside themselves, so for a tree the inner folders count too.
    fn profiles_in(&self, folder: &Path) -> std::io::Result<Vec<PathBuf>> {
        let mut found = profiles::in_folder(folder)?;
        if self.has_tree || found.is_empty() && self.subject.is_none() {
            found.extend(profiles::files_under(folder)?.into_iter().filter(|file| profiles::has_extension(file)));
        }
        Ok(found)
    }

    /// Takes the modules' profiles from where instrumented programs write if they are not told, and says where that was.
    pub fn add_default_profiles(&mut self, folders: &[PathBuf]) -> Result<()> {
        let mut used = Vec::new();
        for folder in folders {
            for path in profiles::in_folder(folder).unwrap_or_default() {
                if self.add_profile(&path, ProfileSide::Current, Origin::Found)? {
                    used.push(folder.display().to_string());
                }
            }
        }
        used.dedup();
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
        let is_ours = self.workspace.add_profile(lend(path)?, side, origin)?;
        self.paths.push(path.to_owned());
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
