use std::collections::HashMap;

use bolt_web_tests::{calls, hex};

use crate::{answers, assert_has, column, with_app, with_profiles};

const NAMES: [&str; 3] = ["libsteps.so.1.0", "plugin.so", "server"];

#[test]
fn one_report_holds_what_each_modules_own_does() {
    let sandbox = with_profiles("");
    let report = sandbox.report("app");
    assert_eq!(column(&report["modules"], "name"), NAMES);
    assert_eq!(column(&report["not_counted"], "name"), ["idle"]);
    assert_eq!(["answer", "steps", "digits", "fill_cache"].map(|name| calls(&report, name).unwrap()), [50, 50, 50, 1]);
    for module in report["modules"].as_array().unwrap() {
        let alone = sandbox.report(module["path"].as_str().unwrap());
        let each = alone["functions"].as_array().unwrap().iter().filter_map(|it| it["instructions"].as_u64());
        assert_eq!(module["instructions"], each.sum::<u64>());
    }
    let chosen = sandbox.json("bolt-web-cli report app profiles --format json --module '*.so*' --skip-module 'lib*'");
    assert_eq!(column(&chosen["modules"], "name"), ["plugin.so"]);
    assert_has(&sandbox.refusal("bolt-web-cli report app profiles --module absent"), "matches absent");
    assert_has(&sandbox.refusal("bolt-web-cli report app profiles --format fdata"), "choose one with --module");
    assert_has(&sandbox.run("bolt-web-cli report app profiles --format fdata --module 'lib*'"), "1 fill_cache");
}

#[test]
fn text_opens_with_the_shares_and_fills_one_screen() {
    let sandbox = with_profiles("");
    let text = sandbox.run("bolt-web-cli report app profiles");
    let lines = Vec::from_iter(text.lines());
    assert!(lines[0].ends_with("Module") && lines[1].ends_with(NAMES[0]), "{text}");
    assert_has(&text, "Not counted: idle (there is no profile)");
    let all = sandbox.run("bolt-web-cli report app profiles --all");
    assert!(all.lines().count() > lines.len() && !all.contains("more (--all"), "{all}");
    assert_has(&text, &format!("... and {} more (--all", all.lines().count() + 1 - lines.len()));
}

#[test]
fn profiles_are_found_where_they_are_written() {
    let sandbox = with_app();
    let run = |script: &str| sandbox.json(&format!("unset BOLT_WEB_PROFILE_DIR; export HOME=$PWD\n{script}"));
    // One module writes at the top of the tree, and the others below it.
    sandbox.run("mv app/lib/plugin.so app; ln -s ../plugin.so app/lib; tar cf app.tar -C app .");
    run("bolt-web-cli instrument app -o counting --json; seq 5 | counting/bin/server > /dev/null");
    // Profiles that lie beside no instrumented copy were not asked for.
    sandbox.run("mkdir -p other/bin; seq 100 | BOLT_WEB_PROFILE_DIR=other/bin counting/bin/server");
    sandbox.run("bolt-web-cli merge counting -o all");
    for arguments in ["app", "app.tar", "app counting", "app all"] {
        let report = run(&format!("bolt-web-cli report {arguments} --format json"));
        assert_eq!(["answer", "steps", "digits"].map(|name| calls(&report, name)), [Some(5); 3], "{arguments}");
    }
}

