//! Copies a folder as `cp -a` would, with some files replaced.

use std::ffi::{CString, OsStr};
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bolt_web_core::tree::{Changes, Member, Replacements, fixed_library_paths, is_checksum_list};
use bolt_web_core::workspace::Contents;

use super::attributes::{self, Losses};
use super::folder::{Entry, Folder};
use super::links;
use super::place::Place;
use crate::signals;

/// Returns warnings.
pub fn copy(
    folder: &Folder,
    members: &[Member<Contents>],
    replacements: &Replacements<'_>,
    place: &Place,
) -> Result<Vec<String>> {
    let (mut changes, mut losses) = (Changes::default(), Losses::default());
    for member in members {
        replacements.get(&member.id).into_iter().for_each(|bytes| changes.add(member.paths(), bytes));
    }
    let _deferred = signals::defer();
    let stage = place.stage()?;
    for (id, entry) in folder.entries.iter().enumerate().skip(1) {
        ensure!(!signals::is_pending(), "interrupted by a signal");
        let new = replacements.get(&id).copied();
        copy_entry(folder, entry, (stage.path(), &place.path), new, &changes, &mut losses)
            .with_context(|| entry.path.display().to_string())?;
    }
    place.publish(stage)?;
    // Last, as a folder may be read-only, and filling it changes its time.
    for entry in folder.entries.iter().rev().filter(|entry| entry.metadata.is_dir()) {
        attributes::copy(entry, &folder.root, &place.path, false, &mut losses);
    }
    for entry in folder.entries.iter().filter(|entry| entry.metadata.is_symlink()) {
        if let Some(fault) = links::fault(&entry.path, &folder.root, &place.path) {
            losses.add(fault, &entry.path);
        }
    }
    let is_in_original =
        |path: &&[u8]| fs::canonicalize(OsStr::from_bytes(path)).is_ok_and(|it| it.starts_with(&folder.root));
    for member in members.iter().filter(|member| fixed_library_paths(&member.bytes).iter().any(is_in_original)) {
        losses.add("a module looks for libraries in the original folder, not in the copy", Path::new(&member.path));
    }
    Ok(losses.sentences())
}

fn copy_entry(
    folder: &Folder,
    entry: &Entry,
    (stage, place): (&Path, &Path),
    new: Option<&[u8]>,
    changes: &Changes<'_>,
    losses: &mut Losses,
) -> io::Result<()> {
    let (from, to) = (folder.root.join(&entry.path), stage.join(&entry.path));
    if entry.metadata.is_dir() {
        return DirBuilder::new().mode(0o700).create(to);
    }
    if let Some(first) = entry.same_as {
        if fs::hard_link(stage.join(&folder.entries[first].path), &to).is_ok() {
            return Ok(());
        }
        losses.add("could not keep the hard link", &entry.path);
    }
    let mut is_changed = false;
    if entry.metadata.is_symlink() {
        let text = fs::read_link(from)?;
        let anchored = links::anchor(&entry.path, &text, &folder.root, place);
        if anchored.is_some() {
            losses.add("a relative link out of the folder is now absolute, to lead to the same file", &entry.path);
        }
        symlink(anchored.unwrap_or(text), to)?;
    } else if entry.metadata.is_file() {
        let name = entry.path.to_string_lossy();
        let list = if is_checksum_list(&name) { changes.update(&name, &fs::read(&from)?) } else { None };
        let from = entry.same_as.map_or(from, |first| stage.join(&folder.entries[first].path));
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(to)?;
        is_changed = new.is_some() || list.is_some();
        match new.or(list.as_deref()) {
            Some(bytes) => file.write_all(bytes)?,
            None => drop(io::copy(&mut File::open(from)?, &mut file)?),
        }
    } else if make_node(&to, &entry.metadata).is_err() {
        losses.add("could not copy the special file", &entry.path);
        return Ok(());
    }
    attributes::copy(entry, &folder.root, stage, is_changed, losses);
    Ok(())
}

fn make_node(path: &Path, like: &Metadata) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the string outlives the call.
    match unsafe { libc::mknod(path.as_ptr(), like.mode() & libc::S_IFMT | 0o600, like.rdev()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
