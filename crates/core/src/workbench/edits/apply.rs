//! Carries out each kind of edit on a relocation map.

use std::collections::{BTreeMap, HashMap};

use bolt_web_elf::abi::{self, RelocationType};
use bolt_web_elf::{Address, Class, Elf, FileKind, Place, RelocationId, RelocationMap, Symbol, Versions};

use super::lookup::{self, Names};
use super::versions::Libraries;
use super::{Applied, Edit, Import, validate};
use crate::{Error, Hex, Result, SignedHex};

pub(super) struct Editor<'a> {
    elf: &'a Elf<'a>,
    map: RelocationMap,
    applied: Applied,
    /// The position of each of `applied`'s imports.
    imports: HashMap<String, usize>,
    dynamic_names: Names<'a>,
    linker_names: Names<'a>,
    libraries: &'a Libraries<'a>,
}

impl<'a> Editor<'a> {
    pub fn new(elf: &'a Elf<'a>, versions: &'a Versions<'a>, libraries: &'a Libraries<'a>) -> Self {
        Self {
            elf,
            map: RelocationMap::read(elf),
            applied: Applied::default(),
            imports: HashMap::new(),
            dynamic_names: Names::new(elf, elf.dynamic_symbols, Some(versions)),
            linker_names: Names::new(elf, elf.symbols, None),
            libraries,
        }
    }

    /// Returns the ids that each edit changed. Entries are judged at the end, so that one can change in several steps.
    pub fn apply_all(&mut self, edits: &[Edit]) -> Result<Vec<Vec<u32>>> {
        let original = (!edits.is_empty()).then(|| self.map.clone());
        let mut last_edit: BTreeMap<RelocationId, usize> = BTreeMap::new();
        let mut changed = Vec::new();
        for (position, edit) in edits.iter().enumerate() {
            let ids = self.apply(edit).map_err(|error| edit.blame(position, error))?;
            last_edit.extend(ids.iter().map(|&id| (id, position)));
            changed.push(ids.iter().map(|id| id.0).collect());
        }
        for (id, position) in last_edit {
            let old = original.as_ref().and_then(|original| original.get(id));
            validate::entry(self.elf, &self.map, id, old).map_err(|error| edits[position].blame(position, error))?;
        }
        Ok(changed)
    }

    pub fn finish(self) -> (RelocationMap, Applied) {
        (self.map, self.applied)
    }

    fn apply(&mut self, edit: &Edit) -> Result<Vec<RelocationId>> {
        let find = |offset: &Hex, section: &Option<String>, index: &Option<usize>| {
            lookup::entry(self.elf, &self.map, *offset, section.as_deref(), *index)
        };
        match edit {
            Edit::SetAddend { offset, section, index, addend } => {
                let id = find(offset, section, index)?;
                self.map.set_addend(id, addend.0)?;
                if !self.map[id].has_addend {
                    return Err(Error::new("this entry has no addend, or keeps it among the bits of an instruction"));
                }
                Ok(vec![id])
            }
            Edit::SetSymbol { offset, section, index, symbol } => {
                let id = find(offset, section, index)?;
                self.set_symbol(id, symbol).map(|()| vec![id])
            }
            Edit::SetType { offset, section, index, kind, symbol, addend } => {
                let id = find(offset, section, index)?;
                self.set_type(id, kind, symbol.as_deref(), *addend).map(|()| vec![id])
            }
            Edit::Add { offset, section, kind, symbol, addend } => {
                let place = lookup::place(self.elf, *offset, section.as_deref())?;
                let symbol =
                    symbol.as_deref().map_or(Ok(0), |name| self.required_symbol(!self.elf.is_object(), name))?;
                Ok(vec![self.map.add(place, self.type_named(kind)?, symbol, addend.unwrap_or_default().0)?])
            }
            Edit::Remove { offset, section, index } => {
                let id = find(offset, section, index)?;
                self.map.remove(id)?;
                Ok(vec![id])
            }
            Edit::PointAt { offset, section, symbol } => {
                self.point_at(lookup::place(self.elf, *offset, section.as_deref())?, symbol)
            }
            Edit::RedirectImport { from, to } => self.redirect(from, to),
            Edit::AddImport { symbol, weak } => self.add_import(symbol, *weak).map(|()| Vec::new()),
            Edit::UpgradeCallGraph => self.upgrade_call_graph().map(|()| Vec::new()),
            // `changes.rs` and `loader.rs` make the rest, in the file that these edits give.
            _ => Ok(Vec::new()),
        }
    }

