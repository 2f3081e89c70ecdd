//! The language-specific data area, in the format that gcc, clang and rustc share.
//!
//! After a header comes a table of call sites, each a range of code with a landing pad and an action. An action is a
//! chain of filters. A positive filter indexes the type table, backwards from its base; a negative one is the offset
//! of a list of such indices, forwards from that base. Nothing gives these tables' sizes but what refers to them.

use bolt_web_elf::{Address, Elf};

use super::Fde;
use super::cursor::{Cursor, encoding};

/// Any number of functions may point to one area, so none of its tables may have more entries than this plus a few for
/// each byte of the function.
const SPARE_ENTRIES: u64 = 256;
/// How many times that number of entries may be read, where they are read more than once.
const REUSES: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallSite {
    pub start: u64,
    pub end: u64,
    pub landing_pad: Option<u64>,
    /// One more than an offset into the actions, or 0 for a clean-up.
    pub action: u64,
}

#[derive(Debug, Default)]
pub struct Lsda<'a> {
    /// In address order.
    pub call_sites: Vec<CallSite>,
    pub actions: &'a [u8],
    /// `encoding::OMIT` if there is no type table.
    pub type_encoding: u8,
    /// From index 1 on.
    pub types: Vec<u64>,
    pub specifications: &'a [u8],
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Header {
    /// What landing pads count from, if not from the FDE's start.
    pad_base: Option<u64>,
    type_encoding: u8,
    type_base: Option<u64>,
    /// How call sites are written.
    format: u8,
    actions: u64,
}

impl Header {
    /// Also returns the call sites, and leaves `cursor` at the actions.
    fn read<'a>(cursor: &mut Cursor<'a>, fixed_address: bool) -> Option<(Self, Cursor<'a>)> {
        let pad_base = match cursor.byte()? {
            encoding::OMIT => None,
            format if fixed_address || !encoding::is_absolute(format) => Some(cursor.pointer(format)?),
            _ => return None,
        };
        let type_encoding = cursor.byte()?;
        let type_base =
            if type_encoding == encoding::OMIT { None } else { Some(cursor.uleb()?.checked_add(cursor.address)?) };
        let (format, length) = (cursor.byte()?, cursor.uleb()?);
        let table = cursor.part(length)?;
        Some((Self { pad_base, type_encoding, type_base, format, actions: cursor.address }, table))
    }

    /// With basic-block sections, a function's fragments share their actions and types. Each has a header whose call
    /// sites claim to reach up to those, but end at the next fragment's header, which may be aligned to 4 bytes. The
    /// FDEs do not tell where that is, as linkers drop those of empty fragments.
    fn is_repeated_at(self, table: Cursor<'_>, fixed_address: bool) -> bool {
        [0, table.address.wrapping_neg() % 4].into_iter().any(|padding| {
            let mut next = table;
            next.take(padding).is_some_and(|bytes| bytes.iter().all(|&byte| byte == 0))
                && Self::read(&mut next, fixed_address).is_some_and(|(other, _)| other == self)
        })
    }
}

fn most_entries(elf: &Elf<'_>, fde: &Fde<'_>) -> u64 {
    SPARE_ENTRIES + 4 * (fde.end - fde.start).min(elf.data.len() as u64)
}

