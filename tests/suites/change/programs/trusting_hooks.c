#include <stdio.h>
#include <unistd.h>

int printing_twice(int value) {
    fprintf(stderr, "%d %d %d %g\n", 1, 2, 3, 4.5);
    return 2 * value;
}

/* On x86-64 this changes no more registers than the old function, but stores a vector on the stack. */
double spilling_half(double value) {
    volatile double __attribute__((vector_size(16))) pair = {value, value};
    return pair[0] / 2;
}

void fail(void) { (void)!chdir("/no/such/folder"); }
