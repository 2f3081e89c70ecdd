//! The real runtime behind each hook, and what else an instrumented file must keep.

use bolt_web_elf::{Elf, abi};
use bolt_web_tests::{Cpu, Sandbox, calls, sandbox};

use crate::stubs::{FIXTURES, assert_no_new_complaints, assert_survives_strip};

/// Instruments `old` as `new`, and runs `command` before, after, and after each kind of `strip`.
fn check_hook(sandbox: &Sandbox, cpu: Cpu, command: &str, hook: &str, displaced: Option<&str>) {
    let expected = sandbox.run(&format!("{} {command}", cpu.emulator()));
    assert_eq!(sandbox.json("bolt-web-cli instrument old -o new --json")["fini_hook"], hook);
    assert_survives_strip(sandbox, cpu, "new", command, &expected);
    assert_no_new_complaints(sandbox, "old", "new");
    let report = sandbox.report("old");
    assert_eq!((&report["runs"], &report["finished"]), (&4.into(), &4.into()));
    for function in ["work"].into_iter().chain(displaced) {
        assert_eq!(calls(&report, function), Some(4), "{function}");
    }
}

#[test]
fn programs_finish_through_each_hook() {
    for (cpu, compiler, hook) in [
        (Cpu::X86_64, "gcc", "DT_FINI"),
        (Cpu::X86_64, "gcc -no-pie -Wl,-fini=missing", "DT_FINI_ARRAY"),
        (Cpu::X86_64, "gcc -Wl,-fini=missing,-z,pack-relative-relocs", "DT_FINI_ARRAY"),
        (Cpu::X86_64, "gcc -static", "exit function"),
        (Cpu::X86_64, "gcc -static-pie", "exit function"),
        (Cpu::X86_64, "musl-gcc -static", "DT_FINI_ARRAY"),
        (Cpu::AArch64, "aarch64-linux-gnu-gcc", "DT_FINI"),
        (Cpu::RiscV64, "riscv64-linux-gnu-gcc", "DT_FINI_ARRAY"),
    ] {
        println!("{compiler}");
        let sandbox = sandbox!();
        sandbox
            .run(&format!("{compiler} -w -DARRAYS=static {FIXTURES}/user.c {FIXTURES}/library.c -o old; cp old new"));
        check_hook(&sandbox, cpu, "./new", hook, Some("leave"));
    }
}

#[test]
fn libraries_finish_through_each_hook() {
    for (cpu, compiler, flags, hook, displaced) in [
        (Cpu::X86_64, "gcc", "-DTAGS", "DT_FINI", Some("_fini")),
        (Cpu::X86_64, "gcc", "-DARRAYS=static", "DT_FINI_ARRAY", Some("leave")),
        (Cpu::X86_64, "gcc", "-DARRAYS=extern", "DT_FINI", Some("leave")),
        (Cpu::X86_64, "clang-19 -fuse-ld=lld", "-DEMPTY_ARRAYS", "DT_FINI", None),
        (Cpu::X86_64, "musl-gcc", "", "DT_FINI", None),
        (Cpu::RiscV64, "riscv64-linux-gnu-gcc", "-DARRAYS=extern", "DT_FINI_ARRAY", Some("leave")),
    ] {
        println!("{compiler} {flags}");
        let sandbox = sandbox!();
        sandbox.run(&format!(
            "{compiler} -w -shared -fPIC -nostartfiles {flags} {FIXTURES}/library.c -o old; cp old new
             {compiler} {FIXTURES}/user.c ./new -o user"
        ));
        check_hook(&sandbox, cpu, "./user", hook, displaced);
    }
}

#[test]
fn a_file_with_no_section_headers_and_appended_data() {
    for compiler in ["gcc", "musl-gcc -static"] {
        let sandbox = sandbox!();
        sandbox.run(&format!(
            "{compiler} -w {FIXTURES}/user.c {FIXTURES}/library.c -o twin; llvm-strip-19 --strip-sections twin -o old
             printf 'a payload' >>old; bolt-web-cli instrument old -o new; bolt-web-cli check new"
        ));
        assert_eq!(sandbox.run("./new; tail -c 9 new"), "work\na payload");
        let report = sandbox.report("twin");
        assert_eq!((calls(&report, "work"), &report["finished"]), (Some(1), &1.into()));
    }
}

#[test]
fn a_static_riscv_program_stays_above_the_lowest_address_that_linux_allows() {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "riscv64-linux-gnu-gcc -static -w -DARRAYS=static {FIXTURES}/user.c {FIXTURES}/library.c -o old; cp old new"
    ));
    check_hook(&sandbox, Cpu::RiscV64, "./new", "exit function", Some("leave"));
    assert_eq!(Elf::parse(&sandbox.read("new")).unwrap().loads().next().unwrap().address.0, 0x10000);
}

#[test]
fn a_rewritten_file_is_refused_even_when_stripped() {
    let sandbox = sandbox!();
    sandbox.run(&format!("gcc -w {FIXTURES}/user.c {FIXTURES}/library.c -o old; bolt-web-cli instrument old -o new"));
    sandbox.run("strip new; llvm-strip-19 --strip-sections new");
    assert!(sandbox.refusal("bolt-web-cli instrument new -o newer").contains("already"));
    assert!(!sandbox.path("newer").exists());
}

#[test]
fn no_protection_is_lost() {
    for (compiler, property) in [
        ("gcc -fcf-protection -Wl,-z,ibt,-z,shstk,-z,now", "IBT, SHSTK"),
        ("aarch64-linux-gnu-gcc -mbranch-protection=standard -Wl,-z,force-bti,-z,now", "BTI"),
    ] {
        let sandbox = sandbox!();
        sandbox.run(&format!(
            "{compiler} -w {FIXTURES}/user.c {FIXTURES}/library.c -o old; bolt-web-cli instrument old -o new"
        ));
        let (old, new) = (sandbox.read("old"), sandbox.read("new"));
        let (old, new) = (Elf::parse(&old).unwrap(), Elf::parse(&new).unwrap());
        assert!(!new.loads().any(|load| load.is_writable() && load.is_executable()) && new.binds_now());
        for kind in [abi::PT_GNU_STACK, abi::PT_DYNAMIC] {
            assert_eq!(new.segment(kind).unwrap(), old.segment(kind).unwrap());
        }
        // RELRO gains the pre-init array's one word, below what it held.
        let (before, preinit) = (old.relro().unwrap(), new.dynamic_address(abi::DT_PREINIT_ARRAY).unwrap());
        assert_eq!((new.relro().unwrap(), preinit.0 + 8), (preinit..before.end, before.start.0));
        let properties = |elf: &Elf| elf.segment_bytes(elf.segment(abi::PT_GNU_PROPERTY).unwrap()).to_vec();
        assert_eq!(properties(&new), properties(&old));
        assert!(sandbox.run("readelf -n new").contains(property));
    }
}

#[test]
fn valgrind_names_the_copies() {
    let sandbox = bolt_web_tests::sandbox!();
    sandbox.write(
        "main.c",
        "void *malloc(unsigned long); int overrun(int *p) { return p[1]; } int main() { overrun(malloc(4)); }",
    );
    let printed = sandbox.run("gcc main.c -o old; bolt-web-cli instrument old -o new; valgrind -q ./new 2>&1");
    assert!(printed.contains(": overrun (in ") && printed.contains(": main (in "), "{printed}");
}
