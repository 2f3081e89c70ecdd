//! Arranges the blocks of a unit: what ran goes in a hot part, in the best order, and the rest in a cold one.

use std::ops::Range;

use bolt_web_analysis::{Image, Onward, Unit};
use bolt_web_isa::{Flow, Isa, Section, Traits};

use super::CACHE_LINE;
use super::chains::{Edge, Node};
use super::expect::{Chooser, usual_case};
use super::ext_tsp;
use super::heat::{BlockEdge, Heat};
use super::shortcuts::Shortcuts;
use crate::copy::{Arrangement, Hint, Part};

/// A loop is aligned if it holds this share of all the instructions that ran.
const HOT_LOOP_SHARE: f64 = 1.0 / 2000.0;
/// It must also go round this many times for each time that the padding runs.
const LEAST_ROUNDS: f64 = 8.0;

/// A function is aligned if its calls are this share of all the instructions that ran.
const HOT_ENTRY_SHARE: f64 = 1e-4;

pub(super) struct Arranger<'a> {
    pub image: &'a Image<'a>,
    /// The addresses of static probes, in order. Each is a no-op that must stay.
    pub probes: Vec<u64>,
    pub chooser: Chooser,
    pub total_instructions: f64,
}

impl Arranger<'_> {
    pub fn arrange<I: Isa>(&self, unit: &Unit, heat: &Heat) -> (Arrangement, Shortcuts) {
        let original = Arrangement::original(unit);
        // A store-exclusive is only promised to succeed if it lies shortly after its load.
        if unit.traits.has(Traits::LOAD_EXCLUSIVE) {
            return (original, Shortcuts::default());
        }
        let hints = (0..unit.blocks.len() as u32).map(|block| self.hint::<I>(unit, heat, block)).collect();
        let (mut arrangement, shortcuts) =
            (Arrangement { hints, ..Arrangement::default() }, self.chooser.shortcuts(unit, heat));
        for Part { function, blocks, .. } in original.parts {
            let (first, range) = (blocks[0], blocks[0]..blocks[0] + blocks.len() as u32);
            let ran = blocks.iter().any(|&block| heat.is_hot(block));
            let (mut hot, cold): (Vec<u32>, _) =
                blocks.into_iter().partition(|&block| heat.is_hot(block) || ran && block == first);
            if ran && heat.knows_edges {
                hot = reorder(unit, heat, &shortcuts, &hot, range.clone());
                self.align_loops(unit, heat, &hot, range, &mut arrangement.aligned);
            }
            let parts = [(Section::Main, hot), (Section::Cold, cold)].into_iter().filter(|part| !part.1.is_empty());
            arrangement.parts.extend(parts.map(|(section, blocks)| Part { function, section, blocks }));
        }
        arrangement.aligned.sort_unstable();
        (arrangement, shortcuts)
    }

    /// A function that is called very often starts a cache line. Any other is aligned as its loops need.
    pub fn alignment(&self, unit: &Unit, heat: &Heat, arrangement: &Arrangement) -> u64 {
        let calls: f64 = unit.entries.iter().map(|&entry| heat.blocks[entry as usize]).sum();
        let loops = arrangement.aligned.iter().map(|&(_, to, _)| to.into());
        if calls >= HOT_ENTRY_SHARE * self.total_instructions { CACHE_LINE } else { loops.max().unwrap_or(1) }
    }

    fn hint<I: Isa>(&self, unit: &Unit, heat: &Heat, index: u32) -> Hint {
        let block = unit.block(index);
        let is_branch = matches!(block.flow, Flow::Branch(_));
        Hint {
            padding: if heat.knows_edges { self.padding::<I>(unit, index) } else { 0 },
            rarely_taken: is_branch && heat.edge(index, block.next()) > heat.edge(index, block.taken()),
        }
    }

    /// The no-ops at a block's end that aligned the next one.
    fn padding<I: Isa>(&self, unit: &Unit, index: u32) -> u8 {
        let block = unit.block(index);
        if block.flow != Flow::Next || !block.end().is_multiple_of(8) || unit.entries.binary_search(&index).is_ok() {
            return 0;
        }
        let (mut address, mut end_of_work) = (block.address, block.address);
        while address < block.end() {
            let Some(instruction) = I::decode(self.image.code_at(address), address) else { return 0 };
            let is_padding = instruction.traits.has(Traits::PADDING) && self.probes.binary_search(&address).is_err();
            address += u64::from(instruction.length);
            end_of_work = if is_padding { end_of_work } else { address };
        }
        u8::try_from(block.end().saturating_sub(end_of_work)).unwrap_or(0)
    }

    /// A loop that fits a cache line is kept from straddling two. A longer one starts where a fetch does.
    fn align_loops(&self, unit: &Unit, heat: &Heat, order: &[u32], all: Range<u32>, aligned: &mut Vec<(u32, u8, u8)>) {
        let mut positions = vec![None; all.len()];
        let mut totals = vec![(0, 0.0)];
        for (position, &block) in order.iter().enumerate() {
            positions[(block - all.start) as usize] = Some(position);
            let (size, instructions) = totals[position];
            totals.push((size + u64::from(unit.block(block).size), instructions + heat.instructions(unit, block)));
        }
        // For each head, how often its likeliest backward branch is taken, and where that lies.
        let mut loops = vec![(0.0, 0); order.len()];
        for (latch, &block) in order.iter().enumerate().filter(|it| unit.block(*it.1).flow != Flow::IndirectJump) {
            for edge in heat.edges_from(block).iter().filter(|edge| all.contains(&edge.to)) {
                let head = positions[(edge.to - all.start) as usize].filter(|&head| head <= latch);
                if let Some(head) = head.filter(|&head| edge.count > loops[head].0) {
                    loops[head] = (edge.count, latch);
                }
            }
        }
        let mut inside_until = 0;
        for (head, &(rounds, latch)) in loops.iter().enumerate().skip(1).filter(|(_, it)| it.0 > 0.0) {
            let (size, instructions) = (totals[latch + 1].0 - totals[head].0, totals[latch + 1].1 - totals[head].1);
            let block = order[head];
            let falls_in = heat.edge(order[head - 1], Some(Onward::Block(block)));
            let is_hot = instructions.min(rounds * size as f64) >= HOT_LOOP_SHARE * self.total_instructions;
            // An indirect branch must land on the branch mark itself, and not on no-ops before it.
            let is_marked = unit.block(block).first_traits.has(Traits::BRANCH_MARK);
            if !is_hot || is_marked || rounds < LEAST_ROUNDS * falls_in || head <= inside_until {
                continue;
            }
            if size <= CACHE_LINE {
                aligned.push((block, CACHE_LINE as u8, size as u8 - 1));
                inside_until = latch;
            } else {
                aligned.push((block, 32, 15));
            }
        }
    }
}

