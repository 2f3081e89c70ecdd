//! Where on disk to look for profiles. Whose they are is the workspace's business.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use bolt_web_core::samples::is_perf_data;
use bolt_web_core::tree;
use bolt_web_core::workspace::{FileClass, classify};
use walkdir::WalkDir;

use crate::files::{self, Input};
use crate::terminal;

/// What an instrumented program's profile ends in.
pub const EXTENSION: &str = "bwprof";

fn has_extension(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == EXTENSION)
}

/// The regular files in `folder`, in order.
fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.is_file());
    files.sort();
    Ok(files)
}

/// The profiles that instrumented programs have written in `folder`.
pub fn written_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(files_in(folder)?.into_iter().filter(|file| has_extension(file)).collect())
}

/// The profiles directly in `folder`, under any name.
pub fn profiles_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(files_in(folder)?.into_iter().filter(|file| is_profile(file)).collect())
}

/// The recordings by perf directly in `folder`, but for those that perf has set aside for a newer one.
pub fn perf_data_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let is_current = |file: &PathBuf| file.extension().is_none_or(|extension| extension != "old");
    Ok(files_in(folder)?
        .into_iter()
        .filter(is_current)
        .filter(|it| start_of(it).is_some_and(|it| is_perf_data(&it)))
        .collect())
}

/// Whether it is an ELF file or an archive.
pub fn holds_programs(file: &Path) -> bool {
    let mut start = Vec::new();
    let is_read = file.is_file() && fs::File::open(file).and_then(|it| it.take(4096).read_to_end(&mut start)).is_ok();
    is_read && (start.starts_with(tree::ELF_MAGIC) || tree::is_archive(&start))
}

/// A file with our extension is taken even if it is no profile, so that damage is reported.
fn is_profile(file: &Path) -> bool {
    has_extension(file) || !is_draft(file) && start_of(file).is_some_and(|start| classify(&start) == FileClass::Profile)
}

fn start_of(file: &Path) -> Option<[u8; 16]> {
    let mut start = [0; 16];
    // Reading a pipe, or a file of `/proc`, might never end. Neither has a size.
    fs::metadata(file).ok().filter(|status| status.is_file() && status.len() != 0)?;
    fs::File::open(file).and_then(|mut file| file.read_exact(&mut start)).ok().map(|()| start)
}

/// The runtime, and we ourselves, write a profile under such a name before it is whole.
fn is_draft(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(files::DRAFT_PREFIX.as_bytes()) || name.ends_with(b".tmp")
}

/// The folders below `folder` that hold profiles. No link is followed.
pub fn profile_folders_below(folder: &Path) -> BTreeSet<PathBuf> {
    // Such as a service's private data.
    let warn = |error: walkdir::Error| {
        let cause = error.io_error().map(ToString::to_string).unwrap_or_default();
        terminal::note(format_args!("warning: cannot read {}: {cause}", error.path().unwrap_or(folder).display()));
    };
    let entries = WalkDir::new(folder).min_depth(2).into_iter().filter_map(|entry| entry.map_err(warn).ok());
    entries.filter(|entry| is_profile(entry.path())).filter_map(|it| Some(it.path().parent()?.to_owned())).collect()
}

fn is_rewritten(file: &Path) -> bool {
    file.is_file() && Input::open(file).is_ok_and(|bytes| classify(&bytes) == FileClass::Rewritten)
}

pub fn holds_rewritten_file(folder: &Path) -> bool {
    files_in(folder).is_ok_and(|files| files.iter().any(|file| is_rewritten(file)))
}

/// The folders in which instrumented copies of `target` would write, as the runtime chooses them. `modules` are the paths
/// of its modules from its top, or its name if it is a file.
///
/// A copy writes beside itself, and nothing says where it was put. So it is looked for, by those paths, in the working
/// folder and the original's, in the folders within those two, and where a package is installed.
pub fn default_folders(target: &Path, modules: &[PathBuf]) -> Vec<PathBuf> {
    if let Some(folder) = env::var_os("BOLT_WEB_PROFILE_DIR").filter(|folder| !folder.is_empty()) {
        return vec![folder.into()];
    }
    let beside = |path: PathBuf| Some(path.parent()?.to_owned());
    let near = [std::path::absolute(target), target.canonicalize()].into_iter().flatten().filter_map(beside);
    let mut folders = distinct([".".into()].into_iter().chain(near));
    let within = folders.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
    let mut tops: Vec<PathBuf> = within.filter(|path| path.is_dir()).collect();
    tops.sort();
    tops.extend(folders.iter().cloned().chain(["/".into()]));
    let copies = tops.iter().flat_map(|top| modules.iter().map(|module| top.join(module)));
    folders.extend(copies.filter(|copy| is_rewritten(copy)).filter_map(beside));
    distinct(folders.into_iter().chain(fallback_folders()))
}

/// Where a copy writes if it cannot write beside itself.
fn fallback_folders() -> impl Iterator<Item = PathBuf> {
    // SAFETY: the call has no arguments and cannot fail.
    let user = unsafe { libc::geteuid() };
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|state| state.is_absolute());
    let state = state.or_else(|| Some(Path::new(&env::var_os("HOME")?).join(".local/state")));
    let own = state.map(|state| state.join("bolt-web")).into_iter().chain([format!("/var/tmp/bolt-web-{user}").into()]);
    let is_private = move |it: fs::Metadata| it.is_dir() && it.uid() == user && it.mode() & 0o022 == 0;
    own.filter(move |folder| fs::symlink_metadata(folder).is_ok_and(is_private))
}

fn distinct(folders: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut seen = HashSet::new();
    folders.filter(|folder| seen.insert(files::inode(folder))).collect()
}
