//! The two forms of a recording.
//!
//! A file has a header, the events' attributes, the records, and then "features" such as build ids. perf fills in the size
//! of the records when it ends, so after a kill that is zero and there are no features. The form for pipes has a header of
//! 16 bytes, and all else as records.

use std::rc::Rc;

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::replay::Replay;
use super::source::Exchange;
use super::zstd::Inflater;
use super::{Fields, PerfData, Record, is_perf_data};
use crate::Error;

const PIPE_HEADER_SIZE: u64 = 16;
const FILE_HEADER_SIZE: u64 = 104;
const PIECE_SIZE: u64 = 1 << 20;
/// For the parts that are read whole.
const LARGEST_SECTION: u64 = 64 << 20;

/// The kinds of record that perf adds to the kernel's.
const ATTRIBUTES: u32 = 64;
const TRACING_DATA: u32 = 66;
const BUILD_ID: u32 = 67;
pub(super) const FINISHED_ROUND: u32 = 68;
const HARDWARE_TRACE: u32 = 71;
const FEATURE: u32 = 80;
const COMPRESSED: u32 = 81;
const COMPRESSED2: u32 = 83;

const FEATURE_BUILD_IDS: u64 = 2;
const FEATURE_EVENT_NAMES: u64 = 12;
const FEATURE_FOLDER: u64 = 24;

const BAD_HEADER: Error = Error::DamagedRecording("its header is incomplete or holds impossible values");
const SHORT_RECORD: Error = Error::DamagedRecording("a record is too short for its kind");

#[derive(Default)]
struct Reader {
    source: Rc<Exchange>,
    /// All that comes before the records.
    head: Vec<u8>,
    replay: Replay,
    inflater: Inflater,
    digest: u128,
    is_cut_short: bool,
    has_hardware_trace: bool,
    is_in_folder: bool,
}

pub(super) async fn read(source: Rc<Exchange>) -> Result<PerfData, Error> {
    let mut reader = Reader { source, ..Reader::default() };
    reader.extend_head(PIPE_HEADER_SIZE).await?;
    match Fields(&reader.head[8..]).word().filter(|_| is_perf_data(&reader.head)) {
        Some(PIPE_HEADER_SIZE) => reader.records(PIPE_HEADER_SIZE, None).await?,
        Some(FILE_HEADER_SIZE..) => reader.file().await?,
        _ => return Err(BAD_HEADER),
    }
    let data = PerfData { digest: reader.digest, is_cut_short: reader.is_cut_short, ..reader.replay.finish()? };
    let advice = match () {
        () if !data.events.is_empty() => return Ok(data),
        () if reader.has_hardware_trace => "it is a hardware trace, of which `perf inject --itrace` makes samples",
        () if reader.is_in_folder => "`perf record --threads` keeps them in other files, so record without that",
        () if data.is_cut_short => "perf was stopped before it wrote any",
        () => "record for longer, with `perf record -e cpu-clock`",
    };
    Err(Error::NoSamples(advice))
}

impl Reader {
    async fn extend_head(&mut self, size: u64) -> Result<(), Error> {
        let start = self.head.len() as u64;
        let missing = size.checked_sub(start).filter(|_| size <= LARGEST_SECTION).ok_or(BAD_HEADER)?;
        self.head.extend(self.source.fetch(start, missing as usize).await);
        if self.head.len() as u64 == size { Ok(()) } else { Err(BAD_HEADER) }
    }

    /// `None` if the recording ends before it does.
    async fn section(&mut self, offset: u64, size: u64) -> Result<Option<Vec<u8>>, Error> {
        let end = offset.checked_add(size).filter(|_| size <= LARGEST_SECTION).ok_or(BAD_HEADER)?;
        if end <= self.head.len() as u64 {
            return Ok(Some(self.head[offset as usize..end as usize].to_vec()));
        }
        let bytes = self.source.fetch(offset, size as usize).await;
        Ok(Some(bytes).filter(|bytes| bytes.len() as u64 == size))
    }

    async fn file(&mut self) -> Result<(), Error> {
        self.extend_head(FILE_HEADER_SIZE).await?;
        let [_, _, entry_size, entries, entries_size, start, size, _, _, features] = words(&self.head);
        self.extend_head(start).await?;
        let entries = self.section(entries, entries_size).await?.ok_or(BAD_HEADER)?;
        // An entry is an event's attributes, then where its ids are.
        let attributes_size = entry_size.checked_sub(16).filter(|_| entry_size <= entries_size).ok_or(BAD_HEADER)?;
        let mut allowance = LARGEST_SECTION;
        for entry in entries.chunks_exact(entry_size as usize) {
            let (attributes, ids) = entry.split_at(attributes_size as usize);
            let [ids, ids_size] = words(ids);
            allowance = allowance.checked_sub(ids_size).ok_or(BAD_HEADER)?;
            let ids = self.section(ids, ids_size).await?.ok_or(BAD_HEADER)?;
            self.replay.events.add(attributes, &ids)?;
        }
        let end = start.checked_add(size).ok_or(BAD_HEADER)?;
        self.records(start, Some(end).filter(|_| size != 0)).await?;
        self.is_cut_short |= size == 0;
        self.is_in_folder = features >> FEATURE_FOLDER & 1 == 1;
        if !self.is_cut_short {
            self.is_cut_short = self.features(end, features).await?.is_none();
        }
        Ok(())
    }

