.include "common.s"
.option arch, +d

/* A frame, from s0, which is the caller's stack pointer. */
.set FRAME_SIZE, 208
.set INTEGERS, -136
.set FLOATS, -FRAME_SIZE
/* The floating-point registers, and then fcsr. */
.set AREA_SIZE, 32 * 8 + 16

.macro each_integer one
    .set .Lslot, INTEGERS
    .irp register, a0, a1, a2, a3, a4, a5, a6, a7, t0, t1, t2, t3, t4, t5, t6
        \one \register, .Lslot(s0)
        .set .Lslot, .Lslot + 8
    .endr
.endm

.macro open_frame
    addi sp, sp, -FRAME_SIZE
    .cfi_def_cfa_offset FRAME_SIZE
    sd ra, FRAME_SIZE - 8(sp)
    sd s0, FRAME_SIZE - 16(sp)
    .cfi_offset ra, -8
    .cfi_offset s0, -16
    addi s0, sp, FRAME_SIZE
    .cfi_def_cfa s0, 0
    each_integer sd
.endm

.macro close_frame
    addi sp, s0, -16
    .cfi_def_cfa sp, 16
    ld ra, 8(sp)
    ld s0, 0(sp)
    .cfi_restore ra
    .cfi_restore s0
    addi sp, sp, 16
    .cfi_def_cfa_offset 0
.endm

.macro copy_arguments
    lla a2, constants
    lwu a0, WINDOW(a2)
    lwu a2, DOUBTFUL(a2)
    addi a1, s0, -8
    add a2, a1, a2
    xor a2, a1, a2
    srli a2, a2, 12
    beqz a2, 1f
    mv a1, a0
    mv a0, s0
    call bolt_web_readable_size
1:  beqz a0, 3f
    sub sp, sp, a0
2:  addi a0, a0, -8
    add a1, s0, a0
    ld a1, 0(a1)
    add a2, sp, a0
    sd a1, 0(a2)
    bnez a0, 2b
3:
.endm

.macro find_line
    lla a0, constants
    ld a1, VALUE(a0)
    sub a1, s0, a1
    addi a1, a1, -FRAME_SIZE
.endm

.macro log_thunk has_result
    open_frame
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7
        fsd fa\number, FLOATS + 8 * \number(s0)
    .endr
    find_line
    mv sp, a1
    addi a2, s0, INTEGERS
    addi a3, s0, FLOATS
    mv a4, s0
    call bolt_web_log_call
.if \has_result
    copy_arguments
    each_integer ld
    call target
    each_integer sd
    mv a2, a0
    fmv.x.d a3, fa0
    find_line
    call bolt_web_log_result
.endif
    each_integer ld
    close_frame
.if \has_result
    ret
.else
    tail target
.endif
.endm

.macro replace_thunk has_vectors
    open_frame
.if \has_vectors
    addi sp, sp, -AREA_SIZE
    mv a2, sp
    call bolt_web_save_vectors
.endif
    copy_arguments
    each_integer ld
    call target
    ld a3, constants + VALUE
    andi a4, a3, 1 << FIRST_RESULT
    beqz a4, 4f
    sd a0, INTEGERS(s0)
4:  andi a4, a3, 1 << SECOND_RESULT
    beqz a4, 5f
    sd a1, INTEGERS + 8(s0)
5:
.if \has_vectors
    addi a2, s0, -FRAME_SIZE - AREA_SIZE
    .irp number, 0, 1
        andi a4, a3, 1 << (VECTOR_RESULT + \number)
        beqz a4, 6f
        fsd fa\number, 8 * (10 + \number)(a2)
6:
    .endr
    call bolt_web_restore_vectors
.endif
    each_integer ld
    close_frame
    ret
.endm

/* All but ra, which is the probe's return address, and sp. */
.macro each_register one
    .irp number, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
        \one x\number, 8 * \number(sp)
    .endr
.endm

/* The probe has put a0, a1 and ra in a frame of 32 bytes, and loads them again. */
.macro call_at_thunk has_vectors
    .set .Lreturn, 32 * 8
    .set .Lprobe, .Lreturn + 16
    addi sp, sp, -.Lprobe
    .cfi_def_cfa_offset .Lprobe
    sd ra, .Lreturn(sp)
    .cfi_offset ra, -16
    each_register sd
    ld a0, constants + VALUE
    sd a0, 0(sp)
    ld a0, .Lprobe + 16(sp)
    sd a0, 8(sp)
    addi a0, sp, .Lprobe + 32
    sd a0, 16(sp)
    mv a0, sp
.if \has_vectors
    addi sp, sp, -AREA_SIZE
    .cfi_adjust_cfa_offset AREA_SIZE
    mv a2, sp
    call bolt_web_save_vectors
    frcsr a2
    sd a2, 256(sp)
.endif
    call target
.if \has_vectors
    ld a2, 256(sp)
    fscsr a2
    mv a2, sp
    call bolt_web_restore_vectors
    addi sp, sp, AREA_SIZE
    .cfi_adjust_cfa_offset -AREA_SIZE
.endif
    ld a0, 8(sp)
    sd a0, .Lprobe + 16(sp)
    each_register ld
    sd a0, .Lprobe(sp)
    sd a1, .Lprobe + 8(sp)
    ld ra, .Lreturn(sp)
    .cfi_restore ra
    addi sp, sp, .Lprobe
    .cfi_def_cfa_offset 0
    ret
.endm

each_template

/* The linker makes a plain jump of each `tail` that is near enough, which spares t1. */
template jump
    tail target
.cfi_endproc

template jump_through
    ld t3, target
    jr t3
.cfi_endproc

template return_value
    ld a0, constants + VALUE
    ret
.cfi_endproc

template return
    ret
.cfi_endproc

/* These two take the area in a2, and change no integer register. */
.macro each_float one
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
        \one f\number, 8 * \number(a2)
    .endr
.endm

function bolt_web_save_vectors
    each_float fsd
    ret
end_function bolt_web_save_vectors

function bolt_web_restore_vectors
    each_float fld
    ret
end_function bolt_web_restore_vectors

function bolt_web_system_call
    mv a7, a4
    ecall
    ret
end_function bolt_web_system_call
