// A signal handler steps over a trap, so the code after it runs although nothing branches there.
// arch: x86_64
// calls: skipper=10 after=10
#include "case.h"
#include <signal.h>
#include <ucontext.h>

// It is too long to be taken for a stub whose traps are followed by data.
long skipper(long);
COUNTED long after(long x) { return x * 3; }
ASM_TEXT(ASM_BEGIN(skipper) ".rept 32; add $1, %rdi; .endr; ud2; add $2, %rdi; int3; add $4, %rdi; jmp after\n" ASM_END(skipper));

static void step(int number, siginfo_t *info, void *context) {
    (void)info;
    if (number == SIGILL) ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += 2;
}

int main(void) {
    struct sigaction action = {.sa_sigaction = step, .sa_flags = SA_SIGINFO};
    sigaction(SIGILL, &action, NULL);
    sigaction(SIGTRAP, &action, NULL);
    for (long i = 0; i < 10; i++) printf("%ld\n", skipper(i));
}
