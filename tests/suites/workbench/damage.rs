//! A damaged file opens as far as it can, and no request panics.

use bolt_web_core::Hex;
use bolt_web_core::workbench::*;
use bolt_web_tests::sandbox;

use crate::fixtures::FIXTURES;

fn ask_everything(bytes: &[u8], random: &mut fastrand::Rng) {
    let Ok(mut bench) = Workbench::open(bytes) else { return };
    let everything = RelocationFilter::default();
    let _ = (bench.summary(), bench.layout(), bench.steps(), bench.llvm_sections(), bench.check(), bench.edit_list());
    let _ = (bench.relocation_overview(&everything), bench.relocation_density(&everything, 100));
    let _ = (bench.symbols(&SymbolQuery::default(), 0, 100), bench.hex(Hex(random.u64(..0x2000)), 64));
    for function in bench.functions("e", 0, 2).rows {
        let _ = bench.disassemble(function.position);
    }
    for text in ["0x400", "exported", "7f0000001000-7f0000002000 r-xp 00001000 08:01 1 /file"] {
        let _ = bench.locate(&LocateRequest { text: text.into(), load_base: Some(Hex(0x100)) });
    }
    let sort = [RelocationColumn::Target, RelocationColumn::Symbol, RelocationColumn::Addend, RelocationColumn::Type]
        [random.usize(..4)];
    let filter = RelocationFilter { text: random.bool().then(|| "e".into()), ..everything };
    let rows = bench.relocations(&RelocationQuery { filter, sort, descending: false }, 0, 200).rows;
    let details: Vec<RelocationDetail> = rows.iter().map(|row| bench.relocation(row.id).unwrap()).collect();
    let Some(RelocationDetail { selector, row, .. }) = random.choice(details) else { return };
    let Selector { offset, section, index } = selector;
    let edit = match random.u8(..4) {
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
    if bench.set_edits(edit).is_ok() {
        let _ = bench.check();
    }
}

#[test]
fn mutated_files_never_panic() {
    let rounds = std::env::var("BOLT_WEB_MUTATIONS").map_or(25, |rounds| rounds.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    for fixture in FIXTURES.iter() {
        for _ in 0..rounds {
            let mut bytes = fixture.bytes.clone();
            for _ in 0..random.usize(1..12) {
                // Headers and tables are at the two ends of a file.
                let distance = random.usize(..(bytes.len() - 8) >> random.clone().usize(..4));
                let position = (if random.bool() { distance } else { bytes.len() - 8 - distance }) & !3;
                match random.u8(..4) {
                    0 => bytes[position..][..8].fill(0xff),
                    1 => bytes[position..][..4].fill(0),
                    _ => bytes[position + random.usize(..4)] = random.u8(..),
                }
            }
            bytes.truncate(if random.u8(..16) == 0 { random.usize(..bytes.len()) } else { usize::MAX });
            ask_everything(&bytes, &mut random);
        }
    }
}

#[test]
fn a_truncated_file_opens_but_is_not_edited() {
    let sandbox = sandbox!();
    let count = |file: &str| sandbox.json(&format!("bolt-web-cli inspect {file} --json"))["relocation_count"].take();
    let listing = sandbox.json("head -c -100 /bin/ls > cut; bolt-web-cli inspect cut --json");
    assert!(listing["diagnostics"][0].as_str().unwrap().contains("truncated"));
    assert_eq!(count("cut"), count("/bin/ls"));
    sandbox.write("edits.json", r#"[{"op": "add-import", "symbol": "new"}]"#);
    assert!(sandbox.refusal("bolt-web-cli patch cut edits.json -o out").contains("damaged"));
}
