//! `deny` takes the numbers of x86-64's system calls, and of errors.

use std::fs;

use bolt_web_format::file::{HEADER_SIZE, TALLY_OFFSET};
use bolt_web_tests::{Cpu, Sandbox, calls};

use crate::support::*;

/// What the program counts when it is given no way to run.
const PLAIN_RUN: u64 = 100;

/// The program must succeed, with one line from the runtime that names the cause.
#[track_caller]
fn run_with_complaint(sandbox: &Sandbox, script: &str, cause: &str) -> u64 {
    let (total, stderr) = run(sandbox, script);
    assert!(stderr.starts_with("bolt-web: ") && stderr.contains(cause) && stderr.lines().count() == 1, "{stderr}");
    total
}

#[test]
fn sixty_four_processes_start_at_once() {
    let sandbox = stress("gcc", "");
    let script = "mkfifo gate; for i in $(seq 64); do (: <gate; exec ./stress) & done; sleep 0.3; exec 3>gate; wait";
    assert_eq!(run_quietly(&sandbox, script), 64 * PLAIN_RUN);
    let tally = profile(&sandbox, "").0.tally;
    assert_eq!((hits(&sandbox), tally.runs, tally.finished), (Some(64 * PLAIN_RUN), 64, 64));
}

#[test]
fn the_profile_does_not_grow_with_runs() {
    let sandbox = stress("gcc", "");
    run_quietly(&sandbox, "./stress");
    let size = profile(&sandbox, "").1.len();
    run_quietly(&sandbox, "for i in $(seq 20); do ./stress; done");
    assert_eq!((hits(&sandbox), profile(&sandbox, "").1.len()), (Some(21 * PLAIN_RUN), size));
}

#[test]
fn the_folder_is_made_or_else_is_the_first_working_one() {
    let sandbox = stress("gcc", "");
    run_quietly(&sandbox, "BOLT_WEB_PROFILE_DIR=a/b/c/ ./stress; mkdir d; cd d; env -i ../stress");
    for folder in ["a/b/c", "d"] {
        let report = sandbox.json(&format!("bolt-web-cli report old/stress {folder} --format json"));
        assert_eq!(calls(&report, "hit"), Some(PLAIN_RUN));
    }
}

#[test]
fn a_folder_that_takes_no_profile_costs_one_line() {
    let sandbox = stress("gcc", "");
    launcher(&sandbox, "deny");
    let long_name = "x/".repeat(3000);
    for (prefix, cause) in [
        ("./deny 285 28 --", "no space left on device"),
        ("./deny 18 28 --", "no space left on device"),
        ("./deny 257 30 2 0x40 --", "read-only file system"),
        ("./deny 257 13 2 2 --", "permission denied"),
        ("BOLT_WEB_PROFILE_DIR=stress/below", "no such folder"),
        (&format!("BOLT_WEB_PROFILE_DIR={long_name}"), "errno 36"),
        ("ulimit -f 1;", "file size limit"),
    ] {
        assert_eq!(run_with_complaint(&sandbox, &format!("{prefix} ./stress threads"), cause), 1_200_100);
        assert!(profiles(&sandbox, "").is_empty(), "{prefix}");
    }
    let script = "mkdir gone; cd gone; rmdir ../gone; env -i $OLDPWD/stress";
    assert_eq!(run_with_complaint(&sandbox, script, "no such folder"), PLAIN_RUN);
}

#[test]
fn a_complaint_to_a_broken_pipe_raises_no_signal() {
    let sandbox = stress("gcc", "");
    let script = "mkfifo pipe; exec 4<>pipe 5>pipe 4<&-; BOLT_WEB_PROFILE_DIR=stress/below ./stress 2>&5";
    assert_eq!(run_quietly(&sandbox, script), PLAIN_RUN);
}

#[test]
fn a_disk_that_fills_later_costs_no_count() {
    let sandbox = stress("gcc", "");
    let first = run_quietly(&sandbox, "./stress");
    let blocks = profile(&sandbox, "").1.len() / 512;
    let second = run_quietly(&sandbox, &format!("ulimit -f {blocks}; ./stress threads"));
    assert_eq!(hits(&sandbox), Some(first + second));
}

