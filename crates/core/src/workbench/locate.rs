//! Finds the place that a number, a symbol's name or a line of `/proc/PID/maps` stands for.

use bolt_web_elf::abi::ProgramFlags;
use bolt_web_elf::{Address, Offset, Place};
use serde::{Deserialize, Serialize};

use super::layout::PERMISSIONS;
use super::names::{section_place, symbol_place};
use super::{Spot, Workbench};
use crate::{Error, Hex, Result};

#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct LocateRequest {
    /// A hex number, a symbol's name, or lines of `/proc/PID/maps`.
    pub text: String,
    /// With this, a number is also tried as an address in the running process.
    #[serde(default)]
    pub load_base: Option<Hex>,
}

/// How the text was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "snake_case")]
pub enum LocationKind {
    Address,
    Offset,
    RunTimeAddress,
    Symbol,
    /// The spot is the mapping's first byte.
    Mapping,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Location {
    pub kind: LocationKind,
    pub spot: Spot,
    /// The index of its PT_LOAD.
    pub segment: Option<usize>,
    pub load_base: Option<Hex>,
    pub run_time_address: Option<Hex>,
}

impl Workbench<'_> {
    /// Every way in which the text names a place in this file, the likeliest first.
    pub fn locate(&self, request: &LocateRequest) -> Result<Vec<Location>> {
        let (elf, text) = (self.elf(), request.text.trim());
        let mappings: Vec<Mapping<'_>> = text.lines().filter_map(Mapping::parse).collect();
        if let Some((first, others)) = mappings.split_first() {
            return self.locate_mapping(first, others);
        }
        let number = u64::from_str_radix(text.trim_start_matches("0x").trim_start_matches("0X"), 16).ok();
        let mapped = |address: u64| elf.load_at(Address(address)).map(|_| self.spot(Place::loaded(Address(address))));
        let named = elf
            .symbols
            .iter()
            .chain(elf.dynamic_symbols.iter())
            .filter(|symbol| !text.is_empty() && symbol.name == text.as_bytes());
        let readings = [
            (
                LocationKind::Symbol,
                named.filter_map(|symbol| symbol_place(elf, &symbol)).next().map(|place| self.spot(place)),
            ),
            (
                LocationKind::RunTimeAddress,
                number.zip(request.load_base).and_then(|(number, base)| mapped(number.checked_sub(base.0)?)),
            ),
            (LocationKind::Address, number.and_then(mapped)),
            (LocationKind::Offset, number.and_then(|number| self.spot_at_offset(Offset(number)))),
        ];
        let found = readings.into_iter().filter_map(|(kind, spot)| Some(self.location(kind, spot?, request.load_base)));
        match (found.collect::<Vec<_>>(), number) {
            (found, _) if !found.is_empty() => Ok(found),
            (_, Some(number)) => Err(Error::new(format!(
                "{number:#x} is neither an address nor an offset of this file; for a run-time address, give its line of /proc/PID/maps first"
            ))),
            (_, None) => Err(Error::new(
                "that is not a hex number, a symbol that this file defines, or a line of /proc/PID/maps",
            )),
        }
    }

    /// One line can have two readings; other lines for the same file settle which is right.
    fn locate_mapping(&self, first: &Mapping<'_>, others: &[Mapping<'_>]) -> Result<Vec<Location>> {
        let bases_of = |mapping: &Mapping<'_>| self.elf().load_bases(mapping.start, mapping.offset, mapping.flags);
        let mut bases = bases_of(first);
        for other in others.iter().filter(|other| other.inode == first.inode).map(bases_of) {
            if bases.iter().any(|base| other.contains(base)) {
                bases.retain(|base| other.contains(base));
            }
        }
        if bases.is_empty() {
            return Err(Error::new(format!("no segment of this file is mapped from offset {}", first.offset)));
        }
        let locate = |base: u64| {
            let spot = self.spot(Place::loaded(Address(first.start.wrapping_sub(base))));
            self.location(
                LocationKind::Mapping,
                Spot { file_offset: Some(first.offset.into()), ..spot },
                Some(Hex(base)),
            )
        };
        Ok(bases.into_iter().map(locate).collect())
    }

    fn location(&self, kind: LocationKind, spot: Spot, load_base: Option<Hex>) -> Location {
        let segment = spot.address.and_then(|address| self.elf().load_index(Address(address.0)));
        let run_time_address = spot.address.zip(load_base).map(|(address, base)| Hex(address.0.wrapping_add(base.0)));
        Location { kind, spot, segment, load_base, run_time_address }
    }

    fn spot_at_offset(&self, offset: Offset) -> Option<Spot> {
        let elf = self.elf();
        let place = elf.address_of(offset).map(Place::loaded).or_else(|| section_place(elf, offset));
        let spot =
            place.map_or_else(|| Spot { label: offset.to_string(), ..Spot::default() }, |place| self.spot(place));
        (offset.0 < elf.data.len() as u64).then(|| Spot { file_offset: Some(offset.into()), ..spot })
    }
}

/// A line such as `55d0c0a4e000-55d0c0a53000 r-xp 00002000 08:01 1234 /usr/bin/cat`.
struct Mapping<'a> {
    inode: Option<&'a str>,
    start: u64,
    offset: Offset,
    flags: ProgramFlags,
}

impl<'a> Mapping<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.split_whitespace();
        let (range, permissions, offset) = (fields.next()?, fields.next()?, fields.next()?);
        let granted = PERMISSIONS.iter().filter(|(letter, _)| permissions.contains(*letter));
        Some(Self {
            inode: fields.nth(1),
            start: u64::from_str_radix(range.split_once('-')?.0, 16).ok()?,
            offset: Offset(u64::from_str_radix(offset, 16).ok()?),
            flags: ProgramFlags(granted.map(|(_, flag)| flag.0).sum()),
        })
    }
}
