use bolt_web_tests::sandbox;

use super::Trial;

/// A stripped program with no unwind tables but those of `code`, whose `main` starts with `code`.
pub fn assembled(code: &str) -> Trial {
    let sandbox = sandbox!();
    sandbox
        .write("code.s", format!(".globl main\n.text\nmain:\n{code}\nret\n.section .note.GNU-stack,\"\",@progbits\n"));
    sandbox.run("gcc -s code.s -o program");
    Trial::new(sandbox.read("program"))
}

#[test]
fn a_long_chain_of_calls() {
    assembled(".rept 30000\ncall 1f\nret\n.p2align 4\n1:\n.endr").costs_little();
}

#[test]
fn a_long_chain_of_jumps_backwards() {
    assembled("jmp 2f\n1: ret\n.rept 30000\n3: add %rbx, %rax\njnz 1b\n.set next, 3b\n1: jmp next\n.endr\n2: jmp 1b")
        .costs_little();
}

#[test]
fn many_jumps_through_one_long_table() {
    let jump = "1: cmp $2499, %edi\nja 2f\nmov %edi, %edi\nlea table(%rip), %rdx\nmovslq (%rdx,%rdi,4), %rax\nadd %rdx, %rax\njmp *%rax";
    let entry = ".pushsection .rodata\n.long 1b - table\n.popsection\n2:";
    assembled(&format!(".pushsection .rodata\ntable:\n.popsection\n.rept 2500\n{jump}\n{entry}\n.endr")).costs_little();
}

#[test]
fn many_pointers_into_a_long_run_that_is_no_function() {
    let entry = "1: clc\nclc\n.pushsection .data.rel.ro, \"aw\"\n.quad 1b\n.popsection";
    assembled(&format!("ret\n.byte 6\n.rept 30000\n{entry}\n.endr\n.byte 6")).costs_little();
}

#[test]
fn a_branch_to_no_instruction_beside_a_computed_jump() {
    assembled(".cfi_startproc\njz 1f\nadd %rdi, %rax\njmp *%rax\n1: .byte 6\nret\n.cfi_endproc").costs_little();
}
