/* A probe steps over the red zone, pushes the arguments, calls, and pops them. Every register and flag is kept. */

.macro save register
    push %\register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %\register, 0
.endm

.macro restore register
    pop %\register
    .cfi_adjust_cfa_offset -8
    .cfi_restore %\register
.endm

.macro open_frame
    save rbp
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
.endm

.macro close_frame
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
.endm

/* Saves what Rust code may change, and aligns the stack. The arguments are then at 16(%rbp) and 24(%rbp). */
.macro save_all
    open_frame
    pushfq
    cld
    .set .Lslot, -24
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
        push %\register
        .set .Lslot, .Lslot - 8
        .cfi_offset %\register, .Lslot
    .endr
    and $-16, %rsp
.endm

.macro restore_all
    lea -80(%rbp), %rsp
    .irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
        pop %\register
        .cfi_restore %\register
    .endr
    popfq
    close_frame
.endm

/* A program with no libc may count on the zeros that the kernel leaves in its registers. */
function bolt_web_start
    .cfi_undefined %rip
    endbr64
    push %rdx
    push %rdx
    call bolt_web_begin
    mov 8(%rsp), %rdx
    lea 16(%rsp), %rsp
    jmp *-16(%rsp)
end_function bolt_web_start

function bolt_web_begin
    save_all
    lea 32(%rbp), %rdi
    lea 24(%rbp), %rsi
    call {start}
    mov %rax, 16(%rbp)
    restore_all
    ret
end_function bolt_web_begin

function bolt_web_init
    endbr64
    jmp {init}
end_function bolt_web_init

function bolt_web_fini
    endbr64
    jmp {fini}
end_function bolt_web_fini

/* Returns if %rax is the thread pointer. Otherwise, and from label 1, attaches. */
.macro end_check
    cmp %fs:0, %rax
    jne 1f
    .cfi_remember_state
    restore rcx
    restore rax
    ret
    resume_frame 24
1:  restore rcx
    restore rax
    jmp bolt_web_attach
.endm

/* The checks of lanes/mod.rs, for any thread but the first. These two may change the flags. */
function bolt_web_check_segment
    save rax
    save rcx
    lea bolt_web_config(%rip), %rcx
    add {wiped}(%rcx), %rcx
    cmpq $0, {lanes_end}(%rcx)          /* until a thread has a lane, rdgsbase may fault */
    je 1f
    rdgsbase %rax
    cmp {lanes_end}(%rcx), %rax
    jae 1f
    mov {owners}(%rcx,%rax), %rax
    end_check
end_function bolt_web_check_segment

function bolt_web_check_table
    save rax
    save rcx
    lea bolt_web_config(%rip), %rax
    add {slots}(%rax), %rax
    mov %fs:{slot_word}, %rcx
    mov -{slot_table_size}(%rax,%rcx), %rax
    end_check
end_function bolt_web_check_table

/* After a fallback every check calls this, so it has a quick way out, which leaves the flags alone. */
function bolt_web_attach
    save rcx
    save rdx
    lea bolt_web_config(%rip), %rdx
    mov {wiped}(%rdx), %rcx
    movzbl (%rdx,%rcx), %ecx
    restore rdx
    jrcxz 1f
    .cfi_remember_state
    restore rcx
    ret
    resume_frame 16
1:  restore rcx
    save_all
    call {attach}
    restore_all
    ret
end_function bolt_web_attach

function bolt_web_guard
    save_all
    mov %rdi, %rsi
    mov %eax, %edi
    mov %r10, %rdx
    mov %r8, %rcx
    call {guard}
    restore_all
    ret
end_function bolt_web_guard

/* %ax holds the flags. Adding 127 to the 0 or 1 in %al brings back the overflow flag. */
.macro leave_indirect
    add $127, %al
    sahf
    restore rsi
    restore rdx
    restore rcx
    restore rax
.endm

