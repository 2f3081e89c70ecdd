//! Program headers, as the kernel and the dynamic loader read them.

use object::elf as abi;

use super::Report;
use crate::{Address, Elf, FileKind, SMALLEST_PAGE, Segment, StepKind};

pub(super) fn check(elf: &Elf<'_>, report: &mut Report) {
    if elf.loads().next().is_none() {
        return report
            .error("no-load-segment", None, || "the file has no PT_LOAD segment, so it cannot be loaded".into());
    }
    let mut previous: Option<(usize, &Segment)> = None;
    for (index, segment) in elf.segments.iter().enumerate().filter(|(_, segment)| segment.memory_size > 0) {
        match segment.kind {
            abi::PT_LOAD => {
                check_load(index, segment, report);
                if let Some(previous) = previous.replace((index, segment)) {
                    check_neighbours(previous, (index, segment), report);
                }
            }
            abi::PT_PHDR | abi::PT_DYNAMIC | abi::PT_GNU_EH_FRAME | abi::PT_TLS => {
                check_mapped(elf, index, segment, report)
            }
            _ => {}
        }
    }
    check_program_headers(elf, report);
    check_sections(elf, report);
    if elf.kind() != FileKind::Library && !elf.can_call(elf.header.entry) {
        let entry = elf.header.entry;
        report.error("entry-not-code", Some(entry), || {
            format!("the entry point, {entry}, is not in an executable segment")
        });
    }
    check_relro(elf, report);
    if elf.segment(abi::PT_GNU_STACK).is_some_and(Segment::is_executable) {
        report.warning("executable-stack", None, || "PT_GNU_STACK asks for an executable stack".into());
    }
}

fn check_load(index: usize, segment: &Segment, report: &mut Report) {
    let Segment { address, offset, align, .. } = *segment;
    if segment.file_size > segment.memory_size {
        report.error("segment-size", Some(address), || format!("segment {index} is larger in the file than in memory"));
    }
    let unit = align.max(SMALLEST_PAGE);
    if align > 1 && !align.is_power_of_two() {
        report.error("segment-misaligned", Some(address), || {
            format!("segment {index}'s alignment, {align:#x}, is not a power of two")
        });
    } else if address.0 % unit != offset.0 % unit {
        report.error("segment-misaligned", Some(address), || {
            format!("segment {index}'s address {address} and offset {offset} differ modulo {unit:#x}, so it cannot be mapped")
        });
    }
    if segment.is_writable() && segment.is_executable() {
        report.warning("writable-code", Some(address), || format!("segment {index} is both writable and executable"));
    }
}

fn check_neighbours((first_index, first): (usize, &Segment), (index, second): (usize, &Segment), report: &mut Report) {
    let at = Some(second.address);
    if second.address < first.address {
        report.error("segments-unsorted", at, || {
            format!("segment {index} has a lower address than segment {first_index} before it")
        });
    } else if second.address < first.end() {
        let size = first.end().min(second.end()).0 - second.address.0;
        report.error("segments-overlap", at, || format!("segments {first_index} and {index} overlap by {size} bytes"));
    } else if second.address.0 - second.address.0 % SMALLEST_PAGE < first.end().0
        && (first.distance() != second.distance() || first.flags.0 & !second.flags.0 != 0)
    {
        report.error("segments-overlap", at, || {
            format!(
                "segments {first_index} and {index} share a page, so mapping the second replaces the end of the first"
            )
        });
    }
}

/// The loader finds these by address, and tools by offset.
fn check_mapped(elf: &Elf<'_>, index: usize, segment: &Segment, report: &mut Report) {
    let is_whole = elf.bytes_in(segment.address, segment.file_size).is_some();
    if segment.file_size > 0 && !(is_whole && elf.offset_of(segment.address) == Some(segment.offset)) {
        report.error("segment-unmapped", Some(segment.address), || {
            format!(
                "no PT_LOAD maps segment {index} ({:?}) from offset {} to {}",
                segment.kind, segment.offset, segment.address
            )
        });
    }
}

/// Whoever can write to these tables chooses what the loader calls.
fn check_relro(elf: &Elf<'_>, report: &mut Report) {
    let Some(protected) = elf.relro() else { return };
    let dynamic = elf.segment(abi::PT_DYNAMIC).map(|table| ("the dynamic table", (table.address, table.memory_size)));
    let arrays = [StepKind::PreinitArray, StepKind::InitArray, StepKind::FiniArray];
    let arrays = arrays.into_iter().filter_map(|kind| Some((kind.name(), elf.step_array(kind)?)));
    for (name, (address, size)) in dynamic.into_iter().chain(arrays) {
        let is_protected = protected.contains(&address) && size <= protected.end.0 - address.0;
        if size > 0 && !is_protected && elf.load_at(address).is_some_and(Segment::is_writable) {
            report.warning("outside-relro", Some(address), || format!("{name} lies outside RELRO, and stays writable"));
        }
    }
}

fn check_program_headers(elf: &Elf<'_>, report: &mut Report) {
    let offset = elf.header.segments_offset;
    if let Some(segment) = elf.segment(abi::PT_PHDR).filter(|segment| segment.offset != offset) {
        report.error("program-headers", Some(segment.address), || {
            format!("PT_PHDR gives offset {} for the program headers, but they are at {offset}", segment.offset)
        });
    }
    let assumed = elf.loads().next().map(|first| Address(first.distance().wrapping_add(offset.0)));
    if elf.kind() != FileKind::Library && elf.address_of(offset) != assumed {
        report.warning("program-headers", assumed, || {
            "the program headers are not where kernels before 5.18 and qemu tell the program that they are".into()
        });
    }
}

/// `strip` rebuilds the segments from the sections.
fn check_sections(elf: &Elf<'_>, report: &mut Report) {
    let loaded = elf.sections.iter().filter(|section| section.is_allocated() && section.file_size() > 0);
    for section in loaded.filter(|section| elf.offset_of(section.address) != Some(section.offset)) {
        report.warning("section-unmapped", Some(section.address), || {
            let name = section.name.escape_ascii();
            format!(
                "no PT_LOAD maps section {name} from offset {} to {}, which misleads strip and debuggers",
                section.offset, section.address
            )
        });
    }
}
