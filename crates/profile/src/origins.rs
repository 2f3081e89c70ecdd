//! The map that leads from an optimised file's code back to its original's, so that samples of the one serve the other.
//!
//! The map is a list of *runs* of new code. A run starts with bytes that keep their distance to the original's, and may
//! end in a *tail* that all stands for the one original instruction which comes next, such as a branch in a longer form.
//! Code that is in no run is the original's own, at its old address. `docs/internals/formats.md` has the bytes.

use std::io::{Read, Write};

use bolt_web_elf::Elf;
use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;

use crate::file::packing::{Packer, Unpacker};
use crate::{Error, Identity};

const MAGIC: &[u8] = b"BWORIG";
const VERSION: u16 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origins {
    pub original: Identity,
    /// In order, and apart.
    runs: Vec<Run>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Run {
    pub new: u64,
    pub old: u64,
    pub copied: u32,
    pub tail: u32,
}

impl Run {
    fn end(&self) -> u64 {
        self.new.saturating_add(u64::from(self.copied) + u64::from(self.tail))
    }

    fn tail_origin(&self) -> u64 {
        self.old.wrapping_add(self.copied.into())
    }

    fn origin(&self, address: u64) -> u64 {
        self.old.wrapping_add(address.saturating_sub(self.new).min(self.copied.into()))
    }
}

impl Origins {
    pub const SECTION: &str = ".bolt.origins";

    /// `runs` may be in any order.
    pub fn new(original: Identity, mut runs: Vec<Run>) -> Self {
        runs.sort_by_key(|run| run.new);
        runs.dedup_by(|next, run| {
            let continues =
                run.end() == next.new && run.tail_origin() == next.old && (run.tail == 0 || next.copied == 0);
            if continues {
                (run.copied, run.tail) = (run.copied + next.copied, run.tail + next.tail);
            }
            continues || next.new < run.end()
        });
        Self { original, runs }
    }

    /// The contents of [`Self::SECTION`].
    pub fn to_bytes(&self) -> Vec<u8> {
        let (mut columns, mut last) = ([const { Packer(Vec::new()) }; 4], Run::default());
        for &run in &self.runs {
            let step = run.old.wrapping_sub(last.tail_origin()).cast_signed();
            let numbers = [run.new - last.end(), (step << 1 ^ step >> 63) as u64, run.copied.into(), run.tail.into()];
            columns.iter_mut().zip(numbers).for_each(|(column, number)| column.number(number));
            last = run;
        }
        let header = [MAGIC, &VERSION.to_le_bytes(), &self.original, &(self.runs.len() as u64).to_le_bytes()].concat();
        let mut encoder = ZlibEncoder::new(header, Compression::new(2));
        let written = columns.iter().try_for_each(|column| encoder.write_all(&column.0));
        written.and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
    }

    /// The original of a file that has a map. It is quick to find.
    pub fn original_of(optimized: &Elf<'_>) -> Result<Option<Identity>, Error> {
        Ok(Self::header(optimized)?.map(|(original, _)| original))
    }

    /// `None` if the file has none.
    pub fn of(optimized: &Elf<'_>) -> Result<Option<Self>, Error> {
        let Some((original, body)) = Self::header(optimized)? else { return Ok(None) };
        let runs = read_runs(body, optimized.data.len()).ok_or(Error::DamagedOrigins)?;
        Ok(Some(Self { original, runs }))
    }

    fn header<'a>(optimized: &Elf<'a>) -> Result<Option<(Identity, &'a [u8])>, Error> {
        let section = optimized.section_named(Self::SECTION);
        let Some(bytes) = section.map(|section| optimized.section_bytes(section)) else { return Ok(None) };
        let (version, rest) =
            bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or(Error::DamagedOrigins)?;
        match (u16::from_le_bytes(*version), rest.split_first_chunk()) {
            (VERSION, Some((original, body))) => Ok(Some((*original, body))),
            (VERSION, None) => Err(Error::DamagedOrigins),
            (other, _) => Err(Error::OriginsVersion(other)),
        }
    }

    /// The address in the original that the code at `address` stands for.
    pub fn origin(&self, address: u64) -> u64 {
        self.from(address).first().filter(|run| run.new <= address).map_or(address, |run| run.origin(address))
    }

    /// The first and last original addresses of each piece of what runs straight from `first` to `last`.
    pub fn pieces(&self, first: u64, last: u64) -> Vec<(u64, u64)> {
        let runs = self.from(first);
        if runs.first().is_none_or(|run| run.new > first) {
            return vec![(first, self.origin(last))];
        }
        let piece = |run: &Run| (run.origin(first), run.origin(last.min(run.end() - 1)));
        runs.iter().take_while(|run| run.new <= last).map(piece).collect()
    }

    /// The runs that end after `address`.
    fn from(&self, address: u64) -> &[Run] {
        &self.runs[self.runs.partition_point(|run| run.end() <= address)..]
    }
}

/// Each run takes a byte of code, so a file has no more than `most`.
fn read_runs(body: &[u8], most: usize) -> Option<Vec<Run>> {
    let (count, packed) = body.split_first_chunk()?;
    let count = usize::try_from(u64::from_le_bytes(*count)).ok().filter(|&count| count <= most)?;
    let mut bytes = Vec::new();
    ZlibDecoder::new(packed).take(30 * count as u64 + 1).read_to_end(&mut bytes).ok()?;
    let mut unpacker = Unpacker(&bytes);
    let mut column = || (0..count).map(|_| unpacker.number::<u64>()).collect::<Option<Vec<_>>>();
    let (gaps, steps, copied, tails) = (column()?, column()?, column()?, column()?);
    let mut last = Run::default();
    let runs = (0..count).map(|index| {
        last = Run {
            new: last.end().checked_add(gaps[index]).filter(|&new| new < 1 << 63)?,
            old: last.tail_origin().wrapping_add(steps[index] >> 1 ^ (steps[index] & 1).wrapping_neg()),
            copied: copied[index].try_into().ok()?,
            tail: tails[index].try_into().ok()?,
        };
        (last.end() > last.new).then_some(last)
    });
    runs.collect()
}
