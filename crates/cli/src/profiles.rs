//! Finds and adds up the profiles that a command line names.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use bolt_web_core::profile::{self, Files, Gathered, Identity, ProfileError};

use crate::files::{self, Input};
use crate::progress::Progress;
use crate::{processes, terminal};

const EXTENSION: &str = "bwprof";

/// Replaces each folder with the profiles in it: those of `program`, if one is given.
pub fn find(paths: &[PathBuf], program: Option<(&Input, Identity)>) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in paths {
        if !path.is_dir() {
            found.push(path.clone());
            continue;
        }
        let all = in_folder(path).with_context(|| format!("cannot read {}", path.display()))?;
        // One too damaged to say whose it is stays in, to be refused by name: a sum without it might be short.
        let is_wanted = |file: &&PathBuf| program.zip(owner(file)).is_none_or(|((_, wanted), owner)| wanted == owner);
        let before = found.len();
        found.extend(all.iter().filter(is_wanted).cloned());
        match (all.first(), program) {
            _ if found.len() > before || paths.len() > 1 => {}
            (Some(other), Some((program, _))) => bail!(
                "{} holds no profile of {}, only of other programs or builds, such as {}",
                path.display(),
                program.name(),
                other.display()
            ),
            _ => bail!("{} holds no .{EXTENSION} file: has the instrumented program run?", path.display()),
        }
    }
    // A profile that is named twice, by a link, or by itself and with its folder, still holds each run once, even in version 1.
    let mut seen = std::collections::HashSet::new();
    found.retain(|path| files::inode(path).is_none_or(|inode| seen.insert(inode)));
    if found.is_empty() {
        bail!(
            "none of the folders holds a profile{}",
            program.map_or(String::new(), |(p, _)| format!(" of {}", p.name()))
        );
    }
    Ok(found)
}

pub fn in_folder(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == EXTENSION) && file.is_file());
    files.sort();
    Ok(files)
}

pub fn owner(file: &Path) -> Option<Identity> {
    profile::program_of(&Input::open(file).ok()?)
}

/// Profile files, which the core reads one at a time.
pub struct Profiles {
    pub paths: Vec<PathBuf>,
    /// Whether the run that they record has left processes behind.
    pub are_running: bool,
    /// Those that cannot be opened again.
    held: RefCell<BTreeMap<usize, Rc<Input>>>,
    progress: RefCell<Option<Progress>>,
}

impl Profiles {
    pub fn new(paths: Vec<PathBuf>) -> Self {
        Self { paths, are_running: false, held: RefCell::default(), progress: RefCell::default() }
    }

    /// The profiles of `program` among `paths`.
    pub fn of_program(program: &Input, paths: &[PathBuf]) -> Result<Self> {
        let identity = profile::identity(program).with_context(|| program.name())?;
        Ok(Self::new(find(paths, Some((program, identity)))?))
    }

    /// Adds a file that is open already, which stays so only if it must.
    pub fn push(&mut self, input: Input) {
        self.paths.push(input.path().to_owned());
        if !input.is_file() {
            self.held.get_mut().insert(self.paths.len() - 1, input.into());
        }
    }

    /// Opens them all, so that they can be read after they are removed.
    pub fn hold(&mut self) -> Result<()> {
        for (file, path) in self.paths.iter().enumerate() {
            self.held.get_mut().insert(file, Input::open(path)?.into());
        }
        Ok(())
    }

    pub fn gather(&self, program: Option<&Input>) -> Result<Gathered> {
        let identity = program.map(|it| profile::identity(it).with_context(|| it.name())).transpose()?;
        self.showing_progress(|| Gathered::new(identity, self))
    }

    pub fn showing_progress<T>(&self, work: impl FnOnce() -> T) -> T {
        self.progress.replace(Some(Progress::default()));
        let result = work();
        self.progress.take();
        result
    }

    /// The counts of a service are right for the moment, but a reader should know that they will grow.
    pub fn note_writers(&self) {
        let writers = processes::that_write(&self.paths);
        if !writers.is_empty() {
            let writers = processes::listed(&writers);
            terminal::note(format_args!("note: these are the counts so far, and {writers} may count more"));
        }
    }
}

impl Files for Profiles {
    type Error = anyhow::Error;

    fn count(&self) -> usize {
        self.paths.len()
    }

    fn name(&self, file: usize) -> String {
        self.paths[file].display().to_string()
    }

    fn read<T>(&self, file: usize, mut reader: impl FnMut(&[u8]) -> Result<T, ProfileError>) -> Result<T> {
        self.progress.borrow().iter().for_each(|bar| bar.update("Reading profiles", file as u64, self.count() as u64));
        let (path, held) = (&self.paths[file], self.held.borrow().get(&file).cloned());
        let mut input = held.map_or_else(|| Input::open(path).map(Rc::new), Ok)?;
        if !input.is_file() {
            self.held.borrow_mut().insert(file, input.clone());
        }
        loop {
            match reader(&input) {
                // The program is still running, and has grown its profile since we mapped it.
                Err(ProfileError::Truncated { found, .. }) if fs::metadata(path).is_ok_and(|now| now.len() > found) => {
                    input = Input::open(path)?.into();
                }
                result => return result.with_context(|| input.name()),
            }
        }
    }

    fn are_running(&self) -> bool {
        self.are_running
    }
}
