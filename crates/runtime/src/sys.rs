//! Linux's system calls. The constants are the same on all three CPUs, but for those in `arch`.

use core::ffi::CStr;
use core::sync::atomic::AtomicU32;

use crate::arch::{self, number};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Errno(pub u32);

pub type Result<T = ()> = core::result::Result<T, Errno>;

pub const EPERM: Errno = Errno(1);
pub const ENOENT: Errno = Errno(2);
pub const ESRCH: Errno = Errno(3);
pub const EIO: Errno = Errno(5);
pub const ENXIO: Errno = Errno(6);
pub const EAGAIN: Errno = Errno(11);
pub const EACCES: Errno = Errno(13);
#[cfg(target_arch = "x86_64")]
pub const EFAULT: Errno = Errno(14);
pub const EEXIST: Errno = Errno(17);
pub const ENOTDIR: Errno = Errno(20);
pub const EISDIR: Errno = Errno(21);
pub const EINVAL: Errno = Errno(22);
pub const EMFILE: Errno = Errno(24);
pub const EFBIG: Errno = Errno(27);
pub const ENOSPC: Errno = Errno(28);
pub const EROFS: Errno = Errno(30);
pub const EPIPE: Errno = Errno(32);
pub const ELOOP: Errno = Errno(40);
pub const EOPNOTSUPP: Errno = Errno(95);
pub const ESTALE: Errno = Errno(116);

pub const O_RDONLY: usize = 0;
pub const O_RDWR: usize = 2;
pub const O_CREAT_EXCL: usize = 0o300;
pub const O_NONBLOCK: usize = 0o4000;
const O_NOCTTY_NONBLOCK_CLOEXEC: usize = 0o400 | O_NONBLOCK | 0o2000000;
const AT_FDCWD: usize = -100isize as usize;

pub const MAP_SHARED: usize = 1;
pub const MAP_FIXED: usize = 0x10;
pub const MAP_ANONYMOUS: usize = 0x20;
pub const PROT_READ_WRITE: usize = 3;
#[cfg(target_arch = "x86_64")]
pub const MREMAP_MAYMOVE: usize = 1;
#[cfg(target_arch = "x86_64")]
pub const MREMAP_FIXED: usize = 2;
#[cfg(target_arch = "x86_64")]
pub const PAGE: usize = 4096;

const SIGPIPE: u32 = 13;
const SIGXFSZ: u32 = 25;

/// # Safety
/// The arguments must be what the call expects.
#[inline(always)]
pub unsafe fn call<const N: usize>(number: usize, arguments: [usize; N]) -> Result<usize> {
    let mut all = [0; 6];
    all[..N].copy_from_slice(&arguments);
    match unsafe { arch::system_call(number, all) } as isize {
        error @ -4095..0 => Err(Errno(-error as u32)),
        value => Ok(value as usize),
    }
}

/// Makes a call that takes no argument and cannot fail.
fn ask(number: usize) -> u32 {
    unsafe { arch::system_call(number, [0; 6]) as u32 }
}

pub fn pid() -> u32 {
    ask(number::GETPID)
}

pub fn tid() -> u32 {
    ask(number::GETTID)
}

pub fn effective_user() -> u32 {
    ask(number::GETEUID)
}

/// The best guess at `AT_SECURE` without the auxiliary vector. The kernel clears "dumpable" when it grants privileges.
pub fn seems_privileged() -> bool {
    const PR_GET_DUMPABLE: usize = 3;
    ask(number::GETUID) != effective_user()
        || ask(number::GETGID) != ask(number::GETEGID)
        || unsafe { call(number::PRCTL, [PR_GET_DUMPABLE]) } != Ok(1)
}

pub fn thread_is_gone(pid: u32, tid: u32) -> bool {
    unsafe { call(number::TGKILL, [pid as usize, tid as usize, 0]) == Err(ESRCH) }
}

