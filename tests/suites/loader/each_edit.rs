//! What each edit does, and when it is refused.

use bolt_web_tests::{Cpu, sandbox};

use crate::{LLD, PROGRAMS, build, long_folder, patch, tags};

#[test]
fn the_run_path_is_set_extended_converted_and_removed() {
    let sandbox = build(Cpu::X86_64, "-Wl,-rpath,/a/private/folder");
    let paths = || ["RUNPATH", "RPATH"].map(|tag| tags(&sandbox, "program", tag).concat());
    let size = sandbox.read("program").len();
    patch(&sandbox, "program", "--set-rpath /a");
    assert_eq!((paths(), sandbox.read("program").len()), (["/a", ""].map(String::from), size));
    sandbox
        .run("test $(grep -c private program) = 0; mkdir other; cp lib/libother.so other/libanswer.so; echo lib >file");
    patch(&sandbox, "program", "--add-rpath /a:/b: --add-rpath @file");
    assert_eq!(paths(), ["/a:/b:lib", ""]);
    assert_eq!(sandbox.run("./program; LD_LIBRARY_PATH=other ./program"), "42\n7\n");
    patch(&sandbox, "program", "--force-rpath");
    assert_eq!(paths(), ["", "/a:/b:lib"]);
    assert_eq!(sandbox.run("LD_LIBRARY_PATH=other ./program"), "42\n");
    patch(&sandbox, "program", "--remove-rpath");
    assert_eq!(paths(), ["", ""]);
    assert!(!sandbox.attempt("./program").status.success());
}

#[test]
fn a_symbol_that_shares_the_run_paths_tail_keeps_its_name() {
    let sandbox = build(Cpu::X86_64, "-Wl,-rpath,/the/answer");
    assert_eq!(sandbox.run("readelf -p .dynstr program | grep -c 'answer$'"), "1\n");
    patch(&sandbox, "program", "--set-rpath lib");
    assert_eq!(sandbox.run("./program"), "42\n");
}

#[test]
fn libraries_are_added_first_swapped_and_removed() {
    let sandbox = build(Cpu::X86_64, "-Wl,-rpath,lib");
    patch(&sandbox, "program", "--add-needed libother.so --add-needed libc.so.6");
    assert_eq!(sandbox.run("./program"), "7\n");
    patch(&sandbox, "program", "--replace-needed libother.so libanswer.so --replace-needed libanswer.so libother.so");
    assert_eq!(tags(&sandbox, "program", "NEEDED"), ["libanswer.so", "libother.so", "libc.so.6"]);
    assert_eq!(sandbox.run("./program"), "42\n");
    // The program asks for a version of this one.
    assert!(patch(&sandbox, "program", "--remove-needed libother.so").contains("lose their versions"));
    assert_eq!(sandbox.run("rm lib/libother.so; ./program"), "42\n");
    assert!(patch(&sandbox, "program", "--remove-needed libtypo.so").contains("does not need libtypo.so"));
}

#[test]
fn a_program_without_its_versions_loads_an_older_library() {
    let sandbox = build(Cpu::X86_64, "-Wl,-rpath,lib");
    sandbox.write("versions", "ANSWER_0 { global: *; };");
    sandbox.run(&format!("gcc -shared -fPIC {PROGRAMS}/library.c -Wl,--version-script=versions -o lib/libanswer.so"));
    assert!(!sandbox.attempt("./program").status.success());
    patch(&sandbox, "program", "--clear-symbol-version answer");
    assert_eq!(sandbox.run("./program"), "42\n");
    patch(&sandbox, "program", "$(nm -D program | sed -n 's/.* \\(.*\\)@.*/--clear-symbol-version \\1/p')");
    assert!(!sandbox.run("objdump -pT program").contains("GLIBC"));
    assert_eq!(sandbox.run("./program; strip program 2>&1; ./program"), "42\n42\n");
}

