//! Runs the shell blocks of docs/recipes.md as they stand.

use bolt_web_tests::{Sandbox, sandbox, tests_folder};

use crate::{differences, with_app};

fn run_recipe(sandbox: &Sandbox, title: &str) -> String {
    let page = std::fs::read_to_string(tests_folder().join("../docs/recipes.md")).unwrap();
    let recipe = page.split("\n## ").find(|section| section.starts_with(title)).unwrap();
    let blocks = recipe.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    sandbox.run(&format!("unset BOLT_WEB_PROFILE_DIR\n{}", String::from_iter(blocks)))
}

#[test]
fn speed_up_a_toolchain() {
    let sandbox = sandbox!();
    sandbox.run(
        r"mkdir -p toolchain/bin toolchain/lib project; cp /usr/bin/as /usr/bin/ar toolchain/bin
        cp $(ldd /usr/bin/as | awk '/libbfd/ { print $3 }') toolchain/lib
        cp $TESTS/suites/trees/fixtures/*.c project
        printf 'all.a: server.o steps.o plugin.o\n\tar rcD $@ $^\n' > project/Makefile
        make -C project; mv project/all.a expected.a",
    );
    let printed = run_recipe(&sandbox, "Speed up a toolchain");
    assert!(printed.lines().any(|line| line.contains(" of ") && line.contains("libbfd")), "{printed}");
    assert_eq!(differences(&sandbox, "toolchain", "toolchain.fast").len(), 3);
    assert_eq!(sandbox.read("project/all.a"), sandbox.read("expected.a"));
}

#[test]
fn a_service_with_its_libraries() {
    let sandbox = with_app();
    sandbox.run(
        r#"mv app service; mkfifo requests replies
        script() { printf '#!/bin/sh -e\n%s\n' "$2" > $1; chmod +x $1; }
        script start '$1/bin/server <> requests 1<> replies 2> log & echo $! > pid'
        script stop 'kill $(cat pid)'
        script warm-up 'seq 10 > requests; head -n 10 replies > /dev/null'
        script load 'seq 2001 2030 > requests; head -n 30 replies >> answers'
        ./start service; ./load; ./stop"#,
    );
    let printed = run_recipe(&sandbox, "A service with its libraries");
    sandbox.run("./load; ./stop");
    let row = printed.lines().find(|line| line.ends_with(" digits")).unwrap();
    assert!(row.split_whitespace().nth(2) == Some("30") && !printed.contains("fill_cache"), "{printed}");
    // The plug-in's one loop is laid out well already.
    assert_eq!(differences(&sandbox, "service", "service.fast"), crate::MODULES[..2]);
    let answers = sandbox.run("cat answers");
    assert_eq!(answers, String::from_iter(answers.split_inclusive('\n').take(30)).repeat(3));
}

#[test]
fn from_production() {
    let sandbox = sandbox!();
    sandbox.run(
        r#"mkdir -p service/bin; cp /usr/bin/mawk service/bin/server
        printf '#!/bin/sh\nsleep 0.5\n' > load; chmod +x load
        echo 'BEGIN { for (i = 0; i < n; i++) { s = i % 977 "x"; sub(/7+/, "-", s); seen[s]++ }; print seen["-x"] }' > work
        service/bin/server -v n=100000000 -f work > log 2>&1 & echo $! > server.pid"#,
    );
    let printed = run_recipe(&sandbox, "From production");
    sandbox.run("kill $(cat server.pid)");
    assert!(printed.contains("samples of cpu-clock") && printed.contains("%  server\n"), "{printed}");
    assert_eq!(differences(&sandbox, "service", "service.fast"), ["bin/server"], "{printed}");
    let [old, new] = ["service", "service.fast"].map(|it| sandbox.run(&format!("{it}/bin/server -v n=9999 -f work")));
    assert_eq!(old, new);
}
