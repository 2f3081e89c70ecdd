use core::arch::asm;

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

pub fn is_streaming() -> bool {
    false
}
