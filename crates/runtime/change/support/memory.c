/* Finds out what can be read, without a fault. */
#include "support.h"

/* The kernel reads the set of signals before it finds the request invalid, and nothing changes either way. */
bool bolt_web_is_readable(uintptr_t address) {
    return bolt_web_system_call(-1, (long)(address & ~(uintptr_t)7), 0, 8, SYS_SIGPROCMASK) == -EINVAL;
}

/* How many of `size` bytes of stack there are from `start` on. The word below `start` is readable. */
size_t bolt_web_readable_size(uintptr_t start, size_t size) {
    size_t known = -start % SMALLEST_PAGE;
    while (known < size && bolt_web_is_readable(start + known)) known += SMALLEST_PAGE;
    return known < size ? known : size;
}
