//! What a stripped file still tells of its functions. These are guesses, by which people read and choose functions.

mod clues;
mod ifuncs;
mod start_up;
mod sweep;

use bolt_web_elf::{Address, Elf, RelocationMap};
use bolt_web_isa::for_machine;
pub use clues::{Clues, clues};

use crate::image::is_plt;

/// Names for the functions that the loader and the C library know by their role, the best for each address first.
/// `symbol` gives the name of the IFUNC whose resolver is at an address.
pub fn inferred_names<'s>(elf: &Elf<'_>, symbol: &dyn Fn(u64) -> Option<&'s str>) -> Vec<(u64, String)> {
    let relocations = RelocationMap::read_loaded(elf);
    let mut names = start_up::steps(elf, &relocations);
    for_machine!(elf.header.machine.0, I => {
        names.splice(..0, start_up::main::<I>(elf, &relocations).map(|main| (main, "main".to_owned())));
        names.extend(ifuncs::names::<I>(elf, &relocations, symbol));
    });
    names
}

/// Whether a function of the file may start at `address`.
fn is_code(elf: &Elf<'_>, address: u64) -> bool {
    let is_executable = elf.load_at(Address(address)).is_some_and(|load| load.is_executable());
    let in_section = || elf.section_at(Address(address)).is_some_and(|it| it.is_executable() && !is_plt(it));
    address != 0 && is_executable && (elf.sections.is_empty() || in_section())
}
