// A library calls through a pointer that lies just below the stack pointer, and reaches it by another register.
// arch: x86_64
// dynamic-only
// library
// calls: relay=2000 callee=2000
#include "case.h"

long relay(long x, long (*function)(long));

#ifdef LIBRARY
// Only a library that is seen to use glibc gives each thread its own counters.
void complain(void) { puts("unused"); }

ASM_TEXT(ASM_BEGIN(relay) "push %rbp; .cfi_adjust_cfa_offset 8; lea -8(%rsp), %rbp; test $1, %dil; jz 1f; inc %rdi\n"
    "1: mov %rsi, (%rbp); call *(%rbp); pop %rbp; .cfi_adjust_cfa_offset -8; ret\n" ASM_END(relay));
#else
COUNTED long callee(long x) { return 3 * x; }

int main(void) {
    long sum = 0;
    for (long i = 0; i < 2000; i++) sum += relay(i, callee);
    printf("%ld\n", sum);
}
#endif
