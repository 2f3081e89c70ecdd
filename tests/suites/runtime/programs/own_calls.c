// A library that calls its own export through the PLT. With PROGRAM it is the program, and with STAND_IN a library that
// replaces the export.
#include <stdio.h>

long step(long x), run(long times);

#if defined PROGRAM
int main(void) { printf("%ld\n", run(100)); }
#elif defined STAND_IN
long step(long x) { return x + 1000; }
#else
long step(long x) { return x + 1; }
__attribute__((noipa)) static long jump_to_step(long x) { return step(x + 1); }

long run(long times) {
    long total = 0;
    while (times--) total = jump_to_step(step(total));
    return total;
}
#endif
