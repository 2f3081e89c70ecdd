//! An object file with no code, whose `.llvm.call-graph-profile` steers lld's order of functions.
//!
//! The section holds one weight for each arc, and two `R_*_NONE` relocations name its caller and callee. The symbols
//! are weak, so that one which the link lacks is no error and pulls nothing from an archive.
//!
//! A linker keeps a protection only if every input has it. So the object also carries the program's own
//! `.note.gnu.property` (CET, BTI) and a `.note.GNU-stack`, without which GNU ld makes the stack executable.

use bolt_web_elf::abi::{self, SectionFlags, SectionType};
use bolt_web_elf::llvm::SHT_LLVM_CALL_GRAPH_PROFILE;
use bolt_web_elf::{Header, Section, Symbol};
use rustc_hash::FxHashMap;

use super::Lack;
use super::object::{FORMAT, add_string, assemble, section};
use super::order::named_arcs;
use crate::{Profile, Program};

const STRINGS: u32 = 1;
const SYMBOLS: u32 = 2;
const WEIGHTS: u32 = 3;

pub fn call_graph_object(profile: &Profile, program: &Program) -> Result<Vec<u8>, Lack> {
    let arcs = named_arcs(profile, program)?;
    let (mut strings, mut symbols) = (vec![0], vec![0; FORMAT.symbol_size()]);
    let (mut weights, mut relocations) = (Vec::new(), Vec::new());
    let mut indices: FxHashMap<&str, u32> = FxHashMap::default();
    for (caller, callee, count) in &arcs {
        for name in [caller, callee] {
            let index = *indices.entry(name).or_insert_with(|| add_weak_symbol(&mut symbols, &mut strings, name));
            FORMAT.writer(&mut relocations).u64(weights.len() as u64).u64(u64::from(index) << 32);
        }
        FORMAT.writer(&mut weights).u64(*count);
    }

    let mut section = |name: &str, kind: SectionType, flags: SectionFlags, link: u32, info: u32, entry_size: u64| {
        Section { flags, link, info, entry_size, ..section(&mut strings, name, kind) }
    };
    let no_flags = SectionFlags(0);
    let string_table = section(".strtab", abi::SHT_STRTAB, no_flags, 0, 0, 0);
    let mut sections: Vec<(Section<'_>, &[u8])> = vec![
        (section(".symtab", abi::SHT_SYMTAB, no_flags, STRINGS, 1, FORMAT.symbol_size() as u64), &symbols),
        (section(".llvm.call-graph-profile", SHT_LLVM_CALL_GRAPH_PROFILE, abi::SHF_EXCLUDE, SYMBOLS, 0, 8), &weights),
        (section(".rel.llvm.call-graph-profile", abi::SHT_REL, abi::SHF_INFO_LINK, SYMBOLS, WEIGHTS, 16), &relocations),
        (section(".note.GNU-stack", abi::SHT_PROGBITS, no_flags, 0, 0, 0), &[]),
    ];
    if !program.properties.is_empty() {
        sections.push((section(".note.gnu.property", abi::SHT_NOTE, abi::SHF_ALLOC, 0, 0, 0), &program.properties));
    }
    sections.insert(0, (string_table, &strings));
    Ok(assemble(&Header { file_type: abi::ET_REL, ..program.header }, &sections))
}

fn add_weak_symbol(symbols: &mut Vec<u8>, strings: &mut Vec<u8>, name: &str) -> u32 {
    let index = (symbols.len() / FORMAT.symbol_size()) as u32;
    let symbol = Symbol { name_offset: add_string(strings, name), binding: abi::STB_WEAK, ..Symbol::default() };
    symbol.write(&mut FORMAT.writer(symbols));
    index
}
