//! Branch records, written from qemu's trace of a run as the hardware would have taken them.

use std::collections::BTreeMap;

use bolt_web_core::OptimizerInput;
use bolt_web_core::workspace::{Contents, File, Workspace};
use bolt_web_profile::Weights;
use bolt_web_tests::{Cpu, Sandbox, sandbox};

use crate::writer::{USER, Writer, with_branchy};

/// How many branches a sample holds.
const DEPTH: usize = 16;

fn number(digits: &str) -> u64 {
    u64::from_str_radix(digits.trim().trim_start_matches("0x"), 16).unwrap()
}

/// Each instruction's length and mnemonic.
fn instructions(sandbox: &Sandbox, cpu: Cpu, file: &str) -> BTreeMap<u64, (u64, String)> {
    let listing = sandbox.run(&format!("{} -dw {file}", cpu.tool("objdump")));
    let instruction = |line: &str| {
        let [address, bytes, text, ..] = Vec::from_iter(line.split('\t'))[..] else { return None };
        let length = bytes.replace(' ', "").len() as u64 / 2;
        Some((number(address.strip_suffix(':')?), (length, text.split(' ').next()?.to_owned())))
    };
    listing.lines().filter_map(instruction).collect()
}

/// The address of each instruction that runs.
fn trace(sandbox: &Sandbox, cpu: Cpu, file: &str) -> Vec<u64> {
    let log = sandbox.run(&format!("qemu-{} -singlestep -d exec,nochain -D log {file} || cat log", cpu.name()));
    log.lines().filter_map(|line| line.split('/').nth(1)).map(number).collect()
}

/// `files` are parted by spaces.
pub fn weights_from(sandbox: &Sandbox, files: &str) -> Weights {
    let (mut workspace, file) =
        (Workspace::default(), |name: &str| File::held(name.into(), Contents::new(sandbox.read(name))));
    workspace.add_main(file("branchy")).unwrap();
    files.split(' ').for_each(|name| _ = workspace.add(file(name)).unwrap());
    workspace.optimizer_input(workspace.modules()[0], &|_, _| ()).unwrap().weights().clone()
}

#[test]
fn edges_equal_the_trace_s_and_perf2bolt_s() {
    for cpu in Cpu::ALL {
        let sandbox = sandbox!();
        let mut writer = with_branchy(&sandbox, cpu);
        let trace = trace(&sandbox, cpu, "branchy");
        let code = instructions(&sandbox, cpu, "branchy");
        let step = |index: usize| (trace[index], trace[index + 1]);
        let taken = Vec::from_iter((0..trace.len() - 1).filter(|&it| trace[it] + code[&trace[it]].0 != trace[it + 1]));
        let (mut steps, mut written) = (BTreeMap::<(u64, u64), u64>::new(), Vec::new());
        for window in taken.chunks_exact(DEPTH) {
            let branches = Vec::from_iter(window.iter().map(|&index| step(index)));
            writer.sample(USER, 1, &[branches[DEPTH - 1].1], &branches);
            written.extend(branches.into_iter().rev());
            (window[0]..=window[DEPTH - 1]).for_each(|index| *steps.entry(step(index)).or_default() += 1);
        }
        sandbox.write("perf.data", writer.file());
        let script = sandbox.run("perf script -F brstack");
        let read = script.split_whitespace().map(|record| Vec::from_iter(record.split('/').take(2).map(number)));
        assert!(written.len() > 1000 && read.map(|ends| (ends[0], ends[1])).eq(written), "{cpu:?}: {script}");

        let ours = weights_from(&sandbox, "perf.data");
        let is_branch = |from: u64| ["j", "b", "cb", "tb", "call"].iter().any(|it| code[&from].1.starts_with(it));
        let edges = ours.leaving(0..u64::MAX);
        for edge in edges {
            assert_eq!(steps.get(&(edge.from, edge.to)), Some(&edge.count), "{cpu:?} {edge:x?}");
        }
        for (&(from, to), &count) in steps.iter().filter(|((from, _), _)| is_branch(*from)) {
            assert_eq!(ours.edge(from, to), count, "{cpu:?} {from:x} to {to:x}");
        }
        assert!(edges.iter().any(|edge| !is_branch(edge.from)), "{cpu:?}: no block is fallen into");
        let figures = sandbox.json("bolt-web-cli optimize branchy perf.data -o fast --json");
        assert!(figures["after"]["taken_branches"].as_u64() < figures["before"]["taken_branches"].as_u64());
        if cpu == Cpu::RiscV64 {
            continue;
        }

        sandbox.run("/usr/lib/llvm-22/bin/perf2bolt branchy -p perf.data -o fdata");
        let mut theirs = OptimizerInput::default();
        theirs.add_fdata(&sandbox.read("fdata"), &sandbox.read("branchy"), None).unwrap();
        let [ours, theirs] = [&ours, theirs.weights()]
            .map(|weights| Vec::from_iter(weights.leaving(0..u64::MAX).iter().filter(|edge| is_branch(edge.from))));
        // Only perf2bolt has edges from a call to the next instruction.
        let theirs = Vec::from_iter(theirs.into_iter().filter(|edge| steps.contains_key(&(edge.from, edge.to))));
        assert_eq!(ours, theirs, "{cpu:?}");
    }
}

