//! Checks the copy of one unit.
//!
//! `listing` reads it into nodes, and compares each moved instruction with its original. `walk` then shows that from
//! each of them control comes, through any added code, to the copy of what came next in the original. So does every
//! way in: the entries, the landing pads and the entries of tables.

mod guard;
mod listing;
mod tables;
mod walk;

use std::marker::PhantomData;
use std::ops::Range;

use self::listing::Listing;
pub use self::listing::{Node, Role};
use self::walk::{Paths, Walk};
use crate::cpu::Cpu;
use crate::entries::{self, Entries};
use crate::files::Files;
use crate::unwind::{Comparer, Records, Unwinding};
use crate::witness::Unit;
use crate::{Fault, Problem};

/// Keeps its allocations from one unit to the next.
pub struct Checker<'a, C> {
    files: &'a Files<'a>,
    entries: &'a Entries,
    runtime: Range<u64>,
    listing: Listing,
    paths: Paths,
    comparer: Comparer<'a>,
    /// With the index of each part.
    records: Vec<(usize, Records<'a>)>,
    cpu: PhantomData<C>,
}

impl<'a, C: Cpu> Checker<'a, C> {
    pub fn new(files: &'a Files<'a>, entries: &'a Entries, unwinding: &'a Unwinding<'a>, runtime: Range<u64>) -> Self {
        let (listing, paths, records, cpu) = Default::default();
        Self { files, entries, runtime, listing, paths, comparer: Comparer::new(unwinding), records, cpu }
    }

    pub fn check(&mut self, unit: Unit<'_>) -> Result<(), Fault> {
        let Self { files, entries, listing, comparer, records, .. } = self;
        listing.read::<C>(files, unit)?;
        let mut walk = Walk::<C>::new(files, entries, listing, unit.dispatches, self.runtime.clone(), &mut self.paths);
        for part in &listing.parts {
            part.nodes.clone().try_for_each(|node| walk.check_ways_out(node).map_err(part.blame(node, listing)))?;
        }
        for entry in unit.entries {
            let (thunk, depth) = entries::leave::<C>(files, entry.original, drop)?;
            for (address, depth) in [(thunk, depth), (entry.copy, 0)] {
                let blame = |problem: Problem| problem.or_if_astray(Problem::Entry).at(entry.original, address);
                walk.check_way_in(address, entry.original, depth).map_err(blame)?;
            }
        }

        records.clear();
        for (index, part) in listing.parts.iter().enumerate() {
            let nodes = &listing.nodes[part.nodes.clone()];
            let blame = |(problem, address): (Problem, u64)| problem.at(part.original, address);
            records.push((index, comparer.records(part.original, nodes).map_err(blame)?));
            let land = |new, old| walk.check_landing(new, old, 0);
            comparer.compare_call_sites::<C>(&records[index].1, nodes, land).map_err(blame)?;
        }
        records.sort_by_key(|(_, records)| records.order());
        for (index, records) in records {
            let part = &listing.parts[*index];
            let compared = comparer.compare_rows::<C>(records, &listing.nodes[part.nodes.clone()]);
            compared.map_err(|(problem, address)| problem.at(part.original, address))?;
        }
        Ok(())
    }
}
