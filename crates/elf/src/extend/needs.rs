//! The versions that new imports ask for.
//!
//! DT_VERNEED is a list of libraries, each with a list of versions. A version has a number, which DT_VERSYM gives to
//! the symbols that need it.

use std::collections::HashMap;

use object::elf as abi;

use super::symbols::add_string;
use crate::format::clamped;
use crate::{Elf, Error};

const RECORD_SIZE: u32 = 16;
const HIGHEST_NUMBER: u16 = 0x7fff;

/// A version, and the library that must define it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Need {
    pub library: Vec<u8>,
    pub version: Vec<u8>,
}

/// A version's record: its hash, its flags, its number, and where its name is.
pub(super) type Record = (u32, u16, u16, u32);

pub(super) struct Needs {
    /// Where each library's name is, and its versions.
    pub libraries: Vec<(u32, Vec<Record>)>,
    numbers: HashMap<Need, u16>,
    last_number: u16,
    pub is_changed: bool,
}

impl Needs {
    pub fn read(elf: &Elf<'_>) -> Self {
        let table = elf.dynamic_address(abi::DT_VERNEED).and_then(|address| elf.bytes_at(address));
        let word = |at: u64| elf.format.reader(clamped(table?, at, 4)).u32();
        let follow = |record: u64, link: u64| Some(record + u64::from(word(record + link).filter(|&step| step != 0)?));
        let list = |first: Option<u64>| std::iter::successors(first, move |&record| follow(record, 12));
        let record = |at: u64| {
            let mut reader = elf.format.reader(clamped(table?, at, RECORD_SIZE.into()));
            Some((reader.u32()?, reader.u16()?, reader.u16()?, reader.u32()?))
        };
        let mut room = usize::from(HIGHEST_NUMBER);
        let libraries = list(Some(0)).take(room).map_while(|library| {
            let records: Vec<Record> = list(follow(library, 8)).map_while(record).take(room).collect();
            room -= records.len();
            Some((word(library + 4)?, records))
        });
        let versions = elf.versions();
        let numbers = versions.iter().filter_map(|(number, version)| {
            Some((Need { library: version.library?.into(), version: version.name.into() }, number))
        });
        let last_number = versions.iter().map(|(number, _)| number).fold(1, u16::max);
        Self { libraries: libraries.collect(), numbers: numbers.collect(), last_number, is_changed: false }
    }

    /// The number of a version, which is added if it is new. `strings` is the dynamic string table.
    pub fn number(&mut self, need: &Need, strings: &mut Vec<u8>) -> Result<u16, Error> {
        if let Some(&number) = self.numbers.get(need) {
            return Ok(number);
        }
        if self.last_number == HIGHEST_NUMBER {
            return Err(Error::Refused("the file has no number left for another version".into()));
        }
        let is_named = |at: u32| crate::format::string_at(strings, at.into()) == Some(&need.library);
        let position = self.libraries.iter().position(|&(name, _)| is_named(name)).unwrap_or(self.libraries.len());
        if position == self.libraries.len() {
            self.libraries.push((add_string(strings, 0, &[&need.library])?, Vec::new()));
        }
        (self.last_number, self.is_changed) = (self.last_number + 1, true);
        let name = add_string(strings, 0, &[&need.version])?;
        self.libraries[position].1.push((abi::hash(&need.version), 0, self.last_number, name));
        self.numbers.insert(need.clone(), self.last_number);
        Ok(self.last_number)
    }

    pub fn library_count(&self) -> u64 {
        self.libraries.len() as u64
    }

    pub fn encode(&self, elf: &Elf<'_>) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut writer = elf.format.writer(&mut bytes);
        for (position, (name, records)) in (1..).zip(&self.libraries) {
            let count = records.len() as u32;
            let next = if position == self.libraries.len() { 0 } else { RECORD_SIZE * (1 + count) };
            writer.u16(1).u16(count as u16).u32(*name).u32(RECORD_SIZE).u32(next);
            for (position, &(hash, flags, number, name)) in (1..).zip(records) {
                writer.u32(hash).u16(flags).u16(number).u32(name).u32(if position == count { 0 } else { RECORD_SIZE });
            }
        }
        bytes
    }
}
