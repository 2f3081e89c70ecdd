// Calls each of 301 functions, one of them in libc, three times from each of up to ten indirect sites.
#include "case.h"

#define TEN(F, n) F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7) F(n##8) F(n##9)
#define HUNDRED(F, n) TEN(F, n##0) TEN(F, n##1) TEN(F, n##2) TEN(F, n##3) TEN(F, n##4) \
    TEN(F, n##5) TEN(F, n##6) TEN(F, n##7) TEN(F, n##8) TEN(F, n##9)
#define ALL(F) HUNDRED(F, 1) HUNDRED(F, 2) HUNDRED(F, 3)
#define DEFINE(n) COUNTED int target##n(int x) { return x + n; }
#define NAME(n) target##n,

ALL(DEFINE)
static int (*targets[])(int) = {ALL(NAME) abs};

#define SITE(n) \
    if (n - 10 < sites) \
        for (int i = 0; i < 3 * 301; i++) { \
            sum = OPAQUE(targets[i % 301])(sum) % 1000; \
            __asm__ volatile("/* site " #n " */"); \
        }

int main(int argc, char **argv) {
    int sum = argc, sites = atoi(argv[1]);
    TEN(SITE, 1)
    printf("%d\n", sum);
}
