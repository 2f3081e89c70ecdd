//! Samples of an optimised file serve its original.

use bolt_web_tests::{Cpu, Sandbox, sandbox};
use serde_json::Value;

use crate::has_moved;
use crate::releases::SOURCE;

/// Optimises `old` as `deployed/scan`, and records that in `perf.data`. perf's copies go where we do not look.
fn recorded(options: &str, record: &str) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "gcc -O2 {options} -DRELEASE=1 {SOURCE} -o old; bolt-web-cli instrument old -o counted; ./counted 5000
         mkdir deployed; bolt-web-cli optimize old profiles -o deployed/scan; cp deployed/scan unstripped"
    ));
    sandbox
        .run(&record.replace("RECORD", "perf --buildid-dir $PWD/copies record -q -o perf.data -e cpu-clock -F 5000"));
    sandbox
}

fn samples(report: &Value, name: &str) -> u64 {
    let functions = report["functions"].as_array().unwrap().iter();
    let clones = functions.filter(|function| function["name"].as_str().unwrap().split('.').next() == Some(name));
    clones.filter_map(|function| function["samples"].as_u64()).sum()
}

#[test]
fn samples_go_to_the_functions_that_perf_names() {
    for options in ["", "-no-pie -fcf-protection -B/usr/lib/llvm-19/bin -fuse-ld=lld"] {
        let sandbox = recorded(options, "strip deployed/scan; RECORD deployed/scan 5000000");
        let report = sandbox.json("bolt-web-cli report old perf.data --format json");
        let theirs =
            sandbox.run("cp unstripped deployed/scan; perf --buildid-dir $PWD/none script -i perf.data -F ip,sym");
        for name in ["main", "classify", "checksum", "fold"] {
            let symbols = theirs.lines().filter_map(|line| line.split_whitespace().nth(1));
            let expected = symbols.filter(|symbol| symbol.split('.').next() == Some(name)).count() as u64;
            assert_eq!(samples(&report, name), expected, "{name}");
        }
        assert!(samples(&report, "checksum") > 20);
    }
}

#[test]
fn the_optimised_file_is_found_or_named_and_serves_the_next_release() {
    let sandbox = recorded("", "RECORD deployed/scan 5000000");
    sandbox.run(&format!(
        "bolt-web-cli optimize old perf.data -o found; gcc -O2 -DRELEASE=2 {SOURCE} -o later
         mv deployed moved; tar cf moved.tar moved
         for place in moved/scan moved moved.tar; do
           bolt-web-cli optimize old perf.data $place -o named; cmp found named
         done
         PERF_BUILDID_DIR=$PWD/copies bolt-web-cli optimize old perf.data -o cached; cmp found cached
         objcopy --remove-section .bolt.origins unstripped bare
         printf 'BWORIG\\2\\0' > map; objcopy --update-section .bolt.origins=map unstripped newer
         objcopy --dump-section .bolt.origins=map unstripped copy; truncate -s -9 map
         objcopy --update-section .bolt.origins=map unstripped damaged"
    ));
    let result = sandbox.json("bolt-web-cli optimize later perf.data moved/scan --profiled old -o new --json");
    assert!(has_moved(&result, "digest") && !has_moved(&result, "migrate"));
    assert_eq!(sandbox.run("./new 300 4500"), sandbox.run("./later 300 4500"));

    for (arguments, expected) in [
        ("old perf.data", "give the optimised file too"),
        ("moved/scan perf.data", "start again from the original"),
        ("later perf.data moved/scan", "--profiled"),
        ("old perf.data bare", "before it was stripped"),
        ("old perf.data newer", "needs a newer bolt-web"),
        ("old perf.data damaged", "is damaged"),
    ] {
        let refusal = sandbox.refusal(&format!("bolt-web-cli optimize {arguments} -o new"));
        assert!(refusal.contains(expected), "{arguments}: {refusal}");
    }
    assert!(sandbox.refusal("bolt-web-cli report moved/scan perf.data").contains("start again from the original"));
}

/// The output's DWARF is translated by other code, so the line of each of its instructions is a witness.
#[test]
fn the_map_agrees_with_the_line_tables_on_every_cpu() {
    for cpu in Cpu::ALL {
        let sandbox = sandbox!();
        let listing = sandbox.run(&format!(
            "{} -O2 -g -DRELEASE=2 {SOURCE} -o old; bolt-web-cli instrument old -o counted; {} ./counted 5000 >/dev/null
             bolt-web-cli optimize old profiles -o new >/dev/null; {} -d -j .bolt.text --no-show-raw-insn new",
            cpu.tool("gcc"),
            cpu.emulator(),
            cpu.tool("objdump")
        ));
        let bytes = sandbox.read("new");
        let origins = bolt_web_profile::Origins::of(&bolt_web_elf::Elf::parse(&bytes).unwrap()).unwrap().unwrap();
        let addresses =
            listing.lines().filter_map(|line| u64::from_str_radix(line.split_once(":\t")?.0.trim(), 16).ok());
        let pairs = Vec::from_iter(addresses.map(|new| [new, origins.origin(new)]).filter(|[new, old]| new != old));
        let [new, old] = [(0, "new"), (1, "old")].map(|(side, file)| {
            let addresses = Vec::from_iter(pairs.iter().map(|pair| format!("{:#x}", pair[side]))).join(" ");
            sandbox.run(&format!("llvm-addr2line-19 -e {file} {addresses} | cut -d' ' -f1"))
        });
        assert!(pairs.len() > 100, "{cpu:?}");
        assert_eq!(new, old, "{cpu:?}");
    }
}
