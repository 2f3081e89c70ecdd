//! Reading inputs, and writing outputs whole or not at all.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use memmap2::{Mmap, MmapMut, MmapOptions};

/// The bytes of a file that the user named.
pub struct Input {
    path: PathBuf,
    metadata: Metadata,
    bytes: Box<dyn Deref<Target = [u8]> + Send + Sync>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        Self::load(path).with_context(|| format!("cannot read {}", path.display()))
    }

    fn load(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        let bytes: Box<dyn Deref<Target = [u8]> + Send + Sync> =
            if metadata.is_file() && has_holes_in_memory(&file, &metadata) {
                Box::new(read_around_holes(&file, metadata.len())?)
            } else if metadata.is_file() {
                // SAFETY: another process may change the bytes, as a running program does its counters. The readers
                // check every value that they use.
                Box::new(unsafe { Mmap::map(&file) }?)
            } else if metadata.file_type().is_fifo() {
                let mut bytes = Vec::new();
                file.read_to_end(&mut bytes)?;
                Box::new(bytes)
            } else {
                bail!(if metadata.is_dir() { "it is a folder" } else { "it is not a regular file" });
            };
        Ok(Self { path: path.to_owned(), metadata, bytes })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path, to put before an error in this file.
    pub fn name(&self) -> String {
        self.path.display().to_string()
    }

    /// Writes a changed copy of this file, with its permissions less setuid and setgid.
    pub fn write_copy(&self, out: &Path, bytes: &[u8]) -> Result<()> {
        refuse_to_overwrite(out, [&self.path])?;
        let permissions = Permissions::from_mode(self.metadata.mode() & 0o777);
        replace(out, Some(permissions), |file| file.write_all(bytes))
    }
}

impl Deref for Input {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// tmpfs, which may lie under an overlay, fills a hole that is read through a mapping. When full, it raises `SIGBUS`.
fn has_holes_in_memory(file: &File, metadata: &Metadata) -> bool {
    // SAFETY: the struct is integers, and the call writes nothing else.
    let system = || unsafe {
        let mut status: libc::statfs = std::mem::zeroed();
        libc::fstatfs(file.as_raw_fd(), &mut status);
        status.f_type as u64
    };
    metadata.blocks() < metadata.len().div_ceil(512)
        && [libc::TMPFS_MAGIC as u64, libc::OVERLAYFS_SUPER_MAGIC as u64].contains(&system())
}

/// The holes take no memory.
fn read_around_holes(file: &File, size: u64) -> io::Result<MmapMut> {
    let mut bytes = MmapOptions::new().len(size as usize).no_reserve_swap().map_anon()?;
    // SAFETY: it only moves the descriptor's position.
    let seek = |from: u64, to| match unsafe { libc::lseek(file.as_raw_fd(), from as libc::off_t, to) } {
        -1 if io::Error::last_os_error().raw_os_error() == Some(libc::ENXIO) => Ok(size),
        -1 => Err(io::Error::last_os_error()),
        found => Ok(size.min(found as u64)),
    };
    let mut start = seek(0, libc::SEEK_DATA)?;
    while start < size {
        let end = seek(start, libc::SEEK_HOLE)?;
        file.read_exact_at(&mut bytes[start as usize..end as usize], start)?;
        start = seek(end, libc::SEEK_DATA)?;
    }
    Ok(bytes)
}

/// Fails if `out` is one of `inputs`, under any name.
pub fn refuse_to_overwrite(out: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
    if let Some(input) = inputs.into_iter().find(|input| same_file(out, input.as_ref())) {
        bail!("the output would replace the input {}; choose another name", input.as_ref().display());
    }
    Ok(())
}

pub fn same_file(one: &Path, other: &Path) -> bool {
    inode(one).is_some_and(|one| Some(one) == inode(other))
}

/// The device and inode, which all names of a file share.
pub fn inode(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// Writes a file that is not a program, such as a report.
pub fn write(out: &Path, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    replace(out, None, contents)
}

fn replace(
    out: &Path,
    permissions: Option<Permissions>,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let fill = |file: &File| -> io::Result<()> {
        let mut writer = BufWriter::new(file);
        contents(&mut writer)?;
        writer.flush()
    };
    let attempt = || -> io::Result<()> {
        // A rename would replace the device or pipe itself.
        if fs::metadata(out).is_ok_and(|metadata| !metadata.is_file()) {
            return fill(&File::options().write(true).open(out)?);
        }
        let target = fs::canonicalize(out).or_else(|_| std::path::absolute(out))?;
        let folder = target.parent().unwrap_or(&target);
        // Reports a missing folder without the temporary file's name.
        fs::metadata(folder)?;
        let initial = Permissions::from_mode(if permissions.is_some() { 0o600 } else { 0o666 });
        let temporary = tempfile::Builder::new().prefix(".bolt-web-").permissions(initial).tempfile_in(folder)?;
        fill(temporary.as_file())?;
        if let Some(permissions) = permissions {
            temporary.as_file().set_permissions(permissions)?;
        }
        temporary.persist(&target)?;
        Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", out.display()))
}
