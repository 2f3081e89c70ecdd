// Without optimisation, compilers read jump tables in other ways.
// flags: -O0
// calls: pick=90 odd=10
#include "case.h"

COUNTED unsigned odd(unsigned x) { return x * 7; }

COUNTED unsigned pick(unsigned op, unsigned x) {
    static void *const labels[] = {&&plain, &&doubled};
    switch (op) {
    case 0: x += 3;
    case 1: x ^= 9; break;
    case 2: x = odd(x); break;
    case 3: x -= 5;
    case 4: x *= 3; break;
    case 5: x = ~x; break;
    case 6: x >>= 1; break;
    case 7: x += x >> 3; break;
    }
    goto *labels[x & 1];
doubled: x *= 2;
plain: return x + 1;
}

int main(void) {
    unsigned x = 1;
    for (unsigned i = 0; i < 90; i++) printf("%u\n", x = pick(i % 9, x));
}
