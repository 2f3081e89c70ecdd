//! Exceptions and backtraces pass through the copies.

use bolt_web_tests::{Cpu, calls, sandbox};

#[test]
fn functions_in_basic_block_sections_move_with_their_exception_tables() {
    for flags in ["-O2", "-O0 -no-pie -fno-pie", "-O2 -s"] {
        let sandbox = sandbox!();
        let expected = sandbox
            .run(&format!("clang++-19 {flags} -fbasic-block-sections=all $TESTS/cases/eh_frames.cpp -o old; ./old"));
        let summary = sandbox.json("bolt-web-cli instrument old -o new --json");
        let reasons = summary["functions"].as_array().unwrap().iter().filter_map(|it| it["skipped"].as_str());
        assert_eq!(reasons.filter(|reason| reason.contains("exception")).count(), 0, "{flags}");
        assert_eq!(sandbox.run("./new"), expected, "{flags}");
        assert_eq!(sandbox.run("bolt-web-cli optimize old profiles -o fast >&2; ./fast"), expected, "{flags}");
        if !flags.ends_with("-s") {
            let report = sandbox.report("old");
            assert_eq!(["descend", "unwound", "relay"].map(|name| calls(&report, name)), [210, 210, 30].map(Some));
        }
    }
}

/// A capture leaves out the frames up to its own, which it knows by its address.
#[test]
fn a_rust_backtrace_has_the_same_frames() {
    let sandbox = sandbox!();
    let main = r#"fn main() { println!("{}{}", Backtrace::force_capture(), Backtrace::capture()) }"#;
    sandbox.write("main.rs", format!("use std::backtrace::Backtrace; {main}"));
    sandbox.run("rustc -C strip=debuginfo main.rs -o old");
    let expected = sandbox.run("RUST_BACKTRACE=1 ./old");
    assert!(expected.lines().next().unwrap().contains("main::main"), "{expected}");
    assert_eq!(sandbox.run("bolt-web-cli instrument old -o new >&2; RUST_BACKTRACE=1 ./new"), expected);
}

#[test]
fn records_that_the_index_leaves_out_are_kept() {
    let sandbox = sandbox!();
    sandbox.run("g++ -O2 $TESTS/cases/eh_frames.cpp -o whole; objcopy -O binary -j .eh_frame_hdr whole index");
    let mut index = sandbox.read("index");
    index[8..12].copy_from_slice(&2u32.to_le_bytes());
    sandbox.write("index", index);
    sandbox.run("objcopy --update-section .eh_frame_hdr=index whole partial");
    let records =
        |file| sandbox.run(&format!("bolt-web-cli instrument {file} -o new >&2; readelf -wf new | grep -c FDE"));
    assert_eq!(records("partial"), records("whole"));
}

#[test]
fn an_index_whose_records_were_removed_is_no_damage() {
    let sandbox = sandbox!();
    let expected = sandbox.run("gcc -O2 $TESTS/cases/tail_calls.c -o whole; objcopy -R .eh_frame whole old; ./old");
    assert_eq!(sandbox.run("bolt-web-cli instrument old -o new >&2; ./new"), expected);
}

/// gimli, which runs them for the verifier, refuses each of these or differs from libgcc on it.
#[test]
fn unusual_unwind_programs_pass_the_verifier() {
    let sandbox = sandbox!();
    let sizes = "nop; .cfi_remember_state; .cfi_escape 0x2e, 16; nop; .cfi_restore_state; nop; .cfi_escape 0x2e, 0";
    for (cpu, directives, skipped) in [
        (Cpu::AArch64, ".cfi_b_key_frame; pacibsp; .cfi_negate_ra_state; autibsp; .cfi_negate_ra_state", false),
        (Cpu::X86_64, ".cfi_restore %rbx; push %rbx; .cfi_offset %rbx, -16; pop %rbx; .cfi_restore %rbx", false),
        // The last directive brings back the rule that the first, which is in the CIE, has set.
        (Cpu::X86_64, ".cfi_offset 3, -1560; .cfi_restore 6; nop; .cfi_offset 3, -16; nop; .cfi_restore 3", false),
        (Cpu::X86_64, ".cfi_undefined 3; .cfi_restore 70; nop; .cfi_offset 3, -16; nop; .cfi_restore 3", false),
        (Cpu::X86_64, sizes, false),
        // The obsolete `DW_CFA_GNU_negative_offset_extended`.
        (Cpu::X86_64, "nop; .cfi_escape 0x2f, 3, 1", true),
    ] {
        let body = format!(".cfi_startproc; {directives}; .rept 8; nop; .endr; ret; .cfi_endproc");
        sandbox.write("f.s", format!(".globl f; .type f, %function; f: {body}\n"));
        let build = format!("{} -shared -nostdlib -z noexecstack f.s -o old", cpu.tool("gcc"));
        let listing = sandbox.json(&format!("{build}; bolt-web-cli instrument old -o new --json"));
        assert_eq!(listing["functions"][0]["skipped"].is_string(), skipped, "{directives}: {listing}");
    }
}
