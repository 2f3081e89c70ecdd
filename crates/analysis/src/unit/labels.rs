//! Gathers the facts about each pointer into the middle of a unit for `rules/labels.rs`, and acts on its verdicts.

use bolt_web_isa::{Decode, Flow, Traits};
use rustc_hash::FxHashSet;

use super::build::Builder;
use super::jumps::Resolution;
use super::{Block, Onward, Unit};
use crate::Stay;
use crate::image::{Pointer, PointerKind};
use crate::rules::labels::{Label, Outline, Place, Verdict, judge};

/// In bytes, on any CPU, rounded up.
pub(super) const LONGEST_INSTRUCTION: u64 = 16;

impl<I: Decode> Builder<'_, I> {
    /// Says whether that added an entry.
    pub fn place_labels(&mut self) -> bool {
        if self.request.entries.is_empty() && self.request.pointers.is_empty() {
            return false;
        }
        let (entries, leaders) = (self.entries.len(), self.explorer.leader_count());
        let mut in_tables = FxHashSet::default();
        for jump in self.jumps.values() {
            if let Resolution::Table(table, targets) = jump {
                in_tables.extend(targets.iter().flatten().copied().chain([table.base]));
            }
        }
        let is_open = |pointer: &&Pointer| pointer.kind != PointerKind::Access && !in_tables.contains(&pointer.address);
        let pointers: Vec<Pointer> = self.request.pointers.iter().filter(is_open).copied().collect();
        for address in pointers.iter().map(|pointer| pointer.address).chain(self.request.entries.iter().copied()) {
            if self.explorer.index_at(address).is_some() {
                self.explore(address);
            }
        }
        if self.explorer.leader_count() != leaders {
            return false;
        }

        let joined = joined_to_predecessors(&self.unit);
        let is_joined = |unit: &Unit, address| unit.block_at(address).is_some_and(|block| joined[block as usize]);
        self.findings.splits.clear();
        for &entry in &self.request.entries {
            if is_joined(&self.unit, entry) || self.is_declared(entry) || self.explorer.is_inside_instruction(entry) {
                self.entries.insert(entry);
            } else {
                self.findings.splits.push(entry);
            }
        }
        let unit = self.outline(&pointers);
        for Pointer { address, kind, slot, is_foreign } in pointers {
            let label = Label {
                address,
                kind,
                place: self.place(address, &joined),
                is_computed: slot == 0,
                is_foreign,
                is_declared: self.is_declared(address),
                is_entry: self.entries.contains(&address),
                is_read_as_data: self.is_data(address),
                unit,
            };
            match judge(&label) {
                Verdict::Entry => drop(self.entries.insert(address)),
                Verdict::Split => self.findings.splits.push(address),
                Verdict::Stay => self.stay(Stay::AddressTaken(address)),
                Verdict::StayIfCode if self.could_be_code(address, kind) => self.stay(Stay::AddressTaken(address)),
                Verdict::StayIfCode | Verdict::Ignore => {}
            }
        }
        self.entries.len() != entries
    }

    fn outline(&self, labels: &[Pointer]) -> Outline {
        let calls = || self.unit.blocks.iter().filter(|block| matches!(block.flow, Flow::Call(_) | Flow::IndirectCall));
        Outline {
            instructions: self.explorer.instructions.len(),
            calls: calls().count(),
            labelled_calls: calls().filter(|it| !Pointer::within(labels, it.end()..it.end() + 1).is_empty()).count(),
            has_lookups: self.has_lookups(),
        }
    }

    fn place(&self, address: u64, joined: &[bool]) -> Place {
        let Some(block) = self.unit.block_at(address) else {
            return if self.marks_end(address) { Place::End } else { Place::Unreached };
        };
        let before = block.checked_sub(1).map(|before| self.unit.block(before));
        let after = before.filter(|before| before.next() == Some(Onward::Block(block))).map(|before| before.flow);
        Place::Block { after, is_joined: joined[block as usize] }
    }

    /// Whether only padding lies at `address`, where a function ends, and it is not the next function's patch area.
    fn marks_end(&self, address: u64) -> bool {
        let is_last = |block: &Block| block.end() == address;
        self.explorer.territory_of(address).is_some_and(|territory| {
            territory.declared_end.map_or_else(|| self.unit.blocks.last().is_some_and(is_last), |end| end == address)
                && self.context.image.skip_padding::<I>(address, territory.limit) == territory.limit
                && !self.context.image.patch_areas.contains(&address)
        })
    }

    fn could_be_code(&mut self, address: u64, kind: PointerKind) -> bool {
        let Some(start) = self.explorer.territory_of(address).map(|territory| territory.start) else { return false };
        let mut is_plausible = false;
        if kind == PointerKind::Sure
            || self.is_instruction(start, address)
                && self.context.image.skip_padding::<I>(address, address + LONGEST_INSTRUCTION) == address
        {
            let Some(left) = self.allowance.trial_decodings.checked_sub(1) else { return true };
            self.allowance.trial_decodings = left;
            self.explorer.try_explore::<I>(self.context, address, |_, _| {
                is_plausible = true;
                false
            });
        }
        is_plausible
    }
}

/// For each block, whether control flows between the code before it and the code from it on. Running on from a call
/// does not count, nor from the padding after one: the call may never return.
fn joined_to_predecessors(unit: &Unit) -> Vec<bool> {
    let mut starting = vec![0_i32; unit.blocks.len() + 1];
    for (block, index) in unit.blocks.iter().zip(0..) {
        let may_stop = match block.flow {
            Flow::Call(_) | Flow::IndirectCall | Flow::Trap => true,
            flow => flow == Flow::Next && block.first_traits.has(Traits::PADDING),
        };
        for successor in unit.successors(index).filter_map(Onward::block).filter(|_| !may_stop) {
            starting[index.min(successor) as usize + 1] += 1;
            starting[index.max(successor) as usize + 1] -= 1;
        }
    }
    let crossing = starting.into_iter().scan(0, |open, change| {
        *open += change;
        Some(*open > 0)
    });
    crossing.collect()
}
