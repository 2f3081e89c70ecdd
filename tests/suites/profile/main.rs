//! Reading profiles of real runs, and handing them to the tools that people use.

mod coverage;
mod damage;
mod flags;
mod lines;
mod link_order;
mod llvm_bolt;
mod names;
mod once;
mod outputs;
mod pprof;
mod reading;
mod run;
mod stripped;
mod tracefile;
mod version_1;

use bolt_web_tests::{Sandbox, sandbox};
use serde_json::Value;

const FIXTURES: &str = "$TESTS/suites/profile/fixtures";

/// A sandbox in which `compile`, with `$F` for the fixtures' folder, has made `prog`, and `counting` is its
/// instrumented copy.
fn instrumented(compile: &str) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!("F={FIXTURES}\n{compile}\nbolt-web-cli instrument prog -o counting"));
    sandbox
}

/// As [`instrumented`], after one run.
fn profiled(compile: &str) -> Sandbox {
    let sandbox = instrumented(compile);
    sandbox.run("./counting");
    sandbox
}

#[track_caller]
fn function<'a>(report: &'a Value, name: &str) -> &'a Value {
    let found = report["functions"].as_array().unwrap().iter().find(|function| function["name"] == name);
    found.unwrap_or_else(|| panic!("the report has no {name}"))
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
