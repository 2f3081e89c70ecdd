// Blocks that fault before their call, by a load or a division, and a handler that jumps away.
// arch: x86_64
// calls: after_load=5 after_division=5 after_nothing=10 try_all=30
#include "case.h"
#include <setjmp.h>
#include <signal.h>

COUNTED void after_load(void) {}
COUNTED void after_division(void) {}
COUNTED void after_nothing(void) {}

void try_all(long way, const char *pointer);
ASM_TEXT(ASM_BEGIN(try_all) "push %rax; .cfi_adjust_cfa_offset 8; cmp $1, %rdi; jb 1f; je 2f\n"
    "mov %rsi, %rax; call after_nothing; jmp 3f\n"
    "1: movzbl (%rsi), %eax; call after_load; jmp 3f\n"
    "2: xor %edx, %edx; div %rsi; call after_division\n"
    "3: pop %rax; .cfi_adjust_cfa_offset -8; ret\n" ASM_END(try_all));

static sigjmp_buf back;

static void on_fault(int number) { siglongjmp(back, number); }

int main(void) {
    signal(SIGSEGV, on_fault);
    signal(SIGFPE, on_fault);
    for (volatile long i = 0; i < 30; i++) {
        if (sigsetjmp(back, 1) == 0) try_all(i % 3, i % 2 ? "" : NULL);
        else printf("%ld faulted\n", i);
    }
}
