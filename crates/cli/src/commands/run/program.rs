//! Finds the program that a command starts with.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use crate::files::Input;

const DEFAULT_PATH: &str = "/bin:/usr/bin";
/// The kernel's limits on a `#!` line, and on scripts that interpret scripts.
const LONGEST_LINE: usize = 256;
const MOST_INTERPRETERS: usize = 5;

/// Looks on the PATH as a shell would.
pub fn find(name: &OsStr) -> Result<PathBuf> {
    let is_executable =
        |path: &PathBuf| fs::metadata(path).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    if name.as_bytes().contains(&b'/') {
        let path = PathBuf::from(name);
        Input::open(&path)?;
        ensure!(is_executable(&path), "{} is not executable", path.display());
        return Ok(path);
    }
    let folders = env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
    let found = env::split_paths(&folders).map(|folder| folder.join(name)).find(is_executable);
    found.with_context(|| format!("{} is not on the PATH", name.display()))
}

/// The file that the kernel would load for `path`: itself, or a script's interpreter.
pub fn open(path: &Path) -> Result<Input> {
    let mut file = Input::open(path)?;
    for _ in 0..=MOST_INTERPRETERS {
        let Some(rest) = file[..file.len().min(LONGEST_LINE)].strip_prefix(b"#!") else { return Ok(file) };
        let line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let interpreter = line.split(|byte| b" \t\0".contains(byte)).find(|word| !word.is_empty()).unwrap_or_default();
        file = Input::open(OsStr::from_bytes(interpreter).as_ref())
            .with_context(|| format!("the interpreter of {}", file.name()))?;
    }
    bail!("{} has too many levels of interpreters", path.display())
}
