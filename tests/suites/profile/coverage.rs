use std::collections::BTreeMap;

use bolt_web_tests::hex;

use crate::{assert_has, profiled};

/// The count of each line of one source file.
fn lines(tracefile: &str, source: &str) -> BTreeMap<u64, u64> {
    let record = tracefile.split("end_of_record").find(|record| record.contains(&format!("/{source}\n"))).unwrap();
    let fields = record.lines().filter_map(|line| line.strip_prefix("DA:")?.split_once(','));
    fields.map(|(line, count)| (line.parse().unwrap(), count.parse().unwrap())).collect()
}

#[test]
fn lines_agree_with_gcov_and_genhtml_renders_them() {
    let sandbox = profiled("gcc -O0 -g $F/orchard.c -o prog; gcc -O0 --coverage $F/orchard.c -o gcov-build");
    let tracefile = sandbox.run("bolt-web-cli report prog profiles --format lcov | tee prog.info");
    let ours = lines(&tracefile, "orchard.c");
    let gcov = sandbox.json("./gcov-build > /dev/null; gcov --json-format --stdout *.gcda");
    let theirs = gcov["files"][0]["lines"].as_array().unwrap();
    assert!(theirs.len() > 25 && theirs.iter().any(|line| line["count"] == 0));
    for line in theirs {
        assert_eq!(ours.get(&line["line_number"].as_u64().unwrap()).copied(), line["count"].as_u64(), "{line}");
    }
    for expected in ["FNDA:30,pear\n", "FNDA:0,never\n", "BRDA:29,0,0,0\n", "BRDA:29,0,1,90\n"] {
        assert_has(&tracefile, expected);
    }

    let output = sandbox.attempt("genhtml --branch-coverage prog.info -o html");
    assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr)), (Some(0), "".into()));
    assert_has(&String::from_utf8_lossy(&output.stdout), "(5 of 7 functions)");
    assert_has(
        &sandbox.run("cat html/*/orchard.c.gcov.html"),
        r#"<span class="lineNoCov">          0 :   return size * 7;"#,
    );
}

#[test]
fn inlined_code_counts_for_its_own_lines_and_for_the_call() {
    let sandbox = profiled("g++ -O2 -g $F/ledger.cpp -o prog");
    let tracefile =
        sandbox.run("bolt-web-cli report prog profiles --format lcov | tee prog.info; genhtml -q prog.info -o html");
    let lines = lines(&tracefile, "ledger.cpp");
    assert_eq!([14, 35, 36].map(|line| lines[&line]), [4 * 490, 10, 490], "{lines:?}");
}

#[test]
fn uncounted_lines_are_left_out_rather_than_called_dead() {
    let sandbox = crate::instrumented("gcc -O0 -g $F/orchard.c -o prog");
    sandbox.run("bolt-web-cli instrument prog -o counting --skip apple; ./counting");
    let tracefile = sandbox.run("bolt-web-cli report prog profiles --format lcov");
    let lines = lines(&tracefile, "orchard.c");
    assert_eq!((lines.get(&7), lines.get(&11)), (None, Some(&0)));
    assert!(!tracefile.contains("apple"));
}

#[test]
fn lcov_says_what_it_lacks() {
    let sandbox = profiled("gcc -O0 $F/orchard.c -o prog");
    assert_has(&sandbox.refusal("bolt-web-cli report prog profiles --format lcov"), "has no DWARF");
    sandbox.run("rm -r profiles; bolt-web-cli instrument prog -o counting --mode calls; ./counting");
    assert_has(&sandbox.refusal("bolt-web-cli report prog profiles --format lcov"), "edges mode");
}

#[test]
fn drcov_lists_the_blocks_that_ran_from_the_modules_base() {
    let sandbox = profiled("gcc -O2 -no-pie $F/orchard.c -o prog");
    sandbox.run("bolt-web-cli report prog profiles --format drcov -o prog.drcov");
    let log = sandbox.read("prog.drcov");
    let (header, table) = log.split_at(log.windows(5).position(|bytes| bytes == b" bbs\n").unwrap() + 5);
    let header = str::from_utf8(header).unwrap();
    assert_has(header, "\n0, 0x0000000000400000, ");
    assert_has(header, &format!("/prog\nBB Table: {} bbs\n", table.len() / 8));

    let entries = table.as_chunks().0.iter().map(|entry| u64::from_le_bytes(*entry));
    let listed: Vec<(u64, u64)> = entries.map(|entry| (0x40_0000 + (entry & 0xffff_ffff), entry >> 32)).collect();
    let report = sandbox.report("prog");
    let blocks =
        report["functions"].as_array().unwrap().iter().flat_map(|function| function["blocks"].as_array().unwrap());
    let ran = blocks.filter(|block| block["count"].as_u64() > Some(0));
    let mut ran: Vec<(u64, u64)> = ran.map(|block| (hex(&block["address"]), block["size"].as_u64().unwrap())).collect();
    ran.sort();
    assert_eq!(listed, ran);
    let symbols = sandbox.symbols("prog");
    assert_eq!(["apple", "never"].map(|name| listed.iter().any(|block| block.0 == symbols[name])), [true, false]);
}
