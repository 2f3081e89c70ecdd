.include "common.s"
.arch armv8-a+fp+simd

/* A frame, from x29. */
.set INTEGERS, 16
.set FLAGS, INTEGERS + 19 * 8
.set FLOATS, FLAGS + 8
.set FRAME_SIZE, FLOATS + 64
/* The vector registers, and then fpsr and fpcr. */
.set AREA_SIZE, 32 * 16 + 16

.macro each_integer one, two
    \two x0, x1, [x29, INTEGERS]
    \two x2, x3, [x29, INTEGERS + 16]
    \two x4, x5, [x29, INTEGERS + 32]
    \two x6, x7, [x29, INTEGERS + 48]
    \two x8, x9, [x29, INTEGERS + 64]
    \two x10, x11, [x29, INTEGERS + 80]
    \two x12, x13, [x29, INTEGERS + 96]
    \two x14, x15, [x29, INTEGERS + 112]
    \two x16, x17, [x29, INTEGERS + 128]
    \one x18, [x29, INTEGERS + 144]
.endm

.macro store_integers
    each_integer str, stp
    mrs x9, nzcv
    str x9, [x29, FLAGS]
.endm

.macro load_integers
    ldr x9, [x29, FLAGS]
    msr nzcv, x9
    each_integer ldr, ldp
.endm

.macro open_frame
    bti c
    stp x29, x30, [sp, -FRAME_SIZE]!
    .cfi_def_cfa_offset FRAME_SIZE
    .cfi_offset x29, -FRAME_SIZE
    .cfi_offset x30, 8 - FRAME_SIZE
    mov x29, sp
    .cfi_def_cfa_register x29
    store_integers
.endm

.macro close_frame
    mov sp, x29
    .cfi_def_cfa_register sp
    ldp x29, x30, [sp], FRAME_SIZE
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
.endm

.macro find_constants register
    adrp \register, constants
    add \register, \register, :lo12:constants
.endm

.macro copy_arguments
    find_constants x0
    ldp w1, w2, [x0, WINDOW]
    add x0, x29, FRAME_SIZE - 8
    add x2, x0, x2
    eor x2, x0, x2
    lsr x2, x2, 12
    cbz x2, 1f
    add x0, x29, FRAME_SIZE
    bl bolt_web_readable_size
    mov x1, x0
1:  add x0, x29, FRAME_SIZE
    cbz x1, 3f
    add x1, x0, x1
2:  ldp x2, x3, [x1, -16]!
    stp x2, x3, [sp, -16]!
    cmp x1, x0
    b.hi 2b
3:
.endm

.macro find_line
    find_constants x0
    ldr x1, [x0, VALUE]
    sub x1, x29, x1
.endm

.macro log_thunk has_result
    open_frame
    stp d0, d1, [x29, FLOATS]
    stp d2, d3, [x29, FLOATS + 16]
    stp d4, d5, [x29, FLOATS + 32]
    stp d6, d7, [x29, FLOATS + 48]
    find_line
    mov sp, x1
    add x2, x29, INTEGERS
    add x3, x29, FLOATS
    add x4, x29, FRAME_SIZE
    bl bolt_web_log_call
.if \has_result
    copy_arguments
    load_integers
    bl target
    store_integers
    mov x2, x0
    fmov x3, d0
    find_line
    bl bolt_web_log_result
.endif
    load_integers
    close_frame
.if \has_result
    ret
.else
    b target
.endif
.endm

.macro replace_thunk has_vectors
    open_frame
.if \has_vectors
    sub sp, sp, AREA_SIZE
    mov x9, sp
    bl bolt_web_save_vectors
.endif
    copy_arguments
    load_integers
    bl target
    find_constants x10
    ldr x10, [x10, VALUE]
    tbz x10, FIRST_RESULT, 4f
    str x0, [x29, INTEGERS]
4:  tbz x10, SECOND_RESULT, 5f
    str x1, [x29, INTEGERS + 8]
5:
.if \has_vectors
    sub x9, x29, AREA_SIZE
    .irp number, 0, 1, 2, 3
        tbz x10, VECTOR_RESULT + \number, 6f
        str q\number, [x9, 16 * \number]
6:
    .endr
    bl bolt_web_restore_vectors
.endif
    load_integers
    close_frame
    ret
.endm

/* All but x30, which is the probe's return address. */
.macro each_register one
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29
        \one x\number, [sp, 8 * \number]
    .endr
.endm

