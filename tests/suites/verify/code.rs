//! Moved instructions, branches, calls and added code.

use bolt_web_format::Mode;
use bolt_web_isa::{Flow, Reference, Traits};
use bolt_web_tests::Cpu;
use bolt_web_verify::Problem;
use bolt_web_verify::witness::SpanKind;

use crate::specimen::{COUNTED, EDGES, OPTIMISED, Placed, Specimen};

const FUNCTIONS: [&str; 8] = ["arithmetic", "loop", "calls", "indirect", "cases", "constant_labels", "catcher", "main"];

fn all() -> impl Iterator<Item = &'static Specimen> {
    COUNTED.iter().chain(&*OPTIMISED)
}

fn is_branch(placed: &Placed) -> bool {
    placed.stands_for.is_some_and(|old| matches!(old.flow, Flow::Branch(_)))
}

#[test]
fn a_good_output_passes() {
    all().for_each(|specimen| specimen.verify(&[]).unwrap());
}

#[test]
fn any_flipped_bit_of_a_copied_instruction() {
    let mut random = fastrand::Rng::with_seed(9);
    for (specimen, function) in all().flat_map(|specimen| FUNCTIONS.map(|function| (specimen, function))) {
        let mut copied = specimen.instructions(function);
        copied.retain(|placed| placed.kind == SpanKind::Copied);
        for _ in 0..40 {
            let placed = random.choice(&copied).unwrap();
            let address = placed.address + random.u64(..u64::from(placed.instruction.length));
            specimen.assert_refused(specimen.flipped(address, 1 << random.u8(..8)), function, Problem::Instruction);
        }
    }
}

#[test]
fn an_operand_that_is_relative_to_the_program_counter() {
    for specimen in all() {
        let moved = specimen
            .find("arithmetic", |it| it.stands_for.is_some_and(|old| old.traits.has(Traits::POSITION_DEPENDENT)));
        let variants = specimen.variants(moved.address);
        assert!(variants.len() > 20);
        variants.into_iter().for_each(|(patch, _)| specimen.assert_refused(patch, "arithmetic", Problem::Instruction));
    }
}

#[test]
fn the_condition_of_a_branch() {
    for specimen in all() {
        let branch = specimen.find("loop", is_branch);
        let mut variants = specimen.variants(branch.address);
        variants.retain(|(_, new)| new.flow == branch.instruction.flow);
        let problems: Vec<_> = variants.into_iter().map(|(patch, _)| specimen.refusal(&[patch], "loop")).collect();
        // The opposite condition would do, if the two ways were swapped as well.
        assert!(problems.contains(&Problem::Condition) && problems.contains(&Problem::Destination), "{problems:?}");
    }
}

/// A branch may be moved within the added code on its way and still arrive, so only those that leave it are tried.
#[test]
fn the_target_of_a_branch_or_jump() {
    for specimen in all() {
        let instructions = specimen.instructions("loop");
        let target = |flow| if let Flow::Branch(to) | Flow::Jump(to) = flow { Some(to) } else { None };
        let is_added = |address| instructions.iter().any(|it| it.address == address && it.kind != SpanKind::Copied);
        let leads_to_added = |flow| target(flow).is_none_or(is_added);
        let mut tried = 0;
        for placed in instructions.iter().filter(|it| is_branch(it) || matches!(it.instruction.flow, Flow::Jump(_))) {
            for (patch, new) in specimen.variants(placed.address) {
                if new.flow != placed.instruction.flow
                    && !leads_to_added(new.flow)
                    && !leads_to_added(placed.instruction.flow)
                {
                    specimen.refusal(&[patch], "loop");
                    tried += 1;
                }
            }
        }
        assert!(tried > 5, "{:?}", specimen.cpu);
    }
}

#[test]
fn a_jump_that_is_missing_or_leads_to_itself() {
    for specimen in &*COUNTED {
        let instructions = specimen.instructions("loop");
        let is_copied = |address| instructions.iter().any(|it| it.address == address && it.kind == SpanKind::Copied);
        let jump = specimen.find("loop", |it| matches!(it.instruction.flow, Flow::Jump(to) if is_copied(to)));
        for patch in
            [specimen.no_ops(jump.address, jump.instruction.length), specimen.redirected(jump.address, jump.address)]
        {
            specimen.assert_refused(patch, "loop", Problem::Destination);
        }
    }
}

#[test]
fn a_fall_through_that_skips_an_instruction() {
    for specimen in &*COUNTED {
        let instructions = specimen.instructions("calls");
        let callee = Flow::Call(specimen.copy_of("arithmetic"));
        let resumed = instructions.iter().position(|it| it.instruction.flow == callee).unwrap() + 1;
        let copied = resumed + instructions[resumed..].iter().position(|it| it.kind == SpanKind::Copied).unwrap();
        let (last, beyond) = (&instructions[copied - 1], &instructions[copied + 1]);
        let mut bytes = specimen.jump(last.address, beyond.address).1;
        bytes.extend(specimen.no_ops(0, last.instruction.length - bytes.len() as u8).1);
        specimen.assert_refused((last.address, bytes), "calls", Problem::Destination);
    }
}

