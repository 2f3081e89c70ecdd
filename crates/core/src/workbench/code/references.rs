//! Who uses a function, a variable, an import or a string.
//!
//! In an object file the relocations say. In a linked file they give only the pointers in data, so all code is decoded
//! once. Code often names a GOT slot or a PLT stub in place of the thing itself, and that counts as a use of the thing.

use std::ops::Range;

use bolt_web_elf::{Address, Class, Place};
use bolt_web_isa::{Decode, for_machine};
use bolt_web_profile::demangle;
use serde::Serialize;

use super::decoder::{Decoder, ReferenceKind, Use};
use super::subject::{Subject, is_data};
use crate::workbench::{Spot, Workbench};
use crate::{Hex, Result};

/// Code that no function accounts for is decoded in pieces of this size.
const LARGEST_PIECE: usize = 1 << 20;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct References {
    /// What the text was taken to mean.
    pub subject: String,
    pub total: usize,
    /// By address.
    pub references: Vec<Reference>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Reference {
    /// Of the instruction or pointer. In an object file it is a file offset.
    pub address: Hex,
    /// Absent for a pointer, and for code that is in no known function.
    pub function: Option<String>,
    pub kind: ReferenceKind,
    /// `PLT` or `GOT`, if it goes by way of a stub or a slot.
    pub through: Option<&'static str>,
    pub instruction: Option<String>,
    pub size: usize,
    pub spot: Spot,
}

type Hit = (u64, ReferenceKind, Option<&'static str>);

impl Workbench<'_> {
    /// `text` is a name, a hex address, or part of a string.
    pub fn references(&self, text: &str, start: usize, count: usize) -> Result<References> {
        let subject = self.subject(text)?;
        let mut hits = if self.elf().is_object() { self.relocated_uses(&subject) } else { self.linked_uses(&subject)? };
        hits.sort_unstable();
        hits.dedup_by_key(|hit| hit.0);
        let decoder = self.decoder().ok();
        let rows = hits.iter().skip(start).take(count).filter_map(|&hit| self.reference(hit, decoder));
        Ok(References { subject: subject.name, total: hits.len(), references: rows.collect() })
    }

    /// The position and entry of each relocation that names the subject or points into it.
    fn relocations_to<'s>(&'s self, subject: &'s Subject) -> impl Iterator<Item = (u64, &'s bolt_web_elf::Relocation)> {
        let mut ranges = subject.ranges.clone();
        ranges.sort_by_key(|range| range.start);
        let holds = move |position: u64| {
            ranges[..ranges.partition_point(|range| range.start <= position)].last().is_some_and(|it| it.end > position)
        };
        let facts = self.index().facts.iter();
        let found =
            facts.filter(move |facts| subject.symbols.binary_search(&facts.symbol).is_ok() || holds(facts.target));
        found.map(|facts| (facts.position, &self.map[facts.id]))
    }

    fn linked_uses(&self, subject: &Subject) -> Result<Vec<Hit>> {
        let decoder = self.decoder()?;
        let all = self.uses.get_or_init(|| self.find_uses(decoder));
        let of = |range: Range<u64>| {
            let rest = &all[all.partition_point(|used| used.target < range.start)..];
            rest.iter().take_while(move |used| used.target < range.end)
        };
        let hit = |used: &Use, way| (used.at, used.kind, if used.through_stub { Some("PLT") } else { way });
        let mut hits: Vec<Hit> = subject.ranges.iter().cloned().flat_map(of).map(|used| hit(used, None)).collect();
        let mut slots = Vec::new();
        for (position, entry) in self.relocations_to(subject).filter(|it| self.map.place(it.1).section.is_none()) {
            match self.map.class(entry) {
                Class::Copy | Class::None => {}
                Class::GlobalData | Class::JumpSlot => slots.push(position),
                _ => hits.push((position, ReferenceKind::Pointer, None)),
            }
        }
        let in_got = hits.extract_if(.., |hit| hit.1 == ReferenceKind::Pointer && self.is_in_got(hit.0));
        slots.extend(in_got.map(|hit| hit.0));
        let through_slots = slots.into_iter().flat_map(|slot| of(slot..slot.saturating_add(1)));
        hits.extend(through_slots.filter(|used| !self.is_in_got(used.at)).map(|used| hit(used, Some("GOT"))));
        Ok(hits)
    }

    fn relocated_uses(&self, subject: &Subject) -> Vec<Hit> {
        let (elf, decoder) = (self.elf(), self.decoder().ok());
        // The instructions of the function that the last hit was in. Hits come in order.
        let mut decoded: (u64, Vec<(u64, ReferenceKind)>) = (u64::MAX, Vec::new());
        let hits = self.relocations_to(subject).filter_map(|(position, entry)| {
            let section = elf.section(self.map.place(entry).section?)?;
            if !section.is_executable() {
                return is_data(section).then_some((position, ReferenceKind::Pointer, None));
            }
            let Some(decoder) = decoder else { return Some((position, ReferenceKind::Address, None)) };
            let holder = self.function_list().holding(position).filter(|function| function.size > 0);
            let (start, size) = holder.map_or((section.offset.0, section.size), |it| (it.position, it.size));
            if decoded.0 != start {
                let code = self.place_at(start)?.stored(elf)?.1;
                let lines = decoder.walk(&code[..size.min(code.len() as u64) as usize], start);
                decoded = (start, lines.map(|line| (line.at, decoder.kind_of(&line))).collect());
            }
            let &(at, kind) = decoded.1[..decoded.1.partition_point(|line| line.0 <= position)].last()?;
            Some((at, kind, None))
        });
        hits.collect()
    }

    /// Every use in code, and in a fixed-address file every word of data that could be a pointer, by target.
    fn find_uses(&self, decoder: Decoder) -> Vec<Use> {
        let (elf, functions) = (self.elf(), self.function_list());
        let mut found = Vec::new();
        let mut keep = |used: Use| {
            if elf.load_at(Address(used.target)).is_some() {
                let slot = self.stub_at(used.target).map(|(slot, _)| slot);
                found.push(Use { target: slot.unwrap_or(used.target), through_stub: slot.is_some(), ..used });
            }
        };
        for (mut start, mut code) in self.code_areas() {
            while !code.is_empty() {
                let to_next = functions.next_after(start).map_or(u64::MAX, |next| next - start);
                let piece;
                (piece, code) = code.split_at(to_next.min(code.len().min(LARGEST_PIECE) as u64) as usize);
                decoder.uses(piece, start).into_iter().for_each(&mut keep);
                start = start.saturating_add(piece.len() as u64);
            }
        }
        for (start, bytes) in self.data_areas().into_iter().filter(|_| decoder.is_fixed) {
            let padding = start.wrapping_neg() % 8;
            let (words, _) = bytes.get(padding as usize..).unwrap_or_default().as_chunks::<8>();
            for (index, &word) in (0..).zip(words) {
                let at = start.wrapping_add(padding + 8 * index);
                keep(Use { target: u64::from_le_bytes(word), at, kind: ReferenceKind::Pointer, through_stub: false });
            }
        }
        found.sort_unstable();
        found
    }

    /// All code but the PLT, each part with its address.
    fn code_areas(&self) -> Vec<(u64, &[u8])> {
        let elf = self.elf();
        let sections = elf.sections.iter().filter(|section| section.is_executable() && !is_plt(section.name));
        let loads = elf.loads().filter(|load| load.is_executable() && elf.sections.is_empty());
        let areas = sections.map(|section| (section.address.0, elf.section_bytes(section)));
        let areas = areas.chain(loads.map(|load| (load.address.0, elf.segment_bytes(load))));
        let mut room = elf.data.len();
        let areas = areas.filter(|&(start, code)| start.checked_add(code.len() as u64 + 16).is_some());
        areas.take_while(|(_, code)| room.checked_sub(code.len()).map(|rest| room = rest).is_some()).collect()
    }

    /// The slot and length of the PLT stub at `position`, if there is one.
    pub(super) fn stub_at(&self, position: u64) -> Option<(u64, usize)> {
        let (elf, address) = (self.elf(), Address(position));
        let is_stub = match self.regions.at(Place::loaded(address)) {
            _ if elf.is_object() => false,
            _ if elf.sections.is_empty() => self.function_names().name(position)?.ends_with("@PLT"),
            region => is_plt(self.regions.name(region).as_bytes()),
        };
        for_machine!(elf.header.machine.0, I => I::stub_slot(elf.bytes_at(address).filter(|_| is_stub)?, position))?
    }

    pub(super) fn is_in_got(&self, position: u64) -> bool {
        let (elf, address) = (self.elf(), Address(position));
        let has_slot = || {
            self.map
                .at(address)
                .is_some_and(|(_, it)| matches!(self.map.class(it), Class::GlobalData | Class::JumpSlot))
        };
        !elf.is_object()
            && (self.regions.name(self.regions.at(Place::loaded(address))).starts_with(".got") || has_slot())
    }

    fn reference(&self, (position, kind, through): Hit, decoder: Option<Decoder>) -> Option<Reference> {
        let (elf, place) = (self.elf(), self.place_at(position)?);
        let is_code = kind != ReferenceKind::Pointer;
        let code = place.stored(elf).filter(|_| is_code);
        let (size, instruction) = decoder.zip(code).map(|(it, (_, code))| (it.disassemble)(code, place.offset)).unzip();
        let holder = self.function_list().holding(position).filter(|_| is_code);
        Some(Reference {
            address: Hex(position),
            function: holder.map(|function| demangle(&self.function_name(function.position)).into_owned()),
            kind,
            through,
            instruction,
            size: size.unwrap_or(elf.format.word_size()),
            spot: self.spot(place),
        })
    }
}

fn is_plt(section: &[u8]) -> bool {
    section.starts_with(b".plt") || section == b".iplt"
}
