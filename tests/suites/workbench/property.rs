//! Random edits, written and read back, give the entries that a plain list predicts.

use bolt_web_core::workbench::{Edit, RelocationQuery, RelocationRow, Severity, Workbench, check};
use bolt_web_core::{Hex, SignedHex};
use bolt_web_elf::{Class, Elf, RelocationMap, Role};
use bolt_web_tests::sandbox;

use crate::fixtures::{FIXTURES, Fixture};
use crate::readobj;

const ROUNDS: u64 = 12;
const SYMBOLS: [&str; 3] = ["imported", "imported_variable", "exported"];

/// Offset, type, symbol and addend.
type Entry = (u64, String, Option<String>, i64);

fn rows(bench: &Workbench) -> Vec<RelocationRow> {
    bench.all_relocations(&RelocationQuery::default()).collect()
}

/// The entries of the pointer arrays, which the edits change, and a description of all others.
fn split(bench: &Workbench) -> (Vec<Entry>, Vec<String>) {
    let (arrays, others): (Vec<_>, Vec<_>) = rows(bench).into_iter().partition(|row| row.section.starts_with(".data"));
    let entry = |row: RelocationRow| (row.offset.0, row.kind, row.symbol, row.addend.unwrap().0);
    (arrays.into_iter().map(entry).collect(), others.into_iter().map(entry_text).collect())
}

fn entry_text(row: RelocationRow) -> String {
    format!("{} {} {} {:?} {:?}", row.section, row.offset, row.kind, row.symbol, row.addend)
}

struct Model {
    entries: Vec<Entry>,
    slots: Vec<u64>,
    section: Option<String>,
    absolute: String,
    relative: Option<String>,
}

impl Model {
    fn new(bench: &Workbench) -> Self {
        let (elf, entries) = (bench.elf(), split(bench).0);
        let types = RelocationMap::read(elf).types;
        let name = |class| types.of_class(class).map(|kind| types.name(kind).into_owned());
        let arrays = ["pointers", "spare"].map(|name| elf.symbols.named(name.as_bytes()).unwrap());
        let slots =
            arrays.iter().flat_map(|array| (array.value..array.value + array.size).step_by(elf.format.word_size()));
        Self {
            entries,
            slots: slots.collect(),
            section: elf
                .is_object()
                .then(|| String::from_utf8_lossy(elf.section(arrays[0].section.unwrap()).unwrap().name).into()),
            absolute: name(Class::Absolute).unwrap(),
            relative: name(Class::Relative).filter(|_| !elf.is_object()),
        }
    }

    /// Makes a random edit to the model, and returns it.
    fn edit(&mut self, random: &mut fastrand::Rng) -> Edit {
        let slot = *random.choice(&self.slots).unwrap();
        let (offset, section, index) = (Hex(slot), self.section.clone(), None);
        let (name, addend) =
            (random.choice(SYMBOLS).unwrap().to_owned(), i64::from(random.i32(..) >> random.u32(0..32)));
        let (kind, symbol) = match &self.relative {
            Some(relative) if random.bool() => (relative.clone(), None),
            _ => (self.absolute.clone(), Some(name.clone())),
        };
        let fresh = (slot, kind.clone(), symbol.clone(), addend);
        let position = match self.entries.binary_search_by_key(&slot, |entry| entry.0) {
            Ok(position) => position,
            Err(position) => {
                self.entries.insert(position, fresh);
                return Edit::Add { offset, section, kind, symbol, addend: Some(SignedHex(addend)) };
            }
        };
        let entry = &mut self.entries[position];
        match random.u8(0..4) {
            0 => {
                self.entries.remove(position);
                Edit::Remove { offset, section, index }
            }
            1 => {
                *entry = fresh;
                Edit::SetType { offset, section, index, kind, symbol, addend: Some(SignedHex(addend)) }
            }
            2 if entry.1 == self.absolute => {
                entry.2 = Some(name.clone());
                Edit::SetSymbol { offset, section, index, symbol: name }
            }
            _ => {
                entry.3 = addend;
                Edit::SetAddend { offset, section, index, addend: SignedHex(addend) }
            }
        }
    }
}

fn assert_loader_order(bytes: &[u8], context: &str) {
    let map = RelocationMap::read(&Elf::parse(bytes).unwrap());
    let dynamic = map.in_file_order().filter(|(_, entry)| matches!(map.table_of(entry).role, Role::Dynamic(_)));
    assert!(dynamic.is_sorted_by_key(|(_, entry)| (entry.table, map.class(entry) != Class::Relative)), "{context}");
    let findings = check(bytes).unwrap();
    assert!(
        !findings.iter().any(|found| found.severity == Severity::Error || found.code == "relative-count"),
        "{context}: {findings:?}"
    );
}

fn round(Fixture { name, bytes }: &Fixture, seed: u64) -> Vec<u8> {
    let (mut random, context) = (fastrand::Rng::with_seed(seed), format!("{name}, seed {seed}"));
    let mut bench = Workbench::open(&bytes[..]).unwrap();
    let (mut model, others) = (Model::new(&bench), split(&bench).1);
    let edits = (0..1 << (seed % 9)).map(|_| model.edit(&mut random)).collect();
    bench.set_edits(edits).unwrap_or_else(|error| panic!("{context}: {error}"));
    let output = bench.patched().unwrap_or_else(|error| panic!("{context}: {error}")).into_owned();

    let expected = (model.entries, others);
    assert_eq!(split(&bench), expected, "{context}: before writing");
    assert_eq!(split(&Workbench::open(&output[..]).unwrap()), expected, "{context}");
    assert_loader_order(&output, &context);
    bench.set_edits(Vec::new()).unwrap();
    assert!(*bench.patched().unwrap() == bytes[..], "{context}: undo");
    output
}

#[test]
fn edit_write_and_read_back() {
    let sandbox = sandbox!();
    // MIPS has its own kind of dynamic entry, and --emit-relocs puts two entries on each slot.
    let is_plain = |name: &str| !(name.starts_with("mips") && name.ends_with(".so") || name.contains("emit-relocs"));
    for (first_seed, fixture) in
        (0..).step_by(ROUNDS as usize).zip(FIXTURES.iter().filter(|fixture| is_plain(&fixture.name)))
    {
        let outputs: Vec<Vec<u8>> = (first_seed..first_seed + ROUNDS).map(|seed| round(fixture, seed)).collect();
        let largest = outputs.iter().max_by_key(|output| output.len()).unwrap();
        sandbox.write(&fixture.name, largest);
        readobj::compare(&sandbox, &fixture.name, largest[4] == 2).unwrap();
    }
}
