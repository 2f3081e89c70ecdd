// Calls a function in SME's streaming mode with a whole vector as its argument, on a painted stack. Prints how many
// calls found the mode and the vector as they should, and how many bytes of the stack were used.
#include <stdio.h>
#include <string.h>

enum { CALLS = 30000 };
static char stack[1 << 16] __attribute__((aligned(16)));
long calls_in_streaming_mode(long count, char *stack_top);

__asm__(".arch armv9-a+sme\n.text\n"
        ".type step, %function\nstep: .cfi_startproc\n"
        "mrs x0, svcr; and x0, x0, 1; cmpne p1.b, p0/z, z0.b, 7; cntp x1, p0, p1.b; cntp x2, p0, p0.b; cntb x3\n"
        "cmp x1, 0; ccmp x2, x3, 0, eq; csel x0, x0, xzr, eq; ret\n.cfi_endproc\n.size step, . - step\n"
        ".globl calls_in_streaming_mode\n.type calls_in_streaming_mode, %function\ncalls_in_streaming_mode: .cfi_startproc\n"
        "stp x29, x30, [sp, -32]!; stp x19, x20, [sp, 16]; mov x29, sp; mov sp, x1; mov x19, x0; mov x20, 0\n"
        "smstart sm; ptrue p0.b; mov z0.b, 7\n"
        "1: bl step; add x20, x20, x0; subs x19, x19, 1; b.ne 1b\n"
        "smstop sm; mov x0, x20; mov sp, x29; ldp x19, x20, [sp, 16]; ldp x29, x30, [sp], 32; ret\n"
        ".cfi_endproc\n.size calls_in_streaming_mode, . - calls_in_streaming_mode");

int main(void) {
    memset(stack, 'x', sizeof stack);
    long sound = calls_in_streaming_mode(CALLS, stack + sizeof stack), used = sizeof stack;
    for (const volatile char *byte = stack; used > 0 && *byte == 'x'; byte++) used--;
    printf("%ld %ld\n", sound, used);
}
