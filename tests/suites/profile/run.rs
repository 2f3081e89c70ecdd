use std::os::unix::process::ExitStatusExt;

use bolt_web_tests::{calls, sandbox};

use crate::{FIXTURES, assert_has};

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
         bolt-web-cli run --mode calls --format json -o report.json --profile kept.bwprof -- ./prog"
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
fn a_file_that_the_program_makes_beside_itself_is_kept() {
    let printed = sandbox!().run(
        r#"mkdir tmp; cp /bin/dash .
           TMPDIR=$PWD/tmp bolt-web-cli run -- ./dash -c 'echo precious > $(readlink /proc/$$/exe).log' 2> errors
           cat "$(sed -n 's/.*is kept at //p' errors)""#,
    );
    assert_eq!(printed, "precious\n");
}

#[test]
fn what_cannot_be_run_is_explained() {
    let sandbox = sandbox!();
    sandbox.run(r"printf '#!/bin/dash -e\necho ran' > script; chmod +x script; cp /bin/true plain; chmod -x plain");
    assert_has(
        &sandbox.refusal("bolt-web-cli run -- ./script"),
        "is a script: profile its interpreter, with `run -- /bin/dash -e ./script`",
    );
    assert_has(&sandbox.refusal("bolt-web-cli run -- ./plain"), "./plain is not executable");
    assert_has(&sandbox.refusal("bolt-web-cli run -- no-such-program"), "no-such-program is not on the PATH");
    assert_eq!(sandbox.attempt("bolt-web-cli run").status.code(), Some(2));
}
