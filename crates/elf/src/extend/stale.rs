//! The sections that describe code by its address, and so would mislead once that code has moved.
//!
//! An unloaded one is dropped, unless the rewrite has translated it. A loaded one must stay in its place, and loses
//! only the name and the program header by which tools find it.

use object::elf as abi;

use super::Extension;
use crate::Section;

/// How the names start of those that are translated as a rule, point to such a one, or only index or annotate.
const ROUTINE: [&str; 7] =
    [".debug", ".zdebug", ".gnu_debug", ".gdb_index", ".apple_", ".note.stapsdt", ".gnu.build.attributes"];

/// The same for those that a build has asked for, and whose loss its owner should hear of.
const MISSED: [&str; 11] = [
    ".stab",
    ".mdebug",
    ".gsym",
    ".stack_sizes",
    ".pseudo_probe",
    ".callgraph",
    ".llvm.callgraph",
    ".llvm_bb_addr_map",
    ".llvm_jump_table_sizes",
    ".note.bolt_bat",
    ".orc_",
];

fn starts_with_any(section: &Section<'_>, starts: &[&str]) -> bool {
    starts.iter().any(|start| section.name.starts_with(start.as_bytes()))
}

/// Unwinders that find no SFrame table use `.eh_frame`, which covers the copies.
pub(super) fn is_sframe(section: &Section<'_>) -> bool {
    section.kind == abi::SHT_GNU_SFRAME || section.name == b".sframe"
}

impl<'a> Extension<'a> {
    /// The names of the tables that [`Self::mark_rewritten`] takes away and nothing replaces, each once.
    pub fn lost_tables(&self) -> Vec<&'a [u8]> {
        let lost = self.elf.sections.iter().filter(|old| !old.is_allocated() && self.is_missed(old));
        let mut names = Vec::from_iter(lost.map(|old| old.name));
        names.sort_unstable();
        names.dedup();
        names
    }

    pub(super) fn keeps(&self, old: &Section<'_>) -> bool {
        if !self.is_rewritten || old.is_allocated() || self.unloaded.has(old) {
            return old.kind != abi::SHT_SYMTAB_SHNDX || old.is_allocated();
        }
        !(self.is_linked_to_symbols(old) || starts_with_any(old, &ROUTINE) || self.is_missed(old))
    }

    pub(super) fn is_linked_to_symbols(&self, old: &Section<'_>) -> bool {
        self.elf.section(old.link).is_some_and(|linked| linked.kind == abi::SHT_SYMTAB)
    }

    /// A compiler ties each table of facts about functions to their section, whatever it calls the table.
    fn is_missed(&self, old: &Section<'_>) -> bool {
        let is_tied =
            old.has_flag(abi::SHF_LINK_ORDER) && self.elf.section(old.link).is_some_and(Section::is_executable);
        starts_with_any(old, &MISSED) || is_tied && !starts_with_any(old, &ROUTINE)
    }
}
