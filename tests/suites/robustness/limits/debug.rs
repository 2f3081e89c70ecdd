use std::collections::BTreeMap;

use bolt_web_core::profile::{Sum, identity};
use bolt_web_elf::abi;
use bolt_web_tests::sandbox;

use super::{INSTRUMENT, REPORT, Trial};
use crate::draft::{Draft, SAMPLE, half_words, words};

/// With the sample's profile, as that of this file.
fn profiled(draft: Draft) -> Trial {
    with_profile(draft.finish())
}

fn with_profile(file: Vec<u8>) -> Trial {
    let mut sum = Sum::default();
    sum.add(include_bytes!("../../../../web/samples/calculator-x86_64.bwprof")).unwrap();
    let mut profile = sum.to_bytes().unwrap();
    profile[8..24].copy_from_slice(&identity(&file).unwrap());
    crate::readers::stamp::stamp(&mut profile);
    let trial = Trial::new(file);
    trial.0.write("profile", profile);
    trial
}

/// A zstd frame in which each four bytes stand for 128 KB of zeros.
fn bomb(megabytes: u64) -> Vec<u8> {
    let blocks = [2, 0, 0x10, 0].repeat(8 * megabytes as usize);
    [words([2, megabytes << 20, 1]), b"\x28\xb5\x2f\xfd\0\x38".to_vec(), blocks, vec![1, 0, 0]].concat()
}

const REMOVED: &str = "the debug information was removed";
/// Abbreviation 1: a unit with a start, a length and a line table.
const ROOT: [u8; 11] = [1, 0x11, 1, 0x11, 1, 0x12, 7, 0x10, 0x17, 0, 0];
const FILE: &[u8] = b"a\0\x01\0\0";

fn with_length(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [half_words([body.len() as u64]), body].concat()
}

fn unit(entries: &[u8]) -> Vec<u8> {
    unit_with_table(0, entries)
}

fn unit_with_table(abbreviations: u64, entries: &[u8]) -> Vec<u8> {
    with_length(&[&[4, 0], &half_words([abbreviations]), &[8], entries])
}

/// An entry of `ROOT` that covers the sample's code.
fn root(children: &[u8]) -> Vec<u8> {
    [&[1][..], &words([0x1000, 0x1000]), &[0; 4], children, &[0]].concat()
}

/// With one directory, and one row for all the code.
fn line_table(directory: &[u8], files: &[u8], program: &[u8]) -> Vec<u8> {
    let header =
        with_length(&[&[1, 1, 1, 0xfb, 14, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1], directory, &[0, 0], files, &[0]]);
    with_length(&[&[4, 0], &header, program, &[0, 9, 2], &words([0x1000]), &[1, 2, 0x80, 0x20, 0, 1, 1]])
}

/// `others` has further sections, or a line table in place of a small one.
fn with_dwarf(abbreviations: &[u8], units: &[u8], others: &[(&str, &[u8])]) -> Trial {
    let sandbox = sandbox!();
    let (abbreviations, lines) = ([abbreviations, &[0]].concat(), line_table(b"d", FILE, &[]));
    let usual = [("abbrev", &abbreviations[..]), ("info", units), ("line", &lines[..])];
    let sections: BTreeMap<_, _> = usual.into_iter().chain(others.iter().copied()).collect();
    sections.iter().for_each(|(name, contents)| sandbox.write(name, contents));
    let added: String = sections.keys().map(|name| format!(" --add-section .debug_{name}={name}")).collect();
    sandbox.run(&format!("objcopy -g {SAMPLE} bare; objcopy{added} bare file"));
    with_profile(sandbox.read("file"))
}

/// A unit with `count` children of abbreviation 2, which is `shape`.
fn with_children(shape: &[u8], child: &[u8], count: usize, others: &[(&str, &[u8])]) -> Trial {
    let children = [&[2], child].concat().repeat(count);
    with_dwarf(&[&ROOT[..], &[2], shape, &[0, 0]].concat(), &unit(&root(&children)), others)
}

impl Trial {
    #[track_caller]
    fn loses_dwarf(&self, cause: &str) -> &Self {
        let (status, said) = self.within(1, INSTRUMENT);
        assert!(status == 0 && said.contains(REMOVED) && said.contains(cause), "{said}");
        self
    }

