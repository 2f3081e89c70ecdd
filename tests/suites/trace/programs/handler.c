// A handler that is traced itself, calls traced code, overwrites vector registers, and leaves by longjmp.
#include "case.h"
#include "bolt_web_xray.h"
#include <setjmp.h>

#ifdef __AVX__
typedef double Vector __attribute__((vector_size(32)));
#else
typedef double Vector __attribute__((vector_size(16)));
#endif

COUNTED Vector add(Vector a, Vector b, double c, float d) { return a + b * c + d; }
COUNTED long double widen(long double x, double y) { return x * y; }
COUNTED long many(long a, long b, long c, long d, long e, long f, long g, long h) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h;
}

static int depth, events, should_leave;
static jmp_buf way_out;

static void handle(int32_t id, enum XRayEntryType kind) {
    char text[100];
    if (should_leave) should_leave = 0, longjmp(way_out, 1);
    CHECK(depth++ == 0);
    events++;
    Vector junk = add((Vector){id}, (Vector){kind}, 1.5, 2.5f);
    snprintf(text, sizeof text, "%g %Lg %ld", junk[0], widen(id, kind), many(8, 7, 6, 5, 4, 3, 2, id));
#if defined(__x86_64__)
    __asm__ volatile(".rept 8; fld1; .endr; .rept 8; fstp %st(0); .endr");
#endif
#ifdef __AVX__
    __builtin_ia32_vzeroall();
#endif
    depth--;
}

int main(void) {
    CHECK(__xray_set_handler(handle) && __xray_patch() == SUCCESS);
    should_leave = 1;
    if (!setjmp(way_out)) many(0, 0, 0, 0, 0, 0, 0, 0);
    CHECK(!should_leave);
    events = 0;
    Vector ones = (Vector){0} + 1, sum = add(ones, ones + 1, 3, 4);
    CHECK(sum[0] == 11 && sum[sizeof sum / sizeof sum[0] - 1] == 11);
    CHECK(many(1, 2, 3, 4, 5, 6, 7, 8) == 204);
    CHECK(events == 4);
    CHECK(widen(1.25L, 3) == 3.75L);
    __xray_unpatch();
}
