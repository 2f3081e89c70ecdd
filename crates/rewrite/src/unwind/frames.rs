//! The FDEs of a unit's copy.

use bolt_web_analysis::unwind::Lsda;
use bolt_web_analysis::{Image, Unit};
use bolt_web_isa::{Abi, Assembled, Label, Place, Span};

use super::lsda::NewCallSite;
use super::program::{ProgramWriter, Rows};
use crate::copy::Arrangement;

/// The FDE of one part, before that has an address.
pub(crate) struct NewFrame {
    pub start: Place,
    pub size: u32,
    /// The index of the old FDE.
    pub fde: u32,
    pub instructions: Box<[u8]>,
    pub(super) call_sites: Vec<NewCallSite>,
}

/// `landing_pads` has the label for each of the unit's.
pub(crate) fn frames_of_copy(
    image: &Image<'_>,
    abi: &Abi,
    unit: &Unit,
    arrangement: &Arrangement,
    code: &Assembled,
    landing_pads: &[Label],
) -> Vec<NewFrame> {
    let pad = |address: u64| {
        let index = unit.landing_pads.binary_search(&unit.block_at(address)?).ok()?;
        Some(code.place(landing_pads[index]))
    };
    let frames = arrangement.parts.iter().zip(&code.parts).filter_map(|(part, (start, size, spans))| {
        let index = unit.functions[part.function].fde.filter(|_| *size != 0)?;
        let fde = &image.frames.fdes[index as usize];
        let cie = image.frames.cie(fde);
        let (rows, initial) = (Rows::of(cie, fde)?, cie.initial_row()?);
        let spans = || sized(&code.spans[spans.clone()], start.offset, *size);

        let mut program = ProgramWriter::new(cie, &initial, abi);
        spans().for_each(|(offset, size, span)| program.span(offset.into(), size.into(), span.origin, &rows));
        let mut call_sites: Vec<NewCallSite> = Vec::new();
        if let Some(lsda) = Lsda::read(image.elf, fde, image.fixed_address) {
            for (offset, size, Span { origin, .. }) in spans() {
                let end = origin.address + if origin.copied { size.into() } else { 1 };
                for site in lsda.sites_in(origin.address, end) {
                    let inside = |address: u64| offset + (address.clamp(origin.address, end) - origin.address) as u32;
                    let range =
                        if origin.copied { inside(site.start)..inside(site.end) } else { offset..offset + size };
                    NewCallSite { range, landing_pad: site.landing_pad.and_then(pad), action: site.action }
                        .append_to(&mut call_sites);
                }
            }
        }
        Some(NewFrame { start: *start, size: *size, fde: index, instructions: program.bytes.into(), call_sites })
    });
    frames.collect()
}

/// Each span that has bytes, with its offset from `start` and its size.
pub(crate) fn sized(spans: &[Span], start: u32, size: u32) -> impl Iterator<Item = (u32, u32, Span)> {
    let ends = spans.iter().skip(1).map(|next| next.offset).chain([start + size]);
    spans
        .iter()
        .zip(ends)
        .filter(|(span, end)| span.offset < *end)
        .map(move |(span, end)| (span.offset - start, end - span.offset, *span))
}
