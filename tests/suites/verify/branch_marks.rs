//! `endbr64`, `bti` and `notrack`.

use std::sync::LazyLock;

use bolt_web_isa::{Flow, Traits};
use bolt_web_tests::Cpu;
use bolt_web_verify::Problem;
use bolt_web_verify::witness::SpanKind;

use crate::specimen::{EDGES, Specimen};
use crate::tables::{clone_of, entries};

const NOTRACK: u8 = 0x3e;

static PROTECTED: LazyLock<[Specimen; 2]> = LazyLock::new(|| {
    [(Cpu::X86_64, "-fcf-protection"), (Cpu::AArch64, "-mbranch-protection=standard")]
        .map(|(cpu, flags)| Specimen::new(cpu, flags, EDGES))
});

#[test]
fn a_pad_lost_at_an_entry_handler_or_label() {
    for specimen in &*PROTECTED {
        let cpu = specimen.cpu;
        for function in ["other", "calls"] {
            specimen.assert_refused(specimen.no_ops(specimen.address(function), 4), function, Problem::BranchMark);
        }
        // The unwinder comes to a handler by an indirect jump, and so does a computed goto to its label.
        for function in ["catcher", "constant_labels"] {
            let mut pads = specimen.instructions(function);
            pads.retain(|it| it.kind == SpanKind::Inserted && it.instruction.traits.has(Traits::BRANCH_MARK));
            let Some(pad) = pads.last() else { panic!("{cpu:?}: {function} has no added branch mark") };
            specimen.assert_refused(specimen.no_ops(pad.address, 4), function, Problem::BranchMark);
        }
    }
}

#[test]
fn a_pad_lost_after_a_call() {
    for specimen in &*PROTECTED {
        let instructions = specimen.instructions("returns_twice");
        let pair = instructions.windows(2).find(|pair| {
            matches!(pair[0].instruction.flow, Flow::Call(_) | Flow::IndirectCall)
                && pair[1].instruction.traits.has(Traits::BRANCH_MARK)
        });
        let pad = &pair.unwrap_or_else(|| panic!("{:?}: no pad follows setjmp", specimen.cpu))[1];
        specimen.assert_refused(specimen.no_ops(pad.address, 4), "returns_twice", Problem::BranchMark);
    }
}

#[test]
fn a_pad_lost_at_a_case_of_a_switch() {
    let tracked = Specimen::new(Cpu::X86_64, "-fcf-protection -mcet-switch", EDGES);
    for specimen in [&tracked, &PROTECTED[1]] {
        let dispatch = clone_of(specimen, "cases");
        for (_, entry) in entries(specimen, dispatch) {
            let distance = i64::from(i32::from_le_bytes(entry.try_into().unwrap())) << dispatch.table.shift;
            let pad = specimen.find("cases", |it| it.address == dispatch.table.base.wrapping_add_signed(distance));
            assert!(pad.instruction.traits.has(Traits::BRANCH_MARK));
            specimen.assert_refused(specimen.no_ops(pad.address, 4), "cases", Problem::BranchMark);
        }
    }
}

#[test]
fn a_jump_or_call_that_has_lost_its_notrack() {
    let specimen = &PROTECTED[0];
    for (function, flow) in [("cases", Flow::IndirectJump), ("untracked", Flow::IndirectCall)] {
        let transfer =
            specimen.find(function, |it| it.instruction.flow == flow && specimen.bytes(it.address)[0] == NOTRACK);
        // That leaves another segment prefix, which means nothing.
        specimen.assert_refused(specimen.flipped(transfer.address, 0x10), function, Problem::BranchMark);
    }
}
