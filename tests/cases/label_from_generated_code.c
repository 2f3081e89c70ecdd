// An interpreter jumps to generated code, which ends by jumping to one of its labels, as with PHP's JIT.
// calls: run=2 finish=1
#include "case.h"
#include <string.h>
#include <sys/mman.h>

// The label gets out by a table, or with COMPUTED by an instruction, or with DIFFERENCES as a distance from another.
// Its handler calls a function, or with BARE does not, or with SHORT is a mere return. With an argument, the program
// generates no code.
void *volatile handlers[2], *volatile next;
volatile long steps, limit = 1000;
volatile int zero;

COUNTED void work(void) { next = handlers[++steps == limit]; }
COUNTED void finish(void) { steps++; }

COUNTED void run(void *start) {
    if (!start) {
#if defined DIFFERENCES
        static const int distances[] = {&&step - &&halt, 0};
        for (int i = 0; i < 2; i++) handlers[i] = &&halt + distances[i + zero];
#elif defined COMPUTED
        handlers[0] = &&step, handlers[1] = &&halt;
#else
        static void *const labels[] = {&&step, &&halt};
        for (int i = 0; i < 2; i++) handlers[i] = labels[i + zero];
#endif
        return;
    }
#ifdef DIFFERENCES
    goto *(&&halt + OPAQUE((char *)start - (char *)&&halt));
#else
    goto *start;
#endif
step:
    __asm__ volatile("in_step:");
#if defined BARE || defined SHORT
    next = handlers[++steps == limit];
#else
    work();
#endif
    goto *next;
halt:
#ifndef SHORT
    finish();
#endif
    __asm__ volatile("");
}

int main(int count, char **arguments) {
    (void)arguments;
#if defined __x86_64__
    static const unsigned char jump[] = {0xff, 0x25, 10, 0, 0, 0}; // jmp *10(%rip)
#elif defined __aarch64__
    static const uint32_t jump[] = {0x58000090, 0xd61f0200}; // ldr x16, .+16; br x16
#else
    static const uint32_t jump[] = {0x317, 0x01033303, 0x30067}; // auipc t1, 0; ld t1, 16(t1); jr t1
#endif
    char *code = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    run(NULL);
    void *label = handlers[0];
    memcpy(code, jump, sizeof jump), memcpy(code + 16, &label, sizeof label);
    __builtin___clear_cache(code, code + 24);
    CHECK(mprotect(code, 4096, PROT_READ | PROT_EXEC) == 0);
    run(count > 1 ? label : code);
    printf("%ld\n", steps);
}
