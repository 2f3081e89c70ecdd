// The label that a computed goto went to is looked at afterwards.
// calls: walk=12 seen=12
#include "case.h"

COUNTED long seen(long x) { return x + 1; }

COUNTED long walk(unsigned index) {
    static void *const labels[] = {&&first, &&second, &&third};
    void *label = labels[index];
    goto *label;
first: return seen(label == OPAQUE(&labels[0])[0]);
second: return seen(label == OPAQUE(&labels[0])[1]) * 10;
third: return seen(label == OPAQUE(&labels[0])[2]) * 100;
}

int main(void) {
    for (unsigned i = 0; i < 12; i++) printf("%ld\n", walk(i % 3));
}
