//! Where the code goes, and whether the figures are true.

use bolt_web_tests::{Cpu, Sandbox, sandbox};

use crate::{TRAINING, disassembly, has_moved, optimize, profiled};

#[test]
fn only_what_ran_moves_and_its_cold_parts_come_last() {
    let sandbox = profiled(Cpu::X86_64, "clang++-19 -O2", "edges");
    let result = optimize(&sandbox, "profiles");
    assert!(has_moved(&result, "weigh") && !has_moved(&result, "audit") && !has_moved(&result, "by_sea"));
    assert!(result["no_gain"].is_null());

    let (old, new) = (sandbox.symbols("old"), sandbox.symbols("new"));
    assert_eq!((new["audit"], new["weigh.orig"]), (old["audit"], old["weigh"]));
    for hot in ["main", "route", "weigh"] {
        assert!(["main.cold", "route.cold", "weigh.cold"].iter().all(|&cold| new[hot] < new[cold]));
    }
    assert!(
        disassembly(&sandbox, "weigh.cold").contains("printf") && !disassembly(&sandbox, "weigh").contains("printf")
    );
    assert!(disassembly(&sandbox, "route.cold").contains("_Unwind_Resume"));
}

#[test]
fn calls_take_the_short_way() {
    let sandbox = profiled(Cpu::X86_64, "g++ -O2", "edges");
    optimize(&sandbox, "profiles");
    assert!(disassembly(&sandbox, "audit").contains("<weigh>"));
    assert!(disassembly(&sandbox, "ship").contains("<by_air>"));
    let main = disassembly(&sandbox, "main");
    assert!(main.contains("<by_air>") && !main.contains("strtoul@plt"), "{main}");
}

/// The jumps and taken branches that callgrind sees in the program itself.
pub fn taken_branches(sandbox: &Sandbox, file: &str) -> f64 {
    let printed = sandbox.run(&format!(
        "valgrind -q --tool=callgrind --collect-jumps=yes --dump-instr=yes --compress-strings=no \
         --callgrind-out-file=jumps ./{file} {TRAINING} >/dev/null; cat jumps"
    ));
    let mut is_inside = false;
    let counts = printed.lines().filter_map(|line| {
        if let Some(function) = line.strip_prefix("fn=") {
            is_inside = ["main", "route", "weigh"].contains(&function);
        }
        let rest = line.strip_prefix("jump=").or(line.strip_prefix("jcnd=")).filter(|_| is_inside)?;
        rest.split([' ', '/']).next()?.parse::<f64>().ok()
    });
    counts.sum()
}

#[test]
fn callgrind_sees_the_taken_branches_that_are_forecast() {
    let sandbox = profiled(Cpu::X86_64, "g++ -O2", "edges");
    let result = optimize(&sandbox, "profiles");
    for (side, file) in [("before", "old"), ("after", "new")] {
        // callgrind takes the tail call in `ship` for a call.
        let forecast = result[side]["taken_branches"].as_f64().unwrap() - 2000.0;
        let seen = taken_branches(&sandbox, file);
        assert!((forecast - seen).abs() < 20.0, "{side}: {forecast} forecast, {seen} seen");
    }
}

#[test]
fn a_huge_function_is_reordered_and_aligned_for_huge_pages() {
    let sandbox = sandbox!();
    sandbox.write(
        "huge.s",
        ".globl main; .type main, @function
         main: xor %eax, %eax
         .rept 50000
            test %edi, %edi; jnz 1f; inc %eax
         1: lea 0x1000(%rsi), %rsi
         .endr
         ret; .size main, . - main
         .section .note.GNU-stack",
    );
    sandbox.run("gcc huge.s -o old; bolt-web-cli instrument old -o counted; ./counted");
    let result = optimize(&sandbox, "profiles");
    assert!(result["before"]["taken_branches"].as_u64().unwrap() >= 50000);
    assert!(result["after"]["taken_branches"].as_u64().unwrap() < 200);
    assert_eq!(result["huge_pages"], true);
    sandbox.run(
        "./new; readelf -lW new | grep -E 'LOAD +0x[0-9a-f]*00000 0x[0-9a-f]*00000 .* 0x200000 0x200000 R E 0x200000'",
    );
}
