//! What a caller counts on, and an edit does not mention.

use bolt_web_tests::Cpu;
use serde_json::{Value, json};

use crate::logging::log;
use crate::own_code::add_hook;
use crate::{Build, Kind, PROGRAMS};

fn build(cpu: Cpu, kind: Kind) -> Build {
    let build = Build::new(cpu, kind, "trusting.c");
    build.hook(&format!("{PROGRAMS}/trusting_hooks.c"), "");
    build
}

fn replace(function: &str, with: &str) -> Value {
    json!({"op": "replace-function", "function": function, "with": with})
}

#[test]
fn new_code_gets_an_aligned_stack() {
    let build = build(Cpu::X86_64, Kind::Pie);
    for caller in ["after_twice", "after_half"] {
        assert!(build.instructions(caller)[0].1.starts_with("call"), "{caller} must leave the stack unaligned");
    }
    build.patch(json!([add_hook(), replace("twice", "printing_twice"), replace("half", "spilling_half")]));
    build.expect("", "7 2.5 52 0\n", "1 2 3 4.5\n1 2 3 4.5\n");
}

#[test]
fn registers_are_kept_when_the_new_function_is_replaced_too() {
    for cpu in Cpu::ALL {
        let build = build(cpu, Kind::Pie);
        build.patch(json!([add_hook(), replace("twice", "uncalled"), replace("uncalled", "printing_twice")]));
        build.expect("", "7 2.5 52 0\n", "1 2 3 4.5\n1 2 3 4.5\n");
    }
}

#[test]
fn errno_is_kept_where_libc_is_part_of_the_file() {
    for cpu in Cpu::ALL {
        let build = build(cpu, Kind::Static);
        let address = format!("{:#x}", build.address("after_twice"));
        build.patch(json!([add_hook(), {"op": "call-at", "address": address, "call": "fail"}]));
        build.expect("", "7 2.5 52 0\n", "");
    }
}

#[test]
fn a_large_structure_arrives_whole_from_a_caller_with_a_frame_pointer() {
    let build = Build::new(Cpu::X86_64, Kind::Pie, "subject.c");
    for flags in ["-O0", "-O2 -fno-omit-frame-pointer -fstack-clash-protection"] {
        build.sandbox.run(&format!("gcc {flags} {PROGRAMS}/main.c {PROGRAMS}/subject.c -o original"));
        build.patch(json!([log("total", &[], Some("long"))]));
        build.expect("stack", "650 19900 113\n", "total() = 19900\n");
    }
}
