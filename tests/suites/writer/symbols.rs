//! New symbols, static and dynamic, and what the loader fills in for the runtime.

use bolt_web_elf::Address;
use bolt_web_rewrite::imports;
use bolt_web_tests::{Cpu, sandbox};

use crate::stubs::{FIXTURES, assert_no_new_complaints, assert_survives_strip, extend_with};

#[test]
fn names_go_to_the_copy() {
    for strip in ["true", "strip"] {
        let sandbox = sandbox!();
        sandbox.run(&format!("gcc -w -shared -fPIC {FIXTURES}/library.c -o old.so"));
        let work = sandbox.symbols("old.so")["work"];
        sandbox.run(&format!("{strip} old.so"));
        let mut copy = 0;
        extend_with(&sandbox, Cpu::X86_64, "old.so", "new.so", false, |extension, _, places| {
            copy = places.function.0;
            extension.move_function(Address(work), places.function, 8);
            extension.add_function(b"work.cold".to_vec(), Address(copy + 8), 8);
        });
        let symbols = sandbox.symbols("new.so");
        assert_eq!((symbols["work"], symbols["work.orig"], symbols["work.cold"]), (copy, work, copy + 8));
        assert!(sandbox.run("nm -D new.so").contains(&format!("{work:016x} T work")));
        assert!(sandbox.run("objdump -t new.so | grep ' work$'").contains("g     F .bolt.text"));
        assert_no_new_complaints(&sandbox, "old.so", "new.so");
    }
}

#[test]
fn an_export_is_found_beside_the_old_symbols() {
    for (cpu, compiler) in [
        (Cpu::X86_64, "gcc"),
        (Cpu::X86_64, "gcc -fno-pie -no-pie -Wl,--emit-relocs"),
        (Cpu::X86_64, "gcc -Wl,--hash-style=sysv"),
        (Cpu::X86_64, "gcc -fuse-ld=mold"),
        (Cpu::X86_64, "clang-19 -fuse-ld=lld -Wl,--hash-style=both"),
        (Cpu::X86_64, "musl-gcc"),
        (Cpu::AArch64, "aarch64-linux-gnu-gcc"),
        (Cpu::RiscV64, "riscv64-linux-gnu-gcc"),
    ] {
        let sandbox = sandbox!();
        let expected = "start\nexported\nsame 1, missing 1\nfini\n";
        let export = || {
            extend_with(&sandbox, cpu, "old", "new", false, |extension, _, places| {
                extension.export_function("added_function", places.function, 4).unwrap();
                assert!(extension.export_function("first_of_mine", places.function, 4).is_err());
            })
        };
        sandbox.run(&format!("{compiler} -rdynamic {FIXTURES}/exports.c -o old"));
        export();
        assert_survives_strip(&sandbox, cpu, "new", "./new", expected);
        assert_no_new_complaints(&sandbox, "old", "new");
        sandbox.run("llvm-strip-19 --strip-sections old");
        export();
        assert_eq!(sandbox.run(&format!("{} ./new", cpu.emulator())), expected, "{compiler}");
    }
}

#[test]
fn a_library_gets_weak_imports() {
    for (cpu, compiler) in [
        (Cpu::X86_64, "gcc"),
        (Cpu::X86_64, "gcc -fuse-ld=mold"),
        (Cpu::X86_64, "gcc -fuse-ld=gold"),
        (Cpu::X86_64, "clang-19 -fuse-ld=lld"),
        (Cpu::AArch64, "aarch64-linux-gnu-gcc"),
        (Cpu::RiscV64, "riscv64-linux-gnu-gcc"),
    ] {
        let sandbox = sandbox!();
        sandbox.run(&format!(
            "{compiler} -shared -fPIC {FIXTURES}/imports.c -o old.so; cp old.so new.so
             {compiler} {FIXTURES}/user.c ./new.so -o user"
        ));
        let mut slots = 0;
        extend_with(&sandbox, cpu, "old.so", "new.so", false, |extension, relocations, places| {
            slots = places.slot.0;
            imports::weak_symbol(extension, relocations, "getppid", Address(slots)).unwrap();
            imports::weak_symbol(extension, relocations, "nowhere", Address(slots + 8)).unwrap();
        });
        let command = format!("{} SLOTS={slots} ./user", if cpu == Cpu::X86_64 { "env" } else { "-E" });
        let expected = "init\nfound 1, missing 1\nfini\n";
        println!("{compiler}");
        assert_survives_strip(&sandbox, cpu, "new.so", &command, expected);
        assert_no_new_complaints(&sandbox, "old.so", "new.so");
    }
}