#[test]
fn a_record_of_where_libraries_were_found_goes_once_it_is_stale() {
    let sandbox = build(Cpu::X86_64, "");
    let note = ".section .note.nixos.ldcache, \"a\", @note\n.balign 4\n.long 6, 8, 0x63a86cb6\n";
    sandbox.write("note.s", format!("{note}.ascii \"NixOS\\0\\0\\0=/stale\\0\"\n"));
    sandbox
        .run(&format!("gcc -Wa,--noexecstack {PROGRAMS}/main.c note.s -Llib -lanswer -Wl,--build-id=none -o program"));
    patch(&sandbox, "program", "--set-soname unrelated");
    sandbox.run("grep -q /stale program; bolt-web-cli patch program --set-rpath lib -o edited");
    assert_eq!(sandbox.run("./edited; grep -c /stale edited || true"), "42\n0\n");
}

#[test]
fn the_default_folders_can_be_shut_out() {
    let sandbox = build(Cpu::X86_64, &format!("{LLD} -no-pie -Wl,-rpath,lib"));
    patch(&sandbox, "program", "--no-default-lib");
    assert!(String::from_utf8(sandbox.attempt("./program").stderr).unwrap().contains("libc.so.6: cannot open"));
    assert_eq!(sandbox.run("cp /lib/x86_64-linux-gnu/libc.so.6 lib; ./program"), "42\n");
}

#[test]
fn the_stack_becomes_executable_and_back() {
    let sandbox = sandbox!();
    for flags in ["", "-static", &format!("{LLD} -Wl,-z,nognustack")] {
        sandbox.run(&format!("gcc {flags} {PROGRAMS}/stack.c -o program"));
        for (option, permissions) in [("--set-execstack", "rwx\n"), ("--clear-execstack", "rw-\n")] {
            patch(&sandbox, "program", option);
            assert_eq!(sandbox.run("./program"), permissions, "{flags}");
        }
    }
}

#[test]
fn every_symbol_of_the_c_library_is_found_after_a_round_of_renaming() {
    let sandbox = sandbox!();
    sandbox.run(
        "cp /lib/x86_64-linux-gnu/libc.so.6 .
        nm -D --defined-only libc.so.6 | awk '$2 != \"A\" { sub(/@.*/, \"\", $3); print $3 }' | sort -u >names
        sed 's/.*/& my_&/' names >there; sed 's/.*/my_& &\\r/' names >back
        bolt-web-cli patch libc.so.6 --rename-dynamic-symbols there -o renamed; nm -D renamed | grep my_printf@@GLIBC
        mkdir lib; bolt-web-cli patch renamed --rename-dynamic-symbols back -o lib/libc.so.6
        nm -D libc.so.6 | sort >before; nm -D lib/libc.so.6 | sort | diff before -",
    );
    assert_eq!(sandbox.run("LD_BIND_NOW=1 LD_LIBRARY_PATH=lib python3 -c 'print(6 * 7)'"), "42\n");
}

#[test]
fn what_does_not_fit_the_file_is_refused() {
    let sandbox = build(Cpu::X86_64, "");
    sandbox.run(&format!(
        "gcc -c {PROGRAMS}/stack.c; gcc -static stack.o -o static; gcc -static-pie stack.o -o static-pie
        echo first second >twice; printf 'a b\\n\\nc\\n' >short; echo 'a@V b' >versioned
        echo '[{{\"op\": \"force-rpath\"}}, {{\"op\": \"add-needed\", \"library\": \"a\\u0000\"}}]' >nul.json"
    ));
    let too_long = format!("program --set-interpreter {}", long_folder().repeat(14));
    for (arguments, reason) in [
        ("static --set-rpath /a", "edit 1 (set-rpath): the file is statically linked"),
        ("static-pie --add-needed a", "statically linked"),
        ("stack.o --clear-execstack", "only an executable or a shared library"),
        ("/lib64/ld-linux-x86-64.so.2 --set-rpath /a", "the dynamic loader itself"),
        ("lib/libanswer.so --set-interpreter /a", "this shared library has no interpreter"),
        ("lib/libanswer.so --rename-dynamic-symbols twice", "would define second twice"),
        ("program --rename-dynamic-symbols short", "short: line 3"),
        ("program --rename-dynamic-symbols versioned", "a@V has a version"),
        ("program --set-soname ''", "the name is empty"),
        ("program nul.json", "edit 2 (add-needed"),
        ("program", "give a list of edits"),
        (&too_long, "at most 4095 bytes"),
    ] {
        let complaint = sandbox.refusal(&format!("bolt-web-cli patch {arguments} -o refused"));
        assert!(complaint.contains(reason) && !sandbox.path("refused").exists(), "{complaint}");
    }
}