    /// A table at `offset` has the place of each feature whose bit is set.
    async fn features(&mut self, offset: u64, bits: u64) -> Result<Option<()>, Error> {
        let Some(table) = self.section(offset, 16 * u64::from(bits.count_ones())).await? else { return Ok(None) };
        let present = (0..u64::BITS.into()).filter(|feature: &u64| bits >> feature & 1 == 1);
        for (feature, place) in present.zip(table.chunks(16)) {
            if matches!(feature, FEATURE_BUILD_IDS | FEATURE_EVENT_NAMES) {
                let [offset, size] = words(place);
                let Some(contents) = self.section(offset, size).await? else { return Ok(None) };
                self.feature(feature, &contents)?;
            }
        }
        Ok(Some(()))
    }

    fn feature(&mut self, feature: u64, mut contents: &[u8]) -> Result<(), Error> {
        match feature {
            FEATURE_BUILD_IDS => {
                while let Some(record) = Record::split_off(&mut contents)? {
                    self.replay.processes.note_build_id(record).ok_or(SHORT_RECORD)?;
                }
            }
            FEATURE_EVENT_NAMES => self.replay.events.name_all(contents).ok_or(SHORT_RECORD)?,
            _ => {}
        }
        Ok(())
    }

    /// With no `end`, they go on to the end of the recording.
    async fn records(&mut self, mut offset: u64, end: Option<u64>) -> Result<(), Error> {
        let mut buffer = Vec::new();
        loop {
            let (wanted, kept) = (end.unwrap_or(u64::MAX).saturating_sub(offset).min(PIECE_SIZE), buffer.len());
            buffer.extend(self.source.fetch(offset, wanted as usize).await);
            if buffer.len() == kept {
                self.is_cut_short = wanted != 0 && end.is_some() || kept != 0;
                return self.inflater.finish(&mut |record| self.replay.add(record));
            }
            offset += (buffer.len() - kept) as u64;
            let mut rest = &buffer[..];
            while let Some(record) = Record::split_off(&mut rest)? {
                let trailer = self.record(record)?;
                let here = trailer.min(rest.len() as u64);
                (rest, offset) = (&rest[here as usize..], offset.saturating_add(trailer - here));
            }
            let used = buffer.len() - rest.len();
            self.digest = xxh3_128_with_seed(&buffer[..used], self.digest as u64);
            buffer.drain(..used);
        }
    }

    /// Gives the size of what follows the record and is none itself.
    fn record(&mut self, record: Record<'_>) -> Result<u64, Error> {
        let mut fields = Fields(record.body);
        let replay = &mut self.replay;
        match record.kind {
            ATTRIBUTES => {
                let size = fields.half().and(fields.half()).ok_or(SHORT_RECORD)?;
                let (attributes, ids) = record.body.split_at_checked(size as usize).ok_or(SHORT_RECORD)?;
                replay.events.add(attributes, ids)?;
            }
            TRACING_DATA => return fields.half().map(u64::from).ok_or(SHORT_RECORD),
            HARDWARE_TRACE => {
                self.has_hardware_trace = true;
                return fields.word().ok_or(SHORT_RECORD);
            }
            BUILD_ID => replay.processes.note_build_id(record).ok_or(SHORT_RECORD)?,
            FEATURE => self.feature(fields.word().ok_or(SHORT_RECORD)?, fields.0)?,
            COMPRESSED => self.inflater.add(record.body, &mut |record| replay.add(record))?,
            COMPRESSED2 => {
                let unpadded = fields.word().and_then(|size| fields.bytes(size)).ok_or(SHORT_RECORD)?;
                self.inflater.add(unpadded, &mut |record| replay.add(record))?;
            }
            FINISHED_ROUND if self.inflater.defer_round() => {}
            _ => replay.add(record)?,
        }
        Ok(0)
    }
}

fn words<const N: usize>(bytes: &[u8]) -> [u64; N] {
    let mut fields = Fields(bytes);
    std::array::from_fn(|_| fields.word().unwrap_or(0))
}
