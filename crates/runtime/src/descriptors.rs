//! Keeping the profile's descriptor out of the way of the program's threads.
//!
//! A new descriptor takes the lowest free number, in a table that all threads share. Another thread may write to that
//! number, as its closed stderr. Or it may close all descriptors and open a file of its own under that number, which we
//! would then count into. So the standard numbers are plugged while the profile is opened, and it moves up at once.
//!
//! A thread with a table of its own would be no better: making one keeps the program's files open for a moment, so that
//! `epoll` reports one that the program has closed.

use core::ffi::CStr;

use crate::arch::{self, number};
use crate::sys::{self, File, O_NONBLOCK, O_RDWR, Result};

/// The last number for which the kernel need not make a larger table.
const HIGH_NUMBER: usize = 63;
/// Reading or writing such a descriptor fails, as with a closed one.
const O_PATH: usize = 0o10000000;
const F_GETFL: usize = 3;
const F_DUPFD_CLOEXEC: usize = 1030;
const FLAGS: usize = O_RDWR | O_NONBLOCK | arch::O_NOFOLLOW;

/// Opens a file for reading and writing, but not through a symbolic link.
#[inline(never)]
pub fn open_aside(path: &CStr, creation: usize, mode: usize) -> Result<File> {
    let plug = |_| File::open(c"/", O_PATH, 0).ok();
    let plugs = [0, 1, 2].map(|standard| flags_of(standard).err().and_then(plug));
    let open = || File::open(path, FLAGS | creation, mode).and_then(move_up);
    let opened = open();
    plugs.into_iter().flatten().for_each(|plug| drop(still_ours(plug, O_PATH)));
    // The plugs may have taken the last free numbers.
    if matches!(opened, Err(sys::EMFILE)) { open() } else { opened }
}

fn move_up(low: File) -> Result<File> {
    let high = unsafe { sys::call(number::FCNTL, [low.0, F_DUPFD_CLOEXEC, HIGH_NUMBER]) }.map(File);
    let low = still_ours(low, FLAGS)?;
    Ok(high.unwrap_or(low))
}

/// Lets go of the number, without closing it, if the program has meanwhile put a file with other flags there.
#[inline(never)]
fn still_ours(file: File, flags: usize) -> Result<File> {
    if flags_of(file.0).is_ok_and(|found| found & flags == flags) {
        return Ok(file);
    }
    core::mem::forget(file);
    Err(sys::ESTALE)
}

fn flags_of(descriptor: usize) -> Result<usize> {
    unsafe { sys::call(number::FCNTL, [descriptor, F_GETFL]) }
}
