// A library points %gs at its own memory, as the output of wasm2c does, and calls back. Prints how often `hit` ran.
#include "case.h"
#include <asm/prctl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

void enter(void);
int load(void (*call_back)(void));

#ifdef LIBRARY
static int memory[1] = {7};

void enter(void) { syscall(SYS_arch_prctl, ARCH_SET_GS, memory); }

int load(void (*call_back)(void)) {
    int value;
    call_back();
    __asm__ volatile("mov %%gs:0, %0" : "=r"(value));
    return value;
}
#else
enum { CALLS = 300000 };

COUNTED long hit(long x) { return x + 1; }

static void hits(void) {
    for (long calls = 0; calls < CALLS;) calls = hit(calls);
}

static void *use_library(void *is_new) {
    if (is_new) enter();
    CHECK(load(hits) == 7);
    return NULL;
}

// With an argument another thread sets %gs while the first counts. Else the first does, and the other inherits it.
int main(int count, char **) {
    pthread_t thread;
    if (count == 1) use_library("");
    else hits();
    CHECK(pthread_create(&thread, NULL, use_library, count == 1 ? NULL : "") == 0);
    hits();
    pthread_join(thread, NULL);
    printf("%d\n", 3 * CALLS);
}
#endif
