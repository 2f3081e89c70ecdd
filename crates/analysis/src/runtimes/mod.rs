//! Language runtimes and other programs that know their code by its address or its bytes, one to a file.
//!
//! Each is recognised by a section, a symbol or a string. That is evidence: a file that has none of them is taken to
//! hold no such runtime.

mod checksums;
mod dart;
pub(crate) mod dotnet;
mod go;
mod gprof;
mod haskell;
mod hotspot;
mod ocaml;
pub(crate) mod rust;
pub(crate) mod v8;
mod valgrind;

use bolt_web_elf::Elf;
use bolt_web_parallel::*;
use memchr::memmem;

use crate::{Error, Image, Stay};

type Recogniser = fn(&Elf<'_>) -> bool;

/// These look up every return address, so none of their code can move.
const REFUSED: [(&str, Recogniser); 5] = [
    ("Go", go::is_in),
    (ocaml::NAME, ocaml::is_in),
    ("Haskell", haskell::is_in),
    ("Dart", dart::is_in),
    (".NET Native AOT", dotnet::is_native_aot),
];

/// A runtime's name, and how the symbols of its functions that must stay begin or end.
type FixedSymbols = (&'static str, &'static [&'static [u8]]);
const FIXED: [FixedSymbols; 4] = [v8::FIXED, hotspot::FIXED, ocaml::FIXED, rust::FIXED];

fn refuse_immovable(elf: &Elf<'_>) -> Result<(), Error> {
    REFUSED.par_iter().find_map_first(|&(name, is_in)| is_in(elf).then_some(Error::Runtime(name))).map_or(Ok(()), Err)
}

/// Refuses the files that could be rewritten, but are known not to work afterwards.
pub fn refuse_fragile(elf: &Elf<'_>) -> Result<(), Error> {
    let refusal =
        checksums::module_in(elf).map(Error::Checksum).or_else(|| valgrind::is_tool(elf).then_some(Error::Valgrind));
    refusal.or_else(|| gprof::is_in(elf).then_some(Error::Gprof)).map_or_else(|| refuse_immovable(elf), Err)
}

/// Why the function with this symbol must stay, if it must.
pub(crate) fn fixes(symbol: &[u8]) -> Option<Stay> {
    let matches = |part: &&[u8]| symbol.starts_with(part) || symbol.ends_with(part);
    FIXED.iter().find(|(_, parts)| parts.iter().any(matches)).map(|&(name, _)| Stay::Runtime(name))
}

/// Whether a file holds a string. The compiler stores the string backwards, or else bolt-web would hold it too, and
/// would refuse to rewrite itself.
macro_rules! holds {
    ($elf:expr, $text:literal) => {
        super::holds_reversed($elf, &const { super::reversed(*$text) })
    };
}
use holds;

const fn reversed<const N: usize>(mut text: [u8; N]) -> [u8; N] {
    text.reverse();
    text
}

fn holds_reversed(elf: &Elf<'_>, reversed: &[u8]) -> bool {
    // The optimiser must not undo the reversal.
    let text: Vec<u8> = std::hint::black_box(reversed).iter().rev().copied().collect();
    let mut strings = Image::data_of(elf).into_iter().map(|(_, bytes)| bytes).chain([elf.dynamic_strings()]);
    strings.any(|bytes| memmem::find(bytes, &text).is_some())
}
