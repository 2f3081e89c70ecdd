// r11 outlives calls of functions that call through the PLT: one saves it, one has another function set it afterwards,
// and one makes that call only to die.
// arch: x86_64
// calls: keeper=20 saves=20 sets_later=20 may_die=20
#include "case.h"

long keeper(long x);
#define PUSH(reg) "push %" #reg "; .cfi_adjust_cfa_offset 8\n"
#define POP(reg) "pop %" #reg "; .cfi_adjust_cfa_offset -8\n"
#define BRANCH "test $1, %bl; jz 1f; add $3, %rbx; 1:\n"
ASM_TEXT(ASM_BEGIN(saves) PUSH(r11) "mov %rbx, %rdi; call labs@PLT\n" POP(r11) BRANCH "ret\n" ASM_END(saves)
    ASM_BEGIN(sets) "lea 7(%rbx), %r11\n" BRANCH "ret\n" ASM_END(sets)
    ASM_BEGIN(sets_later) PUSH(rax) "mov %rbx, %rdi; call labs@PLT; call sets\n" POP(rax) BRANCH "ret\n" ASM_END(sets_later)
    ASM_BEGIN(may_die) "test %rbx, %rbx; jns 2f; call quick_exit@PLT; 2:\n" BRANCH "ret\n" ASM_END(may_die)
    ASM_BEGIN(keeper) PUSH(rbx) "mov %rdi, %rbx; lea 100(%rdi), %r11\n"
    "call saves; add %r11, %rbx; call sets_later; add %r11, %rbx; call may_die; lea (%r11,%rbx,2), %rax\n"
    POP(rbx) "ret\n" ASM_END(keeper));

int main(void) {
    for (long i = 0; i < 20; i++) printf("%ld\n", keeper(i));
}
