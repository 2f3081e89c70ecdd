//! Writes the map from the new code back to the old, from what the verifier is told.

use bolt_web_elf::extend::Extension;
use bolt_web_isa::Isa;
use bolt_web_profile::{Origins, Run};
use bolt_web_verify::witness::{SpanKind, Witness};

use crate::Plan;

pub(crate) fn add_origins<I: Isa>(plan: &Plan<'_>, witness: &Witness, out: &mut Extension<'_>) {
    let mut runs: Vec<Run> = Vec::new();
    for unit in (0..witness.unit_count()).map(|index| witness.unit(index)) {
        let mut spans = unit.span_reader();
        for mut new in unit.parts.iter().copied() {
            while let Some(span) = spans.next_in_part() {
                // Most calls and references are as long as they were, and need not break a run.
                let is_as_long = || {
                    let original = I::decode(plan.image.code_at(span.original), span.original);
                    span.kind == SpanKind::StandIn && original.is_some_and(|it| u32::from(it.length) == span.size)
                };
                let copied = if span.kind == SpanKind::Copied || is_as_long() { span.size } else { 0 };
                runs.push(Run { new, old: span.original, copied, tail: span.size - copied });
                new += u64::from(span.size);
            }
        }
    }
    // A jump to a copy may be several instructions, and lie in the dead body of another function.
    for jump in plan.entry_jumps.iter().filter(|jump| !jump.is_plain()) {
        for new in [Some(jump.head::<I>()), jump.slot.map(|_| jump.long())].into_iter().flatten() {
            runs.push(Run { new: new.start, old: jump.address, copied: 0, tail: (new.end - new.start) as u32 });
        }
    }
    runs.retain(|run| run.copied + run.tail != 0);
    out.unloaded().set(Origins::SECTION, Origins::new(plan.image.elf.identity(), runs).to_bytes());
}
