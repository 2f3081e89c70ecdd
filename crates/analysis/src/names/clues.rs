//! What a function's code refers to.

use std::ops::Range;

use bolt_web_elf::{Address, Elf, RelocationMap};
use bolt_web_isa::{Decode, Flow, for_machine};
use bolt_web_parallel::*;

use super::is_code;
use super::sweep::Sweep;

/// Of a longer string only the start is read.
const LONGEST_STRING: usize = 120;
const SHORTEST_STRING: usize = 4;

/// Each list is sorted, and has no repeats.
#[derive(Clone, Default)]
pub struct Clues<'a> {
    pub strings: Vec<&'a str>,
    /// The functions and PLT stubs that it calls or jumps to.
    pub callees: Vec<u64>,
    /// The imports that it calls through their slots, with no stub.
    pub imports: Vec<&'a str>,
    /// The functions whose address it takes.
    pub mentioned: Vec<u64>,
}

pub fn clues<'a>(elf: &Elf<'a>, functions: &[Range<u64>]) -> Vec<Clues<'a>> {
    let relocations = RelocationMap::read_loaded(elf);
    let read = |code| for_machine!(elf.header.machine.0, I => read::<I>(elf, &relocations, code)).unwrap_or_default();
    functions.par_iter().with_min_len(64).map(read).collect()
}

fn read<'a, I: Decode>(elf: &Elf<'a>, relocations: &RelocationMap, code: &Range<u64>) -> Clues<'a> {
    let mut clues = Clues::default();
    let import = |slot| {
        let symbol = relocations.symbol(elf, relocations.at(Address(slot))?.1).filter(|it| it.is_function())?;
        str::from_utf8(symbol.name).ok()
    };
    for step in Sweep::<I>::new(elf, relocations, code.start, code.end.saturating_sub(code.start)) {
        if let Flow::Call(target) | Flow::Jump(target) | Flow::Branch(target) = step.flow {
            clues.callees.extend(Some(target).filter(|target| !code.contains(target)));
        }
        clues.imports.extend(step.slot.and_then(import));
        match step.made {
            Some(address) if is_code(elf, address) => clues.mentioned.push(address),
            address => clues.strings.extend(address.and_then(|address| string_at(elf, address))),
        }
    }
    for list in [&mut clues.strings, &mut clues.imports] {
        list.sort_unstable();
        list.dedup();
    }
    for list in [&mut clues.callees, &mut clues.mentioned] {
        list.sort_unstable();
        list.dedup();
    }
    clues
}

/// Rust's strings have no terminator, so any byte that is not text ends one, if it is long enough to be no accident.
fn string_at<'a>(elf: &Elf<'a>, address: u64) -> Option<&'a str> {
    // Small numbers would pass for the addresses of the file's first tables.
    let is_data =
        elf.section_at(Address(address)).is_none_or(|section| section.kind == bolt_web_elf::abi::SHT_PROGBITS);
    let bytes = elf.bytes_at(Address(address)).filter(|_| is_data)?;
    let is_text = |byte: &&u8| matches!(byte, b' '..=b'~' | b'\n' | b'\t' | b'\r');
    let length = bytes.iter().take(LONGEST_STRING).take_while(is_text).count();
    let shortest = if bytes.get(length) == Some(&0) { SHORTEST_STRING } else { 4 * SHORTEST_STRING };
    str::from_utf8(&bytes[..length]).ok().filter(|_| length >= shortest)
}
