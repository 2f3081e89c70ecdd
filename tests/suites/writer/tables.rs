//! Each kind of section that is keyed by code address is translated or removed.

use bolt_web_elf::{Elf, abi};
use bolt_web_tests::{Cpu, Sandbox, sandbox};

use crate::debuggers::{INSTRUMENT, OPTIMIZE, frames, gdb, hits};
use crate::dwarf::assert_verifies;
use crate::stubs::{FIXTURES, assert_survives_strip};

fn build(compiler: &str) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!("{compiler} {FIXTURES}/chain.c -o old"));
    sandbox
}

fn callers(printed: &str) -> Vec<&str> {
    frames(printed).into_iter().map(|frame| frame.split(' ').next().unwrap()).collect()
}

#[test]
fn debug_frame_unwinds_from_every_instruction() {
    for compiler in ["gcc", "gcc -gz -gdwarf64 -fno-dwarf2-cfi-asm", "clang-19 -fuse-ld=lld"] {
        let sandbox = build(&format!("{compiler} -O1 -g -fno-asynchronous-unwind-tables -fno-unwind-tables"));
        sandbox.write(
            "steps",
            "break pick\nrun\ncontinue 3\ndelete\nset $n = 0\nwhile $n++ < 150\nstepi\nbacktrace -1\nend\n",
        );
        for rewrite in [&format!("{INSTRUMENT} --counters atomic"), OPTIMIZE] {
            sandbox.run(rewrite);
            let printed = gdb(&sandbox, "new", &["source steps"]);
            assert_eq!(callers(&printed), ["main"; 150], "{compiler}: {rewrite}\n{printed}");
            assert_eq!(sandbox.run("readelf --debug-dump=frames new 2>&1 >/dev/null"), "");
        }
    }
}

#[test]
fn split_dwarf_keeps_its_lines() {
    for compiler in
        ["gcc -gdwarf-5", "gcc -gdwarf-4", "clang-19 -gdwarf-5 -gpubnames", "clang-19 -fsplit-dwarf-inlining -g"]
    {
        let sandbox = build(&format!("{compiler} -O1 -gsplit-dwarf"));
        for rewrite in [INSTRUMENT, OPTIMIZE] {
            assert!(sandbox.run(&format!("({rewrite}) 2>&1")).contains(".dwo files"));
            let printed = gdb(&sandbox, "new", &["break chain.c:4", "run", "backtrace"]);
            assert_eq!(callers(&printed), ["twice", "pick", "main"], "{compiler}: {printed}");
            assert!(frames(&printed)[0].ends_with("chain.c:4") && !printed.contains("arning"), "{printed}");
            assert_eq!(hits(&sandbox, "new", &["main"]), hits(&sandbox, "old", &["main"]));
            assert_verifies(&sandbox, "old", "new");
        }
    }
}

#[test]
fn tables_that_are_not_translated_are_removed_with_a_word() {
    let sandbox =
        build("clang-19 -O1 -fuse-ld=lld -fstack-size-section -fbasic-block-address-map -fpseudo-probe-for-profiling");
    sandbox.run("echo x >text; objcopy --add-section .stab=text --rename-section .stack_sizes=.unheard_of old");
    let (warning, after) = (sandbox.run(&format!("{INSTRUMENT} 2>&1")), sandbox.run("readelf -SW new"));
    for name in [".unheard_of", ".llvm_bb_addr_map", ".pseudo_probe", ".stab"] {
        assert!(warning.contains(name) && !after.contains(name), "{name}: {warning}");
    }
}

#[test]
fn unwinders_find_no_sframe_table() {
    let sandbox = build("gcc -O1 -Wa,--gsframe");
    sandbox.run(INSTRUMENT);
    for (file, expected) in [("old", true), ("new", false)] {
        let bytes = sandbox.read(file);
        let elf = Elf::parse(&bytes).unwrap();
        assert_eq!([elf.segment(abi::PT_GNU_SFRAME).is_some(), elf.section_named(".sframe").is_some()], [expected; 2]);
    }
    assert_survives_strip(&sandbox, Cpu::X86_64, "new", "./new", "");
}

#[test]
fn functions_in_a_table_that_the_program_reads_stay() {
    for (section, entry) in [(".llvm_stackmaps", ".long 3; .quad pick"), ("__ex_table", ".long pick + 1 - .")] {
        for flags in ["-pie", "-no-pie"] {
            let table = format!(".section {section}, \"aw\"; {entry}");
            let sandbox = build(&format!("echo '{table}' >table.s; gcc -O1 {flags} -Wl,-z,noexecstack table.s"));
            let result = sandbox.json(&format!("{INSTRUMENT} --json"));
            let reason = |name| {
                &result["functions"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["skipped"]
            };
            assert!(reason("pick").as_str().unwrap().contains(section) && reason("twice").is_null());
        }
    }
}

/// Otherwise libdw ignores the search table, and reads every FDE for its first look-up.
#[test]
fn the_header_of_the_search_table_comes_first() {
    let sandbox = build("gcc -O1");
    for rewrite in [INSTRUMENT, OPTIMIZE] {
        let names =
            sandbox.run(&format!(r"({rewrite}) >/dev/null; readelf -SW new | grep -oE ' \.eh_frame\S*' | xargs"));
        assert_eq!(names, ".eh_frame_hdr .eh_frame\n");
    }
}

#[test]
fn a_program_that_profiles_itself_with_gprof_is_refused() {
    for flags in ["", "-static -s"] {
        assert!(build(&format!("gcc -pg {flags}")).refusal(INSTRUMENT).contains("-pg"));
    }
    // As gdb does, with no `-pg`.
    build("gcc -Wl,-u,monstartup,--no-as-needed").run(&format!("nm -D old | grep -w monstartup; {INSTRUMENT}"));
}

#[test]
fn more_sections_than_sixteen_bits_can_number() {
    let sandbox = sandbox!();
    // The last functions are in sections whose numbers are reserved, or too large.
    let data = (0..65270).map(|number| format!(".section .d{number}, \"a\"; .byte 0\n"));
    let code = (0..300).map(|n| {
        format!(
            ".section .t{n}, \"ax\"; .globl f{n}; .type f{n}, @function; f{n}: mov ${n}, %eax; ret; .size f{n}, 6\n"
        )
    });
    sandbox.write("many.s", data.chain(code).collect::<String>());
    sandbox.write("main.c", "int f0(void), f299(void); int main(void) { return f0() + f299() - 299; }");
    sandbox.run(&format!(
        "clang-19 -fuse-ld=lld -Wl,-z,noexecstack main.c many.s -o old; {INSTRUMENT}; ./new; bolt-web-cli check new"
    ));
    assert_eq!(bolt_web_tests::calls(&sandbox.report("old"), "f299"), Some(1));
    let symbols =
        sandbox.run("llvm-objdump-19 -t new 2>&1 | awk '/ f(0|299)(.orig)?$|warning/ { print $NF, $(NF - 2) }' | sort");
    assert_eq!(symbols, "f0 .bolt.text\nf0.orig .t0\nf299 .bolt.text\nf299.orig .t299\n");
}
