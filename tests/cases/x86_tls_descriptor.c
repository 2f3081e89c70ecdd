// Code keeps values in scratch registers across a call to a TLS descriptor.
// arch: x86_64
// dynamic-only
// library
// flags: -mtls-dialect=gnu2
// calls: mix=20
#include "case.h"

long mix(long a, long b, long c, long d, long e, long f);

#ifdef LIBRARY
__thread long first = 3, second = 5;
COUNTED long mix(long a, long b, long c, long d, long e, long f) {
    long g = OPAQUE(a * b), h = OPAQUE(c * d), i = OPAQUE(e * f);
    if (OPAQUE(first += a) & 1) second ^= OPAQUE(g);
    return OPAQUE(a) + OPAQUE(b) + OPAQUE(c) + OPAQUE(d) + OPAQUE(e) + OPAQUE(f) + g * h - i + second;
}
#else
int main(void) {
    for (long i = 0; i < 20; i++) printf("%ld\n", mix(i, i + 1, 2, 3, i * i, 7));
}
#endif
