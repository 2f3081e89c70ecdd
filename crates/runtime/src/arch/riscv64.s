/* A probe saves a0, a1 and ra in a frame of 32 bytes, a0 first, and passes the arguments in a0 and a1.
   Those three may change. Every other register is kept. */

.option push
.option arch, +a, +c, +m

.macro save registers:vararg
    .set .Lslot, 0
    .irp register, \registers
        sd \register, .Lslot(sp)
        .cfi_rel_offset \register, .Lslot
        .set .Lslot, .Lslot + 8
    .endr
.endm

.macro restore registers:vararg
    .set .Lslot, 0
    .irp register, \registers
        ld \register, .Lslot(sp)
        .cfi_restore \register
        .set .Lslot, .Lslot + 8
    .endr
.endm

.macro grow_stack size
    addi sp, sp, -(\size)
    .cfi_adjust_cfa_offset \size
.endm

/* Saves what Rust code may change. The probe's frame is then at 112(sp). */
.macro save_all
    grow_stack 112
    save ra, a2, a3, a4, a5, a6, a7, t0, t1, t2, t3, t4, t5, t6
.endm

.macro restore_all
    restore ra, a2, a3, a4, a5, a6, a7, t0, t1, t2, t3, t4, t5, t6
    grow_stack -112
.endm

/* A program with no libc may count on the zeros that the kernel leaves in its registers. */
function bolt_web_start
    .cfi_undefined ra
    addi sp, sp, -32
    sd a0, 0(sp)
    sd a1, 8(sp)
    sd ra, 16(sp)
    addi a0, sp, 32
    mv a1, sp
    call bolt_web_begin
    mv t1, a0
    ld a0, 0(sp)
    ld a1, 8(sp)
    ld ra, 16(sp)
    addi sp, sp, 32
    jr t1
end_function bolt_web_start

function bolt_web_begin
    save_all
    call {start}
    restore_all
    ret
end_function bolt_web_begin

function bolt_web_init
    tail {init}
end_function bolt_web_init

function bolt_web_fini
    tail {fini}
end_function bolt_web_fini

function bolt_web_attach
    save_all
    call {attach}
    restore_all
    ret
end_function bolt_web_attach

/* Counts a pair that is in the table, as indirect.rs describes. */
function bolt_web_indirect_atomic
    grow_stack 48
    save a2, a3, a4, a5, a6
    lla a5, bolt_web_config
    ld a2, {code}(a5)
    ld a3, {code_size}(a5)
    sub a4, a1, a5
    sub a2, a4, a2
    bgeu a2, a3, 5f
1:  addi a3, a0, 1
    slli a3, a3, 32
    or a2, a2, a3                       # the key
    ld a3, .Lhash_factor
    ld a4, {pair_mask}(a5)
    mul a3, a3, a2
    srli a3, a3, {hash_shift}
    and a3, a3, a4
    ld a4, {pair_keys}(a5)
    slli a3, a3, 3
    add a3, a3, a5
    add a3, a3, a4                       # its first slot
    addi a6, a3, 8 * {pair_probes}
2:  ld a4, 0(a3)
    bne a4, a2, 3f
    ld a4, {pair_key_to_counter}(a5)
    add a3, a3, a4
    li a4, 1
    amoadd.d zero, a4, (a3)
    .cfi_remember_state
    restore a2, a3, a4, a5, a6
    grow_stack -48
    ret
    resume_frame 48
5:  ld a3, {page_cache}(a5)             # outside this module: ask the page cache of foreign.rs
    add a3, a3, a5
    slli a4, a1, 40
    srli a4, a4, 52
    slli a4, a4, 3
    add a3, a3, a4
    ld a2, 0(a3)
    slli a3, a2, 8
    srli a3, a3, 40
    srli a4, a1, 24
    addi a4, a4, 1
    bne a3, a4, 4f
    slli a3, a3, 32
    xor a2, a2, a3
    slli a3, a1, 52
    srli a3, a3, 52
    or a2, a2, a3
    j 1b
3:  beqz a4, 4f
    addi a3, a3, 8
    bne a3, a6, 2b
4:  restore a2, a3, a4, a5, a6
    grow_stack -48
    save_all
    call {record}
    restore_all
    ret
end_function bolt_web_indirect_atomic

function bolt_web_event
    save_all
    mv a1, sp
    ld a2, 112(sp)
    call {event}
    restore_all
    ret
end_function bolt_web_event

.option arch, +d, +v

.macro each_float action
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
        \action f\n, 48 + 8 * \n(s0)
    .endr
.endm

.macro each_vector action
    csrr t0, vlenb
    slli t0, t0, 3
    ld t1, 304(s0)
    .irp n, 0, 8, 16, 24
        \action v\n, (t1)
        add t1, t1, t0
    .endr
.endm

/* Calls a3. a4 says whether the CPU has vectors, and a5 is the area for them, or 0. */
function bolt_web_save_vectors
    grow_stack 320
    save ra, s0
    mv s0, sp
    .cfi_def_cfa_register s0
    frcsr t0
    sd t0, 16(s0)
    each_float fsd
    bnez a4, 1f
    jalr a3
    j 2f
1:  csrr t0, vl
    sd t0, 24(s0)
    csrr t0, vtype
    sd t0, 32(s0)
    csrr t0, vcsr
    sd t0, 40(s0)
    vsetvli t0, zero, e8, m8, ta, ma
    csrr t0, vlenb
    slli t0, t0, 5
    li t1, {vector_area_size}
    beqz a5, 3f
    bleu t0, t1, 4f
3:  sub sp, sp, t0
    mv a5, sp
4:  sd a5, 304(s0)
    each_vector vs8r.v
    jalr a3
    vsetvli t0, zero, e8, m8, ta, ma
    each_vector vl8re8.v
    ld t0, 24(s0)
    ld t1, 32(s0)
    vsetvl zero, t0, t1
    ld t0, 40(s0)
    csrw vcsr, t0
2:  each_float fld
    ld t0, 16(s0)
    fscsr t0
    mv sp, s0
    .cfi_def_cfa_register sp
    restore ra, s0
    grow_stack -320
    ret
end_function bolt_web_save_vectors

.option pop
