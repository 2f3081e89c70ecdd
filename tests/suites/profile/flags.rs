//! Coverage mode, and all that reads its profiles. Edges mode is the oracle.

use bolt_web_tests::{Cpu, Sandbox, sandbox};
use serde_json::{Value, json};

use crate::{FIXTURES, assert_has, function};

/// `edges` and `coverage` are the copies of `prog`, and `E` and `C` the folders for their profiles.
fn with_both(compile: &str) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "F={FIXTURES}; {compile}; for mode in edges coverage; do bolt-web-cli instrument prog --mode $mode -o $mode; done"
    ));
    sandbox
}

fn run_both(sandbox: &Sandbox, emulator: &str, argument: &str) {
    for (copy, folder) in [("edges", "E"), ("coverage", "C")] {
        sandbox.attempt(&format!("ulimit -c 0; BOLT_WEB_PROFILE_DIR=$PWD/{folder} {emulator} ./{copy} {argument}"));
    }
}

fn export(sandbox: &Sandbox, profiles: &str, format: &str) -> Vec<u8> {
    sandbox.run(&format!("bolt-web-cli report prog {profiles} --format {format} -o out"));
    sandbox.read("out")
}

fn report(sandbox: &Sandbox, profiles: &str) -> Value {
    sandbox.json(&format!("bolt-web-cli report prog {profiles} --format json"))
}

fn calls(report: &Value, name: &str) -> Value {
    json!([function(report, name)["calls"], function(report, name)["calls_at_least"]])
}

#[test]
fn a_fault_a_kill_and_a_fork_lose_no_block_and_invent_none() {
    for cpu in Cpu::ALL {
        let sandbox = with_both(&format!("{} -O2 $F/abrupt.c -o prog", cpu.tool("gcc")));
        let mut seen = Vec::new();
        for how in ["fault", "kill", "exit", "child"] {
            sandbox.run("rm -rf E C");
            run_both(&sandbox, &cpu.emulator(), how);
            let blocks = export(&sandbox, "C", "drcov");
            assert!(blocks == export(&sandbox, "E", "drcov") && !seen.contains(&blocks), "{how} on {}", cpu.name());
            seen.push(blocks);
        }
    }
}

#[test]
fn the_tracefile_is_that_of_edges_mode_with_no_count_above_one() {
    for compile in ["gcc -O0 -g $F/orchard.c -o prog", "g++ -O2 -g $F/ledger.cpp -o prog"] {
        let sandbox = with_both(compile);
        run_both(&sandbox, "", "");
        let capped = |line: &str| {
            let cap = |count: &str| count.parse().map_or(count.to_owned(), |count: u64| count.min(1).to_string());
            match (line.split_once(':'), line.split_once(','), line.rsplit_once(',')) {
                (Some(("FNDA", _)), Some((count, name)), _) => format!("FNDA:{},{name}\n", cap(&count[5..])),
                (Some(("DA" | "BRDA", _)), _, Some((place, count))) => format!("{place},{}\n", cap(count)),
                _ => format!("{line}\n"),
            }
        };
        let [counted, flagged] = ["E", "C"].map(|it| String::from_utf8(export(&sandbox, it, "lcov")).unwrap());
        assert_eq!(flagged, counted.lines().map(capped).collect::<String>());
        sandbox.run("genhtml -q --branch-coverage out -o html");
    }
}