    fn set_symbol(&mut self, id: RelocationId, name: &str) -> Result<()> {
        let entry = self.map[id];
        let (place, class, is_dynamic) =
            (self.map.place(&entry), self.map.class(&entry), self.map.table_of(&entry).uses_dynamic_symbols);
        if place.section.is_none() && matches!(class, Class::Relative | Class::Irelative) {
            return self.point_at(place, name).map(drop);
        }
        let holds_address =
            place.section.is_none() && matches!(class, Class::Absolute | Class::GlobalData | Class::JumpSlot);
        if holds_address && self.symbol_index(is_dynamic, name)?.is_none() {
            let (kind, address) = self.unexported(name)?;
            return Ok(self.map.set(id, kind, 0, address.wrapping_add(entry.addend))?);
        }
        Ok(self.map.set_symbol(id, self.required_symbol(is_dynamic, name)?)?)
    }

    fn set_type(
        &mut self,
        id: RelocationId,
        name: &str,
        symbol: Option<&str>,
        addend: Option<SignedHex>,
    ) -> Result<()> {
        let (entry, kind) = (self.map[id], self.type_named(name)?);
        let description = self.map.types.describe(kind);
        let is_described = !description.formula.is_empty();
        let symbol = match symbol {
            Some(name) => self.required_symbol(self.map.table_of(&entry).uses_dynamic_symbols, name)?,
            None if is_described && !description.uses_symbol() => 0,
            None => entry.symbol,
        };
        let keeps_addend = description.uses_addend() || !is_described && description.class != Class::None;
        let addend = addend.map_or(if keeps_addend { entry.addend } else { 0 }, |addend| addend.0);
        Ok(self.map.set(id, kind, symbol, addend)?)
    }

    fn point_at(&mut self, place: Place, name: &str) -> Result<Vec<RelocationId>> {
        let existing = match self.map.all_at(place) {
            [] => None,
            &[id] => Some(id),
            _ => return Err(Error::new("several relocations apply there, so it is not a plain pointer")),
        };
        let class = existing.map(|id| self.map.class(&self.map[id]));
        let symbol = self.symbol_index(!self.elf.is_object(), name)?;
        // Nothing overrides a program's own definitions, so their addresses need no look-up.
        let own = symbol.and_then(|index| self.elf.dynamic_symbols.get(index));
        let own = own.filter(|symbol| symbol.is_defined() && self.elf.kind() != FileKind::Library);
        let (kind, symbol, addend) = match (symbol, own, existing, class) {
            (.., Some(class)) if !class.stores_address() && class != Class::None => {
                return Err(Error::new("the relocation there does not store a pointer"));
            }
            (Some(symbol), _, Some(id), Some(Class::GlobalData | Class::JumpSlot)) => (self.map[id].kind, symbol, 0),
            (_, Some(own), ..) => self.address_of(&own).map(|(kind, address)| (kind, 0, address))?,
            (Some(symbol), ..) => (self.type_of(Class::Absolute)?, symbol, 0),
            (None, ..) if self.elf.is_object() => return Err(unknown_symbol(name)),
            (None, ..) => self.unexported(name).map(|(kind, address)| (kind, 0, address))?,
        };
        match existing {
            Some(id) => self.map.set(id, kind, symbol, addend).map(|()| vec![id]).map_err(Error::from),
            None if self.elf.header.file_type == abi::ET_EXEC && kind == self.type_of(Class::Relative)? => {
                let (slot, target) = (Address(place.offset), Address(self.elf.format.wrap(addend.cast_unsigned())));
                validate::plain_slot(self.elf, &self.map, slot)?;
                self.map.set_pointer(self.elf, slot, target)?;
                Ok(Vec::new())
            }
            None => Ok(vec![self.map.add(place, kind, symbol, addend)?]),
        }
    }

    fn redirect(&mut self, from: &str, to: &str) -> Result<Vec<RelocationId>> {
        let is_dynamic = !self.elf.is_object();
        let symbols = self.names(is_dynamic).all(from);
        let uses = self.map.iter().filter(|(_, entry)| {
            self.map.table_of(entry).uses_dynamic_symbols == is_dynamic
                && entry.symbol != 0
                && symbols.contains(&entry.symbol)
        });
        let ids: Vec<RelocationId> = uses.map(|(id, _)| id).collect();
        if ids.is_empty() {
            let hint = if is_dynamic { "; for a function of the file itself, use replace-function" } else { "" };
            return Err(Error::new(format!("no relocation refers to {from}{hint}")));
        }
        ids.iter().try_for_each(|&id| self.set_symbol(id, to))?;
        Ok(ids)
    }

