//! XRay's interface, as a rewritten program exports it.

use bolt_web_tests::{Cpu, calls, sandbox};

const COMPILE: &str = "-O2 -pthread -I$TESTS/cases -I$TESTS/../crates/runtime/xray";
const PROGRAMS: &str = "$TESTS/suites/trace/programs";
const REAL_XRAY: &str = "clang-19 -DREAL_XRAY -fxray-instrument";

#[test]
fn a_program_patches_its_own_functions() {
    for cpu in Cpu::ALL {
        for flags in ["", "-fno-pie -no-pie"] {
            let (gcc, emulator) = (cpu.tool("gcc"), cpu.emulator());
            sandbox!().run(&format!(
                "{gcc} {flags} {COMPILE} {PROGRAMS}/api.c -o old
                bolt-web-cli instrument old -o new --mode trace
                {emulator} ./new"
            ));
        }
    }
}

#[test]
fn the_same_program_passes_under_real_xray_and_keeps_it_in_every_mode() {
    let sandbox = sandbox!();
    let id = sandbox.run(&format!("{REAL_XRAY} {COMPILE} {PROGRAMS}/api.c -o old; ./old"));
    for mode in ["edges", "calls", "trace"] {
        assert_eq!(sandbox.run(&format!("bolt-web-cli instrument old -o new --mode {mode} >&2; ./new")), id);
    }
}

#[test]
fn a_handler_may_use_any_register_and_call_traced_code() {
    let avx = std::fs::read_to_string("/proc/cpuinfo").unwrap().contains(" avx ");
    let builds = Cpu::ALL.map(|cpu| (cpu, "")).into_iter().chain(avx.then_some((Cpu::X86_64, "-mavx")));
    for (cpu, flags) in builds {
        let (gcc, emulator) = (cpu.tool("gcc"), cpu.emulator());
        let sandbox = sandbox!();
        sandbox.run(&format!(
            "{gcc} {flags} {COMPILE} {PROGRAMS}/handler.c -o old
            bolt-web-cli instrument old -o new --mode trace
            {emulator} ./new"
        ));
        // qemu's own choice of CPU has SVE, and lacks RISC-V's vectors.
        match cpu {
            Cpu::AArch64 => sandbox.run(&format!("{emulator} -cpu cortex-a57 ./new")),
            Cpu::RiscV64 => sandbox.run(&format!("{emulator} -cpu rv64,v=true,vext_spec=v1.0 ./new")),
            Cpu::X86_64 => sandbox.run(if flags.is_empty() { "qemu-x86_64 -cpu Nehalem ./new" } else { "./new" }),
        };
    }
}

#[test]
fn the_example_handler_counts_calls_from_before_the_first_hook() {
    let sandbox = sandbox!();
    let counts = sandbox.run(&format!(
        "gcc -O2 -Wall -Werror -shared -fPIC $TESTS/../crates/runtime/xray/count_calls.c -o count_calls.so
        gcc {COMPILE} -rdynamic {PROGRAMS}/log.c -o old
        bolt-web-cli instrument old -o new --mode trace >&2
        LD_PRELOAD=./count_calls.so ./old
        LD_PRELOAD=./count_calls.so ./new 2>&1"
    ));
    for line in [" 1 _start", " 1 main", " 10 outer", " 20 inner"] {
        assert!(counts.lines().any(|found| found.ends_with(line)), "{counts}");
    }
    assert!(calls(&sandbox.report("old"), "outer").is_none_or(|count| count == 0));
}
