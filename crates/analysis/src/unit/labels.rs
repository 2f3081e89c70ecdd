//! Decides what it means that something points, or jumps, into the middle of a unit.
//!
//! Where no FDE or symbol gives bounds, that is usually the start of another function. Elsewhere it is a label. A table
//! or a lookup accounts for a label; any other may be compared with a program counter, as by a fault handler.

use bolt_web_isa::{Decode, Flow, Traits};
use rustc_hash::FxHashSet;

use super::build::Builder;
use super::jumps::Resolution;
use super::{Block, Onward, Unit};
use crate::Stay;
use crate::image::{Pointer, PointerKind};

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
        let calls = || self.unit.blocks.iter().filter(|block| matches!(block.flow, Flow::Call(_) | Flow::IndirectCall));
        let is_leaf = calls().next().is_none();
        // A few of the labels that it jumps to follow a call by chance.
        let labelled = calls().filter(|call| !Pointer::within(&pointers, call.end()..call.end() + 1).is_empty());
        let is_interpreter = self.has_lookups() && 4 * labelled.count() < calls().count();
        for Pointer { address, kind, slot, is_foreign } in pointers {
            let (is_declared, block) = (self.is_declared(address), self.unit.block_at(address));
            let before = block.and_then(|block| block.checked_sub(1)).map(|before| self.unit.block(before));
            let resumes = before.filter(|before| before.next() == block.map(Onward::Block)).map(|before| before.flow);
            // Code that guards a faulting instruction is a small leaf. In others a number is more likely chance, as is a
            // round one anywhere.
            let is_meant = kind == PointerKind::Sure
                || is_leaf && !address.is_multiple_of(4096) && (slot == 0 || self.explorer.instructions.len() < 32);
            let is_label = kind == PointerKind::Sure || !address.is_multiple_of(4096);
            match block {
                // Speculative load hardening checks each return address against the one it expects.
                Some(_)
                    if is_declared
                        && slot == 0
                        && matches!(resumes, Some(Flow::Call(_) | Flow::IndirectCall))
                        && kind != PointerKind::OwnAddress
                        && !is_interpreter =>
                {
                    self.stay(Stay::AddressTaken(address));
                }
                _ if kind == PointerKind::OwnAddress || self.entries.contains(&address) => {}
                // That is how a C library marks the end of a call that can be cancelled.
                Some(_) if resumes == Some(Flow::SystemCall) => self.stay(Stay::AddressTaken(address)),
                Some(_) if !is_declared && !is_joined(&self.unit, address) => self.findings.splits.push(address),
                // Our lookups explain only our own labels. An unwinder or generated code may come in at any other.
                Some(_) if self.has_lookups() && is_foreign && !self.is_data(address) && is_label => {
                    self.entries.insert(address);
                }
                _ if self.has_lookups() || self.is_data(address) => {}
                Some(_) if is_declared && is_meant => self.stay(Stay::AddressTaken(address)),
                Some(_) => drop(self.entries.insert(address)),
                None if is_leaf && is_meant && self.marks_end(address) => self.stay(Stay::AddressTaken(address)),
                None if is_declared && self.could_be_code(address, kind) => self.stay(Stay::AddressTaken(address)),
                None => {}
            }
        }
        self.entries.len() != entries
    }

    /// Whether only padding lies at `address`, where a function ends. So it bounds a range of program counters.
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
                && self.context.image.skip_padding::<I>(address, address + 16) == address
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
