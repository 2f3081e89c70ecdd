//! gdb and perf see in a rewritten program what they see in the original.

use bolt_web_tests::{Sandbox, sandbox};

use crate::dwarf::assert_verifies;
use crate::stubs::FIXTURES;

pub const INSTRUMENT: &str = "bolt-web-cli instrument old -o new";
pub const OPTIMIZE: &str =
    "bolt-web-cli instrument old -o counted; ./counted; bolt-web-cli optimize old profiles -o new";

pub fn gdb(sandbox: &Sandbox, program: &str, commands: &[&str]) -> String {
    let commands: String = commands.iter().map(|command| format!(" -ex '{command}'")).collect();
    sandbox.run(&format!("gdb -nx -q -batch -iex 'set debuginfod enabled off'{commands} --args ./{program} 2>&1"))
}

/// How often each breakpoint is hit in a whole run.
pub fn hits(sandbox: &Sandbox, program: &str, places: &[&str]) -> Vec<u32> {
    let set = places.iter().flat_map(|place| [format!("break {place}"), "ignore $bpnum 1000".into()]);
    let commands: Vec<String> = set.chain(["run".into(), "info breakpoints".into()]).collect();
    let printed = gdb(sandbox, program, &commands.iter().map(String::as_str).collect::<Vec<_>>());
    let count = |line: &str| line.trim().strip_prefix("breakpoint already hit ")?.split(' ').next()?.parse().ok();
    printed.lines().filter_map(count).collect()
}

/// The frames of a backtrace, less their numbers and addresses.
pub fn frames(printed: &str) -> Vec<&str> {
    let frames = printed.lines().filter(|line| line.starts_with('#'));
    frames.map(|line| line.split_once(" in ").or(line.split_once("  ")).unwrap().1).collect()
}

fn check_unwinding(compiler: &str) {
    let sandbox = sandbox!();
    sandbox.run(&format!("{compiler} -O2 {FIXTURES}/stack.c -o old; {INSTRUMENT}"));
    assert_eq!(hits(&sandbox, "new x", &["leaf", "middle"]), [3, 1]);
    let printed = gdb(&sandbox, "new x", &["run", "backtrace"]);
    let callers = ["middle ()", "top ()", "main ()"];
    assert!(frames(&printed).ends_with(&callers), "{printed}");

    let stacks = sandbox.run(
        "perf --buildid-dir cache record -q -N -B -e cpu-clock:u -F 999 --call-graph dwarf,4096 -o samples ./new
         perf --buildid-dir cache script -i samples -F ip,sym --no-inline",
    );
    let names =
        |stack: &str| stack.lines().filter_map(|line| line.split_whitespace().nth(1)).collect::<Vec<_>>().join(" ");
    let in_leaf: Vec<String> = stacks.split("\n\n").map(names).filter(|stack| stack.starts_with("leaf")).collect();
    assert!(in_leaf.len() > 5, "{stacks}");
    for stack in in_leaf {
        assert!(stack.contains(" middle top main ") && stack.ends_with("_start"), "{stack}");
    }
}

macro_rules! checks {
    ($check:ident: $($name:ident: $argument:expr;)*) => {$(
        #[test]
        fn $name() {
            $check($argument);
        }
    )*};
}

checks! { check_unwinding:
    unwinding_after_gnu_ld: "gcc -Wl,-z,separate-code";
    unwinding_after_gnu_ld_joined: "gcc -no-pie -Wl,-z,noseparate-code";
    unwinding_when_static: "gcc -static";
    unwinding_with_a_large_bss: "gcc -DLARGE_BSS";
    unwinding_after_gold: "gcc -fuse-ld=gold";
    unwinding_after_mold: "gcc -fuse-ld=mold";
    unwinding_after_lld: "clang-19 -fuse-ld=lld";
    unwinding_after_lld_joined: "clang-19 -fuse-ld=lld -Wl,--no-rosegment";
    unwinding_after_lld_separate: "clang-19 -fuse-ld=lld -Wl,-z,separate-code";
}

fn line_of(comment: &str) -> String {
    let line = include_str!("fixtures/debugged.cpp").lines().position(|line| line.ends_with(comment)).unwrap();
    format!("debugged.cpp:{}", line + 1)
}

