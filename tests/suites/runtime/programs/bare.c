// A program with no libc, no thread pointer and no fini hook. Its status is 42 if its registers start as zeros.
#include "case.h"

COUNTED long hit(long x) { return x + 21; }
COUNTED long twice(long x) { return OPAQUE(hit(hit(x))); }

#if defined(__x86_64__)
ASM_TEXT(ASM_BEGIN(_start) ".irp r, rax, rcx, rdx, rsi, r8, r9, r10, r11\n or %\\r, %rdi\n .endr\n"
    "test %rdi, %rdi; setnz %dil; call twice; mov %eax, %edi; mov $231, %eax; syscall; hlt\n" ASM_END(_start));
#elif defined(__aarch64__)
ASM_TEXT(ASM_BEGIN(_start) ".irp r, x1, x2, x3, x4, x5, x8, x9, x30\n orr x0, x0, \\r\n .endr\n"
    "cmp x0, 0; cset x0, ne; bl twice; mov x8, 94; svc 0; brk 0\n" ASM_END(_start));
#else
ASM_TEXT(ASM_BEGIN(_start) ".irp r, a1, a2, a3, a4, a5, a7, t0, ra\n or a0, a0, \\r\n .endr\n"
    "snez a0, a0; call twice; li a7, 94; ecall; unimp\n" ASM_END(_start));
#endif
