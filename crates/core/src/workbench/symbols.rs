//! The symbols of both tables, searched by name.

use bolt_web_elf::{Symbol, abi};
use serde::{Deserialize, Serialize};

use super::names::{SymbolId, demangled, symbol_place};
use super::{LARGEST_WINDOW, Spot, Workbench, constant, text};
use crate::Hex;

#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(default)]
pub struct SymbolQuery {
    /// Part of the name, or a hex value that lies within the symbol.
    pub text: String,
    pub only_functions: bool,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SymbolRow {
    /// Whether it is in `.dynsym`, and not `.symtab`.
    pub dynamic: bool,
    pub index: u32,
    pub name: String,
    pub demangled: Option<String>,
    pub version: Option<String>,
    /// Whether the version is the name's default one, which is written `name@@VERSION`.
    pub is_default_version: bool,
    pub value: Hex,
    pub size: u32,
    #[serde(rename = "type")]
    pub kind: String,
    pub binding: String,
    pub visibility: &'static str,
    pub defined: bool,
    /// Its section's name, or `UNDEF`, `ABS` or `COMMON`.
    pub section: String,
    pub spot: Option<Spot>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SymbolWindow {
    pub total: usize,
    pub start: usize,
    pub rows: Vec<SymbolRow>,
}

impl Workbench<'_> {
    /// The dynamic symbols come first.
    pub fn symbols(&self, query: &SymbolQuery, start: usize, count: usize) -> SymbolWindow {
        let found = self.find_symbols(query);
        let rows = found.iter().skip(start).take(count.min(LARGEST_WINDOW)).filter_map(|&id| self.symbol_row(id));
        SymbolWindow { total: found.len(), start, rows: rows.collect() }
    }

    /// Whether the file defines or imports `name`, which may be `name@VERSION`.
    pub fn has_symbol(&self, name: &str) -> bool {
        !self.symbols_named(name).is_empty()
    }

    pub fn all_symbols(&self, query: &SymbolQuery) -> Vec<SymbolRow> {
        self.find_symbols(query).into_iter().filter_map(|id| self.symbol_row(id)).collect()
    }

    fn find_symbols(&self, query: &SymbolQuery) -> Vec<SymbolId> {
        let (elf, search) = (self.elf(), self.name_search(&query.text));
        let symbols = (0..).zip(elf.dynamic_symbols.iter().chain(elf.symbols.iter()));
        let wanted = symbols.filter(|(_, symbol)| symbol.index != 0 && (symbol.is_function() || !query.only_functions));
        let number = Hex::searched(&query.text);
        let holds_number = |symbol: &Symbol<'_>| {
            let distance = number.and_then(|number| number.0.checked_sub(symbol.value));
            symbol.is_defined() && distance.is_some_and(|distance| distance < symbol.size.max(1))
        };
        let found = wanted.filter(|(id, symbol)| query.text.is_empty() || search(*id) || holds_number(symbol));
        found.map(|(id, _)| id).collect()
    }

    fn symbol_row(&self, id: SymbolId) -> Option<SymbolRow> {
        let (elf, symbol, name) = (self.elf(), self.symbol(id)?, self.name_of(id).into_owned());
        let section = symbol.section.and_then(|index| elf.section(index)).map(|section| text(section.name));
        let special = || constant(elf.special_section_name(&symbol), "", symbol.raw_section.into());
        Some(SymbolRow {
            dynamic: (id as usize) < elf.dynamic_symbols.len(),
            index: symbol.index,
            demangled: demangled(&name),
            name,
            version: self.version_of(id),
            is_default_version: self.versions().of(id).is_some_and(|version| version.is_default),
            value: Hex(symbol.value),
            size: symbol.size.try_into().unwrap_or(u32::MAX),
            kind: constant(elf.symbol_type_name(symbol.kind), "STT_", symbol.kind.0.into()),
            binding: constant(elf.binding_name(symbol.binding), "STB_", symbol.binding.0.into()),
            visibility: ["DEFAULT", "INTERNAL", "HIDDEN", "PROTECTED"][usize::from(symbol.visibility().0)],
            defined: symbol.is_defined(),
            section: section.unwrap_or_else(special),
            spot: symbol_place(elf, &symbol).filter(|_| symbol.kind != abi::STT_TLS).map(|place| self.spot(place)),
        })
    }
}
