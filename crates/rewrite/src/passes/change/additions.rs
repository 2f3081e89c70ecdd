//! Puts the linked code and data into the file, with their relocations, symbols, constructors and destructors.

use bolt_web_analysis::THUNKS_SECTION;
use bolt_web_analysis::unwind::Frames;
use bolt_web_elf::extend::{Extension, NewSection};
use bolt_web_elf::{Address, FileKind, Place, RelocationId, StepKind, abi};
use bolt_web_isa::{Isa, NewAddress, Symbol};
use bolt_web_verify::Witness;

use super::blame;
use super::copies::DIVERSION;
use super::link::{Area, Import, LinkedCode, Stored, Value};
use super::wiring::Wiring;
use crate::extend::{Additions, section};
use crate::hooks::ArrayHook;
use crate::link::Layout;
use crate::unwind::Description;
use crate::{Error, Plan};

const SLOTS_SECTION: &str = ".bolt.got";

/// What takes room among the file's protected tables, of which there is little.
pub(super) struct Placement {
    /// The address of the slots, if they fit there.
    protected: Option<u64>,
    /// Each with the code that it leads to, and whether anything of the user's depends on it.
    hooks: Vec<(ArrayHook, Value, bool)>,
}

impl Placement {
    pub fn plan<I: Isa>(plan: &Plan<'_>, wiring: &mut Wiring) -> Result<Self, Error> {
        let (elf, linker, mut hooks) = (plan.image.elf, &mut wiring.linker, Vec::new());
        linker.change = wiring.steps.change;
        let phases = [(StepKind::InitArray, None, "init"), (StepKind::FiniArray, wiring.log_flush, "fini")];
        for (own, (step, last, name)) in wiring.steps.functions.iter().zip(phases) {
            let Some(hook) = ArrayHook::plan(elf, plan.image.relocations, step) else {
                if own.is_empty() {
                    continue;
                }
                return Err(blame(linker.change)(format!(
                    "this static program has no {name} array from which to run it; call the function from your own code"
                )));
            };
            let mut functions = own.iter().copied().chain(last).rev();
            let Some(last) = functions.next() else { continue };
            let name = [b"bolt_web_", name.as_bytes()];
            let mut add =
                |template, bindings: &[(&str, Value)]| linker.template::<I>(template, Area::Code, &name, bindings);
            let mut earlier = functions.chain(hook.displaced.map(|function| Value::Address(function.0)));
            let chain = add("jump", &[("target", last)]).and_then(|last| {
                earlier.try_fold(last, |rest, it| add("both", &[("target", it), ("following", rest)]))
            });
            hooks.push((hook, chain.map_err(blame(wiring.steps.change))?, !own.is_empty()));
        }
        let size = linker.slots_size();
        let can_protect = size != 0 && elf.relro().is_some() && elf.kind() != FileKind::Static;
        let room = || Extension::new(elf)?.add_relocated(SLOTS_SECTION, abi::SHT_PROGBITS, vec![0; size]);
        Ok(Self { protected: can_protect.then(room).and_then(Result::ok).map(|address| address.0), hooks })
    }

    /// Says whether there was anything to do without. The slots then stay writable, as a lazily bound file's do.
    pub fn need_less(&mut self) -> bool {
        let optional = self.hooks.iter().position(|&(.., is_needed)| !is_needed);
        self.protected.take().is_some() || optional.map(|index| self.hooks.remove(index)).is_some()
    }
}

pub(super) struct Added {
    linked: LinkedCode,
    is_protected: bool,
    /// For each diversion, the address behind it and its target.
    diversions: Vec<(u64, u64)>,
    stops: Vec<u64>,
    imports: Vec<Import>,
    redirected: Vec<(RelocationId, u64)>,
    hooks: Vec<(ArrayHook, u64)>,
    functions: Vec<(Vec<u8>, u64, u64)>,
}

impl Added {
    pub fn new<I: Isa>(
        plan: &Plan<'_>,
        layout: &Layout,
        wiring: &Wiring,
        placement: &Placement,
    ) -> Result<Self, Error> {
        let linker = &wiring.linker;
        let linked = linker.link::<I>(layout.end.0, plan.page_size, placement.protected)?;
        let address = |value| linked.address(value);
        let functions = linker.functions.iter().map(|(name, at, size)| (name.clone(), address(*at), *size));
        Ok(Self {
            is_protected: placement.protected.is_some(),
            diversions: wiring.diversions.iter().map(|it| (address(Value::Later(it.onward)), address(it.to))).collect(),
            stops: wiring.stops.iter().map(|stop| address(stop.thunk)).collect(),
            imports: linker.imports.clone(),
            redirected: wiring.redirected.iter().map(|&(id, to)| (id, address(to))).collect(),
            hooks: placement.hooks.iter().map(|&(hook, to, _)| (hook, address(to))).collect(),
            functions: functions.chain(name_copies(plan, layout, wiring, &linked)).collect(),
            linked,
        })
    }

