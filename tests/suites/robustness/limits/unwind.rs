use std::ops::Range;

use bolt_web_elf::abi;

use super::code::assembled;
use super::{INSTRUMENT, Trial};
use crate::draft::{Draft, half_words, words};

/// The CFA is rsp + 8, and the return address is below it.
const AT_ENTRY: [u8; 5] = [0x0c, 7, 8, 0x90, 1];
const ADVANCE: u8 = 0x41;
const LONG_FUNCTION: u64 = 100_000;

fn record(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [half_words([body.len() as u64]), body].concat()
}

/// Its FDEs hold whole addresses, one of which is an LSDA's.
fn cie(instructions: &[u8]) -> Vec<u8> {
    record(&[&[0; 4], b"\x01zL\0\x01\x78\x10\x01\0", &AT_ENTRY, instructions])
}

/// Adds `count` functions of `size` bytes.
fn functions(draft: &mut Draft, count: u64, size: u64) -> Vec<Range<u64>> {
    let function = [[0xf8].repeat(size as usize - 1), vec![0xc3]].concat();
    let start = draft.replace_section(".fini", &function.repeat(count as usize)).address.0;
    (0..count).map(|index| start + index * size..start + (index + 1) * size).collect()
}

fn with_frames(mut draft: Draft, mut frames: Vec<u8>, code: &[Range<u64>], lsda: u64, instructions: &[u8]) -> Trial {
    let (start, mut rows) = (draft.next(), Vec::new());
    for Range { start: first, end } in code.iter().cloned() {
        rows.extend([first, start + frames.len() as u64]);
        let back = half_words([frames.len() as u64 + 4]);
        frames.extend(record(&[&back, &words([first, end - first]), &[8], &words([lsda]), instructions]));
    }
    draft.replace_section(".eh_frame", &frames);
    let base = draft.next();
    let rows = half_words(rows.into_iter().map(|address| address.wrapping_sub(base)));
    let index = [vec![1, 3, 3, 0x3b], half_words([start, code.len() as u64]), rows].concat();
    draft.replace_segment(abi::PT_GNU_EH_FRAME, &index);
    Trial::new(draft.finish())
}

#[test]
fn many_records_that_share_a_long_program() {
    let mut draft = Draft::new();
    let code = functions(&mut draft, 20_000, 8);
    with_frames(draft, cie(&[0; 1 << 20]), &code, 0, &[])
        .refuses(INSTRUMENT, "the programs of its unwind records add up")
        .costs_little();
}

#[test]
fn many_records_that_share_a_long_augmentation() {
    let mut draft = Draft::new();
    let code = functions(&mut draft, 20_000, 8);
    let cie = record(&[&[0; 4], b"\x01zL", &[b'S'; 1 << 20], b"\0\x01\x78\x10\x01\0", &AT_ENTRY]);
    with_frames(draft, cie, &code, 0, &[]).refuses(INSTRUMENT, "unwind").costs_little();
}

#[test]
fn many_records_that_cover_all_the_code() {
    let mut draft = Draft::new();
    let code: Vec<_> = functions(&mut draft, 20_000, 8).iter().map(|range| range.start..1 << 30).collect();
    with_frames(draft, cie(&[]), &code, 0, &[]).refuses(INSTRUMENT, "the ranges of its unwind records add up");
}

#[test]
fn many_rows_that_repeat_many_or_long_rules() {
    let registers: Vec<u8> = (0..120).flat_map(|register| [0x05, register, 2, 0x05, register | 0x80, 1, 2]).collect();
    let expression = [&[0x10, 3, 0x80, 0x80, 4][..], &[0x96; 1 << 16]].concat();
    for rules in [registers, expression] {
        let mut draft = Draft::new();
        let code = functions(&mut draft, 1, LONG_FUNCTION);
        let program = [rules, vec![ADVANCE; LONG_FUNCTION as usize - 1]].concat();
        with_frames(draft, cie(&[]), &code, 0, &program).succeeds(INSTRUMENT, "");
    }
}

#[test]
fn many_empty_rows_with_a_long_rule() {
    let mut draft = Draft::new();
    let code = functions(&mut draft, 1, 64);
    let program = [&[0x10, 3, 0x80, 0x80, 4][..], &[0x96; 1 << 16], &[ADVANCE - 1; 200_000], &[0xc3]].concat();
    with_frames(draft, cie(&[]), &code, 0, &program).succeeds(INSTRUMENT, "");
}

#[test]
fn many_functions_that_share_a_long_exception_table() {
    let empty_sites = [&[0xff, 0xff, 1, 0x80, 0x80, 0x40][..], &[0; 1 << 20]].concat();
    let long_chain = [&[0xff, 0xff, 1, 4, 0, 1, 1, 1][..], &[0, 1].repeat(1 << 19), &[0, 0]].concat();
    for lsda in [empty_sites, long_chain] {
        let mut draft = Draft::new();
        let (code, lsda) = (functions(&mut draft, 3000, 8), draft.add(&lsda));
        with_frames(draft, cie(&[]), &code, lsda, &[]).succeeds(INSTRUMENT, "");
    }
}

/// One record with `rules` and `count` functions of `body`, which only calls reveal. Gives the size of the output.
fn size_of_shared_record(count: u32, rules: &str, body: &str) -> usize {
    let call = ".pushsection .text.calls, \"ax\"\ncall 1b\n.popsection";
    let trial = assembled(&format!(
        "jmp calls\n.pushsection .text.calls, \"ax\"\ncalls: .cfi_startproc\n.popsection
        .cfi_startproc\n{rules}\n.rept {count}\n1: {body}\nadd $100000, %eax\nret\n{call}\n.endr\n.cfi_endproc
        .pushsection .text.calls, \"ax\"\nret\n.cfi_endproc\n.popsection"
    ));
    trial.succeeds(INSTRUMENT, "").0.read("out").len()
}

#[test]
fn many_functions_that_share_a_record_with_many_rows() {
    let body = "endbr64\npush %rax\n.cfi_adjust_cfa_offset 8\npop %rax\n.cfi_adjust_cfa_offset -8";
    let (few, many) = (size_of_shared_record(1000, "", body), size_of_shared_record(10_000, "", body));
    assert!((5 * few..11 * few).contains(&many), "they are all copied: {few}, {many}");
}

#[test]
fn many_functions_that_share_a_record_with_long_parts() {
    let expression = format!(".cfi_escape 0x10, 3, 0x80, 0x80, 2{}", ", 0x96".repeat(1 << 15));
    let in_cie = ".rept 20000\n.cfi_undefined 3\n.endr";
    let actions = ".cfi_lsda 0x1b, table\n.pushsection .rodata\ntable: .byte 0xff, 0xff, 1, 4, 0, 1, 0, 1
        .fill 30000, 2, 0x100\n.short 0\n.popsection";
    for rules in [&expression, in_cie, actions] {
        assert!(size_of_shared_record(4000, rules, "") < 1 << 20, "they stay in place");
    }
}

#[test]
fn a_search_through_nothing_but_cies() {
    let mut draft = Draft::new();
    draft.add(&cie(&[]).repeat(100_000));
    draft.segment(abi::PT_GNU_EH_FRAME).kind = abi::PT_NULL;
    (draft.sections, draft.header.section_names_index) = (Vec::new(), 0);
    Trial::new(draft.finish()).costs_little();
}
