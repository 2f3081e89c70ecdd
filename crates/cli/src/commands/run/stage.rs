//! A temporary place for the copy of a program that the follower cannot enter, such as a static one. From there it finds
//! what the original would.
//!
//! The loader takes `$ORIGIN` from the program's real path, and many programs find their resources the same way. So
//! the copy goes at the original's path within a mirror of the file system, in which everything else along that path is
//! a link to the real thing. For `/opt/app/bin/tool`:
//!
//! ```text
//! root/opt/app/bin/tool       the copy
//! root/opt/app/bin/helper  -> /opt/app/bin/helper
//! root/opt/app/lib         -> /opt/app/lib
//! root/usr                 -> /usr
//! ```

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;
use tempfile::TempDir;

use super::follower::protocol::STAGED_COPY;
use crate::files::Input;
use crate::inputs::places;

pub struct Stage {
    folder: TempDir,
    /// Where the instrumented program goes.
    copy: PathBuf,
}

impl Stage {
    /// The copy gets the right to write it, which [`Self::is_executed`] needs.
    pub fn new(program: &Input, instrumented: &[u8]) -> anyhow::Result<Self> {
        let stage = Self::mirror(program.path()).context("cannot make a temporary folder")?;
        program.write_copy(&stage.copy, instrumented)?;
        let mode = fs::metadata(&stage.copy)?.permissions().mode();
        fs::set_permissions(&stage.copy, fs::Permissions::from_mode(mode | 0o200))?;
        Ok(stage)
    }

    fn mirror(program: &Path) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("bolt-web-").permissions(private()).tempdir()?;
        let real = program.canonicalize()?;
        let mirrored = |path: &Path| folder.path().join("root").join(path.strip_prefix("/").unwrap_or(path));
        let copy = mirrored(&real);
        fs::create_dir_all(copy.parent().unwrap_or(&copy))?;
        for (on_the_way, parent) in real.ancestors().zip(real.ancestors().skip(1)) {
            // A folder that cannot be listed has no neighbours to offer.
            let neighbours = fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path());
            for neighbour in neighbours.filter(|neighbour| neighbour != on_the_way) {
                symlink(&neighbour, mirrored(&neighbour))?;
            }
        }
        let stage = Self { folder, copy };
        fs::create_dir(stage.launchers())?;
        symlink(&stage.copy, stage.launchers().join(OsStr::from_bytes(STAGED_COPY.to_bytes())))?;
        Ok(stage)
    }

    pub fn launchers(&self) -> PathBuf {
        self.folder.path().join("bin")
    }

    /// What to execute: a link to the copy, under the name by which the user knows the program.
    pub fn launcher(&self, program: &Path) -> io::Result<PathBuf> {
        let launcher = self.launchers().join(program.file_name().unwrap_or(OsStr::new("program")));
        symlink(&self.copy, &launcher).map(|()| launcher)
    }

    /// A process that has not been told of another folder puts its profile beside the copy.
    pub fn profiles_beside_copy(&self) -> Vec<PathBuf> {
        let mut files = places::written_in(self.copy.parent().unwrap_or(&self.copy)).unwrap_or_default();
        files.retain(|file| !file.is_symlink());
        files
    }

    /// Finds a process that has shut us out of `/proc`, as key agents do: a running program cannot be opened for writing.
    /// Nor can it be started while it is open, so this is the last resort.
    pub fn is_executed(&self) -> bool {
        fs::File::options().write(true).open(&self.copy).is_err_and(|it| it.kind() == io::ErrorKind::ExecutableFileBusy)
    }

    /// Leaves the stage to the processes that still need it.
    pub fn keep(self) {
        let _ = self.folder.keep();
    }

    /// Removes the stage, unless the program made a file beside itself. Then it stays, and that file is returned.
    pub fn close(self) -> Option<PathBuf> {
        let profiles = self.profiles_beside_copy();
        let is_made = |path: &PathBuf| !path.is_symlink() && !self.copy.starts_with(path) && !profiles.contains(path);
        let within = |path: &&Path| path.starts_with(self.folder.path().join("root"));
        let made = self.copy.ancestors().skip(1).take_while(within).find_map(|folder| {
            let entries = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path());
            entries.into_iter().find(is_made)
        })?;
        let _ = self.folder.keep();
        Some(made)
    }
}

fn private() -> fs::Permissions {
    fs::Permissions::from_mode(0o700)
}
