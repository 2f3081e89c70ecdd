//! Folders and archives of several modules, with tar, unzip, dpkg and pip as judges.

mod archives;
mod folders;
mod packages;
mod period;
mod recipes;
mod report;

use bolt_web_tests::{Sandbox, sandbox};
use serde_json::Value;

/// The paths of the modules that run.
const MODULES: [&str; 3] = ["bin/server", "lib/libsteps.so.1.0", "lib/plugin.so"];

/// A sandbox with the folder `app`: a service with a library and a plug-in, a program that is never run, and an ELF file
/// that cannot be rewritten.
fn with_app() -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(
        r#"F=$TESTS/suites/trees/fixtures
        mkdir -p app/bin app/lib app/share/empty
        gcc -O2 -g -shared -fPIC $F/steps.c -Wl,-soname,libsteps.so.1 -o app/lib/libsteps.so.1.0
        ln -s libsteps.so.1.0 app/lib/libsteps.so.1
        gcc -O2 -g -shared -fPIC $F/plugin.c -o app/lib/plugin.so
        gcc -O2 -g $F/server.c app/lib/libsteps.so.1 '-Wl,-rpath,$ORIGIN/../lib' -o app/bin/server
        cp /bin/true app/bin/idle
        cp /usr/lib/x86_64-linux-gnu/crt1.o app/lib
        echo text > app/share/notes"#,
    );
    sandbox
}

/// As [`with_app`], with the copy `counting`, which has answered 50 requests.
fn with_profiles(options: &str) -> Sandbox {
    let sandbox = with_app();
    sandbox.run(&format!("bolt-web-cli instrument app -o counting {options}"));
    answers(&sandbox, "counting");
    sandbox
}

#[track_caller]
fn answers(sandbox: &Sandbox, folder: &str) -> String {
    let answers = sandbox.run(&format!("seq 980 1029 | {folder}/bin/server"));
    assert_eq!(answers.lines().count(), 50);
    answers
}

/// The paths at which two folders' files differ.
fn differences(sandbox: &Sandbox, one: &str, other: &str) -> Vec<String> {
    let listing = sandbox.run(&format!("LC_ALL=C diff -rq --no-dereference {one} {other} || true"));
    let path = |line: &str| match line.strip_prefix(&format!("Files {one}/")) {
        Some(rest) => rest.split(" and ").next().unwrap().to_owned(),
        None => line.to_owned(),
    };
    listing.lines().map(path).collect()
}

/// The value of `key` in each object of a list, in alphabetical order.
fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    let mut values = Vec::from_iter(list.as_array().unwrap().iter().map(|it| it[key].as_str().unwrap()));
    values.sort_unstable();
    values
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
