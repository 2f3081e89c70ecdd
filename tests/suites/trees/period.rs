use bolt_web_tests::{Sandbox, calls};
use serde_json::Value;

use crate::{answers, assert_has, differences, with_app, with_profiles};

/// One process starts and answers 10 requests, is recorded in `warm.bwprof` and `copied`, and then answers 30 more.
fn with_warm_service() -> Sandbox {
    let sandbox = with_app();
    sandbox.run(
        "bolt-web-cli instrument app -o counting; mkfifo requests replies
        counting/bin/server < requests > replies & exec 3> requests 4< replies
        ask() { for number; do echo $number >&3; read reply <&4; done; wait_until_idle; }
        wait_until_idle() { until grep -q '^State:.S' /proc/$!/status; do sleep 0.01; done; }
        ask $(seq 10); bolt-web-cli merge profiles -o warm.bwprof; cp -r profiles copied
        ask $(seq 2001 2030); bolt-web-cli merge profiles -o later.bwprof
        exec 3>&-; wait $!",
    );
    sandbox
}

#[test]
fn a_baseline_leaves_out_start_up() {
    let sandbox = with_warm_service();
    let report = |arguments: &str| sandbox.json(&format!("bolt-web-cli report app {arguments} --format json"));
    let counts = |report: &Value| ["answer", "steps", "digits", "fill_cache"].map(|it| calls(report, it).unwrap());
    assert_eq!(counts(&report("profiles")), [40, 40, 40, 1]);
    let steady = report("later.bwprof --baseline warm.bwprof");
    assert_eq!(counts(&steady), [30, 30, 30, 0]);
    sandbox.run("bolt-web-cli merge later.bwprof --baseline warm.bwprof -o steady.bwprof");
    for same in ["steady.bwprof", "later.bwprof --baseline copied", "later.bwprof copied --baseline warm.bwprof"] {
        assert_eq!(report(same), steady, "{same}");
    }
    // A run that began later counts in full.
    answers(&sandbox, "counting");
    assert_eq!(counts(&report("profiles --baseline warm.bwprof")), [80, 80, 80, 1]);
}

#[test]
fn a_module_that_ran_only_before_the_period_is_set_aside() {
    let sandbox = with_profiles("");
    sandbox.run("counting/bin/idle; bolt-web-cli merge profiles -o warm");
    answers(&sandbox, "counting");
    assert_has(&sandbox.run("bolt-web-cli report app profiles --baseline warm"), "\nDid not run: idle\n");
    let summary = sandbox.run("bolt-web-cli optimize app profiles --baseline warm -o fast");
    assert_has(&summary, "(the profile promises no gain):\n  bin/idle");
}

#[test]
fn the_optimiser_lays_out_only_the_period() {
    let sandbox = with_warm_service();
    let stays = |options: &str, out: &str| {
        let listing = sandbox.json(&format!("bolt-web-cli optimize app later.bwprof {options} -o {out} --json"));
        let functions = listing["modules"][3]["functions"].as_array().unwrap();
        functions.iter().find(|function| function["name"] == "fill_cache").unwrap()["skipped"].is_string()
    };
    assert!(!stays("", "whole") && stays("--baseline warm.bwprof", "fast"));
    assert_eq!(answers(&sandbox, "fast"), answers(&sandbox, "app"));
    sandbox.run("bolt-web-cli merge later.bwprof --baseline warm.bwprof -o sum; bolt-web-cli optimize app sum -o same");
    assert_eq!(differences(&sandbox, "fast", "same"), [""; 0]);
}

#[test]
fn a_baseline_that_is_no_earlier_state_is_refused() {
    let sandbox = with_profiles("");
    sandbox.run("bolt-web-cli merge profiles -o early; seq 3 | BOLT_WEB_PROFILE_DIR=other counting/bin/server");
    answers(&sandbox, "counting");
    for command in ["report app", "optimize app -o out", "merge -o out"] {
        assert_has(&sandbox.refusal(&format!("bolt-web-cli {command} early --baseline profiles")), "no earlier state");
        assert_has(&sandbox.refusal(&format!("bolt-web-cli {command} profiles --baseline other")), "holds runs that");
        assert!(!sandbox.path("out").exists());
    }
}
