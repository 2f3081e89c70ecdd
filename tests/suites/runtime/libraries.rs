//! The short cuts that a library's probes take.

use bolt_web_tests::{calls, sandbox};

use crate::support::*;

#[test]
fn a_call_to_an_own_export_still_reaches_whatever_stands_in_for_it() {
    for flags in ["-Wl,-z,lazy", "-Wl,-z,now -fcf-protection -Wl,-z,ibtplt", "-fuse-ld=mold"] {
        let sandbox = sandbox!();
        sandbox.run(&format!(
            "mkdir old
            gcc -O2 -shared -fPIC {flags} -Wl,--no-as-needed,-soname,libown.so {PROGRAMS}/own_calls.c -o old/libown.so
            gcc -O2 -shared -fPIC -DSTAND_IN {PROGRAMS}/own_calls.c -o stand_in.so
            gcc -O2 -DPROGRAM {PROGRAMS}/own_calls.c -o program -Lold -lown -Wl,-rpath,'$ORIGIN'"
        ));
        for options in ["", "--mode calls", "--counters atomic"] {
            sandbox.run(&format!("bolt-web-cli instrument old/libown.so -o libown.so {options}"));
            for (preload, total, own_calls) in [("", 300, 200), ("./stand_in.so", 200_100, 0)] {
                assert_eq!(run_quietly(&sandbox, &format!("rm -rf profiles; LD_PRELOAD={preload} ./program")), total);
                assert_eq!(calls(&sandbox.report("old/libown.so"), "step"), Some(own_calls), "{flags} {options}");
            }
        }
    }
}

#[test]
fn a_child_that_a_signal_handler_forks_stops_counting_in_its_parents_slab() {
    let sandbox = sandbox!();
    let rounds = run_quietly(
        &sandbox,
        &format!(
            "gcc {COMPILE} -DLIBRARY -shared -fPIC -Wl,--no-as-needed,-soname,libspin.so {PROGRAMS}/fork_in_loop.c -o old.so
            bolt-web-cli instrument old.so -o libspin.so >/dev/null
            gcc {COMPILE} {PROGRAMS}/fork_in_loop.c -o program -L. -lspin -Wl,-rpath,'$ORIGIN'
            ./program"
        ),
    );
    let report = sandbox.report("old.so");
    let blocks = report["functions"].as_array().unwrap().iter().flat_map(|it| it["blocks"].as_array().unwrap());
    let counted = blocks.filter_map(|block| block["count"].as_u64()).max().unwrap();
    // The signal may come between a round's probe and its store.
    assert!((rounds - 1..=rounds).contains(&counted), "{counted} of {rounds}");
}

/// Atomic probes need no register, so they show what the others should have counted.
#[test]
fn every_block_of_a_stock_library_counts_as_with_atomic_counters() {
    let sandbox = sandbox!();
    sandbox.write(
        "program.cpp",
        r#"#include <iostream>
        #include <sstream>
        #include <thread>
        static void work() {
            for (int round = 0; round < 50; round++) try {
                std::stringstream text;
                text << round * 1.5 << ' ' << std::hex << round << " words";
                double number; std::string rest;
                text >> number >> rest;
                if (round % 2) throw std::invalid_argument("odd");
            } catch (const std::invalid_argument &error) { std::cout << error.what(); }
        }
        int main() { work(); std::thread(work).join(); }"#,
    );
    sandbox.run("g++ -O2 program.cpp -o program; cp -L $(g++ -print-file-name=libstdc++.so.6) old.so");
    let [atomic, own_slabs] = ["--counters atomic", ""].map(|options| {
        let printed = sandbox.run(&format!(
            "rm -rf profiles; bolt-web-cli instrument old.so -o libstdc++.so.6 {options} >&2
            LD_LIBRARY_PATH=. setarch -R ./program"
        ));
        assert_eq!(printed, "odd".repeat(50));
        (profile(&sandbox, "").0.tally.slabs, sandbox.report("old.so"))
    });
    assert!(atomic.0 == 1 && own_slabs.0 >= 3);
    let functions = [&atomic.1, &own_slabs.1].map(|report| report["functions"].as_array().unwrap());
    assert!(functions[0].iter().filter(|function| function["calls"].as_u64() > Some(0)).count() > 100);
    functions[0].iter().zip(functions[1]).for_each(|(expected, found)| assert_eq!(found, expected));
}

/// A probe borrows one of these registers, and loads through it as the call does.
#[test]
fn a_call_through_memory_may_use_any_register() {
    let sandbox = sandbox!();
    let registers = ["rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11"];
    let calls_through = registers.map(|register| format!("lea pointer(%rip), %{register}; call *(%{register})"));
    sandbox.write(
        "library.s",
        format!(
            ".type hit, @function; hit: ret; .size hit, 1; .p2align 4
            .globl work; .type work, @function; work: push %rbx; {}; pop %rbx; ret; .size work, . - work
            .data; pointer: .quad hit; .section .note.GNU-stack, \"\"\n",
            calls_through.join("; ")
        ),
    );
    sandbox.write("program.c", "void work(void); int main(void) { work(); work(); }");
    sandbox.run(
        "gcc -shared library.s -o old.so; bolt-web-cli instrument old.so -o new.so; gcc program.c ./new.so; ./a.out",
    );
    assert_eq!(calls(&sandbox.report("old.so"), "hit"), Some(18));
}

/// Once there has been a second thread, glibc has a flag of 1 in the control block, ahead of the id.
#[test]
fn a_traced_library_tells_threads_apart_in_the_first_process_of_a_container() {
    let sandbox = sandbox!();
    sandbox.write("library.c", "void *work(void *it) { return it; }");
    sandbox.write(
        "program.c",
        r#"#include <dlfcn.h>
        #include <pthread.h>
        static void *idle(void *it) { return it; }
        static void run(void *job) { pthread_t it; pthread_create(&it, 0, job, 0); pthread_join(it, 0); }
        int main(void) {
            run(idle);
            void *work = dlsym(dlopen("./new.so", RTLD_NOW), "work");
            for (int i = 0; i < 5; i++) run(work);
        }"#,
    );
    sandbox.run(
        "gcc -shared -fPIC library.c -Wl,--no-as-needed -o old.so; gcc -pthread program.c
        bolt-web-cli instrument old.so -o new.so --mode trace; unshare --map-root-user --pid --fork ./a.out",
    );
    assert_eq!(profile(&sandbox, "").0.tally.threads, 6);
}

#[test]
fn a_traced_library_that_is_loaded_again_and_again_maps_its_log_once() {
    let sandbox = sandbox!();
    sandbox.write("library.c", "int work(int it) { return it + 1; }");
    sandbox.write(
        "program.c",
        r#"#include <dlfcn.h>
        #include <stdlib.h>
        int main(void) {
            for (int i = 0; i < 50; i++) {
                void *library = dlopen("./new.so", RTLD_NOW);
                ((int (*)(int))dlsym(library, "work"))(i);
                dlclose(library);
            }
            return system("grep -c bwprof /proc/$PPID/maps");
        }"#,
    );
    sandbox.run(
        "gcc -shared -fPIC library.c -o old.so; gcc program.c; bolt-web-cli instrument old.so -o new.so --mode trace",
    );
    assert_eq!(run_quietly(&sandbox, "./a.out"), 1);
    assert_eq!(profile(&sandbox, "").0.tally.chunks, 50);
}
