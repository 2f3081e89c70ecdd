//! AArch64 and RISC-V under qemu, which is also the oracle for counts. qemu forgives what hardware does not, so some
//! tests read the output's code.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;

use bolt_web_analysis::{Analysis, Image, IndirectJump};
use bolt_web_elf::{Elf, RelocationMap};
use bolt_web_isa::for_machine;
use bolt_web_tests::{Cpu, Sandbox, calls, hex, sandbox};
use serde_json::Value;

const FIXTURES: &str = "$TESTS/suites/rewrite/cross";
/// A static program's first exception otherwise sorts all FDEs, which takes a gigabyte to log.
const NO_FDE_SORTING: &str = "-Wl,--eh-frame-hdr,--defsym=__wrap___register_frame_info=getpid,--defsym=__wrap___deregister_frame_info=getpid \
     -Wl,--wrap=__register_frame_info,--wrap=__deregister_frame_info";
const LIBRARIES: [&str; 3] = ["libc.so.6", "libm.so.6", "libstdc++.so.6"];

fn functions(report: &Value) -> &[Value] {
    report["functions"].as_array().unwrap()
}

/// How often qemu ran the instruction at each address.
fn executions(sandbox: &Sandbox, log: &str) -> BTreeMap<u64, u64> {
    let log = String::from_utf8(sandbox.read(log)).unwrap();
    let mut addresses: Vec<u64> =
        log.lines().filter_map(|line| u64::from_str_radix(line.split('/').nth(1)?, 16).ok()).collect();
    // Each round of an x86 `rep` is logged.
    addresses.dedup();
    let mut counts = BTreeMap::new();
    addresses.into_iter().for_each(|address| *counts.entry(address).or_default() += 1);
    counts
}

/// Parts of the names of functions that really do other work in the rewritten program: those that read its headers or
/// unwind tables or register its exit function, and the helpers that those call.
const SEES_THE_REWRITE: &str = "_dl __libc_setup_tls __libc_start_main atexit exitfn exit_handlers _Unwind_Find_FDE \
    uw_ execute_cfa_program get_cie_encoding read_encoded_value parse_lsda_header _int_malloc memcpy memset strlen \
    __aarch64_cas4 __aarch64_swp4";

