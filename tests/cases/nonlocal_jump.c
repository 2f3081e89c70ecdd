// __builtin_longjmp jumps to a label in another function, which nothing else reaches.
// arch: x86_64
// calls: leap=30 landed=30 guard=30?
#include "case.h"

static void *buffer[5];
COUNTED void leap(void) { __builtin_longjmp(buffer, 1); }
COUNTED int landed(int x) { return x * 2; }

COUNTED int guard(volatile int x) {
    if (__builtin_setjmp(buffer)) return landed(x) + 1;
    leap();
    return -1;
}

int main(void) {
    for (int i = 0; i < 30; i++) printf("%d\n", guard(i));
}
