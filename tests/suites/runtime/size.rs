//! How much disk space a profile takes.

use std::os::unix::fs::MetadataExt;

use bolt_web_tests::{Sandbox, calls, sandbox};

use crate::support::*;

/// The length of the only profile, and the space that it takes.
fn sizes(sandbox: &Sandbox) -> (u64, u64) {
    let metadata = profiles(sandbox, "")[0].metadata().unwrap();
    (metadata.len(), 512 * metadata.blocks())
}

#[test]
fn many_threads_in_a_large_library_stay_within_the_bound() {
    let sandbox = sandbox!();
    sandbox.write(
        "hash.c",
        r#"#include <pthread.h>
        #include <stdlib.h>
        unsigned char *SHA256(const void *, size_t, unsigned char *);
        static pthread_barrier_t all_running;
        static void *work(void *unused) {
            unsigned char sum[32];
            SHA256("text", 4, sum);
            pthread_barrier_wait(&all_running);
            return unused;
        }
        int main(int, char **arguments) {
            int count = atoi(arguments[1]);
            pthread_t threads[200];
            pthread_barrier_init(&all_running, NULL, count);
            for (int i = 1; i < count; i++) pthread_create(&threads[i], NULL, work, NULL);
            work(NULL);
            for (int i = 1; i < count; i++) pthread_join(threads[i], NULL);
        }"#,
    );
    sandbox.run(
        "cp /usr/lib/x86_64-linux-gnu/libcrypto.so.3 old.so; gcc hash.c old.so -o hash
        bolt-web-cli instrument old.so -o libcrypto.so.3; LD_LIBRARY_PATH=. ./hash 1",
    );
    let header = profile(&sandbox, "").0;
    assert!(header.tally.slabs == 2 && sizes(&sandbox).1 < header.file_size() + (64 << 10), "{:?}", sizes(&sandbox));

    sandbox.run("LD_LIBRARY_PATH=. ./hash 200; bolt-web-cli merge profiles -o merged");
    assert!(sizes(&sandbox).0 <= 40_000_000, "{:?}", sizes(&sandbox));
    assert!(sandbox.read("merged").len() <= 2_000_000);
    assert_eq!(calls(&sandbox.report("old.so"), "SHA256"), Some(201));
}

#[test]
fn a_short_trace_takes_little_space() {
    let sandbox = stress("gcc", "--mode trace");
    run_quietly(&sandbox, "./stress");
    assert!(sizes(&sandbox).1 < 600 << 10, "{:?}", sizes(&sandbox));
}

#[test]
fn most_of_a_small_disk_is_left_alone() {
    for (options, most) in [("", 256 << 10), ("--mode trace", 320 << 10)] {
        let sandbox = stress("gcc", options);
        let total = run_quietly(&sandbox, &on_small_disk("1m", "./stress many_threads"));
        assert_eq!(hits(&sandbox), Some(total));
        assert!(sizes(&sandbox).0 <= most, "{options}: {:?}", sizes(&sandbox));
    }
}
