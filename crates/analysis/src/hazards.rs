//! Code that something else knows by its address, so that a copy would not do.

use bolt_web_elf::Address;
use bolt_web_isa::{Decode, Flow, Memory, Operation};
use memchr::memmem;

use crate::image::Pointer;
use crate::{Block, Error, Image, Stay, Unit};

/// Language runtimes that find their frames, or their garbage collector's roots, by return address: a name, and a
/// string that each program of theirs holds, backwards, so that this program does not hold it.
const RUNTIMES: [(&str, &[u8]); 4] = [
    ("Go", b"[ kcats 0g :emitnur"),
    ("OCaml", b"\0MARAPNURLMACO\0"),
    ("Haskell", b")\"SEY\" ,\"STR CHG\"("),
    ("Dart", b"\0snoitcurtsnItohspanSmVtraDk_\0"),
];

/// A name, and the start or end of the symbols of functions that must stay.
const FIXED_FUNCTIONS: [(&str, &[u8]); 9] = [
    ("V8", b"Builtins_"),
    ("V8", b"v8_internal_simulator_Probe"),
    ("HotSpot", b"SafeFetch"),
    ("HotSpot", b"_SafeFetch"),
    ("OCaml", b"caml_system"),
    // Each looks for its own address among the frames. Rust has two ways to mangle them.
    ("Rust's backtrace", b"_ZN3std9backtrace9Backtrace7capture"),
    ("Rust's backtrace", b"_ZN3std9backtrace9Backtrace13force_capture"),
    ("Rust's backtrace", b"_9Backtrace7capture"),
    ("Rust's backtrace", b"_9Backtrace13force_capture"),
];

/// Refuses a file whose language runtime could not find its way in moved code.
pub(crate) fn refuse_foreign_runtimes(image: &Image<'_>) -> Result<(), Error> {
    let elf = image.elf;
    if [".gopclntab", ".go.buildinfo", ".note.go.buildid"].iter().any(|name| elf.section_named(name).is_some()) {
        return Err(Error::Runtime("Go"));
    }
    // Libraries of these languages hold no runtime, but export the tables that it reads.
    for symbol in elf.dynamic_symbols.iter() {
        if symbol.name.starts_with(b"caml") && symbol.name.ends_with(b"frametable") {
            return Err(Error::Runtime("OCaml"));
        } else if symbol.name == b"stg_upd_frame_info" || symbol.name.starts_with(b"stg_ap_") {
            return Err(Error::Runtime("Haskell"));
        }
    }
    RUNTIMES.iter().find(|(_, marker)| holds(image, marker)).map_or(Ok(()), |&(name, _)| Err(Error::Runtime(name)))
}

pub(crate) fn embeds_v8(image: &Image<'_>) -> bool {
    holds(image, b"enilopmarTyrtnEreterpretnI")
}

/// Whether Rust's `Backtrace` may be in the file, with no symbol to know it by.
pub(crate) fn hides_rust_backtraces(image: &Image<'_>) -> bool {
    image.elf.symbols.is_empty() && holds(image, b"ECARTKCAB_BIL_TSUR")
}

/// Whether a small function hands its own address to another, as one that captures a backtrace does.
pub(crate) fn passes_own_address<I: Decode>(image: &Image<'_>, unit: &Unit) -> bool {
    let passes = |block: &Block| {
        let (mut address, mut values) = (block.address, [None; 32]);
        while let Some(instruction) = I::decode(image.code_at(address), address) {
            if address == block.last_instruction() {
                // A function that calls itself through a register passes nothing.
                let arguments = I::ABI.usable & !instruction.reads;
                return arguments.iter().any(|register| values[usize::from(register.0)] == Some(unit.start()));
            }
            let sum = |memory: Memory| {
                let base = memory.base.map_or(Some(0), |base| values[usize::from(base.0)]);
                base.filter(|_| memory.index.is_none()).map(|base: u64| base.wrapping_add_signed(memory.displacement))
            };
            let (to, value) = match I::operation(&image.code_at(address)[..instruction.length.into()], address) {
                Operation::Sum { to, sum: memory } => (Some(to), sum(memory)),
                Operation::Load { to, from, width: 8, .. } => (Some(to), sum(from).and_then(|it| image.pointer_in(it))),
                _ => (None, None),
            };
            // An address that the function uses itself, as by storing it, is no mere argument.
            for register in (instruction.reads | instruction.writes).iter() {
                values[usize::from(register.0)] = value.filter(|_| Some(register) == to);
            }
            address += u64::from(instruction.length);
            if address > block.last_instruction() {
                break;
            }
        }
        false
    };
    let mut calls =
        unit.blocks.iter().filter(|block| !matches!(block.flow, Flow::Next | Flow::Branch(_) | Flow::Return));
    unit.blocks.len() < 64 && calls.any(passes)
}

fn holds(image: &Image<'_>, backwards: &[u8]) -> bool {
    let text: Vec<u8> = backwards.iter().rev().copied().collect();
    let strings = image.data().into_iter().map(|(_, bytes)| bytes).chain([image.elf.dynamic_strings()]);
    strings.into_iter().any(|bytes| memmem::find(bytes, &text).is_some())
}

/// Addresses whose functions must stay, and why.
pub(crate) fn fixed_code<I: Decode>(image: &Image<'_>, stored: &[Pointer]) -> Vec<(u64, Stay)> {
    let elf = image.elf;
    let mut fixed: Vec<(u64, Stay)> = Vec::new();
    for &(start, bytes) in &image.code {
        let found = I::ABI.signal_returns.iter().flat_map(|pattern| memmem::find_iter(bytes, pattern));
        fixed.extend(found.map(|offset| (start + offset as u64, Stay::SignalReturn)));
    }
    if elf.has_text_relocations() {
        fixed.extend(image.relocations.loaded().map(|(_, entry)| (entry.offset, Stay::TextRelocation)));
    }
    for symbol in elf.symbols.iter().chain(elf.dynamic_symbols.iter()) {
        let owner =
            FIXED_FUNCTIONS.iter().find(|(_, part)| symbol.name.starts_with(part) || symbol.name.ends_with(part));
        fixed.extend(owner.map(|&(name, _)| (symbol.value, Stay::Runtime(name))));
    }
    fixed.extend(elf.xray_sleds(image.relocations).iter().map(|sled| (sled.address.0, Stay::XRaySled)));
    let sequences = stored.iter().filter_map(|pointer| restartable_sequence(image, pointer));
    fixed.extend(sequences.flatten().map(|address| (address, Stay::RestartableSequence)));
    fixed
}

/// The first instruction and the abort handler, if `pointer` is the `start_ip` of a `struct rseq_cs`: 32 aligned bytes
/// of version and flags, start, length and handler.
fn restartable_sequence(image: &Image<'_>, pointer: &Pointer) -> Option<[u64; 2]> {
    let descriptor = pointer.slot.checked_sub(8).filter(|descriptor| descriptor % 32 == 0)?;
    let word = |offset| image.elf.word_at(Address(descriptor + offset));
    let handler = image.pointer_in(descriptor + 24).filter(|&handler| image.is_code(handler))?;
    // The kernel demands a signature before the handler, and a handler is never a function of its own.
    let is_function = image.frames.covering(handler).is_some_and(|index| image.frames.fdes[index].start == handler);
    let starts_function =
        image.frames.covering(pointer.address).is_some_and(|index| image.frames.fdes[index].start == pointer.address);
    let is_descriptor =
        word(0)? & !(7 << 32) == 0 && (2..4096).contains(&word(16)?) && !is_function && !starts_function;
    is_descriptor.then_some([pointer.address, handler])
}
