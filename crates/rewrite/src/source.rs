//! The files that a rewrite reads.

use bolt_web_elf::Elf;
use bolt_web_elf::extend::{DebugFile, Extension};

use crate::debug;

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub elf: &'a Elf<'a>,
    /// If it tells more than `elf` does, the output gets one to match. It has no effect on the code.
    pub debug_file: Option<DebugFile<'a>>,
}

impl<'a> From<&'a Elf<'a>> for Source<'a> {
    fn from(elf: &'a Elf<'a>) -> Self {
        Self { elf, debug_file: None }
    }
}

impl<'a> Source<'a> {
    pub(crate) fn has_debug_info(self) -> bool {
        debug::is_in(self.elf) || self.useful_debug_file().is_some_and(|file| debug::is_in(file.elf))
    }

    /// An output with no edits yet. `mini_debug_info` is the file in `.gnu_debugdata`.
    pub(crate) fn extension(self, mini_debug_info: Option<&'a Elf<'a>>) -> Result<Extension<'a>, bolt_web_elf::Error> {
        let mut extension = Extension::new(self.elf)?;
        self.useful_debug_file().into_iter().for_each(|file| extension.add_debug_file(file));
        mini_debug_info.into_iter().for_each(|file| extension.add_names_of(file));
        Ok(extension)
    }

    /// Debuggers ignore a file that has no section headers.
    fn useful_debug_file(self) -> Option<DebugFile<'a>> {
        let tells_more = |other: &Elf<'_>| other.has_dwarf() || self.elf.symbols.is_empty() && other.symbols.len() > 1;
        self.debug_file.filter(|file| !self.elf.has_dwarf() && !self.elf.sections.is_empty() && tells_more(file.elf))
    }
}
