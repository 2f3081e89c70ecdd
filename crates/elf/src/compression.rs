//! Compressed sections: `SHF_COMPRESSED` ones, the older `.zdebug_*`, and `.gnu_debugdata`.

use std::borrow::Cow;
use std::io::Read;

use object::elf::{self as abi, CompressionType};

use crate::{Allowance, Elf, Error, Section};

/// The most that one section may unpack to.
const LARGEST: u64 = 2 << 30;
/// DWARF shrinks to a third or a tenth, and zeros to a thousandth or far less.
const HIGHEST_RATIO: u64 = 100;
/// Enough for `xz -9`.
const XZ_MEMORY_KB: u32 = 128 << 10;

struct Packed<'a> {
    method: CompressionType,
    size: u64,
    bytes: &'a [u8],
}

impl<'a> Elf<'a> {
    /// A section's contents, decompressed if need be.
    pub fn section_contents(&self, section: &Section<'_>) -> Result<Cow<'a, [u8]>, Error> {
        if !self.is_compressed(section) {
            return Ok(Cow::Borrowed(self.section_bytes(section)));
        }
        self.unpacking.clone()?;
        self.packed(section).and_then(Packed::unpack).map(Cow::Owned).ok_or_else(|| {
            Error::Damaged(format!("section {} does not decompress to its stated size", section.name.escape_ascii()))
        })
    }

    /// The ELF file in `.gnu_debugdata` (MiniDebugInfo), whose `.symtab` names the functions that `.dynsym` does not.
    /// One that is damaged, or unpacks out of all proportion, counts as absent.
    pub fn mini_debug_info(&self) -> Option<Vec<u8>> {
        let packed = self.section_bytes(self.section_named(".gnu_debugdata")?);
        let (limit, mut unpacked) = ((HIGHEST_RATIO * self.data.len() as u64).min(LARGEST), Vec::new());
        lzma_rust2::XzReader::new_mem_limit(packed, true, XZ_MEMORY_KB).take(limit).read_to_end(&mut unpacked).ok()?;
        Some(unpacked).filter(|unpacked| (unpacked.len() as u64) < limit)
    }

    /// Judges the stated sizes, to which unpacking is then held.
    pub(crate) fn limit_unpacking(&self) -> Result<(), Error> {
        let compressed = self.sections.iter().filter(|section| self.is_compressed(section));
        let sizes = compressed.filter_map(|section| self.packed(section)).map(|packed| packed.size);
        if sizes.clone().any(|size| size > LARGEST) {
            return Err(Error::Limit("a compressed section unpacks to more than 2 GB".into()));
        }
        Allowance::new(HIGHEST_RATIO, self.data).spend_all(sizes, "its compressed sections, once unpacked,")
    }

    fn is_compressed(&self, section: &Section<'_>) -> bool {
        section.has_flag(abi::SHF_COMPRESSED)
            || section.name.starts_with(b".zdebug") && self.section_bytes(section).starts_with(b"ZLIB")
    }

    fn packed(&self, section: &Section<'_>) -> Option<Packed<'a>> {
        let stored = self.section_bytes(section);
        if !section.has_flag(abi::SHF_COMPRESSED) {
            let (size, bytes) = stored.strip_prefix(b"ZLIB")?.split_first_chunk()?;
            return Some(Packed { method: abi::ELFCOMPRESS_ZLIB, size: u64::from_be_bytes(*size), bytes });
        }
        let mut reader = self.format.reader(stored);
        let method = CompressionType(reader.u32()?);
        reader.bytes(self.format.by_class(0, 4))?;
        let (size, _align) = (reader.word()?, reader.word()?);
        Some(Packed { method, size, bytes: reader.rest })
    }
}

impl Packed<'_> {
    /// Grows the output as data arrives, so that a false size allocates nothing.
    fn unpack(self) -> Option<Vec<u8>> {
        let (Self { method, size, mut bytes }, mut unpacked) = (self, Vec::new());
        match method {
            abi::ELFCOMPRESS_ZLIB => {
                unpacked = miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(bytes, size as usize).ok()?;
            }
            // lld writes one frame per megabyte.
            abi::ELFCOMPRESS_ZSTD => {
                while !bytes.is_empty() && unpacked.len() as u64 <= size {
                    let frame = ruzstd::decoding::StreamingDecoder::new(&mut bytes).ok()?;
                    frame.take(size + 1 - unpacked.len() as u64).read_to_end(&mut unpacked).ok()?;
                }
            }
            _ => return None,
        }
        (unpacked.len() as u64 == size).then_some(unpacked)
    }
}
