use bolt_web_tests::sandbox;

use super::Trial;

/// A stripped program without unwind tables, whose `main` starts with `code`.
fn assembled(code: &str) -> Trial {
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
