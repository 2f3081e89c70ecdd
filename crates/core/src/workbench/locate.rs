//! Finds the place that a number, a symbol's name or a line of `/proc/PID/maps` stands for.

use bolt_web_elf::abi::{self, ProgramFlags};
use bolt_web_elf::{Address, Mapping, Offset, Place};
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
    /// The file's name, by which its lines are told from those of other files.
    #[serde(default)]
    pub name: Option<String>,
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
        let lines: Vec<MapsLine<'_>> = text.lines().filter_map(MapsLine::parse).collect();
        if !lines.is_empty() {
            return self.locate_mapping(&self.own_lines(&lines, request.name.as_deref())?);
        }
        let number = Hex::typed(text).map(|number| number.0);
        let mapped = |address: u64| elf.load_at(Address(address)).map(|_| self.spot(Place::loaded(Address(address))));
        // Selecting an address must not cost a search of all names.
        let named = if text.starts_with("0x") { Vec::new() } else { self.symbols_named(text) };
        let named =
            named.into_iter().filter_map(|id| self.symbol(id)).filter(|it| it.kind != abi::STT_TLS || elf.is_object());
        let function = || {
            let found = if text.starts_with("0x") { Vec::new() } else { self.functions_called(text) };
            found.first().map(|&start| Place::loaded(Address(start)))
        };
        let readings = [
            (
                LocationKind::Symbol,
                named
                    .filter_map(|symbol| symbol_place(elf, &symbol))
                    .next()
                    .or_else(function)
                    .map(|place| self.spot(place)),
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

    /// The lines that name this file. Failing those, its soname or a name with a suffix more or less will do.
    fn own_lines(&self, lines: &[MapsLine<'_>], name: Option<&str>) -> Result<Vec<Mapping>> {
        let soname = self.elf().soname().map(super::text);
        let extends = |long: &str, short: &str| long.strip_prefix(short).is_some_and(|rest| rest.starts_with('.'));
        let is_akin = |theirs: &str, ours: &str| theirs == ours || extends(theirs, ours) || extends(ours, theirs);
        let likeness = |line: &MapsLine<'_>| match (line.name(), name) {
            _ if line.is_anonymous => 0,
            (Some(theirs), Some(ours)) if theirs == ours => 3,
            (Some(theirs), _) if name.into_iter().chain(soname.as_deref()).any(|ours| is_akin(theirs, ours)) => 2,
            (None, _) | (_, None) => 1,
            _ => 0,
        };
        let best = lines.iter().map(likeness).max().filter(|&best| best > 0);
        let best = best.ok_or_else(|| match lines.iter().find(|line| !line.is_anonymous) {
            Some(MapsLine { path, .. }) => Error::new(format!(
                "that line maps {path}, not this file; if they are the same, leave the path out of the line"
            )),
            None => Error::new("that line maps no file: give one that ends in this file's name"),
        })?;
        Ok(lines.iter().filter(|line| likeness(line) == best).map(|line| line.mapping).collect())
    }

    /// One line can have two readings; more lines settle which is right.
    fn locate_mapping(&self, lines: &[Mapping]) -> Result<Vec<Location>> {
        let (first, bases) = (lines[0], self.elf().load_bases(lines));
        if bases.is_empty() {
            let (size, offset) = (first.end.saturating_sub(first.start), first.offset);
            return Err(Error::new(format!(
                "no segment of this file has {size:#x} bytes at offset {offset}, so that line maps another file or build"
            )));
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
struct MapsLine<'a> {
    mapping: Mapping,
    is_anonymous: bool,
    path: &'a str,
}

impl<'a> MapsLine<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut rest = line.trim();
        let mut field = || {
            let field;
            (field, rest) = rest.split_once(char::is_whitespace).map_or((rest, ""), |(it, rest)| (it, rest.trim()));
            field
        };
        let ((start, end), permissions, offset) = (field().split_once('-')?, field(), field());
        let (_device, inode) = (field(), field());
        let granted = PERMISSIONS.iter().filter(|(letter, _)| permissions.contains(*letter));
        let flags = ProgramFlags(granted.map(|(_, flag)| flag.0).sum());
        let [start, end, offset] = [start, end, offset].map(Hex::typed);
        let mapping = Mapping { start: start?.0, end: end?.0, offset: Offset(offset?.0), flags };
        Some(Self { mapping, is_anonymous: inode == "0", path: rest.trim_end_matches(" (deleted)") })
    }

    fn name(&self) -> Option<&'a str> {
        self.path.rsplit('/').next().filter(|name| !name.is_empty())
    }
}
