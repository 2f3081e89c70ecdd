//! What an object file adds to the start-up and shutdown of the program that it is linked into.
//!
//! A linker joins the sections `.init_array.N` in the order of their priorities N, with plain `.init_array` last. It
//! adds the older `.ctors.N` to them, whose priorities and slots both count the other way. So too for the fini array.

use bolt_web_elf::{Place, Section, StepKind};

use super::index::Target;
use super::names::symbol_place;
use super::{Step, StepPhase, Workbench};

const LOWEST_PRIORITY: u32 = 65535;
/// Each section's name, its array, and whether it counts backwards.
const ARRAYS: [(&str, StepKind, bool); 5] = [
    (".preinit_array", StepKind::PreinitArray, false),
    (".init_array", StepKind::InitArray, false),
    (".ctors", StepKind::InitArray, true),
    (".fini_array", StepKind::FiniArray, false),
    (".dtors", StepKind::FiniArray, true),
];
const MODULE_FUNCTIONS: [(&str, StepPhase); 2] =
    [("init_module", StepPhase::Startup), ("cleanup_module", StepPhase::Shutdown)];

impl Workbench<'_> {
    pub(super) fn object_steps(&self) -> Vec<Step> {
        let elf = self.elf();
        let mut steps = Vec::new();
        for kind in [StepKind::PreinitArray, StepKind::InitArray, StepKind::FiniArray] {
            let sections = elf.sections.iter().filter_map(|section| Some((priority(section, kind)?, section.index)));
            let mut sections: Vec<((u32, bool), u32)> = sections.collect();
            sections.sort_unstable();
            let mut array = Vec::new();
            for ((_, is_backwards), section) in sections {
                let [start, end] = [0, u64::MAX].map(|offset| Place { section: Some(section), offset });
                let first = array.len();
                array.extend(self.map.between(start, end).iter().map(|&id| self.slot_step(kind, id)));
                if is_backwards {
                    array[first..].reverse();
                }
            }
            if kind.is_shutdown() {
                array.reverse();
            }
            steps.append(&mut array);
        }
        for (name, phase) in MODULE_FUNCTIONS.into_iter().filter(|_| elf.section_named(".modinfo").is_some()) {
            let place = elf.symbols.named(name.as_bytes()).and_then(|symbol| symbol_place(elf, &symbol));
            steps.extend(place.map(|place| self.object_step(phase, "kernel module", Some(place))));
        }
        steps
    }

    fn slot_step(&self, kind: StepKind, id: bolt_web_elf::RelocationId) -> Step {
        let phase = if kind.is_shutdown() { StepPhase::Shutdown } else { StepPhase::Startup };
        let step = match self.target(&self.map[id]) {
            Target::Place(place) => self.object_step(phase, kind.name(), Some(place)),
            _ => Step {
                label: bolt_web_profile::demangle(&self.name_of(self.symbol_id(&self.map[id]))).into_owned(),
                ..self.object_step(phase, kind.name(), None)
            },
        };
        Step { relocation: Some(id.0), ..step }
    }

    fn object_step(&self, phase: StepPhase, kind: &'static str, function: Option<Place>) -> Step {
        let function = function.map(|place| self.spot(place));
        let label = function.as_ref().map(|spot| spot.label.clone()).unwrap_or_default();
        let (index, slot, relocation, is_hook, is_displaced, ignored) = Default::default();
        Step { phase, kind, index, slot, relocation, function, label, is_hook, is_displaced, ignored }
    }
}

/// Where a section goes in the array `kind`, if it does, and whether its slots count backwards.
fn priority(section: &Section<'_>, kind: StepKind) -> Option<(u32, bool)> {
    ARRAYS.into_iter().filter(|array| array.1 == kind).find_map(|(name, _, is_backwards)| {
        let number = match str::from_utf8(section.name).ok()?.strip_prefix(name)? {
            "" => return Some((LOWEST_PRIORITY + 1, is_backwards)),
            suffix => suffix.strip_prefix('.')?.parse().ok()?,
        };
        Some((if is_backwards { LOWEST_PRIORITY.saturating_sub(number) } else { number }, is_backwards))
    })
}
