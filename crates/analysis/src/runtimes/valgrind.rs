//! Valgrind's tools, which lend parts of their code to the program that they simulate. Its launcher and the libraries
//! that it preloads are ordinary files.

pub(super) fn is_tool(elf: &bolt_web_elf::Elf<'_>) -> bool {
    elf.interpreter().is_none() && super::holds!(elf, b"valgrind: You cannot run '%s' directly.")
}
