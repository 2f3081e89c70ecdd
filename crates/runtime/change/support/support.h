/* The code that `patch` links into a program. It may run before libc is ready, in a signal handler or inside libc
 * itself, so it makes its own system calls, and no constant holds a pointer.
 *
 * A section named `.text.template.NAME` is linked once for each use, with its own `target` and `constants`. All other
 * sections are linked once, if anything refers to them. */
#pragma GCC visibility push(hidden)

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `Constants` in the pass writes these. */
struct constants {
    /* The value to return, the instruction's address, the size of a line, or which results to pass on. */
    uint64_t value;
    /* How many bytes of arguments to copy from the caller's stack. */
    uint32_t window;
    /* The same, or 0 if every caller's frame is known to be that large. */
    uint32_t doubtful;
    /* For a log: a letter for the result's type, then a string with one for each argument, then the function's name. */
    char signature[];
};

#if defined(__x86_64__)
enum { SYS_WRITE = 1, SYS_SIGPROCMASK = 14, INTEGER_ARGUMENTS = 6 };
#else
enum { SYS_WRITE = 64, SYS_SIGPROCMASK = 135, INTEGER_ARGUMENTS = 8 };
#endif
enum { FLOAT_ARGUMENTS = 8, SMALLEST_PAGE = 4096, EINTR = 4, EINVAL = 22 };

long bolt_web_system_call(long first, long second, long third, long fourth, long number);
bool bolt_web_is_readable(uintptr_t address);
