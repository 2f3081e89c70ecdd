//! A temporary place for the instrumented program, from which it finds what the original would.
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
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io, thread};

use tempfile::TempDir;

use crate::files::Input;
use crate::inputs::places;
use crate::processes;
use crate::signals::{self, Deferred};

/// The pauses, in milliseconds, that give a program's helpers time to follow it when it ends.
const GRACE: [u64; 4] = [5, 20, 75, 150];

pub struct Stage {
    folder: TempDir,
    /// Where the instrumented program goes.
    pub copy: PathBuf,
    /// What to execute: a link to the copy, under the name by which the user knows the program.
    pub launcher: PathBuf,
    pub profiles: PathBuf,
    /// Last, so that the folder is gone before a signal ends us.
    _deferred: Deferred,
}

impl Stage {
    pub fn new(program: &Path) -> io::Result<Self> {
        let _deferred = signals::defer();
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
        let [launchers, profiles] = ["bin", "profiles"].map(|name| folder.path().join(name));
        fs::create_dir(&launchers)?;
        fs::create_dir(&profiles)?;
        let launcher = launchers.join(program.file_name().unwrap_or(OsStr::new("program")));
        symlink(&copy, &launcher)?;
        Ok(Self { folder, copy, launcher, profiles, _deferred })
    }

    /// Writes the copy, with the right to write it that [`Self::is_executed`] needs.
    pub fn install(&self, program: &Input, instrumented: &[u8]) -> anyhow::Result<()> {
        program.write_copy(&self.copy, instrumented)?;
        let mode = fs::metadata(&self.copy)?.permissions().mode();
        Ok(fs::set_permissions(&self.copy, fs::Permissions::from_mode(mode | 0o200))?)
    }

    /// A process that has cleared its environment puts its profile beside the copy.
    pub fn profiles_beside_copy(&self) -> Vec<PathBuf> {
        let mut files = places::written_in(self.copy.parent().unwrap_or(&self.copy)).unwrap_or_default();
        let program = places::written_in(&self.profiles).unwrap_or_default();
        let owner = |file: &Path| bolt_web_core::profile::program_of(&Input::open(file).ok()?);
        let owners: Vec<_> = program.iter().filter_map(|file| owner(file)).collect();
        files.retain(|file| !file.is_symlink() && owner(file).is_some_and(|owner| owners.contains(&owner)));
        files
    }

    /// If the program has left processes that count, or could start the copy again: those of them that can be seen.
    ///
    /// Becoming their parent or handing them a pipe would tell us more, but they would notice either.
    pub fn survivors(&self) -> Option<Vec<u32>> {
        let look = || {
            let seen = processes::that_know(self.folder.path());
            // A process may have handed over to a child, or been within `exec`, as the list was read.
            let seen = if seen.is_empty() { processes::that_know(self.folder.path()) } else { seen };
            (!seen.is_empty() || self.is_executed()).then_some(seen)
        };
        GRACE.into_iter().try_fold(look()?, |_, pause| {
            thread::sleep(Duration::from_millis(pause));
            look()
        })
    }

    /// Finds a process that has shut us out of `/proc`, as key agents do: a running program cannot be opened for writing.
    /// Nor can it be started while it is open, so this is the last resort.
    fn is_executed(&self) -> bool {
        fs::File::options().write(true).open(&self.copy).is_err_and(|it| it.kind() == io::ErrorKind::ExecutableFileBusy)
    }

    /// Leaves the stage to the processes that still need it, and gives its folder.
    pub fn keep(self) -> PathBuf {
        self.folder.keep()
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
