// The carry flag and r11 pass into and out of a function that is called through a pointer in memory.
// arch: x86_64
// calls: step=40 chain=10
#include "case.h"

long chain(long x);
ASM_TEXT(ASM_BEGIN(step) "adc %r11, %rdi; js 1f; lea 1(%r11), %r11; 1: ret\n" ASM_END(step)
    ASM_BEGIN(chain) "mov $4, %ecx; mov $-3, %r11; stc; 1: call *step_pointer(%rip); dec %ecx; jnz 1b\n"
    "setc %al; movzbl %al, %eax; lea (%rax,%rdi,2), %rax; add %r11, %rax; ret\n" ASM_END(chain));
__asm__(".pushsection .data\n.p2align 3\nstep_pointer: .quad step\n.popsection\n");

int main(void) {
    for (long i = 0; i < 10; i++) printf("%ld\n", chain(i));
}
