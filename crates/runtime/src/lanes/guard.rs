//! libc shows us the system calls that a program makes through it by hand. After some, lanes are not safe.

use super::{GLIBC_TID, fallback};
use crate::arch::number::{ARCH_PRCTL, PRCTL};

const CLONE: usize = 56;
const SECCOMP: usize = 317;
const CLONE3: usize = 435;

const CLONE_VM: usize = 0x100;
const CLONE_VFORK: usize = 0x4000;
const CLONE_SETTLS: usize = 0x8_0000;
const ARCH_SET_FS: u32 = 0x1002;
const PR_SET_SECCOMP: u32 = 22;
/// After this, probes could no longer be changed.
const PR_SET_MDWE: u32 = 65;

/// Takes the call's number and its first, fourth and fifth arguments.
pub extern "C" fn before_system_call(number: u32, first: usize, fourth: usize, fifth: usize) {
    let is_risky = match number as usize {
        // `pthread_create` asks for the new thread's id to be cleared in its control block.
        CLONE if first & CLONE_SETTLS != 0 => fourth != fifth.wrapping_add(GLIBC_TID),
        CLONE => first & (CLONE_VM | CLONE_VFORK) == CLONE_VM,
        ARCH_PRCTL => first as u32 == ARCH_SET_FS,
        PRCTL => matches!(first as u32, PR_SET_SECCOMP | PR_SET_MDWE),
        SECCOMP | CLONE3 => true,
        _ => false,
    };
    if is_risky {
        fallback::attach();
    }
}
