//! Seccomp filters that allow what the original program does, and kill for anything else.

use bolt_web_tests::{Sandbox, calls, sandbox};

use crate::support::*;

/// `old/program` has its filter from `libguard.so`, which is never instrumented, and `old/own` has its own.
fn built() -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "mkdir old
        gcc {COMPILE} -DLIBRARY -shared -fPIC -Wl,--no-as-needed {PROGRAMS}/stress.c -o old/libhit.so
        gcc {COMPILE} -DGUARD -shared -fPIC {PROGRAMS}/sandboxed.c -o libguard.so
        gcc {COMPILE} -DPARENT {PROGRAMS}/sandboxed.c -o parent
        gcc {COMPILE} {PROGRAMS}/sandboxed.c ./libguard.so -o old/program
        gcc {COMPILE} -DOWN_FILTER {PROGRAMS}/sandboxed.c -o old/own"
    ));
    sandbox
}

/// Runs each command twice, so that the profiles are made and then added to.
fn assert_exact(program: &str, commands: &[&str]) {
    let sandbox = built();
    let script = |command: &str| format!("rm -rf profiles; mkdir profiles; {command}; {command}");
    sandbox.run(&format!("cp old/{program} old/libhit.so ."));
    let totals = Vec::from_iter(commands.iter().map(|command| run_quietly(&sandbox, &script(command))));
    for options in ["", "--counters atomic", "--mode trace"] {
        sandbox
            .run(&format!("for it in {program} libhit.so; do bolt-web-cli instrument old/$it -o $it {options}; done"));
        println!("{options}");
        for (command, &total) in commands.iter().zip(&totals) {
            assert_eq!(run_quietly(&sandbox, &script(command)), total, "{command} {options}");
            let report = sandbox.report(&format!("old/{program}"));
            assert_eq!((calls(&report, "hit"), &report["finished"]), (Some(total), &2.into()), "{command} {options}");
            assert_eq!(calls(&sandbox.report("old/libhit.so"), "library_hit"), Some(total), "{command} {options}");
        }
    }
}

#[test]
fn a_filter_from_the_program() {
    assert_exact("own", &["./own plain 0", "./own threads 150", "./own forks 3", "./own dlopen 0"]);
}

#[test]
fn a_filter_from_a_library() {
    let commands = ["./program plain 0", "./program threads 150", "./program forks 3", "./program dlopen 0"];
    assert_exact("program", &commands);
}

#[test]
fn a_filter_from_a_librarys_constructor() {
    let sandbox = built();
    sandbox.run(&format!("gcc {COMPILE} -no-pie {PROGRAMS}/sandboxed.c ./libguard.so -o old/fixed"));
    for program in ["program", "fixed"] {
        for options in ["", "--counters atomic", "--mode trace"] {
            sandbox.run(&format!("rm -rf profiles; bolt-web-cli instrument old/{program} -o it {options}"));
            assert_eq!(run_quietly(&sandbox, "./it early 0"), 1);
            assert_eq!(calls(&sandbox.report(&format!("old/{program}")), "hit"), Some(1), "{program} {options}");
        }
    }
}

#[test]
fn a_missing_folder_is_not_made_under_a_filter() {
    let sandbox = built();
    sandbox.run("cp old/libhit.so .; bolt-web-cli instrument old/program -o program");
    let (total, stderr) = run(&sandbox, "BOLT_WEB_PROFILE_DIR=missing ./parent ./program Forks 0");
    assert!(total == 2000 && stderr.contains("missing: no such folder"), "{stderr}");
}

#[test]
fn a_filter_from_the_parent() {
    assert_exact("program", &["./parent ./program Threads 150", "./parent ./program Forks 20"]);
}

/// As systemd's `MemoryDenyWriteExecute` does.
#[test]
fn a_filter_that_forbids_changing_code_leaves_threads_their_slabs() {
    let sandbox = stress("gcc", "");
    denier(&sandbox);
    let total = run_quietly(&sandbox, "setpriv --no-new-privs ./deny 10 1 2 4 -- ./stress threads");
    assert_eq!(hits(&sandbox), Some(total));
}
