//! Agreement with `llvm-readobj -r`.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use bolt_web_core::workbench::{Severity, Workbench, archive_members, check};
use bolt_web_elf::{Elf, RelocationMap};
use bolt_web_tests::{Sandbox, hex, sandbox};
use serde_json::Value;

use crate::fixtures::{FIXTURES, without_section_headers};

const SYSTEM_FOLDERS: [&str; 4] =
    ["/usr/bin", "/usr/lib/x86_64-linux-gnu", "/usr/aarch64-linux-gnu/lib", "/usr/riscv64-linux-gnu/lib"];

/// Table, offset, type, symbol, and the addend if the table holds it.
#[derive(Debug, PartialEq)]
struct Row(String, u64, String, String, Option<u64>);

fn theirs(sandbox: &Sandbox, file: &str) -> Vec<Row> {
    let (mut table, mut rows) = ("", Vec::new());
    let number = |text: &str| u64::from_str_radix(&text[2..], 16).unwrap();
    for line in sandbox.run(&format!("llvm-readobj-19 -r '{file}'")).lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Section", _, name, "{"] => table = name,
            [offset, kind, ref rest @ ..] if line.starts_with("    0x") => {
                let addend = rest.last().filter(|last| last.starts_with("0x")).map(|addend| number(addend));
                let symbol = rest[..rest.len() - usize::from(addend.is_some())].join(" ").replace("@@", "@");
                rows.push(Row(table.into(), number(offset), kind.into(), symbol, addend));
            }
            _ => {}
        }
    }
    rows
}

fn ours(sandbox: &Sandbox, file: &str, is_64: bool) -> Vec<Row> {
    let row = |line: &str| {
        let row: Value = serde_json::from_str(line.trim_end_matches(',')).unwrap();
        let text = |key: &str| row[key].as_str().unwrap_or_default().to_owned();
        let version = row["version"].as_str().map(|version| format!("@{version}")).unwrap_or_default();
        let symbol = Some(text("symbol").trim().replace("@@", "@") + &version)
            .filter(|name| !name.is_empty())
            .unwrap_or("-".into());
        let addend = ["RELA", "CREL", "Android RELA"].contains(&&*text("encoding")).then(|| {
            text("addend").parse::<bolt_web_core::SignedHex>().unwrap().0 as u64
                & if is_64 { u64::MAX } else { u32::MAX.into() }
        });
        Row(text("table"), hex(&row["offset"]), text("type"), symbol, addend)
    };
    sandbox
        .run(&format!("bolt-web-cli relocs '{file}' --json"))
        .lines()
        .filter(|line| line.starts_with("  {"))
        .map(row)
        .collect()
}

/// Returns how many relocations agree.
pub fn compare(sandbox: &Sandbox, file: &str, is_64: bool) -> Result<usize, String> {
    let (ours, mut theirs) = (ours(sandbox, file, is_64), theirs(sandbox, file));
    for (our, their) in ours.iter().zip(&mut theirs) {
        // It prints a zero where a packed table has no addend.
        their.4 = their.4.filter(|&addend| addend != 0 || our.4.is_some());
        // It does not know which type RELR stands for on 32-bit PowerPC.
        if (&*their.0, &*their.2) == (".relr.dyn", "R_PPC_NONE") {
            their.2 = "R_PPC_RELATIVE".into();
        }
        if our != their {
            return Err(format!("{file}: we read {our:x?}, and llvm-readobj {their:x?}"));
        }
    }
    if ours.len() == theirs.len() {
        Ok(ours.len())
    } else {
        Err(format!("{file}: {} rows, not {}", ours.len(), theirs.len()))
    }
}

