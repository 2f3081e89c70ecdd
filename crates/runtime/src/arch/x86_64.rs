use core::arch::asm;
use core::arch::x86_64::{__cpuid, _rdtsc};
use core::sync::atomic::Ordering::Relaxed;

use crate::{module, sys};

pub mod number {
    pub const READ: usize = 0;
    pub const WRITE: usize = 1;
    pub const CLOSE: usize = 3;
    pub const FSTAT: usize = 5;
    pub const MMAP: usize = 9;
    pub const MPROTECT: usize = 10;
    pub const MUNMAP: usize = 11;
    pub const RT_SIGPROCMASK: usize = 14;
    pub const PWRITE64: usize = 18;
    pub const MREMAP: usize = 25;
    pub const MADVISE: usize = 28;
    pub const GETPID: usize = 39;
    pub const KILL: usize = 62;
    pub const GETUID: usize = 102;
    pub const GETGID: usize = 104;
    pub const GETEUID: usize = 107;
    pub const GETEGID: usize = 108;
    pub const RT_SIGTIMEDWAIT: usize = 128;
    pub const FSTATFS: usize = 138;
    pub const PRCTL: usize = 157;
    pub const ARCH_PRCTL: usize = 158;
    pub const GETTID: usize = 186;
    pub const FUTEX: usize = 202;
    pub const CLOCK_GETTIME: usize = 228;
    pub const TGKILL: usize = 234;
    pub const OPENAT: usize = 257;
    pub const MKDIRAT: usize = 258;
    pub const NEWFSTATAT: usize = 262;
    pub const UNLINKAT: usize = 263;
    pub const LINKAT: usize = 265;
    pub const FALLOCATE: usize = 285;
    pub const RENAMEAT2: usize = 316;
}

pub const O_NOFOLLOW: usize = 0o400000;
/// Offsets in `struct stat`.
pub const STAT_MODE: usize = 24;
pub const STAT_OWNER: usize = 28;
/// libc's data on a thread lies above the thread pointer.
pub const CONTROL_BLOCK_DIRECTION: isize = 1;
pub const CONTROL_BLOCK_SIZE: isize = 1024;

const ARCH_SET_FS: usize = 0x1002;
const ARCH_GET_FS: usize = 0x1003;
const HWCAP2_FSGSBASE: usize = 2;

#[inline(always)]
pub unsafe fn system_call(number: usize, [a, b, c, d, e, f]: [usize; 6]) -> usize {
    let result;
    unsafe {
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
            in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    result
}

pub fn config_address() -> usize {
    let address;
    unsafe {
        asm!("lea {}, [rip + bolt_web_config]", out(reg) address, options(pure, nomem, nostack, preserves_flags))
    };
    address
}

pub fn thread_pointer() -> usize {
    let pointer;
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(readonly, nostack, preserves_flags)) };
    pointer
}

pub fn pointer_before_libc() -> usize {
    module::state().stand_in.as_ptr() as usize
}

/// Reading the thread pointer would fault until libc sets `%fs`, so it is pointed at a stand-in meanwhile.
pub fn ensure_thread_pointer() {
    let stand_in = &module::state().stand_in;
    let mut base = usize::MAX;
    let _ = unsafe { sys::call(number::ARCH_PRCTL, [ARCH_GET_FS, &raw mut base as usize]) };
    if base == 0 {
        stand_in.store(stand_in.as_ptr() as usize, Relaxed);
        let _ = unsafe { sys::call(number::ARCH_PRCTL, [ARCH_SET_FS, stand_in.as_ptr() as usize]) };
    }
}

/// Whether the kernel lets a program read and write the base of `%gs`, as it does from Linux 5.9.
pub fn has_segment_instructions() -> bool {
    module::state().hardware[1].load(Relaxed) & HWCAP2_FSGSBASE != 0
}

pub fn segment_base() -> usize {
    let base;
    unsafe { asm!("rdgsbase {}", out(reg) base, options(nostack, preserves_flags)) };
    base
}

pub fn set_segment_base(base: usize) {
    unsafe { asm!("wrgsbase {}", in(reg) base, options(nostack, preserves_flags)) };
}

pub fn ticks() -> u64 {
    unsafe { _rdtsc() }
}

/// 1 if the kernel has turned on `xsave`. The answer is kept, as a virtual machine takes microseconds over `cpuid`.
pub fn vector_kind() -> usize {
    const OSXSAVE: usize = 1 << 27;
    let features = &module::state().features;
    if features.load(Relaxed) == 0 {
        features.store(__cpuid(1).ecx as usize | 1, Relaxed);
    }
    usize::from(features.load(Relaxed) & OSXSAVE != 0)
}
