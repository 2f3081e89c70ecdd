//! How control comes to each block of a unit.

use bolt_web_analysis::{Onward, Unit};
use bolt_web_isa::{Flow, Traits};

use super::Arrangement;

pub(super) struct Ways {
    /// By block: the one that comes before it in its part and runs on into it.
    fallen_into: Vec<bool>,
    /// Empty unless the unit has exclusive sequences.
    exclusive: Vec<Exclusive>,
}

/// Any memory access between an exclusive load and its store may make the store fail, every time. So an edge from a
/// block that is `open` to one that `needs` that has no probe.
#[derive(Clone, Copy, Default)]
struct Exclusive {
    /// A load is open at the block's end.
    open: bool,
    /// The block leads to a store without passing a load.
    needs: bool,
    ways_in: u32,
    source: u32,
}

impl Ways {
    pub fn of(unit: &Unit, arrangement: &Arrangement) -> Self {
        let mut fallen_into = vec![false; unit.blocks.len()];
        for pair in arrangement.parts.iter().flat_map(|part| part.blocks.windows(2)) {
            let block = unit.block(pair[0]);
            fallen_into[pair[1] as usize] = [block.next(), block.taken()].contains(&Some(Onward::Block(pair[1])));
        }
        let exclusive = if unit.traits.has(Traits::LOAD_EXCLUSIVE) { exclusive_sequences(unit) } else { Vec::new() };
        Self { fallen_into, exclusive }
    }

    pub fn is_fallen_into(&self, block: u32) -> bool {
        self.fallen_into[block as usize]
    }

    pub fn is_exclusive(&self, from: u32, to: u32) -> bool {
        !self.exclusive.is_empty() && self.exclusive[from as usize].open && self.exclusive[to as usize].needs
    }

    pub fn continues_exclusive(&self, block: u32) -> bool {
        self.exclusive.get(block as usize).is_some_and(|block| block.needs)
    }

    /// If the only edge into a block may have no probe, that can go just after the block's store instead. Gives
    /// that edge's source, and the number of bytes before the probe.
    pub fn deferred_edge(&self, unit: &Unit, block: u32) -> Option<(u32, u8)> {
        let Exclusive { ways_in: 1, source, .. } = *self.exclusive.get(block as usize)? else { return None };
        Some((source, unit.block(block).closes_exclusive?)).filter(|_| self.is_exclusive(source, block))
    }
}

fn exclusive_sequences(unit: &Unit) -> Vec<Exclusive> {
    let mut blocks: Vec<Exclusive> = (unit.blocks.iter())
        .map(|block| Exclusive {
            open: block.ends_exclusive,
            needs: block.closes_exclusive.is_some(),
            ..Exclusive::default()
        })
        .collect();
    let mut edges = Vec::new();
    for (block, from) in unit.blocks.iter().zip(0..) {
        for to in unit.successors(from).filter_map(Onward::block) {
            blocks[to as usize].ways_in += 1;
            blocks[to as usize].source = from;
            edges.extend(
                Some((from, to)).filter(|_| matches!(block.flow, Flow::Next | Flow::Jump(_) | Flow::Branch(_))),
            );
        }
    }
    unit.entries
        .iter()
        .chain(&unit.landing_pads)
        .chain(&unit.lookup_targets)
        .for_each(|&block| blocks[block as usize].ways_in += 2);
    // Both facts pass through blocks with neither instruction. The architectures allow only short sequences.
    let passes = |block: u32| !unit.block(block).ends_exclusive && unit.block(block).closes_exclusive.is_none();
    for _ in 0..16 {
        for &(from, to) in &edges {
            blocks[to as usize].open |= blocks[from as usize].open && passes(to);
            blocks[from as usize].needs |= blocks[to as usize].needs && passes(from);
        }
    }
    blocks
}
