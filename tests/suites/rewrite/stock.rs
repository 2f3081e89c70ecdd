//! Stripped programs as Debian ships them do their work when instrumented.

use bolt_web_tests::{Cpu, calls, sandbox};

fn assert_works(file: &str, command: &str) {
    let sandbox = sandbox!();
    let name = file.rsplit('/').next().unwrap();
    let script = format!("export PATH=$PWD/bin:$PATH LD_LIBRARY_PATH=$PWD/bin; {command}");
    sandbox.run(&format!("mkdir bin; cp {file} bin; cp /usr/share/common-licenses/GPL-3 text"));
    let expected = sandbox.run(&script);
    let listing = sandbox.json(&format!("bolt-web-cli instrument {file} -o bin/{name} --json"));
    assert_eq!(sandbox.run(&script), expected);
    assert!(listing["skipped_bytes"].as_u64().unwrap() * 50 < listing["moved_bytes"].as_u64().unwrap());
    let report = sandbox.report(file);
    let functions = report["functions"].as_array().unwrap();
    assert!(functions.iter().filter(|function| function["calls"].as_u64() > Some(0)).count() > 20);
}

#[test]
fn bash() {
    assert_works("/usr/bin/bash", r#"bash -c 'f() { (($1 < 2)) && echo 1 || echo $(($1 * $(f $(($1 - 1))))); }; f 9'"#);
}

#[test]
fn busybox_which_has_hardly_any_unwind_tables() {
    assert_works("/bin/busybox", "busybox awk '{ n += NF } END { print n }' text; busybox sha256sum text");
}

#[test]
fn a_library_on_two_threads() {
    assert_works("/usr/lib/x86_64-linux-gnu/liblzma.so.5", "xz -T2 --block-size=8192 -c text | xz -d | cksum");
}

#[test]
fn the_dynamic_loader_as_a_command_and_as_an_interpreter() {
    for cpu in Cpu::ALL {
        let (sandbox, gcc, emulator) = (sandbox!(), cpu.tool("gcc"), cpu.emulator());
        sandbox.write("main.c", r#"int main() { puts("ran"); }"#);
        let printed = sandbox.run(&format!(
            "{gcc} -w main.c -o plain; {gcc} -w main.c -Wl,--dynamic-linker=./ld.so -o interpreted
             cp $(dirname $({gcc} -print-file-name=libc.so.6))/ld-linux-*.so.? loader
             bolt-web-cli instrument loader -o ld.so >&2
             {emulator} ./ld.so ./plain; {emulator} ./interpreted"
        ));
        assert_eq!(printed, "ran\nran\n");
        let report = sandbox.report("loader");
        // It runs once for each thread.
        assert_eq!(calls(&report, "_dl_allocate_tls_init"), Some(2), "{cpu:?}");
    }
}
