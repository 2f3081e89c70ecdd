/* Counts how often an instruction runs, and prints that when the program ends.
 *
 *     {"op": "call-at", "address": "0x1150", "call": "count_visit"}
 */
#include <stdio.h>

#include "bolt_web_registers.h"

static unsigned long visits;

void count_visit(struct bolt_web_registers *registers) {
    (void)registers;
    __atomic_fetch_add(&visits, 1, __ATOMIC_RELAXED);
}

__attribute__((destructor)) static void print_visits(void) {
    fprintf(stderr, "%lu visits\n", visits);
}
