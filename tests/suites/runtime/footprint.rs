//! What the runtime leaves alone: registers, the stack, and backtraces.

use bolt_web_tests::{Cpu, calls, sandbox};

use crate::support::*;

/// Single-steps through the calls that probes make. From every instruction gdb must find its way to `_start`.
#[test]
fn the_runtime_unwinds_at_every_instruction() {
    let walks = [
        ("edges", "bolt_web_attach", 700, "bolt_web_attach"),
        ("edges", "hits", 600, "bolt_web_record"),
        ("trace", "hits", 400, "bolt_web_event"),
    ];
    for (mode, start, steps, passed) in walks {
        let sandbox = stress("gcc -Wl,-z,now", &format!("--mode {mode}"));
        let walk = "stepi\nbt -1\n".repeat(steps);
        sandbox.write("walk", format!("set backtrace past-main on\ntbreak {start}\nrun\n{walk}"));
        let output = sandbox.run("gdb -nx -q -batch -iex 'set debuginfod enabled off' -x walk ./stress");
        let outermost: Vec<&str> = output.lines().filter(|line| line.starts_with('#')).collect();
        assert_eq!(outermost.len(), steps);
        assert!(output.contains(passed), "{output}");
        assert_eq!(outermost.iter().find(|frame| !frame.contains(" in _start")), None, "{mode} {start}");
    }
}

#[test]
fn a_program_with_no_libc_starts_as_the_kernel_left_it() {
    for cpu in Cpu::ALL {
        let (sandbox, gcc, emulator) = (sandbox!(), cpu.tool("gcc"), cpu.emulator());
        sandbox.run(&format!("{gcc} {COMPILE} -nostdlib -static {PROGRAMS}/bare.c -o old"));
        for mode in ["edges", "trace"] {
            let script = format!("rm -rf profiles; bolt-web-cli instrument old -o new --mode {mode}; {emulator} ./new");
            assert_eq!(sandbox.attempt(&script).status.code(), Some(42), "{cpu:?} {mode}");
            assert_eq!(calls(&sandbox.report("old"), "hit"), Some(2), "{cpu:?} {mode}");
        }
    }
}

#[test]
fn attaching_takes_at_most_a_kilobyte_of_stack() {
    let sandbox = sandbox!();
    sandbox.run(&format!("gcc {COMPILE} -Wl,-z,now {PROGRAMS}/small_stack.c -o old"));
    for mode in ["edges", "trace"] {
        sandbox.run(&format!("bolt-web-cli instrument old -o new --mode {mode}"));
        let used = run_quietly(&sandbox, "./new");
        assert!((200..=1024).contains(&used), "{mode}: {used}");
    }
}
