//! Entry jumps, slots, landing pads, and the original's other bytes.

use bolt_web_elf::abi;
use bolt_web_format::Mode;
use bolt_web_isa::{Flow, Traits};
use bolt_web_tests::Cpu;
use bolt_web_verify::Problem;
use bolt_web_verify::witness::SpanKind;

use crate::specimen::{COUNTED, EDGES, OPTIMISED, Specimen};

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
fn a_lost_landing_pad() {
    for (cpu, flags) in [(Cpu::X86_64, "-fcf-protection"), (Cpu::AArch64, "-mbranch-protection=standard")] {
        let specimen = Specimen::new(cpu, flags, EDGES);
        for function in ["other", "calls"] {
            specimen.assert_refused(specimen.no_ops(specimen.address(function), 4), function, Problem::LandingPad);
        }
        // The unwinder comes to a handler by an indirect jump, and so does a computed goto to its label.
        for function in ["catcher", "constant_labels"] {
            let mut pads = specimen.instructions(function);
            pads.retain(|it| it.kind == SpanKind::Inserted && it.instruction.traits.has(Traits::LANDING_PAD));
            let Some(pad) = pads.last() else { panic!("{cpu:?}: {function} has no added landing pad") };
            specimen.assert_refused(specimen.no_ops(pad.address, 4), function, Problem::LandingPad);
        }
    }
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
