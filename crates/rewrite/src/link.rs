//! Gives the copies their addresses, completes them, and puts them in the output with their tables.
//!
//! ```text
//!     code       | main sections | cold sections | the pass's own code |
//!     zeroes     | the pass's data |
//!     read-only  | jump tables | exception tables | .eh_frame | .eh_frame_hdr | the pass's tables |
//! ```

use bolt_web_analysis::{Analysis, Image};
use bolt_web_elf::Address;
use bolt_web_elf::extend::{Extension, NewSection};
use bolt_web_isa::{Counter, Distances, EntryFormat, Environment, Isa, Place, Section, Target};
use rayon::prelude::*;

use crate::Error;
use crate::copies::{Copies, UnitCopy};
use crate::unwind::{Description, UnwindSections, old_frames};

const UNIT_ALIGNMENT: u64 = 16;
const PIECES_IN_CHUNK: usize = 1024;

/// Where the pieces of one copy lie, and the first numbers of its counters and sites.
#[derive(Clone, Copy, Default)]
pub(crate) struct Placement {
    pub sections: [u64; 2],
    /// From the start of all jump tables.
    tables: u64,
    counters: u32,
    sites: u32,
}

impl Placement {
    pub fn address(&self, place: Place) -> u64 {
        self.sections[place.section as usize] + u64::from(place.offset)
    }

    /// Renumbers a counter of this copy across the file.
    fn counter(&self, counter: Counter) -> Counter {
        match counter {
            Counter::Edge(edge) => Counter::Edge(self.counters + edge),
            Counter::Site(site) => Counter::Site(self.sites + site),
        }
    }
}

pub(crate) struct Layout {
    /// For each copy.
    pub placements: Vec<Placement>,
    /// The copies, by address.
    order: Vec<usize>,
    start: u64,
    pub code_end: u64,
    pub tables_size: u64,
    pub counters: u32,
    pub sites: u32,
}

/// Runs `attempt` with ever larger guesses at the size of the new code, until all its branches reach.
pub(crate) fn with_distances<T>(
    image: &Image<'_>,
    start: u64,
    expected_size: u64,
    mut attempt: impl FnMut(Distances) -> Result<T, Error>,
) -> Result<T, Error> {
    let lowest =
        image.elf.loads().filter(|load| load.is_executable()).map(|load| load.address.0).min().unwrap_or(start);
    let mut size = expected_size;
    loop {
        let to_old = i64::try_from(start - lowest + size).unwrap_or(i64::MAX);
        match attempt(Distances { to_old, to_new: size as i64 }) {
            Err(Error::OutOfReach) if size < 1 << 30 && start - lowest < 1 << 31 => size *= 8,
            outcome => return outcome,
        }
    }
}

impl Layout {
    /// Lays the copies out from `start`, in `order`, with each main section at a multiple of its `alignment`.
    pub fn new(copies: &[UnitCopy], order: Vec<usize>, start: u64, alignment: impl Fn(usize) -> u64) -> Self {
        let mut layout =
            Self { placements: Vec::new(), order, start, code_end: start, tables_size: 0, counters: 0, sites: 0 };
        for copy in copies {
            layout.placements.push(Placement {
                counters: layout.counters,
                sites: layout.sites,
                ..Placement::default()
            });
            layout.counters += copy.counters;
            layout.sites += copy.sites;
        }
        for section in [Section::Main, Section::Cold] {
            for &index in layout.order.iter().filter(|&&index| copies[index].size(section) != 0) {
                let alignment = if section == Section::Main { alignment(index).max(UNIT_ALIGNMENT) } else { 4 };
                layout.placements[index].sections[section as usize] = layout.code_end.next_multiple_of(alignment);
                layout.code_end = layout.code_end.next_multiple_of(alignment) + copies[index].size(section);
            }
        }
        for &index in &layout.order {
            layout.placements[index].tables = layout.tables_size;
            layout.tables_size += u64::from(copies[index].tables_size);
        }
        layout
    }
}

/// The copies, with all that says where they go.
pub(crate) struct Linker<'a> {
    pub image: &'a Image<'a>,
    pub analysis: &'a Analysis,
    pub environment: Environment,
    pub layout: &'a Layout,
    pub tables_address: u64,
}

