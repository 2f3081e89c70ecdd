//! The probes of coverage mode. A *flag* is a byte that goes from 0 to 1, once.
//!
//! Threads and processes share the flags. A store takes a cache line from every other core even if it changes nothing,
//! so a probe only reads its flag, and the store lies on a path that runs while the flag is still clear.

use std::ops::Range;

use crate::{Code, Free, Label, Original, Target};

pub trait Flags {
    /// Whether an instruction can neither fault nor change memory. Only the base instruction set is known to exist.
    fn is_quiet(instruction: &[u8]) -> bool;

    fn raise(code: &mut Code, flag: Flag, free: Free);

    /// Raises `flag` if the indirect jump `jump` is about to go to one of these original addresses.
    fn raise_if_within(code: &mut Code, jump: Original, targets: Range<u64>, flag: Target, free: Free);
}

#[derive(Clone, Copy, Debug)]
pub struct Flag {
    pub byte: Target,
    /// The profile may not be mapped yet. Until it is all flags read as clear, so only the store needs the check.
    pub attaches: bool,
    /// A jump to here follows the probe, which may then branch there itself.
    pub onward: Option<Label>,
}

#[cfg(test)]
mod tests {
    use super::Flags;
    use crate::load_store::testing::assemble;
    use crate::{aarch64::AArch64, riscv64::RiscV64, x86_64::X86_64};

    fn check<I: Flags>(options: &[&str], quiet: &str, others: &str) {
        for (lines, expected) in [(quiet, true), (others, false)] {
            lines.split("; ").for_each(|line| assert_eq!(I::is_quiet(&assemble(options, line)), expected, "{line}"));
        }
    }

    #[test]
    fn what_may_fault_or_writes_memory_is_not_quiet() {
        check::<X86_64>(
            &["-triple=x86_64"],
            "test %eax, %eax; cmpl $3, 8(%rsp); pop %r12; lea 8(%rax), %r8; nopw 0(%rax,%rax); sub %fs:0x28, %rdx; neg %al",
            "mov (%r12), %eax; mov (%rsp,%r12), %eax; mov 0(%rip), %eax; add %eax, (%rsp); addl $1, (%rsp); push %rax; \
             div %ecx; popcnt %eax, %eax; mov %gs:(%rsp), %eax; notl (%rsp); sete (%rsp); mov %eax, %ds",
        );
        check::<AArch64>(
            &["-triple=aarch64", "-mattr=+v8.5a,+crc,+mte"],
            "cmp x0, 3; and w1, w2, 7; mov x3, 9; add x0, x1, x2; csel x0, x1, x2, eq; ccmp x0, 1, 0, ne; lsl x0, x0, 2",
            "ldr x0, [x1]; str x0, [sp]; autia x0, x1; crc32b w0, w0, w1; addg x0, x0, 16, 0; mrs x0, cntvct_el0",
        );
        check::<RiscV64>(
            &["-triple=riscv64", "-mattr=+m,+c,+zbb"],
            "addi a0, a0, 1; srai a0, a1, 40; sub a0, a1, a2; divw a0, a1, a2; lui a0, 99",
            "ld a0, 0(a1); sd a0, 0(sp); andn a0, a1, a2; clz a0, a1; ebreak",
        );
    }
}
