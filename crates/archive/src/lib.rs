//! Finds and replaces the ELF files in an archive: a tar (plain, gzip, xz or zstd), a zip, a wheel or a Debian package.
//!
//! An archive is never unpacked and packed again. The new files are spliced into its bytes, and only the sizes, offsets
//! and checksums that describe them are corrected. So owners, times, links and whatever else its maker recorded stay
//! without our knowing of them, and an entry's name is only ever text.
//!
//! Nothing is kept between [`read`] and [`replace`], so the files can be rewritten anywhere and in any order.

mod checksums;
mod compression;
mod deb;
mod error;
mod tar;
mod zip;

use std::collections::BTreeMap;

pub use checksums::{Changes, is_checksum_list};
pub use error::{Error, Result, Warning};

pub use crate::tar::{LooseFile, pack};

pub const ELF_MAGIC: &[u8] = b"\x7fELF";

/// The extended attributes that sign a file's contents, and so cannot stay on a changed file.
pub const SIGNING_ATTRIBUTES: [&str; 2] = ["security.ima", "security.evm"];

/// An ELF file in a folder or an archive.
#[derive(Clone, Debug)]
pub struct Member<Bytes = Vec<u8>> {
    /// Its place among all entries. Unlike a path, it is unique.
    pub id: usize,
    /// From the top of the tree.
    pub path: String,
    /// Its other paths.
    pub hard_links: Vec<String>,
    pub bytes: Bytes,
}

impl<Bytes> Member<Bytes> {
    pub fn name(&self) -> &str {
        file_name(&self.path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.path).chain(&self.hard_links).map(String::as_str)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.paths().map(file_name)
    }
}

#[derive(Debug, Default)]
pub struct Contents {
    /// In the archive's order.
    pub members: Vec<Member>,
    pub warnings: Vec<Warning>,
}

#[derive(Debug)]
pub struct Replaced {
    pub bytes: Vec<u8>,
    pub warnings: Vec<Warning>,
}

/// New contents, by [`Member::id`].
pub type Replacements<'a> = BTreeMap<usize, &'a [u8]>;

enum Kind {
    Tar,
    Zip,
    Deb,
}

fn kind(bytes: &[u8]) -> Option<Kind> {
    match bytes {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Kind::Zip),
        _ if bytes.starts_with(b"!<arch>\ndebian-binary") => Some(Kind::Deb),
        _ if bytes.starts_with(ELF_MAGIC) => None,
        _ => (tar::is_tar(bytes) || compression::Compression::of(bytes).is_some()).then_some(Kind::Tar),
    }
}

/// Goes by the first 512 bytes. Any compressed file passes, and [`read`] says whether it holds a tar.
pub fn is_archive(bytes: &[u8]) -> bool {
    kind(bytes).is_some()
}

pub fn read(archive: &[u8]) -> Result<Contents> {
    let limit = Limit::of(archive);
    match kind(archive).ok_or(Error::NotAnArchive)? {
        Kind::Tar => tar::Tar::open(archive, limit).map(|tar| tar.contents()),
        Kind::Zip => zip::Zip::open(archive, limit)?.contents(),
        Kind::Deb => deb::read(archive, limit),
    }
}

pub fn replace(archive: &[u8], replacements: &Replacements<'_>) -> Result<Replaced> {
    let (limit, mut warnings) = (Limit::of(archive), Vec::new());
    let bytes = match kind(archive).ok_or(Error::NotAnArchive)? {
        _ if replacements.is_empty() => archive.to_vec(),
        Kind::Tar => tar::Tar::open(archive, limit)?.replace(replacements, &mut warnings)?,
        Kind::Zip => zip::Zip::open(archive, limit)?.replace(replacements, &mut warnings)?,
        Kind::Deb => deb::replace(archive, limit, replacements, &mut warnings)?,
    };
    Ok(Replaced { bytes, warnings })
}

/// How many bytes an archive may expand to.
#[derive(Clone, Copy)]
struct Limit(u64);

impl Limit {
    /// Programs shrink to a fifth or so. The ceiling is about the largest block that 32-bit wasm can allocate.
    fn of(archive: &[u8]) -> Self {
        Self((archive.len() as u64 * 200).clamp(256_000_000, 2_000_000_000))
    }

    fn check(self, size: u64) -> Result<()> {
        if size > self.0 { Err(Error::TooLarge { limit: self.0 }) } else { Ok(()) }
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Spells a path without `.`, doubled slashes and, where it can be, `..`.
fn normalise(path: &[u8]) -> String {
    let (text, mut parts) = (String::from_utf8_lossy(path), Vec::new());
    for part in text.split('/').filter(|part| !matches!(*part, "" | ".")) {
        match parts.last() {
            Some(&last) if part == ".." && last != ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}
