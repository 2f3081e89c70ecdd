// Forks on a painted stack, so that the child attaches there, and prints how many bytes were used below the caller.
#include "case.h"
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static char stack[1 << 16];

COUNTED long hit(long x) { return x + 1; }

static void on_stack(void) {
    long child = syscall(SYS_fork), used = sizeof stack;
    OPAQUE(OPAQUE(&hit)(child));
    for (const volatile char *byte = stack; *byte == 'x'; byte++) used--;
    if (child == 0) printf("%ld\n", used);
    else wait(NULL);
}

int main(void) {
    ucontext_t inner, outer;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = memset(stack, 'x', sizeof stack), .ss_size = sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, on_stack, 0);
    swapcontext(&outer, &inner);
}
