// Flags stay live across a jump through a table: for an instruction after the load, and for the cases.
// arch: x86_64
// calls: reads_between=6 reads_in_cases=6
#include "case.h"

#define SWITCH(name, before_jump, in_case) \
    ".globl " #name "; .type " #name ",@function;" #name ": .cfi_startproc;" \
    "cmp $2, %edi; ja 4f; mov %edi, %edi; lea 5f(%rip), %rdx; xor %ecx, %ecx; test %esi, %esi;" \
    "movslq (%rdx,%rdi,4), %rax;" before_jump "; jmp *%rax;" \
    "1:" in_case "; lea 10(%rcx), %eax; ret; 2:" in_case "; lea 20(%rcx), %eax; ret; 3:" in_case "; lea 30(%rcx), %eax; ret;" \
    "4: xor %eax, %eax; ret; .cfi_endproc; .size " #name ",.-" #name ";" \
    ".pushsection .rodata; .p2align 2; 5: .long 1b-5b, 2b-5b, 3b-5b; .popsection;"

asm(".text;" SWITCH(reads_between, "sete %cl; add %rdx, %rax", "") SWITCH(reads_in_cases, "lea (%rdx,%rax), %rax", "sete %cl"));

int reads_between(unsigned, int), reads_in_cases(unsigned, int);

int main(void) {
    for (int i = 0; i < 6; i++) {
        int expected = 10 + i / 2 * 10 + (i % 2 == 0);
        CHECK(reads_between(i / 2, i % 2) == expected && reads_in_cases(i / 2, i % 2) == expected);
    }
    puts("ok");
}
