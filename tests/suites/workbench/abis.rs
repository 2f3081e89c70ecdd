//! What a number or a symbol means only on its own CPU or system.

use bolt_web_core::workbench::{StepPhase, SymbolQuery, Workbench};
use bolt_web_elf::{Elf, Format, Types, abi};
use bolt_web_tests::sandbox;

use crate::fixtures::SOURCES;

const CONSTRUCTORS: &str = "volatile int n;
    __attribute__((constructor)) static void last(void) { n = 1; }
    __attribute__((constructor(200))) static void first(void) { n = 2; }
    __attribute__((destructor(200))) static void latest(void) { n = 3; }
    __attribute__((destructor)) static void down(void) { n = 4; }";

#[test]
fn constructors_are_named_on_every_cpu_and_in_objects() {
    let sandbox = sandbox!();
    sandbox.write("steps.c", CONSTRUCTORS);
    for target in ["x86_64", "mips", "mipsel", "mips64", "mips64el", "thumbv7", "x86_64 -fno-use-init-array"] {
        sandbox.run(&format!("clang-19 --target={target} -O1 -fPIC -c steps.c; ld.lld-19 -shared steps.o -o steps.so"));
        for file in ["steps.o", "steps.so"].into_iter().take(if target.contains(' ') { 1 } else { 2 }) {
            let steps = Workbench::open(sandbox.read(file)).unwrap().steps();
            let labels: Vec<&str> = steps.iter().map(|step| &*step.label).collect();
            assert_eq!(labels, ["first", "last", "down", "latest"], "{target} {file}");
            assert_eq!(steps[2].phase, StepPhase::Shutdown);
        }
    }
}

#[test]
fn type_names_are_llvms() {
    let sandbox = sandbox!();
    for (name, machine) in
        [("ARM", abi::EM_ARM), ("HEXAGON", abi::EM_HEXAGON), ("MIPS", abi::EM_MIPS), ("386", abi::EM_386)]
    {
        let entries: String = (0..256).map(|kind| format!("{{Type: {kind}}},")).collect();
        sandbox.write(
            "types.yaml",
            format!(
                "--- !ELF\nFileHeader: {{Class: ELFCLASS32, Data: ELFDATA2LSB, Type: ET_REL, Machine: EM_{name}}}\n\
                 Sections: [{{Name: .rel, Type: SHT_REL, Relocations: [{entries}]}}]"
            ),
        );
        let theirs =
            sandbox.run("yaml2obj-19 types.yaml -o types.o; llvm-readobj-19 -r types.o | awk '/0x0 /{print $2}'");
        let types = Types::new(machine, Format { is_64: false, big_endian: false });
        let is_real = |name: &str| !["Unknown", "PRIVATE", "UNUSED", "_NUM"].iter().any(|word| name.contains(word));
        assert_eq!(theirs.lines().count(), 256);
        for (kind, theirs) in (0..).zip(theirs.lines()).filter(|(_, name)| is_real(name)) {
            assert_eq!(types.name(abi::RelocationType(kind)), theirs);
        }
    }
}

#[test]
fn solaris_has_its_own_tags() {
    let sandbox = sandbox!();
    sandbox.run(&format!("gcc {SOURCES}/maps.c -Wl,--spare-dynamic-tags=40 -o program"));
    let mut file = sandbox.read("program");
    let elf = Elf::parse(&file).unwrap();
    let (spare, symbols) =
        (elf.dynamic_offset().unwrap().0 as usize + 16 * elf.dynamic.len(), elf.dynamic_symbols.offset);
    file[7] = abi::ELFOSABI_SOLARIS.0;
    for (at, tag) in (spare..).step_by(16).zip(0x6000_000d..=0x6000_002b_u64) {
        let value = if tag == 0x6000_0011 { symbols.0 } else { 24 };
        file[at..at + 16].copy_from_slice([tag, value].map(u64::to_le_bytes).as_flattened());
    }
    sandbox.write("solaris", &file);
    let theirs = sandbox.run("bolt-web-cli check solaris >&2; readelf -dW solaris | grep -o 'SUNW_[A-Z]*'");
    let tags = Workbench::open(file).unwrap().summary().dynamic.into_iter().map(|row| row.tag);
    assert_eq!(tags.filter(|tag| tag.starts_with("SUNW_")).collect::<Vec<_>>(), theirs.lines().collect::<Vec<_>>());
}

#[test]
fn check_knows_which_tables_glibc_reads() {
    let sandbox = sandbox!();
    for (flag, runs) in [("-z,rela", true), ("-z,rel", false), ("--pack-dyn-relocs=android", false)] {
        sandbox.run(&format!("clang-19 -fuse-ld=lld -Wl,{flag} {SOURCES}/maps.c -o program"));
        assert_eq!(sandbox.attempt("./program").status.success(), runs, "{flag}");
        let findings = sandbox.attempt("bolt-web-cli check program --json");
        assert_eq!(String::from_utf8_lossy(&findings.stdout).contains("relocation-encoding"), !runs, "{flag}");
    }
}

#[test]
fn symbols_say_what_readelf_says() {
    let sandbox = sandbox!();
    sandbox.write(
        "kinds.c",
        r#"int common; __thread int own = 1; __attribute__((visibility("hidden"))) int $hidden = 1;
        int *pointer = &$hidden; asm(".globl fixed; fixed = 7");"#,
    );
    sandbox.run("gcc -fcommon -c kinds.c");
    let bench = Workbench::open(sandbox.read("kinds.o")).unwrap();
    let row = |bench: &Workbench, text: &str| {
        bench.all_symbols(&SymbolQuery { text: text.into(), ..Default::default() }).remove(0)
    };
    assert_eq!(["common", "own", "fixed"].map(|name| row(&bench, name).section), ["COMMON", ".tdata", "ABS"]);
    let hidden = row(&bench, "hidden");
    assert_eq!((hidden.visibility, &*hidden.spot.unwrap().label), ("HIDDEN", "$hidden"));

    let libc = "/usr/lib/x86_64-linux-gnu/libc.so.6";
    let versions = |command: &str| sandbox.run(&format!("{command} {libc} | grep -o ' realpath@.*'"));
    assert_eq!(versions("bolt-web-cli inspect --symbols"), versions("readelf -W --dyn-syms"));
    assert!(row(&Workbench::open(std::fs::read(libc).unwrap()).unwrap(), "realpath@@GLIBC_2.3").is_default_version);
}
