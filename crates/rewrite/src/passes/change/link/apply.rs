//! Gives the pieces their addresses, and works out each fixup by the formula that the table of relocation types has.

use std::ops::Range;

use bolt_web_elf::abi::RelocationType;
use bolt_web_elf::{Class, Field, FileKind, Types};
use bolt_web_isa::Isa;
use rustc_hash::FxHashMap;

use super::{Area, Fixup, Linker, Value};
use crate::Error;

const AREAS: [Area; 7] =
    [Area::Thunks, Area::Code, Area::Slots, Area::Data, Area::Zeroes, Area::Constants, Area::Frames];

/// What the loader must store in a word.
#[derive(Clone, Copy)]
pub enum Stored {
    Address(u64),
    Import { import: usize, kind: RelocationType, addend: i64 },
}

pub struct LinkedCode {
    /// By piece.
    addresses: Vec<u64>,
    later: Vec<Value>,
    /// By area.
    ranges: [Range<u64>; AREAS.len()],
    bytes: [Vec<u8>; AREAS.len()],
    /// Each is a whole `.eh_frame`, with its change.
    frames: Vec<(usize, Range<u64>)>,
    pub relocations: Vec<(u64, Stored)>,
}

impl LinkedCode {
    /// 0 for an import.
    pub fn address(&self, value: Value) -> u64 {
        match value {
            Value::Address(number) | Value::Number(number) => number,
            Value::Added(piece, offset) => self.addresses[piece].wrapping_add(offset),
            Value::Later(index) => self.address(self.later[index]),
            Value::Import(_) => 0,
        }
    }

    /// `None` for what was added after this was linked.
    pub fn try_address(&self, value: Value) -> Option<u64> {
        (!matches!(value, Value::Added(piece, _) if piece >= self.addresses.len())).then(|| self.address(value))
    }

    pub fn range(&self, area: Area) -> Range<u64> {
        self.ranges[area as usize].clone()
    }

    pub fn bytes(&self, area: Area) -> &[u8] {
        &self.bytes[area as usize]
    }

    pub fn code(&self) -> Range<u64> {
        self.range(Area::Thunks).start..self.range(Area::Code).end
    }

    /// The change, address and bytes of each unwind table.
    pub fn frames(&self) -> impl Iterator<Item = (usize, u64, &[u8])> {
        let within = |address: u64| (address - self.range(Area::Frames).start) as usize;
        self.frames
            .iter()
            .map(move |(change, it)| (*change, it.start, &self.bytes(Area::Frames)[within(it.start)..within(it.end)]))
    }
}

/// The letters of the formulas. Where one speaks of a slot, `symbol` is the slot already.
#[derive(Default)]
struct Terms {
    symbol: i64,
    addend: i64,
    place: i64,
    slots: i64,
    /// What the place holds, or for the low half of a RISC-V pair, the value of its high half.
    held: i64,
}

pub(super) fn uses_slot(formula: &str) -> bool {
    formula.contains("slot(") || formula.starts_with("G ")
}

fn evaluate(formula: &str, terms: &Terms) -> Option<i64> {
    let (sum, page) = (terms.symbol.wrapping_add(terms.addend), |address: i64| address & !0xfff);
    Some(match formula {
        "S" | "S + A" => sum,
        "S + A - P" | "L + A - P" | "G + GOT + A - P" | "slot(S + A) - P" | "slot(S) + A - P" => {
            sum.wrapping_sub(terms.place)
        }
        "S + A - GOT" | "L + A - GOT" | "G + A" => sum.wrapping_sub(terms.slots),
        "GOT + A - P" => terms.slots.wrapping_add(terms.addend).wrapping_sub(terms.place),
        "page(S + A) - page(P)" | "page(slot(S + A)) - page(P)" => page(sum).wrapping_sub(page(terms.place)),
        "low12(S + A)" | "low12(slot(S + A))" => sum & 0xfff,
        "slot(S + A) - page(GOT)" => sum.wrapping_sub(page(terms.slots)),
        "low12(value_at(S))" => terms.held & 0xfff,
        "V + S + A" => terms.held.wrapping_add(sum),
        "V - S - A" => terms.held.wrapping_sub(sum),
        _ => return None,
    })
}

pub(super) fn is_known<I: Isa>(types: Types, kind: RelocationType) -> bool {
    // A RISC-V `auipc` and `jalr`, which will do for any field.
    let (mut instructions, description) = ([0x97, 0, 0, 0, 0xe7, 0x80, 0, 0], types.describe(kind));
    matches!(description.class, Class::Linker | Class::Absolute)
        && evaluate(description.formula, &Terms::default()).is_some()
        && (description.field != Field::Instruction || I::fill_field(&mut instructions, kind.0, 0).is_some())
}

/// How a number that is no instruction's field lies in bytes: how many of them it takes, and how many bits of each.
fn packing(types: Types, kind: RelocationType, bytes: &[u8]) -> (usize, u32) {
    match types.describe(kind) {
        description if description.field == Field::Data => (description.width.into(), 8),
        _ if types.name(kind).ends_with("ULEB128") => {
            (bytes.iter().take(9).position(|byte| byte & 0x80 == 0).map_or(1, |last| last + 1), 7)
        }
        _ => (1, 6),
    }
}

