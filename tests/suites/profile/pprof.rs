use crate::{assert_has, function, profiled};

/// The own value of the named function in the listing of `pprof -top`.
#[track_caller]
fn flat(top: &str, name: &str) -> u64 {
    let row =
        top.lines().find(|line| line.ends_with(&format!("%  {name}"))).unwrap_or_else(|| panic!("no {name}:\n{top}"));
    row.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn go_tool_pprof_reads_calls_instructions_and_inlined_frames() {
    let sandbox = profiled("g++ -O2 -g $F/ledger.cpp -o prog");
    sandbox.run("bolt-web-cli report prog profiles --format pprof -o prog.pb.gz");
    let pprof = |options: &str| {
        sandbox.run(&format!("HOME=$PWD go tool pprof -symbolize=none -nodefraction=0 {options} prog.pb.gz"))
    };
    let post = "bank::post(bank::Entry const&, int)";

    assert_eq!(flat(&pprof("-top -sample_index=calls"), post), 500);
    let with_inlined = function(&sandbox.report("prog"), post)["instructions"].as_u64();
    assert_eq!(Some(flat(&pprof("-top -noinlines"), post)), with_inlined);
    assert_has(&pprof("-top"), "rounded(long) (inline)");
    assert_has(&pprof("-top -lines"), "ledger.cpp:14");
    let traces = pprof("-traces -sample_index=calls -noinlines -focus=Debit::cents");
    assert_has(
        &traces.split_whitespace().collect::<Vec<_>>().join(" "),
        &format!("240 bank::Debit::cents() const {post}"),
    );
}
