//! The requests behind the page's views.

use bolt_web_core::workbench::*;
use bolt_web_core::{Hex, SignedHex};
use bolt_web_tests::{Cpu, sandbox};

use crate::fixtures::{FIXTURES, SOURCES, fixture};

fn all(bench: &Workbench, query: &RelocationQuery) -> Vec<RelocationRow> {
    bench.all_relocations(query).collect()
}

fn libstdcxx() -> Workbench<'static> {
    Workbench::open(std::fs::read("/usr/lib/x86_64-linux-gnu/libstdc++.so.6").unwrap()).unwrap()
}

#[test]
fn rows_sort_and_come_in_windows() {
    let bench = libstdcxx();
    let sorted = |sort| all(&bench, &RelocationQuery { sort, ..Default::default() });
    assert!(sorted(RelocationColumn::Offset).is_sorted_by_key(|row| row.offset));
    assert!(sorted(RelocationColumn::File).is_sorted_by_key(|row| row.id));
    assert!(sorted(RelocationColumn::Addend).is_sorted_by_key(|row| (row.addend, row.offset)));
    assert!(sorted(RelocationColumn::Type).is_sorted_by_key(|row| (row.kind.clone(), row.offset)));
    assert!(sorted(RelocationColumn::Section).is_sorted_by_key(|row| row.section.clone()));
    assert!(sorted(RelocationColumn::Symbol).is_sorted_by_key(|row| (row.symbol.is_none(), row.symbol.clone())));
    let by_target = sorted(RelocationColumn::Target);
    assert!(by_target.is_sorted_by_key(|row| row.target.as_ref().map_or(Some(Hex(u64::MAX)), |target| target.address)));

    let query = RelocationQuery { sort: RelocationColumn::Target, descending: true, ..Default::default() };
    let window = bench.relocations(&query, 100, 50);
    assert_eq!(window.total, bench.summary().relocation_count);
    assert!(window.rows.iter().map(|row| row.id).eq(by_target.iter().rev().skip(100).take(50).map(|row| row.id)));
    assert_eq!(bench.row_of_relocation(&query, window.rows[7].id), Some(107));
}

#[test]
fn filters_overview_and_density_agree() {
    let bench = libstdcxx();
    let rows = all(&bench, &RelocationQuery::default());
    let count =
        |filter: RelocationFilter| bench.relocations(&RelocationQuery { filter, ..Default::default() }, 0, 0).total;
    let overview = bench.relocation_overview(&RelocationFilter::default());
    for NamedCount { name, count: expected } in overview.types {
        assert_eq!(rows.iter().filter(|row| row.kind == name).count(), expected as usize);
        assert_eq!(count(RelocationFilter { kind: Some(name), ..Default::default() }), expected as usize);
    }
    assert_eq!(overview.flows.iter().map(|flow| flow.count as usize).sum::<usize>(), rows.len());
    for SectionFlow { from, to, count: expected } in overview.flows {
        assert_eq!(
            count(RelocationFilter { section: Some(from), target_section: Some(to), ..Default::default() }),
            expected as usize
        );
    }
    let density = bench.relocation_density(&RelocationFilter::default(), 64);
    for (bucket, &expected) in (0..).zip(&density.counts) {
        let [start, end] =
            [bucket, bucket + 1].map(|bucket| Hex(density.range.start.0 + bucket * density.bucket_size.0));
        assert_eq!(rows.iter().filter(|row| (start..end).contains(&row.offset)).count(), expected as usize);
        assert_eq!(
            count(RelocationFilter { range: Some(PositionRange { start, end }), ..Default::default() }),
            expected as usize
        );
    }
    // Much of a demangled name is not in the mangled one.
    for text in ["Bad_Alloc", "std::bad_alloc::what", "vtable", "basic_ostream"] {
        let holds = |name: Option<&String>| name.is_some_and(|name| name.to_lowercase().contains(&text.to_lowercase()));
        let is_named = |row: &&RelocationRow| {
            holds(row.symbol.as_ref())
                || holds(row.demangled.as_ref())
                || holds(row.target.as_ref().and_then(|target| target.symbol.as_ref()))
        };
        let expected = rows.iter().filter(is_named).count();
        assert!(expected > 0);
        assert_eq!(count(RelocationFilter { text: Some(text.into()), ..Default::default() }), expected, "{text}");
    }
}