#[test]
fn a_folder_that_vanishes_meanwhile_costs_no_count() {
    let sandbox = stress("gcc", "");
    let total = run_quietly(&sandbox, "./stress vanished_folder; mv moved profiles");
    assert_eq!(hits(&sandbox), Some(total));
}

#[test]
fn a_file_system_may_lack_fallocate_or_a_careful_rename() {
    let sandbox = stress("gcc", "");
    launcher(&sandbox, "deny");
    let script = "for i in 1 2 3; do ./deny 285 95 -- ./deny 316 22 -- ./stress threads & done; wait";
    assert_eq!(Some(run_quietly(&sandbox, script)), hits(&sandbox));
    assert!(profile(&sandbox, "").0.tally.slabs > 2);
}

#[test]
fn with_no_descriptor_at_the_start_the_profile_is_written_at_exit() {
    let sandbox = bolt_web_tests::sandbox!();
    sandbox.write(
        "late.c",
        "#include \"case.h\"
        #include <sys/wait.h>
        #include <unistd.h>
        COUNTED int hit(int x) { return x + 1; }
        int main(void) {
            int done = hit(0), child = fork();
            while (done < 50) done = hit(done);
            close(0);
            if (child) wait(NULL), puts(\"99\");
        }",
    );
    sandbox.run(&format!("gcc {COMPILE} -static late.c -o old; bolt-web-cli instrument old -o new"));
    run_with_complaint(&sandbox, "ulimit -n 3; exec ./new", "too many open files");
    let report = sandbox.report("old");
    assert_eq!((calls(&report, "hit"), &report["runs"], &report["finished"]), (Some(99), &1.into(), &1.into()));
}

#[test]
fn a_damaged_profile_is_left_as_it_is() {
    let sandbox = stress("gcc", "");
    run_quietly(&sandbox, "./stress");
    let (path, (_, sound)) = (profiles(&sandbox, "").remove(0), profile(&sandbox, ""));
    let flipped = |offset: usize| {
        let mut bytes = sound.clone();
        bytes[offset] ^= 0x40;
        bytes
    };
    let truncated = |size: usize| sound[..size].to_vec();
    let damages = [
        vec![],
        truncated(100),
        truncated(sound.len() - 1),
        flipped(6),
        flipped(HEADER_SIZE + 9),
        flipped(TALLY_OFFSET + 24),
    ];
    for damaged in damages {
        sandbox.run("rm -r profiles; mkdir profiles");
        fs::write(&path, &damaged).unwrap();
        run_quietly(&sandbox, "./stress; ./stress");
        assert!(fs::read(&path).unwrap() == damaged);
        fs::remove_file(&path).unwrap();
        assert_eq!((hits(&sandbox), profile(&sandbox, "").0.tally.runs), (Some(2 * PLAIN_RUN), 2));
    }
}

#[test]
fn no_link_or_special_file_in_the_profiles_place_is_used() {
    for cpu in Cpu::ALL {
        let (sandbox, emulator) = (stress_for(cpu), cpu.emulator());
        run_quietly(&sandbox, &format!("{emulator} ./stress; cp profiles/* victim"));
        let (path, victim) = (profiles(&sandbox, "").remove(0).display().to_string(), sandbox.read("victim"));
        for make in ["ln -s ../victim", "ln -s ../absent", "mkfifo", "mkdir"] {
            run_quietly(&sandbox, &format!("rm -r profiles/*; {make} {path}; {emulator} ./stress; rm -r {path}"));
            assert_eq!(hits(&sandbox), Some(PLAIN_RUN), "{cpu:?} {make}");
            assert!(sandbox.read("victim") == victim && !sandbox.path("absent").exists(), "{cpu:?} {make}");
        }
    }
}

#[test]
fn a_setuid_program_ignores_the_environment() {
    let sandbox = stress("gcc", "");
    launcher(&sandbox, "as_setuid");
    // The loader removes TMPDIR, which leaves a gap in front of the auxiliary vector.
    run_quietly(&sandbox, "TMPDIR=. ./as_setuid ./stress");
    assert!(!sandbox.path("profiles").exists());
    assert_eq!(sandbox.run("stat -c %a *.bwprof; mkdir profiles; mv *.bwprof profiles"), "600\n");
    assert_eq!(hits(&sandbox), Some(PLAIN_RUN));
}
