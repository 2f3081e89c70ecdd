//! Compares what an unwinder learns from the two files.
//!
//! The programs of two FDEs may differ and mean the same, so both are run, and their rows are read side by side. So
//! are the call sites of two exception tables.

mod call_sites;
mod records;
mod rows;
mod steps;

use std::ops::Range;

use bolt_web_parallel::*;

use self::call_sites::CallSite;
use self::records::{Finder, Index, Record};
use self::rows::{Interpreter, Row};
use self::steps::{Pair, Steps};
use crate::copy::{Node, Role};
use crate::cpu::{Cpu, Flow};
use crate::entries::{Entries, Hop};
use crate::files::Files;
use crate::{Fault, Problem, first_fault};

pub struct Unwinding<'a> {
    old: Index<'a>,
    new: Index<'a>,
}

/// The FDEs of a function, and of a part of its copy.
pub struct Records<'a> {
    old: Option<Record<'a>>,
    new: Option<Record<'a>>,
}

impl Records<'_> {
    /// Parts are best compared in this order, in which each old FDE is run once.
    pub fn order(&self) -> Option<u64> {
        self.old.as_ref().map(|old| old.range.start)
    }
}

/// A problem, and the address in the output where it shows.
type Mismatch = (Problem, u64);

impl<'a> Unwinding<'a> {
    pub fn read(files: &'a Files<'a>) -> Result<Self, Fault> {
        let (old, new) = (Index::gathered(&files.old), Index::searched(&files.new));
        match new.table.windows(2).find(|pair| pair[0].0 > pair[1].0) {
            Some(disorder) => Err(Problem::UnwindRecord.at(0, disorder[0].0)),
            None => Ok(Self { old, new }),
        }
    }

    /// Original code may still run, and the jumps that were written over it run in the state of their entries.
    pub fn check_original_code<C: Cpu>(&'a self, entries: &Entries) -> Result<(), Fault> {
        let starts = self.old.table.par_iter().with_min_len(1024);
        first_fault(starts.map_init(
            || Comparer::new(self),
            |comparer, &(start, _)| comparer.compare_in_place::<C>(start, entries).map_err(|it| it.at(start, start)),
        ))?;
        self.check_later_hops::<C>(entries)
    }

    /// Any number of hops may share an FDE. So the rows of each file are taken in that file's order.
    fn check_later_hops<C: Cpu>(&'a self, entries: &Entries) -> Result<(), Fault> {
        let mut hops: Vec<(&Hop, Option<Row>)> =
            entries.hops.iter().filter(|hop| hop.address != hop.first).map(|hop| (hop, None)).collect();
        hops.sort_by_key(|(hop, _)| hop.first);
        first_fault(hops.par_iter_mut().with_min_len(1024).map_init(
            || Comparer::new(self),
            |comparer, (hop, row)| {
                *row = comparer.old_row(hop.first).map_err(|problem| problem.at(hop.first, hop.address))?;
                Ok(())
            },
        ))?;
        hops.sort_by_key(|(hop, _)| hop.address);
        first_fault(hops.par_iter().with_min_len(1024).map_init(
            || Comparer::new(self),
            |comparer, (hop, row)| {
                let compared = row.map_or(Ok(()), |row| comparer.compare_hop::<C>(hop, &row));
                compared.map_err(|problem| problem.at(hop.first, hop.address))
            },
        ))
    }
}

/// Runs FDEs, but not the same one twice in a row.
#[derive(Default)]
struct Runner {
    interpreter: Interpreter,
    /// The start of the FDE whose rows are at hand.
    last: Option<u64>,
}

impl Runner {
    /// Takes the same `rows` each time. Without a record, there is one empty row.
    fn run(&mut self, record: Option<&Record<'_>>, rows: &mut Steps<Row>) -> Result<(), Problem> {
        let start = record.map(|record| record.range.start);
        if start.is_none() || self.last != start {
            self.last = None;
            rows.clear();
            match record {
                Some(record) => self.interpreter.run(record, rows).ok_or(Problem::UnwindRow)?,
                None => rows.push(0, Row::default()),
            }
            self.last = start;
        }
        Ok(())
    }
}