#[test]
fn files_count_once_under_any_name() {
    let sandbox = with_profiles("");
    let expected = sandbox.report("app");
    sandbox.run(
        "bolt-web-cli merge profiles -o all.bwprof; mkdir renamed; n=0
        for file in profiles/*; do n=$((n + 1)); cp $file renamed/$n; done; echo text > renamed/notes",
    );
    for profiles in ["all.bwprof", "renamed", "renamed all.bwprof profiles", "renamed/3 renamed/1 renamed/2"] {
        assert_eq!(sandbox.json(&format!("bolt-web-cli report app {profiles} --format json")), expected, "{profiles}");
    }
    sandbox.run("mkdir -p mixed/inner; cp renamed/1 mixed/1.bwprof; cp renamed/2 mixed/.old; cp renamed/3 mixed/inner");
    for command in ["bolt-web-cli report app mixed", "BOLT_WEB_PROFILE_DIR=renamed bolt-web-cli report app"] {
        assert_eq!(sandbox.json(&format!("{command} --format json")), expected, "{command}");
    }
    sandbox.run("bolt-web-cli merge renamed all.bwprof -o again; cmp again all.bwprof");
    answers(&sandbox, "counting");
    sandbox.run("bolt-web-cli merge profiles all.bwprof -o all.bwprof");
    let alone = sandbox.json("bolt-web-cli report app/lib/plugin.so all.bwprof --format json");
    assert_eq!(calls(&alone, "digits"), Some(100));
}

#[test]
fn pprof_lcov_and_drcov_hold_every_module() {
    let sandbox = with_profiles("");
    let report = sandbox.report("app");
    sandbox.run("for it in pprof lcov drcov; do bolt-web-cli report app profiles --format $it -o out.$it; done");

    let pprof = |options: &str| sandbox.run(&format!("HOME=$PWD go tool pprof -symbolize=none {options} out.pprof"));
    let total: u64 = report["modules"].as_array().unwrap().iter().map(|it| it["instructions"].as_u64().unwrap()).sum();
    let top = pprof("-top -nodefraction=0");
    assert_has(&top, &format!("of {total} total"));
    ["answer", "steps", "digits"].iter().for_each(|name| assert_has(&top, name));
    let raw = pprof("-raw");
    NAMES.iter().for_each(|name| assert_has(raw.split_once("Mappings").unwrap().1, name));

    let listing = sandbox.run("lcov --list out.lcov; cat out.lcov");
    ["server.c", "steps.c", "plugin.c", "FNDA:50,digits"].iter().for_each(|part| assert_has(&listing, part));

    let drcov = sandbox.read("out.drcov");
    let text = String::from_utf8_lossy(&drcov);
    let (head, _) = text.split_once(" bbs\n").unwrap();
    let rows = head.lines().filter_map(|line| Some((line.split_once(',')?.0.parse().ok()?, line.rsplit('/').next()?)));
    let names: HashMap<u16, &str> = rows.collect();
    let block = |it: &[u8]| {
        (names[&u16::from_le_bytes([it[6], it[7]])], u32::from_le_bytes(it[..4].try_into().unwrap()).into())
    };
    let mut blocks: Vec<(&str, u64)> = drcov[head.len() + " bbs\n".len()..].chunks(8).map(block).collect();
    let mut expected = Vec::new();
    for function in report["functions"].as_array().unwrap() {
        let ran = function["blocks"].as_array().unwrap().iter().filter(|block| block["count"].as_u64() > Some(0));
        expected.extend(ran.map(|block| (function["module"].as_str().unwrap(), hex(&block["address"]))));
    }
    blocks.sort_unstable();
    expected.sort_unstable();
    assert_eq!(blocks, expected);
}

#[test]
fn traces_of_several_modules_form_one_timeline() {
    let sandbox = with_app();
    // The pause lets the modules' clocks drift apart.
    sandbox
        .run("bolt-web-cli instrument app -o counting --mode trace; (seq 25; sleep 0.3; seq 25) | counting/bin/server");
    let folded = sandbox.run("bolt-web-cli report app profiles --format folded");
    assert_has(&folded, "server`main;server`answer;libsteps.so.1.0`steps ");
    assert_has(&folded, "server`main;server`answer;plugin.so`digits ");
    assert_eq!([folded.matches("`steps ").count(), folded.matches("`digits ").count()], [1, 1], "{folded}");

    let report = sandbox.report("app");
    assert_eq!((&report["trace"]["threads"], calls(&report, "digits")), (&1.into(), Some(50)));
    let in_stacks: u64 = folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum();
    let in_modules = report["modules"].as_array().unwrap().iter().map(|module| module["self_ns"].as_u64().unwrap());
    assert_eq!(in_modules.sum::<u64>(), in_stacks);

    let timeline = sandbox.json("bolt-web-cli report app profiles --format perfetto");
    let events = timeline["traceEvents"].as_array().unwrap();
    let starts = |name: &str| {
        let named = events.iter().filter(|event| event["name"] == name);
        Vec::from_iter(named.map(|event| (event["ts"].as_f64().unwrap(), &event["tid"])))
    };
    let (outer, inner) = (starts("server`answer"), starts("plugin.so`digits"));
    assert_eq!((outer.len(), inner.len()), (50, 50));
    assert!(outer.iter().zip(&inner).all(|(outer, inner)| outer.0 <= inner.0 && outer.1 == inner.1));
    assert!(inner.iter().zip(&outer[1..]).all(|(inner, next)| inner.0 <= next.0));

    sandbox.run("bolt-web-cli merge profiles -o all");
    assert_eq!(sandbox.run("bolt-web-cli report app all --format folded"), folded);
    assert_has(&sandbox.refusal("bolt-web-cli optimize app profiles -o fast"), "this profile is a trace");
}
