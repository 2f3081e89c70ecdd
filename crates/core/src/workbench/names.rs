//! Says where a place is in words: its section, and the symbol that it lies in.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;

use bolt_web_elf::{Address, Elf, Offset, Place, Relocation, Symbol, abi};
use bolt_web_profile::demangle;
use serde::Serialize;

use super::{Workbench, text};
use crate::Hex;

/// One byte of the file or of its memory image, by all its names.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Spot {
    /// Absent in object files and in sections that are not loaded.
    pub address: Option<Hex>,
    /// Absent in zero-filled memory.
    pub file_offset: Option<Hex>,
    pub section: Option<String>,
    /// The demangled symbol that it lies in, and how far in.
    pub symbol: Option<String>,
    pub delta: Option<Hex>,
    /// The best short text for it: `main+0x4`, `.rodata+0x10` or an address.
    pub label: String,
}

/// An index into [`Regions::names`].
pub(super) type RegionId = u32;

/// The parts that relocations are grouped by: sections of one name, or segments in a file without section headers.
pub(super) struct Regions {
    pub names: Vec<String>,
    of_section: Vec<RegionId>,
    /// Start, end and region, by address.
    loaded: Vec<(Address, Address, RegionId)>,
}

impl Regions {
    pub const NONE: RegionId = 0;
    pub const IMPORTS: RegionId = 1;

    pub fn new(elf: &Elf<'_>) -> Self {
        let mut names = vec!["(none)".to_owned(), "(imports)".to_owned()];
        let mut ids = HashMap::from([(String::new(), Self::NONE)]);
        let mut intern = |name: String| {
            *ids.entry(name).or_insert_with_key(|name| {
                names.push(name.clone());
                names.len() as RegionId - 1
            })
        };
        let of_section: Vec<RegionId> = elf.sections.iter().map(|section| intern(text(section.name))).collect();
        let sections = elf.sections.iter().zip(&of_section).filter(|(section, _)| section.memory_size() > 0);
        let mut loaded: Vec<_> = sections.map(|(section, &id)| (section.address, section.end(), id)).collect();
        if loaded.is_empty() {
            let loads = elf.segments.iter().enumerate().filter(|(_, segment)| segment.kind == abi::PT_LOAD);
            loaded.extend(
                loads.map(|(index, segment)| (segment.address, segment.end(), intern(format!("segment {index}")))),
            );
        }
        loaded.sort_unstable();
        Self { names, of_section, loaded }
    }

    pub fn name(&self, id: RegionId) -> &str {
        &self.names[id as usize]
    }

    pub fn named(&self, name: &str) -> Option<RegionId> {
        self.names.iter().position(|known| known == name).map(|id| id as RegionId)
    }

    pub fn at(&self, place: Place) -> RegionId {
        if let Some(section) = place.section {
            return self.of_section.get(section as usize).copied().unwrap_or(Self::NONE);
        }
        let earlier = &self.loaded[..self.loaded.partition_point(|&(start, ..)| start.0 <= place.offset)];
        // A pointer may be to the end of an array that ends its section.
        earlier.last().filter(|&&(_, end, _)| place.offset <= end.0).map_or(Self::NONE, |&(.., id)| id)
    }
}

/// Any symbol: the dynamic ones count from 0, then come those of `.symtab`, then those that edits add. 0 is none.
pub(super) type SymbolId = u32;

/// The symbols that name places, by place.
pub(super) struct Labels(Vec<(Place, u64, SymbolId)>);

impl Labels {
    fn new(elf: &Elf<'_>) -> Self {
        let symbols = (0..).zip(elf.dynamic_symbols.iter().chain(elf.symbols.iter()));
        let names_place = |symbol: &Symbol<'_>| {
            let is_other = matches!(symbol.kind, abi::STT_SECTION | abi::STT_FILE | abi::STT_TLS);
            !(is_other || symbol.name.is_empty() || elf.is_mapping_symbol(symbol))
        };
        let labels = symbols.filter(|(_, symbol)| names_place(symbol));
        let labels =
            labels.filter_map(|(id, symbol)| Some((symbol_place(elf, &symbol)?, symbol.size, symbol.is_local(), id)));
        let mut labels: Vec<_> = labels.collect();
        labels.sort_unstable_by_key(|&(place, size, is_local, id)| (place, size == 0, is_local, id));
        labels.dedup_by_key(|&mut (place, ..)| place);
        // A label within a function must not hide the rest of it.
        labels.dedup_by(|(place, size, ..), (outer, outer_size, ..)| {
            *size == 0 && place.section == outer.section && place.offset - outer.offset < *outer_size
        });
        Self(labels.into_iter().map(|(place, size, _, id)| (place, size, id)).collect())
    }

    /// The symbol that holds `place`, and how far into it that is.
    pub fn at(&self, place: Place) -> Option<(SymbolId, u64)> {
        let &(start, size, id) = self.0[..self.0.partition_point(|&(start, ..)| start <= place)].last()?;
        let delta = place.offset.wrapping_sub(start.offset);
        (start.section == place.section && delta < size.max(1)).then_some((id, delta))
    }
}

