//! Linux's system calls. The constants are the same on all three CPUs, but for those in `arch`.

use core::ffi::CStr;
use core::ops::Range;
use core::sync::atomic::AtomicU32;

use crate::arch::{self, number};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Errno(pub u32);

pub type Result<T = ()> = core::result::Result<T, Errno>;

pub const EPERM: Errno = Errno(1);
pub const ENOENT: Errno = Errno(2);
pub const ESRCH: Errno = Errno(3);
pub const EINTR: Errno = Errno(4);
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
pub const EDQUOT: Errno = Errno(122);

pub const O_RDONLY: usize = 0;
const O_RDWR: usize = 2;
pub const O_CREAT_EXCL: usize = 0o300;
const O_NOCTTY_NONBLOCK: usize = 0o4400;
const O_CLOEXEC: usize = 0o2000000;
/// Reading or writing such a descriptor fails, as with a closed one.
const O_PATH: usize = 0o10000000;
pub const AT_SYMLINK_NOFOLLOW: usize = 0x100;
const AT_FDCWD: usize = -100isize as usize;

pub const MAP_SHARED: usize = 1;
pub const MAP_PRIVATE: usize = 2;
pub const MAP_FIXED: usize = 0x10;
pub const MAP_ANONYMOUS: usize = 0x20;
pub const PROT_READ_WRITE: usize = 3;
#[cfg(target_arch = "x86_64")]
pub const PROT_READ: usize = 1;
#[cfg(target_arch = "x86_64")]
pub const PROT_EXEC: usize = 4;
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

#[cfg(target_arch = "x86_64")]
pub fn process_is_gone(pid: u32) -> bool {
    unsafe { call(number::KILL, [pid as usize, 0]) == Err(ESRCH) }
}

