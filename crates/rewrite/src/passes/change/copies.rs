//! The pass itself: copies the functions that change, with their diversions and calls.

use std::marker::PhantomData;

use bolt_web_analysis::{Block, Stay};
use bolt_web_isa::{Assembled, BranchKind, Isa, Label, Place, Target};

use super::additions::{Added, Placement};
use super::functions::Functions;
use super::link::{Area, Value};
use super::wiring::{Wiring, wire};
use super::{Change, Context, blame};
use crate::copy::{Contents, jump_scratch};
use crate::extend::Additions;
use crate::link::Layout;
use crate::{Copier, Error, Pass, Plan, UnitPass, UnitPlan, entries, plan};

/// The kinds of symbol. The index is that of a diversion or a stop.
pub(super) const DIVERSION: u8 = 0;
pub(super) const STOP: u8 = 1;

/// How far the shortest jump reaches on any CPU.
const NEIGHBOURHOOD: u64 = 120;

pub(super) struct Changing<'a> {
    pub wiring: Wiring,
    placement: Placement,
    /// The units that must move, each with a change that needs it to.
    needed: Vec<(usize, usize)>,
    changes: PhantomData<&'a Change<'a>>,
}

/// What was written into one copy.
#[derive(Default)]
pub(super) struct Written<T> {
    /// Each diversion, and the place behind it.
    diversions: Vec<(usize, T)>,
    stops: Vec<usize>,
}

impl<'a> Pass for Changing<'a> {
    type Options = (&'a [Change<'a>], Context<'a>);
    type Note = Written<Place>;

    fn new<I: Isa>((changes, context): Self::Options, plan: &mut Plan<'_>) -> Result<Self, Error> {
        let functions = Functions::new(plan.image, plan.analysis);
        let mut wiring = wire::<I>(plan, &functions, changes, context.debug_file)?;
        for import in wiring.linker.imports.iter_mut().filter(|import| import.known.is_none()) {
            import.need = (context.version_of)(&String::from_utf8_lossy(&import.name));
        }
        let placement = Placement::plan::<I>(plan, &mut wiring)?;
        let needed = wiring.places.iter().filter_map(|&(change, place)| Some((functions.holding(place)?.1, change)));
        let needed: Vec<(usize, usize)> = needed.collect();

        // Copies call each other by their old addresses, so that a later patch finds every call at either entry.
        plan.units.iter_mut().for_each(|unit| (unit.stay, unit.is_switched) = (Some(Stay::Excluded), true));
        needed.iter().for_each(|&(unit, _)| plan.units[unit].stay = plan.analysis.units[unit].stay);
        plan.expected_size = plan::expected_size(&plan.units) + wiring.linker.size_of(&[Area::Thunks, Area::Code]);
        plan.is_marked = false;
        // A function too short for its entry jump needs a slot, for which a neighbour can make room by moving too.
        for (_, reason) in entries::place::<I>(plan).err().into_iter().flatten() {
            let Stay::NoRoom(address) = reason else { continue };
            for unit in functions.units_near(address, NEIGHBOURHOOD) {
                plan.units[unit].stay = plan.analysis.units[unit].stay;
            }
        }
        Ok(Self { wiring, placement, needed, changes: PhantomData })
    }

    fn unit<'u>(&'u self, _: &'u UnitPlan<'u>) -> impl UnitPass<Note = Self::Note> {
        Inserting { wiring: &self.wiring, written: Written { diversions: Vec::new(), stops: Vec::new() } }
    }

    fn add<I: Isa>(
        &mut self,
        plan: &Plan<'_>,
        layout: &Layout,
        notes: Vec<Self::Note>,
    ) -> Result<Option<Box<dyn Additions>>, Error> {
        let wiring = &mut self.wiring;
        if let Some((change, reason)) = self.needed.iter().find_map(|&(unit, it)| Some((it, plan.units[unit].stay?))) {
            return Err(blame(change)(format!("the function cannot be changed, as {reason}")));
        }
        let mut is_made = vec![false; wiring.stops.len()];
        for (copy, written) in layout.copies.iter().zip(notes) {
            for (diversion, place) in written.diversions {
                wiring.linker.later[wiring.diversions[diversion].onward] = Value::Address(copy.address(place).0);
            }
            written.stops.iter().for_each(|&stop| is_made[stop] = true);
        }
        if let Some(missed) = is_made.iter().position(|is_made| !is_made) {
            return Err(blame(wiring.stops[missed].change)(
                "nothing can be put there, inside an atomic sequence or the reading of a jump table; \
                 choose an instruction before that"
                    .into(),
            ));
        }
        Ok(Some(Box::new(Added::new::<I>(plan, layout, wiring, &self.placement)?)))
    }

    fn make_do(&mut self, error: &Error) -> bool {
        matches!(error, Error::Elf(bolt_web_elf::Error::NoProtectedRoom(_))) && self.placement.need_less()
    }
}

struct Inserting<'a> {
    wiring: &'a Wiring,
    written: Written<Label>,
}

impl UnitPass for Inserting<'_> {
    type Note = Written<Place>;

    fn at_entry<I: Isa>(copier: &mut Copier<'_, I, Self>, block: &Block) {
        let all = &copier.pass.wiring.diversions;
        let own = all.partition_point(|it| it.function < block.address)
            ..all.partition_point(|it| it.function <= block.address);
        for index in own.rev() {
            let target = if let Value::Address(old) = all[index].to {
                Target::Old(old)
            } else {
                Target::symbol(DIVERSION, index as u32)
            };
            copier.code.branch(BranchKind::Jump, target, jump_scratch::<I>(copier.unit, block.live));
            copier.pass.written.diversions.push((index, copier.code.here()));
        }
    }

    fn stops(&self, block: &Block) -> Vec<u64> {
        let later = &self.wiring.stops[self.wiring.stops.partition_point(|stop| stop.address < block.address)..];
        later.iter().map(|stop| stop.address).take_while(|&address| address < block.end()).collect()
    }

    fn before_instruction<I: Isa>(copier: &mut Copier<'_, I, Self>, address: u64) {
        let all = &copier.pass.wiring.stops;
        for index in
            all.partition_point(|stop| stop.address < address)..all.partition_point(|stop| stop.address <= address)
        {
            I::call_thunk(copier.code, Target::symbol(STOP, index as u32));
            copier.pass.written.stops.push(index);
        }
    }

    fn finish(self, _: &Contents, code: &Assembled) -> Self::Note {
        let diversions = self.written.diversions.iter().map(|&(index, label)| (index, code.place(label)));
        Written { diversions: diversions.collect(), stops: self.written.stops }
    }
}
