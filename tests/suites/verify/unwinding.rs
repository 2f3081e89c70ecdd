//! Unwind rows, the search table, and exception tables.

use bolt_web_analysis::unwind::{Fde, Frames, Lsda};
use bolt_web_elf::{Offset, abi};
use bolt_web_verify::Problem;

use crate::specimen::{COUNTED, OPTIMISED, Specimen};

const DEF_CFA_OFFSET: u8 = 0x0e;

fn all() -> impl Iterator<Item = &'static Specimen> {
    COUNTED.iter().chain(&*OPTIMISED)
}

fn fde_at(specimen: &Specimen, address: u64) -> Fde<'_> {
    let frames = Frames::read(&specimen.output()).unwrap();
    frames.fdes[frames.covering(address).unwrap()]
}

/// Where a part of the output is loaded.
fn address_of(specimen: &Specimen, part: &[u8]) -> u64 {
    let offset = part.as_ptr().addr() - specimen.outcome.bytes.as_ptr().addr();
    specimen.output().address_of(Offset(offset as u64)).unwrap().0
}

/// The address of the search table's entry for the FDE at `start`.
fn search_entry(specimen: &Specimen, start: u64) -> u64 {
    let base = specimen.output().segment(abi::PT_GNU_EH_FRAME).unwrap().address.0;
    let field = (start.wrapping_sub(base) as u32).to_le_bytes();
    (base + 12..).step_by(8).find(|&entry| specimen.bytes(entry).starts_with(&field)).unwrap()
}

#[test]
fn a_row_with_another_frame_size_rule_or_address() {
    for specimen in all() {
        for start in [specimen.copy_of("calls"), specimen.address("calls")] {
            let program = fde_at(specimen, start).instructions;
            let at = |position: usize| address_of(specimen, &program[position..]);
            let size = program.iter().rposition(|&byte| byte == DEF_CFA_OFFSET).unwrap();
            specimen.assert_refused(specimen.flipped(at(size + 1), 0x10), "calls", Problem::UnwindRow);
            let first = program.iter().position(|&byte| byte == DEF_CFA_OFFSET).unwrap();
            let saved = first + program[first..].iter().position(|&byte| byte & 0xc0 == 0x80).unwrap();
            for (position, mask) in [(saved, 4), (saved + 1, 8)] {
                specimen.assert_refused(specimen.flipped(at(position), mask), "calls", Problem::UnwindRow);
            }
            specimen.assert_refused((at(0), vec![program[0] + 9]), "calls", Problem::UnwindRow);
        }
    }
}

/// `other` has no frame of its own, so each change of its rows is a probe's.
#[test]
fn a_row_that_misses_what_a_probe_has_pushed() {
    for specimen in &*COUNTED {
        let program = fde_at(specimen, specimen.copy_of("other")).instructions;
        let size = program.iter().position(|&byte| byte == DEF_CFA_OFFSET).unwrap() + 1;
        specimen.assert_refused(
            specimen.flipped(address_of(specimen, &program[size..]), 0x10),
            "other",
            Problem::UnwindRow,
        );
    }
}

#[test]
fn a_record_that_the_search_does_not_find() {
    for specimen in all() {
        for start in [specimen.copy_of("calls"), specimen.address("calls")] {
            let fde = fde_at(specimen, start);
            let entry = search_entry(specimen, fde.start);
            let another_record = (entry + 4, specimen.bytes(entry - 4)[..4].to_vec());
            let length = address_of(specimen, fde.instructions) - 5;
            let shorter = (length, ((fde.end - fde.start - 4) as u32).to_le_bytes().to_vec());
            for patch in [another_record, shorter] {
                specimen.assert_refused(patch, "calls", Problem::UnwindRecord);
            }
            let entries = specimen.bytes(entry - 8);
            specimen.assert_refused((entry - 8, [&entries[8..16], &entries[..8]].concat()), "", Problem::UnwindRecord);
        }
    }
}

#[test]
fn an_exception_that_would_be_handled_otherwise() {
    for specimen in all() {
        let (output, fde) = (specimen.output(), fde_at(specimen, specimen.copy_of("catcher")));
        let actions = Lsda::read(&output, &fde, false).unwrap().actions;
        let (start, actions_start) = (fde.lsda.unwrap(), address_of(specimen, actions));
        // The call site of `thrower` comes first, and the one type lies behind the actions.
        let site = start + 5 + if specimen.bytes(start)[0] == 0xff { 0 } else { 4 };
        let mut field = site;
        for name in ["start", "length", "landing pad", "action"] {
            let problem = specimen.refusal(&[specimen.flipped(field, 4)], "catcher");
            assert_eq!(problem, Problem::Exception, "{:?}: {name}", specimen.cpu);
            field += specimen.bytes(field).iter().position(|&byte| byte < 0x80).unwrap() as u64 + 1;
        }
        for address in [actions_start + actions.len() as u64, address_of(specimen, fde.instructions) - 4] {
            specimen.assert_refused(specimen.flipped(address, 8), "catcher", Problem::Exception);
        }
    }
}

#[test]
fn another_personality_routine() {
    for specimen in all() {
        let frames = Frames::read(&specimen.output()).unwrap();
        let cie = frames.cie(&frames.fdes[frames.covering(specimen.copy_of("catcher")).unwrap()]);
        let pointer = address_of(specimen, cie.instructions) - 6;
        specimen.assert_refused(specimen.flipped(pointer, 8), "catcher", Problem::Exception);
    }
}
