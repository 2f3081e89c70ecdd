//! Symbol versions: DT_VERSYM gives each dynamic symbol a number, which DT_VERDEF or DT_VERNEED names.

use std::collections::BTreeMap;

use object::elf::{self as abi, DynamicTag};

use crate::format::{clamped, string_at};
use crate::limits::SHORT_NAME;
use crate::{Elf, Format};

const HIDDEN: u16 = 0x8000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version<'a> {
    pub name: &'a [u8],
    /// The library that it is needed from; `None` if this file defines it.
    pub library: Option<&'a [u8]>,
    /// Whether the symbol is the default one of its name: `name@@VERSION`, not `name@VERSION`.
    pub is_default: bool,
}

#[derive(Clone, Debug)]
pub struct Versions<'a> {
    format: Format,
    /// The bytes of DT_VERSYM.
    pub numbers: &'a [u8],
    names: BTreeMap<u16, Version<'a>>,
}

impl<'a> Versions<'a> {
    /// The version of the dynamic symbol with this index.
    pub fn of(&self, symbol: u32) -> Option<Version<'a>> {
        let number = self.format.reader(clamped(self.numbers, u64::from(symbol) * 2, 2)).u16()?;
        let version = self.names.get(&(number & !HIDDEN)).filter(|_| number & !HIDDEN > 1)?;
        Some(Version { is_default: version.library.is_none() && number & HIDDEN == 0, ..*version })
    }

    /// Every version that the file needs or defines, with its number.
    pub fn iter(&self) -> impl Iterator<Item = (u16, Version<'a>)> {
        self.names.iter().map(|(&number, &version)| (number, version))
    }
}

impl<'a> Elf<'a> {
    pub fn versions(&self) -> Versions<'a> {
        let table =
            |tag: DynamicTag| self.dynamic_address(tag).and_then(|address| self.bytes_at(address)).unwrap_or_default();
        let strings = self.dynamic_strings();
        let format = self.format;
        let half = |record: &[u8], at: u64| format.reader(clamped(record, at, 2)).u16();
        let word = |record: &[u8], at: u64| format.reader(clamped(record, at, 4)).u32();
        let string =
            |record: &[u8], at: u64| string_at(clamped(strings, word(record, at)?.into(), SHORT_NAME as u64), 0);
        let follow = |record: &'a [u8], at: u64| record.get(word(record, at).filter(|&step| step != 0)? as usize..);
        let list =
            |first: Option<&'a [u8]>, next_at: u64| std::iter::successors(first, move |record| follow(record, next_at));

        let defined = list(Some(table(abi::DT_VERDEF)), 16)
            .map(|definition| Some((half(definition, 4)?, string(follow(definition, 12)?, 0)?, None)));
        let needed = list(Some(table(abi::DT_VERNEED)), 12).flat_map(|library| {
            list(follow(library, 8), 12)
                .map(move |need| Some((half(need, 6)?, string(need, 8)?, Some(string(library, 4)?))))
        });
        let names = defined.take(HIDDEN.into()).chain(needed.take(HIDDEN.into())).flatten();
        Versions {
            format,
            numbers: clamped(table(abi::DT_VERSYM), 0, self.dynamic_symbols.len() as u64 * 2),
            names: names
                .map(|(number, name, library)| (number & !HIDDEN, Version { name, library, is_default: false }))
                .collect(),
        }
    }
}
