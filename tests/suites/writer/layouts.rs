//! Every linker's layout takes new segments.

use bolt_web_elf::extend::{Extension, HUGE_PAGE, NewSection, rewritten};
use bolt_web_elf::{Elf, Error, RelocationMap, abi};
use bolt_web_rewrite::hooks::{EntryPoints, Hooks};
use bolt_web_tests::{Cpu, Sandbox, sandbox};

use crate::stubs::{FIXTURES, assert_no_new_complaints, assert_survives_strip, extend, extend_with};

const EXPECTED: &str = "start\ndirty 0, local 7, headers 1, heap 1\ndestructor\nfini\n";

fn build(compiler: &str) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!("{compiler} -w -O1 {FIXTURES}/program.c -o old"));
    sandbox
}

fn check_layout(cpu: Cpu, compiler: &str) {
    let sandbox = build(compiler);
    extend(&sandbox, cpu, "old", "new");
    assert_survives_strip(&sandbox, cpu, "new", "./new", EXPECTED);
    assert_no_new_complaints(&sandbox, "old", "new");

    let (old, new) = (sandbox.read("old"), sandbox.read("new"));
    assert!(new.len() < old.len() + (8 << 20), "zeroes were stored");
    let (old, new) = (Elf::parse(&old).unwrap(), Elf::parse(&new).unwrap());
    let lowest = |elf: &Elf| elf.loads().next().unwrap().address.0;
    assert!(lowest(&new) >= lowest(&old).min(0x10000), "below vm.mmap_min_addr");
    assert!(new.header.segments_offset.0 == 64 || compiler.contains("riscv") && compiler.contains("-static"));
    assert_eq!(rewritten(&old), None);
    assert_eq!(rewritten(&new).unwrap().original_build_id, old.build_id().unwrap_or_default());
    assert_eq!(new.build_id().map(<[u8]>::len), old.build_id().map(<[u8]>::len));
    assert!(old.build_id().is_none() || new.build_id() != old.build_id());
    assert!(!new.loads().any(|load| load.is_writable() && load.is_executable()));
    for kind in [abi::PT_GNU_RELRO, abi::PT_GNU_STACK, abi::PT_DYNAMIC] {
        let range = |elf: &Elf| elf.segment(kind).map(|segment| (segment.address, segment.memory_size, segment.flags));
        assert_eq!(range(&new), range(&old));
    }

    sandbox.run(&format!("{} old; llvm-strip-19 --strip-sections old", cpu.tool("strip")));
    extend(&sandbox, cpu, "old", "new");
    assert_eq!(sandbox.run(&format!("{} ./new", cpu.emulator())), EXPECTED, "without section headers");
}

#[test]
fn a_middling_bss_takes_no_room_and_hides_no_code_from_perf() {
    let sandbox = build("gcc -DBSS_SIZE=800000");
    extend(&sandbox, Cpu::X86_64, "old", "new");
    assert_survives_strip(&sandbox, Cpu::X86_64, "new", "./new", EXPECTED);
    let (old, new) = (sandbox.read("old"), sandbox.read("new"));
    assert!(new.len() < old.len() + 100_000, "{} bytes", new.len());

    let new = Elf::parse(&new).unwrap();
    let bss = new.section_named(".bss").unwrap();
    for code in new.loads().filter(|load| load.is_executable()) {
        assert!(code.offset.0 + code.file_size <= bss.offset.0 || bss.offset.0 + bss.size <= code.offset.0);
    }
}

macro_rules! layouts {
    ($($name:ident: $cpu:ident, $compiler:literal;)*) => {$(
        #[test]
        fn $name() {
            check_layout(Cpu::$cpu, $compiler);
        }
    )*};
}

