//! Each fault, put into a sound program, is found.

use bolt_web_elf::abi::{self, DynamicTag};
use bolt_web_elf::{Elf, Segment};
use bolt_web_tests::{Sandbox, sandbox};

use crate::fixtures::SOURCES;

fn build(sandbox: &Sandbox, flags: &str) -> Vec<u8> {
    sandbox.run(&format!("gcc {SOURCES}/pointers.c {flags} -o program"));
    sandbox.read("program")
}

/// The findings, as `severity code`. The exit status must agree with them.
fn findings(sandbox: &Sandbox, bytes: &[u8]) -> Vec<String> {
    sandbox.write("file", bytes);
    let output = sandbox.attempt("bolt-web-cli check file --json");
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let name = |finding: &serde_json::Value| format!("{} {}", finding["severity"], finding["code"]).replace('"', "");
    let found: Vec<String> = report["findings"].as_array().unwrap().iter().map(name).collect();
    assert_eq!(output.status.code(), Some(found.iter().any(|name| name.starts_with("error")).into()));
    found
}

fn overwritten(elf: &Elf, offset: u64, bytes: &[u8]) -> Vec<u8> {
    let mut copy = elf.data.to_vec();
    copy[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    copy
}

fn with_tag(elf: &Elf, tag: DynamicTag, new_tag: DynamicTag, value: u64) -> Vec<u8> {
    let index = elf.dynamic.iter().position(|entry| entry.tag == tag).unwrap() as u64;
    overwritten(
        elf,
        elf.dynamic_offset().unwrap().0 + 16 * index,
        &[new_tag.0.to_le_bytes(), value.to_le_bytes()].concat(),
    )
}

fn with_load(elf: &Elf, nth: usize, change: impl Fn(&mut Segment)) -> Vec<u8> {
    let (index, &(mut segment)) =
        elf.segments.iter().enumerate().filter(|(_, segment)| segment.kind == abi::PT_LOAD).nth(nth).unwrap();
    change(&mut segment);
    let mut bytes = Vec::new();
    segment.write(&mut elf.format.writer(&mut bytes));
    overwritten(elf, elf.header.segments_offset.0 + 56 * index as u64, &bytes)
}

#[test]
fn each_fault_is_found() {
    let sandbox = sandbox!();
    let bytes = build(&sandbox, "");
    let elf = &Elf::parse(&bytes).unwrap();
    assert_eq!(findings(&sandbox, &bytes), [""; 0]);

    let header = elf.segment(abi::PT_GNU_EH_FRAME).unwrap();
    let (rows, table) = (header.offset.0 + 12, &elf.segment_bytes(header)[12..]);
    let relocations = elf.section_named(".rela.dyn").unwrap().offset.0;
    let (rodata, relative) =
        (elf.section_named(".rodata").unwrap().address.0, elf.dynamic_value(abi::DT_RELACOUNT).unwrap());
    let with_value = |tag, value| with_tag(elf, tag, tag, value);
    let no_fini = with_tag(elf, abi::DT_FINI, abi::DT_DEBUG, 0);
    for (damaged, expected) in [
        (overwritten(elf, rows, &[&table[8..16], &table[..8]].concat()), "error eh-frame-hdr-unsorted"),
        (overwritten(elf, rows + 4, &table[12..16]), "error eh-frame-hdr-wrong"),
        (overwritten(elf, rows - 4, &1u32.to_le_bytes()), "error eh-frame-hdr-wrong"),
        (overwritten(elf, rows - 4, &u32::MAX.to_le_bytes()), "error eh-frame-hdr-wrong"),
        (overwritten(elf, rows - 8, &0u32.to_le_bytes()), "error eh-frame-hdr-wrong"),
        (with_value(abi::DT_RELACOUNT, relative + 1), "error relative-count"),
        (with_value(abi::DT_RELACOUNT, relative - 1), "warning relative-count"),
        (with_value(abi::DT_RELAENT, 16), "error relocation-entry-size"),
        (with_value(abi::DT_RELASZ, 1 << 40), "error damaged"),
        (overwritten(elf, relocations + 48, &rodata.to_le_bytes()), "error relocation-not-writable"),
        (overwritten(elf, relocations + 48, &(1u64 << 40).to_le_bytes()), "error relocation-not-writable"),
        (overwritten(elf, relocations + 24 * relative + 12, &999u32.to_le_bytes()), "error relocation-symbol"),
        (overwritten(elf, elf.section_named(".rela.plt").unwrap().offset.0 + 8, &[8]), "error plt-type"),
        (with_load(elf, 1, |segment| segment.memory_size += 0x1000), "error segments-overlap"),
        (with_load(elf, 1, |segment| segment.offset.0 += 8), "error segment-misaligned"),
        (with_load(elf, 1, |segment| segment.file_size += 8), "error segment-size"),
        (with_load(elf, 1, |segment| segment.flags = abi::PF_R), "error entry-not-code"),
        (with_load(elf, 1, |segment| segment.flags.0 = 7), "warning writable-code"),
        (with_value(abi::DT_FINI_ARRAY, elf.section_named(".data").unwrap().address.0), "warning outside-relro"),
        (with_value(abi::DT_FINI, 0), "error fini-hook"),
        (with_value(abi::DT_INIT, rodata), "error init-hook"),
        // The second entry is the fini array's; without it the slot holds a link-time address.
        (overwritten(elf, relocations + 24, &bytes[relocations as usize..][..8]), "error fini-hook"),
        (with_value(abi::DT_FINI_ARRAYSZ, 0), "warning fini-empty"),
        (with_tag(elf, abi::DT_FINI_ARRAYSZ, abi::DT_DEBUG, 0), "error hook-array"),
        (with_tag(&Elf::parse(&no_fini).unwrap(), abi::DT_FINI_ARRAY, abi::DT_DEBUG, 0), "warning fini-missing"),
        (bytes[..bytes.len() / 2].to_vec(), "error damaged"),
    ] {
        let found = findings(&sandbox, &damaged);
        assert!(found.iter().any(|name| name == expected), "{expected}: {found:?}");
    }
}

#[test]
fn every_linkers_layout_passes_and_only_llds_default_is_skewed() {
    let sandbox = sandbox!();
    let lld = "-fuse-ld=lld -B/usr/lib/llvm-19/bin";
    for flags in [
        "-Wl,-z,noseparate-code",
        "-fuse-ld=gold",
        "-static",
        "-static-pie",
        "-shared -fPIC",
        &format!("{lld} -Wl,--no-rosegment"),
        &format!("{lld} -Wl,-z,separate-code"),
    ] {
        assert_eq!(findings(&sandbox, &build(&sandbox, flags)), [""; 0], "{flags}");
    }
    assert_eq!(findings(&sandbox, &build(&sandbox, lld)), ["note eh-frame-hdr-skew"]);
    assert!(sandbox.run("bolt-web-cli check program").contains("differ by 0x1000"));
    sandbox.run("objcopy --only-keep-debug program debug");
    assert_eq!(findings(&sandbox, &sandbox.read("debug")), ["note debug-file"]);
}

#[test]
fn an_error_fails_the_check_though_nobody_reads_it() {
    let sandbox = sandbox!();
    let bytes = build(&sandbox, "");
    sandbox.write("cut", &bytes[..bytes.len() / 2]);
    sandbox.run(
        "mkfifo pipe; exec 4<>pipe 5>pipe 4<&-
         for file in program cut; do bolt-web-cli check $file >&5 && echo passed || echo failed; done > verdicts 2>&1",
    );
    assert_eq!(sandbox.read("verdicts"), b"passed\nfailed\n");
}
