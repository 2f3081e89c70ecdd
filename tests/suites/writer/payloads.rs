//! A program finds what was appended to it, however it looks.

use bolt_web_elf::Elf;
use bolt_web_tests::{Cpu, sandbox};

use crate::stubs::{FIXTURES, extend};

#[test]
fn by_its_offset_by_the_end_of_the_file_and_by_the_end_of_the_image() {
    for (cpu, compiler) in [
        (Cpu::X86_64, "gcc -g"),
        (Cpu::X86_64, "clang-19 -fuse-ld=lld -s"),
        (Cpu::X86_64, "gcc -static -s -DLARGE_BSS"),
        (Cpu::X86_64, "musl-gcc -static -s -Wl,-z,noseparate-code"),
        (Cpu::AArch64, "aarch64-linux-gnu-gcc -static -s"),
        (Cpu::RiscV64, "riscv64-linux-gnu-gcc -s"),
    ] {
        let (sandbox, run) = (sandbox!(), cpu.emulator());
        let expected = sandbox.run(&format!(
            "{compiler} -O1 {FIXTURES}/payload.c -o packer; cp packer old; {run} ./packer old; {run} ./old"
        ));
        assert_eq!(expected, expected.split_inclusive('\n').next().unwrap().repeat(3));
        sandbox.run("bolt-web-cli instrument old -o counted --only '*' --min-size 200");
        assert_eq!(sandbox.run(&format!("{run} ./counted")), expected, "{compiler}");
        sandbox.run("bolt-web-cli optimize old profiles -o fast; bolt-web-cli check counted; bolt-web-cli check fast");
        assert_eq!(sandbox.run(&format!("{run} ./fast")), expected, "{compiler}");
    }
}

/// The sizes leave room for the program headers behind the first segment, or only at the end.
#[test]
fn in_files_that_have_no_tables_to_make_room() {
    for size in [1, 3100, 3600] {
        for strip in ["true", "llvm-strip-19 --strip-sections"] {
            let sandbox = sandbox!();
            sandbox.run(&format!(
                "clang-19 -fuse-ld=lld -static-pie -O1 -nostdlib -DSIZE={size} -Wl,--build-id=none {FIXTURES}/bare.c -o old
                 {strip} old; seq 99999 >payload; cat payload >>old"
            ));
            extend(&sandbox, Cpu::X86_64, "old", "new");
            assert_eq!(sandbox.run("./new"), "start\n");
            let [old, new, payload] = ["old", "new", "payload"].map(|file| sandbox.read(file));
            assert!(new[..old.len()].ends_with(&payload) && Elf::parse(&new).unwrap().payload() == payload);
        }
    }
}
