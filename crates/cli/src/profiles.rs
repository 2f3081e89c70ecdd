//! Finds and adds up the profiles that a command line names.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use bolt_web_core::profile::{self, Identity, ProfileError, Sum};
use bolt_web_core::trace::Trace;

use crate::files::{self, Input};
use crate::progress::Progress;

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
    // A profile that is named twice, by a link, or by itself and with its folder, still holds each run once.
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

fn in_folder(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == EXTENSION) && file.is_file());
    files.sort();
    Ok(files)
}

fn owner(file: &Path) -> Option<Identity> {
    profile::program_of(&Input::open(file).ok()?)
}

/// The sum of the profiles of `program` among `paths`, and their files.
pub fn of_program(program: &Input, paths: &[PathBuf]) -> Result<(Sum, Vec<PathBuf>)> {
    let identity = profile::identity(program).with_context(|| program.name())?;
    let files = find(paths, Some((program, identity)))?;
    let (mut sum, progress) = (Sum::of(identity), Progress::default());
    for (done, file) in (0..).zip(&files) {
        progress.update("Reading profiles", done, files.len() as u64);
        add(&mut sum, Input::open(file)?)?;
    }
    Ok((sum, files))
}

/// The logs in `files`, which are all of one program.
pub fn trace(files: &[PathBuf]) -> Result<Trace> {
    let (mut trace, progress) = (Trace::default(), Progress::default());
    for (done, file) in (0..).zip(files) {
        progress.update("Reading traces", done, files.len() as u64);
        read(Input::open(file)?, |bytes| trace.add(bytes))?;
    }
    Ok(trace)
}

pub fn add(sum: &mut Sum, input: Input) -> Result<()> {
    read(input, |bytes| sum.add(bytes))
}

fn read(mut input: Input, mut reader: impl FnMut(&[u8]) -> Result<(), ProfileError>) -> Result<()> {
    loop {
        match reader(&input) {
            // The program is still running, and has grown its profile since we mapped it.
            Err(ProfileError::Truncated { found, .. })
                if fs::metadata(input.path()).is_ok_and(|now| now.len() > found) =>
            {
                input = Input::open(input.path())?;
            }
            result => return result.with_context(|| input.name()),
        }
    }
}
