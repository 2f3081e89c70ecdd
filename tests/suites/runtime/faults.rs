//! `deny` takes the numbers of x86-64's system calls, and of errors.

use std::collections::BTreeSet;
use std::fs;

use bolt_web_format::file::{HEADER_SIZE, TALLY_OFFSET};
use bolt_web_tests::{Cpu, Sandbox, calls};

use crate::support::*;

/// What the program counts when it is given no way to run.
const PLAIN_RUN: u64 = 100;
const THREADED_RUN: u64 = 1_200_100;

const THE_PROFILE: &str = "profiles/stress.";
/// No path starts with this.
const NOTHING: &str = "/";

/// Runs `work`, which may make, change or remove no file whose path does not start with `allowed`.
#[track_caller]
fn touching_only<T>(sandbox: &Sandbox, allowed: &str, work: impl FnOnce() -> T) -> T {
    let list = || -> BTreeSet<String> {
        let listing =
            sandbox.run(r"find . ! -type d ! -type p ! -type s -printf '%P %i %s %m %T@\n' -exec md5sum --tag {} +");
        let lines = listing.lines().map(|line| line.trim_start_matches("MD5 (./"));
        lines.filter(|line| !line.starts_with(allowed)).map(str::to_owned).collect()
    };
    let (before, result, after) = (list(), work(), list());
    assert_eq!(before.symmetric_difference(&after).collect::<Vec<_>>(), [""; 0]);
    result
}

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
    let start_all = || {
        let script = "mkfifo gate; for i in $(seq 64); do (: <gate; ./stress || echo failed >&2) & done
            sleep 0.3; exec 3>gate; wait; rm gate";
        assert_eq!(touching_only(&sandbox, THE_PROFILE, || run_quietly(&sandbox, script)), 64 * PLAIN_RUN);
    };
    let assert_all_counted = || {
        let tally = profile(&sandbox, "").0.tally;
        assert_eq!((hits(&sandbox), tally.runs, tally.finished), (Some(64 * PLAIN_RUN), 64, 64));
    };
    start_all();
    assert_all_counted();

    // They also agree on the next name.
    let damaged = profiles(&sandbox, "").remove(0);
    fs::write(&damaged, "damaged").unwrap();
    start_all();
    assert_eq!(fs::read(&damaged).unwrap(), b"damaged");
    fs::remove_file(damaged).unwrap();
    assert_all_counted();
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
fn a_folder_that_takes_no_profile_costs_one_line() {
    let sandbox = stress("gcc", "");
    denier(&sandbox);
    let long_name = "x/".repeat(3000);
    for (prefix, cause) in [
        ("./deny 285 28 --", "no space left on device"),
        ("./deny 257 30 2 0x40 --", "read-only file system"),
        ("./deny 257 13 2 2 --", "permission denied"),
        ("BOLT_WEB_PROFILE_DIR=stress/below", "no such folder"),
        (&format!("BOLT_WEB_PROFILE_DIR={long_name}"), "errno 36"),
        ("ulimit -f 1;", "file size limit"),
    ] {
        let run = || run_with_complaint(&sandbox, &format!("{prefix} ./stress threads"), cause);
        assert_eq!(touching_only(&sandbox, NOTHING, run), THREADED_RUN);
    }
    let script = "mkdir gone; cd gone; rmdir ../gone; BOLT_WEB_PROFILE_DIR=. $OLDPWD/stress";
    assert_eq!(touching_only(&sandbox, NOTHING, || run_with_complaint(&sandbox, script, "no such folder")), PLAIN_RUN);
}

#[test]
fn a_run_that_cannot_add_to_the_profile_says_so_and_leaves_it_whole() {
    let sandbox = stress("gcc", "");
    denier(&sandbox);
    run_quietly(&sandbox, "./stress");
    for (errno, call, cause) in [(28, 285, "no space left"), (30, 257, "read-only"), (24, 257, "too many open files")] {
        // The loader opens its libraries for reading only.
        let condition = if call == 257 { "2 2" } else { "" };
        let script = format!("./deny {call} {errno} {condition} -- ./stress threads");
        assert_eq!(touching_only(&sandbox, NOTHING, || run_with_complaint(&sandbox, &script, cause)), THREADED_RUN);
    }
    assert_eq!((hits(&sandbox), profile(&sandbox, "").0.tally.runs), (Some(PLAIN_RUN), 1));
}

#[test]
fn the_profile_may_get_the_number_of_a_closed_standard_descriptor() {
    let sandbox = stress("gcc", "");
    let script = "./stress threads 2>&-; BOLT_WEB_PROFILE_DIR=stress/below ./stress 2>&-";
    assert_eq!(touching_only(&sandbox, THE_PROFILE, || run_quietly(&sandbox, script)), THREADED_RUN + PLAIN_RUN);
    assert_eq!(hits(&sandbox), Some(THREADED_RUN));
}

