//! Go, which looks return addresses up in `.gopclntab` to collect garbage and to grow stacks.

pub(super) fn is_in(elf: &bolt_web_elf::Elf<'_>) -> bool {
    [".gopclntab", ".go.buildinfo", ".note.go.buildid"].iter().any(|name| elf.section_named(name).is_some())
        || super::holds!(elf, b"runtime: g0 stack [")
}
