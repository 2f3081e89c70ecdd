// An interpreter with a computed jump is resumed at a label that another function knows, as LuaJIT's is after an error.
// arch: x86_64
// calls: step=1000
#include "case.h"
#include <signal.h>
#include <ucontext.h>

long interpret(long);
extern char recover[] __attribute__((visibility("hidden")));
COUNTED long step(long x) { return x + 3; }
ASM_TEXT(ASM_BEGIN(interpret) "push %rbx; .cfi_adjust_cfa_offset 8; mov %rdi, %rbx; xor %eax, %eax; mov (%rax), %edx; jmp 1f\n"
    ".globl recover; .hidden recover; recover: mov $0, %eax\n"
    "1: mov %rax, %rdi; call step; lea 1b(%rip), %rcx; lea 2f(%rip), %rsi; dec %rbx; cmovz %rsi, %rcx; jmp *%rcx\n"
    "2: pop %rbx; .cfi_adjust_cfa_offset -8; ret\n" ASM_END(interpret));

static void resume(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] = (greg_t)recover;
}

int main(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = resume, .sa_flags = SA_SIGINFO}, NULL);
    printf("%ld\n", interpret(1000));
}
