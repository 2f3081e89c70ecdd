//! The profile of an earlier build serves a later one.

use bolt_web_tests::{Cpu, Sandbox, sandbox};

use crate::has_moved;

pub const SOURCE: &str = "$TESTS/suites/optimize/fixtures/releases.c";

/// Builds `v1/scan` and `v2/scan`, with stripped twins, and profiles each into `v1.profiles` and `v2.profiles`.
fn releases(cpu: Cpu, options: &str) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "for n in 1 2; do
           mkdir v$n; {} -O2 {options} -DRELEASE=$n {SOURCE} -o v$n/scan; {} v$n/scan -o stripped$n
           bolt-web-cli instrument v$n/scan -o counted; BOLT_WEB_PROFILE_DIR=v$n.profiles {} ./counted 5000
         done",
        cpu.tool("gcc"),
        cpu.tool("strip"),
        cpu.emulator()
    ));
    sandbox
}

/// Jumps, taken branches and calls, as callgrind takes a jump to another function for a call.
pub fn transfers(sandbox: &Sandbox, file: &str) -> f64 {
    let printed = sandbox.run(&format!(
        "cp {file} measured
         valgrind -q --tool=callgrind --collect-jumps=yes --dump-instr=yes --callgrind-out-file=jumps ./measured 5000
         grep -oE '^(jump|jcnd|calls)=[0-9]+' jumps"
    ));
    printed.lines().filter_map(|line| line.split_once('=')?.1.parse::<f64>().ok()).sum()
}

#[test]
fn an_earlier_profile_keeps_most_of_the_gain() {
    let sandbox = releases(Cpu::X86_64, "");
    sandbox.run("bolt-web-cli report v1/scan v1.profiles --format fdata -o v1.fdata");
    let after = |arguments: &str| {
        sandbox.run(&format!("bolt-web-cli optimize {arguments} -o new"));
        transfers(&sandbox, "new")
    };
    let (before, fresh) = (transfers(&sandbox, "v2/scan"), after("v2/scan v2.profiles"));
    assert!(before - fresh > 30_000.0, "{before} {fresh}");
    for arguments in [
        "v2/scan v1.profiles --profiled v1/scan",
        "v2/scan v1.fdata --profiled v1/scan",
        "stripped2 v1.profiles --profiled stripped1",
    ] {
        let kept = (before - after(arguments)) / (before - fresh);
        assert!(kept > 0.8, "{arguments}: {kept}");
    }
}

#[test]
fn stripped_functions_are_found_on_every_cpu() {
    for (cpu, options) in Cpu::ALL.map(|cpu| (cpu, "")).into_iter().chain([(Cpu::X86_64, "-fno-pie -no-pie")]) {
        let sandbox = releases(cpu, options);
        let result = sandbox.json("bolt-web-cli optimize v2/scan v1.profiles --profiled stripped1 -o new --json");
        assert!(result["placed"]["share"].as_f64().unwrap() > 0.8, "{cpu:?}: {}", result["placed"]);
        for (name, runs) in [("classify", true), ("digest", true), ("tally", true), ("complain", false)] {
            let functions = result["functions"].as_array().unwrap().iter();
            let mut names = functions.filter_map(|function| function["name"].as_str());
            let clone = names.find(|it| it.split('.').next() == Some(name)).unwrap();
            assert_eq!(has_moved(&result, clone), runs, "{cpu:?}: {name}");
        }
        for arguments in ["5000", "300 4500"] {
            let [old, new] =
                ["v2/scan", "new"].map(|it| sandbox.run(&format!("{} ./{it} {arguments}", cpu.emulator())));
            assert_eq!(new, old, "{cpu:?}");
        }
    }
}

#[test]
fn trees_debug_files_and_the_same_build_give_the_same_bytes() {
    let sandbox = releases(Cpu::X86_64, "");
    let summary = sandbox.run(
        "mkdir -p app-1.9/lib app-2.0/lib; cp v1/scan app-1.9/lib/scan-1.9; cp v2/scan app-2.0/lib/scan-2.0
         cp /bin/true app-2.0; tar cf app-1.9.tar app-1.9
         bolt-web-cli optimize v2/scan v1.profiles --profiled v1/scan -o new
         bolt-web-cli optimize app-2.0 v1.profiles --profiled app-1.9.tar -o tree; cmp new tree/lib/scan-2.0
         bolt-web-cli optimize v2/scan v1.profiles --profiled app-1.9 -o alone; cmp new alone
         objcopy --only-keep-debug v1/scan v1.debug; bolt-web-cli report v1/scan v1.profiles --format fdata -o v1.fdata
         bolt-web-cli optimize v2/scan v1.fdata --profiled v1/scan -o named
         bolt-web-cli optimize v2/scan v1.fdata --profiled stripped1 --debug-file v1.debug -o lent; cmp named lent
         bolt-web-cli optimize v2/scan v2.profiles -o fresh
         bolt-web-cli optimize v2/scan v2.profiles --profiled stripped2 -o same; cmp fresh same",
    );
    assert!(summary.contains("% of the earlier build's profile was placed"), "{summary}");
}

#[test]
fn mistakes_are_named() {
    let sandbox = releases(Cpu::X86_64, "");
    sandbox.run(&format!(
        "bolt-web-cli optimize v1/scan v1.profiles -o v1.fast; {} {SOURCE} -DRELEASE=2 -o arm
         echo 'int main() {{ return 0; }}' | gcc -xc - -o other; mkdir others; cp other others",
        Cpu::AArch64.tool("gcc")
    ));
    for (arguments, expected) in [
        ("v2/scan v1.profiles", "name that build with --profiled"),
        ("v2/scan v1.profiles/*", "name that build with --profiled"),
        ("v1/scan v1.profiles --profiled v2/scan", "holds no profile of v2/scan"),
        ("v2/scan v1.profiles --profiled v1.fast", "original"),
        ("other v1.profiles --profiled v1/scan", "no earlier build of it"),
        ("arm v1.profiles --profiled v1/scan", "another CPU"),
        ("others v1.profiles --profiled v1", "is named like"),
    ] {
        let refusal = sandbox.refusal(&format!("bolt-web-cli optimize {arguments} -o new"));
        assert!(refusal.contains(expected), "{arguments}: {refusal}");
    }
    sandbox.refusal("bolt-web-cli optimize v2/scan v1.profiles --profiled v1/scan -o v1/scan");
}