#[test]
fn reports_say_what_ran_and_what_needs_counts_is_refused() {
    let sandbox = with_both("gcc -O0 -g $F/orchard.c -o prog");
    run_both(&sandbox, "", "");
    let report = report(&sandbox, "C");
    assert_eq!([calls(&report, "pear"), calls(&report, "never")], [json!([null, 1]), json!([0, null])]);
    for block in report["functions"].as_array().unwrap().iter().flat_map(|it| it["blocks"].as_array().unwrap()) {
        assert!([json!([0, null]), json!([null, 1])].contains(&json!([block["count"], block["at_least"]])), "{block}");
    }
    let share = |text: &str| text.lines().find(|line| line.starts_with("Coverage")).unwrap().replace(' ', "");
    let [counted, text] = ["E", "C"].map(|it| sandbox.run(&format!("bolt-web-cli report prog {it} 2>&1")));
    assert_eq!(share(&text), share(&counted));
    assert!(![">=", "?", "warning"].iter().any(|noise| text.contains(noise)), "{text}");
    assert_has(&text, "Bytes run");
    assert_has(&sandbox.run("bolt-web-cli report prog C --disassemble pear"), "  ran  ");
    assert_has(&sandbox.run("bolt-web-cli run --mode coverage -- ./prog 2>&1"), "Bytes run");

    for command in ["optimize prog C -o fast", "report prog C --format fdata", "report prog C --format pprof -o out"] {
        assert_has(&sandbox.refusal(&format!("bolt-web-cli {command}")), "says what ran, but not how often");
    }
    sandbox.run("bolt-web-cli optimize prog E -o fast; bolt-web-cli optimize prog E C -o same; cmp fast same");
}

#[test]
fn flags_merge_with_each_other_and_with_counts() {
    let sandbox = with_both("gcc -O2 $F/abrupt.c -o prog");
    run_both(&sandbox, "", "exit");
    sandbox.run("bolt-web-cli merge C -o early; BOLT_WEB_PROFILE_DIR=$PWD/D ./coverage exit");
    run_both(&sandbox, "", "return");
    sandbox.run("bolt-web-cli merge C D early -o sum; bolt-web-cli merge C E -o mixed");
    assert_eq!(export(&sandbox, "sum", "drcov"), export(&sandbox, "E", "drcov"));
    let sum = report(&sandbox, "sum");
    assert_eq!([&sum["runs"], &calls(&sum, "end"), &sum["warnings"]], [&json!(3), &json!([null, 1]), &json!([])]);
    assert_eq!(calls(&report(&sandbox, "mixed"), "end"), json!([null, 3]));

    // Whether `end` ran again is unknown.
    let period = report(&sandbox, "C --baseline early");
    assert_eq!([calls(&period, "after"), calls(&period, "end")], [json!([null, 1]), json!([null, null])]);
    assert_has(&period["warnings"].to_string(), "only the first time");
    sandbox.run("bolt-web-cli merge C --baseline early -o period");
    assert_eq!(report(&sandbox, "period"), period);
}

#[test]
fn runs_without_blocks_leave_the_share_that_ran_unknown() {
    let sandbox = with_both("gcc -O0 -g $F/orchard.c -o prog");
    run_both(&sandbox, "", "");
    sandbox.run("bolt-web-cli instrument prog --mode calls -o calls; BOLT_WEB_PROFILE_DIR=$PWD/calls-only ./calls");
    let share = |profiles: &str| {
        let text = sandbox.run(&format!("bolt-web-cli report prog {profiles}"));
        text.lines().find_map(|line| line.strip_prefix("Coverage")?.split_whitespace().next()).unwrap().to_owned()
    };
    assert_eq!(share("E C"), share("E"));
    assert_eq!([share("E calls-only"), share("C calls-only")], ["?", "?"]);
}

#[test]
fn run_refuses_a_format_that_its_mode_cannot_give_before_it_starts() {
    let sandbox = sandbox!();
    for (mode, format, needed) in [
        ("coverage", "pprof", "edges"),
        ("calls", "lcov", "edges"),
        ("trace", "fdata", "edges"),
        ("edges", "folded", "trace"),
    ] {
        let refusal = sandbox.refusal(&format!("bolt-web-cli run --mode {mode} --format {format} -o out -- touch ran"));
        assert_has(&refusal, &format!("{needed} mode"));
        sandbox.run("test ! -e ran");
    }
}
