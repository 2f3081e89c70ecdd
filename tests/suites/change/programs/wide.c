/* Holds AVX and x87 values across calls, and gets both as results. */
#include <immintrin.h>
#include <stdio.h>

#define KNOWN static __attribute__((noinline, noclone))

static volatile int one = 1;

KNOWN int twice(int value) { return 2 * value; }
KNOWN __m256d square(__m256d value) { return value * value; }
KNOWN long double third(long double value) { return value / 3; }

__attribute__((noipa)) void blend(double first) {
    __m256d sum = {first, 2, 3, 4}, step = {5, 6, 7, first};
    long double rest = first;
    for (int round = 0; round < 3 * one; round++) {
        sum += step * (double)twice(round);
        step = square(step) - sum;
        rest += third(rest) * rest;
    }
    printf("%g %g %g %g %Lg\n", sum[0], sum[3], step[1], step[2], rest);
}

int run(const char *scene) {
    blend(one + *scene);
    return 0;
}
