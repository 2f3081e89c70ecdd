//! A folder or an archive: its ELF files, and a copy of it in which some of them are replaced.

mod attributes;
mod copy;
mod folder;
mod links;
mod place;
mod rewrite;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bolt_web_core::tree::{self, Member};
use bolt_web_core::workspace::Contents;
use folder::Folder;
use memmap2::Mmap;
use place::Place;
pub use rewrite::{foremost, require_chosen, write_rest, write_total};

use crate::files::{self, Input};

/// What a path turned out to be.
pub enum Opened {
    File(Input),
    Tree(Tree),
}

pub struct Tree {
    path: PathBuf,
    source: Source,
    /// Its ELF files. Symbolic links are not followed.
    pub members: Vec<Member<Contents>>,
    /// What could not be read.
    pub warnings: Vec<String>,
}

enum Source {
    Folder(Folder),
    Archive(Input),
}

pub fn open(path: &Path) -> Result<Opened> {
    let (source, members, warnings) = if path.is_dir() {
        let (folder, members) = Folder::walk(path).with_context(|| format!("cannot read {}", path.display()))?;
        let warnings = folder.unreadable.clone();
        (Source::Folder(folder), members, warnings)
    } else {
        let input = Input::open(path)?;
        if !tree::is_archive(&input) {
            return Ok(Opened::File(input));
        }
        let contents = tree::read(&input).with_context(|| input.name())?;
        let members = contents.members.into_iter().map(|Member { id, path, hard_links, bytes }| Member {
            id,
            path,
            hard_links,
            bytes: Contents::new(bytes),
        });
        (Source::Archive(input), members.collect(), contents.warnings.iter().map(ToString::to_string).collect())
    };
    Ok(Opened::Tree(Tree { path: path.to_owned(), source, members, warnings }))
}

impl Tree {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.source, Source::Folder(_))
    }

    /// Fails now, before the long work, if the copy could not be written.
    pub fn copy_to<'a>(&'a self, out: &'a Path) -> Result<TreeCopy<'a>> {
        let target = match &self.source {
            Source::Folder(folder) => Target::Folder(folder, Place::choose(folder, out)?),
            Source::Archive(input) => {
                files::refuse_to_overwrite(out, [&self.path])?;
                anyhow::ensure!(
                    !out.is_dir(),
                    "{} is a folder, and the copy of an archive is an archive",
                    out.display()
                );
                files::check_output(out)?;
                Target::Archive(input)
            }
        };
        Ok(TreeCopy { tree: self, out, target, replacements: BTreeMap::new() })
    }
}

/// Nothing shows on disk until it is finished.
pub struct TreeCopy<'a> {
    tree: &'a Tree,
    out: &'a Path,
    target: Target<'a>,
    replacements: BTreeMap<usize, Contents>,
}

enum Target<'a> {
    Folder(&'a Folder, Place),
    Archive(&'a Input),
}

impl TreeCopy<'_> {
    /// `id` is a [`Member`]'s.
    fn replace(&mut self, id: usize, bytes: Vec<u8>) -> Result<()> {
        let bytes = match &self.target {
            Target::Archive(_) => Contents::new(bytes),
            // A folder may hold more than memory does.
            Target::Folder(_, place) => Contents::new(spool(place.workshop(), &bytes).with_context(|| self.failure())?),
        };
        self.replacements.insert(id, bytes);
        Ok(())
    }

    /// Writes the copy, whole or not at all. Returns warnings about what it could not keep.
    fn finish(self) -> Result<Vec<String>> {
        let replacements = self.replacements.iter().map(|(&id, bytes)| (id, &bytes[..])).collect();
        match &self.target {
            Target::Folder(folder, place) => {
                copy::copy(folder, &self.tree.members, &replacements, place).with_context(|| self.failure())
            }
            Target::Archive(input) => {
                let done = tree::replace(input, &replacements).with_context(|| input.name())?;
                input.write_copy(self.out, &done.bytes)?;
                Ok(done.warnings.iter().map(ToString::to_string).collect())
            }
        }
    }

    fn failure(&self) -> String {
        format!("cannot write {}", self.out.display())
    }
}

fn spool(folder: &Path, bytes: &[u8]) -> std::io::Result<Mmap> {
    let mut file = tempfile::tempfile_in(folder)?;
    file.write_all(bytes)?;
    // SAFETY: the file has no name, so nobody else changes it.
    unsafe { Mmap::map(&file) }
}
