// The unwind row changes straight after a landing pad, as in glibc's _start where control-flow protection is on.
// calls: outermost=5
#include "case.h"

long outermost(long x);

#if defined(__x86_64__)
#define BODY "endbr64; .cfi_undefined rip; lea 3(%rdi,%rdi,4), %rax; ret\n"
#elif defined(__aarch64__)
#define BODY "hint 34; .cfi_undefined x30; add x0, x0, x0, lsl 2; add x0, x0, 3; ret\n"
#else
#define BODY "auipc zero, 0; .cfi_undefined ra; slli a1, a0, 2; add a0, a0, a1; addi a0, a0, 3; ret\n"
#endif
ASM_TEXT(ASM_BEGIN(outermost) BODY ASM_END(outermost));

int main(void) {
    for (long x = 0; x < 5; x++) printf("%ld\n", OPAQUE(&outermost)(x));
}
