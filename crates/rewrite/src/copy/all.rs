//! Copies every unit that moves, on all threads. The result does not depend on how many there are.

use bolt_web_analysis::Stay;
use bolt_web_isa::{Assembled, Code, Distances, EntryFormat, Isa, NewAddress, Place, Section, Target};
use bolt_web_parallel::*;

use super::{NewEntry, NewTable, UnitPass, copy_unit};
use crate::unwind::{NewFrame, frames_of_copy};
use crate::witness::{TableReader, pack_spans};
use crate::{Pass, Plan, Progress, Stage, UnitPlan};

/// Units are copied this many at a time, between reports of progress.
const BATCH: usize = 8192;

/// The copy of one unit.
pub struct UnitCopy {
    pub unit: usize,
    pub code: Assembled,
    /// For each of the unit's entries.
    pub entries: Vec<NewEntry<Place>>,
    /// For each of the code's parts, the index of its function.
    pub part_functions: Vec<usize>,
    pub tables: Vec<NewTable>,
    /// Where each table lies among the unit's. Equal ones share a place.
    pub table_offsets: Vec<u32>,
    pub tables_size: u32,
    pub table_readers: Vec<TableReader>,
    /// For the verifier.
    pub packed_spans: Box<[u8]>,
    pub frames: Vec<NewFrame>,
    /// Once it is laid out: where each section of its code lies, and how far into all jump tables its own do.
    pub sections: [NewAddress; 2],
    pub first_table: u64,
}

impl UnitCopy {
    pub fn size(&self, section: Section) -> u64 {
        self.code.bytes[section as usize].len() as u64
    }

    pub fn address(&self, place: Place) -> NewAddress {
        self.sections[place.section as usize] + place.offset.into()
    }
}

/// The copies in the order of their units, and the pass's note on each.
pub(crate) type Copies<P> = (Vec<UnitCopy>, Vec<<P as Pass>::Note>);

/// Fails with the units that turn out not to be movable.
pub(crate) fn copy_all<I: Isa, P: Pass>(
    plan: &Plan<'_>,
    pass: &P,
    progress: Progress<'_>,
) -> Result<Copies<P>, Vec<(usize, Stay)>> {
    let (moving, distances) = (Vec::from_iter(plan.moving()), plan.distances());
    let (mut copies, mut stuck) = ((Vec::with_capacity(moving.len()), Vec::with_capacity(moving.len())), Vec::new());
    for (number, batch) in moving.chunks(BATCH).enumerate() {
        progress(Stage::Copying, (number * BATCH) as u64, moving.len() as u64);
        let copy = |code: &mut Code, unit: &&UnitPlan<'_>| copy_one::<I, P>(plan, pass, unit, distances, code);
        let results: Vec<_> =
            batch.par_iter().with_min_len(32).map_init(|| Code::new(plan.environment), copy).collect();
        for (unit, result) in batch.iter().zip(results) {
            result.map_or_else(|reason| stuck.push((unit.index, reason)), |copy| copies.extend([copy]));
        }
    }
    if stuck.is_empty() { Ok(copies) } else { Err(stuck) }
}

fn copy_one<I: Isa, P: Pass>(
    plan: &Plan<'_>,
    pass: &P,
    unit: &UnitPlan<'_>,
    distances: Distances,
    buffer: &mut Code,
) -> Result<(UnitCopy, P::Note), Stay> {
    let arrangement = pass.arrange(unit);
    buffer.clear();
    let (contents, unit_pass) = copy_unit::<I, _>(plan, unit, &arrangement, pass.unit(unit), buffer)?;
    let mut code = buffer.assemble::<I>(distances).map_err(|_| Stay::NoScratch)?;
    let frames = frames_of_copy(plan.image, &I::ABI, unit, &arrangement, &code, &contents.landing_pads);
    let (packed_spans, note) = (pack_spans(&code), unit_pass.finish(&contents, &code));
    if !plan.keeps_spans(unit) {
        code.spans = Vec::new();
    }
    let (table_offsets, tables_size) = lay_out_tables(&contents.tables);
    let entries = contents.entries.iter().map(|it| NewEntry { call: code.place(it.call), thunk: code.place(it.thunk) });
    let entries = entries.collect();
    if contents.tables.is_empty() {
        code.forget_labels();
    }
    let copy = UnitCopy {
        unit: unit.index,
        entries,
        part_functions: arrangement.parts.iter().map(|part| part.function).collect(),
        code,
        tables: contents.tables,
        table_offsets,
        tables_size,
        table_readers: contents.table_readers,
        packed_spans,
        frames,
        sections: Default::default(),
        first_table: 0,
    };
    Ok((copy, note))
}

/// Equal tables share a place: in an interpreter, a hundred jumps may read the same one.
fn lay_out_tables(tables: &[NewTable]) -> (Vec<u32>, u32) {
    let mut placed = rustc_hash::FxHashMap::default();
    let mut size = 0;
    let offsets = tables.iter().map(|table| {
        let base = match table.format {
            EntryFormat::Relative(Target::Table(_)) => Some(None),
            EntryFormat::Relative(base) => Some(Some(base)),
            EntryFormat::Absolute => None,
        };
        *placed.entry((base, &table.entries)).or_insert_with(|| {
            let bytes = table.entries.len() as u32 * if base.is_some() { 4 } else { 8 };
            let offset = size;
            size += bytes.next_multiple_of(8);
            offset
        })
    });
    (offsets.collect(), size)
}
