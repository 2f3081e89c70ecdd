//! Segments, sections, and the bytes themselves.

use bolt_web_elf::abi::{self, ProgramFlags};
use bolt_web_elf::{Elf, Section, Segment};
use serde::Serialize;

use super::{Workbench, constant, text};
use crate::Hex;

const LARGEST_HEX_WINDOW: usize = 1 << 20;

/// The largest count that a JavaScript number holds exactly. Only a damaged file states a larger size.
const LARGEST_SIZE: u64 = (1 << 53) - 1;

pub(super) const PERMISSIONS: [(char, ProgramFlags); 3] = [('r', abi::PF_R), ('w', abi::PF_W), ('x', abi::PF_X)];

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
}

fn segment_row(elf: &Elf<'_>, index: usize, segment: &Segment) -> SegmentRow {
    SegmentRow {
        index,
        kind: constant(elf.segment_type_name(segment.kind), "PT_", segment.kind.0.into()),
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
    let address = (section.is_allocated() && !elf.is_object()).then_some(section.address);
    SectionRow {
        index: section.index,
        name: text(section.name),
        kind: constant(elf.section_type_name(section.kind), "SHT_", section.kind.0.into()),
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
