//! The output's `.symtab`, which names the code that runs.
//!
//! A moved function's names go to its copy, and the old entry becomes a local `name.orig`. A stripped file gets a
//! table made from `.dynsym`: debuggers and profilers would otherwise know only the old entries, which most calls no
//! longer pass through.

use object::elf as abi;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Extension;
use super::sections::{OutputSection, Sections};
use crate::headers::LARGE_SECTION;
use crate::{Address, Elf, Error, Format, Section, Symbol};

#[derive(Default)]
pub(super) struct SymbolEdits {
    /// The copy of the function at each address, and its size.
    copies: FxHashMap<Address, (Address, u64)>,
    added: Vec<(Name, Address, u64)>,
}

enum Name {
    Given(Vec<u8>),
    /// That of the function at this address, if it has one, with a suffix.
    After(Address, &'static str),
}

impl SymbolEdits {
    pub fn is_empty(&self) -> bool {
        self.copies.is_empty() && self.added.is_empty()
    }
}

/// A symbol table in the making.
struct Builder {
    format: Format,
    /// The records of the local symbols, which must come first, and of the others.
    records: [Vec<u8>; 2],
    /// For each of the two, the positions of the symbols whose section's number does not fit, with that number.
    large_numbers: [Vec<(usize, u32)>; 2],
    /// What follows the `old_strings` bytes that the string table has already.
    strings: Vec<u8>,
    old_strings: u64,
}

impl Builder {
    fn push(&mut self, symbol: Symbol<'_>) {
        let half = usize::from(!symbol.is_local());
        let position = self.records[half].len() / self.format.symbol_size();
        let large = symbol.section.filter(|_| symbol.raw_section == LARGE_SECTION);
        self.large_numbers[half].extend(large.map(|number| (position, number)));
        symbol.write(&mut self.format.writer(&mut self.records[half]));
    }

    fn name(&mut self, parts: &[&[u8]]) -> Result<u32, Error> {
        add_string(&mut self.strings, self.old_strings, parts)
    }

    /// Fills in the section with the number `table`, and those that go with it.
    fn finish(self, list: &mut Vec<OutputSection<'_>>, table: usize) {
        let [local_count, global_count] = self.records.each_ref().map(|half| half.len() / self.format.symbol_size());
        let ([locals, globals], strings) = (self.records, list[table].header.link as usize);
        list[table].header.info = local_count as u32;
        list[table].set_contents(locals.into());
        list[table].append(globals);
        list[strings].append(self.strings);
        if self.large_numbers.iter().all(Vec::is_empty) {
            return;
        }
        let (mut numbers, mut bytes) = (vec![0; local_count + global_count], Vec::new());
        for (start, half) in [0, local_count].into_iter().zip(self.large_numbers) {
            half.into_iter().for_each(|(position, number)| numbers[start + position] = number);
        }
        for number in numbers {
            self.format.writer(&mut bytes).u32(number);
        }
        let mut section = OutputSection::unloaded(".symtab_shndx", abi::SHT_SYMTAB_SHNDX, 4);
        (section.header.link, section.header.entry_size) = (table as u32, 4);
        section.append(bytes);
        list.push(section);
    }
}

/// A symbol of the input or of a file that describes it, with its section in the input's numbers.
struct Source<'a> {
    symbol: Symbol<'a>,
    /// Whether the string table lacks its name.
    is_new: bool,
}

/// Appends a string to a table's new part, which starts at `start`, and returns its offset.
pub(super) fn add_string(strings: &mut Vec<u8>, start: u64, parts: &[&[u8]]) -> Result<u32, Error> {
    let offset = u32::try_from(start + strings.len() as u64);
    parts.iter().for_each(|part| strings.extend_from_slice(part));
    strings.push(0);
    offset.map_err(|_| Error::Refused("the names of the file's symbols would take more than 4 GB".into()))
}

pub(super) fn function_symbol(name_offset: u32, binding: abi::SymbolBind, value: u64, size: u64) -> Symbol<'static> {
    Symbol { name_offset, value, size, kind: abi::STT_FUNC, binding, ..Symbol::default() }
}

