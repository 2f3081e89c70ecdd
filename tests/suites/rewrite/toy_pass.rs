//! A pass from outside the rewriter, which puts a no-op before every call.

use bolt_web_analysis::Block;
use bolt_web_elf::Elf;
use bolt_web_isa::{Flow, Isa};
use bolt_web_rewrite::{Copier, Error, Pass, Plan, Selection, UnitPass, UnitPlan, rewrite};
use bolt_web_tests::{Cpu, Sandbox, sandbox};

struct NopBeforeCalls;

impl Pass for NopBeforeCalls {
    type Options = ();
    type Note = ();

    fn new<I: Isa>((): (), _: &mut Plan<'_>) -> Result<Self, Error> {
        Ok(Self)
    }

    fn unit<'a>(&'a self, _: &'a UnitPlan<'a>) -> impl UnitPass<Note = ()> {
        Self
    }
}

impl UnitPass for NopBeforeCalls {
    type Note = ();

    fn stops(&self, block: &Block) -> Vec<u64> {
        Vec::from_iter(matches!(block.flow, Flow::Call(_) | Flow::IndirectCall).then(|| block.last_instruction()))
    }

    fn before_instruction<I: Isa>(copier: &mut Copier<'_, I, Self>, _: u64) {
        write_nop(copier);
    }
}

/// Asks for a stop at every byte, so that the copier must pick those where code can go.
struct NopEverywhere;

impl Pass for NopEverywhere {
    type Options = ();
    type Note = ();

    fn new<I: Isa>((): (), _: &mut Plan<'_>) -> Result<Self, Error> {
        Ok(Self)
    }

    fn unit<'a>(&'a self, _: &'a UnitPlan<'a>) -> impl UnitPass<Note = ()> {
        Self
    }
}

impl UnitPass for NopEverywhere {
    type Note = ();

    fn stops(&self, block: &Block) -> Vec<u64> {
        (block.address..block.end()).collect()
    }

    fn before_instruction<I: Isa>(copier: &mut Copier<'_, I, Self>, _: u64) {
        write_nop(copier);
    }
}

fn write_nop<I: Isa>(copier: &mut Copier<'_, I, impl UnitPass>) {
    let mut nop = [0; 4];
    I::write_nops(&mut nop);
    copier.code.bytes(&nop);
}

const PROGRAM: &str = r#"
#include <cstdio>
#define KEPT extern "C" __attribute__((noipa))
KEPT int risky(int x) { if (x % 5 == 4) throw x; return x + 1; }
int (*volatile pointer)(int) = risky;
int total;
KEPT void add(int x) { __atomic_fetch_add(&total, x, __ATOMIC_RELAXED); }
KEPT int work(int x) {
    switch (x % 7) {
        case 0: return risky(x) * 3;
        case 1: return pointer(x) - 2;
        case 2: return puts("two") > 0;
        case 3: return x ^ 9;
        case 4: return x / 3;
        case 5: return x + 40;
        default: return 7;
    }
}
int main() {
    for (int i = 0; i < 50; i++) try { add(work(i)); } catch (int) { add(100); }
    printf("%d\n", total);
}
"#;

/// Rewrites the program as `new`, which must print what `old` does.
fn rewritten<P: Pass<Options = ()>>(cpu: Cpu) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.write("program.cpp", PROGRAM);
    let flags = match cpu {
        Cpu::X86_64 => "-fcf-protection",
        Cpu::AArch64 => "-mbranch-protection=standard -mno-outline-atomics",
        Cpu::RiscV64 => "",
    };
    sandbox.run(&format!("{} -O2 -fno-align-jumps {flags} program.cpp -o old", cpu.tool("g++")));
    let old = sandbox.read("old");
    let (outcome, _) = rewrite::<P>(&Elf::parse(&old).unwrap(), (), &|_, _| Selection::Asked, &|_, _, _| ()).unwrap();
    sandbox.write("new", outcome.bytes);
    let run = |file: &str| sandbox.run(&format!("chmod +x {file}; {} ./{file}", cpu.emulator()));
    assert_eq!(run("new"), run("old"), "{cpu:?}");
    sandbox
}

/// The mnemonics of a function, as LLVM reads them.
fn mnemonics(sandbox: &Sandbox, file: &str, function: &str) -> Vec<String> {
    let listing = sandbox.run(&format!("llvm-objdump-19 --no-show-raw-insn --disassemble-symbols={function} {file}"));
    listing.lines().filter_map(|line| Some(line.split('\t').nth(1)?.trim().to_owned())).collect()
}

#[test]
fn a_pass_puts_a_no_op_before_every_call() {
    for cpu in Cpu::ALL {
        let sandbox = rewritten::<NopBeforeCalls>(cpu);
        let has_nops = |file| {
            let code = mnemonics(&sandbox, file, "work");
            let calls = code.windows(2).filter(|pair| ["callq", "bl", "blr", "jal", "jalr"].contains(&&*pair[1]));
            Vec::from_iter(calls.map(|pair| pair[0].starts_with("nop")))
        };
        assert_eq!((has_nops("old"), has_nops("new")), (vec![false; 3], vec![true; 3]), "{cpu:?}");
    }
}

#[test]
fn a_pass_may_stop_anywhere_but_in_an_exclusive_sequence() {
    for cpu in Cpu::ALL {
        let sandbox = rewritten::<NopEverywhere>(cpu);
        let code = mnemonics(&sandbox, "new", "add").join(" ");
        let expected = match cpu {
            Cpu::X86_64 => "endbr64 nopl endbr64 nopl lock",
            Cpu::AArch64 => "nop ldxr add stxr nop cbnz",
            Cpu::RiscV64 => "nop amoadd.w nop ret",
        };
        assert!(code.contains(expected), "{code}");
    }
}
