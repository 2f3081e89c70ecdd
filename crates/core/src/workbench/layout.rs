//! Segments and sections, the conversion between addresses and offsets, and the bytes themselves.

use bolt_web_elf::abi::{self, ProgramFlags};
use bolt_web_elf::{Address, Elf, Offset, Place, Section, Segment, llvm};
use serde::{Deserialize, Serialize};

use super::names::symbol_place;
use super::{Spot, Workbench, constant, text};
use crate::{Error, Hex, Result};

const LARGEST_HEX_WINDOW: usize = 1 << 20;

/// The largest count that a JavaScript number holds exactly. Only a damaged file states a larger size.
const LARGEST_SIZE: u64 = (1 << 53) - 1;

const PERMISSIONS: [(char, ProgramFlags); 3] = [('r', abi::PF_R), ('w', abi::PF_W), ('x', abi::PF_X)];

/// readelf's letters.
const SECTION_FLAGS: [(char, abi::SectionFlags); 11] = [
    ('W', abi::SHF_WRITE),
    ('A', abi::SHF_ALLOC),
    ('X', abi::SHF_EXECINSTR),
    ('M', abi::SHF_MERGE),
    ('S', abi::SHF_STRINGS),
    ('I', abi::SHF_INFO_LINK),
    ('L', abi::SHF_LINK_ORDER),
    ('G', abi::SHF_GROUP),
    ('T', abi::SHF_TLS),
    ('C', abi::SHF_COMPRESSED),
    ('E', abi::SHF_EXCLUDE),
];

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Layout {
    pub file_size: usize,
    /// Where the ELF image ends, and appended data starts.
    pub image_end: Hex,
    pub segments: Vec<SegmentRow>,
    /// Without the null section.
    pub sections: Vec<SectionRow>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SegmentRow {
    pub index: usize,
    /// Such as `LOAD`.
    #[serde(rename = "type")]
    pub kind: String,
    /// Such as `r-x`.
    pub flags: String,
    pub offset: Hex,
    pub file_size: u64,
    pub address: Hex,
    pub memory_size: u64,
    pub align: u64,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SectionRow {
    pub index: u32,
    pub name: String,
    /// Such as `PROGBITS`.
    #[serde(rename = "type")]
    pub kind: String,
    /// readelf's letters, such as `AX`.
    pub flags: String,
    pub offset: Hex,
    pub file_size: u64,
    /// Absent unless it is loaded.
    pub address: Option<Hex>,
    pub memory_size: u64,
    pub align: u64,
    pub link: u32,
    pub info: u32,
    /// The index of the PT_LOAD that holds it.
    pub segment: Option<usize>,
}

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

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct HexWindow {
    pub offset: Hex,
    /// With the edits that are made in place. Shorter than asked at the end of the file.
    pub bytes: Vec<u8>,
    /// The indices of the bytes that edits changed.
    pub changed: Vec<usize>,
}

impl Workbench<'_> {
    pub fn layout(&self) -> Layout {
        let elf = self.elf();
        Layout {
            file_size: elf.data.len(),
            image_end: elf.image_end().into(),
            segments: elf
                .segments
                .iter()
                .enumerate()
                .map(|(index, segment)| segment_row(elf, index, segment))
                .collect(),
            sections: elf.sections.iter().skip(1).map(|section| section_row(elf, section)).collect(),
        }
    }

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

    pub fn hex(&self, offset: Hex, length: usize) -> HexWindow {
        let rest = usize::try_from(offset.0).ok().and_then(|start| self.bytes().get(start..)).unwrap_or_default();
        let original = &rest[..rest.len().min(length).min(LARGEST_HEX_WINDOW)];
        let mut bytes = original.to_vec();
        for (start, patch) in &self.edits.patches {
            let skipped = |from: u64, to: u64| usize::try_from(to.saturating_sub(from)).unwrap_or(usize::MAX);
            if let (Some(window), Some(patch)) =
                (bytes.get_mut(skipped(offset.0, start.0)..), patch.get(skipped(start.0, offset.0)..))
            {
                window.iter_mut().zip(patch).for_each(|(byte, &new)| *byte = new);
            }
        }
        let changed = (0..bytes.len()).filter(|&index| bytes[index] != original[index]).collect();
        HexWindow { offset, bytes, changed }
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
        let in_section = |section: &Section<'_>| {
            let within = offset.0.checked_sub(section.offset.0).filter(|&within| within < section.file_size())?;
            Some(Place { section: Some(section.index), offset: within })
        };
        let place = elf.address_of(offset).map(Place::loaded).or_else(|| elf.sections.iter().find_map(in_section));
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

fn segment_row(elf: &Elf<'_>, index: usize, segment: &Segment) -> SegmentRow {
    SegmentRow {
        index,
        kind: constant(abi::machine_names(elf.header.machine).pt.name(segment.kind), "PT_", segment.kind.0.into()),
        flags: PERMISSIONS
            .iter()
            .map(|&(letter, flag)| if segment.flags.0 & flag.0 != 0 { letter } else { '-' })
            .collect(),
        offset: segment.offset.into(),
        file_size: segment.file_size.min(LARGEST_SIZE),
        address: segment.address.into(),
        memory_size: segment.memory_size.min(LARGEST_SIZE),
        align: segment.align.min(LARGEST_SIZE),
    }
}

fn section_row(elf: &Elf<'_>, section: &Section<'_>) -> SectionRow {
    let kind = match section.kind {
        llvm::SHT_LLVM_ADDRSIG => Some("LLVM_ADDRSIG"),
        llvm::SHT_LLVM_CALL_GRAPH_PROFILE => Some("LLVM_CALL_GRAPH_PROFILE"),
        llvm::SHT_LLVM_OLD_CALL_GRAPH_PROFILE => Some("LLVM_CALL_GRAPH_PROFILE_V0"),
        kind => abi::machine_names(elf.header.machine).sht.name(kind),
    };
    let address = (section.is_allocated() && !elf.is_object()).then_some(section.address);
    SectionRow {
        index: section.index,
        name: text(section.name),
        kind: constant(kind, "SHT_", section.kind.0.into()),
        flags: SECTION_FLAGS.iter().filter(|&&(_, flag)| section.has_flag(flag)).map(|&(letter, _)| letter).collect(),
        offset: section.offset.into(),
        file_size: section.file_size().min(LARGEST_SIZE),
        address: address.map(Hex::from),
        memory_size: section.memory_size().min(LARGEST_SIZE),
        align: section.align.min(LARGEST_SIZE),
        link: section.link,
        info: section.info,
        segment: address.and_then(|address| elf.load_index(address)),
    }
}
