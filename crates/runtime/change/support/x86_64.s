.include "common.s"

/* A frame, from %rbp. The integer arguments are in order from the first. */
.set STACK_ARGUMENTS, 16
.set SAVED_RAX, -24
.set SAVED_RDX, -56
.set INTEGERS, -72
.set FLAGS, -80
.set FLOATS, -144

/* Which vector state a thunk preserves, if any. */
.set SSE, 1
.set WIDE, 2
.set SSE_SIZE, 16 * 16

/* Masks for xsave: SSE, AVX, AVX-512 and APX, and those with x87, whose stack is empty at a call. */
.set STATE_AT_CALL, 0x800e6
.set WHOLE_STATE, 0x800e7
.set AREA_SIZE, 2688
.set AREA_MXCSR, 24
.set AREA_XMM, 160

.macro open_frame
    endbr64
    push %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %rbp, 0
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    lea FLOATS(%rsp), %rsp
    store_integers
.endm

.macro close_frame
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
.endm

.macro store_integers
    .set .Lslot, INTEGERS
    .irp register, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11
        mov %\register, .Lslot(%rbp)
        .set .Lslot, .Lslot + 8
    .endr
.endm

.macro load_integers
    .set .Lslot, INTEGERS
    .irp register, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11
        mov .Lslot(%rbp), %\register
        .set .Lslot, .Lslot + 8
    .endr
.endm

.macro store_flags
    pushfq
    popq FLAGS(%rbp)
.endm

.macro load_flags
    pushq FLAGS(%rbp)
    popfq
.endm

/* The copy is as aligned as the original, up to 64 bytes, and to 16 at least: gcc does not align the stack for a callee
   that it knows has no need of that. */
.macro copy_arguments
    mov constants + WINDOW(%rip), %ecx
    mov constants + DOUBTFUL(%rip), %eax
    lea STACK_ARGUMENTS - 8(%rbp), %rdx
    add %rdx, %rax
    xor %rdx, %rax
    shr $12, %rax
    jz 1f
    lea STACK_ARGUMENTS(%rbp), %rdi
    mov %ecx, %esi
    call bolt_web_readable_size
    mov %eax, %ecx
1:  lea STACK_ARGUMENTS(%rbp), %rdx
    lea 63(%rdx,%rcx), %rax
    sub %rsp, %rax
    and $-64, %rax
    sub %rax, %rdx
    and $-16, %rdx
    mov %rdx, %rsp
    test %ecx, %ecx
    jz 3f
2:  mov STACK_ARGUMENTS - 8(%rbp,%rcx), %rax
    mov %rax, -8(%rsp,%rcx)
    sub $8, %ecx
    jnz 2b
3:
.endm

.macro find_line
    lea constants(%rip), %rdi
    lea FLOATS(%rbp), %rsi
    sub VALUE(%rdi), %rsi
.endm

.macro log_thunk has_result
    open_frame
    store_flags
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7
        movq %xmm\number, FLOATS + 8 * \number(%rbp)
    .endr
    find_line
    mov %rsi, %rsp
    and $-16, %rsp
    lea INTEGERS(%rbp), %rdx
    lea FLOATS(%rbp), %rcx
    lea STACK_ARGUMENTS(%rbp), %r8
    call bolt_web_log_call
.if \has_result
    copy_arguments
    load_flags
    load_integers
    call target
    store_flags
    store_integers
    find_line
    mov %rax, %rdx
    movq %xmm0, %rcx
    call bolt_web_log_result
.endif
    load_flags
    load_integers
    close_frame
.if \has_result
    ret
.else
    jmp target
.endif
.endm

.macro find_area
    lea FLOATS - AREA_SIZE(%rbp), %rdi
    and $-64, %rdi
.endm

.macro store_sse base
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
        movaps %xmm\number, 16 * \number(\base)
    .endr
.endm

.macro load_sse base, numbers:vararg
    .irp number, \numbers
        movaps 16 * \number(\base), %xmm\number
    .endr
.endm

.macro replace_thunk state
    open_frame
.if \state == SSE
    lea FLOATS - SSE_SIZE(%rbp), %rsp
    and $-16, %rsp
    store_sse %rsp
.elseif \state == WIDE
    find_area
    mov %rdi, %rsp
    mov $STATE_AT_CALL, %esi
    call bolt_web_save_vectors
.endif
    copy_arguments
    load_integers
    call target
    mov constants + VALUE(%rip), %ecx
    test $1 << FIRST_RESULT, %cl
    jz 4f
    mov %rax, SAVED_RAX(%rbp)
4:  test $1 << SECOND_RESULT, %cl
    jz 5f
    mov %rdx, SAVED_RDX(%rbp)
5:
.if \state == SSE
    lea FLOATS - SSE_SIZE(%rbp), %rdi
    and $-16, %rdi
    .irp number, 0, 1
        test $1 << (VECTOR_RESULT + \number), %cl
        jnz 6f
        load_sse %rdi, \number
6:
    .endr
    load_sse %rdi, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
.elseif \state == WIDE
    find_area
    call bolt_web_restore_but_results
.endif
    load_integers
    close_frame
    ret
.endm

