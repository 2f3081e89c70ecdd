#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Its callers know nothing of it. */
#ifdef __clang__
#define OPAQUE __attribute__((weak))
#else
#define OPAQUE __attribute__((noipa))
#endif
/* Its callers know which registers it changes. */
#define KNOWN static __attribute__((noinline, noclone, used))

char greeting[] = "hello";
int verbosity = 3;
static volatile int one = 1, sink;
static jmp_buf escape;

OPAQUE int check(const char *key, int length) { return (int)strlen(key) == length; }
OPAQUE int check_last(const char *key) { return check(key, 3); }
OPAQUE int refuse_all(const char *key, int length) { return -length - (key != 0); }
OPAQUE long factorial(long n) { return n < 2 ? 1 : (sink = 0, n * factorial(n - 1) + sink); }
OPAQUE double scale(double value, int times, double offset) { return value * times + offset; }
OPAQUE double same(double value) { return value; }
OPAQUE const char *peek(const char *text) { return text; }
OPAQUE void nothing(void) {}
OPAQUE int leap(int depth) { return depth ? leap(depth - 1) + one : (longjmp(escape, 1), 0); }
OPAQUE int fail_with(int code) { return errno = code, -1; }
int (*volatile checker)(const char *, int) = check;

OPAQUE void gate(int is_open) {
    if (is_open) {
        puts("open");
        sink = 1;
    } else {
        puts("shut");
    }
}

KNOWN long weigh(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j + 11 * k + 12 * l;
}

struct large { long words[200]; };

KNOWN long total(struct large large, int count) {
    long sum = 0;
    while (count--) sum += large.words[count];
    return sum;
}

OPAQUE long add_up(int count, ...) {
    va_list list;
    long sum = 0;
    va_start(list, count);
    while (count--) sum += va_arg(list, long);
    va_end(list);
    return sum;
}

KNOWN int twice(int value) { return 2 * value; }
KNOWN double half(double value) { return value / 2; }
KNOWN void bump(int *counter) { ++*counter; }
KNOWN long relay(long value) { return sink = 0, value; }

/* Keeps many values across its calls, in whichever registers the callees leave alone. */
OPAQUE void juggle(long a, long b, long c, long d, double x, double y, double z, int *counter) {
    long sum = 0;
    for (int round = 0; round < 3 * one; round++) {
        sum += twice(round) + a * b + c;
        x += half(y) + z;
        bump(counter);
        bump(counter);
        a ^= d, b += c, c -= d, d += sum, y *= z, z += x;
    }
    printf("%ld %ld %ld %ld %ld %g %g %g %d\n", sum, a, b, c, d, x, y, z, *counter);
}

static int negate(int value) { return -value; }
#ifdef __GLIBC__
static void *pick(void) { return negate; }
static int chosen(int) __attribute__((ifunc("pick")));
#else
#define chosen negate
#endif

static void *chatter(void *text) {
    for (int round = 0; round < 200; round++) check(text, round);
    return 0;
}

static void show_strings(void) {
    char *pages = mmap(0, 2 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *edge = pages + (1 << 16);
    mprotect(edge, 1 << 16, PROT_NONE);
    memset(pages, 'x', 1 << 16);
    errno = 77;
    const char *texts[] = {"a\n\"b\"\\\033[2J\377", 0, (char *)0x10, edge - 3, pages};
    for (int index = 0; index < 5; index++) peek(texts[index]);
    printf("%d\n", errno);
}

int run(const char *scene) {
#define SCENE(name) if (!strcmp(scene, name))
    SCENE("checks") {
        int direct = check("key", 3), tail = check_last("long"), pointed = checker("", 1);
        printf("%d %d %d %d\n", direct, tail, pointed, checker == check);
        nothing();
    }
    SCENE("gates") gate(1), gate(0), puts(greeting);
    SCENE("numbers") printf("%ld %g\n", factorial(3), scale(1.5, -2, 0.25));
    SCENE("doubles") {
        for (double value; scanf("%lf", &value) == 1;) printf("same(%.15g)\n", same(value));
    }
    SCENE("strings") show_strings();
    SCENE("leaps") {
        for (volatile int round = 0; round < 2; round++) {
            if (!setjmp(escape)) leap(1);
        }
        puts("landed");
    }
    SCENE("threads") {
        pthread_t threads[4];
        char *texts[] = {"aaaaaaaaaaaaaaaa", "bbbbbbbbbbbbbbbb", "cccccccccccccccc", "dddddddddddddddd"};
        for (int index = 0; index < 4; index++) pthread_create(&threads[index], 0, chatter, texts[index]);
        for (int index = 0; index < 4; index++) pthread_join(threads[index], 0);
    }
    SCENE("stack") {
        struct large large;
        long n = one;
        for (int index = 0; index < 200; index++) large.words[index] = index * n;
        printf("%ld ", weigh(n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7, n + 8, n + 9, n + 10, n + 11));
        printf("%ld ", total(large, 200 * one));
        printf("%ld\n", add_up(14, n, n, n, n, n, n, n, n, n, n, n, n, n, 100 * n));
    }
    SCENE("registers") {
        int counter = 0;
        juggle(1, 2, 3, 4, 0.5, 1.5, 2.5, &counter);
    }
    SCENE("relay") printf("%ld\n", relay(5 * one));
    SCENE("errors") {
        for (int round = 0; round < 3; round++) {
            int result = fail_with(round);
            printf("%d/%d ", result, errno);
        }
    }
    SCENE("choices") printf("%d\n", chosen(one));
    SCENE("imports") {
        int (*volatile pointed)(const char *, int) = access;
        int direct = access("/", F_OK);
        printf("%d %d\n", direct, pointed("/no/such/file", F_OK));
    }
    return 0;
}
