//! A patched file is a program like any other.

use bolt_web_tests::calls;
use serde_json::json;

use crate::logging::log;
use crate::own_code::{CHECKS, add_hook, wrappers};
use crate::simple::branch_of_gate;
use crate::{PROGRAMS, on_every_build};

#[test]
fn a_patched_file_is_patched_again_instrumented_and_optimised() {
    on_every_build("subject.c", |build| {
        let (sandbox, registers, branch) = (&build.sandbox, build.run("registers").0, branch_of_gate(build));
        let logs = ["twice", "half", "bump", "gate"].map(|function| log(function, &[], Some("int")));
        build.patch(logs.to_vec().into());
        sandbox.run("cp subject original");
        let complaint = build.refusal(json!([{"op": "set-branch", "address": branch, "taken": true}]));
        assert!(complaint.contains("that code no longer runs"), "{:?} {:?} {complaint}", build.cpu, build.kind);

        build.hook(&format!("{PROGRAMS}/wrappers.c"), "-fPIC");
        build.patch(wrappers().into());
        let is_as_before = || {
            build.expect("checks", CHECKS[0], CHECKS[1]);
            let (stdout, stderr) = build.run("registers");
            assert_eq!((stdout, stderr.lines().count()), (registers.clone(), 13));
        };
        is_as_before();

        sandbox.run("cp subject patched; bolt-web-cli instrument patched -o subject");
        is_as_before();
        let report = sandbox.report("patched");
        let counts = ["check", "my_check", "check.original", "bump"].map(|name| calls(&report, name));
        assert_eq!(counts, [3, 3, 3, 6].map(Some), "{:?} {:?}", build.cpu, build.kind);
        sandbox.run("bolt-web-cli optimize patched profiles -o subject");
        is_as_before();
    });
}

#[test]
fn a_debugger_sees_through_every_thunk() {
    let build = crate::Build::new(bolt_web_tests::Cpu::X86_64, crate::Kind::Pie, "subject.c");
    build.sandbox.write("hook.c", "void trap(void *registers) { __builtin_trap(); }");
    build.hook("hook.c", "");
    let address = format!("{:#x}", build.address("check"));
    build.patch(
        json!([log("check", &[], Some("int")), add_hook(), {"op": "call-at", "address": address, "call": "trap"}]),
    );
    let trace = build.sandbox.run("gdb -nx -batch -ex run -ex backtrace --args ./subject checks 2>&1");
    let frames = trace.lines().filter(|line| line.starts_with('#')).filter_map(|line| line.split(' ').nth_back(1));
    let frames = Vec::from_iter(frames.map(|name| name.split('_').next().unwrap()));
    assert_eq!(frames[..5], ["trap", "trap.at", "check[original]", "check[log]", "run"], "{trace}");
}

/// These have no room for more program headers, so each rewrite puts a new page in front.
#[test]
fn a_tiny_library_and_a_static_program_are_patched_many_times() {
    let sandbox = bolt_web_tests::sandbox!();
    sandbox.write("one.c", "int one(void) { return 1; }");
    sandbox.write("main.c", "int one(void); __thread int kept = 41; int main(void) { return kept + one() - 42; }");
    sandbox.write("edits.json", json!([log("one", &[], Some("int"))]).to_string());
    sandbox.run(
        "gcc -O2 -shared -nostdlib one.c -o one.so; gcc main.c ./one.so -o dynamic; gcc -static main.c one.c -o static",
    );
    for times in 1..=5 {
        sandbox.run("for file in one.so static; do bolt-web-cli patch $file edits.json -o new; mv new $file; done");
        assert_eq!(sandbox.run("./dynamic 2>&1; ./static 2>&1"), "one() = 1\n".repeat(2 * times));
    }
    assert_eq!(sandbox.run("strip one.so static; ./dynamic 2>&1; ./static 2>&1"), "one() = 1\n".repeat(10));
}
