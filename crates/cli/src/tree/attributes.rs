//! Gives a copy its original's owner, extended attributes, mode and times, and notes what it cannot have.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use bolt_web_core::tree::SIGNING_ATTRIBUTES;
use filetime::FileTime;

use super::folder::Entry;

/// For each kind of loss, the first file and how many more.
#[derive(Default)]
pub struct Losses(BTreeMap<String, (PathBuf, usize)>);

impl Losses {
    pub fn add(&mut self, what: impl Into<String>, path: &Path) {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        self.0.entry(what.into()).and_modify(|(_, more)| *more += 1).or_insert_with(|| (path.to_owned(), 0));
    }

    pub fn sentences(self) -> Vec<String> {
        let sentences = self.0.into_iter().map(|(what, (first, more))| match more {
            0 => format!("{what}: {}", first.display()),
            _ => format!("{what}: {} and {more} more", first.display()),
        });
        sentences.collect()
    }
}

/// The order matters: a change of owner clears capabilities and setuid, and a read-only file takes no attributes.
pub fn copy(entry: &Entry, original: &Path, copy: &Path, is_changed: bool, losses: &mut Losses) {
    let (from, to, metadata) = (original.join(&entry.path), copy.join(&entry.path), &entry.metadata);
    let mut lose = |what: &str| losses.add(what, &entry.path);
    let mut mode = metadata.mode() & 0o7777;
    if lchown(&to, Some(metadata.uid()), Some(metadata.gid())).is_err() {
        let _ = lchown(&to, None, Some(metadata.gid()));
        lose("could not keep the owner");
        // They would lend our rights in place of the owner's.
        if metadata.is_file() && mode & (libc::S_ISUID | libc::S_ISGID) != 0 {
            mode &= !(libc::S_ISUID | libc::S_ISGID);
            lose("dropped setuid and setgid with the owner");
        }
    }
    for name in xattr::list(&from).into_iter().flatten() {
        let copied = || xattr::set(&to, &name, &xattr::get(&from, &name)?.unwrap_or_default());
        if is_changed && SIGNING_ATTRIBUTES.iter().any(|signing| name == *signing) {
            lose(&format!("dropped the signature {}, which would no longer hold", name.display()));
        } else if copied().is_err() {
            lose(&format!("could not keep the extended attribute {}", name.display()));
        }
    }
    if !metadata.is_symlink() && fs::set_permissions(&to, Permissions::from_mode(mode)).is_err() {
        lose("could not keep the mode");
    }
    let (read, written) = (FileTime::from_last_access_time(metadata), FileTime::from_last_modification_time(metadata));
    if filetime::set_symlink_file_times(&to, read, written).is_err() {
        lose("could not keep the time");
    }
}