#[test]
fn formulas_give_what_the_linker_stored() {
    let sandbox = sandbox!();
    for cpu in Cpu::ALL {
        sandbox.run(&format!(
            "{} -g -no-pie -fno-pie -Wl,--emit-relocs,--no-relax {SOURCES}/steps.c -o program",
            cpu.tool("gcc")
        ));
        let bench = Workbench::open(sandbox.read("program")).unwrap();
        let mut compared = 0;
        for row in all(&bench, &RelocationQuery::default()) {
            let detail = bench.relocation(row.id).unwrap();
            // RISC-V's SET is the first half of a pair.
            let Some(result) = detail.result.filter(|_| !detail.info.in_instruction && !row.kind.contains("_SET"))
            else {
                continue;
            };
            let Ok(SignedHex(value)) = result.parse() else {
                assert!(result.starts_with(".debug"), "{result}");
                continue;
            };
            assert_eq!(detail.bytes, value.to_le_bytes()[..detail.bytes.len()], "{row:?}: {}", detail.filled_in);
            compared += 1;
        }
        assert!(compared > 15, "{cpu:?}: {compared}");
    }
}

#[test]
fn a_detail_shows_its_instruction_and_follows_edits() {
    let mut bench = Workbench::open(fixture("x86_64.o")).unwrap();
    let call = all(&bench, &RelocationQuery::default()).into_iter().find(|row| row.kind == "R_X86_64_PLT32").unwrap();
    let detail = bench.relocation(call.id).unwrap();
    assert!(detail.instruction.unwrap().starts_with("call"));
    assert_eq!(detail.filled_in, format!("L + (-0x4) - (.text+{})", call.offset));

    let Selector { offset, section, index } = detail.selector;
    bench.set_edits(vec![Edit::SetSymbol { offset, section, index, symbol: "twice".into() }]).unwrap();
    let detail = bench.relocation(call.id).unwrap();
    let twice = bench.elf().symbols.named(b"twice").unwrap().value as i64;
    assert_eq!(detail.result, Some(SignedHex(twice - 4 - offset.0 as i64).to_string()));
    assert_eq!(detail.row.target.unwrap().label, "twice");

    let mut bench = Workbench::open(fixture("powerpc-relr.so")).unwrap();
    let packed = all(&bench, &RelocationQuery::default()).into_iter().find(|row| row.encoding == "RELR").unwrap();
    bench
        .set_edits(vec![Edit::SetAddend {
            offset: packed.offset,
            section: None,
            index: None,
            addend: SignedHex(0x7172_7374),
        }])
        .unwrap();
    let detail = bench.relocation(packed.id).unwrap();
    assert_eq!(detail.bytes, b"qrst");
    assert_eq!(bench.hex(Hex(detail.place.file_offset.unwrap().0 - 2), 8).changed, [2, 3, 4, 5]);
}

#[test]
fn every_rows_selector_names_it() {
    for fixture in FIXTURES.iter().filter(|fixture| ["riscv64.o", "x86_64-emit-relocs.so"].contains(&&*fixture.name)) {
        let mut bench = Workbench::open(&fixture.bytes[..]).unwrap();
        let details: Vec<_> =
            all(&bench, &RelocationQuery::default()).iter().map(|row| bench.relocation(row.id).unwrap()).collect();
        for RelocationDetail { row, selector: Selector { offset, section, index }, .. } in details {
            assert_eq!(bench.set_edits(vec![Edit::Remove { offset, section, index }]).unwrap().changed, [[row.id]]);
        }
    }
}

