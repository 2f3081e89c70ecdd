//! Finds the labels of a unit that other code could get hold of, and gathers the facts for `rules/reentry.rs`.

use bolt_web_isa::{Decode, Flow, Operation, Reference, Traits};
use rustc_hash::FxHashSet;

use super::build::Builder;
use super::{IndirectJump, Label, Onward, Table};
use crate::image::{Pointer, PointerKind};
use crate::rules::reentry::{Handler, room};

const BRANCH_MARK_SIZE: u32 = 4;

impl<I: Decode> Builder<'_, I> {
    /// A unit with no indirect jump has none: `rules/labels.rs` has made each an entry, or kept the unit in place.
    pub fn list_labels(&mut self) {
        let unit = &self.unit;
        let tables = unit.jumps.iter().filter_map(|jump| match &jump.1 {
            IndirectJump::Table(table) => Some(table),
            _ => None,
        });
        let tables: Vec<&Table> = tables.collect();
        let has_differences = tables.iter().any(|table| self.holds_differences(table));
        if unit.jumps.is_empty() || self.request.pointers.is_empty() && !has_differences && !self.computes_targets {
            return;
        }

        let (cases, bases) = (self.switch_cases(&tables), FxHashSet::from_iter(tables.iter().map(|table| table.base)));
        let pointed_to = self.request.pointers.chunk_by(|one, other| one.address == other.address).filter_map(|all| {
            let block = unit.block_at(all[0].address).filter(|block| unit.entries.binary_search(block).is_err())?;
            let is_label = |pointer: &Pointer| match (pointer.kind, pointer.slot) {
                (PointerKind::Access | PointerKind::OwnAddress, _) => false,
                (_, 0) => !bases.contains(&pointer.address),
                _ => !cases.contains(&block),
            };
            let is_stored = all.iter().any(|pointer| pointer.slot != 0);
            (all.iter().any(is_label) && !self.is_data(all[0].address)).then_some((block, is_stored))
        });
        let pointed_to: Vec<(u32, bool)> = pointed_to.collect();
        let hides_labels = has_differences || self.computes_targets && (!pointed_to.is_empty() || self.has_orphans());
        let has_lookups = self.has_lookups();
        let labels = pointed_to.into_iter().map(|(block, is_stored)| {
            let handler = Handler {
                is_stored,
                unit_has_lookups: has_lookups,
                unit_hides_labels: hides_labels,
                ..self.handler(block)
            };
            Label { block, room: room(handler) }
        });
        (self.unit.labels, self.unit.hides_labels) = (labels.collect(), hides_labels);
    }

    fn handler(&self, index: u32) -> Handler {
        let block = self.unit.block(index);
        let is_marked = block.first_traits.has(Traits::BRANCH_MARK);
        let first =
            self.explorer.indices(block).nth(is_marked.into()).map(|it| self.explorer.instructions[it].instruction);
        Handler {
            size: block.size.saturating_sub(if is_marked { BRANCH_MARK_SIZE } else { 0 }),
            fixed_head: first.filter(|it| it.traits.has(Traits::POSITION_DEPENDENT)).map(|it| it.length),
            calls_function: matches!(block.flow, Flow::Call(callee) if self.context.is_function(callee)),
            ..Handler::default()
        }
    }

    /// Whether a table's entries are like `&&label - &&base`. A switch counts from its table, from the instruction that
    /// takes the base, or in whole instructions.
    fn holds_differences(&self, table: &Table) -> bool {
        let pointers = Pointer::within(&self.request.pointers, table.base..table.base.saturating_add(1));
        table.shift == 0
            && table.base != table.address
            && self.unit.block_at(table.base).is_some()
            && pointers.iter().all(|pointer| pointer.kind != PointerKind::OwnAddress)
    }

    /// In a fixed-address file a switch's table holds addresses too. They go nowhere else if the unit names the table
    /// only to jump through it, as a table of labels cannot be named outside its function.
    fn switch_cases(&self, tables: &[&Table]) -> FxHashSet<u32> {
        if !self.context.image.fixed_address || tables.is_empty() {
            return FxHashSet::default();
        }
        let loads: FxHashSet<u64> = tables.iter().map(|table| table.load).collect();
        let others =
            self.explorer.instructions.iter().zip(&self.operations).filter(|it| !loads.contains(&it.0.address));
        let named = others.filter_map(|(decoded, operation)| match (operation, decoded.instruction.reference) {
            (_, Reference::Address(address) | Reference::Constant(address)) => Some(address),
            (Operation::Load { from: memory, .. } | Operation::Access(memory), _) => Some(memory.displacement as u64),
            _ => None,
        });
        let named: FxHashSet<u64> = named.collect();
        // A CPU that builds an address in two halves shows neither here, but its switches have narrower entries.
        let private =
            tables.iter().filter(|table| !named.contains(&table.address) && I::ABI.instruction_alignment == 1);
        private.flat_map(|table| &table.targets).filter_map(|target| target.block()).collect()
    }

    /// Whether some block can be reached only by a lookup.
    fn has_orphans(&self) -> bool {
        let unit = &self.unit;
        let mut is_reached = vec![false; unit.blocks.len()];
        let successors =
            (0..unit.blocks.len() as u32).flat_map(|block| unit.successors(block)).filter_map(Onward::block);
        for block in successors.chain(unit.entries.iter().chain(&unit.landing_pads).copied()) {
            is_reached[block as usize] = true;
        }
        is_reached.contains(&false)
    }
}
