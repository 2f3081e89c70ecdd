//! Go, which looks return addresses up in `.gopclntab` to collect garbage and to grow stacks.

pub(super) fn is_in(image: &crate::Image<'_>) -> bool {
    [".gopclntab", ".go.buildinfo", ".note.go.buildid"].iter().any(|name| image.elf.section_named(name).is_some())
        || super::holds!(image.elf, b"runtime: g0 stack [")
}