/// Compares a word that may not be mapped: `EAGAIN` if it differs, `EFAULT` if it cannot be read.
pub fn compare_word(address: usize, expected: u32) -> Result {
    const FUTEX_CMP_REQUEUE_PRIVATE: usize = 128 | 4;
    unsafe { call(number::FUTEX, [address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, address, expected as usize]).map(drop) }
}

pub fn wait_while(word: &AtomicU32, value: u32) {
    const FUTEX_WAIT_PRIVATE: usize = 128;
    let _ = unsafe { call(number::FUTEX, [word.as_ptr() as usize, FUTEX_WAIT_PRIVATE, value as usize]) };
}

pub fn wake_one(word: &AtomicU32) {
    const FUTEX_WAKE_PRIVATE: usize = 128 | 1;
    let _ = unsafe { call(number::FUTEX, [word.as_ptr() as usize, FUTEX_WAKE_PRIVATE, 1]) };
}

/// Sets the thread's mask of blocked signals, and returns the old one.
pub fn swap_signal_mask(mask: u64) -> u64 {
    const SIG_SETMASK: usize = 2;
    let mut old = 0u64;
    let _ = unsafe { call(number::RT_SIGPROCMASK, [SIG_SETMASK, &raw const mask as usize, &raw mut old as usize, 8]) };
    old
}

/// A write past `RLIMIT_FSIZE` or to a broken pipe raises a signal. Signals are blocked, so it can be taken back.
fn without_signal(result: Result<usize>) -> Result<usize> {
    let signal = match result {
        Err(EFBIG) => SIGXFSZ,
        Err(EPIPE) => SIGPIPE,
        _ => return result,
    };
    let (set, no_wait) = (1u64 << (signal - 1), [0u64; 2]);
    let _ = unsafe { call(number::RT_SIGTIMEDWAIT, [&raw const set as usize, 0, &raw const no_wait as usize, 8]) };
    result
}

pub fn write_to_stderr(bytes: &[u8]) {
    let _ = without_signal(unsafe { call(number::WRITE, [2, bytes.as_ptr() as usize, bytes.len()]) });
}

pub const CLOCK_REALTIME: usize = 0;
pub const CLOCK_MONOTONIC: usize = 1;

pub fn nanoseconds(clock: usize) -> u64 {
    let mut time = [0u64; 2];
    let _ = unsafe { call(number::CLOCK_GETTIME, [clock, &raw mut time as usize]) };
    time[0] * 1_000_000_000 + time[1]
}

/// Returns the length of the path.
pub fn current_folder(buffer: &mut [u8]) -> Result<usize> {
    unsafe { call(number::GETCWD, [buffer.as_mut_ptr() as usize, buffer.len()]).map(|size| size - 1) }
}

pub fn make_folder(path: &CStr) -> Result {
    unsafe { call(number::MKDIRAT, [AT_FDCWD, path.as_ptr() as usize, 0o777]).map(drop) }
}

pub fn unlink(path: &CStr) {
    let _ = unsafe { call(number::UNLINKAT, [AT_FDCWD, path.as_ptr() as usize]) };
}

fn two_paths(number: usize, old: &CStr, new: &CStr, flags: usize) -> Result {
    unsafe { call(number, [AT_FDCWD, old.as_ptr() as usize, AT_FDCWD, new.as_ptr() as usize, flags]).map(drop) }
}

pub fn rename(old: &CStr, new: &CStr) -> Result {
    two_paths(number::RENAMEAT2, old, new, 0)
}

/// Gives a file a name that must be free. Some file systems have only one of the two ways to do so.
pub fn publish(old: &CStr, new: &CStr) -> Result {
    const RENAME_NOREPLACE: usize = 1;
    two_paths(number::RENAMEAT2, old, new, RENAME_NOREPLACE).or_else(|_| two_paths(number::LINKAT, old, new, 0))
}

