//! Each form of the init and fini hooks runs, and the function that it displaces runs once.

use std::cell::RefCell;

use bolt_web_core::{Stage, Warning};
use bolt_web_tests::{Cpu, sandbox};

use crate::stubs::{FIXTURES, assert_no_new_complaints, assert_survives_strip, extend};

const LLD: &str = "clang-19 -fuse-ld=lld";
const RISCV: &str = "riscv64-linux-gnu-gcc";
const RISCV_LLD: &str = "clang-19 --target=riscv64-linux-gnu -fuse-ld=lld";

fn check_library(cpu: Cpu, compiler: &str, flags: &str, hook: &str, lines: &str) {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "{compiler} -w -O1 -shared -fPIC -nostartfiles {flags} {FIXTURES}/library.c -o old.so; cp old.so new.so
         {compiler} {FIXTURES}/user.c ./new.so -o user"
    ));
    assert_eq!(extend(&sandbox, cpu, "old.so", "new.so").fini_name(), hook);
    assert_survives_strip(&sandbox, cpu, "new.so", "./user", &(lines.replace(' ', "\n") + "\n"));
    assert_no_new_complaints(&sandbox, "old.so", "new.so");
}

macro_rules! libraries {
    ($($name:ident: $cpu:ident, $compiler:expr, $flags:literal => $hook:literal, $lines:literal;)*) => {$(
        #[test]
        fn $name() {
            check_library(Cpu::$cpu, $compiler, $flags, $hook, $lines);
        }
    )*};
}

libraries! {
    tags_come_first: X86_64, "gcc", "-DTAGS -DARRAYS=static" => "DT_FINI", "init _init constructor work destructor fini _fini";
    tags_under_musl: X86_64, "musl-gcc", "-DTAGS" => "DT_FINI", "init _init work fini _fini";
    tags_on_aarch64: AArch64, "aarch64-linux-gnu-gcc", "-DTAGS" => "DT_FINI", "init _init work fini _fini";
    slot_with_an_addend: X86_64, "gcc", "-DARRAYS=static" => "DT_FINI_ARRAY", "init constructor work fini destructor";
    slot_under_relr: X86_64, "gcc", "-DARRAYS=static -Wl,-z,pack-relative-relocs" => "DT_FINI_ARRAY", "init constructor work fini destructor";
    slot_with_a_symbol: X86_64, "gcc", "-DARRAYS=extern" => "DT_FINI", "init constructor work destructor fini";
    new_tags_in_spare_entries: X86_64, "gcc", "" => "DT_FINI", "init work fini";
    new_tags_after_gold: X86_64, "gcc", "-fuse-ld=gold" => "DT_FINI", "init work fini";
    new_tags_after_mold: X86_64, "gcc", "-fuse-ld=mold" => "DT_FINI", "init work fini";
    new_tags_with_no_spare_entry: X86_64, LLD, "" => "DT_FINI", "init work fini";
    array_with_no_slot: X86_64, LLD, "-DEMPTY_ARRAYS" => "DT_FINI", "init work fini";
    riscv_ignores_tags: RiscV64, RISCV, "-DTAGS -DARRAYS=static" => "DT_FINI_ARRAY", "init constructor work fini destructor";
    riscv_new_arrays: RiscV64, RISCV, "" => "DT_FINI_ARRAY", "init work fini";
    riscv_new_arrays_with_no_spare_entry: RiscV64, RISCV_LLD, "" => "DT_FINI_ARRAY", "init work fini";
    riscv_array_with_no_slot: RiscV64, RISCV, "-DEMPTY_ARRAYS" => "DT_FINI_ARRAY", "init work fini";
    riscv_slot_with_a_symbol: RiscV64, RISCV, "-DARRAYS=extern" => "DT_FINI_ARRAY", "init constructor work destructor fini";
}

