//! A file of the wrong kind is named for what it is, by every command and in every place.

use bolt_web_elf::abi;
use bolt_web_tests::{Sandbox, sandbox};

use crate::draft::{Draft, SAMPLE, half_words};

const KINDS: [(&str, &str); 15] = [
    ("echo '#!/bin/sh'", "a script"),
    ("cat /usr/lib/x86_64-linux-gnu/libc.so", "a linker script"),
    ("printf 'SECTIONS\\n{\\n}\\n'", "a linker script"),
    ("echo nop | llvm-mc-19 -triple arm64-apple-macos -filetype obj", "Mach-O"),
    ("printf 'MZ\\220\\0'", "(PE)"),
    ("echo nop | llvm-mc-19 -triple x86_64-windows-msvc -filetype obj", "(COFF)"),
    ("pzstd -qc < program", "a zstd file"),
    ("printf '\\2!L\\30'", "an LZ4 file"),
    ("gzip < program", "a gzip file"),
    ("xz < program", "an xz file"),
    ("xz --format=lzma < program", "an LZMA file"),
    ("tar c program", "a tar archive"),
    ("echo '[]' | iconv -t UTF-16", "UTF-16"),
    ("echo 'version https://git-lfs.github.com/spec/v1'", "Git LFS"),
    ("printf '\\1\\2\\3'", "not "),
];

const AS_PROGRAM: [&str; 8] = [
    "inspect file",
    "relocs file",
    "check file",
    "patch file edits.json -o out",
    "instrument file -o out",
    "optimize file profile -o out",
    "report file profile",
    "run -- ./file",
];
const AS_PROFILE: [&str; 3] = ["report program file", "merge profile file -o out", "optimize program file -o out"];
const AS_EDITS: &str = "patch program file -o out";

fn with_sound_files() -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        r#"cp {SAMPLE} program; cp {SAMPLE}.bwprof profile; echo '[{{"op": "add-import", "symbol": "x"}}]' > edits.json"#
    ));
    sandbox
}

#[track_caller]
fn assert_named(sandbox: &Sandbox, make: &str, commands: &[&str], expected: &str) {
    sandbox.run(&format!("({make}) > file; chmod +x file"));
    for command in commands {
        let complaint = sandbox.refusal(&format!("bolt-web-cli {command}"));
        let is_named = complaint.contains("file") && complaint.contains(expected) && complaint.lines().count() == 1;
        assert!(is_named && !sandbox.path("out").exists(), "{make}\n{command}\n{complaint}");
    }
}

#[test]
fn in_the_place_of_a_program() {
    let sandbox = with_sound_files();
    let others = [("true", "empty"), ("echo hello", "a text file"), ("cat profile", "profile")];
    for (make, expected) in KINDS.into_iter().chain(others).chain([("head -c 40 program", "truncated")]) {
        let takers: &[&str] = match expected {
            "a tar archive" => &["instrument", "optimize", "report"],
            "a script" => &["run"],
            _ => &[],
        };
        let commands = AS_PROGRAM.into_iter().filter(|command| !takers.iter().any(|it| command.starts_with(it)));
        assert_named(&sandbox, make, &Vec::from_iter(commands), expected);
    }
}

#[test]
fn in_the_place_of_a_profile_or_an_edit_list() {
    let sandbox = with_sound_files();
    for (make, expected) in KINDS.into_iter().chain([("cat program", "an ELF file")]) {
        assert_named(&sandbox, make, &[AS_EDITS], expected);
        assert_named(&sandbox, make, &AS_PROFILE, expected);
    }
}

/// As UPX leaves a library: with a header anywhere, a trailer that leads to it, and a stale program header.
fn packed_library() -> Vec<u8> {
    let mut draft = Draft::new();
    let header = draft.add(b"\0\0\0\0UPX!\0\0\0\0");
    let stale = draft.segment(abi::PT_GNU_EH_FRAME);
    (stale.kind, stale.file_size) = (abi::PT_NULL, 1 << 20);
    [draft.finish(), b"UPX!".to_vec(), vec![0; 28], half_words([header + 12])].concat()
}

#[test]
fn a_packed_program_is_shown_as_such_and_never_changed() {
    let sandbox = with_sound_files();
    sandbox.write("packed", packed_library());
    for make in ["cat packed", "cat packed program"] {
        // `run` lets such a program run uncounted, unless the report is to be of the program alone.
        let commands = [&AS_PROGRAM[3..7], &["run --format lcov -o out -- ./file"]].concat();
        assert_named(&sandbox, make, &commands, "packed by UPX: unpack it first");
        for command in &AS_PROGRAM[..3] {
            let said = sandbox.run(&format!("bolt-web-cli {command} 2>&1"));
            assert!(said.contains("packed by UPX") && !said.contains("damaged"), "{make}\n{command}\n{said}");
        }
    }
    assert_named(&sandbox, "head -c -36 packed", &AS_PROGRAM[4..5], "damaged");
}

#[test]
fn a_program_that_carries_a_packed_one_is_not_packed() {
    let sandbox = with_sound_files();
    sandbox.write("packed", packed_library());
    sandbox.run("llvm-objcopy-19 --strip-sections program bare; cat bare packed edits.json > file");
    sandbox.run("bolt-web-cli instrument file -o out");
}

#[test]
fn text_as_editors_save_it_reads_the_same() {
    let sandbox = with_sound_files();
    sandbox.run(r#"bolt-web-cli report program profile --format fdata > fdata; sed 's/,/,\n/' edits.json > edits"#);
    for (clean, command) in [("fdata", "optimize program file"), ("edits", "patch program file")] {
        sandbox.run(&format!("cp {clean} file; bolt-web-cli {command} -o expected"));
        for change in [
            r"sed 's/$/\r/'",
            r"sed '1s/^/\xef\xbb\xbf/'",
            r"tr '\n' '\r' <",
            "head -c -1",
            r"sed 's/ /\t /; s/$/ \n/'",
        ] {
            sandbox.run(&format!("{change} {clean} > file; bolt-web-cli {command} -o out; cmp out expected"));
        }
    }
}

#[test]
fn a_stray_space_does_not_make_another_import() {
    let list = r#"echo '[{"op": "add-import", "symbol": "getpid "}]' > file"#;
    assert!(with_sound_files().refusal(&format!("{list}; bolt-web-cli {AS_EDITS}")).contains("spaces around it"));
}
