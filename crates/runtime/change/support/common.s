/* The templates that each CPU has. `constants` is as in support.h.

   jump, jump_through   go on to `target`, or to the address that it holds
   return, return_value return at once
   log                  logs the call, and goes on to `target` with every register as it was
   log_result           calls `target` in between, and returns with every register as that left it
   replace              calls `target`, and restores all registers but the results that the bits of `value` name
   call_at              is called by a probe, and gives `target` the registers

   The last two have a second form, with `_vectors`, that also preserves the floating-point and vector registers.
   On x86-64 that is SSE's, and a third form, with `_wide`, preserves AVX's and x87's too, at many times the cost.
   A thunk that calls `target` in its caller's stead copies the arguments on the stack to below its own frame. */

.set VALUE, 0
.set WINDOW, 8
.set DOUBTFUL, 12

/* The bits of `value` for `replace`. Those of vector results 1 to 3 follow that of the first. */
.set FIRST_RESULT, 0
.set SECOND_RESULT, 1
.set WIDE_RESULT, 2
.set VECTOR_RESULT, 3

.macro template name
    .section .text.template.\name, "ax", %progbits
    .balign 4
    .cfi_startproc
.endm

.macro function name
    .section .text.\name, "ax", %progbits
    .globl \name
    .hidden \name
    .type \name, %function
    .balign 4
\name:
    .cfi_startproc
.endm

.macro end_function name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro each_template
    template log
        log_thunk 0
    .cfi_endproc
    template log_result
        log_thunk 1
    .cfi_endproc
    template replace
        replace_thunk 0
    .cfi_endproc
    template replace_vectors
        replace_thunk 1
    .cfi_endproc
    template call_at
        call_at_thunk 0
    .cfi_endproc
    template call_at_vectors
        call_at_thunk 1
    .cfi_endproc
.endm
