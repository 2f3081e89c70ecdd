//! Edited programs, run.

use bolt_web_core::workbench::{EditList, Workbench};
use bolt_web_tests::{Cpu, Sandbox, sandbox};
use serde_json::json;

use crate::fixtures::{SOURCES, address, patch, without_section_headers};

const UNEDITED: &str = "1 0 65 65\n";

fn build(cpu: Cpu, flags: &str) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!("{} -fno-builtin {SOURCES}/pointers.c {flags} -o program", cpu.tool("gcc")));
    sandbox
}

fn output(sandbox: &Sandbox, cpu: Cpu) -> String {
    sandbox.run(&format!("{} ./out", cpu.emulator()))
}

#[test]
fn a_pointer_is_retargeted_however_it_is_kept() {
    let x86 = [
        "-pie",
        "-Wl,-z,pack-relative-relocs",
        "-no-pie",
        "-static",
        "-static-pie",
        "-fuse-ld=mold",
        "-Wl,--emit-relocs",
    ];
    let lld =
        ["-fuse-ld=lld -B/usr/lib/llvm-19/bin", "-fuse-ld=lld -B/usr/lib/llvm-19/bin -Wl,-z,pack-relative-relocs"];
    let builds =
        x86.iter().chain(&lld).map(|&flags| (Cpu::X86_64, flags)).chain([(Cpu::AArch64, ""), (Cpu::RiscV64, "")]);
    for (cpu, flags) in builds {
        let sandbox = build(cpu, flags);
        let [pointer, unset] = ["pointer", "unset"].map(|name| address(&sandbox, "program", name));
        let has_relr = sandbox.run("bolt-web-cli relocs program --json").contains("RELR");
        assert_eq!(has_relr, flags.contains("pack-relative-relocs"));

        patch(&sandbox, "program", json!([{"op": "point-at", "offset": pointer, "symbol": "two"}]));
        assert_eq!(output(&sandbox, cpu), "2 0 65 65\n", "{flags}");
        let changed = sandbox.run("cmp -l program out || true").lines().count();
        assert!((1..=2).contains(&changed) && sandbox.read("program").len() == sandbox.read("out").len(), "{flags}");

        patch(&sandbox, "program", json!([{"op": "point-at", "offset": unset, "symbol": "two"}]));
        assert_eq!(output(&sandbox, cpu), "1 2 65 65\n", "{flags}");
        sandbox.run(&format!("{} out", cpu.tool("strip")));
        assert_eq!(output(&sandbox, cpu), "1 2 65 65\n", "{flags}, stripped");
    }
}

#[test]
fn addend_symbol_add_and_remove_take_effect() {
    for flags in ["", "-Wl,-z,pack-relative-relocs"] {
        let sandbox = build(Cpu::X86_64, flags);
        let [pointer, unset, two] = ["pointer", "unset", "two"].map(|name| address(&sandbox, "program", name));
        sandbox.write("bare", without_section_headers(&sandbox.read("program")));
        sandbox.run("chmod +x bare");
        let add = json!({"op": "add", "offset": unset, "type": "R_X86_64_64", "symbol": "abs"});
        for (edits, expected) in [
            (json!([]), UNEDITED),
            (json!([{"op": "set-addend", "offset": pointer, "addend": two}]), "2 0 65 65\n"),
            (json!([{"op": "set-symbol", "offset": pointer, "symbol": "abs"}]), "65 0 65 65\n"),
            (json!([add]), "1 65 65 65\n"),
            (json!([add, {"op": "remove", "offset": unset}]), UNEDITED),
        ] {
            for file in ["program", "bare"] {
                patch(&sandbox, file, edits.clone());
                assert_eq!(output(&sandbox, Cpu::X86_64), expected, "{flags} {file} {edits}");
            }
        }
    }
}

#[test]
fn a_read_only_pointer_of_a_fixed_program_takes_an_export_or_an_address() {
    let sandbox = sandbox!();
    sandbox.write("table.c", "int one() { return 1; } int two() { return 42; } int (*const table[])() = {0, one}; int main(int n) { return table[n](); }");
    sandbox.run("gcc -no-pie -fno-pie -rdynamic table.c -o program; strip program -o stripped");
    let slot = format!("{:#x}", sandbox.symbols("program")["table"] + 8);
    for symbol in ["two".to_owned(), address(&sandbox, "program", "two")] {
        patch(&sandbox, "stripped", json!([{"op": "point-at", "offset": slot, "symbol": symbol}]));
        assert_eq!(sandbox.attempt("./out").status.code(), Some(42));
    }
}

