/* Callers that neither align the stack nor save registers for a callee that has no need of it. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((noinline)) static int twice(int value) { return 2 * value; }
__attribute__((noinline)) static double half(double value) { return value / 2; }
int uncalled(int value) { return value << 1; }

__attribute__((noipa)) int after_twice(int value) { return twice(value) + 1; }
__attribute__((noipa)) double after_half(double value) { return half(value) + 1; }
__attribute__((noipa)) int around_twice(int a, int b, int c, double d) { return twice(a) + b + c + d; }

int run(const char *folder) {
    if (*folder) return chdir(folder);
    errno = 0;
    int first = after_twice(3), error = errno;
    double second = after_half(3);
    printf("%d %g %d %d\n", first, second, around_twice(1, 10, 15, 25), error);
    return 0;
}
