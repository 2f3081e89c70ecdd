//! Finds the segment or section that holds an address by bisection, as a file may have very many of either.

use std::collections::BTreeSet;

use crate::Address;

/// From each address on, the index of the range that holds it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Owners(Vec<(Address, Option<u32>)>);

impl Owners {
    /// Takes each range's index, start and size. Where several overlap, `choose` picks among their indices.
    pub fn new(
        ranges: impl Iterator<Item = (u32, Address, u64)>,
        choose: impl Fn(&BTreeSet<u32>) -> Option<&u32>,
    ) -> Self {
        let mut bounds = Vec::new();
        for (index, start, size) in ranges.filter(|&(.., size)| size > 0) {
            bounds.push((start, index));
            bounds.extend(start.0.checked_add(size).map(|end| (Address(end), index)));
        }
        bounds.sort_unstable();
        let mut open = BTreeSet::new();
        let owners = bounds.chunk_by(|one, other| one.0 == other.0).map(|here| {
            for (_, index) in here {
                if !open.remove(index) {
                    open.insert(*index);
                }
            }
            (here[0].0, choose(&open).copied())
        });
        Self(owners.collect())
    }

    pub fn of(&self, address: Address) -> Option<usize> {
        let earlier = &self.0[..self.0.partition_point(|&(start, _)| start <= address)];
        earlier.last()?.1.map(|index| index as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_linear_search() {
        let mut random = fastrand::Rng::with_seed(1);
        for base in [0, u64::MAX - 40].repeat(100) {
            let ranges: Vec<_> =
                (0..6).map(|index| (index, Address(base + random.u64(..40)), random.u64(..15))).collect();
            let owners = Owners::new(ranges.iter().copied(), BTreeSet::last);
            for address in base..=base + 40 {
                let holds = |&(_, start, size): &(u32, Address, u64)| start.0 <= address && address - start.0 < size;
                assert_eq!(owners.of(Address(address)), ranges.iter().rposition(holds));
            }
        }
    }
}
