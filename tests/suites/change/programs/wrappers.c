/* Each of these calls into the C library, and so overwrites every register that a callee may. */
#include <stdio.h>
#include <stdlib.h>

#include "bolt_web_registers.h"

extern int verbosity;
long factorial(long);

static const char *const words[] = {"no", "yes"};
static int calls;
static int step = 1;
static char scratch[1 << 16];
static int ready;

static void finish(void) { __atomic_fetch_add(&calls, 100, __ATOMIC_SEQ_CST); }
__attribute__((constructor(200))) static void second(void) { ready = 10 * ready + 2, atexit(finish); }
__attribute__((constructor(101))) static void first(void) { ready = step++; }
__attribute__((destructor)) static void last(void) { fprintf(stderr, "%d calls\n", calls); }

static void disturb(void) {
    snprintf(scratch, sizeof scratch, "%d %f %s", ++calls, calls / 7.0, words[calls & 1]);
}

int real_check(const char *, int);
int my_check(const char *key, int length) {
    int result = real_check(key, length);
    disturb();
    fprintf(stderr, "%s: %s %d %d %ld\n", key, words[result], ready, verbosity, factorial(4));
    return !result;
}

int real_twice(int);
int my_twice(int value) { return disturb(), real_twice(value); }

double real_half(double);
double my_half(double value) {
    double result = real_half(value);
    return disturb(), result;
}

void real_bump(int *);
void my_bump(int *counter) { real_bump(counter), disturb(); }

long real_relay(long);
long my_relay(long value) { return real_relay(value) + 1; }

long real_weigh(long, long, long, long, long, long, long, long, long, long, long, long);
long my_weigh(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l) {
    return disturb(), real_weigh(a, b, c, d, e, f, g, h, i, j, k, l);
}

struct large { long words[200]; };
long real_total(struct large, int);
long my_total(struct large large, int count) { return disturb(), real_total(large, count); }

void observe(struct bolt_web_registers *registers) {
    (void)registers;
    disturb();
    fclose(fopen("/dev/null", "r"));
    (void)!fopen("/no/such/file", "r");
}

/* Uses no vector register, so that only the others are saved. */
void tick(struct bolt_web_registers *registers) {
    calls += registers->address != 0;
}
