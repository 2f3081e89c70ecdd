use core::arch::asm;

use super::number;
use crate::descriptors::{self, Task};

pub const O_NOFOLLOW: usize = 0o100000;
pub const HWCAP_SCALABLE_VECTORS: usize = 1 << 22;

#[inline(always)]
pub unsafe fn system_call(number: usize, [a, b, c, d, e, f]: [usize; 6]) -> usize {
    let result;
    unsafe {
        asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c, in("x3") d, in("x4") e,
            in("x5") f, options(nostack));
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
        asm!("svc 0", "cbnz x0, 2f", "mov x0, x5", "bl {}", "2:", sym descriptors::help, in("x8") number::CLONE,
            inlateout("x0") flags => result, in("x1") top, in("x4") word, in("x5") task, options(nostack));
    }
    result
}

pub fn config_address() -> usize {
    let address;
    unsafe { asm!("adr {}, bolt_web_config", out(reg) address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

pub fn thread_pointer() -> usize {
    let pointer;
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

pub fn ticks() -> u64 {
    let ticks;
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags)) };
    ticks
}
