//! Each run counts once, however its profile was copied, renamed or merged.

use bolt_web_tests::{Sandbox, calls};
use serde_json::json;

use crate::{assert_has, instrumented};

const ORCHARD: &str = "gcc -O2 $F/orchard.c -o prog";
const RUN_IN: &str = "run_in() { for folder; do BOLT_WEB_PROFILE_DIR=$folder ./counting > /dev/null; done; }";

#[track_caller]
fn assert_runs(sandbox: &Sandbox, profiles: &str, runs: u64) {
    let report = sandbox.json(&format!("bolt-web-cli report prog {profiles} --format json"));
    assert_eq!((&report["runs"], calls(&report, "pick")), (&json!(runs), Some(90 * runs)));
    assert_eq!(report["warnings"], json!([]));
}

#[test]
fn a_folder_may_hold_its_own_sums_and_copies() {
    let sandbox = instrumented(ORCHARD);
    for (step, runs) in [
        ("run_in .; bolt-web-cli merge . -o all.bwprof", 1),
        ("cp prog.*.bwprof copy.bwprof; cp all.bwprof backup.bwprof", 1),
        ("run_in . .", 3),
        ("bolt-web-cli merge . -o second.bwprof", 3),
        ("mv prog.*.bwprof renamed.bwprof; run_in .; bolt-web-cli merge . -o all.bwprof", 4),
        ("rm prog.*.bwprof renamed.bwprof; run_in .; bolt-web-cli merge . -o all.bwprof", 5),
    ] {
        sandbox.run(&format!("{RUN_IN}; {step}"));
        assert_runs(&sandbox, ".", runs);
    }
    assert_runs(&sandbox, "all.bwprof", 5);
    let [folder, sum] =
        [".", "all.bwprof"].map(|it| sandbox.run(&format!("bolt-web-cli optimize prog {it} -o out --json")));
    assert_eq!(folder, sum);
    let through_pipe = "cat all.bwprof | bolt-web-cli merge /dev/stdin copy.bwprof -o /dev/stdout";
    sandbox.run(&format!("{through_pipe} | cmp - all.bwprof"));
}

#[test]
fn what_cannot_be_separated_is_refused_by_name() {
    let sandbox = instrumented(ORCHARD);
    sandbox.run(&format!(
        "{RUN_IN}; run_in a b c; bolt-web-cli merge a b -o ab; bolt-web-cli merge b c -o bc
         cp -r c twin; run_in a; cp a/* later"
    ));
    assert_runs(&sandbox, "ab bc c", 3);
    assert_runs(&sandbox, "ab later b", 3);
    sandbox.run(&format!("{RUN_IN}; run_in c twin twin; cp c/* one; cp twin/* other"));
    for (profiles, names, reason) in [
        ("ab bc", ["ab ", "bc "], "share some runs"),
        ("later ab", ["ab ", "later "], "share some runs"),
        ("one other", ["one ", "other "], "began as one profile"),
    ] {
        for command in ["report prog", "merge", "optimize prog"] {
            let complaint = sandbox.refusal(&format!("bolt-web-cli {command} {profiles} -o out"));
            names.into_iter().chain([reason, "leave one of them out"]).for_each(|part| assert_has(&complaint, part));
        }
    }
}

#[test]
fn a_trace_counts_once_and_is_kept_without_its_room() {
    let sandbox = instrumented(ORCHARD);
    sandbox.run(
        "bolt-web-cli instrument prog -o counting --mode trace
         ./counting; cp profiles/* early.bwprof; ./counting; cp profiles/* copy.bwprof; truncate -s 100G copy.bwprof
         bolt-web-cli merge . profiles -o merged",
    );
    assert_runs(&sandbox, ". profiles merged", 2);
    sandbox.run("mkdir later; bolt-web-cli run --module prog --mode trace --profile later/kept -- ./prog");
    assert_runs(&sandbox, ". later/kept", 3);
    let folded = |profiles| sandbox.run(&format!("bolt-web-cli report prog {profiles} --format folded"));
    assert_eq!([folded(". profiles merged"), folded("merged")], [folded("profiles"), folded("profiles")]);
    assert!(sandbox.read("merged").len().max(sandbox.read("later/kept").len()) < 100_000);
    assert_has(&sandbox.refusal("bolt-web-cli merge merged later/kept -o out"), "this is a trace");
}

#[test]
fn a_merged_file_is_small_and_any_damage_to_it_is_refused() {
    let sandbox = instrumented("gcc -O2 -static -pthread $F/crew.c -o prog");
    sandbox.run("./counting 8 1000; bolt-web-cli merge profiles -o sum");
    let header = bolt_web_format::file::Header::parse(&sandbox.attempt("cat profiles/*").stdout).unwrap();
    let mut sum = sandbox.read("sum");
    assert!((sum.len() as u64) < header.description_size, "{}", sum.len());
    assert_eq!(sandbox.json("bolt-web-cli report prog sum --format json"), sandbox.report("prog"));
    let middle = sum.len() / 2;
    sum[middle] ^= 1;
    sandbox.write("sum", sum);
    assert_has(&sandbox.refusal("bolt-web-cli report prog sum"), "sum: this profile is damaged: it fails its checksum");
}