/// An address wherever there is one, so that equal places compare equal.
pub(super) fn canonical(elf: &Elf<'_>, place: Place) -> Place {
    place.address(elf).map_or(place, Place::loaded)
}

pub(super) fn symbol_place(elf: &Elf<'_>, symbol: &Symbol<'_>) -> Option<Place> {
    Some(canonical(elf, Place { section: Some(symbol.section?), offset: symbol.value & !elf.mode_bit(symbol) }))
}

/// The place of a byte of the file, within the section that stores it.
pub(super) fn section_place(elf: &Elf<'_>, offset: Offset) -> Option<Place> {
    elf.sections.iter().find_map(|section| {
        let within = offset.0.checked_sub(section.offset.0).filter(|&within| within < section.file_size())?;
        Some(Place { section: Some(section.index), offset: within })
    })
}

/// A section's symbol goes by the section's name.
pub(super) fn symbol_name<'a>(elf: &Elf<'a>, symbol: &Symbol<'a>) -> &'a [u8] {
    let section = symbol.section.filter(|_| symbol.kind == abi::STT_SECTION && symbol.name.is_empty());
    section.and_then(|index| elf.section(index)).map_or(symbol.name, |section| section.name)
}

/// The readable form of a name, if it differs.
pub(super) fn demangled(name: &str) -> Option<String> {
    match demangle(name) {
        Cow::Owned(readable) => Some(readable),
        Cow::Borrowed(_) => None,
    }
}

/// Whether `wanted` is a readable name, or that name up to its parameters.
pub(crate) fn is_called(readable: &str, wanted: &str) -> bool {
    readable.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with('(') && !rest.ends_with(']'))
}

/// A name as a search sees it: mangled and not, in lower case.
pub(super) fn search_key(name: &str) -> Box<str> {
    format!("{name}\n{}", demangled(name).unwrap_or_default()).to_lowercase().into()
}

/// The key of each of the file's symbols, made when it is first needed, as demangling is slow.
pub(super) type SearchKeys = Vec<OnceCell<Box<str>>>;

