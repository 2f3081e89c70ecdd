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
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;

pub struct Stage {
    folder: TempDir,
    /// Where the instrumented program goes.
    pub copy: PathBuf,
    /// What to execute: a link to the copy, under the name by which the user knows the program.
    pub launcher: PathBuf,
    pub profiles: PathBuf,
}

impl Stage {
    pub fn new(program: &Path) -> io::Result<Self> {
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
        Ok(Self { folder, copy, launcher, profiles })
    }

    /// Removes the stage, unless the program made a file beside itself. Then it stays, and that file is returned.
    pub fn close(self) -> Option<PathBuf> {
        let within = |path: &&Path| path.starts_with(self.folder.path().join("root"));
        let made = self.copy.ancestors().skip(1).take_while(within).find_map(|folder| {
            let entries = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path());
            entries.into_iter().find(|path| !path.is_symlink() && !self.copy.starts_with(path))
        })?;
        let _ = self.folder.keep();
        Some(made)
    }
}

fn private() -> fs::Permissions {
    std::os::unix::fs::PermissionsExt::from_mode(0o700)
}
