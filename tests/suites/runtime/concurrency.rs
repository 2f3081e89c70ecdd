use bolt_web_tests::{Cpu, Sandbox, calls};

use crate::support::*;

/// Runs the program one way, and checks the counts of both modules. Returns how many slabs each profile has.
#[track_caller]
fn count_both(sandbox: &Sandbox, script: &str) -> [u64; 2] {
    let total = run_quietly(sandbox, &format!("rm -rf profiles\n{script}"));
    assert_eq!(hits(sandbox), Some(total), "{script}");
    assert_eq!(calls(&sandbox.report("old/libhit.so"), "library_hit"), Some(total), "{script}");
    ["stress", "libhit.so"].map(|module| profile(sandbox, module).0.tally.slabs)
}

#[track_caller]
fn assert_slabs(slabs: [u64; 2], range: std::ops::RangeInclusive<u64>) {
    assert!(slabs.iter().all(|count| range.contains(count)), "{slabs:?} is not in {range:?}");
}

#[test]
fn thousands_of_short_threads_reuse_a_few_slabs() {
    let sandbox = stress_with_library();
    assert_slabs(count_both(&sandbox, "./stress short_threads"), 3..=12);
    assert_slabs(count_both(&sandbox, "./stress fresh_stacks"), 3..=12);
}

#[test]
fn forty_threads_have_their_own_slabs() {
    assert_slabs(count_both(&stress_with_library(), "./stress many_threads"), 41..=128);
}

#[test]
fn threads_with_one_hash_have_their_own_slabs() {
    assert_slabs(count_both(&stress_with_library(), "./stress one_hash"), 7..=16);
}

#[test]
fn concurrent_forks_reuse_a_few_slabs() {
    let sandbox = stress_with_library();
    assert_slabs(count_both(&sandbox, "./stress forks"), 4..=16);
    assert_slabs(count_both(&sandbox, "./stress raw_forks"), 4..=16);
    assert_eq!(sandbox.report("old/stress")["runs"], 1);
}

#[test]
fn signal_storms_and_migrating_coroutines_lose_nothing() {
    let sandbox = stress_with_library();
    count_both(&sandbox, "./stress signals");
    count_both(&sandbox, "./stress migrating_coroutine");
}

#[test]
fn probes_turn_atomic_when_a_slab_cannot_be_claimed() {
    let sandbox = stress_with_library();
    assert_eq!(count_both(&sandbox, "./stress too_many_threads")[0], 128);
    assert_slabs(count_both(&sandbox, "./stress many_processes"), 128..=128);
    // qemu-user pretends to wipe pages on a fork.
    assert_slabs(count_both(&sandbox, "qemu-x86_64 ./stress raw_forks"), 1..=1);
}

#[test]
fn counts_are_unknown_when_probes_cannot_turn_atomic() {
    let sandbox = stress("gcc", "");
    denier(&sandbox);
    let (_, stderr) = run(&sandbox, "./deny 10 1 2 4 -- ./stress too_many_threads");
    assert!(stderr.starts_with("bolt-web: cannot count exactly") && stderr.lines().count() == 1, "{stderr}");
    assert_eq!(hits(&sandbox), None);
}

#[test]
fn concurrent_runs_share_out_the_slabs() {
    let sandbox = stress_with_library();
    let script = "for round in 1 2 3; do for way in forks threads; do ./stress $way & done; wait; done";
    assert_slabs(count_both(&sandbox, script), 4..=24);
    // In its own namespace each has pid 1, and cannot see that the other is alive.
    count_both(&sandbox, "for run in 1 2 3; do unshare --map-root-user --pid --fork ./stress threads & done; wait");
}

#[test]
fn a_reloaded_library_gives_its_slabs_back() {
    let sandbox = stress_with_library();
    let total = run_quietly(&sandbox, &format!("gcc {COMPILE} {PROGRAMS}/reload.c -o reload; ./reload"));
    let report = sandbox.report("old/libhit.so");
    assert_eq!(calls(&report, "library_hit"), Some(total));
    assert_eq!((&report["runs"], &report["finished"]), (&200.into(), &200.into()));
    assert!((3..=12).contains(&profile(&sandbox, "libhit.so").0.tally.slabs));
}

#[test]
fn plugins_can_be_closed_out_of_order_for_ever() {
    let sandbox = bolt_web_tests::sandbox!();
    sandbox.write(
        "host.c",
        r#"#include <dlfcn.h>
        int main(void) {
            for (int round = 0; round < 200; round++) {
                void *first = dlopen("./first.so", RTLD_NOW), *second = dlopen("./second.so", RTLD_NOW);
                if (!first || !second || dlclose(first) || dlclose(second)) return 1;
            }
        }"#,
    );
    sandbox.run(&format!(
        "gcc {COMPILE} -DLIBRARY -shared -fPIC -Wl,--no-as-needed {PROGRAMS}/stress.c -o plugin.so
        bolt-web-cli instrument plugin.so -o first.so
        cp first.so second.so
        gcc host.c -o host
        ./host"
    ));
}

#[test]
fn every_kind_of_executable_counts_exactly() {
    for compiler in ["gcc -no-pie", "gcc -static", "gcc -static-pie", "musl-gcc", "musl-gcc -static"] {
        let sandbox = stress(compiler, "");
        let total = run_quietly(&sandbox, "./stress threads & ./stress signals & ./stress raw_forks; wait");
        assert_eq!(hits(&sandbox), Some(total), "{compiler}");
    }
}

#[test]
fn atomic_counters_can_be_asked_for() {
    let sandbox = stress("gcc", "--counters atomic");
    let total = run_quietly(&sandbox, "./stress threads");
    assert_eq!((hits(&sandbox), profile(&sandbox, "stress").0.tally.slabs), (Some(total), 1));
}

#[test]
fn a_program_that_may_break_the_assumptions_gets_atomic_counters() {
    let sandbox = bolt_web_tests::sandbox!();
    for (body, is_atomic) in [
        ("puts(\"\")", false),
        ("asm(\"mov %gs:0, %rax\")", false),
        ("_Fork()", true),
        ("clone(0, 0, 0, 0)", true),
        ("puts(\"PR_SET_SECCOMP failed\")", true),
        ("prctl(22, 1)", true),
        ("asm(\"mov $56, %eax; syscall\")", true),
    ] {
        let includes = "#define _GNU_SOURCE\n#include <sched.h>\n#include <stdio.h>\n#include <unistd.h>";
        sandbox.write("risky.c", format!("{includes}\nint main(int count) {{ if (count > 1) {body}; return 0; }}"));
        sandbox.run("rm -rf profiles; gcc -O2 -w risky.c -o old; bolt-web-cli instrument old -o new; ./new");
        assert_eq!(profile(&sandbox, "").0.tally.slabs == 1, is_atomic, "{body}");
    }
}

#[test]
fn other_cpus_count_exactly() {
    for cpu in [Cpu::AArch64, Cpu::RiscV64] {
        let sandbox = stress_for(cpu);
        let total = run_quietly(&sandbox, &format!("{0} ./stress threads & {0} ./stress forks; wait", cpu.emulator()));
        assert_eq!(hits(&sandbox), Some(total), "{cpu:?}");
    }
}
