//! `.eh_frame_hdr`: a table of (function address, FDE address) pairs that unwinders search by bisection.
//!
//! Both are signed offsets from the header. A table sorted as unsigned numbers puts code that lies below the header
//! last, where the search never finds it: exceptions then abort, and perf's stacks stop at the leaf.

use std::collections::HashMap;

use gimli::{
    BaseAddresses, CieOrFde, CommonInformationEntry, EhFrame, EhFrameHdr, EhFrameOffset, EndianSlice, RunTimeEndian,
    UnwindSection,
};
use object::elf as abi;

use super::Report;
use crate::{Address, Elf, Segment};

const WRONG: &str = "eh-frame-hdr-wrong";

type Bytes<'a> = EndianSlice<'a, RunTimeEndian>;

/// Reads each CIE once, however many FDEs share it.
#[derive(Default)]
struct Cies<'a>(HashMap<(Address, usize), gimli::Result<CommonInformationEntry<Bytes<'a>>>>);

impl<'a> Cies<'a> {
    /// `start` is the address of `frames`.
    fn get(
        &mut self,
        start: Address,
        frames: &EhFrame<Bytes<'a>>,
        bases: &BaseAddresses,
        offset: EhFrameOffset,
    ) -> gimli::Result<CommonInformationEntry<Bytes<'a>>> {
        self.0.entry((start, offset.0)).or_insert_with(|| frames.cie_from_offset(bases, offset)).clone()
    }
}

pub(super) fn check(elf: &Elf<'_>, report: &mut Report) {
    let frames = elf.section_named(".eh_frame");
    let Some(header) = elf.segment(abi::PT_GNU_EH_FRAME).filter(|segment| segment.file_size > 0) else {
        // A static program registers its frames at start-up.
        if !elf.dynamic.is_empty() && frames.is_some_and(|frames| frames.size > 4) {
            report.warning("eh-frame-hdr-missing", None, || {
                "there is no PT_GNU_EH_FRAME, so unwinders will not find .eh_frame".into()
            });
        }
        return;
    };
    note_skew(elf, header, report);
    if let Err(error) = check_table(elf, header, report) {
        report.error(WRONG, Some(header.address), || format!(".eh_frame_hdr cannot be read: {error}"));
    }
}

/// perf once found the header by adding its file offset to the code's mapping.
fn note_skew(elf: &Elf<'_>, header: &Segment, report: &mut Report) {
    let Some(home) = elf.load_at(header.address) else { return };
    for code in elf.loads().filter(|segment| segment.is_executable() && segment.distance() != home.distance()) {
        report.note("eh-frame-hdr-skew", Some(code.address), || {
            let (code_distance, home_distance) = (code.distance().cast_signed(), home.distance().cast_signed());
            format!(
                "the code at {} and .eh_frame_hdr lie in segments whose address-to-offset distances differ by {:#x}, which misled older versions of perf",
                code.address,
                code_distance.abs_diff(home_distance)
            )
        });
    }
}

fn endian(elf: &Elf<'_>) -> RunTimeEndian {
    if elf.format.big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little }
}

fn frames_in<'a>(elf: &Elf<'_>, bytes: &'a [u8], address: Address) -> (EhFrame<Bytes<'a>>, BaseAddresses) {
    let mut frames = EhFrame::new(bytes, endian(elf));
    frames.set_address_size(elf.format.word_size() as u8);
    (frames, BaseAddresses::default().set_eh_frame(address.0))
}

fn check_table(elf: &Elf<'_>, header: &Segment, report: &mut Report) -> gimli::Result<()> {
    let at = Some(header.address);
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.address.0);
    let parsed = EhFrameHdr::new(elf.segment_bytes(header), endian(elf)).parse(&bases, elf.format.word_size() as u8)?;
    let frames = Address(parsed.eh_frame_ptr().direct()?);
    let section = elf.section_named(".eh_frame");
    if elf.load_at(frames).is_none() && section.is_none_or(|section| section.size > 0) {
        report.error(WRONG, at, || format!(".eh_frame_hdr says that .eh_frame is at {frames}, outside every segment"));
    } else if let Some(section) = section.filter(|section| section.address != frames) {
        report.error(WRONG, at, || {
            format!(".eh_frame_hdr says that .eh_frame is at {frames}, but it is at {}", section.address)
        });
    }
    let Some(table) = parsed.table() else { return Ok(()) };

    let mut starts: Vec<Address> = Vec::new();
    let (mut rows, mut cies) = (table.iter(&bases), Cies::default());
    while let Some((start, fde)) = rows.next()? {
        let (row, start, fde) = (starts.len(), Address(start.direct()?), Address(fde.direct()?));
        if let Some(previous) = starts.last().filter(|&&previous| start < previous) {
            report.error("eh-frame-hdr-unsorted", at, || {
                format!("row {row} of .eh_frame_hdr is for {start}, but follows the row for {previous}, so unwinders miss functions")
            });
        }
        match fde_start(elf, fde, &mut cies) {
            Ok(actual) if actual == start => {}
            Ok(actual) => report
                .error(WRONG, at, || format!("row {row} of .eh_frame_hdr is for {start}, but its FDE is for {actual}")),
            Err(gimli::Error::UnknownAugmentation) => {}
            Err(_) => {
                report.error(WRONG, at, || format!("row {row} of .eh_frame_hdr points to {fde}, where there is no FDE"))
            }
        }
        starts.push(start);
    }
    starts.sort_unstable();
    check_complete(elf, &starts, report);
    Ok(())
}

/// A row may point outside `.eh_frame`, as llvm-bolt's do, so the FDE is read from its whole segment.
fn fde_start<'a>(elf: &Elf<'a>, fde: Address, cies: &mut Cies<'a>) -> gimli::Result<Address> {
    let segment = elf.load_at(fde).ok_or(gimli::Error::NoUnwindInfoForAddress)?;
    let offset = usize::try_from(fde.0 - segment.address.0).map_err(|_| gimli::Error::UnsupportedOffset)?;
    let (frames, bases) = frames_in(elf, elf.segment_bytes(segment), segment.address);
    let cie = |frames: &_, bases: &_, offset| cies.get(segment.address, frames, bases, offset);
    Ok(Address(frames.fde_from_offset(&bases, EhFrameOffset(offset), cie)?.initial_address()))
}

fn check_complete(elf: &Elf<'_>, starts: &[Address], report: &mut Report) {
    let Some(section) = elf.section_named(".eh_frame") else { return };
    let (frames, bases) = frames_in(elf, elf.section_bytes(section), section.address);
    let (mut entries, mut cies) = (frames.entries(&bases), Cies::default());
    while let Ok(Some(entry)) = entries.next() {
        let CieOrFde::Fde(partial) = entry else { continue };
        let cie = |frames: &_, bases: &_, offset| cies.get(section.address, frames, bases, offset);
        let Ok(fde) = partial.parse(cie) else { continue };
        let start = Address(fde.initial_address());
        // Linkers leave the FDEs of discarded code pointing at nothing.
        let is_live = || fde.len() > 0 && elf.section_at(start).is_some_and(|code| code.is_executable());
        if starts.binary_search(&start).is_err() && is_live() {
            report.error(WRONG, Some(start), || format!(".eh_frame_hdr has no row for the function at {start}"));
        }
    }
}
