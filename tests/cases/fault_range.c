// A fault handler asks whether the program counter lies between a function's start and a label at its end, as .NET's does.
// calls: caught=1
#include "case.h"
#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>

#if defined(__x86_64__)
#define STORE "mov %rsi, (%rdi); add $8, %rdi; ret\n"
#define PC(context) (context).gregs[REG_RIP]
#elif defined(__aarch64__)
#define STORE "str x1, [x0]; ret\n"
#define PC(context) (context).pc
#else
#define STORE "sd a1, (a0); ret\n"
#define PC(context) (context).__gregs[0]
#endif

__attribute__((visibility("hidden"))) void store(long *, long), store_end(void);
ASM_TEXT(ASM_BEGIN(store) STORE ".globl store_end; .hidden store_end; store_end:\n" ASM_END(store) "nop; .p2align 4\n");

static sigjmp_buf out;
COUNTED void caught(void) { puts("caught"); }

static void on_fault(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    uintptr_t pc = PC(((ucontext_t *)context)->uc_mcontext);
    CHECK((uintptr_t)store <= pc && pc < (uintptr_t)store_end);
    siglongjmp(out, 1);
}

int main(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    if (sigsetjmp(out, 1)) caught();
    else store(NULL, 1);
}
