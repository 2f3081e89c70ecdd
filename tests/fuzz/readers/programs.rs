//! ELF files, their tables, and lists of edits to them.

use std::ops::Range;

use bolt_web_analysis::unwind::{Frames, Lsda};
use bolt_web_core::profile::{DebugFiles, DebugLinks, ExportFormat, Report, Sum};
use bolt_web_core::workbench::*;
use bolt_web_core::{Hex, InstrumentMode, InstrumentOptions};
use bolt_web_elf::{Elf, Section};

use super::{Reader, choices};

pub const ELF: Reader = Reader { name: "elf", read: read_elf, parts: all_parts };
pub const UNWIND: Reader = Reader {
    name: "unwind",
    read: read_unwind_tables,
    parts: |file| sections(file, &[".eh_frame", ".gcc_except_table"]),
};
pub const RELOCATIONS: Reader = Reader {
    name: "relocations",
    read: read_relocations,
    parts: |file| sections(file, &[".rel", ".crel", ".dynamic", ".dynsym", ".symtab"]),
};
/// An input is an ELF file, a zero byte, and an edit list.
pub const EDITS: Reader = Reader {
    name: "edits",
    read: read_edits,
    parts: |input| std::iter::once(edit_list_start(input) as u64..input.len() as u64).collect(),
};

/// Stands for a profile of whatever file is being read.
const PROFILE: &[u8] = include_bytes!("../../../web/samples/calculator-x86_64.bwprof");

fn sections(file: &[u8], prefixes: &[&str]) -> Vec<Range<u64>> {
    let Ok(elf) = Elf::parse(file) else { return Vec::new() };
    let wanted = |section: &&Section<'_>| prefixes.iter().any(|prefix| section.name.starts_with(prefix.as_bytes()));
    let extent = |section: &Section<'_>| section.offset.0..section.offset.0.saturating_add(section.size);
    elf.sections.iter().filter(wanted).map(extent).collect()
}

fn all_parts(file: &[u8]) -> Vec<Range<u64>> {
    let Ok(elf) = Elf::parse(file) else { return Vec::new() };
    let end = file.len() as u64;
    let headers = [0..64, 64..64 + 56 * elf.segments.len() as u64, elf.header.sections_offset.0..end];
    let mut parts = sections(file, &[""]);
    parts.extend(sections(file, &[".text", ".dyn", ".debug_"]));
    parts.extend(headers.into_iter().cycle().take(12));
    parts.push(0..end);
    parts
}

fn read_elf(file: &[u8]) {
    for member in archive_members(file).into_iter().flatten().flatten() {
        let _ = Workbench::open(member.bytes(file)).map(|bench| bench.summary());
    }
    // One job an input, as each is long.
    match choices(file).u8(..8) {
        0..3 => inspect(file),
        3 => report(file),
        _ => instrument(file),
    }
}

fn inspect(file: &[u8]) {
    let _ = check(file);
    let Ok(bench) = Workbench::open(file) else { return };
    let _ = (bench.summary(), bench.layout(), bench.steps(), bench.llvm_sections(), bench.edit_list());
    let _ = (bench.symbols(&SymbolQuery::default(), 0, 100), bench.hex(Hex(choices(file).u64(..0x2000)), 64));
    let _ = bench.relocations(&RelocationQuery::default(), 0, 50);
    for function in bench.functions("", 0, 100).rows.iter().step_by(7) {
        let _ = bench.disassemble(function.position);
        let _ = bench.references(&function.position.to_string(), 0, 10);
    }
    for text in ["0x400", "exported", "7f0000001000-7f0000002000 r-xp 00001000 08:01 1 /file"] {
        let _ = bench.references(text, 0, 10);
        let _ = bench.locate(&LocateRequest { text: text.into(), load_base: Some(Hex(0x100)), name: None });
    }
}

fn report(file: &[u8]) {
    let _ = DebugLinks::of(file).and_then(|links| links.role_of(file));
    let mut sum = Sum::default();
    sum.add(PROFILE).unwrap();
    let Ok(report) = Report::new(&sum, "program", file, DebugFiles { main: None, supplement: None }, true) else {
        return;
    };
    let _ = [ExportFormat::Lcov, ExportFormat::Pprof, ExportFormat::Drcov].map(|format| report.export(file, format));
}

fn instrument(file: &[u8]) {
    let modes = [InstrumentMode::Edges, InstrumentMode::Calls, InstrumentMode::Coverage, InstrumentMode::Trace];
    let mode = modes[choices(file).fork().usize(..modes.len())];
    let options = InstrumentOptions { name: "program".into(), mode, ..InstrumentOptions::default() };
    if let Ok(done) = bolt_web_core::instrument(file, &options, &|_| ()) {
        let _ = (done.file.functions(file, None), check(&done.file.bytes));
    }
}

fn read_unwind_tables(file: &[u8]) {
    let _ = check(file);
    let Ok(elf) = Elf::parse(file) else { return };
    let Ok(frames) = Frames::read(&elf) else { return };
    for fde in &frames.fdes {
        let _ = (frames.cie(fde).for_each_row(fde, |_, _| ()), Lsda::read(&elf, fde, true));
    }
    instrument(file);
}

fn read_relocations(file: &[u8]) {
    let Ok(mut bench) = Workbench::open(file) else { return };
    let (everything, mut random) = (RelocationFilter::default(), choices(file));
    let _ = (bench.check(), bench.steps(), bench.llvm_sections());
    let _ = (bench.relocation_overview(&everything), bench.relocation_density(&everything, 100));
    let columns =
        [RelocationColumn::Target, RelocationColumn::Symbol, RelocationColumn::Addend, RelocationColumn::Type];
    let filter = RelocationFilter { text: random.bool().then(|| "e".into()), ..everything };
    let query = RelocationQuery { filter, sort: columns[random.usize(..columns.len())], descending: false };
    let rows = bench.relocations(&query, 0, 200).rows;
    let details: Vec<RelocationDetail> = rows.iter().map(|row| bench.relocation(row.id).unwrap()).collect();
    let Some(RelocationDetail { selector: Selector { offset, section, index }, row, .. }) = random.choice(details)
    else {
        return;
    };
    let edits = match random.u8(..4) {
        0 => vec![Edit::Remove { offset, section, index }],
        1 => vec![Edit::PointAt { offset, section, symbol: "exported".into() }],
        2 => vec![Edit::Add {
            offset: Hex(offset.0.wrapping_add(0x100)),
            section,
            kind: row.kind,
            symbol: row.symbol,
            addend: row.addend,
        }],
        _ => vec![
            Edit::AddImport { symbol: "new".into(), weak: false },
            Edit::RedirectImport { from: "imported".into(), to: "new".into() },
        ],
    };
    if bench.set_edits(edits).is_ok() {
        let _ = bench.check();
    }
}

fn edit_list_start(input: &[u8]) -> usize {
    input.iter().rposition(|&byte| byte == 0).map_or(0, |zero| zero + 1)
}

fn read_edits(input: &[u8]) {
    let (file, list) = input.split_at(edit_list_start(input));
    let Ok(list) = EditList::parse(list) else { return };
    assert_eq!(EditList::parse(list.to_json().as_bytes()).unwrap(), list);
    let Ok(mut bench) = Workbench::open(file) else { return };
    let Ok(outcome) = bench.set_edit_list(list) else { return };
    for &id in outcome.changed.iter().flatten().take(20) {
        let _ = bench.relocation(id);
    }
    let _ = (bench.check(), bench.steps(), bench.relocations(&RelocationQuery::default(), 0, 200));
}
