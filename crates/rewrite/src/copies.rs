//! Copies every unit that moves, on all threads. The result does not depend on how many there are.

use bolt_web_analysis::{Analysis, Image, IndirectJump, Stay, Unit};
use bolt_web_format::Mode;
use bolt_web_isa::{Assembled, Code, Distances, EntryFormat, Environment, Isa, Place, Section, Target, Traits};
use rayon::prelude::*;

use crate::copy::{Arrangement, NewTable, Setting, copy_unit, own_slots};
use crate::entries::{self, EntryJump};
use crate::subject::{Progress, Stage};
use crate::unwind::{NewFrame, frames_of_copy};
use crate::witness::{TableReader, pack_spans};

/// Units are copied this many at a time, between reports of progress.
const BATCH: usize = 8192;

/// What a pass wants of the copies.
pub(crate) struct Plan<'a> {
    pub environment: Environment,
    /// What the probes record, if there are any.
    pub mode: Option<Mode>,
    /// Make entry jumps that the runtime can take out.
    pub lets_sleep: bool,
    /// Keep the record of which original instruction each byte stands for.
    pub keeps_spans: bool,
    /// Given a unit's index.
    pub arrange: &'a (dyn Fn(usize, &Unit) -> Arrangement + Sync),
}

/// The copy of one unit, before it has an address.
pub(crate) struct UnitCopy {
    pub unit: usize,
    pub code: Assembled,
    /// For each of the unit's entries: where other copies come in, and where its original address leads.
    pub entries: Vec<(Place, Place)>,
    /// Where each block starts. Empty if there are probes.
    pub blocks: Vec<Place>,
    /// The blocks whose shortcut could be taken.
    pub shortcuts: Vec<u32>,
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
    pub description: Vec<u8>,
    pub counters: u32,
    pub sites: u32,
}

pub(crate) struct Copies {
    /// In the order of their units.
    pub units: Vec<UnitCopy>,
    pub entry_jumps: Vec<EntryJump>,
    /// For each of the program's units, whether the runtime can take its entry jump out.
    pub may_sleep: Vec<bool>,
    /// The addresses of the traced functions, in order. An id is one more than an index.
    pub traced: Vec<u64>,
}

/// Marks in `analysis` the units that turn out not to be movable.
pub(crate) fn copy_all<I: Isa>(
    image: &Image<'_>,
    analysis: &mut Analysis,
    plan: &Plan<'_>,
    distances: Distances,
    progress: Progress<'_>,
) -> Copies {
    let own_slots = if let Some(Mode::Edges | Mode::Calls) = plan.mode { own_slots(image) } else { Default::default() };
    // A unit that stays changes the calls to it and the room around it, so all is done again. That is rare.
    loop {
        let mut entry_jumps = entries::plan::<I>(image, analysis, distances.to_old);
        let mut traced = Vec::new();
        if plan.mode == Some(Mode::Trace) {
            traced = moved_functions(analysis);
        }
        if plan.lets_sleep {
            entries::make_removable::<I>(image, analysis, &mut entry_jumps);
        }
        let may_leave = may_leave(analysis);
        let setting = Setting {
            image,
            analysis,
            mode: plan.mode,
            entry_jumps: &entry_jumps,
            may_leave: &may_leave,
            traced: &traced,
            own_slots: &own_slots,
        };
        let moving: Vec<usize> =
            (0..analysis.units.len()).filter(|&unit| analysis.units[unit].stay.is_none()).collect();
        let (mut units, mut failures) = (Vec::with_capacity(moving.len()), Vec::new());
        for (number, batch) in moving.chunks(BATCH).enumerate() {
            progress(Stage::Copying, (number * BATCH) as u64, moving.len() as u64);
            let copy = |code: &mut Code, &unit: &usize| {
                copy_one::<I>(&setting, plan, distances, unit, code).map_err(|reason| (unit, reason))
            };
            let results: Vec<_> =
                batch.par_iter().with_min_len(32).map_init(|| Code::new(plan.environment), copy).collect();
            results
                .into_iter()
                .for_each(|result| result.map_or_else(|failure| failures.push(failure), |copy| units.push(copy)));
        }
        if failures.is_empty() {
            let mut may_sleep = vec![false; analysis.units.len()];
            for jump in entry_jumps.iter().filter(|jump| jump.site.is_some()) {
                may_sleep[analysis.entries[jump.entry].unit as usize] = true;
            }
            return Copies { units, entry_jumps, may_sleep, traced };
        }
        failures.into_iter().for_each(|(unit, reason)| analysis.units[unit].stay = Some(reason));
    }
}

