//! Samples and call counts steer the layout as the counts that they imply would.

use std::fmt::Write;

use bolt_web_tests::{Cpu, Sandbox, hex, sandbox};

use crate::layout::taken_branches;
use crate::{assert_same_behaviour, disassembly, has_moved, optimize, profiled};

/// Writes `perf.fdata`, with one sample for each `period` instructions of the exact profile, give or take a half.
fn sample(sandbox: &Sandbox, period: f64) {
    let (mut random, mut fdata) = (fastrand::Rng::with_seed(20), "no_lbr\n".to_owned());
    let report = sandbox.json("bolt-web-cli report old profiles --format json");
    for function in report["functions"].as_array().unwrap() {
        let name = function["name"].as_str().unwrap();
        for block in function["blocks"].as_array().unwrap().iter().filter(|_| !name.contains('.')) {
            let ran = block["count"].as_f64().unwrap() * block["instructions"].as_f64().unwrap();
            let samples = (ran * (0.5 + random.f64()) / period) as u64;
            writeln!(fdata, "1 {name} {:x} {samples}", hex(&block["address"]) - hex(&function["address"])).unwrap();
        }
    }
    sandbox.write("perf.fdata", fdata);
}

#[test]
fn samples_save_most_of_the_taken_branches_that_exact_counts_do() {
    let sandbox = profiled(Cpu::X86_64, "g++ -O2", "edges");
    optimize(&sandbox, "profiles");
    let (original, exact) = (taken_branches(&sandbox, "old"), taken_branches(&sandbox, "new"));
    sample(&sandbox, 200.0);
    let result = optimize(&sandbox, "perf.fdata");
    let sampled = taken_branches(&sandbox, "new");
    assert!(original - sampled > 0.8 * (original - exact), "{original} {exact} {sampled}");
    assert!(result["after"]["taken_branches"].is_null() && result["no_gain"].is_null());
    assert_same_behaviour(&sandbox, Cpu::X86_64);
}

#[test]
fn samples_change_no_behaviour_on_the_other_cpus() {
    for cpu in Cpu::ALL.into_iter().filter(|&cpu| cpu != Cpu::X86_64) {
        let sandbox = profiled(cpu, &format!("{} -O2", cpu.tool("g++")), "edges");
        sample(&sandbox, 200.0);
        assert!(has_moved(&optimize(&sandbox, "perf.fdata"), "weigh"));
        assert_same_behaviour(&sandbox, cpu);
    }
}

#[test]
fn code_that_must_have_run_stays_hot_without_a_sample() {
    let sandbox = sandbox!();
    sandbox.write(
        "gaps.s",
        ".macro function name; .p2align 6; .globl \\name; .type \\name, @function; \\name:; .endm
         function main; push %rbx; mov $100, %ebx
         1: call work; dec %ebx; jnz 1b; pop %rbx; xor %eax, %eax; ret; .size main, . - main
         function work; push %rbx; test %ebx, %ebx; jz 2f
         call unseen; mov $0x1111, %eax; jmp 1f
         2: mov $0x2222, %eax; ud2
         .p2align 6; 1: pop %rbx; ret; .size work, . - work
         function unseen; mov $1, %eax; ret; .size unseen, . - unseen
         function unused; mov $2, %eax; ret; .size unused, . - unused
         .section .note.GNU-stack",
    );
    sandbox.write("perf.fdata", "no_lbr\n1 work 0 60\n1 work 40 30\n1 main 6 10\n");
    sandbox.run("gcc gaps.s -o old");
    let result = optimize(&sandbox, "perf.fdata");
    assert!(has_moved(&result, "unseen") && !has_moved(&result, "unused"));
    assert!(disassembly(&sandbox, "work").contains("0x1111") && disassembly(&sandbox, "work.cold").contains("0x2222"));
    sandbox.run("./new");
}
