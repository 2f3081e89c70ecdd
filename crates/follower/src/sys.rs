//! Linux's system calls, on x86-64.

use core::arch::asm;
use core::ffi::CStr;

pub const READ: usize = 0;
pub const WRITE: usize = 1;
pub const CLOSE: usize = 3;
pub const MMAP: usize = 9;
pub const MUNMAP: usize = 11;
pub const BRK: usize = 12;
pub const PREAD: usize = 17;
pub const PWRITE: usize = 18;
pub const ACCESS: usize = 21;
pub const SOCKET: usize = 41;
pub const CONNECT: usize = 42;
pub const SENDTO: usize = 44;
pub const EXECVE: usize = 59;
pub const GETCWD: usize = 79;
pub const SYMLINK: usize = 88;
pub const READLINK: usize = 89;
pub const OPENAT: usize = 257;
pub const NEWFSTATAT: usize = 262;
pub const EXECVEAT: usize = 322;
pub const RSEQ: usize = 334;

pub const AT_FDCWD: usize = -100isize as usize;
pub const O_RDONLY: usize = 0;
pub const O_RDWR: usize = 2;
pub const O_APPEND_ONLY: usize = 0o2001;
pub const O_PATH: usize = 0o10000000;
pub const O_CLOEXEC: usize = 0o2000000;
const O_NOCTTY_NONBLOCK: usize = 0o4400;
pub const PROT_READ: usize = 1;
pub const PROT_WRITE: usize = 2;
pub const PROT_EXEC: usize = 4;
pub const MAP_FIXED: usize = 0x10;
pub const PAGE: usize = 4096;
const EINTR: isize = 4;

/// Returns what the kernel does: an error is a small negative number.
///
/// # Safety
/// The arguments must be what the call expects.
pub unsafe fn raw(number: usize, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    let result;
    unsafe {
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
            in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    result
}

/// Tries again when interrupted.
///
/// # Safety
/// As for [`raw`].
pub unsafe fn call<const N: usize>(number: usize, arguments: [usize; N]) -> Option<usize> {
    let mut all = [0; 6];
    all[..N].copy_from_slice(&arguments);
    loop {
        match unsafe { raw(number, all) } {
            result if result == -EINTR => {}
            -4095..0 => return None,
            result => return Some(result as usize),
        }
    }
}

/// Maps private memory, from a file and an offset or else of zeros.
///
/// # Safety
/// With `MAP_FIXED`, nothing may need what is there.
pub unsafe fn map(at: usize, size: usize, rights: usize, flags: usize, from: Option<(&File, usize)>) -> Option<usize> {
    const MAP_PRIVATE: usize = 2;
    const MAP_ANONYMOUS: usize = 0x20;
    let (kind, descriptor, offset) = from.map_or((MAP_ANONYMOUS, usize::MAX, 0), |(file, offset)| (0, file.0, offset));
    unsafe { call(MMAP, [at, size, rights, flags | kind | MAP_PRIVATE, descriptor, offset]) }
}

/// A `struct stat`.
pub struct Status([u64; 18]);

impl Status {
    pub fn of(path: &CStr) -> Option<Self> {
        let mut status = Self([0; 18]);
        unsafe { call(NEWFSTATAT, [AT_FDCWD, path.as_ptr() as usize, &raw mut status.0 as usize, 0]) }?;
        Some(status)
    }

    pub fn is_regular(&self) -> bool {
        self.0[3] & 0o170000 == 0o100000
    }

    pub fn size(&self) -> u64 {
        self.0[6]
    }

    pub fn stamp(&self) -> [u64; 5] {
        [self.0[0], self.0[1], self.size(), self.0[13], self.0[14]]
    }
}

/// A descriptor, closed when dropped.
pub struct File(pub usize);

impl File {
    pub fn open(path: &CStr, flags: usize) -> Option<Self> {
        Self::open_at(AT_FDCWD, path.as_ptr() as usize, flags)
    }

    /// The kernel checks the address of the path.
    pub fn open_at(folder: usize, path: usize, flags: usize) -> Option<Self> {
        unsafe { call(OPENAT, [folder, path, flags | O_CLOEXEC | O_NOCTTY_NONBLOCK]).map(Self) }
    }

    pub fn read(&self, buffer: &mut [u8]) -> Option<usize> {
        unsafe { call(READ, [self.0, buffer.as_mut_ptr() as usize, buffer.len()]) }
    }

    /// `T` must be made of integers.
    pub fn read_at<T: Default>(&self, offset: usize) -> Option<T> {
        let mut value = T::default();
        let size = unsafe { call(PREAD, [self.0, &raw mut value as usize, size_of::<T>(), offset]) }?;
        (size == size_of::<T>()).then_some(value)
    }

    pub fn write_at(&self, offset: usize, bytes: &[u8]) -> Option<()> {
        let size = unsafe { call(PWRITE, [self.0, bytes.as_ptr() as usize, bytes.len(), offset]) }?;
        (size == bytes.len()).then_some(())
    }
}

impl Drop for File {
    fn drop(&mut self) {
        unsafe { raw(CLOSE, [self.0, 0, 0, 0, 0, 0]) };
    }
}
