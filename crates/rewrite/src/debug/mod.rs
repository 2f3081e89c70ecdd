//! Translates what debuggers and tracers know about moved code: DWARF and static probes.

mod dwarf;
mod forms;
mod lines;
mod lists;
mod probes;
mod translator;
mod units;

use bolt_web_elf::Elf;
use bolt_web_elf::extend::Extension;
pub use probes::static_probes;
use translator::Translator;

use crate::{AddressMap, Warning};

/// Whether the file has anything to translate, and so needs an [`AddressMap`].
pub fn is_wanted(elf: &Elf<'_>) -> bool {
    elf.has_dwarf() || elf.section_named(probes::SECTION).is_some()
}

/// Gives `extension` the translated sections. What cannot be translated is left for
/// [`Extension::mark_rewritten`] to remove, and the result is then a warning.
#[must_use]
pub fn translate(map: AddressMap, extension: &mut Extension<'_>) -> Option<Warning> {
    let translator = Translator::new(extension.elf(), map);
    probes::translate(&translator, extension);
    dwarf::translate(&translator, extension).err().map(Warning::DebugInfoRemoved)
}

/// Why DWARF cannot be translated.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Unreadable(#[from] gimli::Error),
    #[error("{0}")]
    Unwritable(#[from] gimli::write::Error),
    #[error("{0}")]
    Section(#[from] bolt_web_elf::Error),
    #[error("{0}")]
    Unsupported(&'static str),
}

/// All the CPUs whose code we move are little-endian.
type Slice<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;
type Buffer = gimli::write::EndianVec<gimli::LittleEndian>;

fn buffer() -> Buffer {
    Buffer::new(gimli::LittleEndian)
}
