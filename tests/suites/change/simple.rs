//! `return`, `set-branch` and `set-bytes`.

use bolt_web_core::Hex;
use bolt_web_core::workbench::{EditList, Workbench};
use bolt_web_tests::Cpu;
use serde_json::json;

use crate::{Build, Kind, on_every_build};

/// The one conditional branch of `gate`.
pub fn branch_of_gate(build: &Build) -> String {
    let is_branch = |text: &str| ["je", "jne", "cbz", "cbnz", "beqz", "bnez"].iter().any(|it| text.starts_with(it));
    build.instructions("gate").into_iter().find(|(_, text)| is_branch(text)).unwrap().0
}

#[test]
fn functions_are_stubbed_and_branches_and_bytes_are_set_in_a_stripped_file() {
    on_every_build("subject.c", |build| {
        let [check, nothing, greeting] = ["check", "nothing", "greeting"].map(|it| format!("{:#x}", build.address(it)));
        let branch = branch_of_gate(build);
        build.sandbox.run(&format!("{} original", build.cpu.tool("strip")));
        build.expect("checks", "1 0 0 1\n", "");
        build.expect("gates", "open\nshut\nhello\n", "");

        build.patch(json!([
            {"op": "return", "function": check, "value": "-0x2a"},
            {"op": "return", "function": nothing},
            {"op": "set-bytes", "address": greeting, "bytes": "4a 45"},
            {"op": "set-branch", "address": branch, "taken": true},
        ]));
        build.expect("checks", "-42 -42 -42 1\n", "");
        let taken = build.run("gates").0;
        build.patch(json!([{"op": "set-branch", "address": branch, "taken": false}]));
        let mut both = [taken.replace("JEllo\n", ""), build.run("gates").0.replace("hello\n", "")];
        both.sort();
        assert_eq!(both, ["open\nopen\n", "shut\nshut\n"]);
        let [old, new] = ["original", "subject"].map(|name| build.sandbox.read(name));
        assert!(old.len() == new.len() && old.iter().zip(&new).filter(|(old, new)| old != new).count() <= 6);
    });
}

#[test]
fn code_bytes_must_be_whole_instructions() {
    for (cpu, returns_five, half) in [
        (Cpu::X86_64, "6a05 58 c3", "48"),
        (Cpu::AArch64, "a0008052 c0035fd6", "00000002"),
        (Cpu::RiscV64, "1545 8280", "0100 0100 0100"),
    ] {
        let build = Build::new(cpu, Kind::Pie, "subject.c");
        let set = |bytes: &str| json!([{"op": "set-bytes", "address": format!("{:#x}", build.address("check_last")), "bytes": bytes}]);
        if cpu == Cpu::X86_64 {
            assert!(build.refusal(set(returns_five)).contains("half an instruction: fill 1 more bytes"));
            build.patch(set("6a05 58 c3 90"));
        } else {
            assert!(build.refusal(set(half)).contains("instruction"), "{cpu:?}");
            build.patch(set(returns_five));
        }
        build.expect("checks", "1 5 0 1\n", "");
    }
}

#[test]
fn a_list_from_the_page_holds_its_object_and_the_changed_code_is_matched_with_the_old() {
    let build = Build::new(Cpu::X86_64, Kind::Pie, "subject.c");
    build
        .sandbox
        .write("hook.c", "int real(const char *, int); int mine(const char *key, int n) { return 7 + real(key, n); }");
    build.hook("hook.c", "");
    let (file, branch) = (build.sandbox.read("original"), branch_of_gate(&build));
    let mut bench = Workbench::open(&file[..]).unwrap();
    let offer = bench.offer_object("dropped.o", &build.sandbox.read("hook.o")).unwrap();
    assert_eq!((&offer.functions[..], &offer.originals[..]), (&["mine".to_owned()][..], &["real".to_owned()][..]));
    let list = json!([
        offer.edit,
        {"op": "replace-function", "function": "check", "with": "mine", "original": "real"},
        {"op": "set-branch", "address": branch, "taken": false},
    ]);
    let outcome = bench.set_edit_list(EditList::parse(list.to_string().as_bytes()).unwrap()).unwrap();
    let (check, branch) = (Hex(build.address("check")), branch.parse().unwrap());
    assert_eq!(outcome.places, [None, Some(check), Some(branch)]);

    let origins = |position| Vec::from_iter(bench.disassemble_changed(position).unwrap().iter().map(|it| it.origin));
    let positions = |position| bench.disassemble(position).unwrap().lines.into_iter().map(|line| Some(line.position));
    assert_eq!(origins(check), Vec::from_iter([None].into_iter().chain(positions(check))));
    assert_eq!(origins(branch), Vec::from_iter(positions(branch).map(|it| it.filter(|&it| it != branch))));
    assert!(bench.disassemble_changed(Hex(build.address("scale"))).unwrap().is_empty());

    let exported = bench.edit_list();
    assert_eq!(exported.version, 2);
    build.patch(serde_json::from_str(&exported.to_json()).unwrap());
    assert!(build.sandbox.read("subject") == *bench.patched().unwrap());
    build.expect("checks", "8 7 7 1\n", "");

    let bad = EditList::parse(br#"[{"op": "return", "function": "absent"}]"#).unwrap();
    assert!(bench.set_edit_list(bad).is_err() && bench.edit_list() == exported);
    bench.set_edits(Vec::new()).unwrap();
    assert!(*bench.patched().unwrap() == *file);
}
