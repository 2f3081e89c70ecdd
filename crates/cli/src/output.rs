//! Saves a rewritten program, with the debug file that goes beside it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bolt_web_core::Rewritten;

use crate::files::{self, Input};
use crate::terminal;

/// The file name of the debug file for `out`. A stream has no folder in which gdb could find one.
pub fn debug_name(out: &Path) -> Option<String> {
    files::is_replaced(out).then(|| Some(format!("{}.debug", out.file_name()?.to_string_lossy())))?
}

/// Returns the path of the debug file, if there is one.
pub fn save(original: &Input, file: &Rewritten, out: &Path) -> Result<Option<PathBuf>> {
    let debug_file = file.debug_file.as_ref().zip(debug_name(out).map(|name| out.with_file_name(name)));
    if let Some((bytes, path)) = &debug_file {
        // The user has not named this file, so only one that an earlier rewrite left may be replaced.
        let is_ours = || path.is_file() && Input::open(path).is_ok_and(|old| bolt_web_core::is_rewritten(&old));
        ensure!(
            !path.exists() || is_ours(),
            "the output's debug file would replace {}; choose another name",
            path.display()
        );
        original.write_companion(path, bytes)?;
    }
    original.write_copy(out, &file.bytes)?;
    Ok(debug_file.map(|(_, path)| path))
}

pub fn mention(debug_file: Option<&Path>, out: &mut dyn Write) -> io::Result<()> {
    debug_file.map_or(Ok(()), |path| writeln!(out, "debug file: {}", terminal::safe(&path.to_string_lossy())))
}
