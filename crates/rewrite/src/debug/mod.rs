//! Translates what debuggers and tracers know about moved code: DWARF and static probes.

mod dwarf;
mod forms;
mod lines;
mod lists;
mod probes;
mod translator;
mod units;

use bolt_web_analysis::unwind::Frames;
use bolt_web_elf::Elf;
use bolt_web_elf::extend::{Extension, Unloaded};
use bolt_web_isa::Isa;
pub use probes::static_probes;
use translator::Translator;

use crate::copy::UnitCopy;
use crate::{AddressMap, Plan, Warning, unwind};

const FRAMES: &str = ".debug_frame";

/// Whether the file describes its code in a way that takes an [`AddressMap`] of all of it. Static probes do not.
pub(crate) fn is_in(elf: &Elf<'_>) -> bool {
    elf.has_dwarf() || elf.debug_section(FRAMES).is_some()
}

/// Gives `extension` the translated sections. What cannot be translated is left for
/// [`Extension::mark_rewritten`] to remove, and the result is then a warning.
#[must_use]
pub fn translate(map: AddressMap, extension: &mut Extension<'_>) -> Vec<Warning> {
    let debug_size = extension.debug_file().map_or(0, |(file, _)| file.data.len());
    let translator = Translator::new(extension.elf(), debug_size, map);
    probes::translate(&translator, extension);
    in_each_file(extension, |file, sections| {
        dwarf::translate(&translator, file, sections).unwrap_or_else(|failure| Some(Warning::DebugInfoRemoved(failure)))
    })
}

/// The same for `.debug_frame`, which takes more than the map tells: how far each probe has moved the stack pointer.
pub(crate) fn translate_frames<I: Isa>(plan: &Plan<'_>, copies: &[UnitCopy], out: &mut Extension<'_>) -> Vec<Warning> {
    let translate = |file: &Elf<'_>, sections: &mut Unloaded| {
        let Some(old) = file.debug_section(FRAMES).filter(|old| !old.is_allocated()) else { return Ok(()) };
        let old = file.section_contents(old)?;
        let frames = Frames::parse_debug_frame(&old, |address| plan.image.is_code(address));
        let frames = frames.ok_or(Failure::Unsupported("a record is damaged, or of an unknown kind"))?;
        sections.set(FRAMES, unwind::debug_frame::<I>(plan, copies, &frames));
        Ok(())
    };
    in_each_file(out, |file, sections| translate(file, sections).err().map(Warning::DebugFramesRemoved))
}

/// Shows `visit` the program and any debug file, each with the sections of the file that takes its place.
fn in_each_file(out: &mut Extension<'_>, visit: impl Fn(&Elf<'_>, &mut Unloaded) -> Option<Warning>) -> Vec<Warning> {
    let own = visit(out.elf(), out.unloaded());
    own.into_iter().chain(out.debug_file().and_then(|(file, sections)| visit(file, sections))).collect()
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
