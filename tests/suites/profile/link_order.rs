use bolt_web_tests::{Cpu, Sandbox, sandbox};

use crate::{FIXTURES, assert_has};

/// Profiles the orchard, and exports the three kinds of order.
fn orchard(cpu: Cpu, flags: &str) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "{gcc} -O2 -fno-toplevel-reorder -fno-reorder-functions -ffunction-sections {flags} -c {FIXTURES}/orchard.c
         {gcc} orchard.o -o prog; bolt-web-cli instrument prog -o counting; {emulator} ./counting
         bolt-web-cli report prog profiles --format call-graph-object -o graph.o
         bolt-web-cli report prog profiles --format call-graph-order -o graph.txt
         bolt-web-cli report prog profiles --format symbol-order -o symbols.txt",
        gcc = cpu.tool("gcc"),
        emulator = cpu.emulator(),
    ));
    sandbox
}

/// Links with lld, which must have nothing to warn of, and tells whether the `hot` functions lie together, apart from
/// those that never ran.
fn keeps_together(sandbox: &Sandbox, cpu: Cpu, inputs: &str, hot: &[&str]) -> bool {
    let target = format!("--target={}-linux-gnu", cpu.name());
    sandbox.run(&format!("clang-19 {target} -fuse-ld=lld -Wl,--fatal-warnings orchard.o {inputs} -o linked"));
    sandbox.run(&format!("{} ./linked", cpu.emulator()));
    let symbols = sandbox.symbols("linked");
    let addresses = hot.iter().map(|&name| symbols[name]);
    let span = addresses.clone().min().unwrap()..addresses.max().unwrap();
    ["never", "idle"].iter().all(|&cold| !span.contains(&symbols[cold]))
}

const GLOBAL: [&str; 4] = ["main", "harvest", "pick", "apple"];

#[test]
fn both_text_files_steer_lld_and_reach_static_functions() {
    let (cpu, hot) = (Cpu::X86_64, ["main", "harvest", "pick", "apple", "pear"]);
    let sandbox = orchard(cpu, "");
    assert_has(&sandbox.run("cat graph.txt"), "pick pear 30\n");
    assert!(!keeps_together(&sandbox, cpu, "", &hot));
    assert!(keeps_together(&sandbox, cpu, "-Wl,--call-graph-ordering-file=graph.txt", &hot));
    assert!(keeps_together(&sandbox, cpu, "-Wl,--symbol-ordering-file=symbols.txt", &hot));
}

fn object_steers_lld(cpu: Cpu) {
    let sandbox = orchard(cpu, "");
    let listing = sandbox.run("llvm-readobj-19 --cg-profile graph.o | sed 's/ ([0-9]*)//' | xargs");
    assert_has(&listing, "From: pick To: apple Weight: 60");
    assert!(!keeps_together(&sandbox, cpu, "", &GLOBAL));
    let (strip, objcopy) = (cpu.tool("strip"), cpu.tool("objcopy"));
    for change in ["true", &format!("{strip} -x"), &objcopy, "llvm-strip-19 -x", "llvm-objcopy-19"] {
        sandbox.run(&format!("cp graph.o changed.o; {change} changed.o"));
        assert!(keeps_together(&sandbox, cpu, "changed.o", &GLOBAL), "after {change}");
    }
}

#[test]
fn the_object_steers_lld_on_x86_64() {
    object_steers_lld(Cpu::X86_64);
}

#[test]
fn the_object_steers_lld_on_aarch64() {
    object_steers_lld(Cpu::AArch64);
}

#[test]
fn the_object_steers_lld_on_riscv64() {
    object_steers_lld(Cpu::RiscV64);
}

#[test]
fn the_object_costs_no_protection() {
    let sandbox = crate::profiled(
        "gcc -O2 -fcf-protection -ffunction-sections -c $F/orchard.c
         gcc orchard.o -Wl,-z,ibt,-z,shstk -o prog",
    );
    let facts = sandbox.run(
        "bolt-web-cli report prog profiles --format call-graph-object -o graph.o
         for linker in bfd lld; do
           gcc -B/usr/lib/llvm-19/bin -fuse-ld=$linker -shared -nostdlib -fcf-protection -xc /dev/null -xnone graph.o -o lib.so
           readelf -nlW lib.so | grep -oE 'IBT, SHSTK|GNU_STACK.* RW ' | sed 's/  .* RW/ RW/'
         done",
    );
    assert_eq!(facts, "GNU_STACK RW \nIBT, SHSTK\n".repeat(2));
}
