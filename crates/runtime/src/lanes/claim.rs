//! Taking a slab of the profile that no other thread, in any process, counts in.
//!
//! Slab `n` is taken by locking byte `n` of the file. Such a lock belongs to the open file, and a mapping keeps that
//! open: so the descriptor can be closed, and the kernel frees the slab on exit, `exec`, `munmap` or a crash.
//!
//! overlayfs maps the file underneath, and drops the lock with the descriptor. So on all but a few known file systems
//! the lock only keeps claimants apart, and a note at the end of the slab says who has it.

use core::sync::atomic::Ordering::Relaxed;

use bolt_web_format::file::SLAB_TRAILER_SIZE;

use crate::arch::{self, number};
use crate::module::{self, header};
use crate::profile::Profile;
use crate::sys::{self, File, Locking, MAP_ANONYMOUS, MAP_FIXED, MAP_SHARED, Result};

/// The slabs of a profile stay within this many bytes, unless that is fewer than [`LEAST_SLABS`].
const SLAB_BUDGET: u64 = 1 << 30;
const LEAST_SLABS: u64 = 8;
const MOST_SLABS: u64 = 4096;

/// This process, as the note in a slab names it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Claimant {
    pid: u32,
    /// A value that stands at `token_address` until the process calls `exec` or unloads this module.
    token: u32,
    token_address: usize,
    /// The inode of the pid namespace, or 0 if it is not known.
    namespace: u64,
}

const _: () = assert!(size_of::<Claimant>() as u64 <= SLAB_TRAILER_SIZE);

impl Claimant {
    pub fn renew(&mut self, pid: u32) {
        *self =
            Self { pid, token: arch::ticks() as u32 | 1, token_address: &raw const self.token as usize, namespace: 0 };
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Maps a free slab at `address`.
    #[inline(never)]
    pub fn claim(&mut self, profile: &mut Profile, address: usize) -> Result {
        let file = profile.reopen()?;
        let needs_note = !mapping_keeps_lock(&file);
        if needs_note && self.namespace == 0 {
            self.namespace = pid_namespace();
        }
        let index = self.lock_free_slab(&file, needs_note)?;
        let (start, size) = (header().slab(index).start, header().slab_size());
        profile.reserve(&file, start..start + size)?;
        module::tally().slabs.fetch_max(index + 1, Relaxed);
        if needs_note {
            file.write_at(note_offset(index), (&raw const *self).cast(), size_of::<Self>() as u64)?;
        }
        // SAFETY: the address is a lane's.
        unsafe { sys::map(address, size, MAP_SHARED | MAP_FIXED, Some(&file), start) }.map(drop).inspect_err(|_| {
            // The failed call may have unmapped the lane, and this thread's %gs may still select it.
            let _ = unsafe { sys::map(address, size, MAP_SHARED | MAP_FIXED | MAP_ANONYMOUS, None, 0) };
        })
    }

    fn lock_free_slab(&self, file: &File, heed_notes: bool) -> Result<u64> {
        for index in 1..(SLAB_BUDGET / header().slab_size()).clamp(LEAST_SLABS, MOST_SLABS) {
            match file.lock(index, Locking::Take, false) {
                Err(sys::EAGAIN | sys::EACCES) => continue,
                result => result?,
            }
            if !heed_notes || self.outlives(read_note(file, index)?) {
                return Ok(index);
            }
            file.lock(index, Locking::Release, false)?;
        }
        Err(sys::ENOSPC)
    }

    /// Whether the slab's last claimant is surely done with it.
    fn outlives(&self, other: Self) -> bool {
        if other.pid == 0 {
            true
        } else if other.namespace != self.namespace || self.namespace == 0 {
            false
        } else if other.pid == self.pid {
            matches!(sys::compare_word(other.token_address, other.token), Err(sys::EAGAIN | sys::EFAULT))
        } else {
            unsafe { sys::call(number::KILL, [other.pid as usize, 0]) == Err(sys::ESRCH) }
        }
    }
}

fn note_offset(index: u64) -> u64 {
    header().slab(index + 1).start - SLAB_TRAILER_SIZE
}

/// Past the end of the file, the note is empty.
fn read_note(file: &File, index: u64) -> Result<Claimant> {
    let mut bytes = [0; size_of::<Claimant>()];
    file.read_at(note_offset(index), &mut bytes)?;
    // SAFETY: the struct is integers without padding.
    Ok(unsafe { core::mem::transmute::<[u8; size_of::<Claimant>()], Claimant>(bytes) })
}

#[inline(never)]
fn mapping_keeps_lock(file: &File) -> bool {
    const EXT4: u64 = 0xef53;
    const TMPFS: u64 = 0x0102_1994;
    const XFS: u64 = 0x5846_5342;
    const BTRFS: u64 = 0x9123_683e;
    let mut statfs = [0u64; 15];
    let _ = unsafe { sys::call(number::FSTATFS, [file.0, &raw mut statfs as usize]) };
    matches!(statfs[0], EXT4 | TMPFS | XFS | BTRFS)
}

#[inline(never)]
fn pid_namespace() -> u64 {
    let mut stat = [0u64; 18];
    let _ = unsafe { sys::call(number::STAT, [c"/proc/self/ns/pid".as_ptr() as usize, &raw mut stat as usize]) };
    stat[1]
}