/// Maps readable and writable memory.
///
/// # Safety
/// With `MAP_FIXED`, the range must be the runtime's own.
pub unsafe fn map(address: usize, size: u64, flags: usize, file: Option<&File>, offset: u64) -> Result<usize> {
    let descriptor = file.map_or(usize::MAX, |file| file.0);
    unsafe { call(number::MMAP, [address, size as usize, PROT_READ_WRITE, flags, descriptor, offset as usize]) }
}

/// # Safety
/// Nothing may use the range any more.
pub unsafe fn unmap(address: usize, size: u64) {
    let _ = unsafe { call(number::MUNMAP, [address, size as usize]) };
}

/// Makes writable pages executable, and moves them over those at `to` in one step.
///
/// # Safety
/// A thread must be able to go on in the new code from wherever it is in the old.
#[cfg(target_arch = "x86_64")]
pub unsafe fn put_code(address: usize, size: usize, to: usize, stays_writable: bool) -> Result {
    let protection = if stays_writable { 7 } else { 5 };
    unsafe {
        call(number::MPROTECT, [address, size, protection])?;
        call(number::MREMAP, [address, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to]).map(drop)
    }
}

pub fn wipe_on_fork(address: usize, size: u64) -> Result {
    const MADV_WIPEONFORK: usize = 18;
    unsafe { call(number::MADVISE, [address, size as usize, MADV_WIPEONFORK]).map(drop) }
}

pub struct Status {
    /// Device and inode.
    pub identity: (u64, u64),
    pub is_regular: bool,
    pub owner: u32,
    pub size: u64,
}

#[derive(Clone, Copy)]
#[repr(u16)]
pub enum Locking {
    Take = 1,
    Release = 2,
}

/// A descriptor, closed when dropped.
pub struct File(pub usize);

impl File {
    /// Never waits for a FIFO's other end, and never takes a terminal.
    pub fn open(path: &CStr, flags: usize, mode: usize) -> Result<Self> {
        let flags = flags | O_NOCTTY_NONBLOCK_CLOEXEC;
        unsafe { call(number::OPENAT, [AT_FDCWD, path.as_ptr() as usize, flags, mode]).map(Self) }
    }

    #[inline(never)]
    pub fn status(&self) -> Result<Status> {
        let mut stat = [0u32; 36];
        unsafe { call(number::FSTAT, [self.0, &raw mut stat as usize]) }?;
        let wide = |offset: usize| u64::from(stat[offset / 4]) | u64::from(stat[offset / 4 + 1]) << 32;
        Ok(Status {
            identity: (wide(0), wide(8)),
            is_regular: stat[arch::STAT_MODE / 4] & 0o170000 == 0o100000,
            owner: stat[arch::STAT_OWNER / 4],
            size: wide(48),
        })
    }

    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        unsafe { call(number::PREAD64, [self.0, buffer.as_mut_ptr() as usize, buffer.len(), offset as usize]) }
    }

    /// Writes `size` bytes from memory that other threads may be changing.
    #[inline(never)]
    pub fn write_at(&self, offset: u64, source: *const u8, size: u64) -> Result {
        let mut done = 0;
        while done < size as usize {
            let arguments = [self.0, source as usize + done, size as usize - done, offset as usize + done];
            match without_signal(unsafe { call(number::PWRITE64, arguments) })? {
                0 => return Err(EIO),
                written => done += written,
            }
        }
        Ok(())
    }

    pub fn allocate(&self, offset: u64, size: u64) -> Result {
        without_signal(unsafe { call(number::FALLOCATE, [self.0, 0, offset as usize, size as usize]) }).map(drop)
    }

    /// Locks one byte for this open file, which holds it for as long as a descriptor or a mapping refers to it.
    pub fn lock(&self, byte: u64, locking: Locking, wait: bool) -> Result {
        const F_OFD_SETLK: usize = 37;
        let flock = [locking as u64, byte, 1, 0];
        unsafe { call(number::FCNTL, [self.0, F_OFD_SETLK + usize::from(wait), &raw const flock as usize]).map(drop) }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        let _ = unsafe { call(number::CLOSE, [self.0]) };
    }
}
