// A computed jump enters an unrolled run at a fixed stride, with the carry flag live.
// arch: x86_64
// calls: unrolled=16
#include "case.h"

long unrolled(long skip, long x);
ASM_TEXT(ASM_BEGIN(unrolled) "lea 1f(%rip), %rax; lea (%rax,%rdi,4), %rax; stc; jmp *%rax\n"
    "1: adc $1, %rsi; adc $10, %rsi; adc $100, %rsi; mov %rsi, %rax; ret\n" ASM_END(unrolled));

int main(void) {
    for (long i = 0; i < 16; i++) printf("%ld\n", unrolled(i % 4, i));
}