/* The probe has stepped over the red zone. */
.macro call_at_thunk state
    .set .Lsize, 18 * 8
    pushq constants + VALUE(%rip)
    .cfi_adjust_cfa_offset 8
    pushfq
    .cfi_adjust_cfa_offset 8
    .irp register, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rsp, rbx, rdx, rcx, rax
        push %\register
        .cfi_adjust_cfa_offset 8
    .endr
    .cfi_rel_offset %rbp, 5 * 8
    lea .Lsize + 8 + 128(%rsp), %rax
    mov %rax, 4 * 8(%rsp)
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    cld
.if \state == SSE
    sub $SSE_SIZE + 16, %rsp
    and $-16, %rsp
    store_sse %rsp
    stmxcsr SSE_SIZE(%rsp)
.elseif \state == WIDE
    sub $AREA_SIZE, %rsp
    and $-64, %rsp
    mov %rsp, %rdi
    mov $WHOLE_STATE, %esi
    call bolt_web_save_vectors
    emms
.else
    and $-16, %rsp
.endif
    mov %rbp, %rdi
    call target
.if \state == SSE
    ldmxcsr SSE_SIZE(%rsp)
    load_sse %rsp, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
.elseif \state == WIDE
    mov %rsp, %rdi
    call bolt_web_restore_vectors
.endif
    mov %rbp, %rsp
    .cfi_def_cfa_register %rsp
    /* The stack pointer's word is passed over, by way of a register that the next one fills. */
    .irp register, rax, rcx, rdx, rbx, rsi, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
        pop %\register
        .cfi_adjust_cfa_offset -8
        .ifc \register, rbp
            .cfi_restore %rbp
        .endif
    .endr
    popfq
    .cfi_adjust_cfa_offset -8
    lea 8(%rsp), %rsp
    .cfi_adjust_cfa_offset -8
    ret
.endm

each_template

template replace_wide
    replace_thunk WIDE
.cfi_endproc

template call_at_wide
    call_at_thunk WIDE
.cfi_endproc

template jump
    endbr64
    jmp target
.cfi_endproc

template jump_through
    endbr64
    jmp *target(%rip)
.cfi_endproc

template return_value
    endbr64
    mov constants + VALUE(%rip), %rax
    ret
.cfi_endproc

template return
    endbr64
    ret
.cfi_endproc

/* Loads the word whose address is at `target`, for code that took a library's variable for one of the program's. It
   is jumped to, and the linker puts the code's register in place of %r8. */
template load_through
    .cfi_undefined %rip
    mov target(%rip), %r8
    .byte 0x4d, 0x8b, 0x44, 0x20, 0     /* mov (%r8), %r8, in the form that can name any register */
    jmp following
.cfi_endproc

/* XCR0, or 1 if there is no xsave, or 0 until that is known. A virtual machine takes microseconds over cpuid. */
.lcomm enabled_state, 4

/* Saves the state %esi in the area %rdi. */
function bolt_web_save_vectors
    mov enabled_state(%rip), %eax
    test %eax, %eax
    jnz 2f
    mov %rbx, %r8
    .cfi_register %rbx, %r8
    inc %eax
    cpuid
    mov %r8, %rbx
    .cfi_restore %rbx
    mov $1, %eax
    bt $27, %ecx
    jnc 1f
    xor %ecx, %ecx
    xgetbv
1:  mov %eax, enabled_state(%rip)
2:  cmp $1, %eax
    jne 3f
    fxsave64 (%rdi)
    ret
3:  xor %edx, %edx
    .irp offset, 512, 520, 528, 536, 544, 552, 560, 568
        mov %rdx, \offset(%rdi)
    .endr
    mov %esi, %eax
    xsave64 (%rdi)
    ret
end_function bolt_web_save_vectors

function bolt_web_restore_vectors
    cmpl $1, enabled_state(%rip)
    jne 1f
    fxrstor64 (%rdi)
    ret
1:  mov $WHOLE_STATE, %eax
    xor %edx, %edx
    xrstor64 (%rdi)
    ret
end_function bolt_web_restore_vectors

/* Keeps the results that %ecx names, which wait in the red zone, and the rounding mode and exception flags. */
function bolt_web_restore_but_results
    mov enabled_state(%rip), %esi
    test $1 << WIDE_RESULT, %cl
    jnz 1f
    and $3, %esi                        /* from here on, bits 2 and 6 give the first result's width */
1:  movups %xmm1, -80(%rsp)
    movups %xmm0, -64(%rsp)
    test $4, %sil
    jz 2f
    vmovups %ymm0, -64(%rsp)
    test $0x40, %sil
    jz 2f
    vmovups %zmm0, -64(%rsp)
2:  cmp $1, %esi
    jne 3f
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
        movaps AREA_XMM + 16 * \number(%rdi), %xmm\number
    .endr
    jmp 4f
3:  stmxcsr AREA_MXCSR(%rdi)
    mov $STATE_AT_CALL, %eax
    xor %edx, %edx
    xrstor64 (%rdi)
4:  test $2 << VECTOR_RESULT, %cl
    jz 5f
    movups -80(%rsp), %xmm1
5:  test $1 << VECTOR_RESULT, %cl
    jz 6f
    movups -64(%rsp), %xmm0
    test $4, %sil
    jz 6f
    vmovups -64(%rsp), %ymm0
    test $0x40, %sil
    jz 6f
    vmovups -64(%rsp), %zmm0
6:  ret
end_function bolt_web_restore_but_results

function bolt_web_system_call
    mov %rcx, %r10
    mov %r8, %rax
    syscall
    ret
end_function bolt_web_system_call
