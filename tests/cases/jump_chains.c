// Long chains of blocks that only jump, as Clang makes of empty macros without optimisation, and a long run of no-ops.
// flags: -O0
// calls: quiet=6 joined=6
#include "case.h"

#define TEN(x) x x x x x x x x x x
#define LOG do {} while (0);

COUNTED int quiet(int x) {
    TEN(TEN(TEN(LOG)))
    __asm__ volatile(".rept 1000; nop; .endr");
    return x + 1;
}

// Branches join the chain all along it. Another chain closes in a circle.
long joined(long x);

#if defined(__x86_64__)
#define IF_ZERO "test %rdi, %rdi; jz "
#define IF_NEGATIVE "test %rdi, %rdi; js "
#define JUMP "jmp "
#define RETURN "lea 3(%rdi), %rax; ret\n"
#elif defined(__aarch64__)
#define IF_ZERO "cbz x0, "
#define IF_NEGATIVE "tbnz x0, 63, "
#define JUMP "b "
#define RETURN "add x0, x0, 3; ret\n"
#else
#define IF_ZERO "beqz a0, "
#define IF_NEGATIVE "bltz a0, "
#define JUMP "j "
#define RETURN "addi a0, a0, 3; ret\n"
#endif
ASM_TEXT(ASM_BEGIN(joined)
         IF_NEGATIVE "4f\n"
         ".rept 700\n" IF_ZERO "1f;" JUMP "2f; 1:" JUMP "1f; 2:\n.endr\n"
         "1:\n.rept 700\n" JUMP "3f; 3:\n.endr\n" RETURN
         "4:\n.rept 100\n" JUMP "3f; 3:\n.endr\n" JUMP "4b\n"
         ASM_END(joined));

int main(void) {
    for (int x = 0; x < 6; x++) printf("%d %ld\n", quiet(x), joined(x));
}
