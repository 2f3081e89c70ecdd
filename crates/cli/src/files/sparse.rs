//! Reads a sparse file that must not be mapped: tmpfs, which may lie under an overlay, fills a hole that is read through
//! a mapping. When full, it raises `SIGBUS`.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};

use bolt_web_core::profile::{OUTLINE_SIZE, counted_size};
use memmap2::{MmapMut, MmapOptions};

/// The least alignment of a profile's parts.
const PAGE: usize = 4096;

pub fn has_holes_in_memory(file: &File, metadata: &Metadata) -> bool {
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
///
/// The file may be a running program's profile, which must not look damaged in the copy. So the header comes first, and
/// the rest from back to front, since a key is written before its count and a chunk before the next.
pub fn read_around_holes(file: &File, size: u64) -> io::Result<MmapMut> {
    let mut bytes = MmapOptions::new().len(size as usize).no_reserve_swap().map_anon()?;
    let header = OUTLINE_SIZE.min(bytes.len());
    file.read_exact_at(&mut bytes[..header], 0)?;
    let end = counted_size(&bytes[..header]).map_or(size, |end| end.min(size));
    let mut copy = |range: Range<u64>| -> io::Result<()> {
        for extent in extents(file, range)?.into_iter().rev() {
            for start in (extent.start / PAGE * PAGE..extent.end).step_by(PAGE).rev() {
                let piece = start.max(extent.start)..extent.end.min(start + PAGE);
                file.read_exact_at(&mut bytes[piece.clone()], piece.start as u64)?;
            }
        }
        Ok(())
    };
    copy(end..size)?;
    copy(header as u64..end)?;
    let mut now = vec![0; header];
    file.read_exact_at(&mut now, 0)?;
    if counted_size(&now) > counted_size(&bytes[..header]) {
        // What lies past the end was counted after the header was read.
        extents(file, end..size)?.into_iter().for_each(|extent| bytes[extent].fill(0));
    }
    Ok(bytes)
}

/// The parts of `range` that are not holes.
fn extents(file: &File, range: Range<u64>) -> io::Result<Vec<Range<usize>>> {
    // SAFETY: it only moves the descriptor's position.
    let seek = |from: u64, to| match unsafe { libc::lseek(file.as_raw_fd(), from as libc::off_t, to) } {
        -1 if io::Error::last_os_error().raw_os_error() == Some(libc::ENXIO) => Ok(range.end),
        -1 => Err(io::Error::last_os_error()),
        found => Ok(range.end.min(found as u64)),
    };
    let (mut extents, mut start) = (Vec::new(), seek(range.start, libc::SEEK_DATA)?);
    while start < range.end {
        let end = seek(start, libc::SEEK_HOLE)?;
        extents.push(start as usize..end as usize);
        start = seek(end, libc::SEEK_DATA)?;
    }
    Ok(extents)
}
