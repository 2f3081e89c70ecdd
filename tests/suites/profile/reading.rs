use bolt_web_tests::calls;
use serde_json::{Value, json};

use crate::{assert_has, function, instrumented, profiled};

const ORCHARD: &str = "gcc -O2 $F/orchard.c -o prog";

fn neighbours(function: &Value, side: &str) -> Vec<Value> {
    function[side].as_array().unwrap().iter().map(|call| json!([call["name"], call["kind"], call["count"]])).collect()
}

#[test]
fn json_has_counts_callers_and_callees_hottest_first() {
    let report = profiled(ORCHARD).report("prog");
    assert_eq!((&report["runs"], &report["finished"]), (&json!(1), &json!(1)));
    let counts = ["main", "harvest", "pick", "apple", "pear", "never"].map(|name| calls(&report, name));
    assert_eq!(counts, [1, 1, 90, 60, 30, 0].map(Some));
    assert_eq!(report["functions"][0]["name"], "pear");
    assert_eq!(neighbours(function(&report, "apple"), "callers"), [json!(["pick", "indirect", 60])]);
    assert_eq!(neighbours(function(&report, "main"), "callers"), [json!(["(elsewhere)", "outside", 1])]);
    let callees = [json!(["harvest", "direct", 1]), json!(["printf@PLT", "direct", 1])];
    assert_eq!(neighbours(function(&report, "main"), "callees"), callees);
}

#[test]
fn text_lists_what_ran() {
    let sandbox = profiled(ORCHARD);
    let text = sandbox.run("bolt-web-cli report prog profiles --sort calls --top 3");
    let rows: Vec<Vec<&str>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
    let listed: Vec<_> =
        rows.iter().filter(|row| row.len() == 6 && row[4].starts_with("0x")).map(|row| (row[5], row[2])).collect();
    assert_eq!(listed, [("pick", "90"), ("apple", "60"), ("pear", "30")], "{text}");
    assert_has(&sandbox.run("bolt-web-cli report prog profiles --function pear"), "30  pick  (indirect)");
    assert!(!sandbox.run("bolt-web-cli report prog profiles").contains("never"));
}

#[test]
fn merging_in_any_order_and_grouping_gives_one_sum() {
    let sandbox = instrumented(ORCHARD);
    sandbox.run(
        "for host in a b c c; do BOLT_WEB_PROFILE_DIR=$host ./counting; done
         bolt-web-cli merge a b c -o all.bwprof
         bolt-web-cli merge c a -o some.bwprof
         bolt-web-cli merge b/* some.bwprof -o again.bwprof
         cmp all.bwprof again.bwprof",
    );
    let merged = sandbox.json("bolt-web-cli report prog all.bwprof --format json");
    assert_eq!((merged["runs"].as_u64(), calls(&merged, "apple")), (Some(4), Some(240)));
    assert_eq!(merged, sandbox.json("bolt-web-cli report prog a b c --format json"));
    assert_has(&sandbox.refusal("bolt-web-cli merge a b -o a/*"), "would replace the input");
}

#[test]
fn what_only_some_runs_counted_is_a_lower_bound() {
    let sandbox = profiled(ORCHARD);
    sandbox.run(
        "bolt-web-cli instrument prog -o calling --mode calls --skip pear && ./calling
         bolt-web-cli merge profiles -o both.bwprof",
    );
    let report = sandbox.report("prog");
    assert_eq!((calls(&report, "apple"), calls(&report, "pear")), (Some(120), None));
    assert_eq!(function(&report, "pear")["calls_at_least"], 30);
    let block = &function(&report, "apple")["blocks"][0];
    assert_eq!((&block["count"], &block["at_least"]), (&Value::Null, &json!(60)));
    assert_eq!(report, sandbox.json("bolt-web-cli report prog both.bwprof --format json"));
    let text = sandbox.run("bolt-web-cli report prog profiles");
    assert_has(&text, ">=30");
    assert_has(&text, "Coverage      ? of");
}

#[test]
fn foreign_and_truncated_profiles_are_refused_by_name() {
    let sandbox = profiled(&format!("{ORCHARD}; gcc -O1 $F/orchard.c -o rebuilt"));
    sandbox.run(
        "cp profiles/* whole.bwprof; head -c 3000 whole.bwprof > cut.bwprof
         bolt-web-cli instrument rebuilt -o other; BOLT_WEB_PROFILE_DIR=others ./other; mkdir empty",
    );
    for (arguments, complaint) in [
        ("report rebuilt whole.bwprof", "whole.bwprof: this is a profile of another program or build"),
        ("report rebuilt profiles", "profiles holds no profile of rebuilt"),
        ("report prog cut.bwprof", "cut.bwprof: this profile is truncated"),
        ("report prog .", "cut.bwprof: this profile is truncated"),
        ("report prog rebuilt", "rebuilt: this is an ELF file, not a bolt-web profile"),
        ("report prog empty", "empty holds no .bwprof file"),
        ("report counting profiles", "counting: this file was rewritten"),
        ("report prog profiles -o prog", "would replace the input prog"),
        ("merge others whole.bwprof -o out", "whole.bwprof: this is a profile of another program or build"),
        ("merge whole.bwprof cut.bwprof -o out", "cut.bwprof: this profile is truncated"),
    ] {
        assert_has(&sandbox.refusal(&format!("bolt-web-cli {arguments}")), complaint);
    }
    assert!(!sandbox.path("out").exists());
    sandbox.run("cp others/* profiles");
    assert_eq!(calls(&sandbox.report("prog"), "pick"), Some(90));
}

#[test]
fn a_running_programs_profile_reads() {
    let sandbox = instrumented("gcc -O2 $F/waiter.c -o prog");
    let report = sandbox.json(
        "mkfifo requests answers
         ./counting < requests > answers &
         exec 3> requests 4< answers
         for request in 1 2 3; do echo >&3; read answer <&4; done
         bolt-web-cli report prog profiles --format json 2> notes
         exec 3>&-; wait
         grep -q \"the counts so far, and process $! may\" notes
         bolt-web-cli report prog profiles 2> later > /dev/null",
    );
    assert_eq!(sandbox.read("later"), b"");
    assert_eq!((calls(&report, "serve"), &report["runs"], &report["finished"]), (Some(3), &json!(1), &json!(0)));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let sandbox = profiled("gcc -O2 -static $F/orchard.c -o prog");
    sandbox.run("{ bolt-web-cli report prog profiles --format json 2> errors; echo $? > status; } | head -c 1");
    assert_eq!((sandbox.read("status"), sandbox.read("errors")), (b"0\n".to_vec(), Vec::new()));
}
