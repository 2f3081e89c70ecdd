//! Reading inputs, and writing outputs whole or not at all.

mod destination;
mod replace;
mod sparse;

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::ops::Deref;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use destination::{Destination, duplicate};
use memmap2::Mmap;
pub use replace::DRAFT_PREFIX;

use crate::terminal;

/// The bytes of a file that the user named.
#[derive(Clone)]
pub struct Input {
    path: PathBuf,
    metadata: Metadata,
    bytes: Arc<dyn Deref<Target = [u8]> + Send + Sync>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        Self::load(path).with_context(|| format!("cannot read {}", path.display()))
    }

    fn load(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        let bytes: Box<dyn Deref<Target = [u8]> + Send + Sync> =
            if metadata.is_file() && sparse::has_holes_in_memory(&file, &metadata) {
                Box::new(sparse::read_around_holes(&file, metadata.len())?)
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
        Ok(Self { path: path.to_owned(), metadata, bytes: bytes.into() })
    }

    /// What came through the pipe at `path`.
    pub fn piped(path: &Path, metadata: Metadata, bytes: Vec<u8>) -> Self {
        Self { path: path.to_owned(), metadata, bytes: Arc::new(bytes) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// As it was when the file was opened.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Whether it can be opened again, as a pipe cannot.
    pub fn is_file(&self) -> bool {
        self.metadata.is_file()
    }

    /// The path, to put before an error in this file.
    pub fn name(&self) -> String {
        self.path.display().to_string()
    }

    /// Writes a changed copy of this file, with its permissions less setuid and setgid.
    pub fn write_copy(&self, out: &Path, bytes: &[u8]) -> Result<()> {
        refuse_to_overwrite(out, [&self.path])?;
        let permissions = Permissions::from_mode(self.metadata.mode() & 0o777);
        write_to(out, Some(permissions), |file| file.write_all(bytes))
    }

    /// Writes a file that is no program, for those who may read this one and each of `sources`.
    pub fn write_companion(&self, out: &Path, bytes: &[u8], sources: &[PathBuf]) -> Result<()> {
        let sources = sources.iter().filter_map(|source| fs::metadata(source).ok());
        let mode = sources.fold(self.metadata.mode() & 0o666, |mode, source| mode & (source.mode() | 0o700));
        write_to(out, Some(Permissions::from_mode(mode)), |file| file.write_all(bytes))
    }
}

impl Deref for Input {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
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

/// Fails unless `out` names something that could be written. Better now than after long work.
pub fn check_output(out: &Path) -> Result<()> {
    let checked = match Destination::of(out) {
        Ok(Destination::Descriptor(descriptor)) => duplicate(descriptor).map(drop),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(io::Error::other("its folder does not exist")),
        other => other.map(drop),
    };
    checked.with_context(|| format!("cannot write {}", out.display()))
}

/// Whether writing to `out` puts a new file in its place, where a stream would be added to.
pub fn is_replaced(out: &Path) -> bool {
    replaced_file(out).is_some()
}

/// Where that file is, past any links.
pub fn replaced_file(out: &Path) -> Option<PathBuf> {
    if let Ok(Destination::File(path)) = Destination::of(out) { Some(path) } else { None }
}

/// Whether two outputs would land in one place, which need not exist yet. A device such as `/dev/null` takes both.
pub fn same_output(one: &Path, other: &Path) -> bool {
    let place = |out| match Destination::of(out) {
        Ok(Destination::File(path)) => Some((inode(path.parent()?)?, path.file_name()?.to_owned())),
        _ => None,
    };
    let is_device = fs::metadata(one).is_ok_and(|metadata| metadata.file_type().is_char_device());
    !is_device && same_file(one, other) || place(one).is_some_and(|one| Some(one) == place(other))
}

/// The device and inode, which all names of a file share.
pub fn inode(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// Writes a file that is not a program, such as a report.
pub fn write(out: &Path, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    write_to(out, None, contents)
}

fn write_to(
    out: &Path,
    permissions: Option<Permissions>,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let fill = |file: &mut dyn Write| -> io::Result<()> {
        let mut writer = BufWriter::new(file);
        contents(&mut writer)?;
        writer.flush()
    };
    let attempt = || -> io::Result<()> {
        let mut stream = match Destination::of(out)? {
            Destination::File(target) => return replace::replace(&target, permissions, fill),
            Destination::Descriptor(descriptor) => duplicate(descriptor)?,
            Destination::Stream(path) => File::options().append(true).open(path)?,
        };
        let metadata = stream.metadata()?;
        let stdout = duplicate(libc::STDOUT_FILENO).and_then(|stdout| stdout.metadata());
        let is_stdout = stdout.is_ok_and(|stdout| (stdout.dev(), stdout.ino()) == (metadata.dev(), metadata.ino()));
        if is_stdout && !metadata.file_type().is_char_device() {
            terminal::leave_stdout();
        }
        fill(&mut stream)?;
        // The shell made the file, for `-o /dev/stdout > program`. If it is another user's, the bytes must do.
        if let Some(permissions) = permissions.filter(|_| metadata.is_file() && metadata.len() == 0) {
            let _ = stream.set_permissions(permissions);
        }
        Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", out.display()))
}
