//! What a file is.

use bolt_web_elf::Elf;
use bolt_web_tests::{Cpu, sandbox};

use crate::fixtures::SOURCES;

const LLD: &str = "-fuse-ld=lld -B/usr/lib/llvm-19/bin";

#[test]
fn each_kind_of_file_is_told_apart() {
    let sandbox = sandbox!();
    for (flags, kind) in [
        ("-pie", "pie"),
        ("-no-pie", "fixed"),
        ("-static", "static"),
        ("-static-pie", "static-pie"),
        ("-shared -fPIC", "library"),
        ("-c", "object"),
    ] {
        let summary =
            sandbox.json(&format!("gcc {SOURCES}/pointers.c {flags} -o file; bolt-web-cli inspect file --json"));
        assert_eq!(summary["kind"], kind);
    }
    assert_eq!(sandbox.json("bolt-web-cli inspect /usr/lib/x86_64-linux-gnu/libc.so.6 --json")["kind"], "library");
    let listing = sandbox.run("echo license=MIT > info; objcopy --add-section .modinfo=info file a.ko; ar rc lib.a file a.ko; bolt-web-cli inspect lib.a");
    assert!(
        listing.contains("lib.a(file): object file") && listing.contains("lib.a(a.ko): kernel module"),
        "{listing}"
    );
}

#[test]
fn identity_survives_stripping_and_tells_builds_apart() {
    let sandbox = sandbox!();
    let identity = |name: &str| Elf::parse(&sandbox.read(name)).unwrap().identity();
    let layouts = [
        "",
        "-static-pie",
        &format!("{LLD} -static"),
        "-no-pie -Wl,--emit-relocs",
        "-fuse-ld=gold",
        "-fuse-ld=mold",
        "-shared",
        LLD,
    ]
    .map(String::from);
    let lld_layouts = ["-z,separate-code", "--no-rosegment", "--no-rosegment,-z,separate-code"]
        .map(|option| format!("{LLD} -Wl,{option}"));
    let x86 = layouts.iter().chain(&lld_layouts).map(|flags| (Cpu::X86_64, "gcc".to_owned(), flags.as_str()));
    let others = [Cpu::AArch64, Cpu::RiscV64].into_iter().flat_map(|cpu| {
        [
            (cpu, cpu.tool("gcc"), ""),
            (cpu, format!("clang-19 --target={}-linux-gnu", cpu.name()), "-fuse-ld=lld -Wl,-z,separate-code"),
        ]
    });
    for (cpu, compiler, flags) in x86.chain(others) {
        let build = format!("{compiler} -g -fPIC {flags} -Wl,--build-id=none");
        sandbox.run(&format!(
            "{build} {SOURCES}/pointers.c -o file; sed s/97/98/ {SOURCES}/pointers.c | {build} -xc - -o other"
        ));
        assert_ne!(identity("file"), identity("other"), "{flags}");
        for strip in [&cpu.tool("strip"), "llvm-strip-19", "llvm-strip-19 --strip-sections"] {
            sandbox.run(&format!("{strip} file -o stripped"));
            assert_eq!(identity("file"), identity("stripped"), "{cpu:?} {flags}, {strip}");
        }
    }
}

#[test]
fn compressed_sections_are_unpacked() {
    let sandbox = sandbox!();
    let debug_info = |name: &str| {
        let bytes = sandbox.read(name);
        let elf = Elf::parse(&bytes).unwrap();
        let section = elf.section_named(".debug_info").or(elf.section_named(".zdebug_info")).unwrap();
        (elf.section_contents(section).unwrap().into_owned(), section.size)
    };
    sandbox.run(&format!("gcc -g {SOURCES}/maps.c -o plain"));
    for method in ["zlib", "zlib-gnu", "zstd"] {
        sandbox.run(&format!("objcopy --compress-debug-sections={method} plain packed"));
        let (plain, packed) = (debug_info("plain"), debug_info("packed"));
        assert!(plain.0 == packed.0 && packed.1 < plain.1, "{method}");
    }
}

#[test]
fn names_cannot_steer_the_terminal() {
    let sandbox = sandbox!();
    sandbox.run(&format!(r#"gcc -c {SOURCES}/pointers.c -o a.o; objcopy --redefine-sym "printf=$(printf '\033[2J')" --rename-section ".text=$(printf '\033[1m')" a.o"#));
    let listings =
        sandbox.run("bolt-web-cli relocs a.o; bolt-web-cli relocs a.o --summary; bolt-web-cli inspect a.o --symbols");
    assert!(!listings.contains('\x1b') && listings.contains(r"\u{1b}[2J") && listings.contains(r"\u{1b}[1m"));
}
