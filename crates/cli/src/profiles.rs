//! Where profiles lie on disk. Whose they are is the workspace's business.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use bolt_web_core::profile::{self, Identity};

use crate::files::{self, Input};

pub const EXTENSION: &str = "bwprof";

pub fn has_extension(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == EXTENSION)
}

pub fn in_folder(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| has_extension(file) && file.is_file());
    files.sort();
    Ok(files)
}

/// The regular files in and below `folder`, in order. No link is followed.
pub fn files_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(next) = folders.pop() {
        let entries = match fs::read_dir(&next) {
            // Such as a service's private data.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && next != folder => {
                crate::terminal::note(format_args!("warning: cannot read {}: {error}", next.display()));
                continue;
            }
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            match entry.file_type()? {
                kind if kind.is_dir() => folders.push(entry.path()),
                kind if kind.is_file() => files.push(entry.path()),
                _ => {}
            }
        }
    }
    files.sort();
    Ok(files)
}

pub fn owner(file: &Path) -> Option<Identity> {
    profile::program_of(&Input::open(file).ok()?)
}

/// The folders in which instrumented copies of `target` would write, as the runtime chooses them. `inner` are the folders
/// of its modules within it, if it is a tree.
///
/// A copy writes beside itself, and nothing says where it was put. So these are tried: beside the original and in the
/// working folder, and for a tree the same place in every folder that is there.
pub fn default_folders(target: &Path, inner: &[PathBuf]) -> Vec<PathBuf> {
    if let Some(folder) = env::var_os("BOLT_WEB_PROFILE_DIR").filter(|folder| !folder.is_empty()) {
        return vec![folder.into()];
    }
    let beside = |path: PathBuf| Some(path.parent()?.to_owned());
    let near = [std::path::absolute(target), target.canonicalize()].into_iter().flatten().filter_map(beside);
    let mut folders: Vec<PathBuf> = [".".into()].into_iter().chain(near).collect();
    if !inner.is_empty() {
        let trees = folders.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        let mirrored: Vec<PathBuf> = trees.flat_map(|tree| inner.iter().map(move |inner| tree.join(inner))).collect();
        folders.extend(mirrored.into_iter().filter(|folder| folder.is_dir()));
    }
    // SAFETY: the call has no arguments and cannot fail.
    let user = unsafe { libc::geteuid() };
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|state| state.is_absolute());
    let state = state.or_else(|| Some(Path::new(&env::var_os("HOME")?).join(".local/state")));
    let own = state.map(|state| state.join("bolt-web")).into_iter().chain([format!("/var/tmp/bolt-web-{user}").into()]);
    let is_private = |it: fs::Metadata| it.is_dir() && it.uid() == user && it.mode() & 0o022 == 0;
    folders.extend(own.filter(|folder| fs::symlink_metadata(folder).is_ok_and(is_private)));
    let mut seen = std::collections::HashSet::new();
    folders.retain(|folder| seen.insert(files::inode(folder)));
    folders
}
