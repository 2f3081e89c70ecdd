//! The output's `.symtab`, which names the code that runs.
//!
//! A moved function's names go to its copy, and the old entry becomes a local `name.orig`. A stripped file gets a
//! table made from `.dynsym`: debuggers and profilers would otherwise know only the old entries, which most calls no
//! longer pass through.

use object::elf as abi;
use rustc_hash::FxHashMap;

use super::Extension;
use super::sections::{OutputSection, Sections};
use crate::{Address, Error, Format, Symbol};

#[derive(Default)]
pub(super) struct SymbolEdits {
    /// The copy of the function at each address, and its size.
    copies: FxHashMap<Address, (Address, u64)>,
    added: Vec<(Vec<u8>, Address, u64)>,
}

impl SymbolEdits {
    pub fn is_empty(&self) -> bool {
        self.copies.is_empty() && self.added.is_empty()
    }
}

/// A symbol table in the making. Local symbols must come first.
struct Builder {
    format: Format,
    locals: Vec<u8>,
    globals: Vec<u8>,
    /// What follows the `old_strings` bytes that the string table has already.
    strings: Vec<u8>,
    old_strings: u64,
}

impl Builder {
    fn push(&mut self, symbol: Symbol<'_>) {
        symbol.write(&mut self.format.writer(if symbol.is_local() { &mut self.locals } else { &mut self.globals }));
    }

    fn name(&mut self, parts: &[&[u8]]) -> Result<u32, Error> {
        add_string(&mut self.strings, self.old_strings, parts)
    }
}

/// Appends a string to a table's new part, which starts at `start`, and returns its offset.
pub(super) fn add_string(strings: &mut Vec<u8>, start: u64, parts: &[&[u8]]) -> Result<u32, Error> {
    let offset = u32::try_from(start + strings.len() as u64);
    parts.iter().for_each(|part| strings.extend_from_slice(part));
    strings.push(0);
    offset.map_err(|_| Error::Refused("the names of the file's symbols would take more than 4 GB".into()))
}

pub(super) fn function_symbol(
    name_offset: u32,
    binding: abi::SymbolBind,
    raw_section: u16,
    value: u64,
    size: u64,
) -> Symbol<'static> {
    Symbol { name_offset, value, size, kind: abi::STT_FUNC, binding, raw_section, ..Symbol::default() }
}

impl<'a> Extension<'a> {
    /// Gives the names of the function at `old` to its copy. `.dynsym` keeps the old address, which is `&f`.
    pub fn move_function(&mut self, old: Address, copy: Address, size: u64) {
        self.symbol_edits.copies.insert(old, (copy, size));
    }

    /// Adds a local symbol, for code that is not the entry of one of the program's functions.
    pub fn add_function(&mut self, name: Vec<u8>, address: Address, size: u64) {
        self.symbol_edits.added.push((name, address, size));
    }

    pub(super) fn write_symbols(&self, sections: &mut Sections<'a>) -> Result<(), Error> {
        let elf = self.elf;
        let old = elf.section_of_kind(abi::SHT_SYMTAB).filter(|old| !old.is_allocated());
        let table = match old.and_then(|old| sections.number_of(old.index)) {
            Some(number) => number as usize,
            None if self.symbol_edits.is_empty() => return Ok(()),
            None => self.add_symbol_sections(sections),
        };
        let strings = sections.list[table].header.link as usize;
        if sections.list[strings].chunks.is_none() {
            return Err(Error::Damaged("the names of its symbols are not in a table of their own".into()));
        }
        let old_strings = sections.list[strings].header.size;
        let mut builder =
            Builder { format: elf.format, locals: Vec::new(), globals: Vec::new(), strings: Vec::new(), old_strings };
        self.fill(&mut builder, sections, old.is_none())?;

        let section = &mut sections.list[table];
        section.header.info = (builder.locals.len() / elf.format.symbol_size()) as u32;
        section.set_contents(builder.locals.into());
        section.append(builder.globals);
        sections.list[strings].append(builder.strings);
        Ok(())
    }

    /// Adds an empty `.symtab` with a copy of the dynamic strings, and returns its number.
    fn add_symbol_sections(&self, sections: &mut Sections<'a>) -> usize {
        let format = self.elf.format;
        let number = sections.list.len();
        let mut table = OutputSection::unloaded(".symtab", abi::SHT_SYMTAB, format.word_size() as u64);
        (table.header.entry_size, table.header.link) = (format.symbol_size() as u64, number as u32 + 1);
        let mut strings = OutputSection::unloaded(".strtab", abi::SHT_STRTAB, 1);
        strings.set_contents(self.elf.dynamic_symbols.strings.into());
        strings.append(vec![0]);
        sections.list.extend([table, strings]);
        number
    }

    fn fill(&self, builder: &mut Builder, sections: &Sections<'a>, is_stripped: bool) -> Result<(), Error> {
        let leading = self.leading_numbers();
        let source = if is_stripped { self.elf.dynamic_symbols } else { self.elf.symbols };
        builder.locals.resize(self.elf.format.symbol_size(), 0);
        for symbol in source.iter().skip(1).filter(|symbol| !is_stripped || symbol.section.is_some()) {
            let Some(symbol) = self.follow_section(symbol, sections) else { continue };
            let copy = self.symbol_edits.copies.get(&symbol.address());
            let Some(&(copy, size)) = copy.filter(|_| names_code(&symbol)) else {
                builder.push(symbol);
                continue;
            };
            let name_offset = builder.name(&[symbol.name, b".orig", no_breakpoint(symbol.name)])?;
            builder.push(Symbol { name_offset, binding: abi::STB_LOCAL, other: symbol.other & !3, ..symbol });
            builder.push(Symbol { value: copy.0, size, raw_section: self.number_at(&leading, copy), ..symbol });
        }
        for (name, address, size) in &self.symbol_edits.added {
            let name = builder.name(&[name, no_breakpoint(name)])?;
            builder.push(function_symbol(name, abi::STB_LOCAL, self.number_at(&leading, *address), address.0, *size));
        }
        Ok(())
    }

    /// The symbol as it must be in its section's new place, or `None` if that section is dropped.
    fn follow_section<'s>(&self, symbol: Symbol<'s>, sections: &Sections<'a>) -> Option<Symbol<'s>> {
        let Some(old) = symbol.section.and_then(|index| self.elf.section(index)) else { return Some(symbol) };
        let number = sections.number_of(old.index)?;
        let distance = sections.list[number as usize].header.address.0.wrapping_sub(old.address.0);
        // Linkers attach symbols such as `__ehdr_start` to the first section, although they lie outside it.
        let distance = if old.contains(symbol.address()) { distance } else { 0 };
        Some(Symbol { raw_section: number as u16, value: symbol.value.wrapping_add(distance), ..symbol })
    }
}

/// gdb takes a mangled name with a suffix for a clone of the function, and `break f` stops in every clone but a cold
/// one. So what is not an entry says that it is cold.
fn no_breakpoint(name: &[u8]) -> &'static [u8] {
    if name.starts_with(b"_Z") && memchr::memmem::find(name, b".cold").is_none() { b".cold" } else { b"" }
}

/// Assembly may give a function a size but no type. Names that start with `$` only mark a kind of contents.
fn names_code(symbol: &Symbol<'_>) -> bool {
    let is_label = symbol.kind == abi::STT_NOTYPE && symbol.size > 0 && !symbol.name.starts_with(b"$");
    symbol.section.is_some() && (symbol.is_function() || is_label)
}
