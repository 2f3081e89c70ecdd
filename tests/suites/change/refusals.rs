//! A list that does not fit the file is refused by the edit's number, and nothing is written.

use bolt_web_tests::Cpu;
use serde_json::{Value, json};

use crate::logging::log;
use crate::own_code::add_hook;
use crate::{Build, Kind, PROGRAMS};

#[track_caller]
fn assert_refused(build: &Build, edit: Value, reason: &str) {
    let complaint = build.refusal(json!([log("gate", &[], None), edit]));
    assert!(complaint.contains("edit 2") && complaint.contains(reason), "{:?}: {complaint}", build.cpu);
}

#[test]
fn edits_that_do_not_fit() {
    let build = Build::new(Cpu::X86_64, Kind::Pie, "subject.c");
    let at = |symbol: &str, offset: u64| format!("{:#x}", build.address(symbol) + offset);
    let replace = |with: &str| json!({"op": "replace-function", "function": "check", "with": with});
    for (edit, reason) in [
        (json!({"op": "return", "function": "absent"}), "there is no function absent"),
        (json!({"op": "return", "function": "greeting"}), "is a variable"),
        (json!({"op": "return", "function": at("check", 1)}), "is inside the function"),
        (json!({"op": "return", "function": "check", "value": "1"}), "hex number"),
        (json!({"op": "return", "function": "check", "value": 1}), r#"a string in hex, such as "0x1""#),
        (json!({"op": "set-branch", "address": at("check_last", 0), "taken": true}), "not a conditional branch"),
        (json!({"op": "set-bytes", "address": at("checker", 7), "bytes": "00"}), "the loader would overwrite it"),
        (json!({"op": "set-bytes", "address": at("escape", 0), "bytes": "00"}), "not all stored"),
        (json!({"op": "set-bytes", "address": "0xffffffffffffffff", "bytes": "0000"}), "outside every segment"),
        (json!({"op": "set-bytes", "address": at("greeting", 0), "bytes": "0x41"}), "pairs of hex digits"),
        (json!({"op": "call-at", "address": at("check_last", 1), "call": "nothing"}), "inside the instruction"),
        (json!({"op": "add-object", "path": "absent.o"}), "absent.o"),
        (json!({"op": "add-object", "path": "original"}), "compile with -c"),
        (log("check", &["float"], None), "unknown variant"),
        (log("_setjmp", &[], Some("int")), "returns twice"),
        (replace("absent"), "there is no function absent"),
        (replace("verbosity"), "is a variable"),
        (replace("check"), "in a circle"),
    ] {
        assert_refused(&build, edit, reason);
    }
}

#[test]
fn objects_that_cannot_be_linked() {
    for cpu in Cpu::ALL {
        let refuse = |build: &Build, source: &str, flags: &str, reason: &str| {
            build.sandbox.write("hook.c", source);
            build.hook("hook.c", flags);
            assert_refused(build, add_hook(), reason);
        };
        let build = Build::new(cpu, Kind::Pie, "subject.c");
        refuse(&build, "__thread int depth; int f(void) { return depth; }", "", "depth is thread-local");
        refuse(&build, "extern int optind; int f(void) { return optind; }", "-fno-pic", "of optind needs an address");
        refuse(&build, "int f(void) { return 1; }", "-flto", "compile without -flto");
        refuse(&build, r#"__asm__(".data; x: .reloc ., BFD_RELOC_32, x; .long 0");"#, "", "compile with -fPIC");
        let other = if cpu == Cpu::X86_64 { Cpu::AArch64 } else { Cpu::X86_64 };
        build.sandbox.run(&format!("{} -c -x c /dev/null -o hook.o", other.tool("gcc")));
        assert_refused(&build, add_hook(), "for another CPU");
        if cpu == Cpu::X86_64 {
            refuse(
                &build,
                r#"__asm__(".data; .quad puts@SIZE");"#,
                "",
                "the R_X86_64_SIZE64 of puts is a relocation that cannot",
            );
        }
        let build = Build::new(cpu, Kind::Static, "subject.c");
        refuse(&build, "int crypt(void); int f(void) { return crypt(); }", "", "crypt is not among the file's symbols");
    }
}

#[test]
fn likely_mistakes_are_named() {
    let build = Build::new(Cpu::X86_64, Kind::Pie, "subject.c");
    let replace = |with: &str| json!({"op": "replace-function", "function": "factorial", "with": with});
    build.sandbox.write("hook.c", "long factorial(long); long mine(long n) { return factorial(n) + 1; }");
    build.hook("hook.c", "");
    assert!(build.patch(json!([add_hook(), replace("mine")])).contains("calls factorial, which now leads to mine"));
    assert_eq!(build.patch(json!([add_hook()])), "");

    build.sandbox.write("hook.c", "long factorial(long n) { return n; }");
    build.hook("hook.c", "");
    assert!(build.patch(json!([add_hook()])).contains("the file still calls its own factorial"));
    assert_eq!(build.patch(json!([add_hook(), replace("factorial")])), "");

    build.sandbox.run(&format!("gcc -O2 -D_FORTIFY_SOURCE=2 {PROGRAMS}/main.c {PROGRAMS}/subject.c -o original"));
    assert_refused(&build, log("printf", &[], None), "the file calls it as __printf_chk");
}
