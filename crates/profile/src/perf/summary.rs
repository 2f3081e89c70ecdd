//! What was read from a recording, as bytes. The page keeps this in place of the file, and hands it to other workers.
//!
//! It is never saved. Every number is a word, and a list or text starts with its length.

use super::{Event, Fields, Image, ImageKind, PerfData, Spot, StackFrame};

/// It starts as a recording does, and so is taken for one everywhere.
pub(super) const MAGIC: &[u8; 16] = b"PERFILE2summary1";
const KINDS: [ImageKind; 4] = [ImageKind::File, ImageKind::System, ImageKind::Generated, ImageKind::Unknown];
/// With counts below this, no sum overflows.
const MOST: u64 = 1 << 36;

/// Whether `start` is that of a recording as perf wrote it.
pub fn needs_reading(start: &[u8]) -> bool {
    super::is_perf_data(start) && !start.starts_with(MAGIC)
}

struct Writer(Vec<u8>);

impl Writer {
    fn words(&mut self, words: &[u64]) {
        self.0.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    }

    fn length(&mut self, length: usize) {
        self.words(&[length as u64]);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.length(bytes.len());
        self.0.extend_from_slice(bytes);
    }
}

impl PerfData {
    pub fn summary(&self) -> Vec<u8> {
        let mut out = Writer(MAGIC.to_vec());
        out.words(&[self.lost, self.is_cut_short.into(), self.digest as u64, (self.digest >> 64) as u64]);
        out.length(self.images.len());
        for image in &self.images {
            out.words(&[image.kind as u64, image.is_identified.into()]);
            out.bytes(image.path.as_bytes());
            out.length(image.build_ids.len());
            image.build_ids.iter().for_each(|id| out.bytes(id));
            out.length(image.mapped.len());
            image.mapped.iter().for_each(|&(first, last)| out.words(&[first, last]));
        }
        out.length(self.events.len());
        for event in &self.events {
            out.bytes(event.name.as_bytes());
            out.length(event.frames.len());
            for &StackFrame { caller, spot, samples } in &event.frames {
                out.words(&[caller.map_or(0, |it| u64::from(it) + 1), spot.image.into(), spot.offset, samples]);
            }
            for list in [&event.branches, &event.stretches] {
                out.length(list.len());
                for &(from, to, count) in list {
                    out.words(&[from.image.into(), from.offset, to.image.into(), to.offset, count]);
                }
            }
        }
        out.0
    }
}

pub(super) fn parse(summary: &[u8]) -> Option<PerfData> {
    let mut fields = Fields(summary);
    let (lost, is_cut_short) = (fields.word()?, fields.word()? != 0);
    let digest = u128::from(fields.word()?) | u128::from(fields.word()?) << 64;
    let mut data = PerfData { lost, is_cut_short, digest, ..PerfData::default() };
    for _ in 0..fields.word()? {
        let (kind, is_identified) = (*KINDS.get(fields.word()? as usize)?, fields.word()? != 0);
        let path = super::text(bytes(&mut fields)?);
        let mut image = Image { kind, is_identified, path, build_ids: Vec::new(), mapped: Default::default() };
        for _ in 0..fields.word()? {
            image.build_ids.push(bytes(&mut fields)?.to_vec());
        }
        for _ in 0..fields.word()? {
            image.mapped.insert((fields.word()?, fields.word()?));
        }
        data.images.push(image);
    }
    let images = data.images.len() as u64;
    let spot = |fields: &mut Fields<'_>| Some(Spot { image: below(fields, images)? as u32, offset: fields.word()? });
    for _ in 0..fields.word()? {
        let mut event = Event { name: super::text(bytes(&mut fields)?), ..Event::default() };
        for number in 0..fields.word()? {
            let caller = (below(&mut fields, number + 1)? as u32).checked_sub(1);
            event.frames.push(StackFrame { caller, spot: spot(&mut fields)?, samples: below(&mut fields, MOST)? });
        }
        for list in [&mut event.branches, &mut event.stretches] {
            for _ in 0..fields.word()? {
                list.push((spot(&mut fields)?, spot(&mut fields)?, below(&mut fields, MOST)?));
            }
        }
        data.events.push(event);
    }
    Some(data)
}

fn bytes<'a>(fields: &mut Fields<'a>) -> Option<&'a [u8]> {
    fields.word().and_then(|size| fields.bytes(size))
}

fn below(fields: &mut Fields<'_>, limit: u64) -> Option<u64> {
    fields.word().filter(|&word| word < limit)
}
