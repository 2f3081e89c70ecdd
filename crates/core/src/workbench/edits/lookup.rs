//! Finds the entries, sections and symbols that edits name. An ambiguous name is refused, never guessed.

use std::cell::OnceCell;
use std::collections::HashMap;

use bolt_web_elf::{Elf, Place, RelocationId, RelocationMap, SymbolTable, Versions, abi};

use super::Selector;
use crate::workbench::names::symbol_name;
use crate::workbench::text;
use crate::{Error, Hex, Result};

/// The sections that `name` stands for: those so named, or the one numbered `#N`. A relocation section stands for the
/// section that it applies to.
fn sections_named(elf: &Elf<'_>, name: &str) -> Vec<u32> {
    let number: Option<u32> = name.strip_prefix('#').and_then(|digits| digits.parse().ok());
    let named = elf
        .sections
        .iter()
        .skip(1)
        .filter(|section| number.map_or(section.name == name.as_bytes(), |number| section.index == number));
    named
        .map(
            |section| {
                if bolt_web_elf::Encoding::of_section(section.kind).is_some() { section.info } else { section.index }
            },
        )
        .collect()
}

/// The place of an entry that may not exist yet.
pub(super) fn place(elf: &Elf<'_>, offset: Hex, section: Option<&str>) -> Result<Place> {
    if !elf.is_object() {
        return Ok(Place { section: None, offset: offset.0 });
    }
    let name = section.ok_or_else(|| Error::new(r#"an object file needs a "section" too"#))?;
    match sections_named(elf, name)[..] {
        [index] => Ok(Place { section: Some(index), offset: offset.0 }),
        [] => Err(Error::new(format!("there is no section {name}"))),
        [first, ..] => {
            Err(Error::new(format!(r##"several sections are called {name}; give its number, as in "#{first}""##)))
        }
    }
}

/// The loader's entries win, unless `section` is a number or a linker's table, which only `--emit-relocs` keeps.
fn candidates(elf: &Elf<'_>, map: &RelocationMap, offset: Hex, section: Option<&str>) -> Vec<RelocationId> {
    let at = |section: Option<u32>| map.all_at(Place { section, offset: offset.0 });
    let names_linker_table = |name: &str| {
        name.starts_with('#') || map.tables().iter().any(|table| table.role.section().is_some() && table.name == name)
    };
    if !at(None).is_empty() && !section.is_some_and(names_linker_table) {
        return at(None).to_vec();
    }
    let sections = section.map_or_else(|| (1..elf.sections.len() as u32).collect(), |name| sections_named(elf, name));
    sections.into_iter().flat_map(|index| at(Some(index))).copied().collect()
}

pub(super) fn entry(
    elf: &Elf<'_>,
    map: &RelocationMap,
    offset: Hex,
    section: Option<&str>,
    index: Option<usize>,
) -> Result<RelocationId> {
    let found = candidates(elf, map, offset, section);
    let is_one_place = found.iter().all(|&id| map.place(&map[id]) == map.place(&map[found[0]]));
    let count = found.len();
    match index {
        _ if found.is_empty() => Err(Error::new("there is no relocation there")),
        _ if !is_one_place => {
            Err(Error::new(r##"several sections have a relocation there; give "section", by name or as "#N""##))
        }
        None if count > 1 => {
            Err(Error::new(format!(r#"{count} relocations apply there; choose one with "index", from 0"#)))
        }
        _ => found
            .get(index.unwrap_or(0))
            .copied()
            .ok_or_else(|| Error::new(format!(r#""index" must be less than {count} there"#))),
    }
}

/// The shortest way to name an entry.
pub(super) fn selector(elf: &Elf<'_>, map: &RelocationMap, id: RelocationId) -> Selector {
    let place = map.place(&map[id]);
    let (offset, here) = (Hex(place.offset), map.all_at(place));
    let section = place.section.map(|index| {
        let name = elf.section(index).map(|section| text(section.name));
        let is_exact =
            |name: &String| sections_named(elf, name) == [index] && candidates(elf, map, offset, Some(name)) == here;
        name.filter(is_exact).unwrap_or_else(|| format!("#{index}"))
    });
    Selector { offset, section, index: here.iter().position(|&other| other == id).filter(|_| here.len() > 1) }
}

/// One symbol table, by name.
pub(super) struct Names<'a> {
    elf: &'a Elf<'a>,
    pub table: SymbolTable<'a>,
    versions: Option<&'a Versions<'a>>,
    indices: OnceCell<HashMap<&'a [u8], Vec<u32>>>,
}

impl<'a> Names<'a> {
    pub fn new(elf: &'a Elf<'a>, table: SymbolTable<'a>, versions: Option<&'a Versions<'a>>) -> Self {
        Self { elf, table, versions, indices: OnceCell::new() }
    }

    /// The symbols called `name`, which may also be `name@VERSION`, or `#N` for an index.
    pub fn all(&self, name: &str) -> Vec<u32> {
        if let Some(index) = name.strip_prefix('#').and_then(|digits| digits.parse().ok()) {
            return Vec::from_iter(self.table.get(index).map(|_| index));
        }
        let indices = self.indices.get_or_init(|| {
            let mut indices: HashMap<&[u8], Vec<u32>> = HashMap::new();
            for symbol in self.table.iter().skip(1).filter(|symbol| symbol.kind != abi::STT_FILE) {
                indices.entry(symbol_name(self.elf, &symbol)).or_default().push(symbol.index);
            }
            indices
        });
        let called =
            |name: &str| indices.get(name.as_bytes()).filter(|_| !name.is_empty()).cloned().unwrap_or_default();
        match name.split_once('@').zip(self.versions) {
            Some(((plain, wanted), versions)) => {
                let wanted = wanted.trim_start_matches('@').as_bytes();
                called(plain)
                    .into_iter()
                    .filter(|&index| versions.of(index).is_some_and(|version| version.name == wanted))
                    .collect()
            }
            None => called(name),
        }
    }

    /// The symbols that `name` can mean. As for a linker, a global hides locals, and the default version hides others.
    pub fn best(&self, name: &str) -> Vec<u32> {
        let rank = |&index: &u32| {
            let is_default =
                self.versions.and_then(|versions| versions.of(index)).is_some_and(|version| version.is_default);
            (self.table.get(index).is_some_and(|symbol| !symbol.is_local()), is_default)
        };
        let mut found = self.all(name);
        let best = found.iter().map(rank).max();
        found.retain(|index| Some(rank(index)) == best);
        found
    }

    pub fn one(&self, name: &str) -> Result<Option<u32>> {
        let found = self.best(name);
        match found[..] {
            [first, second, ..] => Err(Error::new(format!(
                r##"several symbols are called {name}; give an index, as in "#{first}" or "#{second}", or a version"##
            ))),
            _ => Ok(found.first().copied()),
        }
    }
}
