//! Saves a rewritten program, and the debug files that go with an output.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bolt_web_core::Rewritten;
use bolt_web_core::profile::DebugLinks;

use crate::files::{self, Input};
use crate::terminal;

/// `OUT.debug`: a file for a program, and a folder for a tree. A stream has no place where gdb could find one.
pub fn debug_path(out: &Path) -> Option<PathBuf> {
    let out = out.components().as_path();
    // gdb looks beside the program, not beside a link to it.
    let target = files::replaced_file(out).filter(|_| out.is_symlink());
    let out = target.as_deref().unwrap_or(out);
    let name = format!("{}.debug", out.file_name()?.to_string_lossy());
    (files::is_replaced(out) || out.is_dir()).then(|| out.with_file_name(name))
}

pub fn debug_name(out: &Path) -> Option<String> {
    Some(debug_path(out)?.file_name()?.to_string_lossy().into_owned())
}

/// Returns the path of the debug file, if there is one. It is as private as `debug_sources`, which it was made from.
pub fn save(original: &Input, debug_sources: &[PathBuf], file: &Rewritten, out: &Path) -> Result<Option<PathBuf>> {
    let debug_file = file.debug_file.as_ref().zip(debug_path(out));
    if let Some((bytes, path)) = &debug_file {
        refuse_to_replace(path)?;
        original.write_companion(path, bytes, debug_sources)?;
    }
    original.write_copy(out, &file.bytes)?;
    Ok(debug_file.map(|(_, path)| path))
}

/// Puts the debug file of a tree's module in `folder`, as `/usr/lib/debug` would hold it. `name` is the one in its link.
pub fn save_among(folder: &Path, name: &str, debug_file: &[u8]) -> Result<()> {
    let id = DebugLinks::of(debug_file)?.build_id;
    let place = id.as_ref().and_then(|id| id.split_at_checked(2));
    let path = folder.join(place.map_or(name.to_owned(), |(first, rest)| format!(".build-id/{first}/{rest}.debug")));
    refuse_to_replace(&path)?;
    fs::create_dir_all(path.parent().unwrap_or(folder)).with_context(|| format!("cannot write {}", path.display()))?;
    files::write(&path, |out| out.write_all(debug_file))
}

/// The user has not named this file, so only one that an earlier rewrite left may be replaced.
fn refuse_to_replace(path: &Path) -> Result<()> {
    let is_ours = || path.is_file() && Input::open(path).is_ok_and(|old| bolt_web_core::is_debug_file_of_output(&old));
    ensure!(
        !path.exists() || is_ours(),
        "the output's debug file would replace {}; choose another name",
        path.display()
    );
    Ok(())
}

pub fn mention(debug_path: Option<&Path>, out: &mut dyn Write) -> io::Result<()> {
    debug_path.map_or(Ok(()), |path| writeln!(out, "debug information: {}", terminal::safe(&path.to_string_lossy())))
}
