// A row of assembly routines that call nothing and have no unwind tables, after a function that has. Only a table of
// pointers leads to them, as in a codec. Two more rows, one aligned and one packed, are there to be copied.
// calls: first=3 last=3
// not: fixed static
#include "case.h"

#if defined(__x86_64__)
#define BODY "mov %rdi, %rax; .rept 20; add $3, %rax; .endr; ret\n"
#elif defined(__aarch64__)
#define BODY ".rept 20; add x0, x0, 3; .endr; ret\n"
#else
#define BODY ".rept 20; addi a0, a0, 3; .endr; ret\n"
#endif
#define LIST(words) ".pushsection .data; .quad " words "; .popsection\n"
#define ROUTINE ".p2align 4; 1:\n" BODY LIST("1b")
#define TEMPLATE "1:\n" BODY "2:" LIST("1b, 2b")
#define START(name) ".pushsection .data; .p2align 3; .globl " #name "; " #name ": .popsection\n"

ASM_TEXT(ASM_BEGIN(before_routines) "ret\n" ASM_END(before_routines) START(routines)
    ".p2align 4; first:" ROUTINE ".rept 8\n" ROUTINE ".endr; .p2align 4; last:" ROUTINE
    ASM_BEGIN(before_templates) "ret\n" ASM_END(before_templates) START(templates)
    ".rept 10\n.p2align 5\n" TEMPLATE ".endr; .p2align 5\n" ASM_BEGIN(between_templates) "ret\n" ASM_END(between_templates)
    ".rept 10\n" TEMPLATE ".endr; .p2align 5\n" ASM_BEGIN(after_templates) "ret\n" ASM_END(after_templates));

extern long (*routines[10])(long);
extern const unsigned char *templates[20][2];

int main(void) {
    for (long i = 0; i < 30; i++) printf("%ld\n", routines[i % 10](i));
    for (int i = 0; i < 20; i++)
        for (const unsigned char *byte = templates[i][0]; byte < templates[i][1]; byte++) printf("%02x", *byte);
}
