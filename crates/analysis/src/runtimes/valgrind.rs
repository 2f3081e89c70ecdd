//! Valgrind's tools, which lend parts of their code to the program that they simulate, and the core library that they
//! preload, in which they stop at any symbol like `_vgnU_freeres.orig`. Its launcher and other libraries are ordinary files.

pub(super) fn is_tool(elf: &bolt_web_elf::Elf<'_>) -> bool {
    elf.interpreter().is_none() && super::holds!(elf, b"valgrind: You cannot run '%s' directly.")
        || elf.dynamic_symbols.iter().any(|symbol| symbol.is_defined() && symbol.name == b"_vgnU_freeres")
}
