//! Tells files apart by their content.

use bolt_web_elf::{Elf, FileKind, Foreign};
use bolt_web_profile::is_profile;
use bolt_web_profile::perf::is_perf_data;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "kebab-case")]
pub enum FileClass {
    Program,
    Library,
    Object,
    DebugFile,
    /// An output of `instrument` or `optimize`.
    Rewritten,
    Profile,
    /// A recording by perf, or an `.fdata` file.
    Samples,
    EditList,
    Archive,
    /// Any other text.
    Source,
    Other,
}

/// An ELF file must be whole. Of any other, the first 4 KB are enough.
pub fn classify(file: &[u8]) -> FileClass {
    let start = &file[..file.len().min(4096)];
    match Foreign::of(start) {
        _ if file.starts_with(b"\x7fELF") => Elf::parse(file).map_or(FileClass::Other, |elf| class_of_elf(&elf)),
        _ if is_profile(file) => FileClass::Profile,
        _ if is_perf_data(file) => FileClass::Samples,
        Some(kind) if kind.is_container() => FileClass::Archive,
        Some(kind) if kind.is_plain_text() => class_of_text(&String::from_utf8_lossy(start)),
        _ => FileClass::Other,
    }
}

pub(super) fn class_of_elf(elf: &Elf<'_>) -> FileClass {
    // What `dwz` moves out of debug files is an object with no section to load.
    let is_supplement = || elf.has_dwarf() && !elf.sections.iter().any(|section| section.is_executable());
    match elf.kind() {
        _ if elf.is_debug_file() => FileClass::DebugFile,
        FileKind::Object if elf.build_id().is_some() && is_supplement() => FileClass::DebugFile,
        FileKind::Object => FileClass::Object,
        FileKind::Core | FileKind::Unknown => FileClass::Other,
        _ if bolt_web_elf::extend::rewritten(elf).is_some() => FileClass::Rewritten,
        FileKind::Library => FileClass::Library,
        FileKind::Fixed | FileKind::Pie | FileKind::Static | FileKind::StaticPie => FileClass::Program,
    }
}

fn class_of_text(text: &str) -> FileClass {
    let text = text.trim_start_matches('\u{feff}').trim_start();
    match Vec::from_iter(text.lines().next().unwrap_or_default().split(' '))[..] {
        ["no_lbr" | "boltedcollection", ..] | ["0" | "1" | "2", _, _, "0" | "1" | "2", _, _, _, _] => {
            FileClass::Samples
        }
        _ if text.starts_with(['[', '{']) && ["\"op\"", "\"edits\""].iter().any(|key| text.contains(key)) => {
            FileClass::EditList
        }
        _ => FileClass::Source,
    }
}

#[cfg(test)]
mod tests {
    use super::FileClass::*;
    use super::classify;

    #[test]
    fn files_that_are_not_elf_are_known_by_their_start() {
        for (start, class) in [
            (&b"BWPROF\x02\0"[..], Profile),
            (b"PERFILE2", Samples),
            (b"1 main 10 1 parse 0 0 7\n", Samples),
            (b"no_lbr cycles\n1 main 10 7\n", Samples),
            (b"{\"version\": 1, \"edits\": []}", EditList),
            (b"\x1f\x8b\x08", Archive),
            (b"!<arch>\ndebian-binary", Archive),
            (b"int main() {}\n", Source),
            (b"\x7fELF", Other),
            (b"", Other),
        ] {
            assert_eq!(classify(start), class, "{}", start.escape_ascii());
        }
    }
}
