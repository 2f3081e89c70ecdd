//! Builds each program in `tests/cases` several ways, rewrites it in every mode, and holds its behaviour against the
//! original's and its call counts against the true ones. Coverage mode is held against edges mode.
//!
//! The comment at the top of a case describes it, and then says how to build it and what to expect:
//!
//! | Directive | Meaning |
//! | --- | --- |
//! | `calls: f=1 g=2` | the true counts; `f=1?` may also be unknown |
//! | `arch: x86_64 aarch64` | only these CPUs |
//! | `flags: -Os` | more compiler flags |
//! | `exit: 3` | the exit status, or minus a signal |
//! | `library` | also built with `-DLIBRARY` as `libcase.so`, and linked unless `library: dlopen` |
//! | `dynamic-only` | no static builds |
//! | `not: musl-static` | builds whose toolchain lacks something that it needs |
//!
//! `CASES=longjmp,ifunc` in the environment runs only those.

mod case;
mod coverage;

use bolt_web_tests::{Cpu, sandbox, tests_folder};
use case::{Build, Case};
use rayon::prelude::*;

const EVERY_MODE: &[&str] = &["edges", "calls", "trace", "optimize"];
const WITH_COVERAGE: &[&str] = &["edges", "coverage", "calls", "trace", "optimize"];
const EDGES: &[&str] = &["edges"];
const FIXED: &str = "-fno-pie -no-pie";

fn run_all(build: Build) {
    let only = std::env::var("CASES").ok();
    let files = std::fs::read_dir(tests_folder().join("cases")).unwrap().map(|entry| entry.unwrap().path());
    let mut cases: Vec<Case> = files.filter(|path| path.extension().unwrap() != "h").map(Case::read).collect();
    cases.retain(|case| {
        case.suits(&build) && only.as_ref().is_none_or(|only| only.split(',').any(|name| name == case.name))
    });
    assert!(only.is_some() || cases.len() > 25);
    let failures: Vec<String> = cases.par_iter().filter_map(|case| case.run(&sandbox!(), &build).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

macro_rules! builds {
    ($($name:ident: $cpu:ident, $compiler:expr, $flags:expr, $modes:expr;)*) => {
        const BUILDS: &[&str] = &[$(stringify!($name)),*];
        $(#[test]
        fn $name() {
            run_all(Build { name: stringify!($name), cpu: Cpu::$cpu, compiler: $compiler, flags: $flags, modes: $modes });
        })*
    };
}

builds! {
    x86_64_pie: X86_64, "gcc", "", EDGES;
    x86_64_stripped: X86_64, "gcc", "", WITH_COVERAGE;
    x86_64_fixed: X86_64, "gcc", FIXED, EVERY_MODE;
    x86_64_static: X86_64, "gcc", "-static", EDGES;
    x86_64_static_pie: X86_64, "gcc", "-static-pie", EDGES;
    x86_64_relr: X86_64, "gcc", "-Wl,-z,pack-relative-relocs", EDGES;
    x86_64_mold: X86_64, "gcc", "-fuse-ld=mold", EDGES;
    x86_64_clang_lld: X86_64, "clang", "-fuse-ld=lld", EVERY_MODE;
    x86_64_musl_static: X86_64, "musl", "-static", EVERY_MODE;
    aarch64_stripped: AArch64, "gcc", "", WITH_COVERAGE;
    aarch64_fixed: AArch64, "gcc", FIXED, EDGES;
    aarch64_static: AArch64, "gcc", "-static", EDGES;
    riscv64_stripped: RiscV64, "gcc", "", WITH_COVERAGE;
    riscv64_fixed: RiscV64, "gcc", FIXED, EDGES;
    riscv64_static: RiscV64, "gcc", "-static", EDGES;
}
