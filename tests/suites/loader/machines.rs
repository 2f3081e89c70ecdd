//! All the edits at once, on every kind of machine and from every linker, before and after `strip`.

use bolt_web_tests::{Cpu, Sandbox, sandbox};
use rayon::prelude::*;

use crate::{LLD, PROGRAMS, build, long_folder, patch, tags};

/// Leaves a `program` that runs only if each edit was made.
fn edit_everything(sandbox: &Sandbox, loader: &str) {
    sandbox.write("map", "answer reply\nfirst a_name_that_is_longer\nsecond b\ntwo deux\n");
    let (folder, link) = (long_folder(), sandbox.path(&"loader".repeat(9)).display().to_string());
    sandbox.run(&format!("ln -s {loader} {link}; mv lib/libanswer.so lib/librenamed.so.1"));
    patch(sandbox, "lib/librenamed.so.1", "--set-soname librenamed.so.1 --rename-dynamic-symbols map");
    let options = format!(
        "--set-interpreter {link} --set-rpath '{folder}:$ORIGIN/lib' --replace-needed libanswer.so librenamed.so.1 \
         --add-needed libm.so.6 --add-needed libdl.so.2 --rename-dynamic-symbols map --clear-execstack"
    );
    patch(sandbox, "program", &options);
    assert!(sandbox.run("readelf -lW program").contains(&format!("interpreter: {link}]")));
    assert_eq!(tags(sandbox, "program", "NEEDED")[..3], ["libm.so.6", "libdl.so.2", "librenamed.so.1"]);
    assert_eq!(tags(sandbox, "lib/librenamed.so.1", "SONAME"), ["librenamed.so.1"]);
    assert!(sandbox.run("readelf -W --dyn-syms program").contains(" reply"));
    sandbox.run(&format!("bolt-web-cli patch program {options} -o again; cmp program again"));
}

/// Runs `test` on the files as they are, and after each of `strips`.
fn before_and_after(sandbox: &Sandbox, strips: &[&str], test: impl Fn()) {
    test();
    sandbox.run("cp program unstripped; cp lib/librenamed.so.1 unstripped.so");
    for strip in strips {
        let both = format!("{strip} unstripped -o program; {strip} unstripped.so -o lib/librenamed.so.1");
        assert_eq!(sandbox.run(&format!("({both}) 2>&1")), "");
        test();
    }
}

#[test]
fn programs_of_three_cpus_run() {
    let all = Cpu::ALL.into_iter().flat_map(|cpu| [(cpu, "-pie".into()), (cpu, "-no-pie".into())]);
    let linkers = [LLD, "-fuse-ld=gold", "-fuse-ld=mold"].into_iter();
    let linkers = linkers.flat_map(|linker| ["-pie", "-no-pie"].map(|kind| (Cpu::X86_64, format!("{linker} {kind}"))));
    Vec::from_iter(all.chain(linkers)).into_par_iter().for_each(|(cpu, flags)| {
        let sandbox = build(cpu, &flags);
        let loader = match cpu {
            Cpu::X86_64 => "/lib64/ld-linux-x86-64.so.2",
            Cpu::AArch64 => "/usr/aarch64-linux-gnu/lib/ld-linux-aarch64.so.1",
            Cpu::RiscV64 => "/usr/riscv64-linux-gnu/lib/ld-linux-riscv64-lp64d.so.1",
        };
        edit_everything(&sandbox, loader);
        before_and_after(&sandbox, &[&cpu.tool("strip"), "llvm-strip-19"], || {
            assert_eq!(sandbox.run(&format!("{} ./program", cpu.emulator())), "42\n", "{cpu:?} {flags}");
        });
    });
}

#[test]
fn programs_of_both_word_sizes_and_byte_orders_run() {
    let machines = [
        ("i386-linux-gnu", "i386", "/usr/lib32", "ld-linux.so.2"),
        ("armv7-linux-gnueabihf", "arm", "/usr/arm-linux-gnueabihf/lib", "ld-linux-armhf.so.3"),
        ("mips-linux-gnu", "mips", "/usr/mips-linux-gnu/lib", "ld.so.1"),
        ("s390x-linux-gnu", "s390x", "/usr/s390x-linux-gnu/lib", "ld64.so.1"),
    ];
    machines.into_par_iter().for_each(|(target, emulator, folder, loader)| {
        // Only a fixed MIPS program can do without start-up code.
        let kind = if emulator == "mips" { "-fno-pic -no-pie" } else { "-fPIE -pie" };
        let (sandbox, clang) = (sandbox!(), format!("clang-19 --target={target} -fuse-ld=lld -nostdlib -O1 -w"));
        // lld gives s390x a DT_HASH with entries of 32 bits, which no loader of that machine reads.
        let hash = match emulator {
            "mips" => "sysv",
            "s390x" => "gnu",
            _ => "both",
        };
        sandbox.run(&format!(
            "mkdir lib
            {clang} -Wl,--hash-style={hash} -shared -fPIC {PROGRAMS}/library.c -o lib/libanswer.so
            {clang} {kind} -Wl,-e,_start {PROGRAMS}/bare.c -Llib -lanswer {folder}/libc.so.6 -o program"
        ));
        edit_everything(&sandbox, &format!("{folder}/{loader}"));
        before_and_after(&sandbox, &["llvm-strip-19"], || {
            let output = sandbox.attempt(&format!("qemu-{emulator} -E LD_LIBRARY_PATH={folder} ./program"));
            assert_eq!(output.status.code(), Some(42), "{target}: {output:?}");
        });
    });
}

#[test]
fn the_pointer_to_a_mips_debuggers_word_follows_its_entry() {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "clang-19 --target=mips-linux-gnu -fuse-ld=lld -nostdlib -fPIE -pie -Wl,-e,_start,-rpath,/old \
         {PROGRAMS}/bare.c {PROGRAMS}/library.c /usr/mips-linux-gnu/lib/libc.so.6 -o program"
    ));
    for options in ["--remove-rpath", "--add-needed a --add-needed b --add-needed c"] {
        patch(&sandbox, "program", options);
        let bytes = sandbox.read("program");
        let elf = bolt_web_elf::Elf::parse(&bytes).unwrap();
        let index = elf.dynamic.iter().position(|it| it.tag == object::elf::DT_MIPS_RLD_MAP_REL).unwrap();
        let entry = elf.section_named(".dynamic").unwrap().address.0 + 8 * index as u64;
        let target = elf.format.wrap(entry + elf.dynamic[index].value);
        assert_eq!(target, elf.section_named(".rld_map").unwrap().address.0, "{options}");
    }
}

#[test]
fn stock_programs_run_after_strip() {
    let scenes = [("python3.11", "-c 'import ssl; print(6 * 7)'"), ("sqlite3", ":memory: 'select 6 * 7'")];
    scenes.into_par_iter().for_each(|(name, arguments)| {
        let (sandbox, folder) = (sandbox!(), long_folder());
        sandbox
            .run(&format!("cp /usr/bin/{name} program; ln -s /lib64/ld-linux-x86-64.so.2 a-loader-with-a-long-name"));
        let options = "--set-interpreter $PWD/a-loader-with-a-long-name --add-needed libutil.so.1";
        sandbox.run(&format!("bolt-web-cli patch program {options} --set-rpath {folder} -o edited"));
        for strip in ["true", "strip", "llvm-strip-19", "eu-strip"] {
            let script = format!("cp edited stripped; {strip} stripped 2>&1; ./stripped {arguments}");
            assert_eq!(sandbox.run(&script), "42\n", "{name} {strip}");
        }
    });
}