layouts! {
    gnu_pie: X86_64, "gcc -g";
    gnu_fixed: X86_64, "gcc -no-pie";
    gnu_static: X86_64, "gcc -static";
    gnu_static_pie: X86_64, "gcc -static-pie";
    gnu_joined_code: X86_64, "gcc -Wl,-z,noseparate-code,--hash-style=both";
    gnu_large_pages: X86_64, "gcc -static -Wl,-z,noseparate-code,-z,max-page-size=0x200000";
    gnu_relr: X86_64, "gcc -Wl,-z,pack-relative-relocs,-z,now";
    gnu_emit_relocs: X86_64, "gcc -g -rdynamic -Wl,--emit-relocs";
    gold_pie: X86_64, "gcc -fuse-ld=gold";
    gold_fixed: X86_64, "gcc -fuse-ld=gold -no-pie";
    gold_static: X86_64, "gcc -fuse-ld=gold -static";
    lld_pie: X86_64, "clang-19 -fuse-ld=lld";
    lld_fixed: X86_64, "clang-19 -fuse-ld=lld -no-pie";
    lld_static: X86_64, "clang-19 -fuse-ld=lld -static";
    lld_static_pie: X86_64, "clang-19 -fuse-ld=lld -static-pie";
    lld_joined_code: X86_64, "clang-19 -fuse-ld=lld -Wl,--no-rosegment,--build-id=none";
    lld_separate_code: X86_64, "clang-19 -fuse-ld=lld -Wl,-z,separate-code";
    mold_pie: X86_64, "gcc -fuse-ld=mold";
    mold_fixed: X86_64, "gcc -fuse-ld=mold -no-pie";
    mold_static: X86_64, "gcc -fuse-ld=mold -static";
    musl_pie: X86_64, "musl-gcc";
    musl_static: X86_64, "musl-gcc -static";
    musl_static_gold: X86_64, "musl-gcc -static -fuse-ld=gold";
    aarch64_pie: AArch64, "aarch64-linux-gnu-gcc";
    aarch64_fixed: AArch64, "aarch64-linux-gnu-gcc -no-pie";
    aarch64_static: AArch64, "aarch64-linux-gnu-gcc -static";
    aarch64_static_pie: AArch64, "aarch64-linux-gnu-gcc -static-pie";
    aarch64_lld: AArch64, "clang-19 --target=aarch64-linux-gnu -fuse-ld=lld";
    riscv_pie: RiscV64, "riscv64-linux-gnu-gcc";
    riscv_fixed: RiscV64, "riscv64-linux-gnu-gcc -no-pie";
    riscv_static: RiscV64, "riscv64-linux-gnu-gcc -static";
    riscv_lld_static: RiscV64, "clang-19 --target=riscv64-linux-gnu -fuse-ld=lld -static";
    riscv_lld: RiscV64, "clang-19 --target=riscv64-linux-gnu -fuse-ld=lld";
}

#[test]
fn code_can_be_aligned_for_huge_pages() {
    for compiler in ["gcc", "gcc -static"] {
        let sandbox = build(compiler);
        extend_with(&sandbox, Cpu::X86_64, "old", "new", true, |_, _, _| {});
        assert_survives_strip(&sandbox, Cpu::X86_64, "new", "./new", EXPECTED);
        let new = sandbox.read("new");
        let code = *Elf::parse(&new).unwrap().loads().rfind(|load| load.is_executable()).unwrap();
        assert_eq!((code.address.0 % HUGE_PAGE, code.offset.0 % HUGE_PAGE, code.align), (0, 0, HUGE_PAGE));
    }
}

#[test]
fn large_old_code_is_aligned_for_huge_pages_too() {
    for compiler in ["clang-19 -fuse-ld=lld", "gcc -fuse-ld=mold -no-pie", "gcc -static"] {
        let sandbox = build(&format!("echo '.text; .skip 4 << 20' >large.s; {compiler} -Wl,-z,noexecstack large.s"));
        extend_with(&sandbox, Cpu::X86_64, "old", "new", true, |_, _, _| {});
        assert_survives_strip(&sandbox, Cpu::X86_64, "new", "./new", EXPECTED);
        assert_no_new_complaints(&sandbox, "old", "new");
        for strip in ["true", "llvm-strip-19 new"] {
            sandbox.run(strip);
            let new = sandbox.read("new");
            let new = Elf::parse(&new).unwrap();
            assert!(new.loads().all(|load| !load.is_executable() || load.distance() % HUGE_PAGE == 0), "{compiler}");
        }
    }
}

#[test]
fn the_build_id_stays_in_the_page_that_core_dumps_keep() {
    for compiler in ["gcc", "clang-19 -fuse-ld=lld", "gcc -fuse-ld=mold"] {
        let sandbox = build(compiler);
        extend(&sandbox, Cpu::X86_64, "old", "new");
        assert!(Elf::parse(&sandbox.read("new")).unwrap().build_id_note().unwrap().offset.0 < 0x1000, "{compiler}");
    }
}

