//! What only the optimising pass does.

use bolt_web_isa::{Flow, Reference};
use bolt_web_verify::Problem;
use bolt_web_verify::witness::Meaning;

use crate::specimen::OPTIMISED;

#[test]
fn a_retargeted_call_that_goes_elsewhere() {
    for specimen in &*OPTIMISED {
        let start = specimen.address("never_runs");
        let call = *specimen.outcome.witness.retargeted.iter().find(|&&call| call >= start).unwrap();
        specimen.assert_refused(specimen.redirected(call, specimen.copy_of("other")), "never_runs", Problem::Transfer);
        let length = specimen.decode(specimen.bytes(call), call).unwrap().length;
        specimen.assert_refused(specimen.no_ops(call, length), "never_runs", Problem::Transfer);
    }
}

#[test]
fn a_call_past_the_plt_through_another_slot() {
    let specimen = &OPTIMISED[0];
    let call = specimen.find("imports", |it| it.instruction.flow == Flow::IndirectCall);
    specimen.assert_refused(specimen.flipped(call.address + 2, 8), "imports", Problem::Transfer);
}

#[test]
fn a_promoted_call_whose_test_does_not_fit_it() {
    let specimen = &OPTIMISED[0];
    let call = specimen.find("indirect", |it| it.instruction.flow == Flow::Call(specimen.copy_of("other")));
    let expected =
        specimen.find("indirect", |it| it.instruction.reference == Reference::Address(specimen.address("other")));
    let comparison = specimen.find("indirect", |it| it.text.starts_with("cmp"));
    let branch = specimen.find("indirect", |it| matches!(it.instruction.flow, Flow::Branch(_)));
    let patches = [
        specimen.redirected(call.address, specimen.copy_of("arithmetic")),
        specimen.flipped(expected.address + 3, 1),
        specimen.flipped(comparison.address + 2, 1),
        specimen.no_ops(comparison.address, comparison.instruction.length),
        specimen.flipped(branch.address, 1),
    ];
    patches.into_iter().for_each(|patch| specimen.assert_refused(patch, "indirect", Problem::Transfer));
}

#[test]
fn a_usual_case_whose_test_does_not_fit_it() {
    let specimen = &OPTIMISED[0];
    let dispatch = specimen.unit("cases").dispatches.iter().find(|it| matches!(it.meaning, Meaning::Case(_))).unwrap();
    let branch = specimen.find("cases", |it| it.address > dispatch.code.start);
    for patch in [
        specimen.flipped(branch.address - 1, 1),
        specimen.flipped(branch.address + u64::from(branch.instruction.length > 2), 1),
    ] {
        specimen.assert_refused(patch, "cases", Problem::Table);
    }
}
