//! Unpacks the records of `perf record -z`.
//!
//! The bodies of all compressed records together are one zstd frame, which perf never ends. Its blocks straddle those
//! records, and the records within straddle its blocks.
//!
//! The decoder hands out nothing of the last "window" of its output until the frame ends. The marks between rounds are not
//! compressed, so each has to wait here for the records that were written before it.

use std::collections::VecDeque;

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::Record;
use super::container::FINISHED_ROUND;
use crate::Error;

const BAD_STREAM: Error = Error::DamagedRecording("its compressed records cannot be unpacked");
/// The magic number, flags and the window's size. A stream of unknown length has no more.
const FRAME_HEADER_SIZE: usize = 6;
const EMPTY_LAST_BLOCK: [u8; 3] = [1, 0, 0];

type Sink<'a> = &'a mut dyn FnMut(Record<'_>) -> Result<(), Error>;

#[derive(Default)]
pub(super) struct Inflater {
    decoder: FrameDecoder,
    /// Less than a block, and less than a record.
    packed: Vec<u8>,
    unpacked: Vec<u8>,
    /// Zero before the first frame.
    window: u64,
    /// How many bytes of records have been handed on.
    position: u64,
    /// The positions at which rounds end.
    rounds: VecDeque<u64>,
}

impl Inflater {
    pub fn add(&mut self, bytes: &[u8], sink: Sink<'_>) -> Result<(), Error> {
        let mut packed = std::mem::take(&mut self.packed);
        packed.extend_from_slice(bytes);
        let mut rest = &packed[..];
        loop {
            if self.decoder.is_finished() {
                let Some(header) = rest.split_off(..FRAME_HEADER_SIZE) else { break };
                self.decoder.reset(header).map_err(|_| BAD_STREAM)?;
                self.window = (8 + u64::from(header[5] & 7)) << (7 + (header[5] >> 3));
            }
            let Some(block) = block_size(rest).and_then(|size| rest.split_off(..size)) else { break };
            self.decode(block, sink)?;
        }
        self.packed = rest.to_vec();
        Ok(())
    }

    /// Takes the end of a round, unless nothing is compressed.
    pub fn defer_round(&mut self) -> bool {
        // Until the window is full, its contents cannot be measured. Two rounds may always be taken for one.
        let end = self.position + self.unpacked.len() as u64 + self.window;
        if self.position != 0 && self.rounds.back() != Some(&end) {
            self.rounds.push_back(end);
        }
        self.window != 0
    }

    pub fn finish(&mut self, sink: Sink<'_>) -> Result<(), Error> {
        if self.decoder.is_finished() { Ok(()) } else { self.decode(&EMPTY_LAST_BLOCK, sink) }
    }

    fn decode(&mut self, block: &[u8], sink: Sink<'_>) -> Result<(), Error> {
        self.decoder.decode_blocks(block, BlockDecodingStrategy::UptoBlocks(1)).map_err(|_| BAD_STREAM)?;
        self.unpacked.extend(self.decoder.collect().unwrap_or_default());
        let mut rest = &self.unpacked[..];
        while let Some(record) = Record::split_off(&mut rest)? {
            self.position += (Record::HEADER_SIZE + record.body.len()) as u64;
            while self.rounds.pop_front_if(|end| *end < self.position).is_some() {
                sink(Record { kind: FINISHED_ROUND, misc: 0, body: &[] })?;
            }
            sink(record)?;
        }
        self.unpacked.drain(..self.unpacked.len() - rest.len());
        Ok(())
    }
}

/// With its header (RFC 8878, 3.1.1.2).
fn block_size(bytes: &[u8]) -> Option<usize> {
    const REPEATED_BYTE: u32 = 1;
    let &[low, middle, high] = bytes.first_chunk()?;
    let header = u32::from_le_bytes([low, middle, high, 0]);
    Some(3 + if header >> 1 & 3 == REPEATED_BYTE { 1 } else { header as usize >> 3 })
}
