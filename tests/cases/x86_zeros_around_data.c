// A constant that reads as `push; ret` lies between routines with no unwind tables, aligned with zeros or no-ops.
// arch: x86_64
// calls: main=1
#include "case.h"

const long *constant(void), *other(void);
long one(void);
ASM_TEXT(".p2align 4; constant: lea 1f(%rip), %rax; ret; .balign 16, 0; 1: .quad 50000, 0;"
    "other: lea 2f(%rip), %rax; ret; .p2align 4; 2: .quad 50000, 0; one: mov $1, %eax; ret\n");

int main(void) { printf("%ld %ld %ld\n", *OPAQUE(constant()), *OPAQUE(other()), one()); }