#[test]
fn a_name_that_two_statics_share_is_refused() {
    let sandbox = sandbox!();
    sandbox.write("twin.c", "__attribute__((used)) static int two(void) { return 3; }");
    sandbox.run(&format!("gcc {SOURCES}/pointers.c twin.c -o program"));
    let edit = json!([{"op": "point-at", "offset": address(&sandbox, "program", "pointer"), "symbol": "two"}]);
    sandbox.write("edits.json", edit.to_string());
    assert!(sandbox.refusal("bolt-web-cli patch program edits.json -o out").contains("give an address"));
}

#[test]
fn an_import_is_redirected() {
    let x86 = ["-Wl,-z,lazy", "-Wl,-z,now", "-fno-plt", "-no-pie -fno-pie"].map(|flags| (Cpu::X86_64, flags));
    for (cpu, flags) in x86.into_iter().chain([(Cpu::AArch64, ""), (Cpu::RiscV64, "")]) {
        let sandbox = build(cpu, flags);
        let redirect = |from, to| json!({"op": "redirect-import", "from": from, "to": to});
        for (edits, expected) in [
            (json!([redirect("toupper", "abs")]), "1 0 65 97\n"),
            (json!([redirect("abs", "two")]), "1 0 2 65\n"),
            (json!([{"op": "add-import", "symbol": "tolower"}, redirect("abs", "tolower")]), "1 0 97 65\n"),
        ] {
            patch(&sandbox, "program", edits.clone());
            assert_eq!(output(&sandbox, cpu), expected, "{cpu:?} {flags} {edits}");
        }
    }
}

#[test]
fn an_edited_object_links() {
    let sandbox = build(Cpu::X86_64, "-c -fdata-sections");
    let edits = json!([
        {"op": "add-import", "symbol": "tolower"},
        {"op": "redirect-import", "from": "abs", "to": "tolower"},
        {"op": "point-at", "section": ".data", "offset": "0x0", "symbol": "two"},
        {"op": "point-at", "section": ".data.rel.local.pointer", "offset": "0x0", "symbol": "abs"},
    ]);
    patch(&sandbox, "program", edits.clone());
    for linker in ["bfd", "gold", "mold", "lld -B/usr/lib/llvm-19/bin"] {
        assert_eq!(
            sandbox.run(&format!("cp out out.o; gcc -fuse-ld={linker} out.o -o linked; ./linked")),
            "65 2 97 65\n"
        );
    }
    sandbox.run("cp program member.o; ar rc lib.a member.o; bolt-web-cli patch lib.a edits.json --member member.o -o again; cmp out again");
    assert!(sandbox.refusal("bolt-web-cli patch lib.a edits.json -o again").contains("--member"));
}

#[test]
fn a_new_table_joins_its_sections_group() {
    let sandbox = sandbox!();
    sandbox.write("group.s", ".section .data.slot,\"awG\",@progbits,slot,comdat\n.globl slot\nslot: .quad 0\n");
    sandbox.run("as group.s -o group.o");
    patch(&sandbox, "group.o", json!([{"op": "point-at", "section": ".data.slot", "offset": "0x0", "symbol": "slot"}]));
    assert!(sandbox.run("readelf -g out").contains(".rela.data.slot"));
    let linked = sandbox.run("cp out twin; ld.lld-19 -shared out twin -o lib.so; readelf -rW lib.so");
    assert_eq!(linked.matches("R_X86_64_64").count(), 1);
}

