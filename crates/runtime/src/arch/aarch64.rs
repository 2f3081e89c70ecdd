use core::arch::asm;
use core::sync::atomic::Ordering::Relaxed;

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

pub fn is_streaming() -> bool {
    const HWCAP2_SME: usize = 1 << 23;
    let mut svcr = 0_usize;
    if crate::module::state().hardware[1].load(Relaxed) & HWCAP2_SME != 0 {
        unsafe { asm!("mrs {}, S3_3_C4_C2_2", out(reg) svcr, options(nomem, nostack, preserves_flags)) };
    }
    svcr & 1 != 0
}
