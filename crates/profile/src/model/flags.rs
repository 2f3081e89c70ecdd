//! What the flags of coverage mode mean, by the rules at the head of [`bolt_web_format::description`].

use bolt_web_format::description::Group;

use super::{Edge, EdgeKind, Profile};
use crate::Count;

/// A sum holds for each flag how many recordings raised it. A period adds this to a flag that was raised before it
/// began, as whether that code ran again is unknown.
pub(crate) const RAISED_BEFORE: u64 = 1 << 32;

pub(super) fn count_of(flag: u64) -> Count {
    if flag.is_multiple_of(RAISED_BEFORE) { Count::ZERO.exact_if(flag == 0) } else { Count::RAN }
}

/// Gives counts to the edges without a flag. `edges` are those of `group`, in its order.
pub(super) fn infer(group: &Group, edges: &mut [Edge]) {
    let holding = |address: u64| group.blocks.partition_point(|block| block.address <= address).checked_sub(1);
    let is_call = |index: usize| !group.edges[index].counted && group.edges[index].kind.is_call();
    if group.edges.iter().zip(&*edges).all(|(edge, read)| !edge.counted || read.count == Count::ZERO) {
        edges.iter_mut().for_each(|edge| edge.count = Count::ZERO);
    } else {
        // For each block, how many edges lead to it, and the last of them.
        let mut ways_in = vec![(0, 0); group.blocks.len()];
        for (index, edge) in edges.iter().enumerate().filter(|&(index, _)| !is_call(index)) {
            if let Some(block) = holding(edge.to).filter(|&block| group.blocks[block].address == edge.to) {
                ways_in[block] = (ways_in[block].0 + 1, index);
            }
        }
        let implied =
            |block: usize| Some(ways_in[block].1).filter(|&it| ways_in[block].0 == 1 && !group.edges[it].counted);
        (0..ways_in.len()).filter_map(implied).for_each(|index| edges[index].count = Count::ZERO);
        for start in (0..edges.len()).filter(|&index| !is_call(index)) {
            let (count, mut way_out) = (edges[start].count, start);
            while let Some(way_in) = holding(edges[way_out].from).and_then(implied) {
                let before = edges[way_in].count;
                edges[way_in].count = before.max(count);
                if edges[way_in].count == before {
                    break;
                }
                way_out = way_in;
            }
        }
    }
    (0..edges.len()).filter(|&index| is_call(index)).for_each(|index| edges[index].to = 0);
}

impl Profile {
    /// Several flags may have been raised by one pass, so their sum is no count. And a flag at a block's head does not
    /// say where control came from.
    pub(super) fn settle_flags(&mut self) {
        self.edges
            .retain(|edge| edge.kind.has_source() && (edge.kind != EdgeKind::Escape || edge.count != Count::ZERO));
        let calls = self.functions.iter_mut().map(|function| &mut function.calls);
        let blocks = self.blocks.iter_mut().map(|block| &mut block.count);
        let edges = self.edges.iter_mut().map(|edge| &mut edge.count);
        calls.chain(blocks).chain(edges).for_each(|count| *count = count.as_flag());
    }

    /// What to report for a sum of this profile's counts.
    pub(crate) fn reported(&self, sum: Count) -> Count {
        if self.is_coverage { sum.as_flag() } else { sum }
    }
}
