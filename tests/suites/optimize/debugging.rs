//! Debuggers and profilers find their way in optimised C++.

use std::collections::BTreeSet;

use bolt_web_tests::{Cpu, Sandbox};

use crate::{optimize, profiled};

const COMPILERS: [&str; 2] = ["g++ -O2 -g", "clang++-19 -O2 -g -fuse-ld=lld"];

fn optimized(compiler: &str) -> Sandbox {
    let sandbox = profiled(Cpu::X86_64, compiler, "edges");
    assert_eq!(optimize(&sandbox, "profiles")["warnings"], serde_json::json!([]));
    sandbox
}

/// `parcels.cpp:N` for the line with this comment.
fn line(comment: &str) -> String {
    let index = include_str!("fixtures/parcels.cpp").lines().position(|line| line.ends_with(comment));
    format!("parcels.cpp:{}", index.unwrap() + 1)
}

#[test]
fn gdb_stops_at_hot_and_cold_lines_and_names_the_callers() {
    for compiler in COMPILERS {
        let sandbox = optimized(compiler);
        for (comment, arguments) in [("in the loop", "5 0"), ("in the cold part", "1 1")] {
            let place = line(comment);
            let [old, new] = ["old", "new"].map(|file| {
                sandbox.run(&format!(
                    "gdb -nx -batch -ex 'set print address off' -ex 'set print frame-arguments none' \
                     -ex 'break {place}' -ex 'run {arguments}' -ex backtrace -ex 'info symbol $pc' {file}"
                ))
            });
            let frames = |printed: &str| printed.lines().filter(|line| line.starts_with('#')).collect::<String>();
            assert_eq!(frames(&new), frames(&old));
            assert!([&place, " weigh ", " route ", " main "].iter().all(|part| frames(&new).contains(part)), "{new}");
            assert!(new.contains("in section .bolt.text"), "{new}");
        }
    }
}

/// What addr2line says, inlined callers included, of each instruction of `weigh` that stores to `sink` or calls.
fn lines_of_landmarks(sandbox: &Sandbox, file: &str) -> BTreeSet<String> {
    let printed = sandbox.run(&format!(
        "llvm-objdump-19 --no-show-raw-insn --disassemble-symbols=weigh,weigh.cold,weigh.cold.cold {file} 2>/dev/null |
         grep -E 'call|sink' | cut -d: -f1 | addr2line -a -i -e {file}"
    ));
    format!("\n{printed}").split("\n0x").skip(1).map(|it| it.split_once('\n').unwrap().1.trim().to_owned()).collect()
}

#[test]
fn addr2line_gives_each_instruction_the_line_it_had() {
    for compiler in COMPILERS {
        let sandbox = optimized(compiler);
        let after = lines_of_landmarks(&sandbox, "new");
        assert_eq!(after, lines_of_landmarks(&sandbox, "old"));
        for comment in ["in stamp", "in the loop", "in the cold part"] {
            assert!(after.iter().any(|answer| answer.contains(&line(comment))), "{comment}: {after:?}");
        }
    }
}

#[test]
fn the_dwarf_verifies() {
    // llvm-dwarfdump 19 loops for ever on gcc's call sites in nested blocks, in the original too.
    for compiler in ["g++ -O2 -g -fno-var-tracking", COMPILERS[1]] {
        let sandbox = optimized(compiler);
        let errors = |file: &str| {
            sandbox.run(&format!(
                "timeout 20 llvm-dwarfdump-19 --verify {file} >verdict 2>&1 || test $? = 1
                 grep -E '^(error|warning)' verdict | cut -c-50 | tr -d 0-9a-f | sort -u"
            ))
        };
        let (old, new) = (errors("old"), errors("new"));
        assert!(new.lines().all(|error| old.contains(error)), "{compiler}\n{}", sandbox.run("cat verdict"));
    }
}

#[test]
fn perf_unwinds_through_the_new_code() {
    let sandbox = optimized(COMPILERS[0]);
    let printed = sandbox.run(
        "perf record -q -N -e cpu-clock:u -F 500 --call-graph dwarf,2048 -o perf.data ./new 4000000 0 >/dev/null
         perf script -i perf.data -F ip,sym --no-inline",
    );
    let stacks = printed.split("\n\n").map(|stack| stack.split_whitespace().skip(1).step_by(2).collect::<Vec<_>>());
    let in_weigh: Vec<Vec<&str>> = stacks.filter(|stack| stack.first() == Some(&"weigh")).collect();
    assert!(in_weigh.len() > 5, "{printed}");
    assert!(in_weigh.iter().all(|stack| stack.starts_with(&["weigh", "route", "main"])), "{printed}");
}
