//! Gives the copies their addresses, completes them, and describes them to unwinders, debuggers and the verifier.

use std::ops::Range;

use bolt_web_elf::Address;
use bolt_web_elf::extend::{Extension, HUGE_PAGE, NewSection};
use bolt_web_isa::{EntryFormat, Isa, NewAddress, Section, Target};
use bolt_web_parallel::*;
use bolt_web_verify::Witness;

use crate::copy::{Copies, NewEntry, UnitCopy};
use crate::extend::{Additions, section};
use crate::origins::add_origins;
use crate::retarget::retarget;
use crate::{Error, Pass, Plan, Progress, Stage, Warning, annotate, debug, unwind, witness};

const UNIT_ALIGNMENT: u64 = 16;

/// The copies, once each has its address.
pub struct Layout {
    /// In the order of their units.
    pub copies: Vec<UnitCopy>,
    /// Their indices, by address.
    order: Vec<usize>,
    pub code: Range<NewAddress>,
    /// Where the code ends with its padding.
    pub end: NewAddress,
    tables_size: u64,
    /// For each of the analysis's entries that moved.
    pub entries: Vec<NewEntry<NewAddress>>,
    /// The original calls that now go to a copy, in order.
    pub retargeted: Vec<u64>,
}

pub(crate) struct Linked<'e> {
    /// Has the patches, symbols and debug information, but no segments yet.
    pub out: Extension<'e>,
    pub code: Vec<NewSection>,
    pub read_only: Vec<NewSection>,
    pub additions: Option<Box<dyn Additions>>,
    pub witness: Witness,
    pub warnings: Vec<Warning>,
}

pub(crate) fn link<'e, I: Isa, P: Pass>(
    plan: &Plan<'_>,
    pass: &mut P,
    (copies, notes): Copies<P>,
    mut out: Extension<'e>,
    progress: Progress<'_>,
) -> Result<Linked<'e>, Error> {
    progress(Stage::Linking, 0, 1);
    let mut layout = Layout::new(plan, &pass.order(plan, &copies, &notes), copies);
    let callers = plan.units.iter().filter(|unit| pass.retargets(unit)).collect();
    layout.retargeted = retarget::<I>(plan, &layout, callers, &mut out)?;
    let additions = pass.add::<I>(plan, &layout, notes)?;
    let mut linked = complete::<I>(plan, layout, additions, out)?;
    if P::MAPS_ORIGINS {
        add_origins::<I>(plan, &linked.witness, &mut linked.out);
    }
    Ok(linked)
}

/// The order matters: filling in uses up the tables that the witness describes, and `text` uses up the copies.
fn complete<'e, I: Isa>(
    plan: &Plan<'_>,
    mut layout: Layout,
    mut additions: Option<Box<dyn Additions>>,
    mut out: Extension<'e>,
) -> Result<Linked<'e>, Error> {
    let tables = additions.as_ref().map_or(layout.end, |additions| additions.end()).aligned(plan.page_size);
    let witness = witness::take(plan, &mut layout, tables);
    let mut read_only = vec![layout.fill_in::<I>(plan, tables, additions.as_deref())?];
    for jump in &plan.entry_jumps {
        for (address, bytes) in jump.pieces::<I>(plan, layout.entries[jump.entry].thunk)? {
            out.patch(Address(address), &bytes)?;
        }
    }

    let frames = additions.as_ref().map_or(Ok(Vec::new()), |additions| additions.frames())?;
    let tables_end = tables + layout.tables_size;
    let (unwind, ()) = join(
        || unwind::sections::<I>(plan, &layout.copies, tables_end, frames),
        || annotate::move_symbols(plan, &layout.copies, &mut out),
    );
    read_only.extend(unwind?);
    let map = annotate::address_map(plan, &layout.copies, &I::ABI);
    let mut warnings = debug::translate_frames::<I>(plan, &layout.copies, &mut out);

    let mut code = vec![layout.text::<I>()];
    if let Some(additions) = &mut additions {
        let free = read_only.last().map_or(tables_end, |last| NewAddress(last.end().0));
        additions.append(&mut code, &mut read_only, free);
    }
    warnings.extend(debug::translate(map, &mut out));
    Ok(Linked { out, code, read_only, additions, witness, warnings })
}

