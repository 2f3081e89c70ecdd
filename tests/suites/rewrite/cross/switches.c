// Five jump tables: one for each kind of index, and one whose cases are too far apart for entries of a byte.
#include <stdio.h>

#define CASE(n, padding) case n: x = x * (n + 3) ^ (x >> (n % 7 + 1)); __asm__ volatile(padding "/* " #n " */"); break;
#define FIVE(tens, a, b, c, d, e, p) CASE(tens##a, p) CASE(tens##b, p) CASE(tens##c, p) CASE(tens##d, p) CASE(tens##e, p)
#define TEN(tens, padding) FIVE(tens, 0, 1, 2, 3, 4, padding) FIVE(tens, 5, 6, 7, 8, 9, padding)
#define SWITCH(name, type, padding) \
    __attribute__((noinline)) unsigned long name(type which, unsigned long x) { \
        switch (which) { TEN(1, padding) TEN(2, padding) default: x++; } \
        return x; \
    }
#define EIGHT "nop\nnop\nnop\nnop\nnop\nnop\nnop\nnop\n"

SWITCH(on_unsigned, unsigned, "")
SWITCH(on_int, int, "")
SWITCH(on_long, long, "")
SWITCH(on_byte, unsigned char, "")
SWITCH(on_distant, unsigned, EIGHT EIGHT EIGHT)

int main(void) {
    unsigned long x = 1;
    for (volatile int i = 0; i < 40; i++) x = on_distant(i, on_byte(i, on_long(i, on_int(i, on_unsigned(i, x)))));
    printf("%lx\n", x);
}
