// One case of a switch is another switch, whose table's address comes from the stack on that way in. That looks like an
// impossible case, but it is taken, with values in temporaries.
// arch: aarch64
// calls: nested=8
#include "case.h"

asm(".text; .globl nested; .type nested,%function; nested: .cfi_startproc;"
    "sub sp, sp, 16; .cfi_def_cfa_offset 16; mov x9, 1000; mov x10, 2000;"
    "adrp x4, .Linner; add x4, x4, :lo12:.Linner; str x4, [sp]; cmp x0, 2; b.hi 3f;"
    "ldr x4, [sp]; adrp x2, .Louter; add x2, x2, :lo12:.Louter; ldrsw x3, [x2, x0, lsl 2]; add x3, x3, x2; br x3;"
    "1: mov x0, 1; b 7f;"
    "2: mov x0, 2; b 7f;"
    "3: nop;"
    "4: ldrsw x3, [x4, x1, lsl 2]; add x3, x3, x4; br x3;"
    "5: add x0, x9, x10; b 7f;"
    "6: sub x0, x10, x9;"
    "7: add sp, sp, 16; .cfi_def_cfa_offset 0; ret; .cfi_endproc; .size nested,.-nested;"
    ".pushsection .rodata; .p2align 2; .Louter: .long 4b-.Louter, 1b-.Louter, 2b-.Louter;"
    ".Linner: .long 5b-.Linner, 6b-.Linner; .popsection");

long nested(long, long);

int main(void) {
    static const long expected[] = {3000, 1000, 1, 1, 2, 2, 3000, 1000};
    for (int i = 0; i < 8; i++) CHECK(nested(i / 2, i % 2) == expected[i]);
    puts("ok");
}
