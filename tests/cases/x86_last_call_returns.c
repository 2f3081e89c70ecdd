// A function ends with a call that does return, and runs through its padding into the next one. Short functions around
// it want that padding for their entry jumps.
// arch: x86_64
// calls: doubles=20 adds=10
#include "case.h"

#define FUNCTION(name, body) \
    ".globl " #name "; .type " #name ",@function;" #name ": .cfi_startproc;" body "; .cfi_endproc; .size " #name ",.-" #name ";"

asm(".text; .rept 4096; int3; .endr; .p2align 4;"
    FUNCTION(doubles, "add %edi, %edi; mov %edi, %eax; .rept 11; nop; .endr; ret")
    FUNCTION(runs_on, "call doubles") ".p2align 4;"
    FUNCTION(adds, "lea 0x1000(%rdi), %eax; ret")
    FUNCTION(is_short, "mov %edi, %eax; ret")
    FUNCTION(follows, "lea 0x2000(%rdi), %eax; ret"));

int doubles(int), runs_on(int), is_short(int), follows(int);

int main(void) {
    for (int i = 0; i < 10; i++) CHECK(runs_on(i) == 2 * i + 0x1000 && doubles(i) == 2 * i && is_short(i) + follows(0) == i + 0x2000);
    puts("ok");
}