/// Has the kernel write to a word what it holds. Where a store would raise `SIGBUS`, this gives `EFAULT`.
pub fn write_same_word(address: usize) -> Result {
    const FUTEX_WAKE_OP_PRIVATE: usize = 128 | 5;
    const ADD_ZERO: usize = 1 << 28;
    unsafe { call(number::FUTEX, [address, FUTEX_WAKE_OP_PRIVATE, 0, 0, address, ADD_ZERO]).map(drop) }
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

pub fn wake_all(word: &AtomicU32) {
    const FUTEX_WAKE_PRIVATE: usize = 128 | 1;
    let _ = unsafe { call(number::FUTEX, [word.as_ptr() as usize, FUTEX_WAKE_PRIVATE, i32::MAX as usize]) };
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

pub fn make_folder(path: &CStr, mode: usize) -> Result {
    unsafe { call(number::MKDIRAT, [AT_FDCWD, path.as_ptr() as usize, mode]).map(drop) }
}

pub fn unlink(path: &CStr) {
    let _ = unsafe { call(number::UNLINKAT, [AT_FDCWD, path.as_ptr() as usize]) };
}

fn two_paths(number: usize, old: &CStr, new: &CStr, flags: usize) -> Result {
    unsafe { call(number, [AT_FDCWD, old.as_ptr() as usize, AT_FDCWD, new.as_ptr() as usize, flags]).map(drop) }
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
#[cfg(target_arch = "x86_64")]
pub unsafe fn unmap(address: usize, size: u64) {
    let _ = unsafe { call(number::MUNMAP, [address, size as usize]) };
}

/// # Safety
/// No thread may need an access that this takes away.
#[cfg(target_arch = "x86_64")]
pub unsafe fn protect(address: usize, size: usize, protection: usize) -> Result {
    unsafe { call(number::MPROTECT, [address, size, protection]).map(drop) }
}

pub fn wipe_on_fork(address: usize, size: u64) -> Result {
    const MADV_WIPEONFORK: usize = 18;
    unsafe { call(number::MADVISE, [address, size as usize, MADV_WIPEONFORK]).map(drop) }
}

pub struct Status {
    pub device: u64,
    pub inode: u64,
    pub mode: u32,
    pub owner: u32,
    pub size: u64,
}

impl Status {
    /// `fill` makes the system call, given the address of a `struct stat`.
    fn read(fill: impl FnOnce(usize) -> Result<usize>) -> Result<Self> {
        let mut stat = [0u32; 36];
        fill(&raw mut stat as usize)?;
        let wide = |offset: usize| u64::from(stat[offset / 4]) | u64::from(stat[offset / 4 + 1]) << 32;
        Ok(Self {
            device: wide(0),
            inode: wide(8),
            mode: stat[arch::STAT_MODE / 4],
            owner: stat[arch::STAT_OWNER / 4],
            size: wide(48),
        })
    }

    pub fn is_regular(&self) -> bool {
        self.mode & 0o170000 == 0o100000
    }

    pub fn is_folder(&self) -> bool {
        self.mode & 0o170000 == 0o040000
    }
}

#[inline(never)]
pub fn status(path: &CStr, flags: usize) -> Result<Status> {
    Status::read(|stat| unsafe { call(number::NEWFSTATAT, [AT_FDCWD, path.as_ptr() as usize, stat, flags]) })
}

/// A descriptor, closed when dropped.
pub struct File(usize);

impl File {
    pub fn open(path: &CStr, flags: usize, mode: usize) -> Result<Self> {
        unsafe { call(number::OPENAT, [AT_FDCWD, path.as_ptr() as usize, flags | O_CLOEXEC, mode]).map(Self) }
    }

    /// Never follows a symbolic link, waits for a FIFO's other end, or takes a terminal.
    ///
    /// A new descriptor gets the lowest free number, and another thread may write to that as its closed stderr. So the
    /// standard numbers are plugged meanwhile.
    #[inline(never)]
    pub fn open_to_write(path: &CStr, creation: usize, mode: usize) -> Result<Self> {
        let open = || Self::open(path, O_RDWR | O_NOCTTY_NONBLOCK | arch::O_NOFOLLOW | creation, mode);
        let plug = || Self::open(c"/", O_PATH, 0).ok().filter(|plug| plug.0 <= 2);
        let plugs = plug().map(|first| (first, plug(), plug()));
        let opened = open();
        drop(plugs);
        // The plugs may have taken the last free numbers.
        if matches!(opened, Err(EMFILE)) { open() } else { opened }
    }

    #[inline(never)]
    pub fn status(&self) -> Result<Status> {
        Status::read(|stat| unsafe { call(number::FSTAT, [self.0, stat]) })
    }

    /// How many bytes an ordinary user may still write to its file system.
    #[inline(never)]
    pub fn free_space(&self) -> u64 {
        let mut statfs = [0u64; 15];
        let _ = unsafe { call(number::FSTATFS, [self.0, &raw mut statfs as usize]) };
        let [_, block_size, blocks, _, available, ..] = statfs;
        // Some have no size, or do not tell it.
        if blocks == 0 { u64::MAX } else { available.saturating_mul(block_size) }
    }

    pub fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        unsafe { call(number::READ, [self.0, buffer.as_mut_ptr() as usize, buffer.len()]) }
    }

    #[inline(never)]
    pub fn write(&self, mut bytes: &[u8]) -> Result {
        while !bytes.is_empty() {
            match without_signal(unsafe { call(number::WRITE, [self.0, bytes.as_ptr() as usize, bytes.len()]) }) {
                Ok(0) => return Err(EIO),
                Err(EINTR) => {}
                written => bytes = &bytes[written?..],
            }
        }
        Ok(())
    }

    pub fn write_zero_at(&self, offset: u64) -> Result {
        without_signal(unsafe { call(number::PWRITE64, [self.0, c"".as_ptr() as usize, 1, offset as usize]) }).map(drop)
    }

    /// Gives a range disk blocks, without changing a byte that is there. Returns false if the system will not say
    /// whether it has them, as when it lacks the call or keeps being interrupted.
    #[inline(never)]
    pub fn allocate(&self, range: Range<u64>) -> Result<bool> {
        let arguments = [self.0, 0, range.start as usize, (range.end - range.start) as usize];
        let mut tries = (0..4).map(|_| without_signal(unsafe { call(number::FALLOCATE, arguments) }));
        match tries.find(|&outcome| outcome != Err(EINTR)) {
            Some(Err(error @ (ENOSPC | EDQUOT | EFBIG))) => Err(error),
            outcome => Ok(matches!(outcome, Some(Ok(_)))),
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        let _ = unsafe { call(number::CLOSE, [self.0]) };
    }
}
