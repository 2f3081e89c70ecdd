// An interpreter makes generated code by copying its own handlers from between their labels, as Gforth does.
// arch: x86_64
// calls: interpret=2
#include "case.h"
#include <string.h>
#include <sys/mman.h>

long interpret(const void *const *program);
extern const char *const labels[];
enum { ADD, TRIPLE, DISPATCH, HALT };
ASM_TEXT(ASM_BEGIN(interpret) "xor %eax, %eax; jmp 3f\n"
    "1: add $12345, %rax\n"
    "2: imul $3, %rax, %rax; inc %rax\n"
    "3: mov (%rdi), %rcx; add $8, %rdi; jmp *%rcx\n"
    "4: ret\n" ASM_END(interpret)
    ".data; .p2align 3; .globl labels; labels: .quad 1b, 2b, 3b, 4b\n");

int main(void) {
    char *code = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *end = code;
    static const int source[] = {ADD, ADD, TRIPLE, ADD, TRIPLE, DISPATCH};
    for (int i = 0; i < 6; i++) end = mempcpy(end, labels[source[i]], labels[source[i] + 1] - labels[source[i]]);
    CHECK(mprotect(code, 4096, PROT_READ | PROT_EXEC) == 0);
    printf("%ld\n", interpret((const void *[]){labels[ADD], labels[HALT]}));
    printf("%ld\n", interpret((const void *[]){code, labels[TRIPLE], code, labels[HALT]}));
}
