//! Replaces a file whole or not at all, and leaves no temporary file if we are ended meanwhile.

use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use crate::signals;

pub const DRAFT_PREFIX: &str = ".bolt-web-";
/// How much is written between two looks for a signal.
const PIECE: usize = 8 << 20;

pub fn replace(
    target: &Path,
    permissions: Option<Permissions>,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let (folder, mode) = (target.parent().unwrap_or(target), if permissions.is_some() { 0o600 } else { 0o666 });
    let finish = |file: &File| {
        fill(&mut Interruptible(file))?;
        permissions.map_or(Ok(()), |permissions| file.set_permissions(permissions))
    };
    let mut names = tempfile::Builder::new();
    names.prefix(DRAFT_PREFIX);
    // A file with no name vanishes even on SIGKILL. Some file systems have none, and naming one takes /proc.
    let unnamed = File::options().write(true).custom_flags(libc::O_TMPFILE).mode(mode).open(folder);
    if let Some(file) = unnamed.ok().filter(|file| fs::exists(path_of(file)).is_ok_and(|exists| exists)) {
        finish(&file)?;
        let _deferred = signals::defer();
        return match link(&file, target) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Ok(names.make_in(folder, |name| link(&file, name))?.persist(target)?)
            }
            linked => linked,
        };
    }
    let _deferred = signals::defer();
    let temporary = names.permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    finish(temporary.as_file())?;
    temporary.persist(target)?;
    Ok(())
}

fn path_of(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn link(file: &File, name: &Path) -> io::Result<()> {
    let (from, to) = (CString::new(path_of(file))?, CString::new(name.as_os_str().as_bytes())?);
    // SAFETY: both strings outlive the call.
    match unsafe { libc::linkat(libc::AT_FDCWD, from.as_ptr(), libc::AT_FDCWD, to.as_ptr(), libc::AT_SYMLINK_FOLLOW) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Fails once a signal is waiting to end us.
struct Interruptible<'a>(&'a File);

impl Write for Interruptible<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if signals::is_pending() {
            return Err(io::Error::other("interrupted by a signal"));
        }
        self.0.write(&bytes[..bytes.len().min(PIECE)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
