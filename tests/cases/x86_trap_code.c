// A trap is followed by a byte that its handler reads and steps over, as in SBCL. With the byte after it, that one would
// pass for an instruction.
// arch: x86_64
// calls: after=4
#include "case.h"
#include <signal.h>
#include <ucontext.h>

void breaks(void), faults(void), pauses(void);
ASM_TEXT(ASM_BEGIN(pauses) "int3; .byte 0x90; ret\n" ASM_END(pauses));
ASM_TEXT(ASM_BEGIN(breaks) "int3; .byte 9; ret\n" ASM_END(breaks) "\n.p2align 4; faults: ud2; .byte 0x11; ret; .p2align 4\n");

static volatile int code;
COUNTED void after(void) { printf("%d\n", code); }

static void read_code(int number, siginfo_t *info, void *context) {
    (void)info;
    unsigned char **next = (unsigned char **)&((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    if (number == SIGILL) *next += 2;
    code = *(*next)++;
}

int main(void) {
    struct sigaction action = {.sa_sigaction = read_code, .sa_flags = SA_SIGINFO};
    sigaction(SIGILL, &action, NULL);
    sigaction(SIGTRAP, &action, NULL);
    after();
    breaks(), after();
    faults(), after();
    pauses(), after();
}
