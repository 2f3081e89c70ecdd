/* What a `call-at` edit passes to your function:
 *
 *     void observe(struct bolt_web_registers *registers);
 *
 * The program goes on with whatever you store there, except for the stack pointer and `address`, which you can only
 * read. `address` is the one in the edit, so one function can serve several places.
 *
 * SPDX-License-Identifier: 0BSD
 */
#ifndef BOLT_WEB_REGISTERS_H
#define BOLT_WEB_REGISTERS_H

#include <stdint.h>

/* On every CPU, BOLT_WEB_ARGUMENT is an integer or pointer argument, counted from 0, at a function's first instruction.
 * BOLT_WEB_RESULT is the result, at a return or just after a call. Both can be assigned to. */

#if defined(__x86_64__)

struct bolt_web_registers {
    uint64_t rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15;
    uint64_t rflags;
    uint64_t address;
};

#define BOLT_WEB_ARGUMENT(registers, index) \
    (*((index) == 0   ? &(registers)->rdi   \
       : (index) == 1 ? &(registers)->rsi   \
       : (index) == 2 ? &(registers)->rdx   \
       : (index) == 3 ? &(registers)->rcx   \
       : (index) == 4 ? &(registers)->r8    \
                      : &(registers)->r9))
#define BOLT_WEB_RESULT(registers) ((registers)->rax)

#elif defined(__aarch64__)

struct bolt_web_registers {
    uint64_t x[31];
    uint64_t sp;
    uint64_t nzcv;
    uint64_t address;
};

#define BOLT_WEB_ARGUMENT(registers, index) ((registers)->x[index])
#define BOLT_WEB_RESULT(registers) ((registers)->x[0])

#elif defined(__riscv) && __riscv_xlen == 64

struct bolt_web_registers {
    uint64_t address;
    uint64_t ra, sp, gp, tp, t0, t1, t2, s0, s1;
    uint64_t a[8];
    uint64_t s2, s3, s4, s5, s6, s7, s8, s9, s10, s11, t3, t4, t5, t6;
};

#define BOLT_WEB_ARGUMENT(registers, index) ((registers)->a[index])
#define BOLT_WEB_RESULT(registers) ((registers)->a[0])

#else
#error "bolt-web changes code for x86-64, AArch64 and 64-bit RISC-V"
#endif

#endif
