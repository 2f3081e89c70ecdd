use bolt_web_core::profile::identity;
use bolt_web_elf::abi;

use super::{INSTRUMENT, REPORT, Trial};
use crate::draft::{Draft, half_words, words};

/// With the sample's profile, as that of this file.
fn profiled(draft: Draft) -> Trial {
    let (file, mut profile) =
        (draft.finish(), include_bytes!("../../../../web/samples/calculator-x86_64.bwprof").to_vec());
    profile[8..24].copy_from_slice(&identity(&file).unwrap());
    let trial = Trial::new(file);
    trial.0.write("profile", profile);
    trial
}

/// A zstd frame in which each four bytes stand for 128 KB of zeros.
fn bomb(megabytes: u64) -> Vec<u8> {
    let blocks = [2, 0, 0x10, 0].repeat(8 * megabytes as usize);
    [words([2, megabytes << 20, 1]), b"\x28\xb5\x2f\xfd\0\x38".to_vec(), blocks, vec![1, 0, 0]].concat()
}

fn unit(entries: &[u8]) -> Vec<u8> {
    [&half_words([7 + entries.len() as u64])[..], &[4, 0, 0, 0, 0, 0, 8], entries].concat()
}

#[test]
fn compressed_sections_that_unpack_to_gigabytes() {
    for (megabytes, cause) in [(1500, "more than 100 times the file's size"), (3000, "more than 2 GB")] {
        let mut draft = Draft::new();
        draft.replace_section(".debug_info", &bomb(megabytes)).flags = abi::SHF_COMPRESSED;
        profiled(draft).refuses(REPORT, cause).succeeds(INSTRUMENT, cause).succeeds("inspect file", "");
    }
}

#[test]
fn inlined_calls_that_nest_deeply() {
    let mut draft = Draft::new();
    // A unit and a function, each with a start and a length, and then an inlined call.
    let extent = [0x11, 1, 0x12, 7, 0, 0];
    draft.replace_section(
        ".debug_abbrev",
        &[&[1, 0x11, 1][..], &extent, &[2, 0x2e, 1], &extent, &[3, 0x1d, 1, 0, 0, 0]].concat(),
    );
    let (code, depth) = (words([0x1000, 0x1000]), 200_000);
    draft.replace_section(
        ".debug_info",
        &unit(&[&[1], &code[..], &[2], &code, &vec![3; depth], &vec![0; depth + 2]].concat()),
    );
    profiled(draft)
        .refuses("report file profile --format json", "nests more than 1000 entries deep")
        .succeeds(INSTRUMENT, "");
}

#[test]
fn many_units_that_share_their_tables() {
    let mut draft = Draft::new();
    let unused = (0x80..0x4000u16).flat_map(|code| [code as u8 | 0x80, (code >> 7) as u8, 0x24, 0, 0, 0]);
    let abbreviations: Vec<u8> = [1, 0x11, 0, 0x10, 0x17, 0, 0].into_iter().chain(unused).chain([0]).collect();
    draft.replace_section(".debug_abbrev", &abbreviations);
    draft.replace_section(".debug_info", &unit(&[1, 0, 0, 0, 0]).repeat(20_000));
    let program = [&[4, 0, 12, 0, 0, 0, 1, 1, 1, 0, 14, 1, 0, b'a', 0, 0, 0, 0, 0][..], &[20; 100_000]].concat();
    let mut lines = [half_words([program.len() as u64]), program].concat();
    lines[6] += 1;
    draft.replace_section(".debug_line", &lines);
    profiled(draft).refuses(REPORT, "the same line tables").succeeds(INSTRUMENT, "");
}
