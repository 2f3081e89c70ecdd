//! Programs that are linked with `-pg`. Their profiler ignores every address outside the original code.

use bolt_web_elf::{Elf, FileKind};

pub(super) fn is_in(elf: &Elf<'_>) -> bool {
    let imports = |name: &[u8]| elf.dynamic_symbols.iter().any(|symbol| !symbol.is_defined() && symbol.name == name);
    let counts_calls = || [&b"mcount"[..], b"_mcount", b"__fentry__"].into_iter().any(imports);
    match elf.kind() {
        FileKind::Static | FileKind::StaticPie => super::holds!(elf, b"_mcleanup: gmon.out: "),
        // The first is the start-up file's. An ordinary build of gdb imports the second, for a maintainer's command.
        _ => imports(b"__monstartup") || imports(b"monstartup") && counts_calls(),
    }
}
