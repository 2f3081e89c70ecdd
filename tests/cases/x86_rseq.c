// The kernel restarts a critical section that it knows by its addresses when a signal arrives.
// arch: x86_64
// not: musl-static
// calls: restarted=5
#include "case.h"
#include <signal.h>
#include <sys/rseq.h>
#include <sys/time.h>

// Spins inside the section until it is aborted.
void spin_until_aborted(struct rseq *area);
COUNTED void restarted(void) { puts("aborted"); }
ASM_TEXT(ASM_BEGIN(spin_until_aborted) "lea .Lsection(%rip), %rax; mov %rax, 8(%rdi)\n"
    ".Lstart: cmp %rax, 8(%rdi); je .Lstart; .Lend: jmp restarted\n"
    ".byte 0x0f, 0xb9, 0x3d; .long 0x53053053\n.Labort: jmp restarted\n" ASM_END(spin_until_aborted));
__asm__(".pushsection .data\n.p2align 5\n.Lsection: .long 0, 0; .quad .Lstart, .Lend - .Lstart, .Labort\n.popsection\n");

static void ignore(int number) { (void)number; }

int main(void) {
    signal(SIGALRM, ignore);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    for (int i = 0; i < 5; i++) {
        if (__rseq_size) spin_until_aborted((struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset));
        else restarted();
    }
}
