/* Templates that are the same on every CPU. */
#include "support.h"

#define TEMPLATE(name) __attribute__((section(".text.template." #name)))

void target(void *, void *, void *);
void *following(void *, void *, void *);
int *errno_location(void);

/* A chain of these runs several constructors from one slot of the init array. glibc passes them three arguments. */
TEMPLATE(both) void bolt_web_both(void *argc, void *argv, void *environment) {
    target(argc, argv, environment);
    following(argc, argv, environment);
}

TEMPLATE(keep_errno) void bolt_web_keep_errno(void *registers) {
    int *place = errno_location(), saved = *place;
    target(registers, 0, 0);
    *place = saved;
}

/* glibc has `atexit` only as a static library. Here `target` is `__cxa_atexit`, and `following` the module's handle. */
TEMPLATE(atexit) void bolt_web_atexit(void *function) {
    target(function, 0, following);
}

/* Stands in front of an IFUNC's resolver, `following`. Notes which function that picks, and offers `target` instead. */
extern void *chosen;
TEMPLATE(choose) void *bolt_web_choose(void *first, void *second, void *third) {
    chosen = following(first, second, third);
    return target;
}
