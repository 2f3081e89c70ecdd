//! The functions that run before and after `main`.

use object::elf as abi;

use super::{Report, Severity};
use crate::{Elf, RelocationMap, Slot, Step, StepKind};

pub(super) fn check(elf: &Elf<'_>, map: &RelocationMap, report: &mut Report) {
    check_arrays(elf, report);
    let steps = elf.steps(map);
    let is_android = elf.notes().iter().any(|note| note.name == b"Android");
    for step in steps.iter().filter(|step| !matches!(step.kind, StepKind::Entry | StepKind::Resolver)) {
        check_step(elf, step, is_android, report);
    }
    let is_hidden = elf.dynamic.is_empty() && elf.sections.is_empty();
    if !is_hidden && !steps.iter().any(|step| step.kind.is_shutdown() && step.ignored.is_none()) {
        report.warning("fini-missing", None, || "no DT_FINI or fini array slot runs when the program exits".into());
    }
}

fn check_arrays(elf: &Elf<'_>, report: &mut Report) {
    let arrays = [
        (StepKind::PreinitArray, abi::DT_PREINIT_ARRAY, abi::DT_PREINIT_ARRAYSZ),
        (StepKind::InitArray, abi::DT_INIT_ARRAY, abi::DT_INIT_ARRAYSZ),
        (StepKind::FiniArray, abi::DT_FINI_ARRAY, abi::DT_FINI_ARRAYSZ),
    ];
    for (kind, tag, size_tag) in arrays {
        let Some((address, size)) = elf.step_array(kind) else { continue };
        let name = kind.name();
        if elf.dynamic_value(tag).is_some() && elf.dynamic_value(size_tag).is_none() {
            report.error("hook-array", Some(address), || format!("{name} has no {size_tag:?} to give its size"));
        } else if size == 0 && kind == StepKind::FiniArray {
            report.warning("fini-empty", Some(address), || format!("{name} has no slot"));
        } else if size > 0 && elf.bytes_in(address, size).is_none() {
            report.error("hook-array", Some(address), || {
                format!("the {size} bytes of {name} at {address} are not all in the file")
            });
        }
    }
}

fn check_step(elf: &Elf<'_>, step: &Step, is_android: bool, report: &mut Report) {
    let problem = match step.function {
        Slot::Address(address) if address.0 == 0 => "is empty".into(),
        Slot::Constant(0) => "is empty".into(),
        Slot::Constant(word) => format!("holds {word:#x} with no relocation to add the load base"),
        function => match function.address(elf).filter(|&address| !elf.can_call(address)) {
            Some(address) => format!("points to {address}, which is not in an executable segment"),
            None => return,
        },
    };
    // Android's C library skips the 0 and -1 with which its start files mark an array's ends.
    let is_marker = matches!(step.function, Slot::Constant(word) if matches!(elf.format.signed(word), -1 | 0));
    let is_skipped = step.ignored.is_some() || is_marker && is_android;
    let severity = if is_skipped { Severity::Note } else { Severity::Error };
    report.add(severity, if step.kind.is_shutdown() { "fini-hook" } else { "init-hook" }, step.slot, || {
        match step.index {
            Some(index) => format!("slot {index} of {} {problem}", step.kind.name()),
            None => format!("{} {problem}", step.kind.name()),
        }
    });
}
