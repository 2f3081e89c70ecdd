# Older versions of LLVM jump through t0 as through any register. Runs as a constructor, with t3 live across the jump.
    .text
    .type through_t0, @function
through_t0:
    lla t1, .Ltable
    slli t0, a0, 2          # argc
    add t0, t0, t1
    li t3, 77
    lw t0, 0(t0)
    add t0, t0, t1
    jr t0
.Lnone:
    ret
.Lone:
    addi a0, t3, -77
    beqz a0, chosen
    unimp
    .size through_t0, . - through_t0

    .type chosen, @function
chosen:
    addi a0, a0, 100
    addi a0, a0, 200
    addi a0, a0, 300
    ret
    .size chosen, . - chosen

    .section .rodata
    .p2align 2
.Ltable:
    .word .Lnone - .Ltable, .Lone - .Ltable, 0

    .section .init_array, "aw"
    .p2align 3
    .quad through_t0
