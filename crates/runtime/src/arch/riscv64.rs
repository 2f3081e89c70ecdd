use core::arch::asm;

use super::number;
use crate::descriptors::{self, Task};

pub const O_NOFOLLOW: usize = 0o400000;
pub const HWCAP_SCALABLE_VECTORS: usize = 1 << (b'V' - b'A');

#[inline(always)]
pub unsafe fn system_call(number: usize, [a, b, c, d, e, f]: [usize; 6]) -> usize {
    let result;
    unsafe {
        asm!("ecall", in("a7") number, inlateout("a0") a => result, in("a1") b, in("a2") c, in("a3") d, in("a4") e,
            in("a5") f, options(nostack));
    }
    result
}

/// Returns the id of a thread that runs `task` on the stack below `top`, or a negative error.
///
/// # Safety
/// The stack, the word and the task must outlive the thread.
#[inline(always)]
pub unsafe fn start_thread(flags: usize, top: usize, word: usize, task: &Task) -> isize {
    let result;
    unsafe {
        asm!("ecall", "bnez a0, 2f", "mv a0, a5", "call {}", "2:", sym descriptors::help, in("a7") number::CLONE,
            inlateout("a0") flags => result, in("a1") top, in("a4") word, in("a5") task, options(nostack));
    }
    result
}

pub fn config_address() -> usize {
    let address;
    unsafe { asm!("lla {}, bolt_web_config", out(reg) address, options(pure, nomem, nostack)) };
    address
}

pub fn thread_pointer() -> usize {
    let pointer;
    unsafe { asm!("mv {}, tp", out(reg) pointer, options(nomem, nostack)) };
    pointer
}

pub fn ticks() -> u64 {
    let ticks;
    unsafe { asm!("rdtime {}", out(reg) ticks, options(nostack)) };
    ticks
}
