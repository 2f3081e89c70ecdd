//! These edits with each other, with the other edits, and with the other passes.

use bolt_web_core::workbench::{EditList, Workbench};
use bolt_web_tests::{Cpu, calls};
use rayon::prelude::*;
use serde_json::json;

use crate::{LLD, build, long_folder, patch, tags};

#[test]
fn further_edits_use_the_room_that_the_first_made() {
    ["", LLD].into_par_iter().for_each(|linker| {
        let sandbox = build(Cpu::X86_64, linker);
        let many = String::from_iter((1..8).map(|n| format!(" --add-needed lib/{}libanswer.so", "./".repeat(n))));
        patch(
            &sandbox,
            "program",
            &format!("--set-interpreter /{} {many} --set-rpath {}", "i".repeat(40), long_folder()),
        );
        let size = sandbox.read("program").len();
        sandbox.run(
            "for n in $(seq 12); do
                bolt-web-cli patch program --set-rpath lib:$(seq -s: $((n * 7))) --set-interpreter $(seq -s/ $n) -o next
                bolt-web-cli patch next --add-needed lib/$(printf %${n}s | tr ' ' /)libanswer.so -o program
            done",
        );
        patch(&sandbox, "program", "--set-interpreter /lib64/ld-linux-x86-64.so.2");
        assert_eq!((sandbox.read("program").len(), tags(&sandbox, "program", "NEEDED").len()), (size, 21));
        assert_eq!(sandbox.run("./program"), "42\n");
    });
}

#[test]
fn a_payload_is_where_its_program_looks_and_section_headers_are_not_needed() {
    let sandbox = build(Cpu::X86_64, LLD);
    let options = format!("--set-rpath lib:{} --add-needed libm.so.6 --add-needed libdl.so.2", long_folder());
    sandbox.run("llvm-strip-19 --strip-sections program -o bare");
    for file in ["program", "bare"] {
        let (mut bytes, payload) = (sandbox.read(file), b"a payload".repeat(999));
        let start = bytes.len();
        bytes.extend(&payload);
        sandbox.write(file, bytes);
        patch(&sandbox, file, &options);
        let edited = sandbox.read(file);
        assert!(edited[start..].starts_with(&payload) && edited.ends_with(&payload));
        assert_eq!(sandbox.run(&format!("./{file}")), "42\n");
        sandbox.run(&format!("bolt-web-cli patch {file} {options} -o again; cmp {file} again"));
    }
}

#[test]
fn an_edited_program_is_instrumented_and_optimised_and_those_are_edited() {
    Cpu::ALL.into_par_iter().for_each(|cpu| {
        let (sandbox, run) = (build(cpu, ""), cpu.emulator());
        patch(&sandbox, "program", "--set-rpath lib --add-needed libm.so.6");
        sandbox.run("bolt-web-cli instrument program -o counting");
        patch(&sandbox, "counting", &format!("--add-rpath {}", long_folder().repeat(9)));
        assert_eq!(sandbox.run(&format!("{run} ./counting")), "42\n");
        assert_eq!(calls(&sandbox.report("program"), "main"), Some(1));
        sandbox.run("bolt-web-cli optimize program profiles -o fast");
        patch(&sandbox, "fast", "--replace-needed libanswer.so libother.so");
        assert_eq!(sandbox.run(&format!("{run} ./fast")), "7\n");
    });
}

#[test]
fn an_import_can_come_from_a_library_that_the_same_list_adds() {
    let sandbox = build(Cpu::X86_64, "");
    sandbox.write("mine.c", "int mine(void) { return 9; }");
    sandbox.write("mine.map", "MINE_1 { mine; };");
    sandbox.run("gcc -shared -fPIC mine.c -Wl,--version-script=mine.map -o lib/libmine.so");
    let edits = json!([
        {"op": "add-import", "symbol": "mine@MINE_1"},
        {"op": "redirect-import", "from": "answer", "to": "mine"},
        {"op": "log-calls", "function": "main", "returns": "int"},
        {"op": "add-needed", "library": "libmine.so"},
    ]);
    sandbox.write("edits.json", edits.to_string());
    patch(&sandbox, "program", "edits.json --set-rpath '$ORIGIN/lib'");
    assert_eq!(sandbox.run("./program 2>log; cat log"), "9\nmain() = 0\n");
}

#[test]
fn a_list_gives_the_same_bytes_as_options_and_its_view_is_undone() {
    let sandbox = build(Cpu::X86_64, "");
    sandbox.write("map", "printf print");
    let list = json!([
        {"op": "set-interpreter", "path": "/i"},
        {"op": "set-soname", "name": "s"},
        {"op": "remove-rpath"},
        {"op": "force-rpath"},
        {"op": "set-rpath", "path": "/a"},
        {"op": "add-rpath", "path": "/b"},
        {"op": "remove-needed", "library": "libanswer.so"},
        {"op": "replace-needed", "from": "libc.so.6", "to": "c"},
        {"op": "add-needed", "library": "m"},
        {"op": "clear-symbol-version", "symbol": "printf"},
        {"op": "no-default-lib"},
        {"op": "clear-execstack"},
        {"op": "set-execstack"},
        {"op": "rename-dynamic-symbols", "names": [["printf", "print"]]},
    ]);
    let mut bench = Workbench::open(sandbox.read("program")).unwrap();
    bench.set_edit_list(EditList::parse(list.to_string().as_bytes()).unwrap()).unwrap();
    patch(
        &sandbox,
        "program",
        "--set-interpreter /i --set-soname s --set-rpath /a --add-rpath /b --force-rpath --remove-needed libanswer.so \
         --replace-needed libc.so.6 c --add-needed m --clear-symbol-version printf --no-default-lib --set-execstack \
         --rename-dynamic-symbols map",
    );
    assert!(*bench.patched().unwrap() == sandbox.read("program"));
    let view = json!({
        "interpreter": "/i", "soname": "s", "needed": ["m", "c"], "run_path": "/a:/b", "is_rpath": true,
        "no_default_lib": true, "executable_stack": true, "can_need_libraries": true,
    });
    assert_eq!((json!(bench.loader_view().unwrap()), bench.edit_list().version), (view, 2));
    bench.set_edits(Vec::new()).unwrap();
    assert_eq!(bench.loader_view().unwrap().needed, ["libanswer.so", "libc.so.6"]);
    assert!(*bench.patched().unwrap() == *bench.bytes());
}