#[test]
fn other_threads_neither_write_to_the_profile_nor_have_their_files_written_to() {
    let sandbox = bolt_web_tests::sandbox!();
    for (cpu, mode) in Cpu::ALL.map(|cpu| (cpu, "trace")).into_iter().chain([(Cpu::X86_64, "edges")]) {
        let (gcc, emulator) = (cpu.tool("gcc"), cpu.emulator());
        sandbox.run(&format!("rm -rf profiles; {gcc} {COMPILE} {PROGRAMS}/descriptors.c -o old"));
        sandbox.run(&format!("bolt-web-cli instrument old -o new --mode {mode}; echo text >victim"));
        let runs = if emulator.is_empty() { 10 } else { 1 };
        // With more arenas, the emulator's own `malloc` opens a file in /sys as threads start.
        let script = format!(
            "export MALLOC_ARENA_MAX=1
            for i in $(seq {runs}); do {emulator} ./new; {emulator} ./new victim; done"
        );
        let total = touching_only(&sandbox, "profiles/old.", || run_quietly(&sandbox, &script));
        assert_eq!(calls(&sandbox.report("old"), "hit"), Some(total), "{cpu:?} {mode}");
    }
}

#[test]
fn a_disk_that_is_really_full_raises_no_signal() {
    for options in ["", "--counters atomic", "--mode trace"] {
        let sandbox = stress("gcc", options);
        let script = on_small_disk("1m", "fill; ./stress threads");
        let full = || run_with_complaint(&sandbox, &script, "no space left");
        assert_eq!(touching_only(&sandbox, NOTHING, full), THREADED_RUN);

        let total = run_quietly(&sandbox, &on_small_disk("1m", "./stress; fill; ./stress threads"));
        assert_eq!((hits(&sandbox), total), (Some(total), PLAIN_RUN + THREADED_RUN), "{options}");

        let holes = "./stress; truncate -s 0 profiles/*; truncate -s 1M profiles/*; fill; ./stress";
        assert_eq!(run_with_complaint(&sandbox, &on_small_disk("1m", holes), "no space left"), 2 * PLAIN_RUN);
    }
}

#[test]
fn descriptors_that_run_out_later_cost_no_count() {
    let sandbox = stress("gcc", "");
    let total = touching_only(&sandbox, THE_PROFILE, || run_quietly(&sandbox, "./stress no_descriptors"));
    assert_eq!((hits(&sandbox), profiles(&sandbox, "").len()), (Some(total), 1));
    assert_eq!(total, run_quietly(&sandbox, "old/stress no_descriptors"));
}

#[test]
fn a_complaint_to_a_broken_pipe_raises_no_signal() {
    let sandbox = stress("gcc", "");
    let script = "mkfifo pipe; exec 4<>pipe 5>pipe 4<&-; BOLT_WEB_PROFILE_DIR=stress/below ./stress 2>&5";
    assert_eq!(run_quietly(&sandbox, script), PLAIN_RUN);
}

#[test]
fn a_disk_that_fills_later_costs_no_count() {
    for options in ["", "--mode trace"] {
        let sandbox = stress("gcc", options);
        // The runtime has made its plans by the time that the program waits for the gate.
        let script = "mkfifo gate; GATE=gate ./stress many_threads & exec 3>gate; fill; exec 3>&-; wait $!";
        let total = run_quietly(&sandbox, &on_small_disk("8m", script));
        assert_eq!(hits(&sandbox), Some(total), "{options}");
    }
}

#[test]
fn a_limit_on_file_size_costs_no_count() {
    let sandbox = stress("gcc", "");
    let total = run_quietly(&sandbox, "ulimit -f 100; ./stress many_threads");
    assert_eq!(hits(&sandbox), Some(total));
    assert!(profile(&sandbox, "").1.len() <= 100 * 512);
}

#[test]
fn a_folder_that_vanishes_meanwhile_costs_no_count() {
    let sandbox = stress("gcc", "");
    let script = "./stress vanished_folder; test ! -e profiles; mv moved profiles";
    let total = touching_only(&sandbox, THE_PROFILE, || run_quietly(&sandbox, script));
    assert_eq!((hits(&sandbox), total), (Some(total), THREADED_RUN + 10));
}

#[test]
fn a_run_whose_profile_was_removed_stays_out_of_the_next_one() {
    let sandbox = stress("gcc", "");
    let total = touching_only(&sandbox, THE_PROFILE, || run_quietly(&sandbox, "./stress replaced_folder"));
    assert_eq!(total, THREADED_RUN + PLAIN_RUN);
    assert_eq!((hits(&sandbox), profile(&sandbox, "").0.tally.runs), (Some(PLAIN_RUN), 1));
}

