//! Reads what an LSDA says to do with an exception, for each address of its function.

use rustc_hash::FxHashMap;

use super::records::Record;
use super::steps::{Steps, stir};
use crate::cursor::{Cursor, INDIRECT, OMITTED, width_of};
use crate::files::Memory;

#[derive(Clone, Copy)]
pub struct CallSite {
    pub landing_pad: Option<u64>,
    /// The digest of its filters, and of the types that they name.
    pub actions: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Header {
    pad_base: Option<u64>,
    type_encoding: u8,
    type_base: u64,
    site_encoding: u8,
    actions: u64,
}

struct Tables<'a> {
    memory: &'a Memory<'a>,
    header: Header,
    /// For the address of each action that has been read, the digest of the chain from there on.
    chains: FxHashMap<u64, u64>,
}

/// An address with no call site ends the program, which one with no landing pad does not.
pub fn read(memory: &Memory<'_>, record: &Record<'_>, sites: &mut Steps<Option<CallSite>>) -> Option<()> {
    let ((header, mut table), start) = (Header::read(memory.cursor(record.lsda?))?, record.range.start);
    let (encoding, pad_base) = (header.site_encoding, header.pad_base.unwrap_or(start));
    let mut tables = Tables { memory, header, chains: FxHashMap::default() };
    let mut covered = start;
    sites.push(start, None);
    while !table.bytes.is_empty() && !header.recurs(table) {
        let first = start.checked_add(table.number(encoding)?).filter(|&first| first >= covered)?;
        covered = first.checked_add(table.number(encoding)?)?;
        let landing_pad = Some(table.number(encoding)?).filter(|&pad| pad != 0).map(|pad| pad_base.wrapping_add(pad));
        sites.push(first, Some(CallSite { landing_pad, actions: tables.digest(table.uleb()?)? }));
        sites.push(covered, None);
    }
    Some(())
}

impl Header {
    /// Also gives the call sites.
    fn read(mut lsda: Cursor<'_>) -> Option<(Self, Cursor<'_>)> {
        let pad_base = match lsda.byte()? {
            OMITTED => None,
            encoding => Some(lsda.pointer(encoding)?),
        };
        let type_encoding = lsda.byte()?;
        let type_base = if type_encoding == OMITTED { 0 } else { lsda.uleb()?.wrapping_add(lsda.address()) };
        let (site_encoding, sites) = (lsda.byte()?, lsda.counted()?);
        Some((Self { pad_base, type_encoding, type_base, site_encoding, actions: lsda.address() }, sites))
    }

    /// With basic-block sections, a fragment's call sites run on into the next fragment's header, which says the same.
    fn recurs(self, sites: Cursor<'_>) -> bool {
        let mut aligned = sites;
        let is_padded =
            aligned.split(sites.address().wrapping_neg() % 4).is_some_and(|it| it.bytes.iter().all(|&byte| byte == 0));
        let is_at = |place| Self::read(place).is_some_and(|(header, _)| header == self);
        self.pad_base.is_some() && (is_at(sites) || is_padded && is_at(aligned))
    }
}

impl Tables<'_> {
    fn digest(&mut self, action: u64) -> Option<u64> {
        let mut next = action.checked_sub(1).map(|offset| self.header.actions.wrapping_add(offset));
        let mut unread = Vec::new();
        while let Some(address) = next.filter(|address| !self.chains.contains_key(address)) {
            // This ends a chain that goes round in circles.
            self.chains.insert(address, 0);
            let mut action = self.memory.cursor(address);
            let (filter, field, step) = (action.sleb()?, action.address(), action.sleb()?);
            unread.push((address, filter));
            next = (step != 0).then(|| field.wrapping_add_signed(step));
        }
        let mut digest = next.map_or(0, |address| self.chains[&address]);
        for (address, filter) in unread.into_iter().rev() {
            digest = stir(digest, filter.cast_unsigned());
            digest = match filter {
                0 => digest,
                1.. => stir(digest, self.type_at(filter.cast_unsigned())?),
                _ => self.with_list(digest, self.memory.cursor(self.header.type_base.wrapping_add(!filter as u64)))?,
            };
            self.chains.insert(address, digest);
        }
        Some(digest)
    }

    /// Adds the types of an exception specification.
    fn with_list(&self, mut digest: u64, mut list: Cursor<'_>) -> Option<u64> {
        while let index @ 1.. = list.uleb()? {
            digest = stir(digest, self.type_at(index)?);
        }
        Some(digest)
    }

    fn type_at(&self, index: u64) -> Option<u64> {
        let slot =
            self.header.type_base.checked_sub(index.checked_mul(width_of(self.header.type_encoding)?.into())?)?;
        Some(stir(
            self.memory.cursor(slot).pointer(self.header.type_encoding)?,
            (self.header.type_encoding & INDIRECT).into(),
        ))
    }
}
