//! Where the copy of a folder goes. It is built under a hidden name, and takes its own only when it is whole.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::folder::Folder;

pub struct Place {
    /// With links resolved.
    pub path: PathBuf,
    /// An empty folder is filled and not replaced, as it may be a mount point or a shell's working folder.
    exists: bool,
}

impl Place {
    pub fn choose(source: &Folder, out: &Path) -> Result<Self> {
        if let Some(complaint) = source.unreadable.first() {
            bail!("{complaint}");
        }
        let name = out.display();
        let place = Self::resolve(out).with_context(|| format!("cannot write {name}"))?;
        ensure!(
            !place.path.starts_with(&source.root),
            "the output {name} would be inside the input {}; choose a place outside it",
            source.root.display()
        );
        ensure!(
            !place.exists || fs::read_dir(&place.path).is_ok_and(|mut entries| entries.next().is_none()),
            "{name} exists, and is not an empty folder; remove it, or choose another name"
        );
        tempfile::tempfile_in(place.workshop())
            .map_err(|error| io::Error::from(error.kind()))
            .with_context(|| format!("cannot write {name}"))?;
        Ok(place)
    }

    fn resolve(out: &Path) -> Result<Self> {
        let out: PathBuf = std::path::absolute(out)?.components().collect();
        match (fs::symlink_metadata(&out), out.parent(), out.file_name()) {
            (Err(_), Some(parent), Some(name)) => {
                ensure!(parent.is_dir(), "its folder does not exist");
                Ok(Self { path: fs::canonicalize(parent)?.join(name), exists: false })
            }
            _ => Ok(Self { path: fs::canonicalize(&out)?, exists: true }),
        }
    }

    /// A folder on the same file system, for temporary files.
    pub fn workshop(&self) -> &Path {
        self.path.parent().filter(|_| !self.exists).unwrap_or(&self.path)
    }

    pub fn stage(&self) -> io::Result<TempDir> {
        tempfile::Builder::new().prefix(".bolt-web-").tempdir_in(self.workshop())
    }

    pub fn publish(&self, stage: TempDir) -> io::Result<()> {
        if !self.exists {
            return fs::rename(stage.path(), &self.path).map(|()| drop(stage.keep()));
        }
        if fs::read_dir(&self.path)?.count() != 1 {
            return Err(io::ErrorKind::DirectoryNotEmpty.into());
        }
        for entry in fs::read_dir(stage.path())?.collect::<io::Result<Vec<_>>>()? {
            fs::rename(entry.path(), self.path.join(entry.file_name()))?;
        }
        stage.close()
    }
}