/* The probe has pushed x0, x1, x16 and x30, and pops them again. */
.macro call_at_thunk has_vectors
    .set .Lreturn, 34 * 8
    .set .Lprobe, .Lreturn + 16
    sub sp, sp, .Lprobe
    .cfi_def_cfa_offset .Lprobe
    str x30, [sp, .Lreturn]
    .cfi_offset x30, -16
    ldp x16, x30, [sp, .Lprobe + 16]
    each_register str
    add x9, sp, .Lprobe + 32
    stp x30, x9, [sp, 30 * 8]
    mrs x9, nzcv
    find_constants x10
    ldr x10, [x10, VALUE]
    stp x9, x10, [sp, 32 * 8]
    mov x0, sp
.if \has_vectors
    sub sp, sp, AREA_SIZE
    .cfi_adjust_cfa_offset AREA_SIZE
    mov x9, sp
    bl bolt_web_save_vectors
    mrs x9, fpsr
    mrs x10, fpcr
    str x9, [sp, 512]
    str x10, [sp, 520]
.endif
    bl target
.if \has_vectors
    ldr x9, [sp, 512]
    ldr x10, [sp, 520]
    msr fpsr, x9
    msr fpcr, x10
    mov x9, sp
    bl bolt_web_restore_vectors
    add sp, sp, AREA_SIZE
    .cfi_adjust_cfa_offset -AREA_SIZE
.endif
    ldr x9, [sp, 32 * 8]
    msr nzcv, x9
    each_register ldr
    ldr x30, [sp, 30 * 8]
    stp x0, x1, [sp, .Lprobe]
    stp x16, x30, [sp, .Lprobe + 16]
    ldr x30, [sp, .Lreturn]
    .cfi_restore x30
    add sp, sp, .Lprobe
    .cfi_def_cfa_offset 0
    ret
.endm

each_template

template jump
    bti c
    b target
.cfi_endproc

template jump_through
    bti c
    adrp x16, target
    ldr x17, [x16, :lo12:target]
    br x17
.cfi_endproc

template return_value
    bti c
    adrp x0, constants
    ldr x0, [x0, :lo12:constants + VALUE]
    ret
.cfi_endproc

template return
    bti c
    ret
.cfi_endproc

/* These two take the area in x9, and change no other integer register. */
.macro each_vector four
    \four {v0.2d - v3.2d}, [x9], 64
    \four {v4.2d - v7.2d}, [x9], 64
    \four {v8.2d - v11.2d}, [x9], 64
    \four {v12.2d - v15.2d}, [x9], 64
    \four {v16.2d - v19.2d}, [x9], 64
    \four {v20.2d - v23.2d}, [x9], 64
    \four {v24.2d - v27.2d}, [x9], 64
    \four {v28.2d - v31.2d}, [x9], 64
.endm

function bolt_web_save_vectors
    each_vector st1
    ret
end_function bolt_web_save_vectors

function bolt_web_restore_vectors
    each_vector ld1
    ret
end_function bolt_web_restore_vectors

function bolt_web_system_call
    mov x8, x4
    svc 0
    ret
end_function bolt_web_system_call

/* gcc and clang call these for atomic operations, and libgcc has them only as a static library. One of each operation
   and size serves for every memory order. */
.macro atomic name
    .section .text.bolt_web_\name, "ax", %progbits
    .globl bolt_web_\name
    .type bolt_web_\name, %function
    .balign 4
bolt_web_\name:
.endm

.macro end_atomic name
    ret
    .size bolt_web_\name, . - bolt_web_\name
.endm

.macro update name, suffix, r, operation:vararg
    atomic \name
    mov x16, x0
1:  ldaxr\suffix \r\()0, [x1]
    \operation
    stlxr\suffix w15, \r\()17, [x1]
    cbnz w15, 1b
    end_atomic \name
.endm

.macro atomics size, r, extension, suffix
    update swp\size, \suffix, \r, mov x17, x16
    update ldadd\size, \suffix, \r, add x17, x0, x16
    update ldclr\size, \suffix, \r, bic x17, x0, x16
    update ldeor\size, \suffix, \r, eor x17, x0, x16
    update ldset\size, \suffix, \r, orr x17, x0, x16
    atomic cas\size
    \extension \r\()16, \r\()0
1:  ldaxr\suffix \r\()0, [x2]
    cmp \r\()0, \r\()16
    b.ne 2f
    stlxr\suffix w17, \r\()1, [x2]
    cbnz w17, 1b
2:  end_atomic cas\size
.endm

atomics 1, w, uxtb, b
atomics 2, w, uxth, h
atomics 4, w, mov
atomics 8, x, mov