impl Layout {
    /// `order` is as [`Pass::order`] gives it.
    fn new(plan: &Plan<'_>, order: &[(usize, u64)], mut copies: Vec<UnitCopy>) -> Self {
        let (mut code, mut end, mut tables_size) = (plan.start()..plan.start(), plan.start(), 0);
        for section in [Section::Main, Section::Cold] {
            for &(index, alignment) in order {
                let copy = &mut copies[index];
                if copy.size(section) != 0 {
                    let alignment = if section == Section::Main { alignment.max(UNIT_ALIGNMENT) } else { 4 };
                    copy.sections[section as usize] = code.end.aligned(alignment);
                    code.end = code.end.aligned(alignment) + copy.size(section);
                }
            }
            // The kernel uses a huge page only where the segment fills it.
            end = end.max(code.end.aligned(if plan.huge_pages && section == Section::Main { HUGE_PAGE } else { 1 }));
        }
        let mut entries = vec![NewEntry::default(); plan.analysis.entries.len()];
        for &(index, _) in order {
            let copy = &mut copies[index];
            copy.first_table = tables_size;
            tables_size += u64::from(copy.tables_size);
            let unit = &plan.units[copy.unit];
            for (&block, new) in unit.entries.iter().zip(&copy.entries) {
                if let Some(entry) = plan.analysis.entry_index(unit.block(block).address) {
                    entries[entry] = NewEntry { call: copy.address(new.call), thunk: copy.address(new.thunk) };
                }
            }
        }
        let order = order.iter().map(|&(index, _)| index).collect();
        Self { copies, order, code, end, tables_size, entries, retargeted: Vec::new() }
    }

    /// Gives every target its value, and returns the jump tables, which start at `tables`.
    fn fill_in<I: Isa>(
        &mut self,
        plan: &Plan<'_>,
        tables: NewAddress,
        additions: Option<&dyn Additions>,
    ) -> Result<NewSection, Error> {
        let linked = self.copies.par_iter_mut().enumerate().with_min_len(32).map(|(index, copy)| {
            let (first_table, offsets) = (tables + copy.first_table, std::mem::take(&mut copy.table_offsets));
            let value = |target| match target {
                Target::Old(address) => address,
                Target::Copy(address) => {
                    plan.analysis.entry_index(address).map_or(address, |it| self.entries[it].call.0)
                }
                Target::Table(table) => (first_table + offsets[table as usize].into()).0,
                Target::Symbol(symbol) => {
                    additions.expect("a pass that uses symbols defines them").symbol(index, symbol)
                }
                Target::Label(_) => unreachable!("the code knows its own labels"),
            };
            let bytes = write_tables(copy, &offsets, value)?;
            copy.code.link::<I>(copy.sections, plan.environment, value).ok()?;
            Some(bytes)
        });
        let mut bytes: Vec<Vec<u8>> = linked.collect::<Option<_>>().ok_or(Error::OutOfReach)?;
        let chunks = self.order.iter().map(|&index| std::mem::take(&mut bytes[index])).filter(|it| !it.is_empty());
        Ok(section(".bolt.rodata", tables, chunks.collect()))
    }

    /// All the copies' code, with traps between them.
    fn text<I: Isa>(self) -> NewSection {
        let mut code: Vec<_> =
            self.copies.into_par_iter().with_min_len(32).map(|it| (it.code.bytes, it.sections)).collect();
        let traps = |size: u64| I::TRAP.iter().copied().cycle().take(size as usize).collect();
        let (mut chunks, mut end): (Vec<Vec<u8>>, _) = (Vec::with_capacity(2 * code.len()), self.code.start);
        for section in [Section::Main as usize, Section::Cold as usize] {
            for &index in &self.order {
                let (bytes, start) = (std::mem::take(&mut code[index].0[section]), code[index].1[section]);
                if !bytes.is_empty() {
                    chunks.push(traps(start - std::mem::replace(&mut end, start + bytes.len() as u64)));
                    chunks.push(bytes);
                }
            }
        }
        chunks.push(traps(self.end - end));
        section(".bolt.text", self.code.start, chunks)
    }
}

fn write_tables(copy: &mut UnitCopy, offsets: &[u32], value: impl Fn(Target) -> u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; copy.tables_size as usize];
    for (table, &offset) in std::mem::take(&mut copy.tables).iter().zip(offsets) {
        let addresses = table
            .entries
            .iter()
            .enumerate()
            .filter_map(|(index, label)| Some((index, copy.address(copy.code.place((*label)?)).0)));
        let out = &mut bytes[offset as usize..];
        for (index, address) in addresses {
            match table.format {
                EntryFormat::Absolute => out.as_chunks_mut().0[index] = address.to_le_bytes(),
                EntryFormat::Relative(base) => {
                    out.as_chunks_mut().0[index] =
                        i32::try_from(address.wrapping_sub(value(base)) as i64).ok()?.to_le_bytes()
                }
            }
        }
    }
    Some(bytes)
}
