//! A zip is a row of entries, each a local header and its compressed data, and then a directory that repeats each header
//! with the entry's offset. A wheel or a jar is a zip.
//!
//! Zip writers cannot carry over all that a header holds, such as owners, so we copy the headers and correct their
//! numbers. The fields are those of section 4.3 of PKWARE's APPNOTE.TXT.

use std::collections::BTreeMap;
use std::io::Read;

use rawzip::{CompressionMethod, ZipArchive};

use crate::compression::deflate;
use crate::{
    Changes, Contents, ELF_MAGIC, Error, Limit, Member, Replacements, Result, Warning, is_checksum_list, normalise,
};

/// Where the fields that both kinds of header share begin: flags, method, time, date, CRC, two sizes and two lengths.
#[derive(Clone, Copy)]
struct Layout {
    flags: usize,
    size: usize,
}

const LOCAL: Layout = Layout { flags: 6, size: 30 };
const CENTRAL: Layout = Layout { flags: 8, size: 46 };
const CRC: usize = 8;
const NAME_LENGTH: usize = 20;
const EXTRA_LENGTH: usize = 22;
const CENTRAL_COMMENT_LENGTH: usize = 32;
const CENTRAL_DISK: usize = 34;
const CENTRAL_OFFSET: usize = 42;

const IS_ENCRYPTED: u8 = 1;
const SIZES_FOLLOW_DATA: u8 = 8;
const ZIP64_FIELD: usize = 1;

pub struct Zip<'a> {
    entries: Vec<Entry<'a>>,
    comment: Vec<u8>,
}

struct Entry<'a> {
    path: String,
    offset: usize,
    /// From the local header to the next one.
    stored: &'a [u8],
    central: &'a [u8],
    data: &'a [u8],
    method: CompressionMethod,
    crc: u32,
    size: u64,
}

impl<'a> Zip<'a> {
    pub fn open(bytes: &'a [u8], limit: Limit) -> Result<Self> {
        let archive = ZipArchive::from_slice(bytes)?;
        let (mut records, mut entries, mut total) = (archive.entries(), Vec::new(), 0u64);
        let mut ends = Vec::new();
        while let Some(record) = records.next_entry()? {
            total = total.saturating_add(record.uncompressed_size_hint());
            limit.check(total)?;
            let (start, end) = archive.get_entry(record.wayfinder())?.compressed_data_range();
            let central = &bytes[record.central_directory_offset() as usize..];
            let length = CENTRAL.extra(central).end + word(central, CENTRAL_COMMENT_LENGTH);
            ends.push((record.local_header_offset(), end, entries.len()));
            entries.push(Entry {
                path: normalise(record.file_path().as_ref()),
                offset: record.local_header_offset() as usize,
                stored: &[],
                central: &central[..length],
                data: &bytes[start as usize..end as usize],
                method: record.compression_method(),
                crc: record.crc32(),
                size: record.uncompressed_size_hint(),
            });
        }
        ends.sort_unstable();
        let mut next = archive.directory_offset();
        for (start, end, index) in ends.into_iter().rev() {
            let stored = bytes.get(start as usize..next as usize).filter(|_| end <= next);
            entries[index].stored = stored.ok_or(Error::damaged("its entries overlap"))?;
            next = start;
        }
        Ok(Self { entries, comment: archive.comment().as_bytes().to_vec() })
    }

    pub fn contents(&self) -> Result<Contents> {
        let mut contents = Contents::default();
        for (id, entry) in self.entries.iter().enumerate() {
            let path = entry.path.clone();
            if let Some(why) = entry.obstacle() {
                contents.warnings.push(Warning::Unread { path, why });
            } else if entry.size != 0 && entry.first(ELF_MAGIC.len() as u64)? == ELF_MAGIC {
                contents.members.push(Member { id, path, hard_links: Vec::new(), bytes: entry.read()? });
            }
        }
        Ok(contents)
    }

    pub fn replace(&self, replacements: &Replacements<'_>, warnings: &mut Vec<Warning>) -> Result<Vec<u8>> {
        let mut changes = Changes::default();
        for (&id, bytes) in replacements {
            let entry = self.entries.get(id).filter(|entry| entry.obstacle().is_none());
            changes.add([&*entry.ok_or(Error::NoSuchMember(id))?.path], bytes);
        }
        let mut in_file_order: Vec<_> = self.entries.iter().enumerate().collect();
        in_file_order.sort_by_key(|(_, entry)| entry.offset);
        let (mut out, mut directory) = (Vec::new(), BTreeMap::new());
        for (id, entry) in in_file_order {
            if is_signature(&entry.path) {
                warnings.push(Warning::DroppedSignature(entry.path.clone()));
                continue;
            }
            let is_list = is_checksum_list(&entry.path) && entry.obstacle().is_none();
            let list = if is_list { changes.update(&entry.path, &entry.read()?) } else { None };
            directory.insert(id, entry.write(&mut out, replacements.get(&id).copied().or(list.as_deref()))?);
        }
        let start = out.len();
        out.extend(directory.values().flatten());
        self.finish(&mut out, start, directory.len())?;
        Ok(out)
    }

