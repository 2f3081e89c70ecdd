use std::os::unix::process::ExitStatusExt;

use bolt_web_tests::{calls, sandbox};

use crate::{FIXTURES, assert_has, function};

#[test]
fn the_program_keeps_its_arguments_streams_and_status() {
    let sandbox = sandbox!();
    let output = sandbox.attempt(
        r#"mkdir tmp; export TMPDIR=$PWD/tmp
           echo input | bolt-web-cli run -- dash -c 'read line; echo "$0 $line"; cat /proc/$$/comm; echo oops >&2; exit 7'"#,
    );
    assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stdout)), (Some(7), "dash input\ndash\n".into()));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(stderr.starts_with("oops\n") && stderr.contains("Instructions"), "{stderr}");
    assert_eq!(sandbox.run("ls -A tmp; ls -A"), ".bin\ntmp\n");
}

#[test]
fn the_report_and_the_profile_can_be_kept() {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "gcc -O2 {FIXTURES}/orchard.c -o prog
         bolt-web-cli run --module prog --mode calls --format json -o report.json --profile kept.bwprof -- ./prog"
    ));
    let report = sandbox.json("cat report.json");
    assert_eq!(calls(&report, "pick"), Some(90));
    assert_eq!(report, sandbox.json("bolt-web-cli report prog kept.bwprof --format json"));
}

#[test]
fn death_by_signal_is_reported_and_then_imitated() {
    let output = sandbox!().attempt("exec bolt-web-cli run -- dash -c 'kill -USR1 $$'");
    assert_eq!(output.status.signal(), Some(10));
    assert_has(&String::from_utf8_lossy(&output.stderr), "1 (0 finished)");
}

#[test]
fn a_signal_reaches_the_program() {
    let status = sandbox!().run(
        r#"mkfifo ready
           bolt-web-cli run -- dash -c 'trap "exit 5" TERM; sleep 0.2; echo > ready; while :; do sleep 0.05; done' &
           read line < ready; kill $!; wait $! || echo $?"#,
    );
    assert_eq!(status, "5\n");
}

#[test]
fn libraries_are_found_through_origin() {
    let printed = sandbox!().run(&format!(
        r#"mkdir -p app/bin app/lib links
           gcc -O2 -DSECOND -shared -fPIC {FIXTURES}/twins.c -o app/lib/libsecond.so
           gcc -O2 {FIXTURES}/twins.c -Lapp/lib -lsecond -Wl,-rpath,'$ORIGIN/../lib' -o app/bin/tool
           ln -s ../app/bin/tool links/alias
           PATH=$PWD/links:$PATH bolt-web-cli run --function twin alias 2>&1; ls app/bin"#
    ));
    assert_has(&printed, "20  main");
    assert!(printed.ends_with("\ntool\n"), "{printed}");
}

#[test]
fn a_file_that_a_static_program_makes_beside_itself_is_kept() {
    let printed = sandbox!().run(
        r#"mkdir tmp; cp /bin/busybox ash
           TMPDIR=$PWD/tmp bolt-web-cli run -- ./ash -c 'echo precious > $(readlink /proc/$$/exe).log' 2> errors
           cat "$(sed -n 's/.*is kept at //p' errors)""#,
    );
    assert_eq!(printed, "precious\n");
}

#[test]
fn what_cannot_be_run_is_explained() {
    let sandbox = sandbox!();
    sandbox.run(r"printf '#!/bin/absent -e\necho ran' > script; chmod +x script; cp /bin/true plain; chmod -x plain");
    assert_has(
        &sandbox.refusal("bolt-web-cli run -- ./script"),
        "the interpreter of ./script: cannot read /bin/absent",
    );
    assert_has(&sandbox.refusal("bolt-web-cli run -- ./plain"), "./plain is not executable");
    assert_has(&sandbox.refusal("bolt-web-cli run -- no-such-program"), "no-such-program is not on the PATH");
    assert_eq!(sandbox.attempt("bolt-web-cli run").status.code(), Some(2));
}

/// `lingerer` calls `work` once, leaves a process behind, and that calls it 999 times more when told to.
#[test]
fn a_process_that_is_left_behind_makes_lower_bounds_and_runs_on() {
    for (how, mode) in [("daemon", "edges"), ("fork", "trace"), ("secretive", "calls"), ("later", "edges")] {
        let sandbox = sandbox!();
        sandbox.run(&format!(
            r#"gcc -O2 {FIXTURES}/lingerer.c -o prog; mkdir tmp; mkfifo go done; echo resource > beside
               TMPDIR=$PWD/tmp bolt-web-cli run --mode {mode} --format json -o report.json --profile kept -- ./prog {how} \
                   > notes 2>&1
               echo > go; cat done > result"#
        ));
        assert_eq!(sandbox.read("result"), b"resource\n", "{how}");
        for report in ["cat report.json", "bolt-web-cli report prog kept --format json"].map(|it| sandbox.json(it)) {
            assert_eq!((calls(&report, "work"), &function(&report, "work")["calls_at_least"]), (None, &1.into()));
            assert_eq!(report["warnings"].as_array().unwrap().len(), 1, "{how}");
            assert_has(&report["warnings"].to_string(), "left processes running");
        }
        let advised = sandbox.run(r"sed -n 's/.*run `\(.*\)`/\1/p' notes");
        let report = sandbox.json(&format!("{} kept --format json", advised.trim()));
        assert_eq!((calls(&report, "work"), &report["warnings"]), (Some(1000), &serde_json::json!([])), "{how}");
    }
}

#[test]
fn the_program_sees_no_descriptor_of_ours_and_adopts_no_orphan() {
    let script =
        "ls /proc/$$/fd; orphan=$(sleep 600 > /dev/null & echo $!); grep PPid /proc/$orphan/status; kill $orphan";
    let sandbox = sandbox!();
    let [plain, ours] =
        ["", "bolt-web-cli run --"].map(|run| sandbox.run(&format!("TMPDIR=$PWD {run} dash -c '{script}'")));
    assert_eq!(ours, plain);
}

#[test]
fn the_profile_and_the_report_cannot_be_one_file() {
    let sandbox = sandbox!();
    sandbox.run("mkdir folder; ln -s folder alias; ln -s new dangling; echo old > old; ln old hard; ln -s old soft");
    let pairs = [["new", "new"], ["new", "./folder/../new"], ["folder/new", "alias/new"], ["new", "dangling"]];
    let existing = [["old", "old"], ["old", "hard"], ["soft", "old"], ["/dev/stdout", "/dev/fd/1"]];
    for [one, other] in pairs.into_iter().chain(existing).flat_map(|[one, other]| [[one, other], [other, one]]) {
        let complaint = sandbox.refusal(&format!("bolt-web-cli run --profile {one} -o {other} -- touch ran"));
        assert_has(&complaint, "are one file");
    }
    assert_eq!(sandbox.run("cat old; ls . folder | grep -c 'new\\|ran' || :"), "old\n0\n");
    assert_has(&sandbox.refusal("bolt-web-cli run --profile kept -o late -- ln -s kept late"), "are one file");
    sandbox.run("bolt-web-cli report /bin/ln kept; bolt-web-cli run --profile /dev/null -o /dev/null -- true");
}
