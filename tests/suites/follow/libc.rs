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

/// Such a library does not show which libc it is for. Many of Python's extensions are like that.
#[test]
fn a_library_that_needs_no_libc_has_slabs_too() {
    let sandbox = sandbox!();
    sandbox.run(
        "echo 'int twice(int n) { return 2 * n; }' | gcc -O1 -shared -fPIC -Wl,--as-needed -x c - -o libbare.so
         echo 'int twice(int); int main() { return twice(twice(0)); }' | gcc -x c - -x none $PWD/libbare.so -o user",
    );
    assert_eq!(sandbox.json("bolt-web-cli instrument libbare.so -o alone.so --json")["counters"], "atomic");
    let run =
        "XDG_CACHE_HOME=$PWD/own-cache bolt-web-cli run --module libbare.so --format json -o /dev/stdout -- ./user";
    assert_eq!(calls(&sandbox.json(run), "twice"), Some(2));
    let code = sandbox.run("objdump -d -j .bolt.text $(grep -l twice own-cache/bolt-web/run/copies/*)");
    assert!(code.contains("ds incq") && !code.contains("lock incq"), "{code}");
}
