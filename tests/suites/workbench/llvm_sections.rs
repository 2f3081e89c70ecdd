//! The call-graph profile, the address-significance table and XRay's map.

use bolt_web_tests::{Sandbox, hex, sandbox};
use serde_json::{Value, json};

use crate::fixtures::{SOURCES, patch};

fn inspect(sandbox: &Sandbox, file: &str, key: &str) -> Value {
    sandbox.json(&format!("bolt-web-cli inspect {file} --json"))[key].take()
}

fn linked_order(sandbox: &Sandbox, object: &str) -> String {
    let listing = sandbox.run(&format!("ld.lld-19 -e a {object} -o linked; llvm-nm-19 -gnj linked"));
    listing.split_whitespace().collect()
}

#[test]
fn lld_orders_functions_by_an_upgraded_call_graph_after_strip() {
    let sandbox = sandbox!();
    sandbox.run(&format!("yaml2obj-19 {SOURCES}/old_call_graph.yaml -o old.o"));
    let edges = json!([{"caller": "d", "callee": "b", "weight": 1000}, {"caller": "b", "callee": "c", "weight": 500}]);
    assert_eq!(
        inspect(&sandbox, "old.o", "call_graph"),
        json!({"form": "symbol_indices", "edges": edges, "problem": null})
    );
    assert!(sandbox.run("bolt-web-cli check old.o").contains("call-graph-old"));
    assert_eq!(linked_order(&sandbox, "old.o"), "abcd");

    patch(&sandbox, "old.o", json!([{"op": "upgrade-call-graph"}]));
    // GNU strip turns the REL pairs into RELA.
    for strip in ["cp out new.o", "strip -x out -o new.o", "llvm-strip-19 -x out -o new.o"] {
        sandbox.run(strip);
        assert_eq!(
            inspect(&sandbox, "new.o", "call_graph"),
            json!({"form": "relocations", "edges": edges, "problem": null})
        );
        assert_eq!(linked_order(&sandbox, "new.o"), "dbca", "{strip}");
    }

    sandbox.run("strip -x old.o -o stale.o");
    assert!(sandbox.refusal("bolt-web-cli patch stale.o edits.json -o out").contains("cannot be trusted"));
}

#[test]
fn the_assemblers_call_graph_is_read() {
    let sandbox = sandbox!();
    sandbox.write("graph.s", ".globl a\na: nop\n.cg_profile a, b, 7\n.cg_profile b, c, 9\n");
    for target in ["x86_64", "i386", "powerpc64"] {
        sandbox.run(&format!("llvm-mc-19 -triple {target}-linux-gnu -filetype obj graph.s -o graph.o"));
        let edges = json!([{"caller": "a", "callee": "b", "weight": 7}, {"caller": "b", "callee": "c", "weight": 9}]);
        assert_eq!(inspect(&sandbox, "graph.o", "call_graph")["edges"], edges);
    }
}

#[test]
fn address_significance_survives_our_edits_but_not_objcopy() {
    let sandbox = sandbox!();
    sandbox.run(&format!("clang-19 -O1 -c {SOURCES}/portable.c -o clang.o; objcopy clang.o copied.o"));
    patch(
        &sandbox,
        "clang.o",
        json!([{"op": "add-import", "symbol": "new"}, {"op": "redirect-import", "from": "imported", "to": "new"}]),
    );
    let listing = sandbox.run("llvm-readobj-19 --addrsig clang.o");
    let names: Vec<&str> =
        listing.lines().filter_map(|line| line.trim().strip_prefix("Sym: ")?.split(' ').next()).collect();
    assert!(names.contains(&"twice"));
    for file in ["clang.o", "out"] {
        assert_eq!(inspect(&sandbox, file, "address_significance"), json!({"symbols": names, "problem": null}));
    }
    assert!(inspect(&sandbox, "copied.o", "address_significance")["problem"].is_string());
    assert!(sandbox.run("bolt-web-cli check copied.o").contains("addrsig-invalid"));
}

#[test]
fn xray_ids_are_those_of_llvm_xray() {
    let sandbox = sandbox!();
    for target in ["x86_64", "aarch64"] {
        let flags = "-O1 -fno-inline -fPIC -fxray-instrument -fxray-instruction-threshold=1";
        sandbox.run(&format!("clang-19 --target={target}-linux-gnu {flags} -c {SOURCES}/portable.c -o xray.o; ld.lld-19 -shared xray.o -o xray.so"));
        let theirs = sandbox.run("llvm-xray-19 extract --symbolize xray.so");
        let theirs: Vec<&str> = theirs.lines().filter(|line| line.starts_with("- {")).collect();
        let (linked, object) = (inspect(&sandbox, "xray.so", "xray"), inspect(&sandbox, "xray.o", "xray"));
        assert!(
            theirs.len() >= 4 && [&linked, &object].iter().all(|sleds| sleds.as_array().unwrap().len() == theirs.len())
        );
        for (index, line) in theirs.into_iter().enumerate() {
            let sled = &linked[index];
            let (id, address, function) = (&sled["id"], hex(&sled["address"]), hex(&sled["function"]));
            let [kind, name] = ["kind", "name"].map(|key| sled[key].as_str().unwrap());
            let ours = format!(
                "- {{ id: {id}, address: {address:#X}, function: {function:#X}, kind: {kind}, always-instrument: false, function-name: {name}, version: 2 }}"
            );
            assert_eq!(ours, line);
            assert_eq!((&object[index]["id"], &object[index]["name"]), (id, &sled["name"]));
        }
    }
}
