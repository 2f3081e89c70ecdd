// A call jumps over a string to get its address; a pointer is taken to another that lies between functions.
// arch: x86_64
// calls: show=10
#include "case.h"

void greet(void), describe(void);
COUNTED void show(const char *text) { printf("%s %x\n", text, text[1]); }
ASM_TEXT(ASM_BEGIN(greet) "call 1f; .asciz \"PQRj\"; 1: pop %rdi; jmp show\n" ASM_END(greet)
    ASM_BEGIN(describe) "lea 2f(%rip), %rdi; jmp show\n" ASM_END(describe) "2: .ascii \"PQ\\xc3\\xa9 tail\"; .byte 0\n");

int main(void) {
    for (int i = 0; i < 5; i++) greet(), describe();
}
