//! Start-up and shutdown, step by step.

use bolt_web_elf::{Place, Slot};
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
    /// Why it does not run, if it does not.
    pub ignored: Option<&'static str>,
}

impl Workbench<'_> {
    /// In the order that they run.
    pub fn steps(&self) -> Vec<Step> {
        let elf = self.elf();
        let is_rewritten = bolt_web_elf::extend::rewritten(elf).is_some();
        let describe = |step: bolt_web_elf::Step| {
            let address = step.function.address_or_resolver(elf);
            let function = address.map(|address| self.spot(Place::loaded(address)));
            let relocation = step.slot.and_then(|slot| self.map.at(slot));
            let label = match (&function, step.function, relocation) {
                (Some(function), ..) => function.label.clone(),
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
                ignored: step.ignored,
            }
        };
        elf.steps(&self.map).into_iter().map(describe).collect()
    }
}
