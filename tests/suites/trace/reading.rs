//! Reports and exports of traces, judged by llvm-xray and by what the programs are known to do.

use std::collections::BTreeMap;

use bolt_web_tests::{Cpu, Sandbox, calls, sandbox};
use serde_json::Value;

fn hazards(cpu: Cpu) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "{} -O2 -fno-optimize-sibling-calls -pthread $TESTS/suites/trace/programs/hazards.cpp -o old
        bolt-web-cli instrument old -o new --mode trace --only 't_*'",
        cpu.tool("g++")
    ));
    sandbox
}

fn xray(sandbox: &Sandbox, command: &str) -> String {
    sandbox.run(&format!(
        "bolt-web-cli report old profiles --format xray -o log
        bolt-web-cli report old profiles --format xray-map -o map
        llvm-xray-19 {command} --instr_map=map log"
    ))
}

/// The calls of each thread as llvm-xray reads them, such as `run(leaf()after())`.
fn shapes(sandbox: &Sandbox) -> String {
    let mut threads: Vec<(String, String)> = Vec::new();
    for record in xray(sandbox, "convert --symbolize -f yaml").split("- { ").skip(1) {
        let field = |name: &str| record.split(name).nth(1).unwrap().split(',').next().unwrap().trim();
        let tid = field("thread:");
        if threads.iter().all(|(known, _)| known != tid) {
            threads.push((tid.to_owned(), String::new()));
        }
        let (_, shape) = threads.iter_mut().find(|(known, _)| known == tid).unwrap();
        match field("kind:") {
            "function-enter" => shape.extend([field("function:").trim_start_matches("t_"), "("]),
            _ => shape.push(')'),
        }
    }
    threads.into_iter().map(|(_, shape)| shape).collect::<Vec<_>>().join(" | ")
}

fn function<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["functions"].as_array().unwrap().iter().find(|function| function["name"] == name).unwrap()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn check_nesting(cpu: Cpu) {
    let sandbox = hazards(cpu);
    let coroutines = format!(
        "run({}{}after())",
        "resume(coroutine(yield()))".repeat(2),
        "resume(coroutine(yield()leaf()))".repeat(2)
    );
    for (hazard, expected) in [
        ("longjmp", "run(jump(jump(jump()))after())"),
        ("exception", "run(guarded(throw()cleanup())after())"),
        ("coroutines", &coroutines),
        ("coroutines above", &coroutines),
        ("signal", "run(raise(handler(leaf()))after())"),
        ("signal above", "run(raise(handler(leaf()))after())"),
        ("siglongjmp", "run(raise(escaping_handler())after())"),
        ("siglongjmp above", "run(raise(escaping_handler())after())"),
        ("fork", "run(fork()after()) | run(fork()leaf()after())"),
        ("thread", "run(after()) | thread(leaf())"),
        ("crash", "run(raise())"),
        // On x86-64 the two calls that were under way ran their original code, which reports no exit.
        ("patch", if matches!(cpu, Cpu::X86_64) { "after()" } else { "run(call()after())" }),
        ("unpatch", "run(call()after())"),
    ] {
        let setting = if hazard == "patch" { "off" } else { "on" };
        sandbox.run(&format!(
            "rm -rf profiles; BOLT_WEB_TRACE={setting} {} ./new {hazard} || [ $? = 137 ]",
            cpu.emulator()
        ));
        assert_eq!(shapes(&sandbox), expected, "{hazard}");
        // It fails on an exit that is not the top frame's.
        sandbox.run("llvm-xray-19 account log");
        if hazard == "coroutines" {
            let report = sandbox.report("old");
            assert_eq!((calls(&report, "t_yield"), number(&function(&report, "t_yield")["timed_calls"])), (Some(2), 2));
        }
    }
}

#[test]
fn hazards_nest_on_x86_64() {
    check_nesting(Cpu::X86_64);
}

#[test]
fn hazards_nest_on_aarch64() {
    check_nesting(Cpu::AArch64);
}

#[test]
fn hazards_nest_on_riscv64() {
    check_nesting(Cpu::RiscV64);
}

#[test]
fn code_that_leaves_by_an_unusual_way_is_timed() {
    for (cpu, case, flags) in [
        (Cpu::RiscV64, "rv_save_restore", "-msave-restore"),
        (Cpu::X86_64, "x86_retpoline", "-mfunction-return=thunk-extern"),
        (Cpu::X86_64, "asm_multi_entry", ""),
        (Cpu::X86_64, "cold_switch", ""),
        (Cpu::X86_64, "tail_calls", ""),
    ] {
        let sandbox = sandbox!();
        sandbox.run(&format!(
            "{} -O2 {flags} $TESTS/cases/{case}.c -o old; bolt-web-cli instrument old -o new --mode trace; {} ./new",
            cpu.tool("gcc"),
            cpu.emulator()
        ));
        let report = sandbox.report("old");
        let functions = report["functions"].as_array().unwrap().iter().filter(|function| function["id"].is_u64());
        // A retpoline never leaves: its own callee returns for it.
        let never_leave = ["_start", "__x86_return_thunk", "indirect_thunk_rsi"];
        for function in functions.filter(|function| !never_leave.contains(&function["name"].as_str().unwrap())) {
            assert_eq!(function["timed_calls"], function["calls"], "{case}: {function}");
        }
    }
}

