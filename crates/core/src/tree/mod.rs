//! A *tree* is a folder or an archive. Its rewritten copy differs only in its ELF files, and in the checksums that list
//! them.
//!
//! A front end makes one in four steps:
//!
//! 1. It gets the ELF files, as [`Member`]s: from [`read`], or by walking a folder.
//! 2. [`TreeListing::new`] says which of them are chosen.
//! 3. [`instrument_member`] or [`optimize_member`] gives each its [`Fate`], which the listing records. They share no
//!    state, so they can run in any order and on any worker.
//! 4. After [`TreeListing::close`], [`replace`] puts the new files into the archive.

pub(crate) mod choice;
mod fate;
mod listing;

pub use bolt_web_archive::*;
pub use choice::ModuleChoice;
pub use fate::{Fate, instrument_member, optimize_member};
pub use listing::{TreeListing, TreeModule};

/// The absolute paths at which a module looks for libraries. They lead to the same place from a copy of its tree.
pub fn fixed_library_paths(module: &[u8]) -> Vec<&[u8]> {
    let Ok(elf) = bolt_web_elf::Elf::parse(module) else { return Vec::new() };
    elf.search_folders().into_iter().chain(elf.needed_libraries()).filter(|path| path.starts_with(b"/")).collect()
}
