//! Programs that are linked with `-pg`. Their profiler ignores every address outside the original code.

use bolt_web_elf::{Elf, FileKind};

pub(super) fn is_in(elf: &Elf<'_>) -> bool {
    let imports = || elf.dynamic_symbols.iter().filter(|symbol| !symbol.is_defined());
    match elf.kind() {
        FileKind::Static | FileKind::StaticPie => super::holds!(elf, b"_mcleanup: gmon.out: "),
        _ => imports().any(|symbol| matches!(symbol.name, b"__monstartup" | b"monstartup")),
    }
}
