.macro function name
    .globl \name
    .hidden \name
    .type \name, %function
    .balign 16
\name:
    .cfi_startproc
.endm

.macro end_function name
    .cfi_endproc
    .size \name, . - \name
.endm

/* Undoes an early return's unwind rules. The assembler's own idea of the frame's size needs telling too. */
.macro resume_frame size
    .cfi_restore_state
    .cfi_def_cfa_offset \size
.endm

/* The rewriter fills in the config. */
.section .bolt_web_config, "a"
    .balign 8
    .globl bolt_web_config
    .hidden bolt_web_config
bolt_web_config:
    .zero {config_size}
.Lhash_factor:
    .8byte {hash_factor}

.section .text.bolt_web_entries, "ax"
