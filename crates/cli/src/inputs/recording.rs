//! Opens a PROFILE. A recording by perf may be larger than memory, so it is read in pieces, and only once.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bolt_web_core::profile::ProfileError;
use bolt_web_core::samples::{PerfData, is_perf_data};

use crate::files::Input;
use crate::progress::Progress;

const MAGIC_SIZE: u64 = 8;

pub enum Recording {
    /// With what messages call it.
    Perf(String, PerfData),
    Piped(Input),
    /// Any other file, which can be opened again.
    Stored,
}

pub fn open(path: &Path) -> Result<Recording> {
    let is_stdin = path == Path::new("-");
    let name = if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
    let unreadable = || format!("cannot read {name}");
    let file = if is_stdin { io::stdin().as_fd().try_clone_to_owned().map(File::from) } else { File::open(path) };
    let mut file = file.with_context(unreadable)?;
    let metadata = file.metadata().with_context(unreadable)?;
    let kind = metadata.file_type();
    ensure!(kind.is_file() || kind.is_fifo() || kind.is_socket(), "{}: it is not a regular file", unreadable());
    let mut start = Vec::new();
    (&file).take(MAGIC_SIZE).read_to_end(&mut start).with_context(unreadable)?;
    let data = match (is_perf_data(&start), kind.is_file()) {
        (true, true) => read_stored(&file, metadata.len()),
        (true, false) => PerfData::read_pipe(start.as_slice().chain(file)),
        (false, true) if !is_stdin => return Ok(Recording::Stored),
        (false, _) => {
            file.read_to_end(&mut start).with_context(unreadable)?;
            return Ok(Recording::Piped(Input::piped(path, metadata, start)));
        }
    };
    let data = data.with_context(|| name.clone())?;
    Ok(Recording::Perf(name, data))
}

/// perf may still be writing, so the file is taken to end at `end`.
fn read_stored(mut file: &File, end: u64) -> Result<PerfData, ProfileError> {
    let bar = Progress::default();
    PerfData::read(&mut |offset, size| {
        let (offset, mut piece) = (offset.min(end), Vec::with_capacity(size));
        bar.update("Reading samples", offset, end);
        file.seek(SeekFrom::Start(offset))?;
        file.take((size as u64).min(end - offset)).read_to_end(&mut piece).map(|_| piece)
    })
}