impl<'a> Extension<'a> {
    /// Gives the names of the function at `old` to its copy. `.dynsym` keeps the old address, which is `&f`.
    pub fn move_function(&mut self, old: Address, copy: Address, size: u64) {
        self.symbol_edits.copies.insert(old, (copy, size));
    }

    /// Adds a local symbol, for code that is not the entry of one of the program's functions.
    pub fn add_function(&mut self, name: Vec<u8>, address: Address, size: u64) {
        self.symbol_edits.added.push((Name::Given(name), address, size));
    }

    /// The same for a part of the function at `old`, which is named after it.
    pub fn add_part(&mut self, old: Address, suffix: &'static str, address: Address, size: u64) {
        self.symbol_edits.added.push((Name::After(old, suffix), address, size));
    }

    /// A stripped input's `.symtab` gets the symbols of `other`, such as the file in its `.gnu_debugdata`.
    pub fn add_names_of(&mut self, other: &'a Elf<'a>) {
        self.more_names = Some(other);
    }

    pub(super) fn write_symbols(&self, sections: &mut Sections<'a>) -> Result<(), Error> {
        let elf = self.elf;
        let old = elf.section_of_kind(abi::SHT_SYMTAB).filter(|old| !old.is_allocated());
        if let Some(table) = old.and_then(|old| sections.number_of(old.index)) {
            let symbols = elf.symbols.iter().skip(1).map(|symbol| Source { symbol, is_new: false });
            return self.fill(sections, table as usize, symbols);
        }
        let exported = || elf.dynamic_symbols.iter().filter(|symbol| symbol.section.is_some());
        let mut more = self.more_names.map_or(Vec::new(), |other| self.symbols_of(other, true));
        if !more.is_empty() {
            let known: FxHashSet<_> = exported().map(|symbol| (symbol.name, symbol.value)).collect();
            more.retain(|Source { symbol, .. }| symbol.is_defined() && !known.contains(&(symbol.name, symbol.value)));
        }
        let SymbolEdits { copies, added } = &self.symbol_edits;
        if more.is_empty()
            && !added.iter().any(|(name, ..)| matches!(name, Name::Given(_)))
            && !exported().any(|symbol| copies.contains_key(&symbol.address()))
        {
            return Ok(());
        }
        let table = self.add_symbol_sections(sections, elf.dynamic_symbols.strings);
        self.fill(sections, table, exported().map(|symbol| Source { symbol, is_new: false }).chain(more))
    }

    /// Adds the `.symtab` of the output's debug file, if the input's, `old`, has one.
    pub(super) fn write_debug_symbols(&self, sections: &mut Sections<'a>, old: &Elf<'a>) -> Result<(), Error> {
        if old.symbols.is_empty() {
            return Ok(());
        }
        let table = self.add_symbol_sections(sections, old.symbols.strings);
        self.fill(sections, table, self.symbols_of(old, false))
    }

