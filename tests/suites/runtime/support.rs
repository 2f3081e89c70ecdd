use std::fs;
use std::path::PathBuf;

use bolt_web_format::file::Header;
use bolt_web_tests::{Cpu, Sandbox, calls, sandbox};

pub const COMPILE: &str = "-O2 -pthread -I$TESTS/cases";
pub const PROGRAMS: &str = "$TESTS/suites/runtime/programs";

/// Builds the stress program as `old/stress`, and instruments it as `stress`.
pub fn stress(compiler: &str, options: &str) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "mkdir old
        {compiler} {COMPILE} {PROGRAMS}/stress.c -o old/stress
        bolt-web-cli instrument old/stress -o stress {options}"
    ));
    sandbox
}

pub fn stress_for(cpu: Cpu) -> Sandbox {
    stress(&cpu.tool("gcc"), "")
}

/// The same, with an instrumented `libhit.so` that it calls.
pub fn stress_with_library() -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "mkdir old
        gcc {COMPILE} -DLIBRARY -shared -fPIC -Wl,--no-as-needed,-soname,libhit.so {PROGRAMS}/stress.c -o old/libhit.so
        gcc {COMPILE} -DUSES_LIBRARY {PROGRAMS}/stress.c -o old/stress -Lold -lhit -Wl,-rpath,'$ORIGIN'
        for module in stress libhit.so; do bolt-web-cli instrument old/$module -o $module; done"
    ));
    sandbox
}

/// Builds one of the programs that run another.
pub fn launcher(sandbox: &Sandbox, name: &str) {
    sandbox.run(&format!("gcc {PROGRAMS}/{name}.c -o {name}"));
}

/// Makes `./deny`, which runs that program as the root of a user namespace.
pub fn denier(sandbox: &Sandbox) {
    sandbox.write("deny", "#!/bin/sh\nexec unshare --map-root-user \"$0.bin\" \"$@\"");
    sandbox.run(&format!("gcc {PROGRAMS}/deny.c -o deny.bin; chmod +x deny"));
}

/// Runs a script that must succeed and say nothing on stderr. Returns the sum of the numbers it prints.
#[track_caller]
pub fn run_quietly(sandbox: &Sandbox, script: &str) -> u64 {
    let (total, stderr) = run(sandbox, script);
    assert_eq!(stderr, "", "{script}");
    total
}

#[track_caller]
pub fn run(sandbox: &Sandbox, script: &str) -> (u64, String) {
    let output = sandbox.attempt(script);
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{script}\n{}\n{stdout}{stderr}", output.status);
    (stdout.lines().map(|line| line.parse::<u64>().unwrap()).sum(), stderr)
}

#[track_caller]
pub fn hits(sandbox: &Sandbox) -> Option<u64> {
    calls(&sandbox.report("old/stress"), "hit")
}

/// The files in the profile folder whose names start with `module`, in order of name.
pub fn profiles(sandbox: &Sandbox, module: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(sandbox.path("profiles")).into_iter().flatten().map(Result::unwrap);
    let mut paths: Vec<PathBuf> = entries
        .filter(|entry| entry.file_name().to_str().unwrap().starts_with(module))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

/// The module's only profile.
#[track_caller]
pub fn profile(sandbox: &Sandbox, module: &str) -> (Header, Vec<u8>) {
    let [path] = &profiles(sandbox, module)[..] else { panic!("{:?}", profiles(sandbox, module)) };
    let bytes = fs::read(path).unwrap();
    (Header::parse(&bytes).unwrap(), bytes)
}

/// Runs `script` with a tmpfs of `size` as the profile folder, and then keeps the profiles that are in it.
pub fn on_small_disk(size: &str, script: &str) -> String {
    let mount =
        format!("mount -t tmpfs -o size={size} none profiles; fill() {{ cat /dev/zero >profiles/filler 2>&- || :; }}");
    format!(
        "rm -rf profiles; mkdir profiles kept
        unshare --map-root-user --mount bash -ec '{mount}; {script}; rm -f profiles/filler; cp -r profiles/. kept'
        rmdir profiles; mv kept profiles"
    )
}