/// What must hold of any sound file, besides its listing.
fn verify(name: &str, bytes: &[u8]) -> Result<(), String> {
    let mut bench = Workbench::open(bytes).map_err(|error| format!("{name}: {error}"))?;
    bench.set_edits(Vec::new()).unwrap();
    if *bench.patched().unwrap() != *bytes {
        return Err(format!("{name}: an empty edit list changed it"));
    }
    if let Some(finding) = check(bytes).unwrap().iter().find(|finding| finding.severity == Severity::Error) {
        return Err(format!("{name}: {}", finding.message));
    }
    let loader_view = |elf: &Elf| {
        let map = RelocationMap::read(elf);
        let entries: Vec<_> =
            map.loaded().map(|(_, entry)| (entry.offset, entry.kind, entry.symbol, entry.addend)).collect();
        (elf.dynamic_symbols.len(), elf.identity(), elf.kind(), entries)
    };
    if !bench.elf().dynamic.is_empty()
        && loader_view(bench.elf()) != loader_view(&Elf::parse(&without_section_headers(bytes)).unwrap())
    {
        return Err(format!("{name}: it reads differently without section headers"));
    }
    Ok(())
}

fn verify_system_file(sandbox: &Sandbox, path: &Path) -> Result<usize, String> {
    let (name, bytes) = (path.to_str().unwrap(), fs::read(path).unwrap());
    let members = match archive_members(&bytes).unwrap() {
        Some(members) => members.iter().filter(|member| member.is_elf).map(|member| member.bytes(&bytes)).collect(),
        None => vec![&bytes[..]],
    };
    members.iter().try_for_each(|member| verify(name, member))?;
    compare(sandbox, name, members.first().is_none_or(|member| member[4] == 2))
}

/// ELF files and static libraries, in subfolders too.
fn system_files(folder: &Path, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, kind, mut magic) = (entry.path(), entry.file_type().unwrap(), [0; 4]);
        if kind.is_dir() {
            system_files(&path, found);
        } else if kind.is_file()
            && fs::File::open(&path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
            && matches!(&magic, b"\x7fELF" | b"!<ar")
        {
            found.push(path);
        }
    }
}

fn sweep(choose: impl Fn(&mut Vec<PathBuf>)) {
    let sandbox = sandbox!();
    let mut results = Vec::new();
    for folder in SYSTEM_FOLDERS {
        let mut files = Vec::new();
        system_files(Path::new(folder), &mut files);
        files.sort();
        choose(&mut files);
        assert!(!files.is_empty(), "{folder} has no ELF files");
        results.extend(files.iter().map(|path| verify_system_file(&sandbox, path)));
    }
    println!("{} files, {} relocations", results.len(), results.iter().flatten().sum::<usize>());
    let failures: Vec<String> = results.into_iter().filter_map(Result::err).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_encoding_class_and_byte_order() {
    let sandbox = sandbox!();
    let (mut seen, mut failures) = (std::collections::BTreeSet::new(), Vec::new());
    for fixture in FIXTURES.iter() {
        let summary = Workbench::open(&fixture.bytes[..]).unwrap().summary();
        seen.extend(summary.tables.iter().map(|table| (table.encoding, summary.bits, summary.big_endian)));
        assert!(summary.relocation_count > 80, "{}", fixture.name);
        sandbox.write(&fixture.name, &fixture.bytes);
        failures.extend(compare(&sandbox, &fixture.name, summary.bits == 64).err());
        failures.extend(verify(&fixture.name, &fixture.bytes).err());
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    for encoding in ["RELA", "REL", "RELR", "CREL"] {
        assert_eq!(seen.iter().filter(|(seen, ..)| *seen == encoding).count(), 4, "{encoding}: {seen:?}");
    }
    assert_eq!(seen.iter().filter(|(seen, ..)| seen.starts_with("Android")).count(), 4);
}

#[test]
fn a_sample_of_system_files() {
    sweep(|files| {
        files.retain(|path| path.metadata().unwrap().len() < 3 << 20);
        *files = files.iter().step_by(files.len().div_ceil(12).max(1)).cloned().collect();
    });
}

#[test]
#[ignore = "takes minutes; run it with --release"]
fn every_system_file() {
    sweep(|_| {});
}
