//! Writing an output loses nothing that was there, and leaves nothing else.

use std::os::unix::process::ExitStatusExt;

use bolt_web_tests::sandbox;

use crate::{FIXTURES, assert_has, profiled};

const ORCHARD: &str = "gcc -O2 $F/orchard.c -o prog";

#[test]
fn a_report_to_stdout_joins_the_programs_output_in_a_log() {
    let log = sandbox!().run(
        "echo EARLIER > log
         { bolt-web-cli run --module echo --top 1 -o /dev/stdout -- echo PROGRAM; echo LATER; } >> log; cat log",
    );
    assert!(log.starts_with("EARLIER\nPROGRAM\nRuns") && log.ends_with("\nLATER\n"), "{log}");
}

#[test]
fn every_name_of_a_descriptor_is_written_through_it() {
    let sandbox = profiled(ORCHARD);
    let report =
        sandbox.run("ln -s /dev/stdout link; ln -s link twice; ln -s /dev/fd fds; bolt-web-cli report prog profiles");
    for (name, descriptor) in [
        ("/dev/stdout", 1),
        ("/dev/stderr", 2),
        ("/dev/fd/5", 5),
        ("/proc/self/fd/5", 5),
        ("/proc/thread-self/fd/1", 1),
        ("twice", 1),
        ("fds/5", 5),
    ] {
        // Without O_APPEND, only the shell's own descriptor knows where the next bytes go.
        let script = format!(
            "echo before >&{descriptor}; bolt-web-cli report prog profiles -o {name}; echo after >&{descriptor}"
        );
        assert_eq!(
            sandbox.run(&format!("{{ {script}; }} {descriptor}> log; cat log")),
            format!("before\n{report}after\n")
        );
    }
    let shells =
        sandbox.run("echo before > log; exec 5>> log; bolt-web-cli report prog profiles -o /proc/$$/fd/5; cat log");
    assert_eq!(shells, format!("before\n{report}"));
    assert_has(&sandbox.refusal("bolt-web-cli report prog profiles -o /dev/fd/3 3>&-"), "cannot write /dev/fd/3");
    assert_has(&sandbox.refusal("bolt-web-cli report prog profiles -o /dev/stdout >> prog"), "would replace the input");
}

#[test]
fn every_command_puts_only_its_file_on_stdout() {
    let sandbox = profiled(ORCHARD);
    sandbox.write("edits.json", r#"[{"op": "add-import", "symbol": "puts"}]"#);
    for command in ["instrument prog", "optimize prog profiles", "patch prog edits.json", "merge profiles"] {
        sandbox.run(&format!(
            "bolt-web-cli {command} -o file
             {{ echo before; bolt-web-cli {command} -o /dev/stdout; echo after; }} > log
             {{ echo before; cat file; echo after; }} | cmp - log
             bolt-web-cli {command} -o /dev/stdout | cmp - file"
        ));
    }
    sandbox.run("bolt-web-cli instrument prog -o /dev/stdout > redirected; ./redirected");
}

#[test]
fn a_signal_during_a_write_leaves_the_old_file_and_nothing_else() {
    let sandbox = sandbox!();
    sandbox.run(&format!("gcc -shared -fPIC {FIXTURES}/interrupt.c -o interrupt.so; mkdir out; echo old > out/file"));
    let unnamed = [1, 2, 15, 9].map(|signal| (signal, ""));
    for (signal, setting) in unnamed.into_iter().chain([1, 2, 15].map(|signal| (signal, "NO_TMPFILE=1"))) {
        // `run` fills its own folder first, and then writes the report, in many pieces.
        for within in &["/runs/", "/out/"][usize::from(signal == 9)..] {
            let output = sandbox.attempt(&format!(
                "export {setting} XDG_CACHE_HOME=$PWD SIGNAL={signal} WITHIN={within} LD_PRELOAD=$PWD/interrupt.so
                 exec bolt-web-cli run --module true --format json -o out/file -- true"
            ));
            let left = sandbox.run("ls -A bolt-web/run/runs; ls -A out; head -c 9 out/file");
            assert_eq!((output.status.signal(), left.as_str()), (Some(signal), "file\nold\n"), "{setting} {within}");
        }
    }
}