#[test]
fn a_call_that_goes_elsewhere_or_is_missing() {
    for specimen in all() {
        let call = specimen.find("calls", |it| it.instruction.flow == Flow::Call(specimen.copy_of("arithmetic")));
        for wrong in [specimen.copy_of("other"), specimen.address("other"), specimen.copy_of("arithmetic") + 4] {
            specimen.assert_refused(specimen.redirected(call.address, wrong), "calls", Problem::Transfer);
        }
        specimen.assert_refused(specimen.no_ops(call.address, call.instruction.length), "calls", Problem::Destination);
        specimen.verify(&[specimen.redirected(call.address, specimen.address("arithmetic"))]).unwrap();
    }
}

#[test]
fn an_indirect_call_through_something_else() {
    for specimen in all() {
        let call = specimen.find("indirect", |it| it.instruction.flow == Flow::IndirectCall);
        let mut variants = specimen.variants(call.address);
        variants.retain(|(_, new)| new.reads != call.instruction.reads);
        assert!(!variants.is_empty());
        variants.into_iter().for_each(|(patch, _)| specimen.assert_refused(patch, "indirect", Problem::Transfer));
    }
}

#[test]
fn an_indirect_call_through_a_register_that_was_loaded_again() {
    let specimen = &COUNTED[0];
    let comparison = specimen.find("indirect", |it| it.text.starts_with("cmp r11"));
    // `cmp` of the target with the last one seen becomes `mov`, and then `lea`.
    for opcode in [0x8b, 0x8d] {
        specimen.assert_refused((comparison.address + 1, vec![opcode]), "indirect", Problem::Transfer);
    }
}

/// Only RISC-V has a choice.
#[test]
fn a_call_with_another_link_register() {
    for specimen in [&COUNTED[2], &OPTIMISED[2]] {
        let call = specimen.find("calls", |it| it.instruction.flow == Flow::Call(specimen.copy_of("arithmetic")));
        let last_word = call.address + u64::from(call.instruction.length) - 4;
        let ra_to_t0 = specimen.flipped(last_word + 1, 2);
        specimen.assert_refused(ra_to_t0, "calls", Problem::Transfer);
    }
}

#[test]
fn a_probe_that_calls_the_program() {
    for specimen in &*COUNTED {
        let runtime = &specimen.outcome.witness.runtime;
        let call = specimen.find("other", |it| matches!(it.instruction.flow, Flow::Call(to) if runtime.contains(&to)));
        specimen.refusal(&[specimen.redirected(call.address, specimen.copy_of("tiny"))], "other");
    }
}

#[test]
fn a_probe_that_leaves_the_stack_pointer_changed() {
    for specimen in &*COUNTED {
        let instructions = specimen.instructions("indirect");
        let moves_stack = |text: &str| text.starts_with("lea rsp") || text.ends_with("]!") || text.contains("sp,sp,");
        let step =
            instructions.iter().rfind(|it| it.kind != SpanKind::Copied && moves_stack(&it.text.replace(", ", ",")));
        let step = step.unwrap();
        specimen.assert_refused(specimen.no_ops(step.address, step.instruction.length), "indirect", Problem::Stack);
    }
}

#[test]
fn a_call_to_an_export_whose_test_does_not_fit_it() {
    for linker in ["bfd", "mold"] {
        let library = Specimen::new(Cpu::X86_64, &format!("-shared -fPIC -fuse-ld={linker}"), EDGES);
        let callee = Reference::Address(library.address("arithmetic"));
        let expected = library.find("calls", |it| it.instruction.reference == callee);
        let comparison = library.find("calls", |it| it.address > expected.address && it.text.starts_with("cmp"));
        for operand in [expected.address + 3, comparison.address + 3] {
            library.assert_refused(library.flipped(operand, 8), "calls", Problem::Transfer);
        }
    }
}

#[test]
fn a_coverage_probe_that_branches_to_the_wrong_place() {
    for cpu in Cpu::ALL {
        let specimen = Specimen::new(cpu, "", Some(Mode::Coverage));
        specimen.verify(&[]).unwrap();
        let instructions = specimen.instructions("loop");
        let is_copied = |address| instructions.iter().any(|it| it.address == address && it.kind == SpanKind::Copied);
        let mut tried = 0;
        for test in instructions.iter().filter(|it| it.kind != SpanKind::Copied && !is_branch(it)) {
            for (patch, new) in specimen.variants(test.address) {
                // To go straight on would only lose the flag.
                let is_elsewhere = |to| is_copied(to) && to != test.address + u64::from(new.length);
                if new.flow != test.instruction.flow && matches!(new.flow, Flow::Branch(to) if is_elsewhere(to)) {
                    specimen.refusal(&[patch], "loop");
                    tried += 1;
                }
            }
        }
        assert!(tried > 0, "{cpu:?}");
    }
}