fn copy_one<I: Isa>(
    setting: &Setting<'_>,
    plan: &Plan<'_>,
    distances: Distances,
    index: usize,
    buffer: &mut Code,
) -> Result<UnitCopy, Stay> {
    let unit = &setting.analysis.units[index];
    let arrangement = (plan.arrange)(index, unit);
    buffer.clear();
    let contents = copy_unit::<I>(setting, unit, &arrangement, buffer)?;
    let mut code = buffer.assemble::<I>(distances).map_err(|_| Stay::NoScratch)?;
    let frames = frames_of_copy(setting.image, &I::ABI, unit, &arrangement, &code, &contents.landing_pads);
    let packed_spans = pack_spans(&code);
    if !plan.keeps_spans {
        code.spans = Vec::new();
    }
    let mut description = Vec::new();
    if plan.mode.is_some() {
        contents.group.encode(&mut description);
        description.shrink_to_fit();
    }
    let (table_offsets, tables_size) = lay_out_tables(&contents.tables);
    let entries = contents.entries.iter().map(|&(call, thunk)| (code.place(call), code.place(thunk))).collect();
    let blocks = contents.blocks.iter().filter(|_| plan.mode.is_none()).map(|&label| code.place(label)).collect();
    if contents.tables.is_empty() {
        code.forget_labels();
    }
    Ok(UnitCopy {
        unit: index,
        entries,
        blocks,
        shortcuts: contents.shortcuts,
        part_functions: arrangement.parts.iter().map(|part| part.function).collect(),
        code,
        tables: contents.tables,
        table_offsets,
        tables_size,
        table_readers: contents.table_readers,
        packed_spans,
        frames,
        description,
        counters: contents.counters,
        sites: contents.group.sites.len() as u32,
    })
}

/// An interpreter has one table that a hundred jumps read. Without probes, so has its copy.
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

fn moved_functions(analysis: &Analysis) -> Vec<u64> {
    let functions = analysis.units.iter().filter(|unit| unit.stay.is_none()).flat_map(|unit| &unit.functions);
    let mut starts: Vec<u64> = functions.filter(|function| !function.fragment).map(|function| function.start).collect();
    starts.sort_unstable();
    starts
}

/// For each unit, whether it may end by jumping to code that is not a copy.
fn may_leave(analysis: &Analysis) -> Vec<bool> {
    let mut jumpers: Vec<Vec<u32>> = vec![Vec::new(); analysis.units.len()];
    let mut pending = Vec::new();
    for (unit, index) in analysis.units.iter().zip(0..) {
        // A retpoline jumps by returning.
        let mut leaves = unit.stay.is_some()
            || unit.traits.has(Traits::SPECULATION_TRAP) && unit.functions.len() > 1
            || unit.jumps.iter().any(|jump| !matches!(jump.1, IndirectJump::Table(_)));
        for target in unit.tail_calls() {
            analysis.entry_at(target).map_or_else(|| leaves = true, |entry| jumpers[entry.unit as usize].push(index));
        }
        pending.extend(leaves.then_some(index));
    }
    let mut leaves = vec![false; analysis.units.len()];
    while let Some(unit) = pending.pop() {
        if !std::mem::replace(&mut leaves[unit as usize], true) {
            pending.append(&mut jumpers[unit as usize]);
        }
    }
    leaves
}

impl UnitCopy {
    pub fn size(&self, section: Section) -> u64 {
        self.code.bytes[section as usize].len() as u64
    }
}
