//! What `instrument` leaves out, and what it refuses.

use bolt_web_tests::{Sandbox, calls, sandbox};

fn built(case: &str, flags: &str) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!("g++ -O2 -w -fpermissive {flags} $TESTS/cases/{case} -o prog"));
    sandbox
}

fn skipped(sandbox: &Sandbox, options: &str, name: &str) -> Option<String> {
    let listing = sandbox.json(&format!("bolt-web-cli instrument prog -o new --json {options}"));
    let function = listing["functions"].as_array().unwrap().iter().find(|function| function["name"] == name).unwrap();
    function["skipped"].as_str().map(str::to_owned)
}

#[test]
fn only_and_skip_choose_functions_and_keep_counts_exact() {
    let sandbox = built("eh_frames.cpp", "");
    assert_eq!(skipped(&sandbox, "--only 'un*' --only relay", "descend").unwrap(), "the options leave it out");
    assert_eq!(sandbox.run("./new"), sandbox.run("./prog"));
    let report = sandbox.report("prog");
    assert_eq!(["unwound", "relay", "descend"].map(|name| calls(&report, name)), [Some(210), Some(30), None]);

    assert!(skipped(&sandbox, "--skip relay", "relay.cold").is_some());
    assert_eq!(sandbox.run("rm -r profiles; ./new"), sandbox.run("./prog"));
    let report = sandbox.report("prog");
    assert_eq!(["unwound", "relay", "descend"].map(|name| calls(&report, name)), [Some(210), None, Some(210)]);
}

#[test]
fn a_pattern_that_matches_nothing_is_refused() {
    let sandbox = built("longjmp.c", "");
    assert!(sandbox.refusal("bolt-web-cli instrument prog -o new --only nonesuch").contains("no function matches"));
    assert!(!sandbox.path("new").exists());
}

#[test]
fn a_name_among_others_that_matches_nothing_gets_a_warning() {
    let script = "bolt-web-cli instrument prog -o new --only main --only 'ma*' --only mian --skip 'non?such' --json";
    let warnings = &built("longjmp.c", "").json(script)["warnings"];
    assert_eq!(warnings, &serde_json::json!(["no function matches mian", "no function matches non?such"]));
}

#[test]
fn a_skipped_function_has_its_reason() {
    assert!(skipped(&built("x86_rseq.c", "-xc"), "", "spin_until_aborted").unwrap().contains("restartable sequence"));
    assert!(skipped(&built("fault_address.c", "-xc"), "", "safe_fetch").unwrap().contains("program counter"));
    assert!(skipped(&built("call_over_data.c", "-xc"), "", "greet").unwrap().contains("return address"));
}

#[test]
fn unfit_files_get_one_sentence_and_no_output() {
    let sandbox = built("longjmp.c", "");
    sandbox.write("script", "#!/bin/sh\n");
    sandbox.write("go.c", r#"const char info[] __attribute__((section(".go.buildinfo"))) = "go"; int main(void) {}"#);
    sandbox
        .run("head -c 5000 prog >short; bolt-web-cli instrument prog -o twice; gcc go.c -o go; gcc -c go.c -o object");
    sandbox.run("echo '.globl _start; _start: ret' | as --32 -o narrow.o; ld -m elf_i386 narrow.o -o narrow");
    let causes = [
        ("script", "script"),
        ("short", "damaged"),
        ("twice", "already rewritten"),
        ("go", "Go program"),
        ("object", "object file"),
        ("narrow", "64-bit"),
    ];
    for (file, cause) in causes {
        let complaint = sandbox.refusal(&format!("bolt-web-cli instrument {file} -o out"));
        assert!(complaint.contains(cause) && complaint.lines().count() == 1, "{complaint}");
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn the_output_does_not_depend_on_the_number_of_threads() {
    let script = "for n in 1 5; do RAYON_NUM_THREADS=$n bolt-web-cli instrument /usr/bin/grep -o $n; done; cmp 1 5";
    assert!(sandbox!().run(script).contains("functions instrumented"));
}

#[test]
fn a_jump_that_leaves_the_copy_makes_its_counts_unknown() {
    let sandbox = sandbox!();
    // The jump lands in the middle of a block, which nothing in the file shows.
    sandbox.write(
        "hidden.c",
        r#"long hop(long);
        __asm__(".globl hop; .type hop, @function; hop: .cfi_startproc; lea hop(%rip), %rax; add %rdi, %rax;"
                "test %rdi, %rdi; jz 1f; jmp *%rax; 1: xor %eax, %eax; .org hop + 32, 0x90; mov $7, %eax; ret;"
                ".cfi_endproc; .size hop, . - hop");
        int main(int count, char **words) { return hop(0) + hop(count > 1 ? 32 : 0) != 14; }"#,
    );
    sandbox.run("gcc -O2 hidden.c -o prog; bolt-web-cli instrument prog -o new; ./new");
    let entry_count = || {
        let report = sandbox.report("prog");
        let hop = report["functions"].as_array().unwrap().iter().find(|function| function["name"] == "hop").unwrap();
        (hop["calls"].as_u64(), hop["blocks"][0]["count"].as_u64())
    };
    assert_eq!(entry_count(), (Some(2), Some(2)));
    sandbox.run("./new away");
    assert_eq!(entry_count(), (Some(4), None));
}

#[test]
fn unwind_tables_are_found_in_a_static_program_with_no_section_headers() {
    for cpu in bolt_web_tests::Cpu::ALL {
        let (sandbox, emulator) = (sandbox!(), cpu.emulator());
        sandbox.run(&format!("{} -O2 -static -s $TESTS/cases/eh_frames.cpp -o prog", cpu.tool("g++")));
        sandbox.run("llvm-objcopy-19 --strip-sections prog; bolt-web-cli instrument prog -o new");
        assert_eq!(sandbox.run(&format!("{emulator} ./new")), sandbox.run(&format!("{emulator} ./prog")));
    }
}

#[test]
fn a_profile_that_is_named_twice_counts_once() {
    let sandbox = built("longjmp.c", "");
    sandbox.run("bolt-web-cli instrument prog -o new; ./new");
    assert_eq!(sandbox.json("bolt-web-cli report prog profiles profiles/*.bwprof --format json")["runs"], 1);
}
