//! Each module's total against callgrind's, for stock commands.

use std::collections::BTreeMap;

use bolt_web_tests::{Sandbox, sandbox};
use object::{Object, ObjectSegment};

use crate::{follow, modules};

/// These choose their code by the CPU, and Valgrind plays another.
const CHOOSING: [&str; 4] = ["libc.so", "libm.so", "libcrypto.so", "libgmp.so"];
/// Valgrind's own, the loader, and code that is in no file.
const IGNORED: [&str; 3] = ["vgpreload", "ld-linux", "???"];

/// Whether a string instruction with a `rep` prefix is at `address`. Callgrind counts each repetition, and we do not.
fn repeats(module: &object::File<'_>, address: u64) -> bool {
    let bytes = module.segments().find_map(|segment| segment.data_range(address, 3).ok()?);
    matches!(bytes, Some([0xf2 | 0xf3, 0xa4..=0xa7 | 0xaa..=0xaf, _] | [0xf2 | 0xf3, 0x48, 0xa4..=0xa7 | 0xaa..=0xaf]))
}

fn totals_by_module(sandbox: &Sandbox, command: &str) -> BTreeMap<String, u64> {
    // A PLT stub is in no function. With `--skip-plt=no`, Valgrind takes it for no module's.
    let flags =
        "--trace-children=yes --skip-plt=no --dump-instr=yes --dump-line=no --compress-pos=no --compress-strings=no";
    let log = sandbox.run(&format!(
        "valgrind -q --tool=callgrind {flags} --callgrind-out-file=$PWD/.bin/counts.%p {command} > .bin/printed
         cat .bin/counts.*"
    ));
    let (mut counts, mut module, mut lines) = (BTreeMap::<&str, Vec<(u64, u64)>>::new(), "", log.lines());
    while let Some(line) = lines.next() {
        if let Some(path) = line.strip_prefix("ob=") {
            module = path;
        } else if line.starts_with("calls=") {
            lines.next();
        } else if let Some((address, count)) = line.strip_prefix("0x").and_then(|line| line.split_once(' ')) {
            counts.entry(module).or_default().push((u64::from_str_radix(address, 16).unwrap(), count.parse().unwrap()));
        }
    }
    counts.retain(|path, _| !IGNORED.iter().any(|part| path.contains(part)));
    let total = |(path, counts): (&str, Vec<(u64, u64)>)| {
        let bytes = std::fs::read(path).unwrap();
        let module = object::File::parse(&*bytes).unwrap();
        let total = counts.into_iter().filter(|&(address, _)| !repeats(&module, address)).map(|(_, count)| count).sum();
        (path.rsplit('/').next().unwrap().to_owned(), total)
    };
    counts.into_iter().map(total).collect()
}

/// `idle` are modules that callgrind loses, as it writes no counts before an `exec`.
#[track_caller]
fn assert_agrees(command: &str, idle: &[&str]) {
    let sandbox = sandbox!();
    sandbox.run(&format!("cp /usr/share/common-licenses/GPL-3 text; cp {}/starter.c .", crate::PROGRAMS));
    let (report, truth) = (follow(&sandbox, "--top 1", command), totals_by_module(&sandbox, command));
    assert_eq!(modules(&report), truth.keys().map(String::as_str).collect());
    for module in report["modules"].as_array().unwrap() {
        let (name, ours) = (module["name"].as_str().unwrap(), module["instructions"].as_u64().unwrap());
        println!("{name}: {ours} against {}", truth[name]);
        // We count `.init`, `.fini` and the stubs that they call, which is all that matters in an unused library.
        let agrees = ours.abs_diff(truth[name]) <= (truth[name] / 20).max(20);
        let is_exempt = CHOOSING.iter().chain(idle).any(|start| name.starts_with(start));
        assert!(agrees || is_exempt && ours > 0, "{name}: {ours}, and callgrind has {}", truth[name]);
    }
}

macro_rules! commands {
    ($($name:ident: $command:expr;)*) => {$(
        #[test]
        fn $name() {
            assert_agrees($command, &[]);
        }
    )*};
}

commands! {
    sqlite3: "sqlite3 :memory: 'with recursive n(i) as (select 1 union all select i + 1 from n where i < 20000)
                                select count(distinct i * i % 1009) from n'";
    xz: "xz -T1 -c text";
    jq: "jq -n '[range(5000) | {a: ., b: tostring}] | group_by(.a % 7) | map(length)'";
    openssl: "openssl dgst -sha256 text";
    objdump: "objdump -d /usr/bin/true";
    // It first reads /proc/self/maps, which is longer under `run`. So it needs enough other work.
    grep: r"grep -rcP '(\w+) \w+ \1' /usr/include/linux";
    ls: "ls -lR /usr/include/linux";
    sort: "sort text";
    gcc: "gcc -O2 -c starter.c";
    python: r#"/usr/bin/python3 -c 'import sqlite3; print(sqlite3.connect(":memory:").execute("select 6 * 7").fetchall())'"#;
}

#[test]
fn pipeline() {
    assert_agrees("dash -c 'tr -cs a-z \"\\n\" < text | sort | uniq -c | gzip -n | wc -c'", &["dash"]);
}
