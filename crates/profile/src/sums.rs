//! The counts of edges that have no counter, as [`Sum`] gives them.

use bolt_web_format::description::{EdgeKind, Group, Sum};

use crate::Count;
use crate::pair::Pair;
use crate::part::Part;

/// Completes `counts`, which has an item for each of the group's edges.
pub fn complete(part: &Part, group: &Group, first_site: u32, counts: &mut [&mut Count]) {
    let block_at = |address: u64| group.blocks.partition_point(|block| block.address <= address).checked_sub(1);
    let (mut ways_in, mut ways_out) = (vec![Count::ZERO; group.blocks.len()], vec![Count::ZERO; group.blocks.len()]);
    for (site, number) in group.sites.iter().zip(first_site..) {
        let transfers = part.transfers(number).map(Count::new).sum();
        block_at(site.address).into_iter().for_each(|block| ways_out[block] += transfers);
    }
    // Counters come first, and then each sum after those that it depends on.
    let is_needed = |&index: &usize| group.edges[index].sum.is_some() || *counts[index] != Count::ZERO;
    let mut order = Vec::from_iter((0..group.edges.len()).filter(is_needed));
    order.sort_by_key(|&index| {
        let edge = &group.edges[index];
        edge.sum.map(|sum| if sum == Sum::WaysIn { edge.from } else { !edge.to })
    });
    for index in order {
        let (edge, count) = (&group.edges[index], &mut *counts[index]);
        let from = block_at(edge.from).filter(|_| edge.kind.has_source());
        let to = block_at(edge.to).filter(|_| edge.kind.has_destination() && !edge.kind.is_call());
        match edge.sum {
            Some(Sum::WaysIn) => *count = from.map_or(Count::UNKNOWN, |block| ways_in[block]),
            Some(Sum::WaysOut) => *count = to.map_or(Count::UNKNOWN, |block| ways_out[block]),
            None => {}
        }
        to.into_iter().for_each(|block| ways_in[block] += *count);
        from.filter(|_| edge.kind != EdgeKind::Resume).into_iter().for_each(|block| ways_out[block] += *count);
    }
}

impl Part {
    /// The counters that add up to how often a site was passed.
    pub fn transfers(&self, site: u32) -> impl Iterator<Item = u64> {
        let pairs = self.pairs.range(Pair::of_sites(site..site + 1)).filter(|(pair, _)| !pair.is_late);
        pairs.map(|(_, &count)| count).chain([self.unattributed[site as usize]])
    }
}