/// `prepare`, given a name, makes the file to instrument from `old/program`. `least_known` is the percentage of the executed
/// instructions that must have a count.
fn block_counts_equal_the_emulators(cpu: Cpu, prepare: &str, least_known: usize) {
    let (sandbox, name) = (sandbox!(), cpu.name());
    sandbox.run(&format!(
        "mkdir old new
         {} -O2 -static {FIXTURES}/workload.cpp {NO_FDE_SORTING} -o old/program
         {prepare} input; bolt-web-cli instrument input -o new/program
         run() {{ env -i BOLT_WEB_PROFILE_DIR=../profiles qemu-{name} $@ ./program; }}
         cd old; run -singlestep -d exec,nochain -D ../log > ../expected
         cd ../new; run > ../got; cmp ../expected ../got",
        cpu.tool("g++")
    ));
    let (executed, report) = (executions(&sandbox, "log"), sandbox.report("old/program"));
    let (mut agreed, mut excused, mut wrong) = (0, 0, Vec::new());
    for function in functions(&report) {
        let name = function["name"].as_str().unwrap();
        let is_comparable = !SEES_THE_REWRITE.split(' ').any(|part| name.contains(part));
        for block in function["blocks"].as_array().unwrap() {
            let (start, Some(count)) = (hex(&block["address"]), block["count"].as_u64()) else { continue };
            let inside = executed.range(start..start + block["size"].as_u64().unwrap());
            let expected = executed.get(&start).copied().unwrap_or(0);
            if !is_comparable {
                excused += inside.count();
            } else if count == expected && inside.clone().all(|(_, &times)| times == count) {
                agreed += inside.count();
            } else {
                wrong.push(format!("{name} at {start:#x}: {count}, not {expected}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(
        agreed * 100 >= (executed.len() - excused) * least_known,
        "{agreed} + {excused} of {} instructions",
        executed.len()
    );
    assert!(agreed > 4 * excused, "{agreed} compared, {excused} not");
    assert_eq!(calls(&report, "step"), Some(36));
}

#[test]
fn block_counts_equal_qemus_on_x86_64() {
    block_counts_equal_the_emulators(Cpu::X86_64, "cp old/program", 99);
}

#[test]
fn block_counts_equal_qemus_on_aarch64() {
    block_counts_equal_the_emulators(Cpu::AArch64, "cp old/program", 99);
}

#[test]
fn block_counts_equal_qemus_on_riscv64() {
    block_counts_equal_the_emulators(Cpu::RiscV64, "cp old/program", 99);
}

/// The C library has no FDEs here, so its functions must be found from the code alone.
#[test]
fn block_counts_equal_qemus_on_stripped_riscv64() {
    block_counts_equal_the_emulators(Cpu::RiscV64, "riscv64-linux-gnu-strip old/program -o", 90);
}

/// A file's instructions by address, as mnemonic and operands.
struct Listing(BTreeMap<u64, (String, String)>);

impl Listing {
    fn of(sandbox: &Sandbox, file: &str) -> Self {
        let text = sandbox.run(&format!("llvm-objdump-19 -d --no-show-raw-insn {file}"));
        let parse = |line: &str| {
            let mut fields = line.split(['<', '/']).next()?.splitn(3, '\t');
            let address = u64::from_str_radix(fields.next()?.trim().strip_suffix(':')?, 16).ok()?;
            Some((address, (fields.next()?.to_owned(), fields.next().unwrap_or("").trim().to_owned())))
        };
        Self(text.lines().filter_map(parse).collect())
    }

    fn successors(&self, address: u64) -> Vec<u64> {
        let (mnemonic, operands) = &self.0[&address];
        let next = self.0.range(address + 1..).next().map(|(&next, _)| next);
        let target = operands.rsplit_once("0x").and_then(|(_, digits)| u64::from_str_radix(digits, 16).ok());
        match mnemonic.as_str() {
            "ret" | "br" | "jr" | "bl" | "blr" | "jal" | "jalr" | "brk" | "ebreak" | "clrex" => Vec::new(),
            "b" | "j" => Vec::from_iter(target),
            _ if starts(mnemonic, "b. cb tb beq bne blt bge bgt ble") => next.into_iter().chain(target).collect(),
            _ => Vec::from_iter(next),
        }
    }

    /// Panics if a path from an exclusive load to its store touches memory. Returns how many such loads there are.
    fn check_exclusive_sequences(&self) -> usize {
        let is_load = |mnemonic: &str| starts(mnemonic, "ldxr ldaxr ldxp ldaxp lr.");
        let loads: Vec<u64> = self.0.iter().filter(|(_, line)| is_load(&line.0)).map(|(&at, _)| at).collect();
        for &load in &loads {
            let mut pending: Vec<_> = self.successors(load).into_iter().map(|next| (next, None)).collect();
            let (mut seen, mut is_closed) = (HashSet::new(), false);
            while let Some((address, access)) = pending.pop() {
                let Some((mnemonic, operands)) = self.0.get(&address) else { continue };
                if starts(mnemonic, "stxr stlxr stxp stlxp sc.") {
                    assert_eq!(access, None::<u64>, "between the load at {load:#x} and the store at {address:#x}");
                    is_closed = true;
                } else if !is_load(mnemonic) && seen.insert((address, access.is_some())) {
                    let access = access.or(operands.contains(['[', '(']).then_some(address));
                    pending.extend(self.successors(address).into_iter().map(|next| (next, access)));
                }
            }
            assert!(is_closed, "no store follows the load at {load:#x}");
        }
        loads.len()
    }
}

fn starts(mnemonic: &str, prefixes: &str) -> bool {
    prefixes.split(' ').any(|prefix| mnemonic.starts_with(prefix))
}

fn instrumented_libraries_run_a_cpp_program(cpu: Cpu, emulator_options: &str) {
    let (sandbox, originals) = (sandbox!(), format!("/usr/{}-linux-gnu/lib", cpu.name()));
    sandbox.run(&format!("mkdir lib; {} -O2 -DTHREADS {FIXTURES}/workload.cpp -o program", cpu.tool("g++")));
    for library in LIBRARIES {
        let summary = sandbox.json(&format!("bolt-web-cli instrument {originals}/{library} -o lib/{library} --json"));
        let bytes = |only_moved: bool| -> u64 {
            let counted = functions(&summary).iter().filter(|function| !only_moved || function["skipped"].is_null());
            counted.map(|function| function["size"].as_u64().unwrap()).sum()
        };
        assert!(bytes(true) * 100 >= bytes(false) * 95, "{library}: {} of {} bytes", bytes(true), bytes(false));
    }
    let emulator = format!("{} {emulator_options}", cpu.emulator());
    let expected = sandbox.run(&format!("{emulator} ./program"));
    assert_eq!(sandbox.run(&format!("{emulator} -E LD_LIBRARY_PATH=lib ./program")), expected);
    for (library, function, times) in [(0, "regcomp", 1), (1, "cbrt", 3), (2, "__cxa_throw", 6)] {
        let file = format!("{originals}/{}", LIBRARIES[library]);
        let symbols = sandbox.run(&format!("llvm-nm-19 -D --defined-only {file} | grep ' {function}@'"));
        let address = u64::from_str_radix(&symbols[..16], 16).unwrap();
        let report = sandbox.report(&file);
        let counts: HashMap<u64, &Value> = functions(&report).iter().map(|it| (hex(&it["address"]), it)).collect();
        assert_eq!(counts[&address]["calls"], times, "{function}");
    }
    let before = Listing::of(&sandbox, &format!("{originals}/libc.so.6")).check_exclusive_sequences();
    assert!(before > 10 && Listing::of(&sandbox, "lib/libc.so.6").check_exclusive_sequences() > before);
}

#[test]
fn instrumented_libraries_run_on_an_aarch64_without_lse() {
    instrumented_libraries_run_a_cpp_program(Cpu::AArch64, "-cpu cortex-a53");
}

#[test]
fn instrumented_libraries_run_on_riscv64() {
    instrumented_libraries_run_a_cpp_program(Cpu::RiscV64, "");
}

#[test]
fn no_probe_comes_between_an_exclusive_load_and_its_store() {
    for cpu in [Cpu::AArch64, Cpu::RiscV64] {
        let sandbox = sandbox!();
        sandbox.run(&format!("{} -O2 -pthread $TESTS/cases/exclusive_loop.c -o program", cpu.tool("gcc")));
        for mode in ["edges", "calls", "trace"] {
            sandbox.run(&format!("bolt-web-cli instrument program -o {mode} --mode {mode}"));
            let (listing, copy) = (Listing::of(&sandbox, mode), sandbox.symbols(mode)["bounded_add"]);
            assert_ne!(copy, sandbox.symbols("program")["bounded_add"]);
            assert!(listing.0.range(copy..).any(|(_, line)| starts(&line.0, "ldaxr lr.d.aq")));
            listing.check_exclusive_sequences();
        }
    }
}

#[test]
fn branch_marks_are_kept_and_far_branches_need_none() {
    let sandbox = sandbox!();
    let build = |flags: &str| {
        let gcc = Cpu::AArch64.tool("gcc");
        sandbox.run(&format!("{gcc} -O2 -static -nostdlib -mbranch-protection=standard {FIXTURES}/guarded.c {flags}"))
    };
    let status = |program: &str| sandbox.run(&format!("qemu-aarch64 -cpu max ./{program} || echo $?"));
    build("-DSTRAY -o stray");
    assert_eq!(status("stray"), "132\n", "qemu must enforce BTI");

    for (flags, mode) in [("", "edges"), ("-DFAR=200", "edges"), ("-DFAR=200", "calls"), ("-DFAR=200", "trace")] {
        build(&format!("{flags} -o program"));
        sandbox.run(&format!("rm -rf profiles; bolt-web-cli instrument program -o rewritten --mode {mode}"));
        assert!(sandbox.run("llvm-readelf-19 -n rewritten").contains("BTI"));
        assert_eq!(status("rewritten"), status("program"), "{flags} {mode}");
        let report = sandbox.report("program");
        assert_eq!(["leaf", "signs", "threaded"].map(|name| calls(&report, name)), [20, 80, 20].map(Some));

        let (old, new) = (Listing::of(&sandbox, "program"), Listing::of(&sandbox, "rewritten"));
        let is_pad = |line: &(String, String)| starts(&line.0, "bti paciasp");
        let entries: HashSet<u64> = functions(&report).iter().map(|function| hex(&function["address"])).collect();
        for (address, _) in old.0.iter().filter(|(address, line)| is_pad(line) && entries.contains(address)) {
            assert!(is_pad(&new.0[address]), "{flags} {mode}: {address:#x}");
        }
    }
}

/// A chain of functions, every other one without an FDE, that each call the next with every temporary in use. `main`
/// also calls each one's twin, of a few bytes, through a pointer.
fn huge_riscv_program(links: usize) -> String {
    const EACH: &str = ".irp r, t0, t1, t2, t3, t4, t5, t6";
    let mut source = String::new();
    for link in 0..links {
        let (open, spilled, close) = match link % 2 {
            0 => (".cfi_startproc", ".cfi_def_cfa_offset 16; .cfi_offset ra, -8", ".cfi_endproc"),
            _ => ("", "", ""),
        };
        let onwards = if link + 1 < links { format!("call link{}", link + 1) } else { String::new() };
        write!(
            source,
            ".text; .globl link{link}; .type link{link}, @function; link{link}: {open}
             addi sp, sp, -16; sd ra, 8(sp); {spilled}
             .rept 16; andi a1, a0, 1; beqz a1, 1f; .rept 60; xori a0, a0, 0x123; .endr; 1: addi a0, a0, 3; .endr
             {EACH}; addi \\r, a0, {link} % 2000; .endr; call twin{link}; {EACH}; add a0, a0, \\r; .endr
             {onwards}
             ld ra, 8(sp); addi sp, sp, 16; ret; {close}; .size link{link}, . - link{link}
             .type twin{link}, @function; twin{link}: {open}
             slli a1, a0, 3; add a0, a0, a1; xori a0, a0, 0x77; srli a0, a0, 1; ret; {close}
             .size twin{link}, . - twin{link}
             .data; .quad twin{link}\n"
        )
        .unwrap();
    }
    format!(".data; .globl twins; .p2align 3; twins:\n{source}.quad 0\n")
}

#[test]
fn a_riscv_program_of_several_megabytes_is_counted() {
    const LINKS: usize = 800;
    let sandbox = sandbox!();
    sandbox.write("chain.s", huge_riscv_program(LINKS));
    sandbox.write(
        "main.c",
        r#"#include <stdio.h>
           extern long (*twins[])(long), link0(long);
           int main(void) {
               long value = link0(link0(1));
               for (int index = 0; twins[index]; index++) value = twins[index](value);
               printf("%lx\n", value);
           }"#,
    );
    let emulator = Cpu::RiscV64.emulator();
    sandbox.run(&format!("{} -O2 main.c chain.s -o program", Cpu::RiscV64.tool("gcc")));
    assert!(sandbox.read("program").len() > 3 << 20);
    sandbox.run("bolt-web-cli instrument program -o rewritten");
    assert_eq!(sandbox.run(&format!("{emulator} ./rewritten")), sandbox.run(&format!("{emulator} ./program")));
    let report = sandbox.report("program");
    for link in 0..LINKS {
        assert_eq!(calls(&report, &format!("link{link}")), Some(2), "link{link}");
        assert_eq!(calls(&report, &format!("twin{link}")), Some(3), "twin{link}");
    }
}

/// How many of a file's jumps go through a proven table, and the functions that have a jump whose target is looked up.
fn jumps(elf: &Elf<'_>) -> (usize, usize) {
    let relocations = RelocationMap::read(elf);
    let image = Image::new(elf, &relocations).unwrap();
    let units = for_machine!(elf.header.machine.0, I => Analysis::of::<I>(&image, &|_, _| ())).unwrap().unwrap().units;
    let tables = units.iter().flat_map(|unit| &unit.jumps).filter(|jump| matches!(jump.1, IndirectJump::Table(_)));
    (tables.count(), units.iter().filter(|unit| !unit.lookup_targets.is_empty()).count())
}

/// What remains is `longjmp`, `setcontext`, and the computed gotos of `printf` whose base is kept on the stack.
#[test]
fn the_libraries_jump_tables_are_proven() {
    for (cpu, least_tables) in [(Cpu::AArch64, 60), (Cpu::RiscV64, 150)] {
        let (mut tables, mut looking_up) = (0, 0);
        for library in LIBRARIES {
            let file = std::fs::read(format!("/usr/{}-linux-gnu/lib/{library}", cpu.name())).unwrap();
            let elf = Elf::parse(&file).unwrap();
            let found = jumps(&elf);
            (tables, looking_up) = (tables + found.0, looking_up + found.1);
        }
        assert!(tables >= least_tables && looking_up <= 10, "{cpu:?}: {tables} tables, {looking_up} with lookups");
    }
}

#[test]
fn every_compilers_jump_tables_are_proven_and_counted() {
    let sandbox = sandbox!();
    for (cpu, compiler) in [
        (Cpu::AArch64, "aarch64-linux-gnu-gcc -Os"),
        (Cpu::AArch64, "clang-19 --target=aarch64-linux-gnu -O2"),
        (Cpu::AArch64, "clang-19 --target=aarch64-linux-gnu -O1 -mllvm -aarch64-enable-compress-jump-tables=0"),
        (Cpu::RiscV64, "riscv64-linux-gnu-gcc -O2"),
        (Cpu::RiscV64, "riscv64-linux-gnu-gcc -O2 -fno-pie -no-pie -march=rv64gc_zba"),
        (Cpu::RiscV64, "clang-19 --target=riscv64-linux-gnu -fuse-ld=lld -O2"),
        (Cpu::RiscV64, "clang-19 --target=riscv64-linux-gnu -fuse-ld=lld -O2 -fno-pie -no-pie -march=rv64gc_zba"),
    ] {
        let emulator = cpu.emulator();
        sandbox.run(&format!(
            "rm -rf profiles; {compiler} {FIXTURES}/switches.c -o program; bolt-web-cli instrument program -o rewritten
             {emulator} ./program > expected; {emulator} ./rewritten > got; cmp expected got"
        ));
        let file = sandbox.read("program");
        let elf = Elf::parse(&file).unwrap();
        assert_eq!(jumps(&elf).0, 5, "{compiler}");
        let report = sandbox.report("program");
        for function in functions(&report).iter().filter(|it| it["name"].as_str().unwrap().starts_with("on_")) {
            let blocks = function["blocks"].as_array().unwrap();
            assert!(blocks.iter().filter(|block| block["count"] == 1).count() >= 20, "{compiler}: {function}");
        }
    }
}

/// A static program's copy is too large for `jal`, so each jump to a shared epilogue needs a dead register.
#[test]
fn millicode_is_reached_from_afar_and_a_jump_through_its_link_register_is_followed() {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "riscv64-linux-gnu-gcc -Os -msave-restore -static $TESTS/cases/rv_save_restore.c {FIXTURES}/jump_through_t0.s
         bolt-web-cli instrument a.out -o rewritten; qemu-riscv64 ./a.out > expected
         qemu-riscv64 ./rewritten > got; cmp expected got"
    ));
    let report = sandbox.report("a.out");
    assert_eq!(["fib", "blend", "chosen"].map(|name| calls(&report, name)), [177, 88, 1].map(Some));
    let function = functions(&report).iter().find(|function| function["name"] == "through_t0").unwrap();
    let counts: Vec<_> = function["blocks"].as_array().unwrap().iter().map(|block| block["count"].as_u64()).collect();
    assert_eq!(counts, [1, 0, 1, 0].map(Some));
}