#[test]
fn a_slot_still_binds_to_the_programs_function() {
    for cpu in [Cpu::X86_64, Cpu::RiscV64] {
        let sandbox = sandbox!();
        sandbox.write("end.c", r#"void leave(void) { write(1, "mine\n", 5); }"#);
        sandbox.run(&format!(
            "{0} -w -shared -fPIC -nostartfiles -DARRAYS=extern {FIXTURES}/library.c -o libx.so
             {0} -w {FIXTURES}/user.c end.c ./libx.so -o user",
            cpu.tool("gcc")
        ));
        extend(&sandbox, cpu, "libx.so", "libx.so");
        assert_eq!(sandbox.run(&format!("{} ./user", cpu.emulator())), "init\nconstructor\nwork\nmine\nfini\n");
    }
}

#[test]
fn each_kind_of_program_names_its_hook() {
    let sandbox = sandbox!();
    for (compiler, hook) in [
        ("gcc", "DT_FINI"),
        ("gcc -no-pie -Wl,-fini=missing", "DT_FINI_ARRAY"),
        ("gcc -static", "exit function"),
        ("gcc -static-pie", "exit function"),
        ("musl-gcc -static", "DT_FINI_ARRAY"),
    ] {
        sandbox.run(&format!("{compiler} -w -DARRAYS=static {FIXTURES}/user.c {FIXTURES}/library.c -o old"));
        assert_eq!(extend(&sandbox, Cpu::X86_64, "old", "new").fini_name(), hook, "{compiler}");
        assert_eq!(sandbox.run("./new"), "start\nconstructor\nwork\ndestructor\nfini\n", "{compiler}");
    }
}

/// The sizes put the unused part of the RELRO pages below the tables, or above them.
#[test]
fn tables_that_move_are_read_only_at_run_time() {
    for (cpu, compiler) in [
        (Cpu::X86_64, LLD),
        (Cpu::X86_64, "clang-19 -fuse-ld=lld -Wl,-z,separate-code"),
        (Cpu::AArch64, "clang-19 --target=aarch64-linux-gnu -fuse-ld=lld"),
        (Cpu::RiscV64, RISCV_LLD),
        (Cpu::RiscV64, RISCV),
    ] {
        let sandbox = sandbox!();
        sandbox.write("work.c", "__thread int local = 1; const char filler[SIZE] = {1}; int work() { return local; }");
        sandbox.run(&format!("{} {FIXTURES}/protected.c -o user", cpu.tool("gcc")));
        for size in [1, 2700, 3100] {
            println!("{compiler} {size}");
            sandbox.run(&format!("{compiler} -shared -fPIC -nostartfiles -DSIZE={size} work.c -o old.so"));
            extend(&sandbox, cpu, "old.so", "new.so");
            assert_survives_strip(&sandbox, cpu, "new.so", "./user", "init\nwork 1, writable 0\nfini\n");
            assert_no_new_complaints(&sandbox, "old.so", "new.so");
        }
    }
}

#[test]
fn tables_stay_read_only_without_section_headers() {
    for (cpu, compiler) in [(Cpu::X86_64, LLD), (Cpu::RiscV64, RISCV_LLD)] {
        let sandbox = sandbox!();
        sandbox.run(&format!(
            "echo 'int work() {{ return 1; }}' | {compiler} -xc - -shared -fPIC -nostartfiles -o old.so
             llvm-strip-19 --strip-sections old.so; bolt-web-cli instrument old.so -o new.so
             {} {FIXTURES}/protected.c -o user",
            cpu.tool("gcc")
        ));
        assert_eq!(sandbox.run(&format!("{} ./user", cpu.emulator())), "work 1, writable 0\n");
    }
}

#[test]
fn a_library_whose_relro_is_full_counts_without_hooks() {
    let sandbox = sandbox!();
    sandbox.write("full.c", r#"char fill[3900] __attribute__((section(".data.rel.ro"))) = {1}; void work() {}"#);
    sandbox.run(&format!("{LLD} -shared -fPIC -nostartfiles -Wl,-z,separate-code full.c -o old.so"));
    sandbox.write("user.c", "void work(void); int main(void) { work(); work(); }");
    for mode in ["edges", "trace"] {
        let said = sandbox.run(&format!(
            "rm -rf profiles; bolt-web-cli instrument old.so -o new.so --mode {mode} 2>&1; gcc user.c ./new.so; ./a.out"
        ));
        assert!(said.contains("never marked finished"), "{said}");
        assert!(!sandbox.run("bolt-web-cli check new.so").contains("outside-relro"));
        assert_eq!(bolt_web_tests::calls(&sandbox.report("old.so"), "work"), Some(2));
    }

    // The second attempt, without hooks, uses the analysis of the first.
    let stages = RefCell::new(Vec::new());
    let done = bolt_web_core::instrument(&sandbox.read("old.so"), &Default::default(), &|it| {
        stages.borrow_mut().push(it.stage)
    });
    assert_eq!(done.unwrap().file.totals.warnings, [Warning::Rewrite(bolt_web_rewrite::Warning::NoFiniHook)]);
    let mut stages = stages.into_inner();
    stages.dedup();
    use Stage::*;
    assert_eq!(stages, [Analysing, Copying, Linking, Copying, Linking, Writing, Verifying]);
}

#[test]
fn the_fini_array_is_found_without_section_headers() {
    for (cpu, compiler) in [
        (Cpu::X86_64, "gcc -Os -fno-pie"),
        (Cpu::X86_64, "clang-19 -O2 -fuse-ld=lld"),
        (Cpu::AArch64, "aarch64-linux-gnu-gcc -O2"),
        (Cpu::AArch64, "clang-19 --target=aarch64-linux-gnu -Os -fuse-ld=lld"),
        (Cpu::RiscV64, "riscv64-linux-gnu-gcc -Os -Wl,--no-relax"),
        (Cpu::RiscV64, "clang-19 --target=riscv64-linux-gnu -O2 -fuse-ld=lld"),
    ] {
        let sandbox = sandbox!();
        sandbox.run(&format!(
            "{compiler} -static -nostdlib -DSIZE=1 -DARRAYS {FIXTURES}/bare.c -o twin
             llvm-strip-19 --strip-sections twin -o old"
        ));
        let displaced = extend(&sandbox, cpu, "old", "new").displaced_fini.map(|function| function.0);
        assert_eq!(displaced, Some(sandbox.symbols("twin")["leave"]), "{compiler}");
        assert_eq!(sandbox.run(&format!("{} ./new", cpu.emulator())), "start\nfini\n");
    }
}
