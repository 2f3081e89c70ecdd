//! How often each block and edge of a unit ran, as far as the profile tells.
//!
//! Our edge profiles tell all. Branch records lack the edges that are no branch, which follow from the rest. Samples
//! and call counts have no edges, and show only a few of the blocks that ran: the rest is [inferred](super::infer).

use bolt_web_analysis::{Analysis, Block, Onward, Unit};
use bolt_web_isa::Flow;
use bolt_web_parallel::*;
use bolt_web_profile::Weights;

use super::infer::{Evidence, samples};

/// Bounds the pairs of a lookup and a block that it may have led to, in a unit.
const MOST_LOOKUP_EDGES: usize = 256;

/// Counts are floating-point, so that no sum of them overflows.
#[derive(Default)]
pub(super) struct Heat {
    /// By block. A cold one has 0.
    pub blocks: Vec<f64>,
    /// Those that were taken, in order of source. Empty unless `knows_edges`.
    pub edges: Vec<BlockEdge>,
    /// In order of block.
    pub calls: Vec<Call>,
    pub knows_edges: bool,
    /// The edges include those of jumps whose targets the analysis does not know.
    pub knows_lookups: bool,
    /// It was inferred, and must not be shown as counts.
    pub is_estimate: bool,
}

#[derive(Clone, Copy)]
pub(super) struct BlockEdge {
    pub from: u32,
    pub to: u32,
    pub count: f64,
}

/// A call or a jump out of the unit.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub block: u32,
    pub to: u64,
    pub count: f64,
}

impl Heat {
    /// By unit, `None` if nothing shows that it ran.
    pub fn of_all(analysis: &Analysis, weights: &Weights) -> Vec<Option<Self>> {
        let mut heats: Vec<_> = analysis.units.par_iter().map(|unit| Self::counted(unit, weights)).collect();
        samples::estimate(analysis, weights, &mut heats);
        heats
    }

    fn counted(unit: &Unit, weights: &Weights) -> Option<Self> {
        if !unit.functions.iter().any(|function| weights.has_counts(function.start..function.end)) {
            return None;
        }
        let blocks = unit.blocks.iter().map(|block| weights.block(block.address..block.end()) as f64).collect();
        let mut heat = Self { blocks, ..Self::default() };
        (0..unit.blocks.len() as u32).for_each(|block| heat.read_transfers(unit, block, weights));
        heat.knows_edges = weights.is_complete() || !heat.edges.is_empty();
        if !heat.knows_edges {
            return Some(Self::infer(unit, &heat.call_counts(unit)));
        }
        if !weights.is_complete() {
            heat.add_straight_edges(unit, weights);
        }
        heat.knows_lookups = heat.add_lookup_edges(unit);
        Some(heat)
    }

    pub fn is_hot(&self, block: u32) -> bool {
        self.blocks[block as usize] > 0.0
    }

    pub fn edges_from(&self, block: u32) -> &[BlockEdge] {
        let rest = &self.edges[self.edges.partition_point(|edge| edge.from < block)..];
        &rest[..rest.partition_point(|edge| edge.from == block)]
    }

    pub fn calls_from(&self, block: u32) -> &[Call] {
        let rest = &self.calls[self.calls.partition_point(|call| call.block < block)..];
        &rest[..rest.partition_point(|call| call.block == block)]
    }

    pub fn calls_to(&self, block: u32, to: u64) -> f64 {
        self.calls_from(block).iter().filter(|call| call.to == to).map(|call| call.count).sum()
    }

    pub fn edge(&self, from: u32, to: Option<Onward>) -> f64 {
        let to = to.and_then(Onward::block);
        self.edges_from(from).iter().filter(|edge| Some(edge.to) == to).map(|edge| edge.count).sum()
    }

    /// About how many instructions ran in a block.
    pub fn instructions(&self, unit: &Unit, block: u32) -> f64 {
        self.blocks[block as usize] * f64::from(unit.block(block).instructions)
    }

    pub fn all_instructions(&self, unit: &Unit) -> f64 {
        (0..unit.blocks.len() as u32).map(|block| self.instructions(unit, block)).sum()
    }

