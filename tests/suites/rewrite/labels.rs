//! Code outside a function jumps to one of its labels. The counts must be right, or else unknown.

use bolt_web_tests::{Cpu, Sandbox, calls, hex, sandbox};

const FIXED: &str = "-fno-pie -no-pie";

/// The count of the block of `old` that holds a symbol.
fn count_at(sandbox: &Sandbox, symbol: &str) -> Option<u64> {
    let (address, report) = (sandbox.symbols("old")[symbol], sandbox.report("old"));
    assert!(!report["warnings"].to_string().contains("damaged"), "{}", report["warnings"]);
    let mut blocks = report["functions"].as_array().unwrap().iter().flat_map(|it| it["blocks"].as_array().unwrap());
    let block = blocks.find(|it| address.wrapping_sub(hex(&it["address"])) < it["size"].as_u64().unwrap());
    block.unwrap_or_else(|| panic!("no block holds {symbol}"))["count"].as_u64()
}

fn generated_code_enters_a_label(cpu: Cpu) {
    let (sandbox, emulator) = (sandbox!(), cpu.emulator());
    for variant in ["", "-DCOMPUTED", "-DDIFFERENCES", "-DBARE", "-DSHORT"] {
        for flags in ["", FIXED] {
            let context = format!("{cpu:?} {variant} {flags}");
            let build = format!("{} -O2 {variant} {flags} $TESTS/cases/label_from_generated_code.c", cpu.tool("gcc"));
            let expected = sandbox.run(&format!("{build} -o old; {emulator} ./old"));
            let run = |argument: &str| {
                assert_eq!(
                    sandbox.run(&format!("rm -rf profiles; {emulator} ./new {argument}")),
                    expected,
                    "{context}"
                );
            };
            for mode in ["trace", "calls", "edges"] {
                sandbox.run(&format!("bolt-web-cli instrument old -o new --mode {mode}"));
                run("");
                assert_eq!(calls(&sandbox.report("old"), "run"), Some(2), "{context} {mode}");
            }
            let count = count_at(&sandbox, "in_step");
            let may_be_unknown = !matches!(variant, "" | "-DCOMPUTED") || cpu == Cpu::RiscV64;
            assert!(count == Some(1000) || count.is_none() && may_be_unknown, "{context}: {count:?}");
            run("without generated code");
            assert_eq!(count_at(&sandbox, "in_step"), Some(1000), "{context}");
        }
    }
}

#[test]
fn generated_code_enters_a_label_on_x86_64() {
    generated_code_enters_a_label(Cpu::X86_64);
}

#[test]
fn generated_code_enters_a_label_on_aarch64() {
    generated_code_enters_a_label(Cpu::AArch64);
}

#[test]
fn generated_code_enters_a_label_on_riscv64() {
    generated_code_enters_a_label(Cpu::RiscV64);
}

#[test]
fn code_that_stays_jumps_through_the_table_of_a_function_that_moves() {
    let sandbox = sandbox!();
    sandbox.write("main.c", "int own(long), other(long); int main(void) { return own(0) + other(0) + other(1) != 4; }");
    let dispatch = ".cfi_startproc; and $1, %edi; lea table(%rip), %rax; jmp *(%rax, %rdi, 8)";
    // A label that is too short for a jump leaves the whole function in doubt.
    for (third, expected) in [("mov $3, %eax; ret", Some(2)), ("ret", None)] {
        sandbox.write(
            "both.s",
            format!(
                ".globl own, other; .type own, @function; .type other, @function
                 own: {}; first: mov $1, %eax; ret; 2: mov $2, %eax; ret; 3: {third}; .cfi_endproc
                 other: {dispatch}; .cfi_endproc
                 .section .data.rel.ro, \"aw\"; .p2align 3; table: .quad first, 2b, 3b, 3b\n",
                dispatch.replace("$1", "$3")
            ),
        );
        for flags in ["", FIXED] {
            sandbox.run(&format!(
                "rm -rf profiles; gcc {flags} -z noexecstack main.c both.s -o old
                 bolt-web-cli instrument old -o new --skip other; ./new"
            ));
            assert_eq!(count_at(&sandbox, "first"), expected, "{third} {flags}");
        }
    }
}

#[test]
fn a_switch_beside_a_tail_call_through_a_pointer_is_counted() {
    let sandbox = sandbox!();
    let cases: String = (1..12).map(|case| format!("case {case}: return x * {case} + (x >> {case});")).collect();
    sandbox.write(
        "main.c",
        format!(
            r#"int abs(int), (*volatile onwards)(int) = abs;
               __attribute__((noipa)) int choose(int which, int x) {{
                   switch (which) {{ {cases} case 12: return x; case 0: __asm__ volatile("tail:"); return onwards(x); }}
                   return 0;
               }}
               int main(void) {{ for (int i = 0; i < 130; i++) choose(i % 13, i); }}"#
        ),
    );
    for (cpu, flags) in Cpu::ALL.into_iter().flat_map(|cpu| [(cpu, ""), (cpu, FIXED)]) {
        sandbox.run(&format!("rm -rf profiles; {} -O2 {flags} main.c -o old", cpu.tool("gcc")));
        sandbox.run(&format!("bolt-web-cli instrument old -o new; {} ./new", cpu.emulator()));
        assert_eq!(count_at(&sandbox, "tail"), Some(10), "{cpu:?} {flags}");
    }
}
