//! libc gives each thread a slab, and stays exact whatever threads a program makes through it.

use bolt_web_tests::{calls, sandbox};

use crate::{PROGRAMS, follow};

#[test]
fn it_has_a_slab_for_each_thread() {
    let summary = sandbox!().json("bolt-web-cli instrument /lib/x86_64-linux-gnu/libc.so.6 -o libc.so.6 --json");
    assert_eq!(summary["counters"], "per thread");
}

#[test]
fn it_is_exact_with_every_kind_of_thread() {
    let sandbox = sandbox!();
    sandbox.run(&format!("gcc -w -O1 -fno-builtin -fno-stack-protector -Wl,-z,now {PROGRAMS}/threads.c -o threads"));
    for kind in ["pthread", "fork", "raw-fork", "filtered-fork", "same-pointer", "strange-pointer", "changed-pointer"] {
        let report = follow(&sandbox, "--function a64l", &format!("./threads {kind}"));
        assert_eq!(calls(&report, "a64l"), Some(2_000_000), "{kind}");
    }
}