    fn read_transfers(&mut self, unit: &Unit, index: u32, weights: &Weights) {
        let block = unit.block(index);
        let mut total = 0.0;
        for transfer in weights.leaving(block.last_instruction()..block.end()) {
            let count = transfer.count as f64;
            let local = match block.flow {
                Flow::Return => continue,
                Flow::Jump(to) | Flow::Branch(to) if to == transfer.to => block.taken().and_then(Onward::block),
                // Other tools start the next block after its padding.
                Flow::Next | Flow::Branch(_) => block.next().and_then(Onward::block),
                Flow::IndirectJump => unit.block_at(transfer.to),
                _ => block.next().and_then(Onward::block).filter(|_| transfer.to == block.end()),
            };
            match local {
                Some(to) => self.edges.push(BlockEdge { from: index, to, count }),
                None => self.calls.push(Call { block: index, to: transfer.to, count }),
            }
            total = if is_call(block) { count.max(total) } else { count + total };
            if let Some(to) = local {
                self.blocks[to as usize] = self.blocks[to as usize].max(count);
            }
        }
        self.blocks[index as usize] = self.blocks[index as usize].max(total);
    }

    /// A block with one way on takes it as often as it runs.
    fn add_straight_edges(&mut self, unit: &Unit, weights: &Weights) {
        let mut added = Vec::new();
        for (block, from) in unit.blocks.iter().zip(0..) {
            let Some(to) = block.taken().xor(block.next()).and_then(Onward::block) else { continue };
            let count = self.blocks[from as usize];
            if count > 0.0 && self.edges_from(from).is_empty() {
                added.push(BlockEdge { from, to, count });
                let arrivals = weights.arrivals(unit.block(to).address) as f64;
                self.blocks[to as usize] = self.blocks[to as usize].max(arrivals + count);
            }
        }
        self.edges.extend(added);
        self.edges.sort_by_key(|edge| edge.from);
    }

    /// Our profiles count the jumps that look their target up, and the arrivals, but not in pairs. So the arrivals that
    /// no edge explains are shared out among those jumps. Says whether they were few enough for that.
    pub fn add_lookup_edges(&mut self, unit: &Unit) -> bool {
        let unexplained = |from: u32| {
            let edges = self.edges_from(from).iter().map(|edge| edge.count);
            self.blocks[from as usize] - edges.chain(self.calls_from(from).iter().map(|call| call.count)).sum::<f64>()
        };
        let sources: Vec<(u32, f64)> =
            unit.lookups().map(|from| (from, unexplained(from))).filter(|source| source.1 > 0.0).collect();
        if sources.is_empty() {
            return true;
        }
        let mut arrivals = self.blocks.clone();
        self.edges.iter().for_each(|edge| arrivals[edge.to as usize] -= edge.count);
        unit.entries.iter().chain(&unit.landing_pads).for_each(|&block| arrivals[block as usize] = 0.0);
        let targets: Vec<u32> = unit.lookup_targets.iter().copied().filter(|&to| arrivals[to as usize] > 0.0).collect();
        if sources.len() * targets.len() > MOST_LOOKUP_EDGES {
            return false;
        }
        let total: f64 = sources.iter().map(|source| source.1).sum();
        for (from, count) in sources {
            let edges = targets.iter().map(|&to| BlockEdge { from, to, count: arrivals[to as usize] * count / total });
            self.edges.extend(edges);
        }
        self.edges.sort_by_key(|edge| edge.from);
        true
    }

    /// Call counts tell how often each entry and each direct call ran.
    fn call_counts(self, unit: &Unit) -> Evidence {
        let known = unit.blocks.iter().zip(0..).map(|(block, index)| {
            let count = self.blocks[index as usize];
            (count > 0.0 || matches!(block.flow, Flow::Call(_))).then_some(count)
        });
        Evidence { blocks: known.collect(), edges: Vec::new(), calls: self.calls }
    }
}

pub(super) fn is_call(block: &Block) -> bool {
    matches!(block.flow, Flow::Call(_) | Flow::IndirectCall)
}