#[test]
fn a_bad_edit_names_its_entry_and_writes_nothing() {
    let sandbox = build(Cpu::X86_64, "");
    sandbox.run(&format!("gcc -c {SOURCES}/pointers.c -o object; gcc -static object -o static"));
    let [pointer, constant] = ["pointer", "constant"].map(|name| address(&sandbox, "program", name));
    let inside_pointer = format!("{:#x}", sandbox.symbols("program")["pointer"] + 4);
    let first = |file: &str, kind: &str| {
        sandbox.json(&format!("bolt-web-cli relocs {file} --type {kind} --json"))["relocations"][0].clone()
    };
    let (slot, call, ifunc) = (
        first("program", "R_X86_64_JUMP_SLOT"),
        first("object", "R_X86_64_PLT32"),
        first("static", "R_X86_64_IRELATIVE"),
    );
    let add = |offset: &str| json!({"op": "add", "offset": offset, "type": "R_X86_64_RELATIVE"});
    for (file, edit, reason) in [
        ("program", json!({"op": "set-addend", "offset": "0x1", "addend": "0x0"}), "no relocation there"),
        ("program", json!({"op": "set-addend", "offset": pointer, "addend": "12"}), "hex number"),
        ("program", json!({"op": "set-addend", "offset": pointer}), "missing field `addend`"),
        ("program", json!({"op": "remove", "offset": pointer, "sektion": ".data"}), "unknown field `sektion`"),
        ("program", json!({"op": "explode"}), "unknown variant"),
        ("program", json!({"op": "set-symbol", "offset": pointer, "symbol": "tow"}), "no symbol tow"),
        ("program", json!({"op": "set-type", "offset": pointer, "type": "R_AARCH64_ABS64"}), "no relocation type"),
        ("program", json!({"op": "set-type", "offset": pointer, "type": "R_X86_64_PLT32"}), "loaders do not apply"),
        ("program", json!({"op": "set-type", "offset": pointer, "type": "R_X86_64_GLOB_DAT"}), "needs a symbol"),
        (
            "program",
            json!({"op": "set-type", "offset": pointer, "type": "R_X86_64_IRELATIVE", "addend": constant}),
            "resolver",
        ),
        (
            "program",
            json!({"op": "set-type", "offset": pointer, "type": "R_X86_64_TPOFF64", "symbol": "abs"}),
            "thread-local",
        ),
        ("program", json!({"op": "set-addend", "offset": slot["offset"], "addend": "0x8"}), "takes no addend"),
        ("program", add(&constant), "not writable"),
        ("program", add(&inside_pointer), "overlaps"),
        ("program", add("0xffffffffffffffff"), "not all in one segment"),
        ("program", json!({"op": "redirect-import", "from": "main", "to": "abs"}), "no relocation refers"),
        (
            "object",
            json!({"op": "set-addend", "section": ".text", "offset": call["offset"], "addend": "0x100000000"}),
            "out of range",
        ),
        (
            "object",
            json!({"op": "add", "section": ".data", "offset": "0x4", "type": "R_X86_64_64"}),
            "not all in the section",
        ),
        (
            "object",
            json!({"op": "add", "section": ".data", "offset": "0x0", "type": "R_X86_64_8", "addend": "0x100"}),
            "holds only",
        ),
        ("object", json!({"op": "add", "offset": "0x0", "type": "R_X86_64_64"}), "section"),
        ("static", json!({"op": "remove", "offset": ifunc["offset"]}), "only its addends"),
        ("static", add(&address(&sandbox, "static", "unset")), "nothing would apply"),
    ] {
        let harmless = match file {
            "static" => json!({"op": "set-addend", "offset": ifunc["offset"], "addend": ifunc["addend"]}),
            _ => json!({"op": "add-import", "symbol": "printf"}),
        };
        sandbox.write("edits.json", json!([harmless, edit]).to_string());
        let complaint = sandbox.refusal(&format!("bolt-web-cli patch {file} edits.json -o out"));
        assert!(
            complaint.contains("edit 2") && complaint.contains(reason) && complaint.lines().count() == 1,
            "{edit}: {complaint}"
        );
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn an_exported_list_replays_on_its_own_build_only() {
    let sandbox = build(Cpu::X86_64, "");
    let mut bench = Workbench::open(sandbox.read("program")).unwrap();
    let edits = json!([{"op": "redirect-import", "from": "toupper", "to": "abs"}]).to_string();
    bench.set_edit_list(EditList::parse(edits.as_bytes()).unwrap()).unwrap();
    assert!(bench.set_edit_list(EditList::parse(br#"[{"op": "remove", "offset": "0x1"}]"#).unwrap()).is_err());
    let exported = bench.edit_list().to_json();

    sandbox.write("edits.json", format!("\u{feff}{}", exported.replace('\n', "\r\n")));
    sandbox.run("chmod 4751 program; bolt-web-cli patch program edits.json -o out; test $(stat -c %a out) = 751");
    assert_eq!(output(&sandbox, Cpu::X86_64), "1 0 65 97\n");
    assert!(sandbox.read("out") == *bench.patched().unwrap());
    assert!(sandbox.refusal("bolt-web-cli patch /bin/ls edits.json -o other").contains("another build"));
    assert!(sandbox.refusal("bolt-web-cli patch program edits.json -o program").contains("replace the input"));
    sandbox.write("edits.json", exported.replace("\"version\": 1", "\"version\": 3"));
    assert!(sandbox.refusal("bolt-web-cli patch program edits.json -o out").contains("version 3"));
}
