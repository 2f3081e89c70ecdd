//! What the runtime does not take from the rest of the process: thread-local storage, mappings and `%gs`.

use bolt_web_tests::{calls, sandbox};

use crate::support::*;

#[test]
fn hundreds_of_threads_call_into_hundreds_of_libraries() {
    let sandbox = sandbox!();
    let printed = sandbox.run(&format!(
        "gcc {COMPILE} -DLIBRARY -shared -fPIC -Wl,--no-as-needed {PROGRAMS}/many_libraries.c -o old.so
        gcc {COMPILE} {PROGRAMS}/many_libraries.c -o program
        bolt-web-cli instrument old.so -o new.so >&2
        for file in old new; do
            for number in $(seq 150); do cp $file.so lib$number.so; done
            ./program 150 400
        done"
    ));
    let [plain, 0, counted, 0] = Vec::from_iter(printed.lines().map(|it| it.parse::<u64>().unwrap()))[..] else {
        panic!("{printed}")
    };
    // Code that has become atomic may be a mapping of its own.
    assert!(counted <= plain + 2 * 150, "{printed}");
    assert_eq!(calls(&sandbox.report("old.so"), "hit"), Some(150 * 400));
    assert_eq!(sandbox.run("readelf -lW old.so | grep TLS"), sandbox.run("readelf -lW new.so | grep TLS"));
}

#[test]
fn a_library_may_set_gs() {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "gcc {COMPILE} -DLIBRARY -shared -fPIC {PROGRAMS}/sets_gs.c -o libgs.so
        gcc {COMPILE} {PROGRAMS}/sets_gs.c ./libgs.so -o old
        bolt-web-cli instrument old -o new"
    ));
    let total = run_quietly(&sandbox, "./new; ./new in-a-thread");
    assert_eq!(calls(&sandbox.report("old"), "hit"), Some(total));
}