#[test]
fn each_line_of_the_maps_gives_the_load_base() {
    let sandbox = sandbox!();
    for flags in ["", "-no-pie", "-fuse-ld=gold", "-fuse-ld=mold", "-fuse-ld=lld -B/usr/lib/llvm-19/bin"] {
        let printed = sandbox.run(&format!("gcc {SOURCES}/maps.c {flags} -o program; ./program"));
        let bench = Workbench::open(sandbox.read("program")).unwrap();
        let (header, main) = printed.lines().next().unwrap().split_once(' ').unwrap();
        let base = Hex(header.parse::<Hex>().unwrap().0 - bench.elf().loads().next().unwrap().address.0);
        let lines: Vec<&str> = printed.lines().filter(|line| line.ends_with("/program")).collect();
        assert!(lines.len() >= 3);
        let text = lines.iter().rev().skip(1).copied().collect::<Vec<_>>().join("\n");
        let settled = bench.locate(&LocateRequest { text, ..Default::default() }).unwrap();
        assert_eq!(settled.iter().map(|location| location.load_base).collect::<Vec<_>>(), [Some(base)], "{flags}");
        for line in lines {
            let found = bench.locate(&LocateRequest { text: line.into(), ..Default::default() }).unwrap();
            assert!(found.iter().any(|location| location.load_base == Some(base)), "{flags}: {line}: {found:?}");
            assert!(found.len() == 1 || line.contains(" r--p "), "{flags}: {line}: {found:?}");
        }
        sandbox.write("maps", &printed);
        let whole = sandbox.json(r#"bolt-web-cli inspect program --locate "$(sort -r maps)" --json"#);
        assert_eq!(whole["locations"].as_array().unwrap().len(), 1);
        assert_eq!(whole["locations"][0]["load_base"], base.to_string());
        for (line, cause) in [("libc.so", "libc.so.6, not this file"), ("stack", "maps no file")] {
            let refusal = sandbox.refusal(&format!(r#"bolt-web-cli inspect program --locate "$(grep {line} maps)""#));
            assert!(refusal.contains(cause), "{refusal}");
        }
        let renamed = r#"bolt-web-cli inspect program --locate "$(grep r-xp.*libc maps | sed s/libc.so.6/program/)""#;
        assert!(sandbox.refusal(renamed).contains("another file or build"));
        let found = sandbox.json(&format!("bolt-web-cli inspect program --locate {main} --load-base {base} --json"));
        assert_eq!(found["locations"][0]["spot"]["label"], "main");
        let offset = found["locations"][0]["spot"]["file_offset"].as_str().unwrap();
        assert!(
            sandbox.run("objdump -F --disassemble=main program").contains(&format!("<main> (File Offset: {offset})"))
        );
        let by_offset = bench.locate(&LocateRequest { text: offset.into(), ..Default::default() }).unwrap();
        assert!(
            by_offset.iter().any(|location| location.kind == LocationKind::Offset && location.spot.label == "main")
        );
    }
}

#[test]
fn a_dynamic_entry_names_the_section_that_it_points_to() {
    let dynamic = libstdcxx().summary().dynamic;
    let meaning = |tag: &str| dynamic.iter().find(|row| row.tag == tag).unwrap().meaning.as_deref();
    let expected = [Some(".init_array"), Some(".gnu.hash"), Some(".rela.plt"), None];
    assert_eq!(["INIT_ARRAY", "GNU_HASH", "JMPREL", "RELASZ"].map(meaning), expected);
}

#[test]
fn steps_are_listed_as_they_run() {
    let sandbox = sandbox!();
    let x86 = ["-no-pie", "-static", "-static-pie", "-Wl,-z,pack-relative-relocs"].map(|flags| (Cpu::X86_64, flags));
    for (cpu, flags) in x86.into_iter().chain(Cpu::ALL.map(|cpu| (cpu, ""))) {
        let build =
            format!("{} {SOURCES}/steps.c {flags} -Wl,-init,step_init,-fini,step_fini -o program", cpu.tool("gcc"));
        let ran = sandbox.run(&format!("{build}; {} ./program", cpu.emulator()));
        let steps = Workbench::open(sandbox.read("program")).unwrap().steps();
        let listed = steps.iter().filter(|step| step.ignored.is_none() && step.label.starts_with("step_"));
        assert_eq!(
            listed.map(|step| &*step.label).collect::<Vec<_>>(),
            ran.lines().collect::<Vec<_>>(),
            "{cpu:?} {flags}"
        );
    }
}

#[test]
fn only_our_hooks_are_marked_as_such() {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "gcc {SOURCES}/steps.c -o program; bolt-web-cli instrument program -o out; bolt-web-cli check out"
    ));
    let hooks = |file: &str| {
        let steps = Workbench::open(sandbox.read(file)).unwrap().steps();
        steps.into_iter().filter(|step| step.is_hook).map(|step| step.phase).collect::<Vec<_>>()
    };
    assert_eq!(hooks("program"), []);
    let mut phases = hooks("out");
    phases.dedup();
    assert_eq!(phases, [StepPhase::Startup, StepPhase::Shutdown]);
}