#[test]
fn a_file_system_may_lack_fallocate_or_a_careful_rename() {
    let sandbox = stress("gcc", "");
    denier(&sandbox);
    for errno in [95, 38, 4] {
        let script = format!("for i in 1 2 3; do ./deny 285 {errno} -- ./deny 316 22 -- ./stress threads & done; wait");
        assert_eq!(Some(run_quietly(&sandbox, &format!("rm -rf profiles; {script}"))), hits(&sandbox), "{errno}");
        assert!(profile(&sandbox, "").0.tally.slabs > 2);
    }
}

#[test]
fn a_damaged_profile_is_left_as_it_is() {
    let sandbox = stress("gcc", "");
    run_quietly(&sandbox, "./stress");
    let (path, (header, sound)) = (profiles(&sandbox, "").remove(0), profile(&sandbox, ""));
    let flipped = |offset: usize| {
        let mut bytes = sound.clone();
        bytes[offset] ^= 0x40;
        bytes
    };
    let truncated = |size: usize| sound[..size].to_vec();
    let damages = [
        vec![],
        vec![0; sound.len()],
        truncated(100),
        truncated(header.file_size() as usize - 1),
        flipped(6),
        flipped(HEADER_SIZE + 9),
        flipped(TALLY_OFFSET + 25),
    ];
    for damaged in damages {
        sandbox.run("rm -r profiles; mkdir profiles");
        fs::write(&path, &damaged).unwrap();
        let next_name = format!("profiles/{}.1.bwprof", path.file_stem().unwrap().display());
        assert_eq!(touching_only(&sandbox, &next_name, || run_quietly(&sandbox, "./stress; ./stress")), 2 * PLAIN_RUN);
        // A sum without it would be short.
        assert!(sandbox.refusal("bolt-web-cli report old/stress profiles").contains("profiles/stress."));
        fs::remove_file(&path).unwrap();
        assert_eq!((hits(&sandbox), profile(&sandbox, "").0.tally.runs), (Some(2 * PLAIN_RUN), 2));
    }
}

#[test]
fn with_every_name_taken_the_profile_gets_a_random_one() {
    let sandbox = stress("gcc", "");
    run_quietly(&sandbox, "./stress");
    let stem = profiles(&sandbox, "")[0].with_extension("").display().to_string();
    sandbox.run(&format!(": > {stem}.bwprof; for n in $(seq 31); do : > {stem}.$n.bwprof; done"));
    let run = || run_quietly(&sandbox, "./stress threads");
    assert_eq!(touching_only(&sandbox, THE_PROFILE, run), THREADED_RUN);
    assert_eq!(sandbox.run("find profiles -empty -print -delete").lines().count(), 32);
    assert_eq!(hits(&sandbox), Some(THREADED_RUN));
}

#[test]
fn no_link_or_special_file_in_the_profiles_place_is_used() {
    for cpu in Cpu::ALL {
        let (sandbox, emulator) = (stress_for(cpu), cpu.emulator());
        run_quietly(&sandbox, &format!("{emulator} ./stress; cp profiles/* victim"));
        let path = profiles(&sandbox, "").remove(0).display().to_string();
        let socket = r#"perl -MIO::Socket -e 'IO::Socket::UNIX->new(Local => "s") and rename "s", shift or die'"#;
        for make in ["ln -s ../victim", "ln -s ../absent", "mkfifo", "mkdir", socket] {
            let script = format!("rm -r profiles/*; {make} {path}; {emulator} ./stress; rm -r {path}");
            assert_eq!(touching_only(&sandbox, THE_PROFILE, || run_quietly(&sandbox, &script)), PLAIN_RUN);
            assert_eq!(hits(&sandbox), Some(PLAIN_RUN), "{cpu:?} {make}");
        }
    }
}

#[test]
fn a_setuid_program_ignores_the_environment() {
    let sandbox = stress("gcc", "");
    launcher(&sandbox, "as_setuid");
    // The loader removes TMPDIR, which leaves a gap in front of the auxiliary vector.
    let run = || run_quietly(&sandbox, "TMPDIR=. ./as_setuid ./stress");
    assert_eq!(touching_only(&sandbox, "stress.", run), PLAIN_RUN);
    assert!(!sandbox.path("profiles").exists());
    assert_eq!(sandbox.run("stat -c %a *.bwprof; mkdir profiles; mv *.bwprof profiles"), "600\n");
    assert_eq!(hits(&sandbox), Some(PLAIN_RUN));

    // Whoever starts it can link it into a folder of their own, and put another link there.
    sandbox.run("ln -s profiles/*.bwprof .");
    assert_eq!(touching_only(&sandbox, "stress.", run), PLAIN_RUN);
    sandbox.run("mv *.1.bwprof profiles");
    assert_eq!(hits(&sandbox), Some(2 * PLAIN_RUN));
}
