//! `add-object`, `replace-function` and `call-at`.

use bolt_web_tests::Cpu;
use serde_json::{Value, json};

use crate::logging::log;
use crate::{Build, Kind, PROGRAMS, SHIPPED, on_every_build};

pub fn wrap(function: &str) -> Value {
    let (with, original) = (format!("my_{function}"), format!("real_{function}"));
    json!({"op": "replace-function", "function": function, "with": with, "original": original})
}

pub fn add_hook() -> Value {
    json!({"op": "add-object", "path": "hook.o"})
}

/// All that `wrappers.c` needs.
pub fn wrappers() -> Vec<Value> {
    ["check", "twice", "half", "bump", "relay", "weigh", "total"].map(wrap).into_iter().chain([add_hook()]).collect()
}

pub const CHECKS: [&str; 2] = ["0 1 1 1\n", "key: yes 12 3 24\nlong: no 12 3 24\n: no 12 3 24\n103 calls\n"];

fn call_at(address: &str, call: &str) -> Value {
    json!({"op": "call-at", "address": address, "call": call})
}

#[test]
fn wrappers_get_every_call_and_callers_keep_their_registers() {
    on_every_build("subject.c", |build| {
        let (stack, registers) = (build.run("stack").0, build.run("registers").0);
        build.hook(&format!("{PROGRAMS}/wrappers.c"), if build.kind == Kind::Library { "-fPIC" } else { "" });
        build.patch(wrappers().into());
        build.expect("checks", CHECKS[0], CHECKS[1]);
        build.expect("registers", &registers, "112 calls\n");
        build.expect("stack", &stack, "102 calls\n");
        build.expect("relay", "6\n", "100 calls\n");
        build.sandbox.run(&format!("{} subject", build.cpu.tool("strip")));
        build.expect("checks", CHECKS[0], CHECKS[1]);
    });
}

#[test]
fn a_call_before_every_instruction_changes_nothing() {
    on_every_build("subject.c", |build| {
        let (registers, errors) = (build.run("registers").0, build.run("errors").0);
        build.hook(&format!("{PROGRAMS}/wrappers.c"), "-fPIC");
        let mut edits = wrappers();
        for function in ["juggle", "half", "fail_with"] {
            let mut instructions = build.instructions(function);
            instructions
                .retain(|(_, text)| !text.contains("nop") && !text.starts_with("jalr") && !text.starts_with("jr\t"));
            edits.extend(
                instructions.iter().flat_map(|(address, _)| [call_at(address, "observe"), call_at(address, "tick")]),
            );
        }
        build.patch(edits.into());
        let (stdout, stderr) = build.run("registers");
        assert_eq!(stdout, registers);
        assert!(stderr.replace(" calls\n", "").parse::<u32>().unwrap() > 250, "{stderr}");
        assert_eq!(build.run("errors").0, errors);
    });
}

#[test]
fn the_shipped_examples_work() {
    for cpu in Cpu::ALL {
        let build = Build::new(cpu, Kind::Pie, "subject.c");
        let example = |name: &str, address: &str, call: &str| {
            build.hook(&format!("{SHIPPED}/examples/{name}.c"), "-Wall -Wextra -Werror");
            build.patch(json!([add_hook(), call_at(address, call)]));
        };
        let check = format!("{:#x}", build.address("check"));
        example("count_visits", &check, "count_visit");
        build.expect("threads", "", "800 visits\n");

        example("clamp_argument", &check, "clamp_argument");
        build.sandbox.run("mv subject original");
        build.patch(json!([log("check", &[], Some("int"))]));
        assert_eq!(build.run("threads").1.matches("= 1").count(), 4 * (200 - 16));

        let instructions = build.instructions("run");
        let after = instructions.iter().position(|(_, text)| text.contains("<fail_with>")).unwrap() + 1;
        example("inject_failure", &instructions[after].0, "inject_failure");
        build.expect("errors", "-1/0 -1/1 -1/5 ", "");
    }
}

#[test]
fn exceptions_pass_through_logs_and_wrappers() {
    on_every_build("throws.cpp", |build| {
        build.hook(&format!("{PROGRAMS}/catcher.cpp"), "-fPIC");
        build.patch(json!([
            add_hook(),
            {"op": "replace-function", "function": "parser::parse", "with": "my_parse", "original": "real_parse"},
            log("parser::parse(int)", &["int"], Some("int")),
            {"op": "replace-function", "function": "negate", "with": "my_negate"},
        ]));
        let thrown = "wrapper begins\n".repeat(2) + &"unwound\nseen\nwrapper ends\n".repeat(2) + "caught deep\n";
        let (stdout, stderr) = build.run("");
        assert_eq!(
            stdout,
            format!("object begins\n{thrown}wrapper begins\nunwound\nwrapper ends\ncaught new\nobject ends\n")
        );
        assert_eq!(stderr, "parser::parse(1) = ?\nparser::parse(-1) = 7\nparser::parse(0) = ?\n");
    });
}

