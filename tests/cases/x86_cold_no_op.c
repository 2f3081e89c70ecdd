// gcc starts a .cold fragment with a no-op if a landing pad would come first, and describes the frame only after that.
// arch: x86_64
// calls: choose=40
#include "case.h"

long choose(long x);

// Taken for a function, the fragment would need an entry jump. The table and the filler leave no room for one.
ASM_TEXT(ASM_BEGIN(choose)
    "push %rbx; .cfi_def_cfa_offset 16; mov %edi, %ebx; and $1, %ebx\n"
    "lea .Ltable(%rip), %rdx; movslq (%rdx,%rbx,4), %rax; add %rdx, %rax; jmp *%rax\n"
    ".Leven: .rept 50; add $3, %rdi; .endr\n"
    ".Lback: mov %rdi, %rax; pop %rbx; .cfi_def_cfa_offset 8; ret\n" ASM_END(choose)
    ".cfi_startproc; nop; .cfi_def_cfa_offset 16\n"
    ".Lodd: .rept 50; add $5, %rdi; .endr; jmp .Lback; .cfi_endproc\n"
    ".section .rodata; .p2align 2; .Ltable: .long .Leven - .Ltable, .Lodd - .Ltable\n");

int main(void) {
    for (long x = 0; x < 40; x++) printf("%ld\n", choose(x));
}
