//! Writes `.gcc_except_table`, `.eh_frame_hdr` and `.eh_frame`, one behind the other. libdw uses the search table only
//! if it comes to that section first.

use std::borrow::Cow;

use bolt_web_analysis::unwind::{Cie, Fde, Lsda, encoding};
use bolt_web_elf::extend::NewSection;
use bolt_web_isa::{Isa, NewAddress};
use rustc_hash::FxHashMap;

use super::patches::old_frames;
use super::{lsda, put_relative, put_sleb, put_uleb};
use crate::copy::UnitCopy;
use crate::extend::section;
use crate::{Error, Plan};

const RELATIVE: u8 = encoding::PC_RELATIVE | encoding::SIGNED_32;

/// An FDE that is ready to be written, of old code or new.
pub struct Description<'a> {
    pub cie: Cie<'a>,
    pub start: u64,
    pub end: u64,
    pub lsda: Option<u64>,
    pub instructions: Cow<'a, [u8]>,
}

impl<'a> Description<'a> {
    pub fn of(cies: &[Cie<'a>], fde: &Fde<'a>) -> Self {
        let Fde { start, end, lsda, instructions, .. } = *fde;
        Self { cie: cies[fde.cie as usize], start, end, lsda, instructions: Cow::Borrowed(instructions) }
    }
}

/// The tables of the old code, the copies and whatever `more` describes, from `address` on.
pub(crate) fn sections<'a, I: Isa>(
    plan: &Plan<'a>,
    copies: &'a [UnitCopy],
    address: NewAddress,
    more: Vec<Description<'a>>,
) -> Result<Vec<NewSection>, Error> {
    let (image, address, mut exception_tables) = (plan.image, address.aligned(8), Vec::new());
    let mut descriptions = old_frames::<I>(plan, &image.frames);
    descriptions.reserve_exact(more.len() + copies.iter().map(|copy| copy.frames.len()).sum::<usize>());
    for (copy, frame) in copies.iter().flat_map(|copy| copy.frames.iter().map(move |frame| (copy, frame))) {
        let (fde, start) = (&image.frames.fdes[frame.fde as usize], copy.address(frame.start));
        let mut lsda = None;
        if let Some(old) = Lsda::read(image.elf, fde, image.fixed_address) {
            exception_tables.resize(exception_tables.len().next_multiple_of(4), 0);
            lsda = Some(address.0 + exception_tables.len() as u64);
            lsda::write(&mut exception_tables, address, &old, start, &frame.call_sites, |pad| copy.address(pad))?;
        }
        let (end, instructions) = (start + frame.size.into(), Cow::Borrowed(&frame.instructions[..]));
        descriptions.push(Description { cie: *image.frames.cie(fde), start: start.0, end: end.0, lsda, instructions });
    }

    descriptions.extend(more);
    descriptions.sort_by_key(|description| description.start);
    let index_address = (address + exception_tables.len() as u64).aligned(8);
    let frames_address = (index_address + index_size(descriptions.len()) as u64).aligned(8);
    let mut frames = Vec::with_capacity(descriptions.iter().map(|it| it.instructions.len() + 28).sum());
    let mut cies: FxHashMap<Cie<'_>, usize> = FxHashMap::default();
    let mut table = Vec::with_capacity(descriptions.len());
    for description in &descriptions {
        let cie = match cies.get(&description.cie) {
            Some(&offset) => offset,
            None => *cies.entry(description.cie).or_insert(write_cie(&mut frames, frames_address, &description.cie)?),
        };
        table.push((description.start, frames_address.0 + frames.len() as u64));
        write_fde(&mut frames, frames_address, cie, description)?;
    }
    frames.extend([0; 4]);

    let index = write_index(index_address, frames_address, &table)?;
    let sections = [
        (".bolt.except_table", address, exception_tables),
        (".eh_frame_hdr", index_address, index),
        (".eh_frame", frames_address, frames),
    ];
    let sections = sections.into_iter().filter(|section| !section.2.is_empty());
    Ok(sections.map(|(name, address, bytes)| section(name, address, vec![bytes])).collect())
}

/// Writes a record's length, and pads it with no-ops. Returns its offset.
fn write_record(out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>) -> Result<(), Error>) -> Result<usize, Error> {
    let start = out.len();
    out.extend([0; 4]);
    body(out)?;
    out.resize(out.len().next_multiple_of(4), 0);
    let length = (out.len() - start - 4) as u32;
    out[start..][..4].copy_from_slice(&length.to_le_bytes());
    Ok(start)
}

fn write_cie(out: &mut Vec<u8>, base: NewAddress, cie: &Cie<'_>) -> Result<usize, Error> {
    write_record(out, |out| {
        let is_small = cie.return_register < 0x100;
        out.extend([0, 0, 0, 0, if is_small { 1 } else { 3 }, b'z']);
        out.extend(
            [cie.personality.map(|_| b'P'), cie.has_lsda.then_some(b'L'), Some(b'R')]
                .into_iter()
                .chain(cie.marks)
                .flatten(),
        );
        out.push(0);
        put_uleb(out, cie.code_alignment);
        put_sleb(out, cie.data_alignment);
        if is_small {
            out.push(cie.return_register as u8)
        } else {
            put_uleb(out, cie.return_register.into())
        }
        out.push(5 * u8::from(cie.personality.is_some()) + u8::from(cie.has_lsda) + 1);
        if let Some(personality) = cie.personality {
            out.push(RELATIVE | if personality.indirect { encoding::INDIRECT } else { 0 });
            put_relative(out, base, personality.address)?;
        }
        out.extend(cie.has_lsda.then_some(RELATIVE).into_iter().chain([RELATIVE]));
        out.extend(cie.instructions);
        Ok(())
    })
}

fn write_fde(out: &mut Vec<u8>, base: NewAddress, cie: usize, description: &Description<'_>) -> Result<usize, Error> {
    write_record(out, |out| {
        out.extend(((out.len() - cie) as u32).to_le_bytes());
        put_relative(out, base, description.start)?;
        out.extend(i32::try_from(description.end - description.start).map_err(|_| Error::OutOfReach)?.to_le_bytes());
        out.push(4 * u8::from(description.cie.has_lsda));
        match description.lsda {
            Some(lsda) => put_relative(out, base, lsda)?,
            None if description.cie.has_lsda => out.extend([0; 4]),
            None => {}
        }
        out.extend(&*description.instructions);
        Ok(())
    })
}

fn index_size(count: usize) -> usize {
    12 + 8 * count
}

/// `table` pairs each FDE's first instruction with its own address, in order.
fn write_index(address: NewAddress, frames: NewAddress, table: &[(u64, u64)]) -> Result<Vec<u8>, Error> {
    let mut out = Vec::with_capacity(index_size(table.len()));
    out.extend([1, RELATIVE, encoding::UNSIGNED_32, encoding::DATA_RELATIVE | encoding::SIGNED_32]);
    put_relative(&mut out, address, frames.0)?;
    out.extend((table.len() as u32).to_le_bytes());
    for target in table.iter().flat_map(|&(start, fde)| [start, fde]) {
        out.extend(i32::try_from(target.wrapping_sub(address.0) as i64).map_err(|_| Error::OutOfReach)?.to_le_bytes());
    }
    Ok(out)
}
