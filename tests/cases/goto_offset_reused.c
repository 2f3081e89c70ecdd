// A computed goto through offsets between labels, whose target is used again afterwards.
// calls: run=3
#include "case.h"

COUNTED long run(const unsigned char *op) {
    static const int offsets[] = {0, &&triple - &&add, &&flip - &&add, &&end - &&add};
    long sum = 0;
    void *target;
#define NEXT target = &&add + offsets[*op++]; goto *target
    NEXT;
add: sum += (char *)target - (char *)&&end; NEXT;
triple: sum = sum * 3 + ((char *)target - (char *)&&end); NEXT;
flip: sum ^= 5; NEXT;
end: return sum;
}

int main(void) {
    static const unsigned char program[] = {0, 1, 2, 1, 0, 2, 3};
    for (int i = 0; i < 3; i++) printf("%ld\n", run(program + i));
}
