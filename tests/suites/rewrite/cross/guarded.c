// Marked for BTI in full, which needs it to do without the C library. With FAR, that many megabytes of .bss lie before
// the new code. With STRAY, it calls past a branch mark, to show that the emulator checks. With THROUGH, it calls a
// function of another file.
#ifdef FAR
char far_away[FAR << 20];
#endif

#define KEPT __attribute__((noipa))

KEPT static long direct(long x) { return x * 3 + 1; }

KEPT long leaf(long x) { return x + 7; }

KEPT long signs(long x) { return direct(x) ^ direct(x + 1); }

KEPT long choose(long which, long x) {
    switch (which) {
    case 0: return x + 11;
    case 1: return x * x;
    case 2: return x ^ 0x55;
    case 3: return direct(x) + 2;
    case 4: return x / 3;
    case 5: return x - 90;
    case 6: return x << 2;
    case 7: return x | 9;
    case 8: return x % 17;
    case 9: return ~x;
    case 10: return x >> 1;
    case 11: return x * 77 + 5;
    default: return 0;
    }
}

KEPT long threaded(long x) {
    static void *volatile labels[] = {&&even, &&odd};
    goto *labels[x & 1];
even:
    return x / 2;
odd:
    return direct(x);
}

long (*volatile pointers[])(long) = {leaf, signs, threaded};

KEPT long onwards(long x) { return pointers[x % 3](x); }

void _start(void) {
    long sum = 0;
    for (long round = 0; round < 60; round++) sum += choose(round % 13, round) + onwards(round) + pointers[1](round);
#ifdef THROUGH
    long through(long);
    sum += through(0) + through(1);
#endif
#ifdef STRAY
    ((long (*)(long))((char *)pointers[0] + 4))(0);
#endif
    register long status __asm__("x0") = sum % 101, number __asm__("x8") = 94;
    __asm__ volatile("svc 0" : : "r"(status), "r"(number));
}
