//! Where the profile goes.

use bolt_web_tests::{Cpu, Sandbox, calls, sandbox};

use crate::support::*;

#[track_caller]
fn runs_in(sandbox: &Sandbox, module: &str, folder: &str) -> u64 {
    sandbox.json(&format!("bolt-web-cli report old/{module} '{folder}' --format json"))["runs"].as_u64().unwrap()
}

#[test]
fn it_goes_beside_each_module_and_not_in_the_working_folder() {
    let sandbox = stress_with_library();
    sandbox.run(
        "unset BOLT_WEB_PROFILE_DIR; mkdir 'my bin' lib one two; mv stress 'my bin'; mv libhit.so lib
        ln -s 'my bin/stress' link; export LD_LIBRARY_PATH=../lib
        (cd one; ../link); (cd two; PATH='../my bin' BOLT_WEB_PROFILE_DIR= stress); rmdir one two",
    );
    assert_eq!((runs_in(&sandbox, "stress", "my bin"), runs_in(&sandbox, "libhit.so", "lib")), (2, 2));
}

#[test]
fn other_cpus_find_their_folder() {
    for cpu in [Cpu::AArch64, Cpu::RiscV64] {
        let sandbox = stress_for(cpu);
        sandbox.run(&format!("unset BOLT_WEB_PROFILE_DIR; mkdir work; cd work; {} ../stress", cpu.emulator()));
        assert_eq!(runs_in(&sandbox, "stress", "."), 1);
    }
}

#[test]
fn git_sees_no_profile() {
    sandbox!().run(
        "unset BOLT_WEB_PROFILE_DIR; bolt-web-cli instrument /usr/bin/git -o git; git init -q source; mkdir clone
        (cd clone; ../git clone -q ../source . 2>&1); cd source; ../git add -A; test -z \"$(git status --porcelain)\"",
    );
}

#[test]
fn a_named_folder_is_made() {
    let sandbox = stress("gcc", "");
    run_quietly(&sandbox, "BOLT_WEB_PROFILE_DIR=a/b/c/ ./stress");
    assert_eq!(runs_in(&sandbox, "stress", "a/b/c"), 1);
}

/// Runs a script as a root of its own, with `stress` in the read-only folder `bin`, and `temporary` as `/var/tmp`.
fn installed(script: &str) -> String {
    format!(
        "mkdir -p bin temporary home; cp stress bin; unset BOLT_WEB_PROFILE_DIR XDG_STATE_HOME
        unshare --map-root-user --mount sh -ec 'mount --bind -o ro bin bin; mount --bind temporary /var/tmp; {script}'"
    )
}

#[test]
fn a_module_whose_folder_cannot_be_written_uses_one_of_the_users() {
    let sandbox = stress("gcc", "");
    for (variables, folder) in [
        ("HOME=$PWD/home", "home/.local/state/bolt-web"),
        ("HOME=$PWD/home XDG_STATE_HOME=$PWD/state", "state/bolt-web"),
        ("", "temporary/bolt-web-0"),
    ] {
        run_quietly(&sandbox, &installed(&format!("for run in 1 2; do env -i {variables} bin/stress; done")));
        assert_eq!(runs_in(&sandbox, "stress", folder), 2);
        assert_eq!(sandbox.run(&format!("stat -c %a {folder}")), "700\n");
    }
}

#[test]
fn a_folder_that_others_can_write_to_is_not_taken_for_the_users() {
    let sandbox = stress("gcc", "");
    for make in ["mkdir -m 777 /var/tmp/bolt-web-0", "ln -s $PWD/home /var/tmp/bolt-web-0"] {
        let (_, stderr) = run(&sandbox, &installed(&format!("{make}; env -i bin/stress; rm -d /var/tmp/bolt-web-0")));
        assert!(stderr.contains("/var/tmp/bolt-web-0: permission denied"), "{stderr}");
    }
    assert_eq!(sandbox.run("find . -name '*.bwprof'"), "");
}

#[test]
fn without_proc_runs_add_up_in_one_slab() {
    let sandbox = stress("gcc", "");
    let script = "unset BOLT_WEB_PROFILE_DIR; mkdir profiles; cp stress profiles/it; unshare --map-root-user --mount \
        sh -ec 'mount -t tmpfs none /proc; for run in 1 2 3; do profiles/it threads; done'";
    let total = run_quietly(&sandbox, script);
    assert_eq!(
        (calls(&sandbox.report("old/stress"), "hit"), profile(&sandbox, "stress").0.tally.slabs),
        (Some(total), 1)
    );
}
