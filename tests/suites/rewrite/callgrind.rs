//! Counts of stock programs against callgrind's for the originals.

use std::collections::HashMap;

use bolt_web_tests::{Sandbox, hex, sandbox};

const TEXT: &str = "/usr/share/common-licenses/GPL-3";

/// How often each instruction of `./prog` ran, by link-time address.
fn instruction_counts(sandbox: &Sandbox, arguments: &str) -> HashMap<u64, u64> {
    let flags = "--dump-instr=yes --dump-line=no --compress-pos=no --compress-strings=no --skip-plt=no";
    let log = sandbox.run(&format!(
        "valgrind -q --tool=callgrind {flags} --callgrind-out-file=counts $PWD/prog {arguments} >expected; cat counts"
    ));
    let (mut counts, mut is_ours, mut lines) = (HashMap::new(), false, log.lines());
    while let Some(line) = lines.next() {
        if let Some(object) = line.strip_prefix("ob=") {
            is_ours = object.ends_with("/prog");
        } else if line.starts_with("calls=") {
            lines.next();
        } else if let Some((address, count)) =
            line.strip_prefix("0x").and_then(|rest| rest.split_once(' ')).filter(|_| is_ours)
        {
            *counts.entry(u64::from_str_radix(address, 16).unwrap()).or_default() += count.parse::<u64>().unwrap();
        }
    }
    counts
}

fn assert_exact(program: &str, arguments: &str, options: &str) {
    let sandbox = sandbox!();
    sandbox.run(&format!("cp {program} original; cp original prog"));
    let truth = instruction_counts(&sandbox, arguments);
    sandbox.run(&format!("bolt-web-cli instrument original -o prog {options}; $PWD/prog {arguments} | cmp - expected"));

    // callgrind counts each round of a `rep` instruction.
    let listing = sandbox.run("objdump -dw -j.text --no-show-raw-insn original");
    let rows = listing.lines().filter_map(|line| line.split_once(":\t")).filter(|(_, text)| !text.starts_with("rep"));
    let instructions: Vec<u64> = rows.map(|(address, _)| u64::from_str_radix(address.trim(), 16).unwrap()).collect();
    let mut counted = 0;
    let report = sandbox.report("original");
    for block in
        report["functions"].as_array().unwrap().iter().flat_map(|function| function["blocks"].as_array().unwrap())
    {
        let (start, count) = (hex(&block["address"]), block["count"].as_u64().unwrap());
        let inside = instructions[instructions.partition_point(|&address| address < start)..].iter();
        for address in inside.take_while(|&&address| address < start + block["size"].as_u64().unwrap()) {
            assert_eq!(truth.get(address).copied().unwrap_or(0), count, "{address:#x}");
            counted += usize::from(count != 0);
        }
    }
    assert!(counted > 1000);
    assert_eq!(counted, instructions.iter().filter(|address| truth.contains_key(address)).count());
}

#[test]
fn gzip() {
    assert_exact("/usr/bin/gzip", &format!("-9nc {TEXT}"), "");
}

#[test]
fn sed_with_atomic_counters() {
    assert_exact("/usr/bin/sed", &format!(r"-E 's/([a-z]+) ([a-z]+)/\2 \1/g' {TEXT}"), "--counters atomic");
}

#[test]
fn mawk() {
    assert_exact(
        "/usr/bin/mawk",
        &format!("'{{ for (i = 1; i <= NF; i++) n += length($i) % 7 }} END {{ print n }}' {TEXT}"),
        "",
    );
}
