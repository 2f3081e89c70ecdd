//! .NET's runtime, which is `libcoreclr.so`, or part of a self-contained single-file program.
//!
//! It has a few dozen helpers in assembly. It copies some to other pages as templates for stubs and write barriers, and
//! its fault handler knows others by their address. None of them makes a call, and code takes the address of each.

use bolt_web_elf::Elf;
use bolt_web_isa::Flow;

use crate::Unit;
use crate::image::Pointer;

pub(crate) const NAME: &str = ".NET";

pub(crate) fn has_runtime(elf: &Elf<'_>) -> bool {
    super::holds!(elf, b"CORECLR_PROFILER_PATH was not")
}

/// `pointers` are in order.
pub(crate) fn may_be_helper(unit: &Unit, pointers: &[Pointer]) -> bool {
    Pointer::within(pointers, unit.start()..unit.start() + 1).iter().any(|pointer| pointer.slot == 0)
        && !unit.blocks.iter().any(|block| matches!(block.flow, Flow::Call(_) | Flow::IndirectCall))
}

/// A program that was compiled ahead of time, whose collector looks up every return address in this section.
pub(super) fn is_native_aot(elf: &Elf<'_>) -> bool {
    elf.section_named("__managedcode").is_some()
}
