// A function whose copy is longer than the 1 MB that `jal` reaches, called through a pointer.
// arch: riscv64
// dynamic-only
// calls: lengthy=2
#include "case.h"

long lengthy(long x);

ASM_TEXT(ASM_BEGIN(lengthy) "mv a1, a0; li a2, 2\n"
    "2:\n.rept 20000\nlw a3, 0(sp); bnez a1, 1f; addi a0, a0, 1; 1:\n.endr\n"
    "addi a2, a2, -1; bnez a2, 2b; ret\n" ASM_END(lengthy));

int main(void) {
    long (*volatile pointer)(long) = lengthy;
    for (long i = 0; i < 2; i++) printf("%ld\n", pointer(i));
}