impl<'a> Lsda<'a> {
    /// Returns `None` for one that is damaged, or in another format, or that could not be written at another address.
    pub fn read(elf: &Elf<'a>, fde: &Fde<'_>, fixed_address: bool) -> Option<Self> {
        let at = |address| Some(Cursor { rest: elf.bytes_at(Address(address))?, address });
        let mut cursor = at(fde.lsda?)?;
        let (header, mut table) = Header::read(&mut cursor, fixed_address)?;
        let Header { type_encoding, type_base, format, .. } = header;
        let pad_base = header.pad_base.unwrap_or(fde.start);

        let most = most_entries(elf, fde);
        let mut lsda = Self { type_encoding, ..Self::default() };
        while !table.rest.is_empty() && !header.is_repeated_at(table, fixed_address) {
            let start = fde.start.checked_add(table.number(format)?)?;
            let end = start.checked_add(table.number(format)?).filter(|&end| end <= fde.end)?;
            let landing_pad = Some(table.number(format)?).filter(|&pad| pad != 0).map(|pad| pad_base.wrapping_add(pad));
            if lsda.call_sites.last().is_some_and(|last| start < last.end) || lsda.call_sites.len() as u64 == most {
                return None;
            }
            lsda.call_sites.push(CallSite { start, end, landing_pad, action: table.uleb()? });
        }

        let filters = lsda.read_actions(cursor.at_most(4 * most))?;
        if filters.iter().any(|&filter| filter != 0) {
            let highest = lsda.read_specifications(&filters, at(type_base?).map(|lists| lists.at_most(most)));
            let highest = highest.filter(|&highest| highest <= most)?;
            // Each negative filter has a list, and those may overlap.
            let lists = filters.iter().filter(|&&filter| filter < 0).count() as u64;
            if lists * lsda.specifications.len() as u64 > REUSES * most {
                return None;
            }
            let size = encoding::size(type_encoding)? as u64;
            for index in 1..=highest {
                lsda.types.push(at(type_base?.checked_sub(index.checked_mul(size)?)?)?.pointer(type_encoding)?);
            }
        }
        (fixed_address || lsda.types.is_empty() || !encoding::is_absolute(type_encoding)).then_some(lsda)
    }

    /// Finds how far the actions reach, and returns their filters.
    fn read_actions(&mut self, table: Cursor<'a>) -> Option<Vec<i64>> {
        let mut seen = rustc_hash::FxHashSet::default();
        let (mut filters, mut end) = (Vec::new(), 0);
        for site in &self.call_sites {
            let mut next = site.action.checked_sub(1);
            while let Some(offset) = next.filter(|&offset| seen.insert(offset)) {
                let mut cursor = Cursor { rest: table.rest.get(usize::try_from(offset).ok()?..)?, address: offset };
                filters.push(cursor.sleb()?);
                let (field, step) = (cursor.address, cursor.sleb()?);
                end = end.max(cursor.address as usize);
                next = if step == 0 { None } else { Some(field.checked_add_signed(step)?) };
            }
        }
        self.actions = &table.rest[..end];
        Some(filters)
    }

    /// Finds how far the exception specifications reach, and returns the highest type index in use.
    fn read_specifications(&mut self, filters: &[i64], lists: Option<Cursor<'a>>) -> Option<u64> {
        let mut highest = filters.iter().fold(0, |highest, &filter| highest.max(filter)) as u64;
        if let Some(last) = filters.iter().filter(|&&filter| filter < 0).map(|&filter| !filter as u64).max() {
            let mut cursor = Cursor { rest: lists?.rest, address: 0 };
            loop {
                let index = cursor.uleb()?;
                highest = highest.max(index);
                if index == 0 && cursor.address > last {
                    break;
                }
            }
            self.specifications = &lists?.rest[..cursor.address as usize];
        }
        Some(highest)
    }

    /// Whether it is small enough for each of `functions`, which share `fde`, to get its own.
    pub fn may_be_repeated(&self, elf: &Elf<'_>, fde: &Fde<'_>, functions: usize) -> bool {
        let size = self.call_sites.len() + self.actions.len() + self.types.len() + self.specifications.len();
        (functions as u64 - 1) * size as u64 <= REUSES * most_entries(elf, fde)
    }

    /// The call sites that overlap `start..end`.
    pub fn sites_in(&self, start: u64, end: u64) -> impl Iterator<Item = &CallSite> {
        let first = self.call_sites.partition_point(|site| site.end <= start);
        self.call_sites[first..].iter().take_while(move |site| site.start < end)
    }
}