impl Linker {
    /// `protected` is the address of the slots, if they lie apart from the rest.
    pub fn link<I: Isa>(&self, start: u64, page_size: u64, protected: Option<u64>) -> Result<LinkedCode, Error> {
        let mut linked = self.lay_out::<I>(start, page_size, protected);
        let mut high_halves = FxHashMap::default();
        let is_low_half = |fixup: &&Fixup| self.types.describe(fixup.kind).formula.contains("value_at");
        for fixup in self.fixups.iter().filter(|it| !is_low_half(it)).chain(self.fixups.iter().filter(is_low_half)) {
            self.apply::<I>(fixup, &mut linked, &mut high_halves).ok_or_else(|| {
                let (kind, change) = (self.types.name(fixup.kind), self.pieces[fixup.piece].change);
                Error::Change {
                    change,
                    problem: format!("the {kind} of {} is out of range or misaligned", fixup.symbol),
                }
            })?;
        }
        Ok(linked)
    }

    fn lay_out<I: Isa>(&self, start: u64, page_size: u64, protected: Option<u64>) -> LinkedCode {
        let (ranges, bytes, frames, relocations) = Default::default();
        let (addresses, later) = (vec![0; self.pieces.len()], self.later.clone());
        let mut linked = LinkedCode { addresses, later, ranges, bytes, frames, relocations };
        let mut free = start;
        for area in AREAS {
            let apart = protected.filter(|_| area == Area::Slots);
            let first = match area {
                Area::Thunks | Area::Code => free.next_multiple_of(16),
                Area::Slots | Area::Constants => free.next_multiple_of(page_size),
                _ => free,
            };
            let (start, bytes) = (apart.unwrap_or(first), &mut linked.bytes[area as usize]);
            let mut end = start;
            for (index, piece) in self.pieces.iter().enumerate().filter(|(_, piece)| self.area_of(piece.area) == area) {
                let address = end.next_multiple_of(piece.align);
                if area != Area::Zeroes {
                    let filler = if matches!(area, Area::Thunks | Area::Code) { I::TRAP } else { &[0] };
                    bytes.extend(filler.iter().cycle().take((address - end) as usize).chain(&piece.bytes));
                }
                (linked.addresses[index], end) = (address, address + piece.size);
                linked.frames.extend((area == Area::Frames).then_some((piece.change, address..end)));
            }
            // Some tools take a writable segment with no bytes in the file for a mistake.
            if area == Area::Data && bytes.is_empty() && self.size_of(&[Area::Zeroes]) != 0 {
                bytes.resize(8, 0);
                end += 8;
            }
            linked.ranges[area as usize] = start..end;
            free = if apart.is_some() { first } else { end };
        }
        linked
    }

    /// With no loader to fill them, slots are constants.
    fn area_of(&self, area: Area) -> Area {
        if area == Area::Slots && self.kind == FileKind::Static { Area::Constants } else { area }
    }

    fn apply<I: Isa>(
        &self,
        fixup: &Fixup,
        linked: &mut LinkedCode,
        high_halves: &mut FxHashMap<i64, i64>,
    ) -> Option<()> {
        let &Fixup { piece, offset, kind, value, addend, .. } = fixup;
        let (description, area) = (self.types.describe(kind), self.area_of(self.pieces[piece].area));
        let place = linked.addresses[piece] + offset;
        let [symbol, slots] = [value, super::SLOTS].map(|value| linked.address(value).cast_signed());
        let position = (place - linked.range(area).start) as usize;
        let out = &mut linked.bytes[area as usize][position..][..(self.pieces[piece].size - offset) as usize];

        let (length, bits) = packing(self.types, kind, out);
        let mask = ((1_u32 << bits) - 1) as u8;
        let held = match description.field {
            Field::Instruction if description.formula.contains("value_at") => *high_halves.get(&symbol)?,
            _ => out[..length].iter().rfold(0, |number: i64, byte| number << bits | i64::from(byte & mask)),
        };
        let number = evaluate(description.formula, &Terms { symbol, addend, place: place.cast_signed(), slots, held })?;
        if number % i64::from(description.align) != 0 || description.range().is_some_and(|it| !it.contains(&number)) {
            return None;
        }
        if description.field == Field::Instruction {
            high_halves.insert(place.cast_signed(), number);
            return I::fill_field(out, kind.0, number);
        }
        for (byte, shift) in out[..length].iter_mut().zip((0..).step_by(bits as usize)) {
            *byte = *byte & !mask | (number >> shift) as u8 & mask;
        }
        if description.class.stores_address() && area != Area::Frames && self.needs_loader(value) {
            linked.relocations.push(match value {
                Value::Import(import) => (place, Stored::Import { import, kind, addend }),
                _ => (place, Stored::Address(number.cast_unsigned())),
            });
        }
        Some(())
    }
}
