use bolt_web_tests::calls;

use crate::{MODULES, answers, assert_has, differences, with_app, with_profiles};

#[test]
fn a_copy_differs_only_in_its_modules() {
    let sandbox = with_app();
    sandbox.run(
        r#"cd app
        ln bin/server bin/twin; ln share/notes share/same; mkfifo share/pipe; ln -s nowhere share/dangling
        cp share/notes "share/$(printf 'not\377utf-8')"
        python3 -c 'import os; [os.setxattr(file, "user.origin", b"\0here") for file in ("bin/server", "share")]'
        chmod 4751 bin/idle; chmod 440 share/notes; chmod 3775 share/empty; touch -d 2001-02-03 lib/plugin.so lib"#,
    );
    let summary = sandbox.run("bolt-web-cli instrument app -o counting");
    assert_has(&summary, "4 of 5 ELF files instrumented");
    assert_has(&summary, "an object file");
    assert_has(&summary, "  lib/crt1.o");

    let listing = |folder| sandbox.run(&format!("cd {folder}; find . -printf '%p %y %m %n %U %G %T@ %l\n' | sort"));
    assert_eq!(listing("counting"), listing("app"));
    let attributes = r#"import os; print([os.getxattr(file, "user.origin") for file in ("bin/twin", "share")])"#;
    assert_eq!(sandbox.run(&format!("cd counting; python3 -c '{attributes}'")), "[b'\\x00here', b'\\x00here']\n");
    sandbox.run("test counting/bin/server -ef counting/bin/twin; rm app/share/pipe counting/share/pipe");
    assert_eq!(differences(&sandbox, "app", "counting"), ["bin/idle", MODULES[0], "bin/twin", MODULES[1], MODULES[2]]);
    assert_eq!(answers(&sandbox, "counting"), answers(&sandbox, "app"));
}

#[test]
fn optimising_rewrites_what_ran_as_it_would_alone() {
    let sandbox = with_profiles("");
    let summary = sandbox.run("bolt-web-cli optimize app profiles -o fast");
    assert_has(&summary, "unchanged (there is no profile):\n  bin/idle");
    assert_eq!(differences(&sandbox, "app", "fast"), MODULES);
    assert_eq!(answers(&sandbox, "fast"), answers(&sandbox, "app"));
    for module in MODULES {
        sandbox.run(&format!("bolt-web-cli optimize app/{module} profiles -o alone; cmp alone fast/{module}"));
    }
    let listing = sandbox.json("bolt-web-cli optimize app profiles -o some --module 'lib*' --json");
    assert_eq!(differences(&sandbox, "app", "some"), [MODULES[1]]);
    assert_eq!(listing["modules"][1]["skipped"], "not chosen");
    assert!(listing["modules"][3]["moved_functions"].as_u64() > Some(0), "{listing}");
}

#[test]
fn modules_are_chosen_by_name() {
    let sandbox = with_app();
    let said =
        sandbox.run("bolt-web-cli instrument app -o some --module '*.so*' --skip-module 'plug*' --module tpyo 2>&1");
    assert_eq!(differences(&sandbox, "app", "some"), [MODULES[1]]);
    assert_has(&said, "warning: no ELF file's name matches tpyo");
    let said = sandbox.run("bolt-web-cli instrument app -o few --only digits --only absent 2>&1");
    assert_eq!(
        Vec::from_iter(said.lines().filter(|it| it.starts_with("warning"))),
        ["warning: no function matches absent"]
    );
}

#[test]
fn a_tree_with_its_own_loader_still_starts() {
    let sandbox = with_app();
    sandbox.run("cp /lib64/ld-linux-x86-64.so.2 app/lib");
    assert_has(&sandbox.run("bolt-web-cli instrument app -o counting"), "the dynamic loader):\n  lib/ld-linux");
    sandbox.run("seq 7 | counting/lib/ld-linux-x86-64.so.2 counting/bin/server");
    assert_eq!(calls(&sandbox.report("app"), "digits"), Some(7));
}

#[test]
fn mistakes_are_named_and_write_nothing() {
    let sandbox = with_profiles("");
    sandbox.run("mkdir none cut; for file in profiles/*; do head -c 600 $file > cut/${file##*/}; done");
    let before = sandbox.run("find . | sort");
    for (command, complaint) in [
        ("instrument app -o counting", "counting exists"),
        ("instrument app -o app", "inside the input"),
        ("instrument app -o app/bin/out", "inside the input"),
        ("instrument app -o absent/out", "its folder does not exist"),
        ("instrument none -o out", "none: it holds no ELF file"),
        ("instrument counting -o out", "counting: nothing in it was rewritten"),
        ("optimize counting profiles -o out", "profiles refer to the originals"),
        ("optimize app none -o out", "has the instrumented program run?"),
        ("optimize app cut -o out", "truncated"),
        ("report counting", "profiles refer to the originals"),
        ("report profiles app", "profiles holds no ELF file"),
        ("report app profiles -o app/bin/server", "would replace the input"),
    ] {
        assert_has(&sandbox.refusal(&format!("bolt-web-cli {command}")), complaint);
        assert_eq!(sandbox.run("find . | sort"), before, "{command}");
    }
}

#[test]
fn paths_that_lead_out_of_the_copy_are_kept_and_named() {
    let sandbox = with_app();
    sandbox.run("mkdir other; cp /bin/true other; ln -s $PWD/other app/out; ln -s $PWD/app/bin/server app/start");
    sandbox.run(
        "gcc $TESTS/suites/trees/fixtures/server.c app/lib/libsteps.so.1 -Wl,-rpath,$PWD/app/lib -o app/bin/fixed",
    );
    let said = sandbox.run("bolt-web-cli instrument app -o counting 2>&1; cmp other/true /bin/true");
    assert_has(&said, "a link leads out of the folder, to one that is not copied: out");
    assert_has(&said, "a link leads back into the original folder: start");
    assert_has(&said, "in the original folder, not in the copy: bin/fixed\n");
}

#[test]
fn relative_links_out_of_the_folder_still_lead_to_their_files() {
    let sandbox = with_app();
    sandbox.run(
        "mkdir -p etc deep/etc; echo right > etc/settings; echo wrong > deep/etc/settings; mv app/lib/*.1.0 etc
        ln -s ../../etc/libsteps.so.1.0 app/lib; ln -s ./../etc app/etc; ln -s ../etc/settings app/share/settings
        ln -s ../../absent app/share/dangling",
    );
    let said = sandbox.run("bolt-web-cli instrument app -o deep/counting 2>&1; bolt-web-cli instrument app -o beside");
    assert_has(&said, "is now absolute, to lead to the same file: etc and 1 more");
    assert_eq!(answers(&sandbox, "deep/counting"), answers(&sandbox, "app"));
    assert_eq!(
        sandbox.run("cd deep/counting; cat share/settings; readlink share/settings share/dangling ../../beside/etc"),
        "right\n../etc/settings\n../../absent\n./../etc\n"
    );
}
