//! What AArch64 and RISC-V share: the kernel's generic interface, and the layout of thread-local storage.

use core::sync::atomic::Ordering::Relaxed;

pub mod number {
    pub const GETCWD: usize = 17;
    pub const FCNTL: usize = 25;
    pub const MKDIRAT: usize = 34;
    pub const UNLINKAT: usize = 35;
    pub const LINKAT: usize = 37;
    pub const FALLOCATE: usize = 47;
    pub const OPENAT: usize = 56;
    pub const CLOSE: usize = 57;
    pub const WRITE: usize = 64;
    pub const PREAD64: usize = 67;
    pub const PWRITE64: usize = 68;
    pub const FSTAT: usize = 80;
    pub const FUTEX: usize = 98;
    pub const CLOCK_GETTIME: usize = 113;
    pub const TGKILL: usize = 131;
    pub const RT_SIGPROCMASK: usize = 135;
    pub const RT_SIGTIMEDWAIT: usize = 137;
    pub const PRCTL: usize = 167;
    pub const GETPID: usize = 172;
    pub const GETUID: usize = 174;
    pub const GETEUID: usize = 175;
    pub const GETGID: usize = 176;
    pub const GETEGID: usize = 177;
    pub const GETTID: usize = 178;
    pub const MUNMAP: usize = 215;
    pub const MMAP: usize = 222;
    pub const MADVISE: usize = 233;
    pub const RENAMEAT2: usize = 276;
}

/// Offsets in `struct stat`.
pub const STAT_MODE: usize = 16;
pub const STAT_OWNER: usize = 24;
/// libc's data on a thread lies below the thread pointer.
pub const CONTROL_BLOCK_DIRECTION: isize = -1;
pub const CONTROL_BLOCK_SIZE: isize = 2560;

pub fn pointer_before_libc() -> usize {
    0
}

/// Whether the CPU has SVE, or RISC-V's vectors.
pub fn has_wide_vectors() -> bool {
    crate::module::state().hardware.load(Relaxed) & super::HWCAP_SCALABLE_VECTORS != 0
}

pub fn system_calls_clobber_vectors() -> bool {
    has_wide_vectors()
}
