//! Copies are made once, kept private and within a bound, and shared safely.

use bolt_web_tests::{Sandbox, calls, sandbox};

use crate::{PROGRAMS, follow, reason};

const RUN: &str = "XDG_CACHE_HOME=$PWD/cache bolt-web-cli run --module child --format json -o";
const COPIES: &str = "find cache/bolt-web/run/copies -type f -size +8k -printf '%i\\n' | sort";

fn with_child() -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!("gcc -O2 {PROGRAMS}/child.c -o child"));
    sandbox
}

#[test]
fn a_copy_is_reused_for_the_same_content_and_options() {
    let sandbox = with_child();
    let copies_after = |script: &str| sandbox.run(&format!("({script}) > /dev/null; {COPIES}"));
    let first = copies_after(&format!("{RUN} out -- ./child"));
    assert_eq!(first.lines().count(), 1);
    assert_eq!(copies_after(&format!("mkdir moved; cp child moved; {RUN} out -- moved/child")), first);
    assert_eq!(copies_after(&format!("{RUN} out --mode calls -- ./child")).lines().count(), 2);
    assert_eq!(sandbox.run("stat -c %a cache/bolt-web/run; ls -A cache/bolt-web/run/runs"), "700\n");
}

#[test]
fn a_change_is_seen_though_it_keeps_the_size_and_the_time() {
    let printed = with_child().run(&format!(
        "sleep 3; {RUN} out -- ./child x; sed 's/%s %d/%s=%d/' child > new; touch -r child new
         cat new > child; touch -r new child; {RUN} out -- ./child x"
    ));
    assert_eq!(printed, "./child 0\n./child=0\n");
}

#[test]
fn concurrent_runs_count_apart_while_they_empty_the_cache() {
    let sandbox = with_child();
    sandbox.run(&format!("for n in 1 2 3 4 5 6; do BOLT_WEB_CACHE_MB=0 {RUN} out$n -- dash -c 'for i in $(seq $0); do ./child; done' $n & done; wait"));
    for n in 1..=6 {
        assert_eq!(calls(&sandbox.json(&format!("cat out{n}")), "work"), Some(n));
    }
    assert_eq!(sandbox.run(COPIES), "");
}

#[test]
fn a_cache_that_others_can_write_is_not_used() {
    let sandbox = with_child();
    let printed = sandbox.run(&format!(
        "mkdir -p tmp cache/bolt-web/run; chmod 777 cache/bolt-web/run; TMPDIR=$PWD/tmp {RUN} out -- ./child 2>&1"
    ));
    assert!(printed.contains("not private"), "{printed}");
    assert_eq!(calls(&sandbox.json("cat out"), "work"), Some(1));
    assert_eq!(sandbox.run("find cache tmp -type f"), "");
}

#[test]
fn a_change_within_one_run_is_seen_too() {
    let sandbox = with_child();
    sandbox.run("sed 's/%s %d/%s=%d/' child > new; chmod +x new; touch -r child new");
    let report = follow(&sandbox, "--module it", "dash -c 'cp -p child it; ./it x; cp -p new it; ./it x'");
    assert_eq!(reason(&report, "it"), "it was overwritten after it ran");
}

#[test]
fn a_file_that_is_touched_or_renamed_is_still_one_module() {
    let script = "cp child it; ./it x; touch it; ./it x; mv it its; ./its x; chmod 700 its";
    let report = follow(&with_child(), "--module 'it*'", &format!("dash -c '{script}'"));
    assert_eq!(calls(&report, "work"), Some(3));
    assert!(report["not_counted"].as_array().is_none_or(Vec::is_empty), "{}", report["not_counted"]);
}
