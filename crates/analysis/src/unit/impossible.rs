//! Gathers the facts for `rules/impossible.rs` about each jump whose table's address is not known.

use bolt_web_elf::Address;
use bolt_web_isa::{Decode, Memory, Operation, Register};

use super::build::Builder;
use super::values::Values;
use super::{IndirectJump, Onward};
use crate::rules::impossible::{Node, edges_without_table};

/// Each search may visit the whole unit.
const MOST_SEARCHES: usize = 32;

impl<I: Decode> Builder<'_, I> {
    /// The edges that keep one of the blocks in `unproven` from being a jump through a table.
    pub fn impossible_edges(&self, values: &Values<'_>, unproven: impl Iterator<Item = u32>) -> Vec<(u32, u32)> {
        let bases = unproven.filter_map(|block| Some((block, self.unknown_base(values, block)?)));
        let mut bases = bases.take(MOST_SEARCHES).peekable();
        if bases.peek().is_none() {
            return Vec::new();
        }
        let mut graph = vec![Node::default(); self.unit.blocks.len()];
        for from in 0..graph.len() as u32 {
            for to in self.unit.successors(from).filter_map(Onward::block) {
                graph[to as usize].predecessors.push(from);
                graph[from as usize].successors.push(to);
            }
            graph[from as usize].is_switch =
                matches!(self.unit.jump_of(from), Some(IndirectJump::Table(table)) if table.base != 0);
        }
        graph.iter_mut().for_each(|node| node.predecessors.dedup());
        self.unit.entries.iter().for_each(|&entry| graph[entry as usize].is_entry = true);
        let edges = bases.filter_map(|(jump, base)| {
            let value = |block| values.written_in(self.unit.block(block), block, base);
            edges_without_table(&graph, jump, |block| Some(value(block)?.filter(|&value| self.may_be_table(value))))
        });
        edges.flatten().collect()
    }

    /// The register from which the block's last indexed load counts, if it comes from earlier blocks.
    fn unknown_base(&self, values: &Values<'_>, block: u32) -> Option<Register> {
        let bases = self.explorer.indices(self.unit.block(block)).filter_map(|index| match values.operations[index] {
            Operation::Load { from: Memory { base, index: Some(_), .. }, .. } => base,
            _ => None,
        });
        let (base, at_start) = (bases.last()?, values.at_start(block)?);
        (at_start.get(base).is_none() && self.unit.effects[block as usize][0].uses.has(base)).then_some(base)
    }

    /// Whether the first word there, as an offset from itself, leads into the unit.
    fn may_be_table(&self, address: u64) -> bool {
        let word = self.context.image.elf.bytes_at(Address(address)).and_then(<[u8]>::first_chunk);
        let target = word.map(|&word| address.wrapping_add_signed(i32::from_le_bytes(word).into()));
        target.is_some_and(|target| self.explorer.territory_of(target).is_some())
    }
}
