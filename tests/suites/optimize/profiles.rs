//! Any profile gives a program that works.

use std::fmt::Write;

use bolt_web_tests::{Cpu, hex};

use crate::{SOURCE, TRAINING, assert_same_behaviour, has_moved, optimize, profiled};

#[test]
fn call_counts_move_functions_and_leave_branches_unknown() {
    let sandbox = profiled(Cpu::X86_64, "clang++-19 -O2", "calls");
    let result = optimize(&sandbox, "profiles");
    assert!(has_moved(&result, "weigh") && !has_moved(&result, "audit"));
    assert!(result["after"]["taken_branches"].is_null());
    assert!(sandbox.symbols("new").contains_key("weigh.cold"));
    assert_same_behaviour(&sandbox, Cpu::X86_64);
}

#[test]
fn llvm_bolts_branch_records_do_as_well_as_our_own_counts() {
    let sandbox = profiled(Cpu::X86_64, "g++ -O2 -Wl,--emit-relocs", "edges");
    sandbox.run(&format!(
        "/usr/lib/llvm-22/bin/llvm-bolt old -instrument --instrumentation-file=$PWD/bolt.fdata -o bolted
         ./bolted {TRAINING}"
    ));
    let taken = |profile| optimize(&sandbox, profile)["after"]["taken_branches"].as_f64().unwrap();
    let (ours, theirs) = (taken("profiles"), taken("bolt.fdata"));
    assert!((theirs / ours - 1.0).abs() < 0.1, "{theirs} {ours}");
    assert_same_behaviour(&sandbox, Cpu::X86_64);

    let clean = sandbox.read("new");
    let text = String::from_utf8(sandbox.read("bolt.fdata")).unwrap();
    sandbox.write("saved.fdata", format!("\u{feff}\r\n{}", text.trim_end().replace('\n', "\r\n\r\n")));
    optimize(&sandbox, "saved.fdata");
    assert!(sandbox.read("new") == clean);
}

#[test]
fn skip_knows_the_names_in_a_debug_file() {
    let sandbox = profiled(Cpu::X86_64, "g++ -O2 -g", "edges");
    let weigh = sandbox.symbols("old")["weigh"];
    sandbox.run("objcopy --only-keep-debug old old.debug; strip old");
    let result = optimize(&sandbox, "profiles --skip weigh --debug-file old.debug");
    let function = result["functions"].as_array().unwrap().iter().find(|it| hex(&it["address"]) == weigh).unwrap();
    assert_eq!(function["name"], "weigh");
    assert_eq!(function["skipped"], "the options leave it out");
    assert_eq!(result["warnings"], serde_json::json!([]));
}

#[test]
fn samples_move_what_they_hit() {
    let sandbox = profiled(Cpu::X86_64, "g++ -O2", "calls");
    sandbox.write("perf.fdata", "no_lbr cpu-clock:\n1 weigh 4 900\n1 route 0 40\n1 elsewhere 0 3");
    let result = optimize(&sandbox, "perf.fdata");
    assert!(has_moved(&result, "weigh") && has_moved(&result, "route") && !has_moved(&result, "main"));
    assert!(result["no_gain"].as_str().unwrap().contains("no gain"));
    assert!(result["warnings"][0].as_str().unwrap().starts_with("1 of the 3 functions"));
    assert_same_behaviour(&sandbox, Cpu::X86_64);

    sandbox.write("idle.fdata", "no_lbr\n1 weigh 0 0\n");
    assert!(sandbox.run("bolt-web-cli optimize old idle.fdata -o new").contains("no gain"));
    assert_same_behaviour(&sandbox, Cpu::X86_64);
}

#[test]
fn a_profile_of_random_branches_changes_no_behaviour() {
    let mut random = fastrand::Rng::with_seed(8);
    for cpu in Cpu::ALL {
        let sandbox = profiled(cpu, &format!("{} -O2", cpu.tool("g++")), "edges");
        sandbox.run(&format!("{0} ./counted 9 1; {0} ./counted 9 2", cpu.emulator()));
        let records = sandbox.run("bolt-web-cli report old profiles --format fdata");
        for _ in 0..4 {
            let mut fdata = String::new();
            for record in records.lines() {
                let count = [0, 1, random.u64(..1000), u64::MAX][random.usize(..4)];
                writeln!(fdata, "{} {count}", record.rsplit_once(' ').unwrap().0).unwrap();
            }
            for _ in 0..40 {
                let mut place = || format!("1 {} {:x}", ["main", "route", "weigh"][random.usize(..3)], random.u8(..));
                writeln!(fdata, "{} {} 0 77", place(), place()).unwrap();
            }
            sandbox.write("random.fdata", fdata);
            optimize(&sandbox, "random.fdata");
            assert_same_behaviour(&sandbox, cpu);
        }
    }
}

#[test]
fn unusable_input_is_refused_by_name() {
    let sandbox = profiled(Cpu::X86_64, "g++ -O2", "edges");
    sandbox.write("bad.fdata", "no_lbr\n\n1 weigh zz 1\n");
    let complaint = sandbox.refusal("bolt-web-cli optimize old bad.fdata -o new");
    assert!(complaint.contains("bad.fdata") && complaint.contains("line 3"), "{complaint}");
    assert!(sandbox.refusal("bolt-web-cli optimize /usr/bin/ls profiles/* -o new").contains(".bwprof"));
    assert!(sandbox.refusal("bolt-web-cli optimize counted profiles -o new").contains("original"));
    assert!(sandbox.refusal("bolt-web-cli optimize old bad.fdata -o bad.fdata").contains("would replace"));
    sandbox.run("bolt-web-cli instrument old -o traced --mode trace; BOLT_WEB_PROFILE_DIR=traces ./traced 1 0");
    assert!(sandbox.refusal("bolt-web-cli optimize old traces -o new").contains("is a trace"));
    assert!(!sandbox.path("new").exists());
}

#[test]
fn an_fdata_file_of_another_program_or_build_is_refused() {
    let sandbox = profiled(Cpu::X86_64, "g++ -O2", "edges");
    sandbox.run(&format!(
        "bolt-web-cli report old profiles --format fdata -o own.fdata; g++ -O1 {SOURCE} -o rebuilt
         bolt-web-cli run --format fdata -o gzip.fdata -- /usr/bin/gzip -c old >/dev/null
         printf 'no_lbr\\n1 main 0 3\\n1 ExecScan 4 90\\n1 palloc 0 70\\n' >samples.fdata"
    ));
    for (program, profile) in [("old", "own"), ("/usr/bin/gzip", "gzip")] {
        let result = sandbox.json(&format!("bolt-web-cli optimize {program} {profile}.fdata -o fast --json"));
        assert_eq!(result["warnings"], serde_json::json!([]));
    }
    for (program, profile) in [("rebuilt", "own"), ("/usr/bin/ls", "gzip"), ("old", "samples")] {
        let complaint = sandbox.refusal(&format!("bolt-web-cli optimize {program} {profile}.fdata -o new"));
        assert!(complaint.contains(".fdata") && complaint.contains("this profile"), "{complaint}");
    }
}
