//! On x86-64 an unpatched function runs its original code.

use bolt_web_tests::{Sandbox, sandbox};

const SLEEPERS: &str = "long_first\nshort_first\none_byte_first\nfar_from_padding\n";

fn build(flags: &str) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "gcc -O2 -pthread {flags} -I$TESTS/cases -I$TESTS/../crates/runtime/xray $TESTS/suites/trace/programs/sleep.c -o old
        bolt-web-cli instrument old -o new --mode trace"
    ));
    sandbox
}

#[test]
fn functions_wake_and_sleep_while_others_call_them() {
    for flags in ["", "-fno-pie -no-pie", "-fuse-ld=lld -B/usr/lib/llvm-19/bin", "-Wl,-z,noseparate-code"] {
        let sandbox = build(flags);
        assert_eq!(sandbox.run("BOLT_WEB_TRACE=off ./new"), SLEEPERS, "{flags}");
        assert_eq!(sandbox.run("./new"), "", "{flags}");
    }
}

#[test]
fn patching_suits_a_program_that_changes_its_own_mappings() {
    let sandbox = build("");
    for way in ["anonymous", "writable", "unreadable", "no-memory"] {
        assert_eq!(sandbox.run(&format!("BOLT_WEB_TRACE=off ./new {way}")), SLEEPERS, "{way}");
    }
}

#[test]
fn a_library_sleeps_too() {
    let sandbox = sandbox!();
    let printed = sandbox.run(
        "gcc -O2 -pthread -shared -fPIC -Wl,-Bsymbolic -I$TESTS/cases -I$TESTS/../crates/runtime/xray \\
            $TESTS/suites/trace/programs/sleep.c -o old.so
        bolt-web-cli instrument old.so -o libnew.so --mode trace >&2
        gcc -L. -lnew -Wl,-rpath,'$ORIGIN' -o program
        BOLT_WEB_TRACE=off ./program",
    );
    assert_eq!(printed, SLEEPERS);
}

#[test]
fn functions_stay_awake_under_a_debugger_or_where_code_cannot_change() {
    let sandbox = build("");
    let stopped = sandbox.run(
        "BOLT_WEB_TRACE=off gdb -nx -q -batch -iex 'set debuginfod enabled off' -ex 'break long_first' -ex run ./new",
    );
    assert!(stopped.contains("Breakpoint 1, "), "{stopped}");
    sandbox.run("gcc $TESTS/suites/runtime/programs/deny.c -o deny");
    // The call with this number is mremap.
    assert_eq!(sandbox.run("BOLT_WEB_TRACE=off unshare --map-root-user ./deny 25 22 -- ./new only-list"), "");
}

/// Each program is traced in part, so that control passes between original code and copies all the time.
#[test]
fn stock_programs_run_partly_asleep() {
    let sandbox = sandbox!();
    sandbox.run("g++ -O2 -static -pthread $TESTS/cases/eh_frames.cpp -o exceptions; cp /usr/bin/perl /bin/bash .");
    let runs = [
        ("exceptions", ""),
        ("perl", r#"-e 'eval { die "x" }; print $@, sort { $b cmp $a } map { sprintf "%x,", $_ } 1..300'"#),
        ("bash", r#"-c 'f() { (($1)) && echo $(f $(($1 - 1))) {a..c}$1; }; f 5'"#),
    ];
    for (program, arguments) in runs {
        let expected = sandbox.run(&format!("./{program} {arguments}"));
        sandbox.run(&format!("bolt-web-cli instrument {program} -o new --mode trace"));
        for traced in ["off", "1-300,500-700,900-1100,1400-1600"] {
            assert_eq!(sandbox.run(&format!("BOLT_WEB_TRACE={traced} ./new {arguments}")), expected, "{program}");
        }
    }
}
