//! Finds the entries of jump tables that can never be used, where they hide another table's address.
//!
//! clang points the entry of an impossible case at an empty block, and so at whatever code comes next. If that code
//! jumps through a table whose address was loaded earlier, the false edge brings junk in the same register, and the
//! address is no longer a constant. No correct program takes an edge along which the address cannot arrive.
//!
//! ```text
//!         jmp  *%rax                      the outer switch, whose impossible case points at `inner`
//! case:   lea  table(%rip), %rdx
//! inner:  movslq (%rdx,%rcx,4), %rax      the inner switch
//! ```
//!
//! That is a heuristic, and `a64_table_in_table.c` takes such an entry after all. So it is cut from the graph, but the
//! copy's table still leads from it to the original code. A mistake costs counts, and does not change the program.

use bolt_web_elf::Address;
use bolt_web_isa::{Decode, Memory, Operation, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use super::build::Builder;
use super::values::Values;
use super::{IndirectJump, Onward};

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
        let mut predecessors = vec![Vec::new(); self.unit.blocks.len()];
        for from in 0..self.unit.blocks.len() as u32 {
            self.unit.successors(from).filter_map(Onward::block).for_each(|to| predecessors[to as usize].push(from));
        }
        predecessors.iter_mut().for_each(Vec::dedup);
        bases
            .filter_map(|(block, base)| self.edges_without_table(values, &predecessors, block, base))
            .flatten()
            .collect()
    }

    /// The register from which the block's last indexed load counts, if it comes from earlier blocks.
    fn unknown_base(&self, values: &Values<'_>, block: u32) -> Option<Register> {
        let bases = self.explorer.indices(self.unit.block(block)).filter_map(|index| match values.operations[index] {
            Operation::Load { from: Memory { base, index: Some(_), .. }, .. } => base,
            _ => None,
        });
        let (base, at_start) = (bases.last()?, values.at_start[block as usize]?);
        (at_start.get(base).is_none() && self.unit.effects[block as usize][0].uses.has(base)).then_some(base)
    }

    /// The edges along which `base` never holds the one table's address that it otherwise brings to `jump`. Gives none
    /// unless all are entries of switches.
    fn edges_without_table(
        &self,
        values: &Values<'_>,
        predecessors: &[Vec<u32>],
        jump: u32,
        base: Register,
    ) -> Option<Vec<(u32, u32)>> {
        // The blocks from whose start `base` comes to the jump unchanged, and those that write it, with what.
        let (mut region, mut writers) = (FxHashSet::from_iter([jump]), FxHashMap::default());
        let (mut pending, mut seen) = (vec![jump], FxHashSet::default());
        while let Some(block) = pending.pop() {
            for &from in predecessors[block as usize].iter().filter(|&&from| seen.insert(from)) {
                match values.written_in(self.unit.block(from), from, base) {
                    Some(value) => drop(writers.insert(from, value.filter(|&value| self.may_be_table(value)))),
                    None => pending.extend(region.insert(from).then_some(from)),
                }
            }
        }
        let mut tables = writers.values().flatten();
        let table = tables.next().filter(|&first| tables.all(|other| other == first))?;

        let mut pending: Vec<u32> = writers.iter().filter(|it| *it.1 == Some(*table)).map(|it| *it.0).collect();
        let (mut bringing, mut reached) = (FxHashSet::default(), FxHashSet::default());
        while let Some(block) = pending.pop() {
            if bringing.insert(block) {
                for to in self.unit.successors(block).filter_map(Onward::block).filter(|to| region.contains(to)) {
                    pending.extend(Some(to).filter(|to| reached.insert(*to) && !writers.contains_key(to)));
                }
            }
        }
        let edges = reached.iter().flat_map(|&to| predecessors[to as usize].iter().map(move |&from| (from, to)));
        let edges: Vec<(u32, u32)> = edges.filter(|edge| !bringing.contains(&edge.0)).collect();
        let is_switch = |from| matches!(self.unit.jump_of(from), Some(IndirectJump::Table(table)) if table.base != 0);
        let is_entered = self.unit.entries.iter().any(|entry| reached.contains(entry));
        (!is_entered && edges.iter().all(|edge| is_switch(edge.0))).then_some(edges)
    }

    /// Whether the first word there, as an offset from itself, leads into the unit.
    fn may_be_table(&self, address: u64) -> bool {
        let word = self.context.image.elf.bytes_at(Address(address)).and_then(<[u8]>::first_chunk);
        let target = word.map(|&word| address.wrapping_add_signed(i32::from_le_bytes(word).into()));
        target.is_some_and(|target| self.explorer.territory_of(target).is_some())
    }
}
