//! The compression around a tar. Each encoder is portable code, so that every CPU gives the same bytes.

use std::collections::VecDeque;
use std::io::{self, Read, Write};

use lzma_rust2::{XzOptions, XzReader, XzWriter};
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use ruzstd::encoding::CompressionLevel;

use crate::{Error, Limit, Result};

/// The usual 6 takes several times as long as the rewriting.
const XZ_PRESET: u32 = 2;
const XZ_MEMORY_KB: u32 = 1 << 20;
const ZSTD_STEP: usize = 1 << 20;

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Xz,
    Zstd,
    Bzip2,
}

const BZIP2: Error = Error::Unsupported("bzip2");

impl Compression {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            // The second is a frame to be skipped, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Self::Bzip2),
            _ => None,
        }
    }

    /// Completes "this is ...".
    pub fn description(self) -> &'static str {
        match self {
            Self::Gzip => "a gzip file",
            Self::Xz => "an xz file",
            Self::Zstd => "a zstd file",
            Self::Bzip2 => "a bzip2 file",
        }
    }

    pub fn reader<'a>(self, bytes: &'a [u8], limit: Limit) -> Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(bytes)),
            Self::Xz => Box::new(XzReader::new_mem_limit(bytes, true, XZ_MEMORY_KB)),
            Self::Zstd => Box::new(ZstdReader { rest: bytes, frame: None, ready: VecDeque::new(), decoded: 0, limit }),
            Self::Bzip2 => return Err(BZIP2),
        })
    }

    pub fn compress(self, bytes: &[u8]) -> Result<Vec<u8>> {
        match self {
            Self::Gzip => {
                let unix_header_without_time = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];
                let (crc, size) = (crc32fast::hash(bytes).to_le_bytes(), (bytes.len() as u32).to_le_bytes());
                Ok([&unix_header_without_time[..], &deflate(bytes), &crc, &size].concat())
            }
            Self::Xz => {
                let mut writer = XzWriter::new(Vec::new(), XzOptions::with_preset(XZ_PRESET))?;
                writer.write_all(bytes)?;
                Ok(writer.finish()?)
            }
            Self::Zstd => {
                // This encoder is young, so its work is checked, by the frame's own checksum.
                let packed = ruzstd::encoding::compress_to_vec(bytes, CompressionLevel::Fastest);
                let size = io::copy(&mut self.reader(&packed, Limit(u64::MAX))?, &mut io::sink());
                if size.is_ok_and(|size| size == bytes.len() as u64) { Ok(packed) } else { Err(Error::Unverified) }
            }
            Self::Bzip2 => Err(BZIP2),
        }
    }
}

pub fn deflate(bytes: &[u8]) -> Vec<u8> {
    miniz_oxide::deflate::compress_to_vec(bytes, 6)
}

/// Unlike ruzstd's own reader, it reads every frame and tests their checksums.
struct ZstdReader<'a> {
    rest: &'a [u8],
    frame: Option<FrameDecoder>,
    ready: VecDeque<u8>,
    /// At least this much. The decoder holds back a window, whose size the file chooses, so the limit is tested here too.
    decoded: u64,
    limit: Limit,
}

impl ZstdReader<'_> {
    fn step(&mut self) -> Result<()> {
        let Some(frame) = &mut self.frame else { return self.start_frame() };
        let strategy = BlockDecodingStrategy::UptoBytes(ZSTD_STEP);
        let is_finished = frame.decode_blocks(&mut self.rest, strategy).map_err(Error::damaged)?;
        self.ready = frame.collect().unwrap_or_default().into();
        if !is_finished {
            self.decoded += ZSTD_STEP as u64;
            return self.limit.check(self.decoded);
        }
        if frame.get_checksum_from_data().is_some_and(|stored| Some(stored) != frame.get_calculated_checksum()) {
            return Err(Error::damaged("its checksum is wrong"));
        }
        self.frame = None;
        Ok(())
    }

    fn start_frame(&mut self) -> Result<()> {
        let mut frame = FrameDecoder::new();
        match frame.init(&mut self.rest) {
            Ok(()) => self.frame = Some(frame),
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame { length, .. })) => {
                self.rest = self.rest.get(length as usize..).ok_or(Error::damaged("it is cut short"))?;
            }
            Err(error) => return Err(Error::damaged(error)),
        }
        Ok(())
    }
}

impl Read for ZstdReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.is_empty() && (self.frame.is_some() || !self.rest.is_empty()) {
            self.step().map_err(io::Error::other)?;
        }
        self.ready.read(buffer)
    }
}