#[test]
fn the_records_of_an_optimised_file_give_the_edges_of_its_original() {
    for cpu in Cpu::ALL {
        let sandbox = sandbox!();
        with_branchy(&sandbox, cpu);
        // A sample holds as many branches as a record can, so that few steps fall between two.
        let record = |file: &str| {
            let (mut writer, bytes) = (Writer::default(), sandbox.read(file));
            for code in bolt_web_elf::Elf::parse(&bytes).unwrap().loads().filter(|load| load.is_executable()) {
                let start = code.address.0 & !0xfff;
                let mapping = [start, code.end().0.next_multiple_of(0x1000) - start, code.offset.0 & !0xfff];
                writer.map(1, mapping, sandbox.path(file).to_str().unwrap());
            }
            let (trace, code) = (trace(&sandbox, cpu, file), instructions(&sandbox, cpu, file));
            let is_taken = |&(from, to): &(u64, u64)| code.get(&from).is_none_or(|it| from + it.0 != to);
            let taken = Vec::from_iter(trace.windows(2).map(|step| (step[0], step[1])).filter(is_taken));
            taken.chunks(2700).for_each(|branches| writer.sample(USER, 1, &[branches[0].1], branches));
            sandbox.write("perf.data", writer.file());
            (taken.len().div_ceil(2700) as u64, taken.len())
        };
        let (samples, before) = record("branchy");
        let direct = weights_from(&sandbox, "perf.data");
        sandbox.run("bolt-web-cli optimize branchy perf.data -o fast");
        let (_, after) = record("fast");
        let retraced = weights_from(&sandbox, "perf.data fast");
        assert!(after < before, "{cpu:?}");

        // What ran before a sample's first branch, or after its last, is in neither recording.
        let code = instructions(&sandbox, cpu, "branchy");
        let is_branch = |from: u64| ["j", "b", "cb", "tb", "call"].iter().any(|it| code[&from].1.starts_with(it));
        let edges = [&direct, &retraced].into_iter().flat_map(|weights| weights.leaving(0..u64::MAX));
        for edge in edges.filter(|edge| is_branch(edge.from)) {
            // Either half of RISC-V's far call stands for it.
            let is_far = code.get(&(edge.from - 4)).is_some_and(|before| before.1 == "auipc");
            let halves = [Some(edge.from), is_far.then_some(edge.from - 4)].into_iter().flatten();
            let [expected, found] =
                [&direct, &retraced].map(|it| halves.clone().map(|at| it.edge(at, edge.to)).sum::<u64>());
            assert!(expected.abs_diff(found) <= samples, "{cpu:?} {edge:x?}: {found}, not {expected}");
        }
    }
}