    /// Adds the records that say where the directory is.
    fn finish(&self, out: &mut Vec<u8>, start: usize, count: usize) -> Result<()> {
        let (end, size) = (out.len(), out.len() - start);
        let short_count = u16::try_from(count).unwrap_or(u16::MAX);
        if short_count == u16::MAX {
            let wide = |number: usize| (number as u64).to_le_bytes();
            let versions_and_disks = [45, 0, 45, 0, 0, 0, 0, 0, 0, 0, 0, 0];
            out.extend([&b"PK\x06\x06"[..], &wide(44), &versions_and_disks].concat());
            out.extend([count, count, size, start].map(wide).concat());
            out.extend([&b"PK\x06\x07\0\0\0\0"[..], &wide(end), &1u32.to_le_bytes()].concat());
        }
        let (count, comment_length) = (short_count.to_le_bytes(), (self.comment.len() as u16).to_le_bytes());
        out.extend([&b"PK\x05\x06\0\0\0\0"[..], &count, &count, &narrow(size)?, &narrow(start)?].concat());
        out.extend([&comment_length[..], &self.comment].concat());
        Ok(())
    }
}

impl Entry<'_> {
    fn obstacle(&self) -> Option<&'static str> {
        if self.central[CENTRAL.flags] & IS_ENCRYPTED != 0 {
            return Some("encrypted");
        }
        let is_known = [CompressionMethod::STORE, CompressionMethod::DEFLATE].contains(&self.method);
        (!is_known).then_some("compressed by another method than deflate")
    }

    fn first(&self, count: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.method == CompressionMethod::STORE {
            self.data.take(count).read_to_end(&mut bytes)?;
        } else {
            flate2::bufread::DeflateDecoder::new(self.data).take(count).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }

    fn read(&self) -> Result<Vec<u8>> {
        let bytes = self.first(self.size + 1)?;
        if bytes.len() as u64 != self.size || crc32fast::hash(&bytes) != self.crc {
            return Err(Error::damaged(format_args!("the size or checksum of {} is wrong", self.path)));
        }
        Ok(bytes)
    }

    /// Adds the entry to `out`, and returns its header for the directory.
    fn write(&self, out: &mut Vec<u8>, new: Option<&[u8]>) -> Result<Vec<u8>> {
        let offset = narrow(out.len())?;
        let mut central = if let Some(bytes) = new {
            let deflated = (self.method == CompressionMethod::DEFLATE).then(|| deflate(bytes));
            let data = deflated.as_deref().unwrap_or(bytes);
            let numbers = [crc32fast::hash(bytes).to_le_bytes(), narrow(data.len())?, narrow(bytes.len())?];
            let mut local = LOCAL.with_numbers(&self.stored[..LOCAL.extra(self.stored).end], numbers);
            let mut central = CENTRAL.with_numbers(self.central, numbers);
            local[LOCAL.flags] &= !SIZES_FOLLOW_DATA;
            central[CENTRAL.flags] &= !SIZES_FOLLOW_DATA;
            out.extend_from_slice(&local);
            out.extend_from_slice(data);
            central
        } else {
            out.extend_from_slice(self.stored);
            CENTRAL.with_numbers(self.central, [self.crc.to_le_bytes(), narrow(self.data.len())?, narrow(self.size)?])
        };
        central[CENTRAL_DISK..][..2].fill(0);
        central[CENTRAL_OFFSET..][..4].copy_from_slice(&offset);
        Ok(central)
    }
}

impl Layout {
    fn extra(self, header: &[u8]) -> std::ops::Range<usize> {
        let start = self.size + word(header, self.flags + NAME_LENGTH);
        start..start + word(header, self.flags + EXTRA_LENGTH)
    }

    /// A header with this CRC and these sizes, and without the Zip64 field that would overrule them.
    fn with_numbers(self, header: &[u8], numbers: [[u8; 4]; 3]) -> Vec<u8> {
        let extra = self.extra(header);
        let (mut out, mut fields) = (header[..extra.start].to_vec(), &header[extra.clone()]);
        while fields.len() >= 4
            && let Some((field, rest)) = fields.split_at_checked(4 + word(fields, 2))
        {
            if word(field, 0) != ZIP64_FIELD {
                out.extend_from_slice(field);
            }
            fields = rest;
        }
        out.extend_from_slice(fields);
        let length = (out.len() - extra.start) as u16;
        out[self.flags + EXTRA_LENGTH..][..2].copy_from_slice(&length.to_le_bytes());
        out[self.flags + CRC..][..12].copy_from_slice(numbers.as_flattened());
        out.extend_from_slice(&header[extra.end..]);
        out
    }
}

/// Those of a wheel and of a jar.
fn is_signature(path: &str) -> bool {
    let Some((folder, name)) = path.split_once('/').filter(|(_, name)| !name.contains('/')) else { return false };
    folder.ends_with(".dist-info") && matches!(name, "RECORD.jws" | "RECORD.p7s")
        || folder == "META-INF" && [".SF", ".RSA", ".DSA", ".EC"].iter().any(|ending| name.ends_with(ending))
}

fn word(bytes: &[u8], at: usize) -> usize {
    u16::from_le_bytes([bytes[at], bytes[at + 1]]).into()
}

/// All ones would mean that the number is in a Zip64 field.
fn narrow(number: impl TryInto<u32>) -> Result<[u8; 4]> {
    let number = number.try_into().ok().filter(|&number| number != u32::MAX);
    number.map(u32::to_le_bytes).ok_or(Error::Unsupported("a zip of over 4 GB"))
}
