//! What each relocation points from and to, worked out once so that a filter is one pass over small records.

use std::cell::OnceCell;

use bolt_web_elf::abi::{self, RelocationType};
use bolt_web_elf::{Class, Elf, Place, Relocation, RelocationId, Section, Slot};
use bolt_web_isa::x86_64::X86_64;
use bolt_web_isa::{Decode, Traits};

use super::Workbench;
use super::names::{RegionId, Regions, SymbolId, canonical, symbol_place};
use super::rows::RelocationColumn;

#[derive(Clone, Copy, Debug)]
pub(super) enum Target {
    Place(Place),
    /// A symbol of another module or object file.
    Import,
    /// A constant, a thread's variable, or nothing.
    None,
}

#[derive(Clone, Copy)]
pub(super) struct Facts {
    pub id: RelocationId,
    pub kind: RelocationType,
    pub region: RegionId,
    pub target_region: RegionId,
    /// Its own symbol, and the one that its target lies in.
    pub symbol: SymbolId,
    pub target_symbol: SymbolId,
    /// Its address, or in an object file its file offset. [`NOWHERE`] if it has none.
    pub position: u64,
    pub target: u64,
}

pub(super) const NOWHERE: u64 = u64::MAX;

pub(super) struct Index {
    /// By place.
    pub facts: Vec<Facts>,
    /// For each column, indices into `facts` in that column's order.
    orders: [OnceCell<Vec<u32>>; RelocationColumn::COUNT],
}

/// The start and length of each x86-64 instruction with an operand that counts from its end, in order. An immediate
/// may follow that operand, as in `movl $5, level(%rip)`.
pub(super) struct OperandEnds(Vec<(Place, u8)>);

impl OperandEnds {
    fn new(elf: &Elf<'_>) -> Self {
        let functions = elf.symbols.iter().filter(|symbol| symbol.is_function());
        let functions =
            functions.filter_map(|symbol| Some(Place { section: Some(symbol.section?), offset: symbol.value }));
        let sections = elf.sections.iter().filter(|section| section.is_executable()).map(|section| Place {
            section: Some(section.index),
            offset: if elf.is_object() { 0 } else { section.address.0 },
        });
        let mut starts: Vec<Place> =
            functions.chain(sections).filter(|_| elf.header.machine == abi::EM_X86_64).collect();
        starts.sort_unstable();
        let (mut found, mut allowance) = (Vec::new(), elf.data.len());
        for (position, &start) in starts.iter().enumerate() {
            let next = starts.get(position + 1).filter(|next| next.section == start.section);
            let code = start.stored(elf).map_or(&[][..], |(_, code)| code);
            let size = next.map_or(u64::MAX, |next| next.offset - start.offset).min(code.len().min(allowance) as u64);
            allowance -= size as usize;
            let mut at = 0;
            while at < size {
                let instruction = X86_64::decode(&code[at as usize..], 0);
                if let Some(instruction) = instruction.filter(|it| it.traits.has(Traits::POSITION_DEPENDENT)) {
                    found.push((Place { offset: start.offset.saturating_add(at), ..start }, instruction.length));
                }
                at += instruction.map_or(1, |instruction| instruction.length.into());
            }
        }
        Self(found)
    }
}

