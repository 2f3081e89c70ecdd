#include <immintrin.h>

void observe(void *registers) {
    __asm__ volatile("vzeroall; fninit" ::: "xmm0", "xmm1", "memory");
}

int real_twice(int);
int my_twice(int value) { return observe(0), real_twice(value); }

__m256d real_square(__m256d);
__m256d my_square(__m256d value) {
    volatile __m256d kept = value;
    return observe(0), real_square(kept);
}

long double real_third(long double);
long double my_third(long double value) { return observe(0), real_third(value); }
