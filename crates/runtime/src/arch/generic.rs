//! What AArch64 and RISC-V share: the kernel's generic interface, and the layout of thread-local storage.

use core::sync::atomic::Ordering::Relaxed;

pub mod number {
    pub const MKDIRAT: usize = 34;
    pub const UNLINKAT: usize = 35;
    pub const LINKAT: usize = 37;
    pub const FSTATFS: usize = 44;
    pub const FALLOCATE: usize = 47;
    pub const OPENAT: usize = 56;
    pub const CLOSE: usize = 57;
    pub const READ: usize = 63;
    pub const WRITE: usize = 64;
    pub const PWRITE64: usize = 68;
    pub const NEWFSTATAT: usize = 79;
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

/// Holds the longest vectors of SVE, and RISC-V's up to 4,096 bits. Longer ones go on the stack.
pub const VECTOR_AREA_SIZE: usize = 0x4000;

/// 1 if the CPU has SVE or RISC-V's vectors, 2 in SME's streaming mode, and else 0.
pub fn vector_kind() -> usize {
    let has_vectors = crate::module::state().hardware[0].load(Relaxed) & super::HWCAP_SCALABLE_VECTORS != 0;
    if super::is_streaming() { 2 } else { has_vectors.into() }
}
