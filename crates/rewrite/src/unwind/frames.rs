//! The FDEs of a unit's copy.

use bolt_web_analysis::unwind::Lsda;
use bolt_web_analysis::{Image, Unit};
use bolt_web_isa::{Abi, Assembled, Label, Place, Span};

use super::lsda::NewCallSite;
use super::program::{ProgramWriter, Rows};
use crate::copy::Arrangement;

/// The FDE of one part, before that has an address.
pub struct NewFrame {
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
    // Any number of parts may share an FDE, so they are taken by FDE, and each is read once.
    let parts = arrangement.parts.iter().zip(&code.parts).enumerate().filter(|(_, (_, (_, size, _)))| *size != 0);
    let mut parts: Vec<(u32, usize)> =
        parts.filter_map(|(index, (part, _))| Some((unit.functions[part.function].fde?, index))).collect();
    parts.sort_unstable();
    let mut frames = Vec::with_capacity(parts.len());
    for sharers in parts.chunk_by(|one, other| one.0 == other.0) {
        let fde = &image.frames.fdes[sharers[0].0 as usize];
        let cie = image.frames.cie(fde);
        let Some((rows, initial)) = Rows::of(cie, fde).zip(cie.initial_row()) else { continue };
        let lsda = Lsda::read(image.elf, fde, image.fixed_address);
        for &(fde, part) in sharers {
            let (start, size, ref spans) = code.parts[part];
            let spans = || sized(&code.spans[spans.clone()], start.offset, size);
            let mut program = ProgramWriter::new(cie, &initial, abi);
            spans().for_each(|(offset, size, span)| program.span(offset.into(), size.into(), span.origin, &rows));
            let call_sites = lsda.as_ref().map(|lsda| call_sites(lsda, spans(), pad)).unwrap_or_default();
            frames.push((part, NewFrame { start, size, fde, instructions: program.bytes.into(), call_sites }));
        }
    }
    frames.sort_by_key(|&(part, _)| part);
    frames.into_iter().map(|(_, frame)| frame).collect()
}

/// `pad` says where an old landing pad is in the copy.
fn call_sites(
    lsda: &Lsda<'_>,
    spans: impl Iterator<Item = (u32, u32, Span)>,
    pad: impl Fn(u64) -> Option<Place>,
) -> Vec<NewCallSite> {
    let mut sites = Vec::new();
    for (offset, size, Span { origin, .. }) in spans {
        let end = origin.address + if origin.copied { size.into() } else { 1 };
        for site in lsda.sites_in(origin.address, end) {
            let inside = |address: u64| offset + (address.clamp(origin.address, end) - origin.address) as u32;
            let range = if origin.copied { inside(site.start)..inside(site.end) } else { offset..offset + size };
            NewCallSite { range, landing_pad: site.landing_pad.and_then(&pad), action: site.action }
                .append_to(&mut sites);
        }
    }
    sites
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