impl<'a> Linker<'a> {
    /// Completes the code and patches the entries, and returns the jump tables. `runtime` gives the value of a target
    /// in the runtime or its data, with counters and sites numbered across the file.
    pub fn link<I: Isa>(
        &self,
        copies: &mut Copies,
        out: &mut Extension<'_>,
        runtime: impl Fn(Target) -> u64 + Sync,
    ) -> Result<NewSection, Error> {
        let (analysis, placements) = (self.analysis, &self.layout.placements);
        let mut entries = vec![(0, 0); analysis.entries.len()];
        for (copy, placement) in copies.units.iter().zip(placements) {
            let unit = &analysis.units[copy.unit];
            for (&block, &(call, thunk)) in unit.entries.iter().zip(&copy.entries) {
                if let Some(entry) = analysis.entry_index(unit.block(block).address) {
                    entries[entry] = (placement.address(call), placement.address(thunk));
                }
            }
        }

        let linked = copies.units.par_iter_mut().zip(placements).with_min_len(32).map(|(copy, placement)| {
            let offsets = std::mem::take(&mut copy.table_offsets);
            let value = |target| match target {
                Target::Old(address) => address,
                Target::Copy(address) => analysis.entry_index(address).map_or(address, |entry| entries[entry].0),
                Target::Table(table) => self.table_address(placement, &offsets, table),
                Target::Counter(counter) => runtime(Target::Counter(placement.counter(counter))),
                Target::SlabOffset(counter) => runtime(Target::SlabOffset(placement.counter(counter))),
                Target::SiteKey(site) => runtime(Target::SiteKey(placement.sites + site)),
                Target::SiteNumber(site) => (placement.sites + site).into(),
                Target::Patched(_) | Target::Runtime(_) | Target::Label(_) => runtime(target),
            };
            let tables = write_tables(copy, placement, &offsets, value)?;
            copy.code.link::<I>(placement.sections, self.environment, value).ok()?;
            Some(tables)
        });
        let mut tables: Vec<Vec<u8>> = linked.collect::<Option<_>>().ok_or(Error::OutOfReach)?;

        for jump in &mut copies.entry_jumps {
            let unit = &analysis.units[analysis.entries[jump.entry].unit as usize];
            let mut outcome = Ok(());
            let patch =
                |address, bytes: &[u8]| outcome = outcome.clone().and_then(|()| out.patch(Address(address), bytes));
            jump.write::<I>(unit, entries[jump.entry].1, self.environment, patch).map_err(|_| Error::OutOfReach)?;
            outcome?;
        }
        let chunks =
            self.layout.order.iter().map(|&index| std::mem::take(&mut tables[index])).filter(|table| !table.is_empty());
        Ok(NewSection { name: ".bolt.rodata", address: Address(self.tables_address), chunks: chunks.collect() })
    }

    /// `offsets` are those of the copy's tables.
    pub fn table_address(&self, placement: &Placement, offsets: &[u32], table: u32) -> u64 {
        self.tables_address + placement.tables + u64::from(offsets[table as usize])
    }

    /// The unwind tables of the old code, the copies and whatever `more` describes, from `address` on.
    pub fn unwind_sections<I: Isa>(
        &self,
        copies: &Copies,
        address: u64,
        more: Vec<Description<'a>>,
    ) -> Result<Vec<NewSection>, Error> {
        let mut sections =
            UnwindSections::new(address, old_frames::<I>(self.image, self.analysis, &copies.entry_jumps));
        sections.descriptions.extend(more);
        for (copy, placement) in copies.units.iter().zip(&self.layout.placements) {
            for frame in &copy.frames {
                sections.add(self.image, frame, |place| placement.address(place))?;
            }
        }
        sections.finish()
    }
}

impl Layout {
    /// All the copies' code, with traps between them.
    pub fn text<I: Isa>(&self, copies: Vec<UnitCopy>) -> NewSection {
        let mut code: Vec<[Vec<u8>; 2]> = copies.into_par_iter().with_min_len(32).map(|copy| copy.code.bytes).collect();
        let mut pieces: Vec<(u64, Vec<u8>)> = Vec::new();
        let mut end = self.start;
        for section in [Section::Main as usize, Section::Cold as usize] {
            for &index in &self.order {
                let (bytes, start) =
                    (std::mem::take(&mut code[index][section]), self.placements[index].sections[section]);
                if !bytes.is_empty() {
                    let gap = start - std::mem::replace(&mut end, start + bytes.len() as u64);
                    pieces.push((gap, bytes));
                }
            }
        }
        // Many small blocks would keep the allocator from giving back the memory between them.
        let chunks = pieces.par_chunks_mut(PIECES_IN_CHUNK).map(|pieces| {
            let mut chunk = Vec::with_capacity(pieces.iter().map(|(gap, bytes)| *gap as usize + bytes.len()).sum());
            for (gap, bytes) in pieces {
                chunk.extend(I::TRAP.iter().cycle().take(*gap as usize));
                chunk.extend(std::mem::take(bytes));
            }
            chunk
        });
        NewSection { name: ".bolt.text", address: Address(self.start), chunks: chunks.collect() }
    }
}

fn write_tables(
    copy: &mut UnitCopy,
    placement: &Placement,
    offsets: &[u32],
    value: impl Fn(Target) -> u64,
) -> Option<Vec<u8>> {
    let mut bytes = vec![0; copy.tables_size as usize];
    for (table, &offset) in std::mem::take(&mut copy.tables).iter().zip(offsets) {
        let addresses = table
            .entries
            .iter()
            .enumerate()
            .filter_map(|(index, label)| Some((index, placement.address(copy.code.place((*label)?)))));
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
