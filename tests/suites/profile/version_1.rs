//! Files of version 1 give the numbers that their own release gave.
//!
//! `fixtures/version-1` is never remade. It holds `crew.c` compiled, and what that release wrote for it: `edges` (a run
//! of three threads and one of none), `calls`, `trace` (two threads), `merged` (of `edges`) and `set` (of `edges` and
//! `calls`). Beside each is its `report --format json`, and beside the trace its `--format folded`.

use bolt_web_tests::{Sandbox, calls, sandbox};
use serde_json::Value;

use crate::{FIXTURES, assert_has};

fn unpacked() -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!("cp {FIXTURES}/version-1/* .; gunzip *.gz; chmod +x crew"));
    sandbox
}

/// A report may have gained keys since.
fn holds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => then.iter().all(|(key, value)| holds(&now[key], value)),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| holds(now, then))
        }
        _ => now == then,
    }
}

#[test]
fn each_kind_reads_as_it_did_also_after_a_merge() {
    let sandbox = unpacked();
    let alone = ["edges", "calls", "trace", "merged", "set"].map(|kind| (format!("{kind}.bwprof"), kind));
    for (files, kind) in alone.into_iter().chain([("calls.bwprof merged.bwprof".into(), "set")]) {
        let then = sandbox.json(&format!("bolt-web-cli merge {files} -o new; cat {kind}.json"));
        for files in [&files, "new"] {
            let now = sandbox.json(&format!("bolt-web-cli report crew {files} --format json"));
            assert!(holds(&now, &then), "{files}: {now}");
        }
    }
    sandbox.run("bolt-web-cli report crew trace.bwprof --format folded | cmp - trace.folded");
}

#[test]
fn equal_files_add_up_with_a_warning_and_join_new_ones() {
    let sandbox = unpacked();
    let report = sandbox.json("bolt-web-cli report crew edges.bwprof merged.bwprof --format json");
    assert_eq!(calls(&report, "leaf"), Some(2 * 310));
    assert_has(&report["warnings"].to_string(), "edges.bwprof and merged.bwprof hold equal profiles of version 1");

    let report = sandbox.json(
        "bolt-web-cli run --profile new -- ./crew 0 5; bolt-web-cli merge new edges.bwprof -o both; cp both copy
         bolt-web-cli report crew both copy new --format json",
    );
    assert_eq!(calls(&report, "leaf"), Some(315));
    for output in ["both", "merged.bwprof"] {
        assert_has(
            &sandbox.refusal(&format!("bolt-web-cli merge {output} new -o {output}")),
            "would replace the input",
        );
    }
}