#[test]
fn what_would_mislead_is_dropped_and_the_rest_kept() {
    let sandbox = build("gcc -g -Wl,--emit-relocs");
    sandbox.run("echo kept >text; objcopy --add-gnu-debuglink=text --add-section .gnu_debugdata=text --add-section .mine=text old");
    extend(&sandbox, Cpu::X86_64, "old", "new");
    let (before, after) = (sandbox.run("readelf -SW old"), sandbox.run("readelf -SW new"));
    for name in [".debug_info", ".debug_line", ".gnu_debuglink", ".gnu_debugdata", ".rela.text"] {
        assert!(before.contains(name) && !after.contains(name), "{name}");
    }
    assert!(sandbox.run("readelf -p .mine new").contains("kept"));
}

#[test]
fn no_edit_changes_no_byte() {
    let bytes = build("gcc -g").read("old");
    let elf = Elf::parse(&bytes).unwrap();
    let mut extension = Extension::new(&elf).unwrap();
    extension.set_relocations(&RelocationMap::read(&elf)).unwrap();
    assert!(extension.finish().unwrap() == bytes);
}

/// Linux before 6.7 zero-fills only after an interpreter's last segment.
#[test]
fn a_dynamic_loader_stores_its_zeroes() {
    for (compiler, loader) in [("gcc", "/lib64/ld-linux-x86-64.so.2"), ("musl-gcc", "/lib/ld-musl-x86_64.so.1")] {
        let sandbox = build(&format!("cp {loader} loader; {compiler} -Wl,--dynamic-linker=./ld.so"));
        extend(&sandbox, Cpu::X86_64, "loader", "ld.so");
        let (command, expected) = match compiler {
            "gcc" => ("./old", EXPECTED.replace("start", "init")),
            _ => ("./ld.so ./old | sed 's/headers ./headers 1/'", EXPECTED.into()),
        };
        assert_survives_strip(&sandbox, Cpu::X86_64, "ld.so", command, &expected);
        assert!(Elf::parse(&sandbox.read("ld.so")).unwrap().loads().all(|load| load.file_size == load.memory_size));
    }
}

#[test]
fn the_c_library_itself() {
    for cpu in Cpu::ALL {
        let sandbox = build(&cpu.tool("gcc"));
        sandbox.run(&format!("cp $({} -print-file-name=libc.so.6) libc", cpu.tool("gcc")));
        let hooks = extend(&sandbox, cpu, "libc", "libc.so.6");
        assert!(hooks.glibc && hooks.start.is_none());
        let variable = if cpu == Cpu::X86_64 { "env" } else { "-E" };
        let command = format!("{variable} LD_LIBRARY_PATH=. ./old");
        assert_survives_strip(&sandbox, cpu, "libc.so.6", &command, &EXPECTED.replace("start", "init"));
        assert_no_new_complaints(&sandbox, "libc", "libc.so.6");
    }
}

#[test]
fn a_library_with_no_tables_to_move() {
    for compiler in ["clang-19 -fuse-ld=lld", "gcc", "musl-gcc"] {
        let sandbox = sandbox!();
        sandbox.run(&format!(
            "echo 'void work(void) {{}}' | {compiler} -xc - -shared -nostdlib -Wl,--build-id=none,-z,noseparate-code -o libx.so
             {compiler} {FIXTURES}/user.c ./libx.so -o user"
        ));
        extend(&sandbox, Cpu::X86_64, "libx.so", "libx.so");
        assert_survives_strip(&sandbox, Cpu::X86_64, "libx.so", "./user", "init\nfini\n");
    }
}