impl Workbench<'_> {
    /// Tests whether a symbol's name, mangled or not and with its version, holds `text`. Case does not matter.
    pub(super) fn name_search(&self, text: &str) -> impl Fn(SymbolId) -> bool {
        let (elf, needle) = (self.elf(), text.trim().to_lowercase().replace("@@", "@"));
        let keys =
            self.search_keys.get_or_init(|| vec![OnceCell::new(); elf.dynamic_symbols.len() + elf.symbols.len()]);
        move |id: SymbolId| {
            let key = || {
                let name = self.name_of(id);
                let suffix = self.version_of(id).map(|version| format!("@{version}")).unwrap_or_default();
                let key = format!("{name}{suffix}\n{}{suffix}", demangled(&name).unwrap_or_default());
                key.to_lowercase().replace("@@", "@").into_boxed_str()
            };
            keys.get(id as usize)
                .map_or_else(|| key().contains(&needle), |known| known.get_or_init(key).contains(&needle))
        }
    }

    /// The symbols that go by exactly this name: mangled, readable, or readable without its parameters, and with or
    /// without a version.
    pub(super) fn symbols_named(&self, wanted: &str) -> Vec<SymbolId> {
        let (plain, version) = wanted.split_once('@').map_or((wanted, None), |(plain, version)| (plain, Some(version)));
        let has_version = |id: SymbolId| {
            version.is_none_or(|version| self.version_of(id).as_deref() == Some(version.trim_start_matches('@')))
        };
        let all = (1..self.symbol_count() as SymbolId).filter(|_| !plain.is_empty());
        let all = all.filter(|&id| self.symbol(id).is_none_or(|symbol| symbol.kind != abi::STT_FILE));
        let exact = all.clone().filter(|&id| {
            let name = self.name_of(id);
            name == wanted || name.split('@').next() == Some(plain) && has_version(id)
        });
        let exact: Vec<SymbolId> = exact.collect();
        if !exact.is_empty() {
            return exact;
        }
        let search = self.name_search(plain);
        all.filter(|&id| search(id) && has_version(id) && is_called(&demangle(&self.name_of(id)), plain)).collect()
    }

    pub(super) fn labels(&self) -> &Labels {
        self.labels.get_or_init(|| Labels::new(self.elf()))
    }

    /// One more than the highest [`SymbolId`].
    pub(super) fn symbol_count(&self) -> usize {
        (self.elf().dynamic_symbols.len() + self.elf().symbols.len() + self.edits.imports.len()).max(1)
    }

    pub(super) fn symbol_id(&self, entry: &Relocation) -> SymbolId {
        let (elf, table) = (self.elf(), self.map.table_of(entry));
        let (dynamic, index) = (elf.dynamic_symbols.len(), entry.symbol as usize);
        let id = match index.checked_sub(table.symbols(elf).len()) {
            _ if index == 0 => 0,
            Some(added) if entry.edited && added < self.edits.imports.len() => dynamic + elf.symbols.len() + added,
            Some(_) => 0,
            None if table.uses_dynamic_symbols => index,
            None => dynamic + index,
        };
        id as SymbolId
    }

    /// A symbol of the file itself.
    pub(super) fn symbol(&self, id: SymbolId) -> Option<Symbol<'_>> {
        let elf = self.elf();
        match id.checked_sub(elf.dynamic_symbols.len() as u32) {
            Some(index) => elf.symbols.get(index),
            None => elf.dynamic_symbols.get(id),
        }
    }

    pub(super) fn name_of(&self, id: SymbolId) -> Cow<'_, str> {
        let elf = self.elf();
        match (id as usize).checked_sub(elf.dynamic_symbols.len() + elf.symbols.len()) {
            Some(added) => self.edits.imports.get(added).map_or("", |import| &import.name).into(),
            None => String::from_utf8_lossy(self.symbol(id).map_or(b"", |symbol| symbol_name(elf, &symbol))),
        }
    }

    pub(super) fn version_of(&self, id: SymbolId) -> Option<String> {
        let added = (id as usize).checked_sub(self.elf().dynamic_symbols.len() + self.elf().symbols.len());
        match added {
            Some(added) => self.edits.imports.get(added)?.need.as_ref().map(|need| text(&need.version)),
            None => self.versions().of(id).map(|version| text(version.name)),
        }
    }

    pub(super) fn spot(&self, place: Place) -> Spot {
        let elf = self.elf();
        let place = canonical(elf, place);
        let section = Some(self.regions.at(place)).filter(|&id| id != Regions::NONE).map(|id| self.regions.name(id));
        let named = self.labels().at(place).map(|(id, delta)| {
            let mode_bit = self.symbol(id).map_or(0, |symbol| elf.mode_bit(&symbol));
            (demangle(&self.name_of(id)).into_owned(), delta & !mode_bit)
        });
        let from_debug_file = || {
            let names = self.debug_file.as_ref().map(|_| self.function_names())?;
            names.holding(place.address(elf)?.0).map(|(name, delta)| (demangle(name).into_owned(), delta))
        };
        let (symbol, delta) = named.or_else(from_debug_file).unzip();
        let label = match (&symbol, delta, section) {
            (Some(symbol), Some(0), _) => symbol.clone(),
            (Some(symbol), Some(delta), _) => format!("{symbol}+{delta:#x}"),
            (.., Some(section)) if place.section.is_some() => format!("{section}+{:#x}", place.offset),
            _ => format!("{:#x}", place.offset),
        };
        Spot {
            address: place.address(elf).map(Hex::from),
            file_offset: place.stored(elf).map(|(offset, _)| offset.into()),
            section: section.map(str::to_owned),
            symbol,
            delta: delta.map(Hex),
            label,
        }
    }
}
