//! Programs as the distribution ships them.

use std::collections::BTreeMap;

use bolt_web_tests::{Sandbox, sandbox};
use serde_json::{Value, json};

use crate::logging::log;
use crate::own_code::add_hook;

const SQL: &str = "create table t(a, b); with recursive n(i) as (select 1 union all select i + 1 from n where i < 40)
    insert into t select i, printf('%x', i * i) from n; select b, sum(a) from t group by b order by 2 desc limit 5;";

/// `command` runs the copy of `file` that is in the folder `run`.
fn log_the_most_called(sandbox: &Sandbox, file: &str, command: &str) {
    let copy = format!("run/{}", file.rsplit('/').next().unwrap());
    let expected = sandbox.run(&format!("mkdir run; cp {file} run; {command}"));
    sandbox.run(&format!("bolt-web-cli instrument {file} --mode calls -o {copy}; {command}"));
    let report = sandbox.report(file);
    let mut functions = report["functions"].as_array().unwrap().clone();
    functions.sort_by_key(|function| std::cmp::Reverse(function["calls"].as_u64()));
    let most = &functions[..20];

    let edits =
        most.iter().map(|function| log(function["address"].as_str().unwrap(), &["hex", "string"], Some("long")));
    sandbox.write("edits.json", Value::from_iter(edits).to_string());
    sandbox.run(&format!("bolt-web-cli patch {file} edits.json -o {copy}"));
    assert_eq!(sandbox.run(&format!("({command}) 2> log")), expected);
    let (log, mut lines) = (String::from_utf8(sandbox.read("log")).unwrap(), BTreeMap::new());
    log.lines().for_each(|line| *lines.entry(line.split('(').next().unwrap()).or_insert(0) += 1);
    let calls = most.iter().map(|function| (function["name"].as_str().unwrap(), function["calls"].as_u64().unwrap()));
    assert_eq!(lines, BTreeMap::from_iter(calls));
}

#[test]
fn gzip_logs_as_many_lines_as_its_profile_has_calls() {
    log_the_most_called(&sandbox!(), "/usr/bin/gzip", "run/gzip -nc /usr/include/stdio.h | cksum");
}

#[test]
fn sqlite_logs_as_many_lines_as_its_profile_has_calls() {
    let command = format!("LD_LIBRARY_PATH=run sqlite3 :memory: \"{SQL}\"");
    log_the_most_called(&sandbox!(), "/usr/lib/x86_64-linux-gnu/libsqlite3.so.0", &command);
    log_the_most_called(&sandbox!(), "/usr/bin/sqlite3", &format!("run/sqlite3 -box :memory: \"{SQL}\""));
}

#[test]
fn libc_logs_as_many_lines_as_its_profile_has_calls() {
    let command = format!("LD_LIBRARY_PATH=run sqlite3 :memory: \"{SQL}\"");
    log_the_most_called(&sandbox!(), "/usr/lib/x86_64-linux-gnu/libc.so.6", &command);
}

#[test]
fn wrapping_every_function_of_gzip_changes_nothing() {
    let sandbox = sandbox!();
    let listing = sandbox.json("bolt-web-cli inspect /usr/bin/gzip --functions --json");
    let functions = listing["functions"].as_array().unwrap().iter().filter(|function| function["fragment"] == false);
    let (mut edits, mut source) = (vec![add_hook()], "#include <stdio.h>\nlong calls;\n".to_owned());
    source += "__attribute__((destructor)) static void show(void) { dprintf(3, \"%ld\", calls); }\n";
    for (index, function) in functions.enumerate() {
        let (with, original) = (format!("wrap{index}"), format!("real{index}"));
        // That is no function, and must find the stack as the kernel left it.
        let is_entry = function["position"] == listing["entry"];
        source += &if is_entry {
            format!("__asm__(\".text; .globl {with}; {with}: jmp {original}\");\n")
        } else {
            format!(
                "long {original}(); long {with}(long a, long b, long c, long d, long e, long f, long g, long h) {{
                long result = {original}(a, b, c, d, e, f, g, h); calls++; return result; }}\n"
            )
        };
        edits.push(
            json!({"op": "replace-function", "function": function["position"], "with": with, "original": original}),
        );
    }
    assert!(edits.len() > 100);
    sandbox.write("hook.c", source);
    sandbox.write("edits.json", Value::from(edits).to_string());
    sandbox.run("gcc -O2 -c hook.c; bolt-web-cli patch /usr/bin/gzip edits.json -o gzip");
    let work = |gzip: &str| {
        format!(
            "for level in 1 9; do {gzip} -nc$level /usr/bin/ls | tee packed | cksum; {gzip} -dc packed | cksum; done"
        )
    };
    assert_eq!(sandbox.run(&format!("exec 3> calls; {}", work("./gzip"))), sandbox.run(&work("/usr/bin/gzip")));
    assert!(sandbox.read("calls").len() > 12);
}
