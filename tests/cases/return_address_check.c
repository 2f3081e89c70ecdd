// As with speculative load hardening, a function with a computed jump compares a return address with the one it expects.
// arch: x86_64
// calls: callee=6
#include "case.h"

long checked(long skip);
COUNTED long callee(void) { return 1; }
ASM_TEXT(ASM_BEGIN(checked) "push %rdi; .cfi_adjust_cfa_offset 8; call callee\n"
    "1: mov -8(%rsp), %rcx; lea 1b(%rip), %rdx; sub %rdx, %rcx; pop %rdi; .cfi_adjust_cfa_offset -8\n"
    "lea 2f(%rip), %rdx; lea (%rdx,%rdi,4), %rdx; jmp *%rdx; 2: add $1, %rax; add %rcx, %rax; ret\n" ASM_END(checked));

int main(void) {
    for (long i = 0; i < 6; i++) printf("%ld\n", checked(i & 1));
}
