// One function for each thing that the verifier checks.
#include <csetjmp>
#include <cstdio>
#include <cstdlib>

#define KEPT extern "C" __attribute__((noipa))

int total;

KEPT int arithmetic(int x) { return (total += x) * 7 + (x >> 3); }
// The wrong hint leaves the optimiser something to gain, or else it might not move this.
KEPT int other(int x) { return __builtin_expect(x != 12345, 0) ? x * x + 11 * x + total : ++total; }
KEPT int tiny() { return 0; }
KEPT int stays(int x) { return x * 13 + (x >> 5) + total * 1000; }

KEPT int loop(int x) {
    while (x > 1) x = x % 2 ? arithmetic(x) % 5 : x / 2;
    return x + 1;
}

KEPT int calls(int x) { return arithmetic(x) + stays(x) + 1; }
KEPT int imports(const char *text) { return atoi(text) + 1; }
KEPT int indirect(int (**function)(int), int x) { return function[1](x) + 1; }
KEPT int never_runs(int x) { return arithmetic(x + 5) * 3; }

KEPT int cases(int x) {
    switch (x) {
    case 0: return other(x) + 3;
    case 1: return other(x + 9) * 5;
    case 2: return other(x) - total;
    case 3: return other(total) ^ 77;
    case 4: return other(x * 3) << 2;
    case 5: return other(-x) / 3;
    case 6: return other(x + 1) | 64;
    case 7: return other(x + 2) & 99;
    case 8: return other(x + 3) % 7;
    case 9: return other(x + 4) >> 1;
    case 10: return -other(x + 5);
    case 11: return ~other(x + 6);
    case 12: return other(x + 7) * 9;
    default: return 0;
    }
}

#define INTERPRETER(name, constness)                                 \
    KEPT int name(const unsigned char *code) {                       \
        static void *constness steps[] = {&&add, &&twice, &&stop};   \
        asm("" : : "r"(steps) : "memory");                           \
        int value = 1;                                               \
        goto *steps[*code++];                                        \
    add:                                                             \
        value += 3;                                                  \
        goto *steps[*code++];                                        \
    twice:                                                           \
        value *= 2;                                                  \
        goto *steps[*code++];                                        \
    stop:                                                            \
        return value;                                                \
    }
INTERPRETER(constant_labels, const)
INTERPRETER(writable_labels, volatile)

KEPT int thrower(int x) {
    if (x == 3) throw x;
    return x;
}

KEPT int catcher(int x) {
    try {
        return thrower(x) + 1;
    } catch (int caught) {
        return caught;
    }
}

KEPT int stays_too(int x) { return x * 17 + (x >> 4) + total * 999; }
KEPT int tail_calls(int x) { return stays_too(x + 1); }
KEPT int returns_twice(jmp_buf place) { return setjmp(place) ? total : other(2) + 1; }

#ifdef __CET__
typedef int (*Untracked)(int) __attribute__((nocf_check));
KEPT int untracked(Untracked *function, int x) { return function[1](x) + 1; }
#endif

int main(int count, char **) {
    static const unsigned char code[] = {0, 1, 0, 2};
    int (*functions[])(int) = {arithmetic, other};
    int sum = count > 5 ? never_runs(count) : tiny();
    for (int round = 0; round < 200; round++) {
        sum += loop(round) + calls(round) + imports("4") + indirect(functions, round) + cases(round < 14 ? round : 3);
        sum += constant_labels(code) + writable_labels(code) + catcher(round);
    }
    printf("%d\n", sum);
}
