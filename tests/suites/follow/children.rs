//! Every program that a command starts is counted, or named with the reason why not.

use bolt_web_tests::{Sandbox, calls, sandbox};

use crate::{PROGRAMS, RUN, follow, modules, reason};

fn with_child() -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!("gcc -O2 {PROGRAMS}/child.c -o child"));
    sandbox
}

#[test]
fn however_it_is_started() {
    let sandbox = with_child();
    sandbox.run(&format!("gcc -w {PROGRAMS}/starter.c -o starter"));
    assert_eq!(calls(&follow(&sandbox, "", "./starter ./child"), "work"), Some(8));
}

#[test]
fn through_scripts_and_make() {
    let sandbox = with_child();
    sandbox.write("Makefile", "all: a b c\na b c:\n\t@env -i ./inner\n");
    sandbox.write("inner", "#! /bin/dash -e\n./child\n./bare\n");
    sandbox.write("bare", "./child\n");
    sandbox.write("outer", "#!/usr/bin/env dash\nmake -j3\n");
    sandbox.run("chmod +x inner outer bare");
    let report = follow(&sandbox, "", "./outer");
    assert_eq!((calls(&report, "work"), report["not_counted"].as_array().unwrap().len()), (Some(6), 1));
    assert_eq!(reason(&report, "ld-linux-x86-64.so.2"), "it is the dynamic loader");
}

#[test]
fn one_that_is_built_run_and_removed() {
    let sandbox = sandbox!();
    sandbox.run(&format!("gcc -O2 {PROGRAMS}/child.c -o model"));
    let script = "cp model gone; ./gone; rm gone; cp /bin/true reused; ./reused; cp /bin/echo reused";
    let report = follow(&sandbox, "", &format!("dash -c '{script}'"));
    assert_eq!(calls(&report, "work"), Some(1));
    assert_eq!(reason(&report, "reused"), "it was overwritten after it ran");
}

#[test]
fn what_runs_as_it_is_is_named() {
    let sandbox = with_child();
    sandbox.write("exit.s", ".globl _start\n_start: mov $1, %eax; xor %ebx, %ebx; int $0x80\n");
    sandbox.run("cp child setuid; chmod u+s setuid; gcc -m32 -nostdlib -static exit.s -o narrow");
    let script = "./setuid x; ./narrow 2> /dev/null; go version; busybox env ./child x";
    let report = follow(&sandbox, "", &format!("dash -c '{script}'"));
    assert_eq!(calls(&report, "work"), Some(1), "the child of a static program");
    for (name, words) in [("setuid", "setuid"), ("narrow", "not an x86-64"), ("go", "Go program")] {
        assert!(reason(&report, name).contains(words), "{}", report["not_counted"]);
    }
    let text = sandbox.run("bolt-web-cli run -- go version 2>&1");
    assert!(text.starts_with("go version") && text.contains("Go program"), "{text}");
}

#[test]
fn a_program_that_is_given_to_the_loader_is_named() {
    let report = follow(&with_child(), "", "/lib64/ld-linux-x86-64.so.2 ./child");
    assert_eq!((reason(&report, "child"), calls(&report, "exit")), ("the loader did not take its copy", Some(1)));
}

#[test]
fn the_child_of_a_go_program() {
    let sandbox = with_child();
    // It tries out the C compiler's options.
    let report = follow(&sandbox, "--module child", "dash -c 'CC=$PWD/child GOCACHE=$PWD/go go env > /dev/null'");
    assert!(calls(&report, "work").is_some_and(|count| count > 0));
}

#[test]
fn a_program_without_glibcs_loader_is_counted() {
    let sandbox = sandbox!();
    for compiler in ["gcc -static", "musl-gcc"] {
        sandbox.run(&format!("{compiler} -O2 {PROGRAMS}/child.c -o child"));
        assert_eq!(calls(&follow(&sandbox, "", "./child x"), "work"), Some(1), "{compiler}");
        let report = follow(&sandbox, "", "dash -c './child x; env -i ./child x; ln -sf child alias; ./alias x'");
        assert_eq!(calls(&report, "work"), Some(3), "{compiler}");
        assert_eq!(report["not_counted"].to_string().contains("ld-musl"), compiler == "musl-gcc");
    }
}

#[test]
fn a_command_of_which_nothing_is_counted_still_has_a_report() {
    let sandbox = sandbox!();
    sandbox.run(&format!("gcc -static {PROGRAMS}/child.c -o setuid; chmod u+s setuid"));
    assert_eq!(reason(&follow(&sandbox, "", "./setuid x"), "setuid"), "it is setuid or setgid");
    let complaint = sandbox.refusal("bolt-web-cli run --module libc.so -- true");
    assert!(complaint.contains("no module matches libc.so;") && complaint.contains("libc.so.6"), "{complaint}");
}

#[test]
fn modules_can_be_chosen() {
    let sandbox = with_child();
    let command = "dash -c './child x; /bin/true'";
    assert_eq!(modules(&follow(&sandbox, "--module 'ch*' --module true", command)), ["child", "true"].into());
    assert_eq!(
        modules(&follow(&sandbox, "--skip-module 'lib*' --skip-module dash", command)),
        ["child", "true"].into()
    );
    assert_eq!(modules(&follow(&sandbox, "--only work", command)), ["child"].into());
    assert!(!sandbox.run(&format!("{RUN} --only work -- {command} 2>&1")).contains("warning"));
    assert!(sandbox.run(&format!("{RUN} --only work --only wrok -- {command} 2>&1")).contains("matches wrok"));
}

#[test]
fn a_format_for_one_file_is_of_the_program_alone() {
    let sandbox = with_child();
    let order = |options: &str| {
        sandbox.run(&format!("bolt-web-cli run --format symbol-order -o order {options} > /dev/null; cat order"))
    };
    let alone = order("-- ./child");
    assert!(alone.contains("work\n") && !alone.contains("printf\n"), "{alone}");
    assert_eq!(order("--module child -- env ./child"), alone);
}

#[test]
fn a_kept_profile_holds_every_module() {
    let sandbox = with_child();
    let report = follow(&sandbox, "--profile kept", "./child");
    assert_eq!(calls(&sandbox.json("bolt-web-cli report child kept --format json"), "work"), Some(1));
    let libc = sandbox.json("bolt-web-cli report /lib/x86_64-linux-gnu/libc.so.6 kept --format json");
    assert!(calls(&report, "exit").is_some_and(|count| count == 1 && calls(&libc, "exit") == Some(1)));
}
