use bolt_web_elf::abi;

use super::{INSTRUMENT, Trial};
use crate::draft::{Draft, words};

const TOO_MANY: &str = "claims more entries than the file can have";

#[track_caller]
fn assert_left_unread(draft: Draft, cause: &str) -> Trial {
    let trial = Trial::new(draft.finish());
    trial.refuses("check file", cause).succeeds("relocs file", cause);
    trial
}

#[test]
fn relr_bitmaps_for_more_words_than_the_file_has() {
    let mut draft = Draft::new();
    draft.set_table(abi::DT_RELR, abi::DT_RELRSZ, &vec![0xff; 16 << 20]);
    assert_left_unread(draft, TOO_MANY).refuses(INSTRUMENT, TOO_MANY);
}

#[test]
fn one_packed_group_of_millions() {
    let mut draft = Draft::new();
    let count = [0x80, 0x80, 0x80, 0x07];
    draft.set_table(
        abi::DT_ANDROID_RELA,
        abi::DT_ANDROID_RELASZ,
        &[b"APS2", &count[..], &[0], &count, &[3, 8, 8]].concat(),
    );
    draft.add(&vec![0; 16 << 20]);
    assert_left_unread(draft, TOO_MANY).refuses(INSTRUMENT, TOO_MANY);
}

#[test]
fn a_compact_table_that_claims_billions() {
    let mut draft = Draft::new();
    draft.add_sections(".comment", abi::SHT_CREL, &[0xf8, 0xff, 0xff, 0xff, 0xff, 0x7f], 1);
    // A rewrite drops the linker's tables unread.
    assert_left_unread(draft, TOO_MANY).succeeds(INSTRUMENT, "");
}

#[test]
fn many_entries_for_one_long_name() {
    let mut draft = Draft::new();
    draft.replace_section(".strtab", &[&[0][..], &[b'x'; 1 << 20], &[0]].concat());
    let symbols = draft.replace_section(".symtab", &words([0, 0, 0, 1, 0, 0])).index;
    draft.add_sections(".comment", abi::SHT_RELA, &words([0, 1 << 32 | 1, 0]).repeat(200_000), 1);
    draft.sections.last_mut().unwrap().link = symbols;
    assert_left_unread(draft, "the long names that relocations use").succeeds(INSTRUMENT, "");
}

#[test]
fn edit_lists_that_are_huge_or_deep() {
    let patch = "patch program file -o out";
    Trial::new(" ".repeat(33 << 20)).refuses(patch, "past the limit of 32 MB");
    Trial::new(format!("[[{}0]]", r#"{"a":0},"#.repeat(1 << 18)))
        .refuses(patch, "edit 1: it is past the limit of 1 MB");
    Trial::new("[".repeat(200_000) + &"]".repeat(200_000)).refuses(patch, "edit 1: recursion limit");
}

#[test]
fn a_long_list_of_edits() {
    let edits: Vec<String> = (0..50_000).map(|n| format!(r#"{{"op": "add-import", "symbol": "new{n}"}}"#)).collect();
    Trial::new(format!("[{}]", edits.join(","))).succeeds("patch program file -o out", "");
}