#[test]
fn every_format_agrees_on_the_times() {
    let sandbox = hazards(Cpu::X86_64);
    sandbox.run("./new naps");
    let report = sandbox.report("old");
    let (nap, run) = (function(&report, "t_nap"), function(&report, "t_run"));
    let [min, median, max] = ["min", "p50", "max"].map(|key| number(&nap["call_ns"][key]));
    assert!(min > 990_000 && median > 1_980_000 && max > 29_700_000, "{nap}");
    let total = min + median + max;
    assert_eq!([&nap["total_ns"], &nap["self_ns"], &nap["calls"]].map(number), [total, total, 3]);
    let after = number(&function(&report, "t_after")["total_ns"]);
    assert_eq!(number(&run["self_ns"]), number(&run["total_ns"]) - total - after);

    let account = xray(&sandbox, "account --format=csv");
    let row: Vec<&str> = account.lines().find(|line| line.contains("t_nap")).unwrap().split(',').collect();
    assert_eq!([row[0], row[1]], [nap["id"].to_string().as_str(), "3"]);
    for (column, ours) in [(2, min), (3, median), (6, max), (7, total)] {
        assert!((row[column].parse::<f64>().unwrap() * 1e9 / ours as f64 - 1.0).abs() < 1e-5, "{row:?} {nap}");
    }
    let stacks = xray(&sandbox, "stack");
    assert!(
        stacks.lines().any(|line| line.split_whitespace().eq(["#1", "t_nap", "3", &total.to_string()])),
        "{stacks}"
    );

    let folded = sandbox.run("bolt-web-cli report old profiles --format folded");
    let folded: BTreeMap<&str, u64> = folded
        .lines()
        .map(|line| line.rsplit_once(' ').unwrap())
        .map(|(stack, n)| (stack, n.parse().unwrap()))
        .collect();
    assert_eq!((folded["t_run;t_nap"], folded.values().sum()), (total, number(&run["total_ns"])));

    let events = sandbox.json("bolt-web-cli report old profiles --format perfetto");
    let naps = events["traceEvents"].as_array().unwrap().iter().filter(|event| event["name"] == "t_nap");
    assert_eq!(naps.map(|event| (event["dur"].as_f64().unwrap() * 1e3).round() as u64).sum::<u64>(), total);
}

#[test]
fn the_report_says_what_the_log_lacks() {
    let sandbox = hazards(Cpu::X86_64);
    sandbox.run("BOLT_WEB_TRACE_MB=1 ./new many");
    let report = sandbox.report("old");
    // A megabyte holds 65,280 records: two for the clock, the entry of t_run, 32,638 whole calls, and one more entry.
    let leaf =
        ["calls", "timed_calls", "missed_entries", "missed_exits"].map(|key| number(&function(&report, "t_leaf")[key]));
    assert_eq!(leaf, [100_000, 32_638, 67_361, 67_362]);
    assert_eq!(
        ["events", "missed_events", "unfinished_calls"].map(|key| number(&report["trace"][key])),
        [65_278, 134_726, 2]
    );
    assert_eq!((calls(&report, "t_after"), calls(&report, "t_jump"), calls(&report, "main")), (Some(1), Some(0), None));
    let text = sandbox.run("bolt-web-cli report old profiles 2>&1");
    assert!(text.contains("it lacks 67362 entries and 67364 exits, of 3 functions"), "{text}");
    assert!(text.lines().any(|line| line.split_whitespace().eq(["67,361", "67,362", "t_leaf"])), "{text}");

    sandbox.run("rm -r profiles; ./new unpatch");
    let report = sandbox.report("old");
    assert_eq!((calls(&report, "t_leaf"), calls(&report, "t_after")), (None, None));
    assert!(report["warnings"][0].as_str().unwrap().contains("neither counted nor timed"));
}

#[test]
fn traces_of_different_functions_are_read_together() {
    let sandbox = hazards(Cpu::X86_64);
    sandbox.run(
        "bolt-web-cli instrument old -o few --mode trace --only t_after --only main
        ./few longjmp; ./new longjmp; ./few crash || true; ./few fork",
    );
    assert_eq!(
        shapes(&sandbox),
        "main(after()) | run(jump(jump(jump()))after()) | main() | main(after()) | main(after())"
    );
}

#[test]
fn formats_and_commands_that_do_not_apply_are_refused() {
    let sandbox = hazards(Cpu::X86_64);
    sandbox.run(
        "./new longjmp; BOLT_WEB_PROFILE_DIR=empty BOLT_WEB_TRACE=off ./new longjmp
        bolt-web-cli instrument old -o counting; BOLT_WEB_PROFILE_DIR=counts ./counting longjmp",
    );
    for (command, complaint) in [
        ("report old profiles --format fdata", "the profile is a trace"),
        ("report old profiles --format lcov", "the profile is a trace"),
        ("merge profiles empty", "this is a trace"),
        ("report old counts --format perfetto", "instrument the program in trace mode"),
        ("report old counts --sort total", "instrument the program in trace mode"),
        ("report old empty --format xray", "log is empty"),
    ] {
        let refusal = sandbox.refusal(&format!("bolt-web-cli {command} -o out"));
        assert!(refusal.contains(complaint) && !sandbox.path("out").exists(), "{command}: {refusal}");
    }
    let both = sandbox.run("bolt-web-cli report old profiles counts");
    assert!(both.contains("Instructions") && both.contains("Median"), "{both}");
}

#[test]
fn run_reports_times() {
    let text = hazards(Cpu::X86_64).run("bolt-web-cli run --mode trace --top 1 --only 't_*' -- ./old naps 2>&1");
    let row = text.lines().skip_while(|line| !line.contains("Median")).nth(1).unwrap();
    assert!(row.ends_with("t_nap") && row.contains(" ms "), "{text}");
}