fn check_source_debugging((compiler, rewrite): (&str, &str)) {
    let sandbox = sandbox!();
    sandbox.run(&format!("{compiler} {FIXTURES}/debugged.cpp -o old; {rewrite}"));
    assert_verifies(&sandbox, "old", "new");

    let lines = ["// in the loop", "// in twice", "// in area", "// calls area"].map(line_of);
    let places: Vec<&str> =
        ["plain", "leaf", "Square::area", "twice"].into_iter().chain(lines.iter().map(String::as_str)).collect();
    let expected = hits(&sandbox, "old", &places);
    assert!(expected.starts_with(&[3, 3, 2]) && expected.len() == places.len(), "{expected:?}");
    assert_eq!(hits(&sandbox, "new", &places), expected);

    let session = [
        "set print entry-values no",
        "break leaf",
        "run",
        "backtrace 3",
        "delete",
        "catch throw",
        "continue",
        "backtrace 4",
    ];
    let (before, after) = (gdb(&sandbox, "old", &session), gdb(&sandbox, "new", &session));
    assert!(frames(&before)[0].starts_with("leaf (depth=4, seed=42)"), "{before}");
    assert_eq!((frames(&after)[0], frames(&after).len()), (frames(&before)[0], frames(&before).len()));
    for (before, after) in frames(&before).into_iter().zip(frames(&after)) {
        let (start, end) = after.split_once("<optimized out>").unwrap_or((after, ""));
        assert!(before.starts_with(start) && before.ends_with(end), "{before}\n{after}");
    }

    let lines = |file: &str| {
        let symbols = sandbox.symbols(file);
        let addresses = ["plain", "main", "_Z4leafii"].map(|name| format!("{:#x}", symbols[name])).join(" ");
        sandbox.run(&format!("addr2line -f -e {file} {addresses}; llvm-addr2line-19 -f -e {file} {addresses}"))
    };
    assert_eq!(lines("new"), lines("old"));
}

checks! { check_source_debugging:
    source_from_plain_gcc: ("g++ -O0 -g", INSTRUMENT);
    source_from_optimising_gcc: ("g++ -O2 -g", INSTRUMENT);
    source_from_plain_clang: ("clang++-19 -O0 -gdwarf-4", INSTRUMENT);
    source_from_optimising_clang: ("clang++-19 -O2 -fno-unroll-loops -g -gz", INSTRUMENT);
    source_when_optimized_after_gcc: ("g++ -O2 -g", OPTIMIZE);
    source_when_optimized_after_clang: ("clang++-19 -O2 -fno-unroll-loops -g", OPTIMIZE);
    source_when_traced: ("g++ -O0 -g", "bolt-web-cli instrument old -o new --mode trace");
}

#[test]
fn a_stripped_librarys_exports_name_the_copies() {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "gcc -O2 -s -shared -fPIC -Wl,-Bsymbolic -Dmain=work {FIXTURES}/stack.c -o old; {INSTRUMENT}
         echo 'int main(void) {{ return work(2); }}' | gcc -w -xc - -xnone ./new -o user"
    ));
    let printed = gdb(&sandbox, "user", &["run", "backtrace"]);
    assert!(frames(&printed).iter().any(|frame| frame.starts_with("middle ()")), "{printed}");
    let commands = ["set breakpoint pending on", "break leaf", "ignore 1 9", "run", "info breakpoints"];
    assert!(gdb(&sandbox, "user", &commands).contains("already hit 3 times"));
}

#[test]
fn a_static_probe_fires_with_its_argument() {
    let sandbox = sandbox!();
    sandbox.run(&format!("gcc -O2 -s {FIXTURES}/probe.c -o old; {INSTRUMENT} --counters atomic"));
    let commands =
        ["break -probe-stap demo:doubled", "run", "print $_probe_arg0", "continue", "print $_probe_arg0", "continue"];
    let printed = gdb(&sandbox, "new", &commands);
    assert!(
        printed.contains("$1 = 40") && printed.contains("$2 = 42") && printed.contains("exited normally"),
        "{printed}"
    );
}