    /// Leaves out the symbols of sections that the input does not load.
    fn symbols_of(&self, other: &Elf<'a>, is_new: bool) -> Vec<Source<'a>> {
        let loaded = self.elf.sections.iter().filter(|section| section.is_allocated());
        let numbers: FxHashMap<_, _> = loaded.map(|section| ((section.address, section.name), section.index)).collect();
        let number_of = |theirs: &Section<'a>| {
            let by_address = || self.elf.section_at(theirs.address).filter(|_| theirs.is_allocated());
            numbers.get(&(theirs.address, theirs.name)).copied().or_else(|| Some(by_address()?.index))
        };
        let renumber = |symbol: Symbol<'a>| match symbol.section {
            Some(index) => Some(symbol.in_section(number_of(other.section(index)?)?)),
            None => Some(symbol),
        };
        other.symbols.iter().skip(1).filter_map(renumber).map(|symbol| Source { symbol, is_new }).collect()
    }

    /// Adds an empty `.symtab` whose names start as `old_strings`, and returns its number.
    fn add_symbol_sections(&self, sections: &mut Sections<'a>, old_strings: &'a [u8]) -> usize {
        let format = self.elf.format;
        let number = sections.list.len();
        let mut table = OutputSection::unloaded(".symtab", abi::SHT_SYMTAB, format.word_size() as u64);
        (table.header.entry_size, table.header.link) = (format.symbol_size() as u64, number as u32 + 1);
        let mut strings = OutputSection::unloaded(".strtab", abi::SHT_STRTAB, 1);
        strings.set_contents(old_strings.into());
        strings.append(vec![0]);
        sections.list.extend([table, strings]);
        number
    }

    fn fill(
        &self,
        sections: &mut Sections<'a>,
        table: usize,
        symbols: impl IntoIterator<Item = Source<'a>>,
    ) -> Result<(), Error> {
        let strings = &sections.list[sections.list[table].header.link as usize];
        if strings.chunks.is_none() {
            return Err(Error::Damaged("the names of its symbols are not in a table of their own".into()));
        }
        let (format, old_strings, leading) = (self.elf.format, strings.header.size, self.leading_numbers());
        let records = [vec![0; format.symbol_size()], Vec::new()];
        let mut builder =
            Builder { format, records, large_numbers: Default::default(), strings: Vec::new(), old_strings };
        let mut names = FxHashMap::default();
        for Source { symbol, is_new } in symbols {
            let Some(mut symbol) = self.follow_section(symbol, sections) else { continue };
            if is_new {
                symbol.name_offset = builder.name(&[symbol.name])?;
            }
            if symbol.is_function() && symbol.is_defined() {
                names.insert(symbol.address(), symbol.name);
            }
            let copy = self.symbol_edits.copies.get(&symbol.address());
            let Some(&(copy, size)) = copy.filter(|_| names_code(&symbol)) else {
                builder.push(symbol);
                continue;
            };
            let name_offset = builder.name(&[symbol.name, b".orig", no_breakpoint(symbol.name)])?;
            builder.push(Symbol { name_offset, binding: abi::STB_LOCAL, other: symbol.other & !3, ..symbol });
            builder.push(Symbol { value: copy.0, size, ..symbol }.in_section(self.number_at(&leading, copy)));
        }
        for (name, address, size) in &self.symbol_edits.added {
            let name = match name {
                Name::Given(name) => Some((&name[..], "")),
                Name::After(old, suffix) => names.get(old).map(|&name| (name, *suffix)),
            };
            let Some((stem, suffix)) = name else { continue };
            let last = if suffix == ".cold" { b"" } else { no_breakpoint(stem) };
            let symbol =
                function_symbol(builder.name(&[stem, suffix.as_bytes(), last])?, abi::STB_LOCAL, address.0, *size);
            builder.push(symbol.in_section(self.number_at(&leading, *address)));
        }
        builder.finish(&mut sections.list, table);
        Ok(())
    }

    /// The symbol as it must be in its section's new place, or `None` if that section is dropped.
    fn follow_section<'s>(&self, symbol: Symbol<'s>, sections: &Sections<'a>) -> Option<Symbol<'s>> {
        let Some(old) = symbol.section.and_then(|index| self.elf.section(index)) else { return Some(symbol) };
        let number = sections.number_of(old.index)?;
        let distance = sections.list[number as usize].header.address.0.wrapping_sub(old.address.0);
        // Linkers attach symbols such as `__ehdr_start` to the first section, although they lie outside it.
        let distance = if old.contains(symbol.address()) { distance } else { 0 };
        Some(Symbol { value: symbol.value.wrapping_add(distance), ..symbol }.in_section(number))
    }
}

/// gdb takes a mangled name with a suffix for a clone of the function, and `break f` stops in every clone but a cold
/// one. So what is not an entry says that it is cold.
fn no_breakpoint(name: &[u8]) -> &'static [u8] {
    if name.starts_with(b"_Z") && !memchr::memchr_iter(b'.', name).any(|dot| name[dot..].starts_with(b".cold")) {
        b".cold"
    } else {
        b""
    }
}

/// Assembly may give a function a size but no type. Names that start with `$` only mark a kind of contents.
fn names_code(symbol: &Symbol<'_>) -> bool {
    let is_label = symbol.kind == abi::STT_NOTYPE && symbol.size > 0 && !symbol.name.starts_with(b"$");
    symbol.section.is_some() && (symbol.is_function() || is_label)
}