/// The sizes leave room behind the first segment, or only in front of the second.
#[test]
fn program_headers_go_between_segments_where_there_are_no_tables_to_move() {
    for (cpu, compiler) in [
        (Cpu::X86_64, "clang-19 -fuse-ld=lld -static-pie"),
        (Cpu::AArch64, "clang-19 --target=aarch64-linux-gnu -fuse-ld=lld -static-pie"),
        (Cpu::RiscV64, "riscv64-linux-gnu-gcc -static -Wl,--no-relax"),
    ] {
        for size in [1, 3100, 3600] {
            println!("{compiler} {size}");
            let sandbox = sandbox!();
            sandbox
                .run(&format!("{compiler} -O1 -nostdlib -DSIZE={size} -Wl,--build-id=none {FIXTURES}/bare.c -o old"));
            extend(&sandbox, cpu, "old", "new");
            assert_survives_strip(&sandbox, cpu, "new", "./new", "start\n");
            assert_no_new_complaints(&sandbox, "old", "new");
            sandbox.run(&format!("{} new; ! bolt-web-cli check new | grep 'program headers'", cpu.tool("strip")));
        }
    }
}

#[test]
fn tables_grow_in_any_class_and_byte_order() {
    for target in ["i386-linux-gnu", "armv7-linux-gnueabi", "powerpc-linux-gnu", "powerpc64-linux-gnu"] {
        let sandbox = sandbox!();
        sandbox.write("data.c", "extern int a, b, c, d; int *pointers[] = {&a, &b, &c, &d}, *spare = (int *)1;");
        sandbox.run(&format!("clang-19 --target={target} -fuse-ld=lld -shared -nostdlib -fPIC data.c -o old"));
        let bytes = sandbox.read("old");
        let elf = Elf::parse(&bytes).unwrap();
        let (mut extension, mut relocations) = (Extension::new(&elf).unwrap(), RelocationMap::read(&elf));
        let (kind, symbol) = (relocations.iter().next().unwrap().1.kind, extension.import(b"added", false).unwrap());
        let spare = elf.dynamic_symbols.named(b"spare").unwrap().address();
        relocations.add(bolt_web_elf::Place::loaded(spare), kind, symbol, 0).unwrap();
        extension.set_relocations(&relocations).unwrap();
        sandbox.write("new", extension.finish().unwrap());
        for way in ["", "--use-dynamic"] {
            let names =
                sandbox.run(&format!("readelf -rW {way} new 2>&1 | awk '/R_/ {{ printf \"%s \", $5 }} /Warn|Err/'"));
            assert_eq!(names, "a b c d added ", "{target}");
        }
        assert_no_new_complaints(&sandbox, "old", "new");
    }
}

fn extend_blindly(bytes: &[u8]) -> Result<Vec<u8>, Error> {
    let elf = Elf::parse(bytes)?;
    let (mut extension, mut relocations) = (Extension::new(&elf)?, RelocationMap::read(&elf));
    let code = extension.free_address();
    extension.add_code(vec![NewSection { name: ".bolt.text", address: code, chunks: vec![vec![0; 64]] }], false)?;
    extension.add_zeroes(".bolt.bss", extension.free_address(), 64)?;
    let entries = EntryPoints { start: code, init: code, fini: code };
    Hooks::plan(&elf, &relocations)?.install(&mut extension, &mut relocations, entries)?;
    extension.move_function(elf.header.entry, code, 64);
    // Not every kind of file takes this.
    let _ = extension.export_function("added", code, 64);
    extension.set_relocations(&relocations)?;
    extension.mark_rewritten();
    extension.finish()
}

#[test]
fn damaged_headers_give_an_error_or_a_file_of_bounded_size() {
    let mut random = fastrand::Rng::with_seed(3);
    for compiler in ["gcc", "clang-19 -fuse-ld=lld -shared -fPIC -nostartfiles", "musl-gcc -static -s"] {
        let sound = build(compiler).read("old");
        let elf = Elf::parse(&sound).unwrap();
        let dynamic = elf.dynamic_offset().unwrap_or_default().0 as usize;
        let areas = [16..0x400, dynamic..dynamic + 0x200, elf.header.sections_offset.0 as usize..sound.len()];
        let mut written = 0;
        for _ in 0..600 {
            let mut damaged = sound.clone();
            for _ in 0..random.usize(1..5) {
                let area = random.choice(&areas).unwrap().clone();
                damaged[random.usize(area)] = [0, 0xff, random.u8(..)][random.usize(..3)];
            }
            let Ok(output) = extend_blindly(&damaged) else { continue };
            assert!(output.len() < 80 << 20);
            written += 1;
        }
        assert!(written > 100, "{written}");
    }
}
