//! Checks that each entry of a new table leads where the original jump would have.

use super::walk::Walk;
use crate::Problem;
use crate::cpu::{Cpu, Flow};
use crate::files::Memory;
use crate::witness::{Dispatch, Meaning, Table};

impl<'a, C: Cpu> Walk<'a, C> {
    /// Those whose code holds `address`.
    pub(super) fn dispatches_at(&self, address: u64) -> &'a [Dispatch] {
        let later = &self.dispatches[self.dispatches.partition_point(|dispatch| dispatch.code.end <= address)..];
        &later[..later.partition_point(|dispatch| dispatch.code.start <= address)]
    }

    /// If the code at `address` goes straight to one entry's target: its dispatch, that entry's index, and the target.
    pub(super) fn case_at(&self, address: u64) -> Option<(&'a Dispatch, u64, u64)> {
        let dispatch = self.dispatches_at(address).first()?;
        let Meaning::Case(index) = dispatch.meaning else { return None };
        Some((dispatch, index.into(), self.old_target(&dispatch.table, index.into())?))
    }

    fn old_target(&self, table: &Table, index: u64) -> Option<u64> {
        if holds_pointers(table) {
            self.files.old_pointer(table.address.wrapping_add(8 * index))
        } else {
            target(&self.files.old, table, index)
        }
    }

    /// Checks the tables of the jumps that the last walk came to.
    pub(super) fn check_tables(&mut self) -> Result<(), Problem> {
        while let Some((jump, depth)) = self.paths.table_jumps.pop() {
            for dispatch in self.dispatches_at(jump) {
                Problem::Table.unless(self.holds_address(dispatch))?;
                if self.paths.tables.insert((dispatch.table, dispatch.entries, dispatch.meaning, depth)) {
                    (0..dispatch.entries).try_for_each(|index| self.check_entry(dispatch, index.into(), depth))?;
                }
            }
        }
        Ok(())
    }

    /// Whether the code finds the table from the program counter, or by its distance from what its entries count from.
    fn holds_address(&self, Dispatch { code, table, .. }: &Dispatch) -> bool {
        let Some(first) = self.listing.find(code.start) else { return false };
        let distance = (table.address.wrapping_sub(table.base) as u32).to_le_bytes();
        self.listing.nodes[first..].iter().take_while(|node| code.contains(&node.address)).any(|node| {
            if table.base == table.address {
                (node.instruction.flow(), node.instruction.target) == (Flow::Relative, table.address)
            } else {
                self.code_of(node).bytes.ends_with(&distance)
            }
        })
    }

    fn check_entry(&mut self, dispatch: &Dispatch, index: u64, depth: i16) -> Result<(), Problem> {
        let Dispatch { table, meaning, .. } = dispatch;
        Problem::Table.unless(!holds_pointers(table) || self.files.has_fixed_address())?;
        let new = target(&self.files.new, table, index).ok_or(Problem::Table)?;
        let outcome = match meaning {
            Meaning::Lookup { .. } if new == table.base => Ok(()),
            Meaning::Lookup { start, step } => {
                self.check_way_in(new, start.wrapping_add(index * u64::from(*step)), depth)
            }
            Meaning::Case(_) => Err(Problem::Table),
            Meaning::Clone(original) => {
                self.check_landing(new, self.old_target(original, index).ok_or(Problem::Table)?, depth)
            }
        };
        outcome.map_err(|problem| problem.or_if_astray(Problem::Table))
    }
}

fn holds_pointers(table: &Table) -> bool {
    (table.base, table.width, table.shift) == (0, 8, 0)
}

fn target(memory: &Memory<'_>, table: &Table, index: u64) -> Option<u64> {
    let slot = table.address.wrapping_add(index * u64::from(table.width));
    let entry = memory.cursor(slot).fixed(table.width, table.signed)?;
    Some(table.base.wrapping_add(entry.unbounded_shl(table.shift.into())))
}