    fn section(&self, name: &'static str, areas: &[Area]) -> NewSection {
        let chunks = areas.iter().map(|&area| self.linked.bytes(area).to_vec());
        section(name, NewAddress(self.linked.range(areas[0]).start), chunks.collect())
    }
}

/// A function with no symbol keeps the name that reports gave it, and the body behind a diversion gets one.
fn name_copies(plan: &Plan<'_>, layout: &Layout, wiring: &Wiring, linked: &LinkedCode) -> Vec<(Vec<u8>, u64, u64)> {
    let mut symbols = Vec::new();
    for copy in &layout.copies {
        for (&function, &(start, size, _)) in copy.part_functions.iter().zip(&copy.code.parts) {
            let old = plan.units[copy.unit].functions[function].start;
            let Some((name, has_symbol)) = wiring.names.get(&old) else { continue };
            let end = copy.address(start).0 + u64::from(size);
            let entry =
                plan.analysis.entry_index(old).map_or(copy.address(start), |entry| layout.entries[entry].call).0;
            symbols.extend((!has_symbol).then(|| (name.clone().into_bytes(), entry, end - entry)));
            let first = wiring.diversions.get(wiring.diversions.partition_point(|it| it.function < old));
            if let Some(body) = first.filter(|it| it.function == old).map(|it| linked.address(Value::Later(it.onward)))
            {
                symbols.push((format!("{name}.original").into_bytes(), body, end - body));
            }
        }
    }
    symbols
}

impl Additions for Added {
    fn end(&self) -> NewAddress {
        NewAddress(self.linked.range(Area::Constants).end)
    }

    fn symbol(&self, _: usize, Symbol { kind, index }: Symbol) -> u64 {
        if kind == DIVERSION { self.diversions[index as usize].1 } else { self.stops[index as usize] }
    }

    fn frames(&self) -> Result<Vec<Description<'_>>, Error> {
        let (code, mut descriptions) = (self.linked.code(), Vec::new());
        for (change, address, bytes) in self.linked.frames() {
            let frames =
                Frames::parse(bytes, address).map_err(|_| blame(change)("its unwind table is damaged".into()))?;
            let linked = frames.fdes.iter().filter(|fde| code.contains(&fde.start) && fde.end <= code.end);
            descriptions.extend(linked.map(|fde| Description::of(&frames.cies, fde)));
        }
        Ok(descriptions)
    }

    fn append(&mut self, code: &mut Vec<NewSection>, read_only: &mut Vec<NewSection>, _: NewAddress) {
        code.extend([self.section(THUNKS_SECTION, &[Area::Thunks]), self.section(".bolt.added", &[Area::Code])]);
        read_only.insert(0, self.section(".bolt.constants", &[Area::Constants]));
    }

    fn data(&mut self) -> Option<NewSection> {
        let data =
            self.section(".bolt.data", if self.is_protected { &[Area::Data] } else { &[Area::Slots, Area::Data] });
        (data.end() != data.address).then_some(data)
    }

    fn zeroes(&self) -> Option<(NewAddress, u64)> {
        let zeroes = self.linked.range(Area::Zeroes);
        (!zeroes.is_empty()).then(|| (NewAddress(zeroes.start), zeroes.end - zeroes.start))
    }

    fn install(&self, plan: &Plan<'_>, out: &mut Extension<'_>, witness: &mut Witness) -> Result<(), Error> {
        let (elf, mut relocations) = (plan.image.elf, plan.image.relocations.clone());
        (witness.runtime, witness.diversions) = (self.linked.code(), self.diversions.clone());
        if self.is_protected {
            out.add_relocated(SLOTS_SECTION, abi::SHT_PROGBITS, self.linked.bytes(Area::Slots).to_vec())?;
        }
        let symbol_of = |import: &Import| {
            import.known.map_or_else(|| out.add_import(&import.name, import.need.clone(), import.is_weak), Ok)
        };
        let symbols: Vec<u32> = self.imports.iter().map(symbol_of).collect::<Result<_, _>>()?;
        for &(place, stored) in &self.linked.relocations {
            match stored {
                Stored::Address(target) => relocations.set_pointer(elf, Address(place), Address(target))?,
                Stored::Import { import, kind, addend } => {
                    relocations.add(Place::loaded(Address(place)), kind, symbols[import], addend)?;
                }
            }
        }
        for &(id, to) in &self.redirected {
            relocations.set_pointer(elf, Address(relocations[id].offset), Address(to))?;
        }
        for (hook, to) in &self.hooks {
            hook.install(Address(*to), out, &mut relocations)?;
        }
        for (name, address, size) in &self.functions {
            out.add_function(name.clone(), Address(*address), *size);
        }
        Ok(out.set_relocations(&relocations)?)
    }
}
