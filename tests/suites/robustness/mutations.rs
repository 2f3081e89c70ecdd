//! A seeded, quick stand-in for each fuzz target.

use std::fs;
use std::panic::catch_unwind;
use std::sync::LazyLock;

use bolt_web_tests::sandbox;

use crate::readers::{self, Reader};

/// The folder and the bytes of each.
static SEEDS: LazyLock<Vec<(String, Vec<u8>)>> = LazyLock::new(|| {
    let sandbox = sandbox!();
    let listing = sandbox.run("$TESTS/fuzz/make-seeds; printf '%s\\n' */*");
    listing.lines().map(|path| (path.split('/').next().unwrap().to_owned(), sandbox.read(path))).collect()
});

fn mutate(reader: &Reader, input: &mut Vec<u8>, random: &mut fastrand::Rng) {
    let part = reader.choose_part(input, random);
    let Some(position) = random.choice(part.clone()) else { return };
    let word = position.max(part.start + 3) & !3;
    let mut overwrite = |start: usize, bytes: &[u8]| {
        input[start.min(part.end)..part.end].iter_mut().zip(bytes).for_each(|(old, new)| *old = *new);
    };
    match random.u8(..16) {
        0..2 => overwrite(word, &[0xff; 8]),
        2..4 => overwrite(word, &[0; 4]),
        4..6 => overwrite(word, &(1u64 << random.u32(..64)).to_le_bytes()),
        6..9 => overwrite(position, &[random.u8(..)]),
        9..12 => input[position] ^= 1 << random.u8(..8),
        12..15 => input[position] = input[random.usize(part)],
        _ => input.truncate(position),
    }
}

fn survives_mutations(reader: &Reader, rounds: usize) {
    let seeds: Vec<&Vec<u8>> = SEEDS.iter().filter(|seed| seed.0 == reader.name).map(|seed| &seed.1).collect();
    assert!(!seeds.is_empty());
    let mut random = fastrand::Rng::with_seed(1);
    for seed in seeds.into_iter().cycle().take(rounds) {
        let mut input = seed.clone();
        (0..random.usize(1..5)).for_each(|_| mutate(reader, &mut input, &mut random));
        if catch_unwind(|| (reader.read)(&input)).is_err() {
            let path = format!("{}/mutated-{}", env!("CARGO_TARGET_TMPDIR"), reader.name);
            fs::write(&path, input).unwrap();
            panic!("the input is kept in {path}");
        }
    }
}

macro_rules! tests {
    ($($test:ident: $reader:ident, $rounds:expr;)*) => {$(
        #[test]
        fn $test() {
            survives_mutations(&readers::$reader, $rounds);
        }
    )*};
}

tests! {
    elf_files: ELF, 500;
    unwind_tables: UNWIND, 150;
    relocations: RELOCATIONS, 500;
    profiles: PROFILE, 400;
    traces: TRACE, 200;
    fdata_files: FDATA, 150;
    edit_lists: EDITS, 2000;
}
