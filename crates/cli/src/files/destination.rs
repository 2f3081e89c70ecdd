//! Where an output's name leads.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{BorrowedFd, RawFd};
use std::path::{Path, PathBuf};

/// As in Linux.
const MOST_LINKS: usize = 40;

pub enum Destination {
    /// A descriptor that we were started with, as `/dev/stdout` names one. Only a write through it lands at its
    /// position, between what others write before and after.
    Descriptor(RawFd),
    /// A device, a pipe or another process's descriptor, which a rename would replace.
    Stream(PathBuf),
    /// A regular file, or none yet. The path has no link in it.
    File(PathBuf),
}

impl Destination {
    pub fn of(out: &Path) -> io::Result<Self> {
        // This also fails where the kernel would not follow a link, such as a stranger's in /tmp.
        let is_stream = match fs::metadata(out) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            found => found.is_ok_and(|metadata| !metadata.is_file()),
        };
        let mut path = std::path::absolute(out)?;
        for _ in 0..MOST_LINKS {
            let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { break };
            // Without /proc, the links in /dev lead nowhere, and yet say what is meant.
            let folder = fs::canonicalize(folder).or_else(|error| match folder.to_str() {
                Some("/proc/self/fd" | "/dev/fd") => Ok(PathBuf::from("/proc/self/fd")),
                _ => Err(error),
            })?;
            let resolved = folder.join(name);
            if let (Some(process), Some(number)) = (lister_of_descriptors(&folder), name.to_str()) {
                let is_ours = process == Path::new("self") || fs::read_link("/proc/self").is_ok_and(|us| us == process);
                return Ok(number.parse().ok().filter(|_| is_ours).map_or(Self::Stream(resolved), Self::Descriptor));
            }
            match fs::read_link(&resolved) {
                Ok(target) => path = folder.join(target),
                Err(_) if is_stream || path.as_os_str().as_encoded_bytes().ends_with(b"/") => break,
                Err(_) => return Ok(Self::File(resolved)),
            }
        }
        Ok(Self::Stream(path))
    }
}

/// The `PID` of `/proc/PID/fd` or `/proc/PID/task/TID/fd`.
fn lister_of_descriptors(folder: &Path) -> Option<&Path> {
    match folder.to_str()?.split('/').collect::<Vec<_>>()[..] {
        ["", "proc", process, "fd"] | ["", "proc", process, "task", _, "fd"] => Some(Path::new(process)),
        _ => None,
    }
}

pub fn duplicate(descriptor: RawFd) -> io::Result<File> {
    // SAFETY: it only reads the flags. What we opened ourselves is closed on exec, and nothing closes the others.
    match unsafe { libc::fcntl(descriptor, libc::F_GETFD) } {
        0 => Ok(unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?.into()),
        _ => Err(io::Error::from_raw_os_error(libc::EBADF)),
    }
}
