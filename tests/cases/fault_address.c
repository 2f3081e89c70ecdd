// A handler knows the instruction that may fault by its address, and resumes at another.
// arch: x86_64
// calls: fetched=20
#include "case.h"
#include <signal.h>
#include <ucontext.h>

long safe_fetch(const long *address, long otherwise);
extern const char fetch_load[], fetch_done[];
COUNTED long fetched(long x) { return x + 1; }
ASM_TEXT(ASM_BEGIN(safe_fetch)
    "mov %rsi, %rax; .globl fetch_load; fetch_load: mov (%rdi), %rax; .globl fetch_done; fetch_done: ret\n"
    ASM_END(safe_fetch));

static void recover(int number, siginfo_t *info, void *context) {
    greg_t *pc = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    (void)number, (void)info;
    CHECK(*pc == (greg_t)fetch_load);
    *pc = (greg_t)fetch_done;
}

int main(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = recover, .sa_flags = SA_SIGINFO}, NULL);
    for (long i = 0; i < 20; i++) printf("%ld\n", fetched(safe_fetch(i & 1 ? &i : NULL, -7)));
}