impl Workbench<'_> {
    fn distance_to_end(&self, field: Place) -> Option<i64> {
        let OperandEnds(all) = self.operand_ends.get_or_init(|| OperandEnds::new(self.elf()));
        let &(start, length) = all[..all.partition_point(|&(start, _)| start < field)].last()?;
        let distance = u64::from(length).checked_sub(field.offset.wrapping_sub(start.offset))?;
        (start.section == field.section && distance >= 4).then_some(distance.cast_signed())
    }

    pub(super) fn index(&self) -> &Index {
        self.index.get_or_init(|| Index {
            facts: self.map.iter().map(|(id, entry)| self.facts(id, entry)).collect(),
            orders: Default::default(),
        })
    }

    pub(super) fn target(&self, entry: &Relocation) -> Target {
        let (elf, place) = (self.elf(), self.map.place(entry));
        if let Slot::Address(address) | Slot::Resolver(address) = self.map.value(entry) {
            return Target::Place(Place::loaded(address));
        }
        let description = self.map.types.describe(entry.kind);
        let symbol = match self.map.symbol(elf, entry) {
            _ if entry.symbol == 0 => return Target::None,
            Some(symbol) if symbol.is_defined() && description.class != Class::Copy => symbol,
            _ => return Target::Import,
        };
        let Some(start) = symbol_place(elf, &symbol).filter(|_| symbol.kind != abi::STT_TLS || elf.is_object()) else {
            return Target::None;
        };
        // An x86 displacement counts from the end of its instruction, and its addend makes up for that.
        let in_code = place.section.and_then(|index| elf.section(index)).is_some_and(|section| section.is_executable());
        let is_x86 = matches!(elf.header.machine, abi::EM_X86_64 | abi::EM_386);
        let is_displacement = in_code && is_x86 && description.formula.ends_with("- P");
        let to_end = || self.distance_to_end(place).unwrap_or(description.width.into());
        let distance = entry.addend.wrapping_add(if is_displacement { to_end() } else { 0 });
        Target::Place(Place { offset: elf.format.wrap(start.offset.wrapping_add_signed(distance)), ..start })
    }

    /// See [`Facts::position`].
    pub(super) fn position(&self, place: Place) -> u64 {
        let elf = self.elf();
        match canonical(elf, place).section {
            None => place.offset,
            Some(index) if elf.is_object() => {
                // Zero-filled sections share their offsets with others, so each gets a stretch past the file's end.
                let start = |section: &Section<'_>| match section.kind {
                    abi::SHT_NOBITS => (u64::from(index) + 1) << 40,
                    _ => section.offset.0,
                };
                elf.section(index).map_or(NOWHERE, |section| start(section).saturating_add(place.offset))
            }
            Some(_) => NOWHERE,
        }
    }

    fn facts(&self, id: RelocationId, entry: &Relocation) -> Facts {
        let place = self.map.place(entry);
        let (target_region, target_symbol, target) = match self.target(entry) {
            Target::Place(target) => {
                (self.regions.at(target), self.labels().at(target).map_or(0, |(id, _)| id), self.position(target))
            }
            Target::Import => (Regions::IMPORTS, 0, NOWHERE),
            Target::None => (Regions::NONE, 0, NOWHERE),
        };
        let (region, symbol, position) = (self.regions.at(place), self.symbol_id(entry), self.position(place));
        Facts { id, kind: entry.kind, region, target_region, symbol, target_symbol, position, target }
    }

    /// Equal keys stay in the order of their places.
    pub(super) fn order(&self, column: RelocationColumn) -> &[u32] {
        let Index { facts, orders } = self.index();
        orders[column as usize].get_or_init(|| match column {
            RelocationColumn::Offset => (0..facts.len() as u32).collect(),
            RelocationColumn::File => sorted(facts, |facts| facts.id.0.into()),
            RelocationColumn::Addend => sorted(facts, |facts| self.map[facts.id].addend.cast_unsigned() ^ 1 << 63),
            RelocationColumn::Target => sorted(facts, |facts| facts.target),
            RelocationColumn::Type => {
                sorted_by_name(facts, |facts| facts.kind.0, |kind| self.map.types.name(RelocationType(kind)))
            }
            RelocationColumn::Section => sorted_by_name(facts, |facts| facts.region, |id| self.regions.name(id)),
            RelocationColumn::Symbol => sorted_by_name(facts, |facts| facts.symbol, |id| (id == 0, self.name_of(id))),
        })
    }
}

/// A radix sort, which skips the digits that all keys share: a million addresses take two or three passes.
fn sorted(facts: &[Facts], key: impl Fn(&Facts) -> u64) -> Vec<u32> {
    const DIGIT_BITS: usize = 11;
    let keys: Vec<u64> = facts.iter().map(key).collect();
    let highest = keys.iter().filter(|&&key| key != NOWHERE).max().map_or(0, |highest| highest + 1);
    let lowest = keys.iter().min().map_or(0, |&lowest| lowest.min(highest));
    let mut rows: Vec<(u64, u32)> = keys.into_iter().map(|key| key.min(highest) - lowest).zip(0..).collect();
    let mut spare = rows.clone();
    for shift in (0..u64::BITS - (highest - lowest).leading_zeros()).step_by(DIGIT_BITS) {
        let digit = |key: u64| (key >> shift) as usize % (1 << DIGIT_BITS);
        let mut starts = [0; 1 << DIGIT_BITS];
        rows.iter().for_each(|&(key, _)| starts[digit(key)] += 1);
        starts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for &row in &rows {
            spare[starts[digit(row.0)]] = row;
            starts[digit(row.0)] += 1;
        }
        std::mem::swap(&mut rows, &mut spare);
    }
    rows.into_iter().map(|(_, row)| row).collect()
}

/// Compares each distinct name once, and not once for each row.
fn sorted_by_name<Name: Ord>(facts: &[Facts], id: impl Fn(&Facts) -> u32, name: impl Fn(u32) -> Name) -> Vec<u32> {
    let by_id = sorted(facts, |facts| id(facts).into());
    let id_of = |row: u32| id(&facts[row as usize]);
    let mut groups: Vec<&[u32]> = by_id.chunk_by(|&one, &other| id_of(one) == id_of(other)).collect();
    groups.sort_by_cached_key(|group| name(id_of(group[0])));
    groups.concat()
}