/// Keeps its allocations from one function to the next.
pub struct Comparer<'a> {
    unwinding: &'a Unwinding<'a>,
    finders: [Finder<'a>; 2],
    runners: [Runner; 2],
    rows: Pair<Row>,
    call_sites: Pair<Option<CallSite>>,
}

impl<'a> Comparer<'a> {
    pub fn new(unwinding: &'a Unwinding<'a>) -> Self {
        let (finders, runners, rows, call_sites) = Default::default();
        Self { unwinding, finders, runners, rows, call_sites }
    }

    fn find(&mut self, old: u64, new: u64) -> Records<'a> {
        let [old_finder, new_finder] = &mut self.finders;
        Records { old: old_finder.find(&self.unwinding.old, old), new: new_finder.find(&self.unwinding.new, new) }
    }

    fn run(&mut self, old: Option<&Record<'_>>, new: &Record<'_>) -> Result<(), Problem> {
        self.rows.forget_last();
        self.runners[0].run(old, &mut self.rows.old)?;
        self.runners[1].run(Some(new), &mut self.rows.new)
    }

    #[inline]
    fn compare<C: Cpu>(&mut self, addresses: (u64, u64), size: u64, depth: i16) -> Result<(), Problem> {
        let compare =
            |old: &Row, new: &Row| Problem::UnwindRow.unless(new.restates(old, depth, C::DWARF_STACK_POINTER));
        self.rows.compare(addresses, size, depth, compare)
    }

    /// Finds the FDEs for a part, which has `nodes` and stands for the function at `original`.
    pub fn records(&mut self, original: u64, nodes: &[Node]) -> Result<Records<'a>, Mismatch> {
        let part = nodes.first().zip(nodes.last()).map_or(0..0, |(first, last)| first.address..last.end());
        let records = self.find(original, part.start);
        let outcome = match (&records.old, &records.new) {
            (Some(_), None) => Err(Problem::UnwindRecord),
            (_, Some(new)) if new.range != part => Err(Problem::UnwindRecord),
            (Some(old), Some(new)) => {
                let is_same = old.common.handling == new.common.handling && old.lsda.is_some() == new.lsda.is_some();
                Problem::Exception.unless(is_same)
            }
            (None, _) => Ok(()),
        };
        outcome.map(|()| records).map_err(|problem| (problem, part.start))
    }

    /// Needs the depth of each node, which the walks give.
    pub fn compare_rows<C: Cpu>(&mut self, records: &Records<'a>, nodes: &[Node]) -> Result<(), Mismatch> {
        let Some(new) = &records.new else { return Ok(()) };
        self.run(records.old.as_ref(), new).map_err(|problem| (problem, new.range.start))?;
        let described = records.old.as_ref().map_or(0..0, |old| old.range.clone());
        for node in nodes.iter().filter(|node| node.depth.get() != Node::UNREACHED) {
            let (size, depth) = (described_size(node, &described), node.depth.get());
            self.compare::<C>((node.origin, node.address), size, depth).map_err(|problem| (problem, node.address))?;
            // An unwinder stops in code that its FDE does not cover, and must in the copy of that.
            if node.role == Role::Copied && size < node.size.into() {
                let (rest, stops) = (u64::from(node.size) - size, |_: &Row, new: &Row| {
                    if new.stops_unwinding() { Ok(()) } else { Err((Problem::UnwindRow, node.address)) }
                });
                self.rows.compare((node.origin + size, node.address + size), rest, Node::UNREACHED, stops)?;
            }
        }
        Ok(())
    }

    /// `land` checks that a new landing pad leads to the copy of an old one.
    pub fn compare_call_sites<C: Cpu>(
        &mut self,
        records: &Records<'a>,
        nodes: &[Node],
        mut land: impl FnMut(u64, u64) -> Result<(), Problem>,
    ) -> Result<(), Mismatch> {
        let (Some(old @ Record { lsda: Some(_), .. }), Some(new)) = (&records.old, &records.new) else { return Ok(()) };
        let (Unwinding { old: original, new: output }, sites) = (self.unwinding, &mut self.call_sites);
        sites.clear();
        call_sites::read(original.memory, old, &mut sites.old)
            .and_then(|()| call_sites::read(output.memory, new, &mut sites.new))
            .ok_or((Problem::Exception, new.range.start))?;
        let mut compare = |old: &Option<CallSite>, new: &Option<CallSite>| {
            let outline = |site: &Option<CallSite>| site.map(|site| (site.actions, site.landing_pad.is_some()));
            Problem::Exception.unless(outline(old) == outline(new))?;
            let pads = new.and_then(|site| site.landing_pad).zip(old.and_then(|site| site.landing_pad));
            let landed = pads.map_or(Ok(()), |(new, old)| land(new, old));
            // A pad in the wrong place may run into a call before it meets an anchor.
            landed.map_err(|problem| match problem {
                Problem::Transfer => Problem::Exception,
                _ => problem.or_if_astray(Problem::Exception),
            })
        };
        for node in nodes {
            let mut addresses = (node.origin, node.address);
            // A call is looked up by the byte before its return address.
            if node.role != Role::Copied && matches!(node.instruction.flow(), Flow::Call | Flow::IndirectCall) {
                let call = original
                    .memory
                    .decode::<C>(node.origin)
                    .filter(|it| matches!(it.flow(), Flow::Call | Flow::IndirectCall));
                addresses = (call.map_or(node.origin, |call| call.end(node.origin) - 1), node.end() - 1);
            }
            let compared = sites.compare(addresses, described_size(node, &old.range), 0, &mut compare);
            compared.map_err(|problem| (problem, node.address))?;
        }
        Ok(())
    }

    /// Compares the two FDEs for the original code at `start`.
    fn compare_in_place<C: Cpu>(&mut self, start: u64, entries: &Entries) -> Result<(), Problem> {
        let Records { old: Some(old), new: Some(new) } = self.find(start, start) else {
            return Err(Problem::UnwindRecord);
        };
        Problem::UnwindRecord.unless(new.range.start == start && new.range.end >= old.range.end)?;
        Problem::Exception.unless((old.common.handling, old.lsda) == (new.common.handling, new.lsda))?;
        if (old.common.code_unit, old.common.data_unit) == (new.common.code_unit, new.common.data_unit)
            && is_same_program(old.common.program, new.common.program)
            && is_same_program(old.program, new.program)
        {
            return Ok(());
        }
        self.run(Some(&old), &new)?;
        let mut from = start;
        for hop in entries.hops_from(start).iter().take_while(|hop| hop.address < old.range.end) {
            let kept = hop.address + u64::from(hop.address == hop.first);
            self.compare::<C>((from, from), kept.saturating_sub(from), 0)?;
            from = from.max(hop.range().end);
        }
        self.compare::<C>((from, from), old.range.end.saturating_sub(from), 0)
    }

    fn old_row(&mut self, address: u64) -> Result<Option<Row>, Problem> {
        let Some(old) = self.finders[0].find(&self.unwinding.old, address) else { return Ok(None) };
        self.runners[0].run(Some(&old), &mut self.rows.old)?;
        Ok(Some(*self.rows.old.seek(address).0))
    }

    /// `old` is the row at the first hop of its entry.
    fn compare_hop<C: Cpu>(&mut self, hop: &Hop, old: &Row) -> Result<(), Problem> {
        let new = self.finders[1].find(&self.unwinding.new, hop.address).ok_or(Problem::UnwindRecord)?;
        self.runners[1].run(Some(&new), &mut self.rows.new)?;
        Problem::UnwindRow.unless(self.rows.new.seek(hop.address).0.restates(old, hop.depth, C::DWARF_STACK_POINTER))
    }
}

/// How many bytes at the front of `node` to compare, given what the original's FDE covers.
#[inline]
fn described_size(node: &Node, described: &Range<u64>) -> u64 {
    let size = if node.role == Role::Copied { node.size.into() } else { 1 };
    if described.contains(&node.origin) { size.min(described.end - node.origin) } else { 0 }
}

/// Either may be padded with more no-ops.
fn is_same_program(one: &[u8], other: &[u8]) -> bool {
    one.strip_prefix(other).or(other.strip_prefix(one)).is_some_and(|padding| padding.iter().all(|&byte| byte == 0))
}