    #[track_caller]
    fn keeps_dwarf(&self) -> &Self {
        let (status, said) = self.within(5, INSTRUMENT);
        assert!(status == 0 && !said.contains(REMOVED), "{said}");
        self
    }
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

#[test]
fn many_entries_with_many_attributes_of_no_size() {
    let flags = [0x3f, 0x19].repeat(50_000);
    with_children(&[&[0x34, 0], &flags[..]].concat(), &[], 200_000, &[])
        .refuses(REPORT, "same attributes")
        .loses_dwarf("same attributes");
    with_dwarf(&[&[1, 0x11, 0], &flags[..], &[0, 0]].concat(), &unit(&[1]).repeat(20_000), &[])
        .refuses(REPORT, "same attributes")
        .loses_dwarf("same attributes");
}

#[test]
fn many_abbreviation_tables_that_overlap() {
    let unused: Vec<u8> =
        (0x80..0x2000u16).flat_map(|code| [code as u8 | 0x80, (code >> 7) as u8, 0x24, 0, 0, 0]).collect();
    let units: Vec<u8> = (0..unused.len() as u64).step_by(6).flat_map(|at| unit_with_table(at, &root(&[]))).collect();
    // The second ends in damage, after all that has been read.
    for last in [&ROOT[..], &[1, 0]] {
        with_dwarf(&[&unused[..], last].concat(), &units, &[])
            .refuses(REPORT, "same abbreviations")
            .loses_dwarf("same abbreviations");
    }
}

#[test]
fn many_partial_units_that_share_a_line_header() {
    let abbreviations = [&ROOT[..], &[2, 0x3c, 0, 0x10, 0x17, 0, 0]].concat();
    let units = [unit(&[2, 0, 0, 0, 0]).repeat(4000), unit(&root(&[]))].concat();
    with_dwarf(&abbreviations, &units, &[("line", &line_table(b"d", &FILE.repeat(4000), &[]))])
        .succeeds(REPORT, "SF:d/a")
        .loses_dwarf("same line tables");
}

#[test]
fn many_units_that_share_a_part_which_ends_in_damage() {
    let (length, units) = (200_000, unit(&root(&[])).repeat(5000));
    let header = [&[1, 1, 1, 0xfb, 14, 1, 0][..], &FILE.repeat(length / FILE.len())].concat();
    let endless_header = with_length(&[&[4, 0], &with_length(&[&header])]);
    with_dwarf(&ROOT, &units, &[("line", &endless_header)]).refuses(REPORT, "same line tables");
    with_children(&[0x2e, 0, 0x03, 0x0e], &[0; 4], 40_000, &[("str", &vec![b'n'; length])])
        .refuses(REPORT, "same names");
    // Damage that is found at once costs nothing.
    with_dwarf(&ROOT, &units, &[("line", &vec![0xff; length])]).succeeds("report file profile", "");
}

#[test]
fn many_files_in_a_long_directory() {
    let defined = [&[0, 6, 3], FILE].concat().repeat(20_000);
    for (length, files, program, cause) in [
        (10_000, &FILE.repeat(20_000)[..], &[][..], "same paths"),
        (10_000, FILE, &defined[..], "same paths"),
        (100_000, FILE, &[][..], "a path of more than 16 KB"),
    ] {
        let lines = line_table(&vec![b'd'; length], files, program);
        with_dwarf(&ROOT, &unit(&root(&[])), &[("line", &lines)]).refuses(REPORT, cause).keeps_dwarf();
    }
}

#[test]
fn many_entries_that_share_a_list() {
    let long_expression = [words([0x2d0, 0x2d4]), vec![0x60, 0xea], vec![0x96; 60_000], words([0, 0])].concat();
    with_children(&[0x34, 0, 0x02, 0x17], &[0; 4], 20_000, &[("loc", &long_expression)])
        .succeeds(REPORT, "SF:d/a")
        .loses_dwarf("same location lists");
    // Readers pass over ranges that are empty, but not for free.
    for end in [0x2d4, 0x2d0] {
        let ranges = [words([0x2d0, end]).repeat(5000), words([0, 0])].concat();
        with_children(&[0x2e, 0, 0x55, 0x17], &[0; 4], 20_000, &[("ranges", &ranges)])
            .refuses(REPORT, "same range lists")
            .loses_dwarf("same range lists");
    }
}

#[test]
fn a_long_expression_for_code_in_many_pieces() {
    let everywhere = [words([0, 0x1000]), vec![0x60, 0xea], vec![0x96; 60_000], words([0, 0])].concat();
    with_children(&[0x34, 0, 0x02, 0x17], &[0; 4], 25, &[("loc", &everywhere)]).loses_dwarf("overlap beyond reason");
}

#[test]
fn many_units_that_use_the_last_of_many_lists() {
    // A unit of version 5 with a base for its lists, and the one with index 32,768.
    let unit = with_length(&[&[5, 0, 1, 8, 0, 0, 0, 0], &[1, 0, 0, 0, 0, 0x80, 0x80, 2]]);
    with_dwarf(&[1, 0x11, 0, 0x74, 0x17, 0x55, 0x23, 0, 0], &unit.repeat(10_000), &[("rnglists", &[0; 140_000])])
        .loses_dwarf("same tables of lists");
}

#[test]
fn many_functions_that_share_a_long_name() {
    let name = [vec![b'n'; 200_000], vec![0]].concat();
    with_children(&[0x2e, 0, 0x03, 0x0e], &[0; 4], 40_000, &[("str", &name)])
        .refuses(REPORT, "same names")
        .keeps_dwarf();
    // The name is in the first child, to which the others refer.
    let abbreviations = [&ROOT[..], &[2, 0x2e, 0, 0x03, 0x08, 0, 0, 3, 0x1d, 0, 0x31, 0x11, 0, 0]].concat();
    let children = [vec![2], name, [3, unit(&root(&[])).len() as u8 - 1].repeat(100_000)].concat();
    with_dwarf(&abbreviations, &unit(&root(&children)), &[]).refuses(REPORT, "same names").keeps_dwarf();
}