    fn add_import(&mut self, name: &str, weak: bool) -> Result<()> {
        let is_dynamic = !self.elf.is_object();
        let (plain, version) = name.split_once('@').map_or((name, None), |(plain, version)| (plain, Some(version)));
        let version = version.map(|version| version.trim_start_matches('@'));
        let is_word = |text: &str| !text.is_empty() && !text.contains(['\0', '@']) && text.trim() == text;
        if !is_word(plain) || !version.is_none_or(is_word) || name.starts_with('#') {
            return Err(Error::new("an import needs a name, or name@VERSION, without spaces around it"));
        }
        if self.names(is_dynamic).table.is_empty() || is_dynamic && self.elf.kind() == FileKind::StaticPie {
            return Err(Error::new("this file cannot import anything"));
        }
        if self.symbol_index(is_dynamic, name)?.is_some() {
            return Ok(());
        }
        let (stored, need) = match version {
            // A linker reads the version from the name.
            Some(version) if !is_dynamic => (format!("{plain}@{version}"), None),
            Some(version) => (plain.to_owned(), Some(self.libraries.need_of(plain, version)?)),
            None => (plain.to_owned(), self.libraries.default_need(plain)),
        };
        let in_full = need.as_ref().map(|need| format!("{plain}@{}", String::from_utf8_lossy(&need.version)));
        for alias in [name.to_owned(), plain.to_owned()].into_iter().chain(in_full) {
            self.imports.entry(alias).or_insert(self.applied.imports.len());
        }
        self.applied.imports.push(Import { name: stored, need, weak });
        Ok(())
    }

    fn upgrade_call_graph(&mut self) -> Result<()> {
        let graph = self.elf.call_graph(&self.map).filter(|_| self.elf.is_object());
        let graph = graph.ok_or_else(|| Error::new("the file has no call-graph profile"))?;
        if let Some(problem) = graph.problem {
            return Err(Error::new(format!("the call-graph profile is unusable: {problem}")));
        }
        self.applied.upgrades_call_graph = graph.is_old();
        Ok(())
    }

    fn names(&self, is_dynamic: bool) -> &Names<'a> {
        if is_dynamic { &self.dynamic_names } else { &self.linker_names }
    }

    fn symbol_index(&self, is_dynamic: bool, name: &str) -> Result<Option<u32>> {
        let names = self.names(is_dynamic);
        let added = self.imports.get(name).filter(|_| is_dynamic != self.elf.is_object());
        Ok(names.one(name)?.or(added.map(|position| (names.table.len() + position) as u32)))
    }

    fn required_symbol(&self, is_dynamic: bool, name: &str) -> Result<u32> {
        self.symbol_index(is_dynamic, name)?.ok_or_else(|| match self.linker_names.all(name).is_empty() {
            true => unknown_symbol(name),
            false => Error::new(format!("{name} is not a dynamic symbol, so the loader cannot look it up")),
        })
    }

    /// The type and addend of an entry that stores a plain address, or that of a symbol which only `.symtab` has.
    fn unexported(&self, name: &str) -> Result<(RelocationType, i64)> {
        if let Ok(Hex(address)) = name.parse() {
            self.elf.load_at(Address(address)).ok_or_else(|| Error::new(format!("{name} is outside every segment")))?;
            return Ok((self.type_of(Class::Relative)?, self.elf.format.signed(address)));
        }
        // An index stands for a dynamic symbol here.
        let found = if name.starts_with('#') { Vec::new() } else { self.linker_names.best(name) };
        match found.into_iter().filter_map(|index| self.elf.symbols.get(index)).collect::<Vec<_>>()[..] {
            [] => Err(unknown_symbol(name)),
            [symbol] => self.address_of(&symbol),
            [first, second, ..] => Err(Error::new(format!(
                "several symbols are called {name}; give an address, such as {} or {}",
                first.address(),
                second.address()
            ))),
        }
    }

    fn address_of(&self, symbol: &Symbol<'_>) -> Result<(RelocationType, i64)> {
        let is_loaded = |index: u32| self.elf.section(index).is_none_or(|section| section.is_allocated());
        if symbol.kind == abi::STT_TLS || !symbol.section.is_some_and(is_loaded) {
            return Err(Error::new(format!("{} has no address in this file", symbol.name.escape_ascii())));
        }
        let class = if symbol.kind == abi::STT_GNU_IFUNC { Class::Irelative } else { Class::Relative };
        Ok((self.type_of(class)?, self.elf.format.signed(symbol.value)))
    }

    fn type_of(&self, class: Class) -> Result<RelocationType> {
        self.map
            .types
            .of_class(class)
            .ok_or_else(|| Error::new("no relocation type that does this is known for this machine"))
    }

    fn type_named(&self, name: &str) -> Result<RelocationType> {
        self.map.types.named(name).ok_or_else(|| Error::new(format!("this machine has no relocation type {name}")))
    }
}

fn unknown_symbol(name: &str) -> Error {
    Error::new(format!("there is no symbol {name}; to use one from another file, put an add-import edit first"))
}
