//! Static libraries: archives whose members are object files.

use bolt_web_elf::Allowance;
use object::archive::MAGIC;
use object::read::archive::ArchiveFile;
use serde::{Deserialize, Serialize};

use super::text;
use crate::{Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct ArchiveMember {
    /// Several members may have the same name.
    pub name: String,
    /// Where its bytes start in the archive.
    pub start: usize,
    pub size: usize,
    pub is_elf: bool,
}

impl ArchiveMember {
    pub fn bytes<'a>(&self, archive: &'a [u8]) -> &'a [u8] {
        archive.get(self.start..).and_then(|rest| rest.get(..self.size)).unwrap_or_default()
    }
}

/// The members, or `None` if `bytes` is not a static library.
pub fn archive_members(bytes: &[u8]) -> Result<Option<Vec<ArchiveMember>>> {
    if bytes.strip_prefix(&MAGIC).is_none_or(|rest| rest.starts_with(b"debian-binary")) {
        return Ok(None);
    }
    let damaged = |error: object::Error| Error::new(format!("the archive is damaged: {error}"));
    let mut names = Allowance::for_names(bytes);
    let members = ArchiveFile::parse(bytes).map_err(damaged)?.members().map(|member| {
        let member = member.map_err(damaged)?;
        names.spend(member.name().len() as u64, "the names of its members")?;
        let contents = member.data(bytes).map_err(damaged)?;
        let is_elf = contents.starts_with(&object::elf::ELFMAG);
        Ok(ArchiveMember {
            name: text(member.name()),
            start: member.file_range().0 as usize,
            size: contents.len(),
            is_elf,
        })
    });
    members.collect::<Result<_>>().map(Some)
}
