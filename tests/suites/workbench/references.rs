//! Who uses an import, a function, a variable, a slot or a string.

use std::collections::BTreeSet;

use bolt_web_core::Hex;
use bolt_web_core::workbench::{PositionRange, RelocationFilter, RelocationQuery, Workbench};
use bolt_web_tests::{Cpu, hex, sandbox};

use crate::fixtures::SOURCES;

/// The functions, and the symbols of any pointers.
fn users(bench: &Workbench, text: &str) -> String {
    let found = bench.references(text, 0, usize::MAX).unwrap().references.into_iter();
    let names: BTreeSet<String> = found.filter_map(|it| it.function.or(it.spot.symbol)).collect();
    Vec::from_iter(names).join(" ")
}

#[test]
fn each_kind_of_thing_leads_to_its_users() {
    let sandbox = sandbox!();
    for cpu in Cpu::ALL {
        for flags in ["", "-fno-pie -no-pie", "-fPIC -shared", "-fno-plt", "-c"] {
            let gcc = cpu.tool("gcc");
            let anchors = if cpu == Cpu::X86_64 { "" } else { "-fno-section-anchors" };
            sandbox.run(&format!("{gcc} -O2 {anchors} {flags} {SOURCES}/users.c -o program"));
            let bench = Workbench::open(sandbox.read("program")).unwrap();
            for (text, expected) in [
                ("getenv", "has_path home lookup"),
                ("helper", "handlers sum"),
                ("level", "is_quiet set_level"),
                ("totals", "sum total"),
                ("morning", "greet"),
            ] {
                assert_eq!(users(&bench, text), expected, "{cpu:?} {flags}: {text}");
            }
        }
    }
}

#[test]
fn an_imports_references_are_the_calls_that_objdump_shows() {
    let sandbox = sandbox!();
    let theirs = sandbox.run("objdump -d -j .text /bin/ls | grep '<getenv@plt>$'");
    let theirs = theirs.lines().map(|line| Hex::typed(line.split(':').next().unwrap()).unwrap().0);
    let theirs: Vec<u64> = theirs.collect();
    let slot = sandbox.run("readelf -rW /bin/ls | grep ' getenv@' | cut -d' ' -f1");
    let inside = format!("{:x}", Hex::typed(&slot).unwrap().0 + 3);
    for text in ["getenv", "getenv@GLIBC_2.2.5", "getenv@plt", slot.trim(), &inside] {
        let ours = sandbox.json(&format!("bolt-web-cli inspect /bin/ls --references {text} --json"));
        let ours = ours["references"].as_array().unwrap();
        assert_eq!(ours.iter().map(|it| hex(&it["address"])).collect::<Vec<_>>(), theirs, "{text}");
        assert!(ours.iter().all(|it| it["kind"] == "call" && it["function"].is_string()));
    }
    assert!(sandbox.refusal("bolt-web-cli inspect /bin/ls --references no_such_thing").contains("not a symbol"));
    assert!(sandbox.refusal("bolt-web-cli inspect /bin/ls --disassemble getenv").contains("an import"));
}

/// `--emit-relocs` keeps the linker's own record of each instruction that finishes an address.
#[test]
fn split_addresses_are_found_wherever_the_linker_put_one() {
    let sandbox = sandbox!();
    let gcc = Cpu::AArch64.tool("gcc");
    sandbox.run(&format!("{gcc} -O2 -static -Wl,--emit-relocs {SOURCES}/users.c -o program"));
    let bench = Workbench::open(sandbox.read("program")).unwrap();
    let functions = bench.functions("", 0, usize::MAX).rows;
    let rows = bench.all_relocations(&RelocationQuery::default()).filter(|row| row.kind.ends_with("_ABS_LO12_NC"));
    let lower_parts = rows.filter_map(|row| Some((row.offset, row.target?.address?)));
    let lower_parts: Vec<(Hex, Hex)> = lower_parts.collect();
    sandbox.run(&format!("{gcc} -O2 -static {SOURCES}/users.c -o plain"));
    let plain = Workbench::open(sandbox.read("plain")).unwrap();
    let lines = functions.iter().flat_map(|function| plain.disassemble(function.position).unwrap().lines);
    let found: BTreeSet<(Hex, Hex)> =
        lines.filter_map(|line| Some((line.position, line.target?.spot?.address?))).collect();
    let missed: Vec<_> = lower_parts.iter().filter(|part| !found.contains(part)).map(|it| it.0.to_string()).collect();
    assert!(lower_parts.len() > 1000 && missed.len() * 100 < lower_parts.len(), "of {}: {missed:?}", lower_parts.len());
}

#[test]
fn a_target_counts_from_the_end_of_its_instruction() {
    let sandbox = sandbox!();
    sandbox.write(
        "flags.c",
        "int a, b, c; static char s, t; void f(void) { b = 5; t = s == 3; } int g(void) { s++; return c == t; }",
    );
    for flags in ["-c", "-shared -nostdlib -fvisibility=hidden -Wl,--emit-relocs"] {
        sandbox.run(&format!("gcc -O2 {flags} flags.c -o out"));
        let rows = sandbox.json("bolt-web-cli relocs out --section .text --json");
        let labels = rows["relocations"].as_array().unwrap().iter().map(|row| row["target"]["label"].as_str().unwrap());
        assert_eq!(labels.collect::<BTreeSet<_>>(), ["b", "c", "s", "t"].into(), "{flags}");
    }
}

#[test]
fn a_slot_is_found_by_any_of_its_bytes_and_spellings() {
    let bench = Workbench::open(std::fs::read("/bin/ls").unwrap()).unwrap();
    let find = |filter| bench.relocations(&RelocationQuery { filter, ..Default::default() }, 0, 10).rows;
    let by_text = |text: &str| find(RelocationFilter { text: Some(text.into()), ..Default::default() });
    let [row] = &by_text("getenv@GLIBC_2.2.5")[..] else { panic!() };
    let Hex(slot) = row.offset;
    for text in [format!("{slot:x}"), format!("{slot:012x}"), format!("{slot:#x}")] {
        assert!(by_text(&text).iter().any(|found| found.id == row.id), "{text}");
    }
    let about = Some(PositionRange { start: Hex(slot + 7), end: Hex(slot + 8) });
    assert_eq!(Vec::from_iter(find(RelocationFilter { about, ..Default::default() }).iter().map(|it| it.id)), [row.id]);
}

#[test]
fn a_report_puts_counts_and_source_lines_beside_the_instructions() {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "cp {SOURCES}/users.c .; gcc -O1 -g users.c -o program; bolt-web-cli instrument program -o out; ./out"
    ));
    let report = || sandbox.run("bolt-web-cli report program profiles --disassemble sum");
    let listing = report();
    let call = listing.lines().find(|line| line.ends_with("<helper>")).unwrap();
    assert_eq!(call.split_whitespace().next(), Some("7"), "{listing}");
    assert!(listing.contains("taken 6") && listing.contains("<totals+0x18>"), "{listing}");
    assert!(listing.contains("users.c:21  for (int i = 0;"), "{listing}");
    sandbox.run("touch -d tomorrow users.c");
    assert!(report().contains("users.c:21\n"));
    assert!(
        sandbox.refusal("bolt-web-cli report program profiles --disassemble su").contains("no function is called su")
    );
}
