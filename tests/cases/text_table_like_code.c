// A table between two functions decodes as a function, and only its address is seen to be taken.
// arch: x86_64
// calls: table=16
#include "case.h"

const unsigned char *table(void);
ASM_TEXT(ASM_BEGIN(table) "lea 1f(%rip), %rax; ret\n" ASM_END(table) ".p2align 4\n1: .fill 8, 1, 0x3c; .fill 8, 1, 0xc3\n");

int main(void) {
    for (int i = 0; i < 16; i++) printf("%02x\n", table()[i]);
}
