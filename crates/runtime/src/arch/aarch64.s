/* A probe saves x0, x1, x16 and x30 in a frame of 32 bytes, x0 first, and passes the arguments in x0 and x1.
   Those four may change. Every other register is kept, and so are the flags. */

.macro save first, second, offset
    stp \first, \second, [sp, \offset]
    .cfi_rel_offset \first, \offset
    .cfi_rel_offset \second, \offset + 8
.endm

.macro restore first, second, offset
    ldp \first, \second, [sp, \offset]
    .cfi_restore \first
    .cfi_restore \second
.endm

.macro each_pair action
    \action x2, x3, 16
    \action x4, x5, 32
    \action x6, x7, 48
    \action x8, x9, 64
    \action x10, x11, 80
    \action x12, x13, 96
    \action x14, x15, 112
    \action x17, x18, 128
.endm

.macro grow_stack size
    sub sp, sp, \size
    .cfi_adjust_cfa_offset \size
.endm

.macro shrink_stack size
    add sp, sp, \size
    .cfi_adjust_cfa_offset -\size
.endm

/* Saves what Rust code may change. The probe's frame is then at sp + 160. */
.macro save_all
    grow_stack 160
    save x29, x30, 0
    each_pair save
    mrs x2, nzcv
    str x2, [sp, 144]
.endm

.macro restore_all
    ldr x2, [sp, 144]
    msr nzcv, x2
    each_pair restore
    restore x29, x30, 0
    shrink_stack 160
.endm

/* A program with no libc may count on the zeros that the kernel leaves in its registers. */
function bolt_web_start
    .cfi_undefined x30
    hint 38                             /* bti jc */
    stp x0, x1, [sp, -32]!
    str x30, [sp, 16]
    add x0, sp, 32
    mov x1, sp
    bl bolt_web_begin
    mov x16, x0
    ldr x30, [sp, 16]
    ldp x0, x1, [sp], 32
    br x16
end_function bolt_web_start

function bolt_web_begin
    save_all
    bl {start}
    restore_all
    ret
end_function bolt_web_begin

function bolt_web_init
    hint 34                             /* bti c */
    b {init}
end_function bolt_web_init

function bolt_web_fini
    hint 34
    b {fini}
end_function bolt_web_fini

function bolt_web_attach
    hint 34
    save_all
    bl {attach}
    restore_all
    ret
end_function bolt_web_attach

/* Counts a pair that is in the table, as indirect.rs describes. No instruction here sets the flags. */
function bolt_web_indirect_atomic
    hint 34
    grow_stack 32
    save x2, x3, 0
    save x4, x5, 16
    adr x16, bolt_web_config
    ldr x2, [x16, {code}]
    ldr x3, [x16, {code_size}]
    sub x4, x1, x16
    sub x2, x4, x2
    sub x3, x2, x3
    bic x3, x3, x2                      /* negative if the target is inside */
    tbz x3, 63, 5f
6:  add w3, w0, 1
    bfi x2, x3, 32, 24                  /* the key */
    ldr x3, .Lhash_factor
    ldr x4, [x16, {pair_mask}]
    ldr x5, [x16, {pair_keys}]
    mul x3, x2, x3
    and x3, x4, x3, lsr {hash_shift}
    add x5, x5, x16
    add x3, x5, x3, lsl 3               /* its first slot */
    mov x5, {pair_probes}
1:  ldr x4, [x3]
    cbz x4, 4f
    eor x4, x4, x2
    cbnz x4, 3f
    ldr x4, [x16, {pair_key_to_counter}]
    add x3, x3, x4
2:  ldxr x4, [x3]
    add x4, x4, 1
    stxr w5, x4, [x3]
    cbnz w5, 2b
    .cfi_remember_state
    restore x2, x3, 0
    restore x4, x5, 16
    shrink_stack 32
    ret
    resume_frame 32
5:  ldr x3, [x16, {page_cache}]         /* outside this module: ask the page cache of foreign.rs */
    add x3, x3, x16
    ubfx x4, x1, 12, 12
    ldr x2, [x3, x4, lsl 3]
    ubfx x3, x2, 32, 24
    sub x3, x3, 1
    eor x3, x3, x1, lsr 24
    cbnz x3, 4f
    and x3, x1, 0xfff
    orr x2, x2, x3
    b 6b
3:  add x3, x3, 8
    sub x5, x5, 1
    cbnz x5, 1b
4:  restore x2, x3, 0
    restore x4, x5, 16
    shrink_stack 32
    save_all
    bl {record}
    restore_all
    ret
end_function bolt_web_indirect_atomic

function bolt_web_event
    hint 34
    save_all
    mov x1, sp
    ldr x2, [sp, 160]
    bl {event}
    restore_all
    ret
end_function bolt_web_event

.arch_extension fp
.arch_extension simd
.arch_extension sve

/* The registers are kept from x9 up. */
.macro each_vector action, scalable
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
        .if \scalable
            \action z\n, [x9, \n, mul vl]
        .else
            \action q\n, [x9, 16 * \n]
        .endif
    .endr
    .if \scalable
        addvl x9, x9, 16
        addvl x9, x9, 16
        .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
            \action p\n, [x9, \n, mul vl]
        .endr
    .endif
.endm

/* Calls x3, outside streaming mode. x4 is the kind of vectors, and x5 the area for scalable ones, or 0. */
function bolt_web_save_vectors
    grow_stack 48
    save x29, x30, 0
    mov x29, sp
    .cfi_def_cfa_register x29
    mrs x9, fpsr
    mrs x10, fpcr
    stp x9, x10, [x29, 16]
    cbnz x4, 1f
    sub sp, sp, 512
    mov x9, sp
    each_vector str, 0
    blr x3
    mov x9, sp
    each_vector ldr, 0
    b 5f
1:  cbnz x5, 2f
    addvl sp, sp, -17
    addvl sp, sp, -17
    mov x5, sp
2:  stp x4, x5, [x29, 32]
    mov x9, x5
    each_vector str, 1
    tbz x4, 1, 3f
    .inst 0xd503427f                    /* smstop sm */
3:  blr x3
    ldp x4, x9, [x29, 32]
    tbz x4, 1, 4f
    .inst 0xd503437f                    /* smstart sm */
4:  each_vector ldr, 1
5:  ldp x9, x10, [x29, 16]
    msr fpsr, x9
    msr fpcr, x10
    mov sp, x29
    .cfi_def_cfa_register sp
    restore x29, x30, 0
    shrink_stack 48
    ret
end_function bolt_web_save_vectors
