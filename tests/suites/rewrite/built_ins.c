// Holds what looks like V8's built-in functions: a blob of code that calls itself, and its index. Prints the blob's
// checksum. The index has WORDS words to a record, and with SHUFFLED it lists the first functions last.
// With BROKEN they do not tile the blob.
#include "case.h"

#define TEXT(value) #value
#define EXPANDED(value) TEXT(value)
#define INDEX(subsection) ".pushsection .rodata.index, " #subsection ", \"a\"; .long 1b - blob, 2b - 1b;" \
    ".fill " EXPANDED(WORDS) " - 2, 4, 7; .popsection\n"
#define BUILT_INS(count, subsection) ".rept " #count "\n1: call last; .fill number % 90, 1, 0x90; ret;" \
    "2: int3; .balign 64, 0xcc; number = number + 7\n" INDEX(subsection) ".endr\n"

__asm__(".pushsection .rodata.index, 0, \"a\"; .balign 4; .quad -1; .popsection\n"
        ".text; number = 0; .balign 64, 0xcc; blob:\n"
#ifdef SHUFFLED
        BUILT_INS(300, 2)
#else
        BUILT_INS(300, 0)
#endif
        BUILT_INS(800, 1)
#ifdef BROKEN
        ".fill 64, 1, 0xcc\n"
#endif
        BUILT_INS(100, 1) "last: 1: ret; 2: int3; .balign 64, 0xcc\n" INDEX(1) "blob_end:");

extern const unsigned char blob[] __attribute__((visibility("hidden"))), blob_end[] __attribute__((visibility("hidden")));

COUNTED unsigned mix(unsigned sum, unsigned byte) { return sum * 31 + byte; }

int main(void) {
    unsigned sum = 0;
    for (const unsigned char *byte = blob; byte < blob_end; byte++) sum = mix(sum, *byte);
    ((void (*)(void))blob)();
    printf("InterpreterEntryTrampoline %u\n", sum);
}
