//! Start-up and shutdown, step by step.

use bolt_web_elf::{Address, Place, Slot};
use serde::Serialize;

use super::{Spot, Workbench};
use crate::Hex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "snake_case")]
pub enum StepPhase {
    Startup,
    Shutdown,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Step {
    pub phase: StepPhase,
    /// `IFUNC resolver`, `DT_PREINIT_ARRAY`, `entry point`, `DT_INIT`, `DT_INIT_ARRAY`, `DT_FINI_ARRAY` or `DT_FINI`.
    /// An object's steps go by the array that a linker will put them in, or `kernel module`.
    pub kind: &'static str,
    /// Its index in its array.
    pub index: Option<u32>,
    /// The address of the array's slot, or of the slot that a resolver fills.
    pub slot: Option<Hex>,
    /// The id of that slot's relocation.
    pub relocation: Option<u32>,
    /// The function, unless another module defines it or the slot is broken.
    pub function: Option<Spot>,
    /// The function's name or address, or what the slot holds instead.
    pub label: String,
    /// Whether it leads into code that bolt-web added.
    pub is_hook: bool,
    /// Whether the hook before it took its place, and calls it.
    pub is_displaced: bool,
    /// Why it does not run, if it does not.
    pub ignored: Option<&'static str>,
}

impl Workbench<'_> {
    /// In the order that they run.
    pub fn steps(&self) -> Vec<Step> {
        let elf = self.elf();
        if elf.is_object() {
            return self.object_steps();
        }
        let is_rewritten = bolt_web_elf::extend::rewritten(elf).is_some();
        let describe = |step: bolt_web_elf::Step| {
            let address = step.function.address_or_resolver(elf);
            let function = address.map(|address| self.spot(Place::loaded(address)));
            let relocation = step.slot.and_then(|slot| self.map.at(slot));
            let label = match (&function, step.function, relocation) {
                (Some(function), ..) => address
                    .filter(|_| is_rewritten)
                    .and_then(|at| self.old_name(at))
                    .unwrap_or_else(|| function.label.clone()),
                (_, Slot::Constant(word), _) => format!("{word:#x}, not relocated"),
                (.., Some((_, entry))) if entry.symbol != 0 => {
                    bolt_web_profile::demangle(&self.name_of(self.symbol_id(entry))).into_owned()
                }
                _ => "unknown".into(),
            };
            let first_code = elf.loads().find(|segment| segment.is_executable());
            let is_added = address.is_some_and(|address| {
                elf.section_at(address)
                    .map_or(elf.load_at(address) != first_code, |section| section.name.starts_with(b".bolt"))
            });
            Step {
                phase: if step.kind.is_shutdown() { StepPhase::Shutdown } else { StepPhase::Startup },
                kind: step.kind.name(),
                index: step.index,
                slot: step.slot.map(Hex::from),
                relocation: relocation.map(|(id, _)| id.0),
                function,
                label,
                is_hook: is_rewritten && is_added,
                is_displaced: false,
                ignored: step.ignored,
            }
        };
        let mut steps = Vec::new();
        for step in elf.steps(&self.map) {
            let hook = step.function.address(elf).filter(|_| is_rewritten);
            steps.push(describe(step));
            steps.extend(hook.and_then(|hook| bolt_web_rewrite::displaced_by(elf, hook)).map(|function| {
                let step = bolt_web_elf::Step { function: Slot::Address(function), slot: None, ..step };
                Step { is_displaced: true, ..describe(step) }
            }));
        }
        steps
    }

    /// A rewritten file calls a moved function's old entry `name.orig`.
    fn old_name(&self, entry: Address) -> Option<String> {
        let name = self.name_of(self.labels().at(Place::loaded(entry)).filter(|&(_, delta)| delta == 0)?.0);
        Some(bolt_web_profile::demangle(name.rsplit_once(".orig")?.0).into_owned())
    }
}
