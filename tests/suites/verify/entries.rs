//! Entry jumps, slots, and the original's other bytes.

use bolt_web_elf::abi;
use bolt_web_format::Mode;
use bolt_web_isa::Flow;
use bolt_web_tests::Cpu;
use bolt_web_verify::Problem;
use bolt_web_verify::witness::SpanKind;

use crate::specimen::{COUNTED, OPTIMISED, Specimen};

fn jump_target(specimen: &Specimen, address: u64) -> u64 {
    let Flow::Jump(target) = specimen.decode(specimen.bytes(address), address).unwrap().flow else { panic!() };
    target
}

#[test]
fn an_entry_jump_that_is_missing_or_goes_elsewhere() {
    for specimen in COUNTED.iter().chain(&*OPTIMISED) {
        let entry = specimen.address("calls");
        let second =
            specimen.instructions("calls").into_iter().filter(|it| it.kind == SpanKind::Copied).nth(1).unwrap();
        specimen.assert_refused((entry, specimen.old_bytes(entry)[..8].to_vec()), "calls", Problem::Entry);
        for wrong in [specimen.copy_of("other"), specimen.address("other"), second.address] {
            specimen.assert_refused(specimen.redirected(entry, wrong), "calls", Problem::Entry);
        }
    }
}

/// On the other CPUs, even this function has room for its jump.
#[test]
fn a_slot_that_goes_elsewhere() {
    let specimen = &COUNTED[0];
    let slot = jump_target(specimen, specimen.address("tiny"));
    assert!(slot < specimen.copy_of("_start"));
    specimen.assert_refused(specimen.redirected(slot, specimen.copy_of("other")), "tiny", Problem::Entry);
}

#[test]
fn a_slot_in_a_function_that_is_still_called() {
    for specimen in &*COUNTED {
        let (entry, slot) = (specimen.address("other"), specimen.address("stays"));
        let patches = [specimen.redirected(entry, slot), specimen.jump(slot, jump_target(specimen, entry))];
        assert_eq!(specimen.refusal(&patches, "calls"), Problem::Overwritten);
    }
}

#[test]
fn a_slot_in_a_function_that_is_still_jumped_to() {
    for specimen in &*COUNTED {
        let (entry, slot) = (specimen.address("other"), specimen.address("stays_too"));
        let patches = [specimen.redirected(entry, slot), specimen.jump(slot, jump_target(specimen, entry))];
        assert_eq!(specimen.refusal(&patches, "tail_calls"), Problem::Overwritten);
    }
}

/// The same detour is harmless in a function without a frame.
#[test]
fn a_slot_that_unwinds_as_the_code_that_it_replaced() {
    for specimen in &*COUNTED {
        let detour = |function, distance| {
            let entry = specimen.address(function);
            let (slot, restored) = (entry + distance, (entry, specimen.old_bytes(entry)[..8].to_vec()));
            [restored, specimen.jump(entry, slot), specimen.jump(slot, jump_target(specimen, entry))]
        };
        specimen.verify(&detour("writable_labels", 24)).unwrap();
        assert_eq!(specimen.refusal(&detour("main", 64), "main"), Problem::UnwindRow);
    }
}

#[test]
fn an_entry_jump_that_unwinds_as_if_the_prologue_had_begun() {
    let specimen = &COUNTED[0];
    let entry = specimen.address("calls");
    assert!(specimen.text(specimen.old_bytes(entry), entry).starts_with("push"));
    let patches = [specimen.no_ops(entry, 2), specimen.jump(entry + 2, jump_target(specimen, entry))];
    assert_eq!(specimen.refusal(&patches, "calls"), Problem::UnwindRow);
}

#[test]
fn any_other_change_to_the_original() {
    for specimen in &*COUNTED {
        for (function, offset) in [("stays", 0), ("stays", 9), ("cases", 40)] {
            specimen.assert_refused(
                specimen.flipped(specimen.address(function) + offset, 1),
                function,
                Problem::Changed,
            );
        }
        for section in [".rodata", ".data", ".got"] {
            let address = specimen.output().section_named(section).unwrap().address.0;
            specimen.assert_refused(specimen.flipped(address, 1), "", Problem::Changed);
        }
    }
}

#[test]
fn code_that_has_become_writable() {
    for specimen in &*COUNTED {
        let output = specimen.output();
        let index = output.segments.iter().position(|it| it.kind == abi::PT_LOAD && it.is_executable()).unwrap();
        let flags = output.address_of(output.header.segments_offset).unwrap().0 + 56 * index as u64 + 4;
        specimen.assert_refused(specimen.flipped(flags, 2), "", Problem::Changed);
    }
}

#[test]
fn a_late_entry_jump_whose_copy_keeps_what_was_pushed_before_it() {
    let specimen = Specimen::new(Cpu::X86_64, "-falign-functions=2048", Some(Mode::Trace));
    let entry = specimen.address("imports");
    assert_eq!(specimen.bytes(entry)[0], specimen.old_bytes(entry)[0]);
    let first = &specimen.instructions("imports")[0];
    specimen.assert_refused(specimen.no_ops(first.address, first.instruction.length), "imports", Problem::Stack);
    specimen.assert_refused(specimen.flipped(entry + 3, 0x10), "imports", Problem::Stack);
}