#[test]
fn the_new_function_may_be_the_files_or_an_import_and_the_old_one_an_import() {
    for (cpu, kind) in Cpu::ALL.into_iter().flat_map(|cpu| [(cpu, Kind::Fixed), (cpu, Kind::Library)]) {
        let build = Build::new(cpu, kind, "subject.c");
        let source =
            "int real_access(const char *, int); int my_access(const char *p, int m) { return real_access(p, m) - 5; }";
        build.sandbox.write("hook.c", source);
        build.hook("hook.c", "");
        build.patch(json!([
            {"op": "replace-function", "function": "check", "with": "refuse_all"},
            {"op": "add-import", "symbol": "labs"},
            {"op": "replace-function", "function": "factorial", "with": "labs"},
            add_hook(),
            wrap("access"),
            log("access", &["string"], Some("int")),
        ]));
        build.expect("checks", "-4 -4 -2 1\n", "");
        build.expect("numbers", "3 -2.75\n", "");
        build.expect("imports", "-5 -6\n", "access(\"/\") = -5\naccess(\"/no/such/file\") = -6\n");
    }
}

#[test]
fn objects_come_from_any_compiler_with_any_options() {
    for cpu in Cpu::ALL {
        let build = Build::new(cpu, Kind::Pie, "subject.c");
        let (gcc, clang) = (cpu.tool("gcc"), format!("clang-19 --target={}-linux-gnu", cpu.name()));
        for compiler in [
            format!("{gcc} -O0 -g -fcommon -fstack-protector-all"),
            format!("{gcc} -Os -fpic -fno-plt -ffunction-sections -fdata-sections"),
            format!("{clang} -O2 -g"),
        ] {
            build.sandbox.run(&format!("{compiler} -c -I {SHIPPED} {PROGRAMS}/wrappers.c -o hook.o"));
            build.patch(wrappers().into());
            build.expect("checks", CHECKS[0], CHECKS[1]);
            build.expect("relay", "6\n", "100 calls\n");
        }
    }
    let build = Build::new(Cpu::X86_64, Kind::Pie, "subject.c");
    build
        .sandbox
        .run(&format!("rustc -O --edition 2024 --crate-type lib --emit obj -C panic=abort {PROGRAMS}/hook.rs"));
    build.patch(json!([add_hook(), wrap("check")]));
    build.expect("checks", "41 50 60 1\n", "");
}

#[test]
fn inlined_copies_are_noted() {
    let build = Build::new(Cpu::X86_64, Kind::Pie, "subject.c");
    let source = "int shown(int x) { return 3 * x; } static int gone(int x) { return x * x; }
        int main(int argc, char **argv) { return shown(argc) + gone(argc); }";
    build.sandbox.write("inlined.c", source);
    build.sandbox.run("gcc -O2 -g inlined.c -o original");
    let stub = |function: &str| json!([{"op": "return", "function": function, "value": "0x0"}]);
    assert_eq!(build.patch(stub("shown")), "note: shown is also inlined into main, where it stays as it was\n");
    assert_eq!(build.patch(stub("main")), "");
    let with_names =
        "strip original -o stripped; bolt-web-cli patch stripped edits.json --debug-file original -o subject";
    build.sandbox.run(&format!("{with_names}; ./subject"));
    assert!(build.refusal(stub("gone")).contains("there is no function gone; it was inlined into main"));
}

#[test]
fn avx_and_x87_values_are_kept() {
    let build = Build::new(Cpu::X86_64, Kind::Pie, "subject.c");
    build.sandbox.run(&format!("gcc -O2 -mavx {PROGRAMS}/main.c {PROGRAMS}/wide.c -o original; cp original subject"));
    build.hook(&format!("{PROGRAMS}/wide_wrappers.c"), "-mavx -fno-inline");
    let (expected, mut edits) = (build.run("").0, vec![add_hook(), wrap("twice"), wrap("square"), wrap("third")]);
    let instructions = build.instructions("blend").into_iter().filter(|(_, text)| !text.contains("nop"));
    edits.extend(instructions.map(|(address, _)| call_at(&address, "observe")));
    build.patch(edits.into());
    build.expect("", &expected, "");
}

#[test]
fn other_linkers_libraries_and_protections() {
    let (x86, arm) = (Cpu::X86_64, Cpu::AArch64);
    for (cpu, compiler, link, afterwards) in [
        (x86, "gcc", "-static-pie -u fopen -u snprintf -u fprintf", ""),
        (x86, "gcc -fcf-protection -fno-plt", "-Wl,-z,now,-z,ibt,-z,shstk", ""),
        (x86, "clang-19", "-fuse-ld=lld -Wl,-z,pack-relative-relocs", ""),
        (x86, "gcc", "-fuse-ld=mold -rdynamic", "llvm-strip-19 --strip-sections subject"),
        (x86, "musl-gcc", "", ""),
        (x86, "musl-gcc", "-static -u fopen -u snprintf -u fprintf -u __cxa_atexit -u stderr -u fclose", ""),
        (arm, "aarch64-linux-gnu-gcc -mbranch-protection=standard", "-static-pie -u fopen -u snprintf -u fprintf", ""),
    ] {
        let sandbox = bolt_web_tests::sandbox!();
        let sources = format!("{PROGRAMS}/main.c {PROGRAMS}/subject.c");
        sandbox.run(&format!("{compiler} -O2 {sources} {link} -o original 2>&1"));
        sandbox.run(&format!("{compiler} -O2 -I {SHIPPED} -c {PROGRAMS}/wrappers.c -o hook.o"));
        let build = Build { sandbox, cpu, kind: Kind::Pie };
        build.patch(wrappers().into_iter().chain([log("access", &[], Some("int"))]).collect());
        build.sandbox.run(afterwards);
        build.expect("checks", CHECKS[0], CHECKS[1]);
        build.expect("imports", "0 -1\n", "access() = 0\naccess() = -1\n100 calls\n");
    }
}
