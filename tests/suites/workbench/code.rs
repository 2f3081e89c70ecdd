//! Functions, their instructions and their copies.

use bolt_web_core::workbench::{Disassembly, PositionRange, Step, Workbench};
use bolt_web_core::{Hex, InstrumentOptions, instrument};
use bolt_web_tests::{Cpu, hex, sandbox};

use crate::fixtures::SOURCES;

fn main_of(bench: &Workbench) -> Disassembly {
    let found = bench.functions("MAIN", 0, 10).rows.into_iter().find(|function| function.name == "main").unwrap();
    bench.disassemble(found.position).unwrap()
}

fn targets(listing: &Disassembly) -> Vec<&str> {
    listing.lines.iter().filter_map(|line| Some(&*line.target.as_ref()?.name)).collect()
}

#[test]
fn instructions_are_objdumps_and_lead_to_their_targets() {
    let sandbox = sandbox!();
    for cpu in Cpu::ALL {
        let gcc = cpu.tool("gcc");
        sandbox.run(&format!("{gcc} -O1 -fno-builtin -c {SOURCES}/pointers.c -o object; {gcc} object -o program"));
        let bench = Workbench::open(sandbox.read("program")).unwrap();
        let listing = main_of(&bench);
        let theirs = sandbox.run(&format!("{} --no-show-raw-insn --disassemble=main program", cpu.tool("objdump")));
        let theirs = theirs.lines().filter_map(|line| u64::from_str_radix(line.split_once(":\t")?.0.trim(), 16).ok());
        assert_eq!(listing.lines.iter().map(|line| line.position.0).collect::<Vec<_>>(), theirs.collect::<Vec<_>>());
        assert!(
            ["printf@PLT", "pointer"].iter().all(|name| targets(&listing).contains(name)),
            "{cpu:?}: {:?}",
            targets(&listing)
        );
        let stub = listing.lines.iter().filter_map(|line| line.target.as_ref()).find(|target| target.name == "abs@PLT");
        assert!(targets(&bench.disassemble(stub.unwrap().code.unwrap()).unwrap()).contains(&"abs@GOT"), "{cpu:?}");

        let object = main_of(&Workbench::open(sandbox.read("object")).unwrap());
        assert!(targets(&object).contains(&"printf"), "{cpu:?}: {:?}", targets(&object));
    }
}

#[test]
fn a_copy_is_paired_with_its_original() {
    let sandbox = sandbox!();
    for cpu in Cpu::ALL {
        sandbox.run(&format!("{} -O1 {SOURCES}/maps.c -o program", cpu.tool("gcc")));
        let before = Workbench::open(sandbox.read("program")).unwrap();
        let rewritten = instrument(before.bytes(), &InstrumentOptions::default(), &|_| {}).unwrap().file;
        let mut after = Workbench::open(&*rewritten.bytes).unwrap();
        after.set_copy_map(rewritten.copy_map());
        for function in before.all_functions().iter().filter(|function| function.skipped.is_none()) {
            let range =
                PositionRange { start: function.position, end: Hex(function.position.0 + u64::from(function.size)) };
            let (original, copy) =
                (before.disassemble(function.position).unwrap(), after.disassemble_copy(range).unwrap());
            assert!(copy.iter().any(|line| line.origin.is_none()));
            for line in copy.iter().filter(|line| line.origin.is_some()) {
                assert!(original.lines.iter().any(|old| Some(old.position) == line.origin), "{cpu:?}: {}", line.text);
            }
            // An instruction that refers to nothing is copied as it is.
            let is_relative = |text: &str| ["auipc", "adrp", "jalr"].iter().any(|start| text.starts_with(start));
            let plain = original.lines.iter().filter(|line| line.target.is_none() && !is_relative(&line.text));
            for line in plain.filter(|_| function.name == "main") {
                let copied = copy.iter().find(|copied| copied.origin == Some(line.position));
                assert_eq!(copied.map(|copied| &copied.bytes), Some(&line.bytes), "{cpu:?}: {}", line.text);
            }
        }
    }
}

#[test]
fn start_up_lists_what_the_hooks_displace() {
    let sandbox = sandbox!();
    for cpu in Cpu::ALL {
        for flags in ["", "-shared -fPIC"] {
            let gcc = cpu.tool("gcc");
            sandbox.run(&format!("{gcc} {flags} {SOURCES}/maps.c -o program; bolt-web-cli instrument program -o out"));
            let [before, after] = ["program", "out"].map(|name| Workbench::open(sandbox.read(name)).unwrap().steps());
            assert!(after.iter().any(|step| step.is_displaced));
            let own = |steps: Vec<Step>| Vec::from_iter(steps.into_iter().filter(|it| !it.is_hook).map(|it| it.label));
            assert_eq!(own(after), own(before), "{cpu:?} {flags}");
        }
    }
}

#[test]
fn a_stripped_files_functions_have_the_ids_of_its_trace() {
    let sandbox = sandbox!();
    sandbox.run(&format!("gcc -O2 -s {SOURCES}/pointers.c -o program"));
    let ids = |script: &str, key: &str| {
        let listing = sandbox.json(script);
        listing["functions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|function| (hex(&function[key]), function["id"].as_u64()))
            .collect::<Vec<_>>()
    };
    let listed = ids("bolt-web-cli inspect program --functions --json", "position");
    assert!(listed.iter().flat_map(|function| function.1).count() >= 4);
    assert_eq!(listed, ids("bolt-web-cli instrument program --mode trace -o out --json", "address"));
}
