//! `run` follows a command into its libraries and children.

mod cache;
mod callgrind;
mod children;
mod libc;
mod undisturbed;

use std::collections::BTreeSet;

use bolt_web_tests::Sandbox;
use serde_json::Value;

const PROGRAMS: &str = "$TESTS/suites/follow/programs";
const RUN: &str = "bolt-web-cli run --format json -o report.json";

/// Runs a command plainly and then under `run`. It must print the same and end the same way. Gives the report.
#[track_caller]
fn follow(sandbox: &Sandbox, options: &str, command: &str) -> Value {
    let [plain, ours] = ["env".to_owned(), format!("{RUN} {options} --")].map(|run| {
        // The command's stderr, without our notes.
        let output = sandbox.attempt(&format!("unset BOLT_WEB_PROFILE_DIR; {run} {command}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let errors = text(&output.stderr);
        let is_ours = |line: &&str| ["note: ", "warning: "].iter().any(|start| line.starts_with(start));
        let errors: Vec<String> = errors.lines().filter(|line| !is_ours(line)).map(String::from).collect();
        (output.status, text(&output.stdout), errors)
    });
    assert_eq!(ours, plain, "{command}");
    assert!(plain.0.success(), "{command}: {plain:?}");
    sandbox.json("cat report.json")
}

fn modules(report: &Value) -> BTreeSet<&str> {
    report["modules"].as_array().unwrap().iter().map(|module| module["name"].as_str().unwrap()).collect()
}

#[track_caller]
fn reason<'a>(report: &'a Value, name: &str) -> &'a str {
    let listed = &report["not_counted"];
    let found = listed.as_array().unwrap().iter().find(|module| module["name"] == name);
    found.unwrap_or_else(|| panic!("{name} is not in {listed}"))["reason"].as_str().unwrap()
}
