//! patchelf's edits. readelf says what was stored, and the system's loaders say whether it works.

mod each_edit;
mod machines;
mod together;

use bolt_web_tests::{Cpu, Sandbox, sandbox};

const PROGRAMS: &str = "$TESTS/suites/loader/programs";
const LLD: &str = "-B/usr/lib/llvm-19/bin -fuse-ld=lld";

/// Builds `program`, which prints 42 once it can find `lib/libanswer.so`. With `lib/libother.so` it prints 7.
fn build(cpu: Cpu, flags: &str) -> Sandbox {
    let (sandbox, gcc) = (sandbox!(), cpu.tool("gcc"));
    sandbox.write("versions", "ANSWER_1 { global: *; };");
    sandbox.run(&format!(
        "mkdir lib
        library() {{ {gcc} -shared -fPIC {PROGRAMS}/library.c -Wl,--version-script=versions \"$@\"; }}
        library -o lib/libanswer.so; library -DANSWER=5 -o lib/libother.so
        {gcc} {flags} {PROGRAMS}/main.c -Llib -lanswer -o program"
    ));
    sandbox
}

/// Replaces `file` by its edited copy, in which readelf and `check` must find no new fault. Gives the notes.
#[track_caller]
fn patch(sandbox: &Sandbox, file: &str, options: &str) -> String {
    let notes = sandbox.run(&format!("bolt-web-cli patch {file} {options} -o edited 2>&1"));
    let faults = |file: &str| {
        sandbox.run(&format!(
            "readelf -aW {file} 2>&1 >/dev/null; bolt-web-cli check {file} --json |
            jq -r '.findings[] | select(.severity != \"note\") | .code' | sed /executable-stack/d"
        ))
    };
    assert_eq!(faults("edited"), faults(file), "{file} {options}");
    sandbox.run(&format!("mv edited {file}"));
    notes
}

/// The values of the dynamic table's entries of one kind.
fn tags(sandbox: &Sandbox, file: &str, tag: &str) -> Vec<String> {
    let table = sandbox.run(&format!("readelf -dW {file}"));
    let lines = table.lines().filter(|line| line.contains(&format!("({tag})")));
    lines.map(|line| line.split_once('[').map_or(line, |it| it.1).trim_end_matches(']').into()).collect()
}

/// Longer than any gap in a small file's strings.
fn long_folder() -> String {
    "/no/such/folder".repeat(20)
}
