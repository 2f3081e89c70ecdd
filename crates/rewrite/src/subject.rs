//! The file to be rewritten, once it is known to be one that can be.

use bolt_web_analysis::{Analysis, Image};
use bolt_web_elf::extend::rewritten;
use bolt_web_elf::{Elf, FileKind, RelocationMap, abi};
use bolt_web_isa::{CounterScheme, Environment, Isa, Task, with_isa};

use crate::Error;

/// The steps of a rewrite, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Analysing,
    Arranging,
    Copying,
    Linking,
    Writing,
    Verifying,
}

/// Is told how many of a stage's steps are done, and how many it has.
pub type Progress<'a> = &'a dyn Fn(Stage, u64, u64);

/// What is done to an analysed file, whatever its CPU.
pub(crate) trait Job {
    type Output;

    fn run<I: Isa>(self, image: &Image<'_>, analysis: Analysis) -> Result<Self::Output, Error>;
}

/// Checks and analyses `elf`, and then runs `job` on it.
pub(crate) fn with_analysis<J: Job>(elf: &Elf<'_>, progress: Progress<'_>, job: J) -> Result<J::Output, Error> {
    struct Analyse<'a, J>(&'a Image<'a>, Progress<'a>, J);

    impl<J: Job> Task for Analyse<'_, J> {
        type Output = Result<J::Output, Error>;

        fn run<I: Isa>(self) -> Self::Output {
            let Self(image, progress, job) = self;
            job.run::<I>(image, Analysis::of::<I>(image, &|done, total| progress(Stage::Analysing, done, total))?)
        }
    }

    refuse_unfit(elf)?;
    let relocations = RelocationMap::read_loaded(elf);
    if let Some(damage) = relocations.diagnostics.first() {
        return Err(bolt_web_elf::Error::Damaged(damage.to_string()).into());
    }
    let image = Image::new(elf, &relocations)?;
    with_isa(elf.header.machine.0, Analyse(&image, progress, job)).ok_or(Error::Machine)?
}

/// Says why `elf` cannot be rewritten, as far as its headers show.
pub fn refuse_unfit(elf: &Elf<'_>) -> Result<(), Error> {
    struct Nothing;

    impl Task for Nothing {
        type Output = ();

        fn run<I: Isa>(self) {}
    }

    elf.require_sound()?;
    let is_wide_and_little = elf.header.ident[4..6] == [2, 1];
    match elf.kind() {
        FileKind::Object => Err(Error::Kind("an object file")),
        FileKind::Core => Err(Error::Kind("a core dump")),
        FileKind::Unknown => Err(Error::Kind("an ELF file of an unknown type")),
        _ if !is_wide_and_little || with_isa(elf.header.machine.0, Nothing).is_none() => Err(Error::Machine),
        _ if rewritten(elf).is_some() => Err(Error::AlreadyRewritten),
        _ => Ok(()),
    }
}

pub(crate) fn environment(image: &Image<'_>, counters: CounterScheme) -> Environment {
    let notes = image.elf.notes();
    let mut lists = notes.iter().filter(|note| note.name == b"GNU" && note.kind == abi::NT_GNU_PROPERTY_TYPE_0);
    let guarded = lists.any(|note| asks_for_branch_marks(note.contents));
    Environment { counters, guarded, fixed_address: image.fixed_address }
}

/// Each property is a type, a size, and that many bytes, padded to a multiple of 8.
fn asks_for_branch_marks(mut properties: &[u8]) -> bool {
    // The first bit of the x86 and of the AArch64 feature property asks for checked indirect branches.
    const FEATURE_PROPERTIES: [u32; 2] = [0xc000_0002, 0xc000_0000];
    while let Some(words) = properties.as_chunks().0.first_chunk() {
        let [kind, size, bits] = words.map(u32::from_le_bytes);
        if FEATURE_PROPERTIES.contains(&kind) && bits & 1 != 0 {
            return true;
        }
        properties = properties.get((size.div_ceil(8) as usize + 1).saturating_mul(8)..).unwrap_or_default();
    }
    false
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_feature_property_is_found_after_an_empty_one() {
        let asks =
            |words: &[u32]| super::asks_for_branch_marks(&Vec::from_iter(words.iter().flat_map(|it| it.to_le_bytes())));
        assert!(asks(&[2, 0, 0xc000_0002, 4, 3, 0]));
        assert!(!asks(&[2, 0, 0xc000_0002, 4, 2, 0]));
        assert!(!asks(&[1, 16, 0xc000_0002, 4, 3, 0]));
    }
}