/* Counts a pair that is in the table, as indirect.rs describes. The site is at 8(%rsp), the target at 16(%rsp). */
.macro indirect scheme
function bolt_web_indirect_\scheme
    save rax
    save rcx
    save rdx
    save rsi
    lahf
    seto %al
    lea bolt_web_config(%rip), %rsi
    mov 48(%rsp), %rcx
    sub %rsi, %rcx
    sub {code}(%rsi), %rcx
    cmp {code_size}(%rsi), %rcx
    jae 5f
6:  mov 40(%rsp), %edx
    inc %edx
    shl $32, %rdx
    or %rdx, %rcx                       /* the key */
    mov .Lhash_factor(%rip), %rdx
    imul %rcx, %rdx
    shr ${hash_shift}, %rdx
    and {pair_mask}(%rsi), %rdx
    lea (%rsi,%rdx,8), %rdx
    add {pair_keys}(%rsi), %rdx         /* its first slot */
    cmp (%rdx), %rcx
    jne 2f
1:  add {pair_key_to_counter}(%rsi), %rdx
.ifc \scheme, atomic
    lock
.endif
.ifc \scheme, segment
    .globl bolt_web_prefix_segment
bolt_web_prefix_segment:
    .byte 0x65                          /* gs */
.endif
.ifc \scheme, table
    sub %rsi, %rdx
    sub {counters}(%rsi), %rdx
    add {slots}(%rsi), %rsi
    add %fs:{slot_word}, %rsi
    add (%rsi), %rdx
    .globl bolt_web_prefix_table
bolt_web_prefix_table:
    .byte 0x3e                          /* ds */
.endif
    incq (%rdx)
    .cfi_remember_state
    leave_indirect
    ret
    resume_frame 40
2:  lea 8 * {pair_probes}(%rdx), %rsi
3:  cmpq $0, (%rdx)
    je 4f
    add $8, %rdx
    cmp %rsi, %rdx
    je 4f
    cmp (%rdx), %rcx
    jne 3b
    lea bolt_web_config(%rip), %rsi
    jmp 1b
5:  mov 48(%rsp), %rcx                  /* outside this module: ask the page cache of foreign.rs */
    mov %ecx, %edx
    shr $9, %edx
    and $0x7ff8, %edx
    add {page_cache}(%rsi), %rdx
    mov (%rsi,%rdx), %rdx
    shr $24, %rcx
    inc %rcx
    cmp $0xffffff, %rcx
    ja 4f
    shl $32, %rcx
    xor %rcx, %rdx
    mov %rdx, %rcx
    shr $32, %rcx
    test $0xffffff, %ecx
    jnz 4f
    mov 48(%rsp), %ecx
    and $0xfff, %ecx
    or %rdx, %rcx
    jmp 6b
4:  leave_indirect
    jmp bolt_web_record
end_function bolt_web_indirect_\scheme
.endm

indirect atomic
indirect segment
indirect table

function bolt_web_record
    save_all
    mov 16(%rbp), %edi
    mov 24(%rbp), %rsi
    call {record}
    restore_all
    ret
end_function bolt_web_record

function bolt_web_event
    save_all
    mov %rdi, %rdx
    mov 16(%rbp), %edi
    mov %rbp, %rsi
    call {event}
    restore_all
    ret
end_function bolt_web_event

/* Calls %rcx. %r8 says whether the CPU has xsave. The mask takes x87, SSE, AVX, AVX-512 and APX, which fit in 2688
   bytes. The x87 stack may hold a result, and the callee expects it empty. */
function bolt_web_save_vectors
    open_frame
    push %r8
    sub $2688, %rsp
    and $-64, %rsp
    test %r8, %r8
    jnz 1f
    fxsave64 (%rsp)
    jmp 2f
1:  .irp offset, 512, 520, 528, 536, 544, 552, 560, 568
        movq $0, \offset(%rsp)
    .endr
    mov %rdx, %r9
    mov $0x800e7, %eax
    xor %edx, %edx
    xsave64 (%rsp)
    mov %r9, %rdx
2:  emms
    call *%rcx
    cmpq $0, -8(%rbp)
    jne 3f
    fxrstor64 (%rsp)
    jmp 4f
3:  mov $0x800e7, %eax
    xor %edx, %edx
    xrstor64 (%rsp)
4:  close_frame
    ret
end_function bolt_web_save_vectors
