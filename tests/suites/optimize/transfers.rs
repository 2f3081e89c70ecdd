//! Proofs about jump tables, and the shortcuts that a profile suggests, hold on the paths that it never saw.

use bolt_web_tests::{Cpu, Sandbox, sandbox};

use crate::{disassembly, has_moved, optimize};

/// Profiles a fixture without arguments, optimises it, and compares all three programs with and without one.
fn rewritten(cpu: Cpu, build: &str, fixture: &str) -> (Sandbox, serde_json::Value) {
    let (sandbox, emulator) = (sandbox!(), cpu.emulator());
    sandbox.run(&format!(
        "{build} $TESTS/suites/optimize/fixtures/{fixture} -o old
         bolt-web-cli instrument old -o counted; {emulator} ./counted"
    ));
    let result = optimize(&sandbox, "profiles");
    for arguments in ["", "all"] {
        let [old, counted, new] =
            ["old", "counted", "new"].map(|file| sandbox.run(&format!("{emulator} ./{file} {arguments}")));
        assert_eq!([&counted, &new], [&old, &old], "{build}, {arguments}");
    }
    (sandbox, result)
}

#[test]
fn an_index_is_checked_again_unless_the_original_surely_bounds_it() {
    let builds =
        [(Cpu::X86_64, "gcc -O2"), (Cpu::X86_64, "gcc -O2 -no-pie"), (Cpu::AArch64, "aarch64-linux-gnu-gcc -O2")];
    for (cpu, build) in builds {
        let (sandbox, result) = rewritten(cpu, build, "ranges.c");
        let unsound = ["too_narrow", "wrong_way", "other_flags", "second_way", "changed_later", "negative"];
        assert!(unsound.iter().all(|name| has_moved(&result, name)), "{result}");
        let bounded = disassembly(&sandbox, "bounded");
        assert_eq!(bounded.matches("\tcmp").count(), 1, "{bounded}");
    }
}

#[test]
fn usual_targets_are_reached_directly_and_all_others_still_are() {
    for build in ["gcc -O2", "gcc -O2 -fno-pie -no-pie"] {
        let (sandbox, result) = rewritten(Cpu::X86_64, build, "guesses.c");
        for caller in ["call", "tail_call"].map(|name| disassembly(&sandbox, name)) {
            assert!(caller.contains("<often>") && caller.contains("<sometimes>"), "{caller}");
        }
        assert!(!disassembly(&sandbox, "through_stub").contains("@plt"));
        // The C library alone calls it, by its old address.
        assert!(!has_moved(&result, "order") && result["left_hot_functions"] == 0, "{result}");
        let choose = disassembly(&sandbox, "choose");
        assert!(choose.contains("cmpq\t$0x3,"), "{choose}");
        assert!(has_moved(&result, "merged") && has_moved(&result, "nested"), "{result}");
        // Only a jump that is not proven tests for the addresses of old blocks.
        let tests_for_old_block = |name| {
            let old = sandbox.symbols("old")[name];
            let code = disassembly(&sandbox, name);
            let mut tests = code.lines().filter(|line| line.contains("\tlea") || line.contains("\tcmp"));
            tests.any(|line| (old + 1..old + 80).any(|address| line.contains(&format!("{address:#x}"))))
        };
        assert!(tests_for_old_block("merged") && !tests_for_old_block("nested"));
    }
}

#[test]
fn a_bounded_table_frees_its_body_for_the_entry_jump_and_a_loose_mask_makes_no_entry() {
    let (sandbox, result) = rewritten(Cpu::X86_64, "gcc -O2", "guesses.c");
    assert!(has_moved(&result, "cramped") && has_moved(&result, "masked"), "{result}");
    let old_body = disassembly(&sandbox, "cramped.orig");
    let jumps_to_copy = old_body.lines().filter(|line| line.contains("<cramped>") || line.contains("<cramped+"));
    assert_eq!(jumps_to_copy.count(), 1, "{old_body}");
}

#[test]
fn a_function_that_may_go_on_in_its_original_keeps_both_probes_and_stays_if_it_has_lines() {
    let (sandbox, result) = rewritten(Cpu::X86_64, "gcc -O2 -g", "guesses.c");
    assert!(!has_moved(&result, "merged") && has_moved(&result, "nested"), "{result}");
    assert_eq!(sandbox.run("readelf -n new | grep -c 'Name: merged'").trim(), "1");
    let (sandbox, _) = rewritten(Cpu::X86_64, "gcc -O2", "guesses.c");
    assert_eq!(sandbox.run("readelf -n new | grep -c 'Name: merged'").trim(), "2");
}

#[test]
fn routines_that_only_ifunc_slots_reach_do_not_make_libc_branch_more() {
    let sandbox = bolt_web_tests::sandbox!();
    sandbox.write(
        "copy.c",
        "#include <string.h>
         char from[512], to[512];
         int main(void) { for (int i = 0; i < 100000; i++) memcpy(to, from, 8 + i % 40), memset(from, i, 8 + i % 50); }",
    );
    sandbox.run(
        "gcc -O2 -fno-builtin copy.c -o copy; cp $(gcc -print-file-name=libc.so.6) old; mkdir lib
         bolt-web-cli instrument old -o lib/libc.so.6; LD_LIBRARY_PATH=lib ./copy",
    );
    let result = optimize(&sandbox, "profiles --debug-dir none");
    let [before, after] = ["before", "after"].map(|key| result[key]["taken_branches"].as_u64().unwrap());
    assert!(after <= before && before > 100_000, "{before} {after}");
}