/// Orders the `hot` blocks of the function that has `all`. The first stays first.
fn reorder(unit: &Unit, heat: &Heat, shortcuts: &Shortcuts, hot: &[u32], all: Range<u32>) -> Vec<u32> {
    let edges = hot.iter().flat_map(|&block| heat.edges_from(block)).filter(|edge| all.contains(&edge.to));
    let edges: Vec<BlockEdge> = edges.copied().collect();
    let runs = straight_runs(unit, hot, &edges, all.clone());
    // For each block, its run and how far into that it ends.
    let mut places = vec![(0, 0); all.len()];
    let mut nodes = Vec::with_capacity(runs.len());
    for (run, number) in runs.iter().zip(0..) {
        let mut node = Node { size: 0, heat: 0.0 };
        for &block in run {
            let size = unit.block(block).size;
            node = Node {
                size: node.size + u64::from(size),
                heat: node.heat + heat.blocks[block as usize] * f64::from(size),
            };
            places[(block - all.start) as usize] = (number, node.size);
        }
        nodes.push(node);
    }
    let edges = edges.iter().map(|edge| {
        let ((from, offset), (to, _)) =
            (places[(edge.from - all.start) as usize], places[(edge.to - all.start) as usize]);
        let adjacency = match unit.block(edge.from).flow {
            Flow::IndirectJump if usual_case(unit, shortcuts, edge.from) == Some(edge.to) => ext_tsp::JUMP,
            Flow::IndirectJump => ext_tsp::NEAR,
            Flow::Branch(_) => ext_tsp::BRANCH,
            _ => ext_tsp::JUMP,
        };
        Edge { from, offset, to, count: edge.count, adjacency }
    });
    let order = ext_tsp::order(nodes, &edges.collect::<Vec<_>>());
    order.into_iter().flat_map(|run| runs[run as usize].iter().copied()).collect()
}

/// Groups blocks where one is only ever left for another, which is only ever entered from it.
fn straight_runs(unit: &Unit, hot: &[u32], edges: &[BlockEdge], all: Range<u32>) -> Vec<Vec<u32>> {
    let local = |block: u32| (block - all.start) as usize;
    let (mut ways_out, mut ways_in) = (vec![0_u32; all.len()], vec![0_u32; all.len()]);
    for edge in edges {
        ways_out[local(edge.from)] += 1;
        ways_in[local(edge.to)] += 1;
    }
    let (mut next, mut is_head) = (vec![None; all.len()], vec![true; all.len()]);
    for edge in edges.iter().filter(|edge| ways_out[local(edge.from)] == 1 && ways_in[local(edge.to)] == 1) {
        if edge.to != all.start && unit.block(edge.from).flow != Flow::IndirectJump {
            (next[local(edge.from)], is_head[local(edge.to)]) = (Some(edge.to), false);
        }
    }
    // A ring of such blocks has no head, and is opened at its first.
    let mut is_placed = vec![false; all.len()];
    let runs = hot.iter().filter(|&&block| is_head[local(block)]).chain(hot).map(|&head| {
        let run = std::iter::successors(Some(head), |&block| next[local(block)]);
        run.take_while(|&block| !std::mem::replace(&mut is_placed[local(block)], true)).collect::<Vec<_>>()
    });
    runs.filter(|run| !run.is_empty()).collect()
}
